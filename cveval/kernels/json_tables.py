"""Reads some fields of JSON records into rows of words: a number as its bits, a text as its hash.

As in `decimals`, the text is padded with zeros, and giving up is safe: the general reader decides.
"""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    byte_at,
    bytes_below,
    bytes_equal,
    count_ones,
    multiply_low,
    shift_right,
    trailing_zeros,
    word_at,
    wrapping_add,
)
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Bool_1D, Out
from cveval.kernels.decimals import MINUS, read_number
from cveval.kernels.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    FALSE,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    TRUE,
    skip_space,
    skip_value,
)

# A kind above 0 is a list of so many numbers. TEXTS gives two words: their count, and the last.
NUMBER, TEXT, TEXTS, FLAG = 0, -1, -2, -3
# The columns of a row of `Layout.fields`.
KEY, KIND, COLUMN, DEFAULT = range(4)
MULTIPLIER = 0x2545F4914F6CDD1D
_NAN, _NAN_BITS, _SIGN = int.from_bytes(b"NaN", "little"), 0x7FF8 << 48, -(2**63)


class Layout(NamedTuple):
    fields: I64_2D
    # A bit for each field that every record must have.
    required: int
    # A record is passed over unless this is set at the low bits of its first field. Its length is a
    # power of two.
    wanted: Bool_1D
    # Whether the records are in an object of lists, and not in one list.
    is_grouped: bool


class Scanned(NamedTuple):
    words: I64_2D
    # For each list that begins here: where its key starts and stops, and its first row.
    groups: I64_2D
    # The rows, the groups, and the position after the last list, or -1 if a list goes on.
    totals: I64_1D


@inline
def _read_text(text: Array, position: int) -> tuple[int, int]:
    """The end and the hash of a string of fewer than 64 plain ASCII characters."""
    start = position + 1
    plain = bytes_below(text, start, 0x80) & ~bytes_below(text, start, SPACE)
    plain &= ~(bytes_equal(text, start, QUOTE) | bytes_equal(text, start, BACKSLASH))
    length = trailing_zeros(~plain)
    if byte_at(text, position) != QUOTE or byte_at(text, start + length) != QUOTE:
        return -1, 0
    code = length
    for at in range(0, length, 8):
        spare = 8 * max(at + 8 - length, 0)
        code = multiply_low(code ^ word_at(text, start + at) & shift_right(-1, spare), MULTIPLIER)
        code ^= shift_right(code, 32)
    return start + length + 1, code


@helper
def _read_float(text: Array, position: int) -> tuple[int, int]:
    if word_at(text, position) & 0xFFFFFF == _NAN:
        return position + 3, _NAN_BITS
    is_negative = byte_at(text, position) == MINUS
    if is_negative and byte_at(text, position + 1) == MINUS:
        return -1, 0
    end, bits = read_number(text, position + is_negative)
    # "-0" is an integer, and so has no sign.
    return end, bits | _SIGN if is_negative and (bits or end > position + 2) else bits


@inline
def _read_value(text: Array, position: int, kind: int, words: Array, row: int, column: int) -> int:
    if kind == TEXT:
        position, words[row, column] = _read_text(text, position)
        return position
    if kind == NUMBER:
        position, words[row, column] = _read_float(text, position)
        return position
    if kind == FLAG:
        word = word_at(text, position)
        words[row, column] = is_true = word & 0xFFFFFFFF == TRUE
        return position + 4 if is_true else position + 5 if word & 0xFFFFFFFFFF == FALSE else -1
    if byte_at(text, position) != OPEN_LIST:
        return -1
    position, count, last = skip_space(text, position + 1), 0, 0
    while count or byte_at(text, position) != CLOSE_LIST:
        if kind == TEXTS:
            position, last = _read_text(text, position)
        elif count < kind:
            position, words[row, column + count] = _read_float(text, position)
        else:
            return -1
        if position < 0:
            return -1
        position, count = skip_space(text, position), count + 1
        if byte_at(text, position) != COMMA:
            break
        position = skip_space(text, position + 1)
    if kind == TEXTS:
        words[row, column], words[row, column + 1] = count, last
    is_whole = byte_at(text, position) == CLOSE_LIST and (kind == TEXTS or count == kind)
    return position + 1 if is_whole else -1


