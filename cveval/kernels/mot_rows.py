"""Lines in MOTChallenge's order or in KITTI's, in their plainest form, and ranks of columns."""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import (
    as_branch,
    bits_of_float,
    byte_at,
    bytes_below,
    bytes_equal,
    count_ones,
    shift_right,
    trailing_zeros,
    unsigned_less,
    wrapping_add,
)
from cveval.jit.types import I32_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.decimals import DOT, MINUS, ZERO, read_any_number, read_number
from cveval.kernels.text_rows import DELETE, Words, skip_blanks, word_number

SPACE, TAB, LINE_FEED, RETURN, COMMA = b" \t\n\r,"
# A line has a frame, an id and a box. Then may come a flag or a score, a class, and unused numbers.
FRAME, ID, FLAG, CLASS = range(4)
LEAST_FIELDS, USED_FIELDS = 6, 8
# KITTI has a frame, an id, a type, truncation, occlusion, an angle, two corners, and a 3D box.
KITTI_TYPE, _KITTI_BOX, KITTI_USED_FIELDS = 2, 6, 10
_NAN = 0x7FF8 << 48
_EXACT_DIGITS = 15
_TENS = np.array([float(10**power) for power in range(_EXACT_DIGITS)])


@kernel
def count_lines(text: U8_1D, start: int, stop: int) -> int:
    """The line feeds in `text[start:stop]`."""
    count = 0
    while start + 64 <= stop:
        count += count_ones(bytes_equal(text, start, LINE_FEED))
        start += 64
    for position in range(start, stop):
        count += byte_at(text, position) == LINE_FEED
    return count


@inline
def _short_number(text: Array, position: int) -> tuple[int, int]:
    """Like `read_any_number`, for the few digits of a box or a mark. It gives up on any other."""
    is_negative = byte_at(text, position) == MINUS
    start = position = position + as_branch(is_negative)
    digits, digit = 0, byte_at(text, position) - ZERO
    while unsigned_less(digit, 10):
        position += 1
        digits, digit = digits * 10 + digit, byte_at(text, position) - ZERO
    value, dot = float(digits), position
    if digit == DOT - ZERO:
        digit = 0
        while unsigned_less(digit, 10):
            digits = digits * 10 + digit if position > dot else digits
            position += 1
            digit = byte_at(text, position) - ZERO
        # Both numbers are exact as doubles, so their quotient is rounded once.
        value = digits / _TENS[np.uint64(min(position - dot, _EXACT_DIGITS) - 1)]
    if dot == start or position - start > _EXACT_DIGITS or digit > 0:
        return -1, 0
    return position, bits_of_float(value) | is_negative << 63


@kernel
def scan_mot_rows(
    text: U8_1D,
    start: int,
    stop: int,
    width: int,
    commas: bool,
    row: int,
    boxes: Out[I64_2D],
    marks: Out[I64_2D],
) -> int:
    """Store the bits of the numbers of each line, from `row` on. Return -1 to decline the text.

    `text[start:stop]` ends in a line feed, and `PADDING` bytes follow. A line has `width` numbers,
    separated by `commas` or else by blanks. `marks` has a row for each of `FRAME`, `ID`, `FLAG`
    and `CLASS`. A blank line gets NaN for its frame, and their count is returned.
    """
    position, blanks = start, 0
    while position < stop:
        if row >= boxes.shape[0]:
            return -1
        marks[FRAME, row] = _NAN
        position = skip_blanks(text, position)
        field = 0
        while byte_at(text, position) > RETURN:
            end, bits = _short_number(text, position)
            if end < 0:
                end, bits = read_any_number(text, position)
                if end < 0:
                    return -1
            if 2 <= field < LEAST_FIELDS:
                boxes[row, field - 2] = bits
            elif field < USED_FIELDS:
                marks[field if field < 2 else field - 4, row] = bits
            field += 1
            if commas and byte_at(text, end) == COMMA and byte_at(text, end + 1) > SPACE:
                position = end + 1
                continue
            position = skip_blanks(text, end)
            if commas and byte_at(text, position) == COMMA:
                position = skip_blanks(text, position + 1)
            elif commas or position == end:
                break
        while byte_at(text, position) == RETURN:
            position += 1
        if byte_at(text, position) != LINE_FEED or (field != width and field != 0):
            return -1
        position += 1
        row += 1
        blanks += field == 0
    return blanks


@inline
def _count_fields(text: Array, position: int) -> tuple[int, int]:
    """Go to the first byte that is neither a blank nor printable ASCII, and count the fields."""
    count = before = 0
    while True:
        letters = bytes_below(text, position, DELETE) & ~bytes_below(text, position, SPACE + 1)
        stops = ~(letters | bytes_equal(text, position, SPACE) | bytes_equal(text, position, TAB))
        count += count_ones(letters & ~(letters << 1 | before) & ~stops & wrapping_add(stops, -1))
        position, before = position + trailing_zeros(stops), shift_right(letters, 63)
        if stops:
            return position, count


@kernel
def scan_kitti_rows(text: U8_1D, words: Out[Words], types: Out[I64_1D], out: Out[I64_2D]) -> int:
    """Read a line for each of `types`, and return the position after them, or -1 to decline.

    `out` gets the bits of the used numbers of each line, and `types` the number of its word. All
    lines have as many fields as the first. `PADDING` zeros follow the text.
    """
    position = unused = 0
    for row in range(types.size):
        for field in range(KITTI_USED_FIELDS):
            start = position = skip_blanks(text, position)
            if field == KITTI_TYPE:
                while SPACE < byte_at(text, position) < DELETE:
                    position += 1
                types[row] = word_number(text, start, position, words)
            else:
                position, bits = read_number(text, start) if field >= _KITTI_BOX else (-1, 0)
                if position < 0:
                    position, bits = _short_number(text, start)
                if position < 0:
                    position, bits = read_any_number(text, start)
                out[row, field - (field > KITTI_TYPE)] = bits
            if position <= start or byte_at(text, position) > SPACE:
                return -1
        position, count = _count_fields(text, position)
        position += byte_at(text, position) == RETURN
        if byte_at(text, position) != LINE_FEED or types[row] < 0 or (row and count != unused):
            return -1
        position, unused = position + 1, count
    return position


@kernel
def rank_values(column: I64_1D, table: Out[I32_1D], values: Out[I64_1D], codes: Out[I32_1D]) -> int:
    """List the different values in order, give each row its rank, and return their count.

    It is -1 if their range does not fit in `table`, which is space.
    """
    lowest = highest = column[0] if column.size else 0
    for row in range(column.size):
        lowest, highest = min(lowest, column[row]), max(highest, column[row])
    if np.uint64(highest) - np.uint64(lowest) >= np.uint64(table.size):
        return -1
    for step in range(highest - lowest + 1):
        table[step] = -1
    for row in range(column.size):
        table[np.uint64(column[row] - lowest)] = 0
    count = 0
    for step in range(highest - lowest + 1):
        if table[step] == 0:
            table[step], values[count] = count, lowest + step
            count += 1
    for row in range(column.size):
        codes[row] = table[np.uint64(column[row] - lowest)]
    return count
