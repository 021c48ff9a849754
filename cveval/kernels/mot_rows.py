"""Lines of numbers in MOTChallenge's order, in their plainest form."""

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import byte_at, bytes_equal, count_ones
from cveval.jit.types import I64_2D, U8_1D, Out
from cveval.kernels.decimals import read_number

SPACE, TAB, LINE_FEED, RETURN, COMMA, MINUS, ZERO, NINE = b" \t\n\r,-09"
# A line has a frame, an id and a box. Then may come a flag or a score, a class, and unused numbers.
FRAME, ID, FLAG, CLASS = range(4)
LEAST_FIELDS, USED_FIELDS = 6, 8
_SIGN, _NAN = -(2**63), 0x7FF8 << 48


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
def _skip_blanks(text: Array, position: int) -> int:
    while byte_at(text, position) == SPACE or byte_at(text, position) == TAB:
        position += 1
    return position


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
        position = _skip_blanks(text, position)
        field = 0
        while byte_at(text, position) > RETURN:
            # Unused columns are full of -1, and `read_number` is slow with a sign.
            is_negative = byte_at(text, position) == MINUS
            if not ZERO <= byte_at(text, position + is_negative) <= NINE:
                return -1
            end, bits = read_number(text, position + is_negative)
            if end < 0:
                return -1
            bits |= _SIGN if is_negative else 0
            if 2 <= field < LEAST_FIELDS:
                boxes[row, field - 2] = bits
            elif field < USED_FIELDS:
                marks[field if field < 2 else field - 4, row] = bits
            field += 1
            position = _skip_blanks(text, end)
            if commas and byte_at(text, position) == COMMA:
                position = _skip_blanks(text, position + 1)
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
