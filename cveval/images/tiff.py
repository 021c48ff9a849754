"""TIFF images, stacks and GeoTIFFs, through tifffile: which pages and axes are the labels."""

import copy
import math
import re
from typing import TYPE_CHECKING

import numpy as np
import tifffile

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.image import (
    Decoded,
    Image,
    check_numbers,
    check_size,
    damage_reported,
    kept_axes,
)
from cveval.images.tiff_damage import check_pages
from cveval.images.tiff_loss import is_lossy
from cveval.images.tiff_lzw import check_page_codes, read_small_lzw
from cveval.images.tiff_pages import TiffPlane
from cveval.images.tiff_tags import is_map, map_grid, microscope_grid
from cveval.images.tiff_void import (
    Mask,
    Source,
    by_alpha,
    by_mask_band,
    by_nodata,
    nodata_values,
)
from cveval.io.open_file import OpenFile
from cveval.io.paths import is_file

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

# Bits of NewSubfileType: an overview or a thumbnail, and a mask band.
_REDUCED, _MASK = 1, 4
_RGB, _PALETTE, _YCBCR, _SEPARATE, _ORIENTATION = 2, 3, 6, 2, 274
_GREYS, _ALPHAS = (0, 1), (1, 2)
# ImageJ lists only the first page of a huge stack, and tifffile can do the same.
_MORE_PAGES = re.compile(r'\nimages=(?!1\n)|"truncated": true')
_OME_PLANES = re.compile(r"""\bSize[ZCT]=["'](\d+)""")
_OME_IMAGE = re.compile(r"<(?:\w+:)?Pixels\b[^<>]*")


def open_file(file: OpenFile, expect_colour: bool) -> Image:
    """One page stays on disk until its pixels are asked for. A stack is read whole."""
    path = file.name
    with file.stream() as stream, tifffile.TiffFile(stream) as tiff:
        pages = list(tiff.pages)
        check_pages(pages, file)
        full = [page for page in pages if not page.subfiletype & (_REDUCED | _MASK)] or pages[:1]
        masks = [page for page in pages if page.subfiletype & (_REDUCED | _MASK) == _MASK]
        page = full[0]
        _check_samples(page, path)
        nodata = nodata_values(page, path)
        if len(full) == 1 and page.imagedepth == 1 and not _MORE_PAGES.search(page.description):
            image = _open_page(file, page, masks, nodata, expect_colour)
        elif masks:
            raise InputError(f"{path}: this stack has mask bands. Save one image to a file.")
        else:
            image = _open_stack(tiff, page, path)
            image.nodata = next(iter(nodata), None)
        if _orientation(page) == 1:
            image.grid = map_grid(page) if image.axes in ("YX", "YXC") else None
        letters = image.axes or "YX".rjust(len(image.shape), "Z")
        if _orientation(page) > 4:
            letters = letters.translate(str.maketrans("XY", "YX"))
        image.grid = image.grid or microscope_grid(tiff, page, letters)
        image.lossy = any(is_lossy(one, file) for one in full)
    return image


def _check_samples(page: "TiffPage", path: str) -> None:
    if page.dtype is None:
        raise InputError(f"{path}: its samples are of an unknown type. Save them as 8 or 16 bits.")
    check_numbers(path, page.dtype)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        codec = getattr(page.compression, "name", f"codec {page.compression}")
        raise InputError(
            f"{path}: it is compressed with {codec}, which this imagecodecs does not decode. "
            "Upgrade it and tifffile, or save the file with zlib compression."
        )
    # These decoders give RGB.
    is_rgb = page.photometric == _YCBCR and "JPEG" in getattr(page.compression, "name", "")
    if not is_rgb and page.photometric not in (*_GREYS, _RGB, _PALETTE):
        mode = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path}: its colour mode is {mode}. Save it as grey or RGB.")


def _has_alpha(page: "TiffPage") -> bool:
    return len(page.extrasamples) > 0 and page.extrasamples[-1] in _ALPHAS


def _has_colours(page: "TiffPage") -> bool:
    """Whether the samples of a pixel are one colour, and not bands."""
    if page.samplesperpixel == 2:
        return _has_alpha(page)
    is_grey = page.photometric in _GREYS
    return page.samplesperpixel in (3, 4) and not is_grey


