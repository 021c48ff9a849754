"""LZW in TIFF: reads small pages, on which tifffile is slow, and checks the others for it."""

from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.images.image import check_size
from cveval.kernels.lzw import MOST_CODES, SLACK, decode_strips, has_unknown_code

if TYPE_CHECKING:
    from tifffile import TiffPage

_LZW, _DIFFERENCES = 5, 2
_MOST_BYTES = 1 << 23


def read_small_lzw(page: "TiffPage", path: str) -> Array | None:
    """The samples of such a page with one band, whose strips lie in the open file. Else None."""
    dtype, (height, width) = page.dtype, (page.imagelength, page.imagewidth)
    if page.is_tiled or (page.compression, page.samplesperpixel, page.fillorder) != (_LZW, 1, 1):
        return None
    if (
        dtype.kind not in "ui"
        or page.bitspersample != 8 * dtype.itemsize
        or page.predictor not in (1, _DIFFERENCES)
    ):
        return None
    size, rows = height * width * dtype.itemsize, min(page.rowsperstrip, height)
    if not (0 < size <= _MOST_BYTES and rows > 0):
        return None
    if not len(page.dataoffsets) == len(page.databytecounts) == -(-height // rows):
        return None
    spans = np.array([page.dataoffsets, page.databytecounts], np.int64).T.copy()
    is_stored = spans.min() > 0
    spans[:, 1] += spans[:, 0]
    first, last = int(spans.min()), int(spans.max())
    if not is_stored or last - first > 2 * _MOST_BYTES:
        return None
    check_size((height, width), dtype.itemsize, path)
    page.parent.filehandle.seek(first)
    source = np.frombuffer(page.parent.filehandle.read(last - first) + bytes(SLACK), np.uint8)
    target, starts = np.empty(size + SLACK, np.uint8), np.empty(MOST_CODES, np.int64)
    if source.size < last - first + SLACK or not decode_strips(
        source, spans - first, size // height * rows, target, starts
    ):
        return None
    stored = target[:size].view(dtype.newbyteorder(page.parent.byteorder))
    samples = stored.reshape(height, width).astype(dtype, copy=False)
    return samples.cumsum(1, dtype, samples) if page.predictor == _DIFFERENCES else samples


def check_codes(data: bytes, compression: int, fillorder: int) -> None:
    """Refuse a damaged tile or strip, since imagecodecs' LZW decoder can crash on one."""
    if compression == _LZW:
        source = np.frombuffer(data + bytes(SLACK), np.uint8)
        if fillorder != 1:
            source = np.packbits(np.unpackbits(source), bitorder="little")
        if has_unknown_code(source):
            raise ValueError("its LZW data is corrupt")


def check_page_codes(page: "TiffPage") -> None:
    """`check_codes` for all of a page, whose file is open."""
    if page.keyframe.compression == _LZW:
        for offset, size in zip(page.dataoffsets, page.databytecounts, strict=False):
            page.parent.filehandle.seek(offset)
            check_codes(page.parent.filehandle.read(size), _LZW, page.keyframe.fillorder)
