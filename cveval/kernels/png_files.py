"""Checks, inflates and counts two PNG files in one call.

For a small file, going back to Python between those steps costs a third of the time, and all of
that is under the GIL. So this kernel calls libdeflate itself.
"""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import address_of, byte_at, call_c
from cveval.jit.types import I64_1D, U8_1D, U8_2D, Out
from cveval.kernels.label_runs import count_rows

_SIGNATURE_BYTES = 8
# A chunk has a length and a type before its body, and a checksum after it.
_FRAME = 12
_IDAT, _IEND = (int.from_bytes(name, "big") for name in (b"IDAT", b"IEND"))
_LOW_HALF = 2**32 - 1


class Libdeflate(NamedTuple):
    """The addresses of the C functions `libdeflate_<name>`."""

    crc32: int
    alloc_decompressor: int
    zlib_decompress: int
    free_decompressor: int


@inline
def _big_endian(data: Array, at: int) -> int:
    high = byte_at(data, at) << 8 | byte_at(data, at + 1)
    return high << 16 | byte_at(data, at + 2) << 8 | byte_at(data, at + 3)


@helper
def _join_pixel_chunks(file: Array, library: Libdeflate, joined: Array) -> int:
    """Copy the bodies of the IDAT chunks. Returns their length, or 0 if the file is not sound."""
    start, filled = _SIGNATURE_BYTES, 0
    while start + _FRAME <= file.size:
        size, kind = _big_endian(file, start), _big_endian(file, start + 4)
        end = start + _FRAME + size
        if end > file.size:
            return 0
        checksum = call_c(library.crc32, 0, address_of(file, start + 4), size + 4, 0, 0, 0)
        if checksum & _LOW_HALF != _big_endian(file, end - 4):
            return 0
        if kind == _IEND:
            return filled
        if kind == _IDAT:
            body, place = file[start + 8 : end - 4], joined[filled:]
            if size > place.size:
                return 0
            for at in range(size):
                place[at] = body[at]
            filled += size
        start = end
    return 0


@helper
def inflate(file: Array, library: Libdeflate, joined: Array, rows: Array) -> bool:
    """Whether the file is sound, and its pixel data is exactly as long as `rows`."""
    size = _join_pixel_chunks(file, library, joined)
    if size == 0 or rows.size == 0:
        return False
    state = call_c(library.alloc_decompressor, 0, 0, 0, 0, 0, 0)
    if state == 0:
        return False
    source, target = address_of(joined, 0), address_of(rows, 0)
    status = call_c(library.zlib_decompress, state, source, size, target, rows.size, 0)
    call_c(library.free_decompressor, state, 0, 0, 0, 0, 0)
    return status & _LOW_HALF == 0


@kernel
def count_png_files(
    gt: U8_1D,
    pred: U8_1D,
    library: Libdeflate,
    joined: Out[U8_1D],
    rows: Out[U8_2D],
    working: Out[U8_2D],
    scratch: Out[I64_1D],
) -> int:
    """`count_filtered_rows` for the bytes of two files. Returns -1 unless both are sound.

    `joined` has room for either file, and `rows[0]` and `rows[1]` are as long as the filtered rows.
    """
    if inflate(gt, library, joined, rows[0]) and inflate(pred, library, joined, rows[1]):
        return count_rows(rows[0], rows[1], working, scratch)
    return -1
