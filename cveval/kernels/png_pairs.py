"""Reads, checks, inflates and counts many pairs of PNG files in one call, and so without the GIL.

No image is ever whole in memory: its rows are counted while they are in the processor's cache.
"""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import address_of, byte_at, call_c, word_at
from cveval.jit.types import I32_2D, I64_1D, I64_2D, U8_1D, U8_2D, Out
from cveval.kernels.inflate import (
    BIT,
    CHECKSUM,
    DONE,
    FILLED,
    HISTORY,
    SLACK,
    STATE_SIZE,
    copy_32,
    inflate_more,
)
from cveval.kernels.label_changes import LONGEST_ROW, WEIGHTED_SUM, apply_row, begin_pair
from cveval.kernels.label_table import write_cells
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.png_files import LOW_HALF, big_endian, join_pixel_chunks

# The layouts whose stored bytes can be labels, as bits.
GREY, INDEXED, WIDE_GREY, RGB = 1, 2, 4, 8
_SIGNATURE = int.from_bytes(b"\x89PNG\r\n\x1a\n", "little")
_HEADER = int.from_bytes(b"\0\0\0\rIHDR", "little")
_WIDTH, _HEIGHT, _DEPTH, _HEADER_END = 16, 20, 24, 33
# After the inflater's state: the stream's length, where the next row begins, and the checksum.
_END, _ROW, _ADLER = range(STATE_SIZE, STATE_SIZE + 3)
SIDE_STATE = STATE_SIZE + 3
WINDOW_SIZE = 3 << 16
# How much is inflated at once.
_PIECE = 1 << 16
# Files that shrink less than this are noisy, and quicker to count pixel by pixel, unless small.
_LEAST_RATIO, _SMALL = 6, 1 << 13
# A call ends after this many bytes of files, so that Ctrl-C is soon heard.
_MOST_READ = 1 << 22
# Adler-32's modulus, and how many bytes can be summed in 31 bits.
_PRIME, _ADLER_BLOCK = 65521, 1 << 12


class CFunctions(NamedTuple):
    """The addresses of C functions. `adler32` is 0 where the system has none.

    `open` takes `flags`, and a path whose characters have `character_bytes` each.
    """

    open: int
    read: int
    close: int
    crc32: int
    adler32: int
    flags: int
    character_bytes: int


class Space(NamedTuple):
    """The memory of one thread. All but `rows` and `table` have a row for each side."""

    files: U8_2D
    windows: U8_2D
    states: I64_2D
    codes: I32_2D
    rows: U8_1D
    table: I64_1D


@helper
def _load(paths: Array, start: int, library: CFunctions, file: Array) -> int:
    """Read a file, and join its stream after its header. Returns the end of that, or 0."""
    descriptor = (
        call_c(library.open, address_of(paths, start), library.flags, 0, 0, 0, 0) & LOW_HALF
    )
    if descriptor == LOW_HALF:
        return 0
    size = call_c(library.read, descriptor, address_of(file, 0), file.size - SLACK, 0, 0, 0)
    call_c(library.close, descriptor, 0, 0, 0, 0, 0)
    size &= LOW_HALF  # On Windows it has only 32 bits.
    if not _HEADER_END <= size <= file.size:
        return 0
    if word_at(file, 0) != _SIGNATURE or word_at(file, 8) != _HEADER:
        return 0
    size = join_pixel_chunks(file[:size], library.crc32, file[_HEADER_END:])
    return _HEADER_END + size if size else 0


@inline
def _pixel_bytes(file: Array, layouts: int) -> int:
    """0 for a file that is interlaced, or has none of `layouts`."""
    form = word_at(file, _DEPTH) & (1 << 40) - 1
    if (form == 0x008 and layouts & GREY) or (form == 0x308 and layouts & INDEXED):
        return 1
    return (
        2 if form == 0x010 and layouts & WIDE_GREY else 3 if form == 0x208 and layouts & RGB else 0
    )


@helper
def _adler32(checksum: int, data: Array, start: int, stop: int) -> int:
    """Continue zlib's checksum over some bytes."""
    low, high = checksum & 0xFFFF, checksum >> 16
    while start < stop:
        size = min(stop - start, _ADLER_BLOCK)
        # Narrow sums let the loop take more bytes at once.
        total = weighted = np.int32(0)
        for at in range(size):
            byte = byte_at(data, start + at)
            total = np.int32(total + byte)
            weighted = np.int32(weighted + byte * (at & _ADLER_BLOCK - 1))
        low += int(total)
        high = (high + size * low - int(weighted)) % _PRIME
        low, start = low % _PRIME, start + size
    return high << 16 | low


