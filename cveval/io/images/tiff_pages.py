"""The pixels of TIFF pages: a tile or a strip at a time, on any thread."""

import functools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import tifffile

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.errors import InputError
from cveval.io.images.image import Image, check_size, damage_reported
from cveval.io.images.pillow import samples_of, without_pillow_limit
from cveval.io.images.tiff_lzw import check_codes

if TYPE_CHECKING:
    from tifffile import TiffPage

_UNCOMPRESSED, _WHITE_IS_ZERO, _SEPARATE = 1, 0, 2
# What tifffile decodes at full speed without imagecodecs: none, two codes for zlib, and LZMA.
_BUILT_IN = (_UNCOMPRESSED, 8, 32946, 34925)
# Even a file of nothing but empty tiles, of 512 by 512, has a byte for this many pixels.
_PIXELS_A_BYTE = 1 << 16


class Piecewise(Image):
    """An image of which only `window` reads the file, and only the blocks that it touches."""

    block: tuple[int, int]

    def read(self) -> Array:
        PIXELS.check(math.prod(self.shape), self.name)
        return self.window(slice(None), slice(None))

    def strips(self, rows: int) -> Iterator[Array]:
        height, step = self.shape[0], self.block[0]
        band, band_top = np.empty(0), 0
        for top in range(0, height, rows):
            bottom, done = min(top + rows, height), band_top + len(band)
            if bottom > done:
                # Whole blocks, so that none is decoded twice.
                more = self.window(slice(done, -(-bottom // step) * step), slice(None))
                band = np.concatenate([band[top - band_top :], more]) if top < done else more
                band_top = top
            yield band[top - band_top : bottom - band_top]


class TiffPlane(Piecewise):
    """One page, as stored. Its samples, if it has several a pixel, are the last axis."""

    def __init__(self, path: str, page: "TiffPage", fill: float) -> None:
        self.name, self.shape, self.dtype = path, (page.imagelength, page.imagewidth), page.dtype
        self._samples, self._fill = page.samplesperpixel, fill
        self._planes = self._samples if page.planarconfig == _SEPARATE else 1
        self.channels = self._samples if self._samples > 1 else 0
        self.pixel_bytes = self._samples * self.dtype.itemsize
        if page.is_tiled:
            self._stored = page.tilelength, page.tilewidth
        else:
            self._stored = min(page.rowsperstrip, self.shape[0]), self.shape[1]
        if min(*self.shape, *self._stored, self._samples) < 1:
            raise ValueError(f"its header gives the shape {self.shape}")
        self._down, self._across = (
            -(-n // m) for n, m in zip(self.shape, self._stored, strict=True)
        )
        self._offsets, self._sizes = page.dataoffsets, page.databytecounts
        if min(len(self._offsets), len(self._sizes)) < self._planes * self._down * self._across:
            raise ValueError("it has too few tiles or strips for the size in its header")
        if math.prod(self.shape) > os.path.getsize(path) * _PIXELS_A_BYTE:
            PIXELS.check(math.prod(self.shape), path)
        # tifffile writes an image as one such strip, whose rows can be read one by one.
        self._raw_type = self.dtype.newbyteorder(page.parent.byteorder)
        self._is_raw = (
            (page.compression, page.predictor, page.fillorder) == (_UNCOMPRESSED, 1, 1)
            and page.bitspersample == 8 * self.dtype.itemsize
            and not page.is_tiled
        )
        self.block = (1, self.shape[1]) if self._is_raw else self._stored
        IMAGE_BYTES.check(math.prod(self.block) * self.pixel_bytes, path)
        self._coding = page.compression, page.fillorder
        self._decode = functools.partial(
            page.decode, jpegtables=page.jpegtables, jpegheader=page.jpegheader
        )

    def window(self, rows: slice, columns: slice) -> Array:
        (top, bottom, _), (left, right, _) = (
            rows.indices(self.shape[0]),
            columns.indices(self.shape[1]),
        )
        shape = (bottom - top, right - left, self._samples)
        IMAGE_BYTES.check(math.prod(shape) * self.dtype.itemsize, self.name)
        window = np.empty(shape, self.dtype)
        height, width = self._stored
        with damage_reported(self.name, "TIFF"), open(self.name, "rb", buffering=0) as stream:
            for plane in range(self._planes):
                channels = window[..., plane : plane + 1] if self._planes > 1 else window
                for y in range(top - top % height, bottom, height):
                    first, last = max(top, y), min(bottom, y + height)
                    index = (plane * self._down + y // height) * self._across
                    for x in range(left - left % width, right, width):
                        start, stop = max(left, x), min(right, x + width)
                        part = channels[first - top : last - top, start - left : stop - left]
                        block = self._rows(stream, index + x // width, first - y, last - y)
                        part[...] = self._fill if block is None else block[:, start - x : stop - x]
        return window if self._samples > 1 else window[..., 0]

    def _rows(self, stream: BinaryIO, index: int, first: int, last: int) -> Array | None:
        """Some rows of a tile or strip. None if it is not stored, as in GDAL's sparse files."""
        offset, size = self._offsets[index], self._sizes[index]
        if not (offset and size):
            return None
        if self._is_raw:
            row_bytes = self.shape[1] * self.pixel_bytes // self._planes
            if last * row_bytes > size:
                raise ValueError("a strip is too short for the size in its header")
            offset, size = offset + first * row_bytes, (last - first) * row_bytes
        stream.seek(offset)
        if len(data := stream.read(size)) < size:
            raise ValueError("it is cut short")
        if self._is_raw:
            return np.frombuffer(data, self._raw_type).reshape(last - first, self.shape[1], -1)
        check_codes(data, *self._coding)
        return self._decode(data, index)[0][0, first:last]


class MaskedPlane(Piecewise):
    """A page whose mask band marks pixels as unlabelled. They are given the value `nodata`."""

    nodata: float

    def __init__(self, image: Image, mask: Image, dtype: np.dtype, nodata: float | None) -> None:
        self.name, self.shape, self._image, self._mask = image.name, image.shape, image, mask
        self.block = image.block or (image.shape[0], image.shape[1])
        # A nodata of 0 may be a class too, and with none there is no value to spare.
        self.nodata = nodata or -(1 << 15)
        wider = np.int64 if dtype == np.uint64 else np.promote_types(dtype, np.int16)
        self.dtype = dtype if nodata else np.dtype(wider)
        self.pixel_bytes = image.pixel_bytes * 3 + 2

    def window(self, rows: slice, columns: slice) -> Array:
        samples = self._image.window(rows, columns).astype(self.dtype)
        samples[self._mask.window(rows, columns) == 0] = self.nodata
        return samples


def check_stored(page: "TiffPage", file_size: int) -> None:
    """Refuse a page whose tiles or strips would lie past the end of the file."""
    if any(
        at + size > file_size
        for at, size in zip(page.dataoffsets, page.databytecounts, strict=False)
    ):
        raise ValueError("it is cut short")


def has_codec(page: "TiffPage") -> bool:
    """Whether tifffile can decode a page with what is installed."""
    is_plain = page.bitspersample in (1, 8, 16, 32, 64) and page.predictor in (1, 2)
    if is_plain and page.compression in _BUILT_IN:
        return True
    return _has_imagecodecs() and page.compression in tifffile.TIFF.DECOMPRESSORS


def _has_imagecodecs() -> bool:
    try:
        import imagecodecs  # noqa: F401
    except ImportError:
        return False
    return True


def decode_with_pillow(path: str, pages: list["TiffPage"]) -> Array:
    """Pages as a viewer turns them, with their samples last. Pillow brings LZW, JPEG and fax."""
    import PIL.Image

    key = pages[0].keyframe
    check_size((len(pages), key.imagelength, key.imagewidth), 4, path)
    codec = getattr(key.compression, "name", f"codec {key.compression}")
    remedy = "Save the file with zlib compression."
    if not _has_imagecodecs():
        remedy = "Install more codecs with: pip install 'cveval[volumes]'"
    refusal = InputError(
        f"{path}: its {key.bitspersample}-bit samples, compressed with {codec}, cannot be decoded "
        f"with what is installed. {remedy}"
    )
    # Pillow narrows wide colours, mixes up the bytes of these types, and knows no empty tiles.
    is_swapped = key.parent.byteorder == ">" and key.dtype.itemsize > 1 and key.dtype != np.uint16
    is_wide = key.samplesperpixel > 1 and key.bitspersample != 8
    # Of a stack, it turns only the first page.
    is_turned = len(pages) > 1 and key.tags.valueof("Orientation", 1) != 1
    if is_swapped or is_wide or is_turned or not all(all(page.databytecounts) for page in pages):
        raise refusal
    decoded = []
    try:
        with without_pillow_limit(), PIL.Image.open(path, formats=["TIFF"]) as image:
            for page in pages:
                image.seek(page.index)
                samples = samples_of(image)
                # Undo what Pillow does to make the page look right.
                if image.mode in ("1", "L") and key.photometric == _WHITE_IS_ZERO:
                    samples = ~samples
                if image.mode == "L" and key.bitspersample in (2, 4):
                    samples = samples // (255 // (2**key.bitspersample - 1))
                decoded.append(samples.astype(key.dtype, copy=False))
    except (OSError, ValueError, KeyError, SyntaxError):
        raise refusal from None
    return np.stack(decoded)
