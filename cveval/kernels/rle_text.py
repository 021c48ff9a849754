"""Reads the usual RLE strings in vectors. The rest are left to `runs.decode_text`.

COCO's text has one character for each five bits of a number, the lowest first. From the fourth
run on, that number is the run less the one two before it.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import (
    byte_at,
    bytes_below,
    count_ones,
    shift_right,
    trailing_zeros,
    without_lowest_one,
    word_at,
    wrapping_add,
)
from cveval.jit.vectors import (
    LANES,
    convert,
    flag_bits,
    lane_numbers,
    lane_sum,
    load,
    store,
    take,
    where,
)

FIRST_CHARACTER, MORE, SIGN, PAYLOAD = 48, 0x20, 0x10, 0x1F
_EACH_BYTE = 0x0101010101010101
# How far a string may be read past its end, and its runs written past theirs.
_SPARE = 72
_IS_CLEAR = ~np.arange(256)[:, None] >> np.arange(8) & 1
# For each byte, the positions of its eight bits, with those that are set first.
_SET_BITS = _IS_CLEAR.argsort(kind="stable").astype(np.int32).ravel()


@inline
def _long_number(word: int) -> tuple[int, int]:
    """The number that begins eight characters, and its length, which must be at most six."""
    word = wrapping_add(word, -FIRST_CHARACTER * _EACH_BYTE)
    length = (trailing_zeros(~word & MORE * _EACH_BYTE) >> 3) + 1
    word = word & 0x001F001F001F | word >> 3 & 0x03E003E003E0
    word = word & 0x3FF | word >> 6 & 0xFFC00 | word >> 12 & 0x3FF00000
    return word << 64 - 5 * length >> 64 - 5 * length, length


@inline
def _read_numbers(text: Array, size: int, numbers: Array) -> int:
    """Read the numbers of a string and count them. Gives 0 if one is damaged or too long."""
    count, follows_end, trouble = 0, 1, byte_at(text, size - 1) >= FIRST_CHARACTER + MORE
    for block in range(0, size, 64):
        within = shift_right(-1, max(block + 64 - size, 0))
        known = bytes_below(text, block, FIRST_CHARACTER + 2 * MORE)
        trouble |= within & (bytes_below(text, block, FIRST_CHARACTER) | ~known) != 0
        ends = bytes_below(text, block, FIRST_CHARACTER + MORE)
        starts, follows_end = (ends << 1 | follows_end) & within, shift_right(ends, 63)
        # Every number is first taken to be of one character, as most are.
        first = count
        for part in range(64 // LANES):
            chosen = starts >> LANES * part & 0xFF
            codes = convert(load(text, block + LANES * part), np.int32) - FIRST_CHARACTER
            store(numbers, count, take(codes << 27 >> 27, load(_SET_BITS, LANES * chosen)))
            count += count_ones(chosen)
        longer = starts & ~ends
        while longer:
            start, longer = trailing_zeros(longer), without_lowest_one(longer)
            index = first + count_ones(starts & ~(-1 << start))
            numbers[np.uint64(index)], length = _long_number(word_at(text, block + start))
            trouble |= length > 6
    return 0 if trouble else count


@helper
def read_runs(text: Array, size: int, pixels: int, runs: Array) -> tuple[int, int]:
    """Write the int32 runs of the first `size` bytes. Returns their number and the set pixels.

    The number is 0 for a string that is damaged, has an empty run after the first, has numbers
    too large for 30 bits, lies at the end of `text`, or is too long for `runs`.
    """
    if not 0 < size <= min(text.size, runs.size) - _SPARE:
        return 0, 0
    count, lanes = _read_numbers(text, size, runs), lane_numbers()
    totals = latest = lanes * 0
    # While no run or total has one of the two highest bits, no sum has wrapped.
    seen = totals + runs[0]
    for index in range(1, count, LANES):
        # Each lane adds the numbers that lie two, four and six before it.
        own = load(runs, index)
        own += where(lanes & 2 > 0, take(own, lanes - 2), 0)
        own += where(lanes & 4 > 0, take(own, lanes & 1 | 2), 0)
        lengths, latest = latest + own, latest + take(own, lanes | 6)
        store(runs, index, lengths)
        is_run = lanes < count - index
        totals += where(is_run, lengths, 0)
        seen |= where(is_run, lengths - 1, 0) | totals
    wide = convert(totals, np.int64)
    if flag_bits(seen | seen << 1 < 0) or runs[0] + lane_sum(wide) != pixels:
        return 0, 0
    return count, lane_sum(where(lanes & 1 < 1, wide, 0))