@helper
def _refill(space: Space, side: int, library: CFunctions, wanted: int) -> int:
    """Try to have `wanted` bytes from the start of the next row. Returns the inflater's stage."""
    window, state = space.windows[side], space.states[side]
    wanted = max(wanted, _PIECE)
    if state[_ROW] + wanted + SLACK > window.size:
        dropped = min(state[_ROW], state[FILLED] - HISTORY) & -64
        for at in range(dropped, state[FILLED], 32):
            copy_32(window, at - dropped, window, at)
        state[_ROW] -= dropped
        state[FILLED] -= dropped
    before, stop = state[FILLED], state[_ROW] + wanted
    stage = inflate_more(space.files[side], state[_END], window, stop, state, space.codes[side])
    if library.adler32:
        added = address_of(window, before), state[FILLED] - before
        state[_ADLER] = call_c(library.adler32, state[_ADLER], *added, 0, 0, 0) & LOW_HALF
    else:
        state[_ADLER] = _adler32(state[_ADLER], window, before, state[FILLED])
    return stage


@helper
def _count_pair(
    space: Space, library: CFunctions, layouts: int, most_bytes: int, cells: Array
) -> int:
    gt, pred, states = space.files[0], space.files[1], space.states
    step, height = _pixel_bytes(gt, layouts), big_endian(gt, _HEIGHT)
    width = big_endian(gt, _WIDTH) * step
    if step != _pixel_bytes(pred, layouts) or word_at(gt, _WIDTH) != word_at(pred, _WIDTH):
        return -1
    if not (0 < width <= LONGEST_ROW and 0 < height * (width + 1) <= most_bytes):
        return -1
    if states[0, _END] + states[1, _END] > _SMALL + height * width // _LEAST_RATIO:
        return -1
    rows = space.rows[: 2 * (width + ROW_MARGINS)]
    begin_pair(rows, step, height, space.table)
    for y in range(height):
        for side in range(2):
            if states[side, FILLED] - states[side, _ROW] <= width:
                _refill(space, side, library, width + 1)
                if states[side, FILLED] - states[side, _ROW] <= width:
                    return -1
            start = states[side, _ROW]
            if not apply_row(space.windows[side], start, step, rows, side, y, height, space.table):
                return -1
            states[side, _ROW] = start + width + 1
    for side in range(2):
        state = states[side]
        if _refill(space, side, library, 1) != DONE or state[FILLED] != state[_ROW]:
            return -1
        if state[BIT] > 8 * state[_END] or state[CHECKSUM] != state[_ADLER]:
            return -1
    return write_cells(space.table, step, cells)


@kernel
def count_png_pairs(
    paths: U8_1D,
    layouts: int,
    most_bytes: int,
    library: CFunctions,
    space: Out[Space],
    cells: Out[I64_2D],
    found: Out[I64_2D],
) -> int:
    """Write the cells of each pair after those of the last, and return how many there are in all.

    `paths` has each ground truth and then its prediction, with a null character after each. `found`
    gets each pair's number of cells, and its ground truth's weighted sum, height and width. The
    number is -1 unless both files are sound, have one size and one of `layouts`, inflate to at most
    `most_bytes`, and fit in `space`, whose table starts as zeros.
    """
    start = filled = spent = 0
    for pair in range(found.shape[0]):
        is_loaded = spent < _MOST_READ
        for side in range(2):
            state = space.states[side]
            for place in range(SIDE_STATE):
                state[place] = 0
            if is_loaded:
                state[_END] = _load(paths, start, library, space.files[side])
            state[BIT], state[_ADLER] = 8 * _HEADER_END, 1
            is_loaded, spent = state[_END] > 0, spent + state[_END]
            while byte_at(paths, start) | byte_at(paths, start + library.character_bytes - 1):
                start += library.character_bytes
            start += library.character_bytes
        count = (
            _count_pair(space, library, layouts, most_bytes, cells[filled:]) if is_loaded else -1
        )
        found[pair, 0], found[pair, 1] = count, space.table[WEIGHTED_SUM]
        found[pair, 2] = big_endian(space.files[0], _HEIGHT)
        found[pair, 3] = big_endian(space.files[0], _WIDTH)
        filled += max(count, 0)
    return filled
