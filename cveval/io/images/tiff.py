"""TIFF images, stacks and GeoTIFFs, through tifffile: which pages and axes are the labels."""

import math
import re
from typing import TYPE_CHECKING

import numpy as np
import tifffile

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.images.image import Decoded, Image, check_numbers, check_size, kept_axes
from cveval.io.images.tiff_lzw import check_page_codes, read_small_lzw
from cveval.io.images.tiff_pages import (
    MaskedPlane,
    TiffPlane,
    check_stored,
    decode_with_pillow,
    has_codec,
)
from cveval.io.images.tiff_tags import map_grid, microscope_grid, nodata_of

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

# Bits of NewSubfileType: an overview or a thumbnail, and a mask band.
_REDUCED, _MASK = 1, 4
_RGB, _PALETTE, _YCBCR, _SEPARATE, _ORIENTATION = 2, 3, 6, 2, 274
_GREYS, _ALPHAS = (0, 1), ((1,), (2,))
# ImageJ lists only the first page of a huge stack, and tifffile can do the same.
_MORE_PAGES = re.compile(r'\nimages=(?!1\n)|"truncated": true')
_OME_PLANES = re.compile(r"""\bSize[ZCT]=["'](\d+)""")
_OME_IMAGE = re.compile(r"<(?:\w+:)?Pixels\b[^<>]*")


def open_file(path: str, head: bytes, expect_colour: bool) -> Image:
    """One page stays on disk until its pixels are asked for. A stack is read whole."""
    with tifffile.TiffFile(path) as tiff:
        pages = list(tiff.pages)
        full = [page for page in pages if not page.subfiletype & (_REDUCED | _MASK)] or pages[:1]
        masks = [page for page in pages if page.subfiletype & (_REDUCED | _MASK) == _MASK]
        page = full[0]
        _check_samples(page, path)
        for one in full + masks:
            check_stored(one, tiff.filehandle.size)
        if len(full) == 1 and page.imagedepth == 1 and not _MORE_PAGES.search(page.description):
            image = _open_page(tiff, page, masks, path, expect_colour)
        elif masks:
            raise InputError(f"{path}: this stack has mask bands. Save one image to a file.")
        else:
            image = _open_stack(tiff, page, path)
        if _orientation(page) == 1:
            image.grid = map_grid(page) if image.axes in ("YX", "YXC") else None
        letters = image.axes or "YX".rjust(len(image.shape), "Z")
        if _orientation(page) > 4:
            letters = letters.translate(str.maketrans("XY", "YX"))
        image.grid = image.grid or microscope_grid(tiff, page, letters, path)
        if image.nodata is None:
            image.nodata = nodata_of(page)
        image.lossy = _is_lossy(page)
    return image


def _check_samples(page: "TiffPage", path: str) -> None:
    if page.dtype is None:
        raise InputError(f"{path}: its samples are of an unknown type. Save them as 8 or 16 bits.")
    check_numbers(path, page.dtype)
    is_rgb = page.photometric == _RGB or (page.photometric == _YCBCR and _is_lossy(page))
    if not is_rgb and page.photometric not in (*_GREYS, _PALETTE):
        mode = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path}: its colour mode is {mode}. Save it as grey or RGB.")


def _is_lossy(page: "TiffPage") -> bool:
    return "JPEG" in getattr(page.compression, "name", "")


def _has_colours(page: "TiffPage") -> bool:
    """Whether the samples of a pixel are one colour, and not bands."""
    if page.samplesperpixel == 2:
        return tuple(page.extrasamples) in _ALPHAS
    is_grey = page.photometric in _GREYS
    return page.samplesperpixel in (3, 4) and not is_grey


