"""Reads numbers with commas between them, several at a time. Results are as in `decimals`.

One number at a time, the processor mostly waits: for the load that shows where a number ends, and
for the long chain that rounds it. So each load serves the next number too, and the digits of
several numbers are put by in a `space`, from which the compiler rounds four in each vector.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import (
    FourFloats,
    as_branch,
    byte_at,
    bytes_equal,
    digit_bits,
    trailing_zeros,
    word_at,
)
from cveval.kernels.decimals import (
    NO_DIGITS,
    bits_of_digits,
    is_complete,
    plain_digits,
    read_number,
)
from cveval.kernels.json_syntax import CLOSE_LIST, COMMA, LINE_FEED, OPEN_LIST, SPACE, skip_space

_RUN = 64
# `read_list` may write so far past a list's end. Room for half the padded text covers that.
_SLACK = 3


def number_space() -> Array:
    """Make the `space` of the functions here."""
    return np.empty(4 * (_RUN + _SLACK))


@inline
def _other_bits(text: Array, position: int) -> int:
    """Bit i says whether byte `position + i` is no digit, for 64 bytes."""
    return ~(digit_bits(text, position) | digit_bits(text, position + 32) << 32)


@inline
def _after_comma(text: Array, end: int) -> int:
    """Where the next number starts, as most writers space them; -1 if no comma follows."""
    if not as_branch(end >= 0):
        return -1
    if as_branch(word_at(text, end) & 0xFFFF == SPACE << 8 | COMMA):
        return end + 2
    if as_branch(word_at(text, end) & 0xFFFF == LINE_FEED << 8 | COMMA):
        return end + 2 + trailing_zeros(~bytes_equal(text, end + 2, SPACE))
    return end + 1 if as_branch(byte_at(text, end) == COMMA) else -1


@inline
def _put_by(space: Array, index: int, groups: FourFloats) -> None:
    for place in range(4):
        space[np.uint64(4 * index + place)] = groups[place]


@inline
def _round(space: Array, size: int, out: Array, count: int) -> bool:
    """Round the numbers in `space` to `out[count:]`, and say whether all are sure."""
    every = 0
    for index in range(size):
        tenths, first = space[np.uint64(4 * index)], space[np.uint64(4 * index + 1)]
        second, third = space[np.uint64(4 * index + 2)], space[np.uint64(4 * index + 3)]
        out[np.uint64(count + index)] = bits = bits_of_digits((tenths, first, second, third))
        every |= bits
    return every >= 0


@helper
def _read_each(text: Array, position: int, out: Array, count: int, size: int) -> int:
    """Put the bits of `size` numbers of any form in `out[count:]`, one at a time."""
    for index in range(size):
        if index:
            position = skip_space(text, position)
            if byte_at(text, position) != COMMA:
                return ~position
            position += 1
        position, out[count + index] = read_number(text, skip_space(text, position))
        if position < 0:
            break
    return position


@inline
def read_box(text: Array, start: int, out: Array, count: int, four: int, space: Array) -> int:
    """Put the bits of four numbers in `out[count:]`, and return the end of the last.

    `four` must not be a constant, or the compiler unrolls the rounding and makes no vectors.
    """
    end, others = start, 0
    for index in range(4):
        position = end
        if index & 1 == 0:
            others = _other_bits(text, position)
        end, groups = plain_digits(text, position, others)
        _put_by(space, index, groups)
        end = _after_comma(text, end) if index < 3 else end
        if not as_branch(end >= 0):
            break
        others >>= min(end - position, 63)
    if as_branch(is_complete(text, end) and _round(space, four, out, count)):
        return end
    return _read_each(text, start, out, count, 4)


@inline
def _read_run(text: Array, start: int, out: Array, count: int, space: Array) -> tuple[int, int]:
    """Append some plain numbers that each have a comma after them."""
    position, size, others = start, 0, ~digit_bits(text, start)
    while size < _RUN:
        ahead = _other_bits(text, position)
        end, groups = plain_digits(text, position, others)
        end = _after_comma(text, end)
        if not as_branch(end >= 0):
            break
        _put_by(space, size, groups)
        others, position, size = ahead >> min(end - position, 63), end, size + 1
    for index in range(_SLACK):
        _put_by(space, size + index, NO_DIGITS)
    if as_branch(_round(space, size + _SLACK & -4, out, count)):
        return position, count + size
    end = _read_each(text, start, out, count, size)
    return position if end >= 0 else end, count + size


@inline
def read_list(text: Array, position: int, out: Array, count: int, space: Array) -> tuple[int, int]:
    """Append the bits of a flat list of numbers. Returns the end, and the new count."""
    if byte_at(text, position) != OPEN_LIST:
        return ~position, count
    position = skip_space(text, position + 1)
    if byte_at(text, position) == CLOSE_LIST:
        return position + 1, count
    while True:
        position, count = _read_run(text, position, out, count, space)
        if position >= 0:
            position, out[np.uint64(count)] = read_number(text, skip_space(text, position))
        if position < 0:
            return position, count
        position, count = skip_space(text, position), count + 1
        if not as_branch(byte_at(text, position) == COMMA):
            return position + 1 if byte_at(text, position) == CLOSE_LIST else ~position, count
        position = skip_space(text, position + 1)