def _open_page(
    file: OpenFile,
    page: "TiffPage",
    masks: list["TiffPage"],
    nodata: list[float],
    expect_colour: bool,
) -> Image:
    path, bands = file.name, page.samplesperpixel
    image = stored = _plane(file, page, nodata[0] if nodata else 0)
    band = _mask_band(file, masks, stored.shape)
    sources: list[Source] = [] if band is None else [(band, by_mask_band)]
    image.axes, is_gdals = "YX", is_map(page) or bool(nodata or sources)
    if bands > 1:
        # Separate planes are how tifffile saves a stack of 3 or 4 slices.
        is_stack = page.planarconfig == _SEPARATE and page.parent.is_shaped
        if is_stack and not (expect_colour or is_gdals):
            planes = np.moveaxis(_as_shown(image.read(), 0, page), -1, 0)
            return _labels(planes, page.parent.series[0].axes[-3] + "YX", path)
        is_colour = _has_colours(page) or (expect_colour and bands in (3, 4))
        if not is_colour:
            stored = stored.with_samples(stored.read())
        if _has_alpha(page):
            sources.append((stored, by_alpha(path, is_gdals)))
            bands -= 1
        if not is_colour:
            image = _bands(path, stored.read()[..., :bands])
        # Tools write a nodata of 0 for a real background too, but scores are never all 0.
        if any(nodata) or (nodata and "C" in image.axes and page.dtype.kind == "f"):
            sources.append((stored, by_nodata(nodata, bands)))
            nodata = []
    if page.photometric == _PALETTE and page.bitspersample <= 8:
        image.colour_table = (np.reshape(page.colormap, (3, -1)).T >> 8).astype(np.uint8)
    image.nodata = next(iter(nodata), None)
    mask: Image | None = Mask(stored, sources) if sources else None
    if _orientation(page) != 1:
        image = image.with_samples(_as_shown(image.read(), 0, page))
        mask = mask and mask.with_samples(_as_shown(mask.read(), 0, page))
    # The mask refers to `stored`, and a cycle would keep the file open.
    image = copy.copy(image)
    image.mask = mask
    return image


def _bands(path: str, bands: Array) -> Image:
    """Bands that are all the same are one."""
    first, *rest = np.moveaxis(bands, -1, 0)
    if all(np.array_equal(first, other, equal_nan=bands.dtype.kind == "f") for other in rest):
        return Decoded(path, first, first.shape, axes="YX")
    return Decoded(path, bands, bands.shape, axes="YXC")


def _mask_band(file: OpenFile, masks: list["TiffPage"], shape: tuple[int, ...]) -> Image | None:
    """GDAL keeps it in a page, or else in a `.msk` file beside the TIFF."""
    if masks:
        band = _plane(file, masks[0], 0)
    elif is_file(path := f"{file.name}.msk"):
        beside = OpenFile(path)
        with (
            damage_reported(path, "TIFF"),
            beside.stream() as stream,
            tifffile.TiffFile(stream) as tiff,
        ):
            check_pages(pages := list(tiff.pages), beside)
            band = _plane(beside, pages[0], 0)
    else:
        return None
    if band.shape != shape:
        raise ValueError("its mask band has another size")
    return band


def _plane(file: OpenFile, page: "TiffPage", fill: float) -> Image:
    if (samples := read_small_lzw(page, file.name)) is not None:
        return Decoded(file.name, samples, samples.shape)
    return TiffPlane(file, page, fill)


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
    for one in pages:
        check_page_codes(one)
    parts = [stack.asarray(maxworkers=1) for stack in stacks]
    samples = parts[0][None] if len(parts) == 1 else np.stack(parts)
    samples = _as_shown(samples, len(axes) - 2 - axes.endswith("S"), page)
    if axes.endswith("S"):
        axes = axes[:-1] + "C" * (not has_colours)
    return _labels(samples, axes, path)


def _labels(samples: Array, axes: str, path: str) -> Image:
    kept = kept_axes(samples.shape[: len(axes)])
    samples = samples.squeeze(tuple(axis for axis in range(len(axes)) if axis not in kept))
    letters = "".join(axes[axis] for axis in kept)
    is_stated = set(letters) <= set("XYZCT")
    image = Decoded(path, samples, samples.shape[: len(kept)], axes=letters if is_stated else "")
    image.is_paged = letters.endswith("YX")
    return image


def _orientation(page: "TiffPage") -> int:
    value = page.tags.valueof(_ORIENTATION, 1)
    if value not in range(9):
        raise ValueError(f"its orientation is {value}")
    return int(value) or 1  # Some writers put 0 for none.


def _as_shown(samples: Array, rows: int, page: "TiffPage") -> Array:
    """Turn and mirror pages as their Orientation tag says. `rows` is the axis of their rows."""
    orientation = _orientation(page)
    if orientation > 4:
        samples = samples.swapaxes(rows, rows + 1)
    mirrored = ((), (rows + 1,), (rows, rows + 1), (rows,))[(orientation - 1) % 4]
    return np.flip(samples, mirrored) if mirrored else samples
