"""Checks and inflates a whole PNG file inside a kernel.

For a small file, going back to Python between those steps costs a third of the time, and all of
that is under the GIL. So kernels call libdeflate themselves.
"""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import address_of, byte_at, call_c
from cveval.kernels.inflate import copy_32

_SIGNATURE_BYTES = 8
# A chunk has a length and a type before its body, and a checksum after it.
_FRAME = 12
_IDAT, _IEND, _ANIMATION = (int.from_bytes(name, "big") for name in (b"IDAT", b"IEND", b"acTL"))
LOW_HALF = 2**32 - 1


class Libdeflate(NamedTuple):
    """The addresses of the C functions `libdeflate_<name>`."""

    crc32: int
    adler32: int
    alloc_decompressor: int
    zlib_decompress: int
    free_decompressor: int


@inline
def big_endian(data: Array, at: int) -> int:
    high = byte_at(data, at) << 8 | byte_at(data, at + 1)
    return high << 16 | byte_at(data, at + 2) << 8 | byte_at(data, at + 3)


@helper
def join_pixel_chunks(file: Array, crc32: int, joined: Array) -> int:
    """Copy the bodies of the IDAT chunks. Returns their length, or 0 if the file is not sound.

    `crc32` is the address of a C function. `joined` may be the file's own memory.
    """
    start, filled = _SIGNATURE_BYTES, 0
    while start + _FRAME <= file.size:
        size, kind = big_endian(file, start), big_endian(file, start + 4)
        end = start + _FRAME + size
        if end > file.size or kind == _ANIMATION:
            return 0
        checksum = call_c(crc32, 0, address_of(file, start + 4), size + 4, 0, 0, 0)
        if checksum & LOW_HALF != big_endian(file, end - 4):
            return 0
        if kind == _IEND:
            return filled
        if kind == _IDAT:
            if filled + size > joined.size:
                return 0
            for at in range(0, size - 31, 32):
                copy_32(joined, filled + at, file, start + 8 + at)
            for at in range(size & -32, size):
                joined[filled + at] = file[start + 8 + at]
            filled += size
        start = end
    return 0


@helper
def inflate(file: Array, library: Libdeflate, joined: Array, rows: Array) -> bool:
    """Whether the file is sound, and its pixel data is exactly as long as `rows`."""
    size = join_pixel_chunks(file, library.crc32, joined)
    if size == 0 or rows.size == 0:
        return False
    state = call_c(library.alloc_decompressor, 0, 0, 0, 0, 0, 0)
    if state == 0:
        return False
    source, target = address_of(joined, 0), address_of(rows, 0)
    status = call_c(library.zlib_decompress, state, source, size, target, rows.size, 0)
    call_c(library.free_decompressor, state, 0, 0, 0, 0, 0)
    return status & LOW_HALF == 0