@inline
def _plain_end(text: Array, position: int) -> int:
    """The closing brace of a record with no object, escape or other brace in its rest; or -1.

    Only the quotes are looked at on the way, which makes a row that is not needed cheap.
    """
    quotes = stops = 0
    while not stops:
        stops = bytes_equal(text, position, CLOSE_OBJECT) | bytes_equal(text, position, OPEN_OBJECT)
        stops |= bytes_equal(text, position, BACKSLASH) | bytes_equal(text, position, 0)
        before = ~stops & wrapping_add(stops, -1)
        quotes ^= bytes_equal(text, position, QUOTE) & before
        position += trailing_zeros(stops)
    is_outside_text = count_ones(quotes) & 1 == 0
    return position if is_outside_text and byte_at(text, position) == CLOSE_OBJECT else -1


@inline
def _read_record(
    text: Array, position: int, layout: Layout, words: Array, row: int
) -> tuple[int, bool]:
    """The position after a record, and whether it has filled the row."""
    fields, seen = layout.fields, 0
    if byte_at(text, position) != OPEN_OBJECT:
        return -1, False
    while True:
        position, key = _read_text(text, skip_space(text, position + 1))
        if position < 0:
            return -1, False
        position = skip_space(text, position)
        if byte_at(text, position) != COLON:
            return -1, False
        position, field = skip_space(text, position + 1), 0
        while field < fields.shape[0] and fields[field, KEY] != key:
            field += 1
        if field == fields.shape[0]:
            position = skip_value(text, position)
        else:
            position = _read_value(
                text, position, fields[field, KIND], words, row, fields[field, COLUMN]
            )
            seen |= 1 << field
        if position < 0:
            return -1, False
        if field == 0 and not layout.wanted[words[row, 0] & (layout.wanted.size - 1)]:
            end = _plain_end(text, position)
            if end >= 0:
                return end + 1, False
        position = skip_space(text, position)
        if byte_at(text, position) != COMMA:
            break
    if byte_at(text, position) != CLOSE_OBJECT or layout.required & ~seen:
        return -1, False
    for field in range(fields.shape[0]):
        if not seen >> field & 1:
            words[row, fields[field, COLUMN]] = fields[field, DEFAULT]
    return position + 1, True


@kernel
def scan_records(text: U8_1D, stop: int, is_first: bool, layout: Layout, out: Out[Scanned]) -> int:
    """Read one piece of a file, which ends at `stop`. Return 0, or -1 to decline it.

    The first piece starts after the bracket that holds all records, and the others at a record.
    """
    position = rows = groups = 0
    in_list, may_close = not (is_first and layout.is_grouped), is_first
    while True:
        position = skip_space(text, position)
        if not in_list:
            end = _read_text(text, position)[0]
            if end < 0 or groups == out.groups.shape[0]:
                return -1
            out.groups[groups, 0], out.groups[groups, 1] = position + 1, end - 1
            out.groups[groups, 2], groups = rows, groups + 1
            colon = skip_space(text, end)
            if byte_at(text, colon) != COLON:
                return -1
            position = skip_space(text, colon + 1)
            if byte_at(text, position) != OPEN_LIST:
                return -1
            position, in_list, may_close = position + 1, True, True
            continue
        if position == stop and not may_close:
            position = -1
            break
        if not (may_close and byte_at(text, position) == CLOSE_LIST):
            if rows == out.words.shape[0]:
                return -1
            position, is_kept = _read_record(text, position, layout, out.words, rows)
            if position < 0:
                return -1
            position, rows = skip_space(text, position), rows + is_kept
            if byte_at(text, position) == COMMA:
                position, may_close = position + 1, False
                continue
            if byte_at(text, position) != CLOSE_LIST:
                return -1
        position = skip_space(text, position + 1)
        if not layout.is_grouped or byte_at(text, position) != COMMA:
            break
        position, in_list = position + 1, False
    out.totals[0], out.totals[1], out.totals[2] = rows, groups, position
    return 0
