"""The pixels of TIFF pages: a tile or a strip at a time, on any thread."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.images.image import Piecewise, damage_reported
from cveval.images.tiff_lzw import check_codes
from cveval.io.open_file import OpenFile

if TYPE_CHECKING:
    from tifffile import TiffPage

_UNCOMPRESSED, _LERC, _SEPARATE = 1, 34887, 2
# Even a file of nothing but empty tiles, of 512 by 512, has a byte for this many pixels.
_PIXELS_A_BYTE = 1 << 16


class TiffPlane(Piecewise):
    """One page, as stored. Its samples, if it has several a pixel, are the last axis."""

    def __init__(self, file: OpenFile, page: "TiffPage", fill: float) -> None:
        self._file, path = file, file.name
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
        if math.prod(self.shape) > file.size * _PIXELS_A_BYTE:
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
        with damage_reported(self.name, "TIFF"):
            for plane in range(self._planes):
                channels = window[..., plane : plane + 1] if self._planes > 1 else window
                for y in range(top - top % height, bottom, height):
                    first, last = max(top, y), min(bottom, y + height)
                    index = (plane * self._down + y // height) * self._across
                    for x in range(left - left % width, right, width):
                        start, stop = max(left, x), min(right, x + width)
                        part = channels[first - top : last - top, start - left : stop - left]
                        block = self._rows(index + x // width, first - y, last - y)
                        part[...] = self._fill if block is None else block[:, start - x : stop - x]
        self._file.check()
        return window if self._samples > 1 else window[..., 0]

    def _rows(self, index: int, first: int, last: int) -> Array | None:
        """Some rows of a tile or strip. None if it is not stored, as in GDAL's sparse files."""
        offset, size = self._offsets[index], self._sizes[index]
        if not size:
            return None
        if self._is_raw:
            row_bytes = self.shape[1] * self.pixel_bytes // self._planes
            if last * row_bytes > size:
                raise ValueError("a strip is too short for the size in its header")
            offset, size = offset + first * row_bytes, (last - first) * row_bytes
        if len(data := self._file.read(offset, size)) < size:
            raise ValueError("it is cut short")
        if self._is_raw:
            return np.frombuffer(data, self._raw_type).reshape(last - first, self.shape[1], -1)
        check_codes(data, *self._coding)
        block = self._lerc(data) if self._coding[0] == _LERC else self._decode(data, index)[0][0]
        if len(block) < last:
            raise ValueError("a tile or strip is too short for the size in its header")
        return block[first:last]

    def _lerc(self, data: bytes) -> Array:
        """LERC keeps NaN, and an alpha band of 0 and 255, in a mask that tifffile drops."""
        import imagecodecs

        values, valid = imagecodecs.lerc_decode(data, masks=True)
        width, bands = self._stored[1], self._samples // self._planes
        if values.ndim == 3 and values.shape[1:] != (width, bands) and len(values) == bands:
            values = np.moveaxis(values, 0, -1)
            valid = valid if valid is None or valid.ndim == 2 else np.moveaxis(valid, 0, -1)
        values = values.reshape(len(values), width, -1)
        valid = np.ones(values.shape[:2], bool) if valid is None else valid
        valid = valid.reshape(len(values), width, -1)
        if values.shape[-1] < bands:
            return np.dstack([values, valid * np.uint8(255)])
        return np.where(valid, values, np.nan) if values.dtype.kind == "f" else values