def _open_page(
    tiff: "TiffFile", page: "TiffPage", masks: list["TiffPage"], path: str, expect_colour: bool
) -> Image:
    nodata = nodata_of(page)
    image = _plane(page, path, nodata or 0)
    if page.samplesperpixel > 1:
        # Separate planes are how tifffile saves a stack of 3 or 4 slices.
        is_stack = page.planarconfig == _SEPARATE and tiff.is_shaped and not expect_colour
        may_be_colour = expect_colour and page.samplesperpixel in (3, 4)
        if is_stack and not masks:
            return _labels(np.moveaxis(image.read(), -1, 0), tiff.series[0].axes[-3] + "YX", path)
        if not (_has_colours(page) or may_be_colour):
            bands = image.read()
            if not (masks or (bands == bands[..., :1]).all()):
                return Decoded(path, bands, bands.shape, axes="YXC")
            if not masks:
                image = Decoded(path, bands[..., 0], image.shape)
    table = page.colormap if page.photometric == _PALETTE and page.bitspersample <= 8 else None
    if masks:
        mask = _plane(masks[0], path, 0)
        if mask.shape != image.shape or masks[0].samplesperpixel != 1:
            raise ValueError("its mask band has another size")
        if image.channels:
            raise InputError(
                f"{path}: it has several bands and a mask band. Save class numbers in one band."
            )
        image = MaskedPlane(image, mask, page.dtype, nodata)
    elif table is not None:
        image.colour_table = (np.reshape(table, (3, -1)).T >> 8).astype(np.uint8)
    image.axes = "YX"
    return image


def _plane(page: "TiffPage", path: str, fill: float) -> Image:
    if (samples := read_small_lzw(page, path)) is not None:
        samples = _as_shown(samples, 0, page)
    elif not has_codec(page):
        samples = decode_with_pillow(path, [page])[0]
    elif _orientation(page) == 1:
        return TiffPlane(path, page, fill)
    else:
        samples = _as_shown(TiffPlane(path, page, fill).read(), 0, page)
    return Decoded(path, samples, samples.shape[:2])


def _open_stack(tiff: "TiffFile", page: "TiffPage", path: str) -> Image:
    for pixels in _OME_IMAGE.findall(tiff.ome_metadata or ""):
        # tifffile would make a list of that length.
        if math.prod(map(int, _OME_PLANES.findall(pixels))) > tiff.filehandle.size:
            raise ValueError("its metadata lists more pages than it holds")
    stacks = [stack for stack in tiff.series if not stack.keyframe.subfiletype & _REDUCED]
    first = stacks[0]
    # A stack that was written page by page has a series for each.
    if len(stacks) > 1 and {(s.shape, s.dtype) for s in stacks} != {(page.shape, page.dtype)}:
        raise InputError(
            f"{path}: its pages differ in size or type. Save one image or volume to a file."
        )
    shape, axes = (len(stacks), *first.shape), "Q" + first.axes
    check_size(shape, first.dtype.itemsize, path)
    pages = [one for stack in stacks for one in stack.pages]
    if any(one is None for one in pages):
        raise ValueError("its metadata lists more pages than it holds")  # They would be zeros.
    has_colours = axes.endswith("S") and _has_colours(page)
    if has_codec(page):
        for one in pages:
            check_page_codes(one)
        parts = [stack.asarray(maxworkers=1) for stack in stacks]
        samples = parts[0][None] if len(parts) == 1 else np.stack(parts)
        samples = _as_shown(samples, len(axes) - 2 - axes.endswith("S"), page)
    else:
        samples = decode_with_pillow(path, pages)
        if page.planarconfig == _SEPARATE and page.samplesperpixel > 1:
            samples = np.moveaxis(samples, -1, 1)
        samples = samples.reshape(shape[: -len(page.shape)] + samples.shape[1:])
    if axes.endswith("S"):
        axes = axes[:-1] + "C" * (not has_colours)
    return _labels(samples, axes, path)


def _labels(samples: Array, axes: str, path: str) -> Image:
    kept = kept_axes(samples.shape[: len(axes)], range(len(axes)))
    samples = samples.squeeze(tuple(axis for axis in range(len(axes)) if axis not in kept))
    letters = "".join(axes[axis] for axis in kept)
    is_stated = set(letters) <= set("XYZCT")
    return Decoded(path, samples, samples.shape[: len(kept)], axes=letters * is_stated)


def _orientation(page: "TiffPage") -> int:
    value = page.tags.valueof(_ORIENTATION, 1)
    return int(value) if value in range(1, 9) else 1


def _as_shown(samples: Array, rows: int, page: "TiffPage") -> Array:
    """Turn and mirror pages as their Orientation tag says. `rows` is the axis of their rows."""
    orientation = _orientation(page)
    if orientation > 4:
        samples = samples.swapaxes(rows, rows + 1)
    mirrored = ((), (rows + 1,), (rows, rows + 1), (rows,))[(orientation - 1) % 4]
    return np.flip(samples, mirrored) if mirrored else samples
