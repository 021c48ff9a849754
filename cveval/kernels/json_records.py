"""Reads a stretch of a JSON list of objects straight to columns."""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    as_branch,
    byte_at,
    bytes_differ,
    digit_bits,
    float_of_bits,
    trailing_zeros,
    word_at,
)
from cveval.jit.types import I16_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.decimals import (
    DOT,
    LETTER_E,
    LOWER_CASE,
    ZERO,
    few_digits,
    read_any_number,
    read_number,
)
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
    TRUE,
    skip_space,
    skip_string,
    skip_value,
)

# What a field holds. Of a PLACE, only the position of its value is kept, for another kernel.
INTEGER, FLAG, NUMBER, BOX, PLACE = range(5)
# A row of the table of fields: the key with its quotes as two words, their masks, its length,
# its kind, and the first of its slots in the output.
KEY, KEY_REST, MASK, MASK_REST, LENGTH, KIND, SLOT = range(7)
# A row of `steps`: where the text before a member's value was last seen, and its field.
_START, _LENGTH, _BIT, _KIND, _SLOT = range(5)
_MEMBERS = 16
STEPS_SHAPE = (_MEMBERS, 5)
# Why a scan ended.
STOPPED, LIST_CLOSED, GAVE_UP, OUTPUT_FULL = range(4)


@inline
def _find_field(text: Array, position: int, fields: Array) -> int:
    key, rest = word_at(text, position), word_at(text, position + 8)
    for field in range(fields.shape[0]):
        same = key & fields[field, MASK] == fields[field, KEY]
        if same and rest & fields[field, MASK_REST] == fields[field, KEY_REST]:
            return field
    return -1


@inline
def _skip_other_key(text: Array, position: int) -> int:
    if byte_at(text, position) != QUOTE:
        return ~position
    end = skip_string(text, position)
    for place in range(position, end):
        if byte_at(text, place) == BACKSLASH:
            return ~position  # With its escapes undone, this might be a key of ours.
    return end


@inline
def _read_integer(text: Array, position: int, is_flag: bool) -> tuple[int, int]:
    count = trailing_zeros(~digit_bits(text, position))
    after = byte_at(text, position + count)
    plain = 0 < count <= 18 and after != DOT and after | LOWER_CASE != LETTER_E
    if plain and not (byte_at(text, position) == ZERO) & (count > 1):
        value = few_digits(text, position, min(count, 8))
        for place in range(position + 8, position + count):
            value = value * 10 + byte_at(text, place) - ZERO
        return position + count, value
    if is_flag and word_at(text, position) & 0xFFFFFFFF == TRUE:
        return position + 4, 1
    if is_flag and word_at(text, position) & 0xFFFFFFFFFF == FALSE:
        return position + 5, 0
    end, bits = read_any_number(text, position)
    number = float_of_bits(bits)
    if abs(number) < 2.0**53 and int(number) == number:
        return end, int(number)
    return ~position, 0


@inline
def _read_numbers(text: Array, position: int, count: int, out: Array, start: int) -> int:
    """Read a lone number if `count` is 1, and else a list of exactly that many."""
    separator = OPEN_LIST
    for index in range(start, start + count):
        if count > 1:
            if byte_at(text, position) != separator:
                return ~position
            position, separator = skip_space(text, position + 1), COMMA
        position, bits = read_number(text, position)
        if position < 0:
            return position
        out[np.uint64(index)] = bits
        position = skip_space(text, position)
    if count == 1:
        return position
    return position + 1 if byte_at(text, position) == CLOSE_LIST else ~position


@helper
def _learn_step(text: Array, start: int, separator: int, fields: Array, step: Array) -> int:
    """Read from the separator before a key to its value, and note in `step` what was there."""
    if byte_at(text, start) != separator:
        return ~start
    position = skip_space(text, start + 1)
    field = _find_field(text, position, fields)
    position = _skip_other_key(text, position) if field < 0 else position + fields[field, LENGTH]
    if position < 0:
        return position
    position = skip_space(text, position)
    if byte_at(text, position) != COLON:
        return ~position
    position = skip_space(text, position + 1)
    step[_START], step[_LENGTH] = start, position - start
    step[_BIT], step[_KIND], step[_SLOT] = 0, PLACE, 0
    if field >= 0:
        step[_BIT], step[_KIND], step[_SLOT] = 1 << field, fields[field, KIND], fields[field, SLOT]
    return position


@kernel
def scan_records(
    text: U8_1D,
    stop: int,
    fields: I64_2D,
    lines: bool,
    steps: Out[I64_2D],
    present: Out[I16_1D],
    out: Out[I64_1D],
    reached: Out[I64_1D],
) -> int:
    """Read the objects that begin before `stop`, each with the comma or bracket after it.

    With `lines`, objects follow each other without commas. Slot s of the fields is the stretch
    of `out` from `s * len(present)`; a box takes four slots, row by row. Bit f of `present[row]`
    says whether the object has field f, and the value of an absent field is undefined.
    `reached` gets the number of rows, the position after them, and where the scan gave up.

    A writer puts the same text between the values of each object. So `steps`, of `STEPS_SHAPE`,
    remembers that text for each member, and one comparison then stands in for reading it.
    """
    capacity = present.size
    for member in range(_MEMBERS):
        steps[member, _START], steps[member, _LENGTH] = 0, 65
    row = position = 0
    while True:
        position = skip_space(text, position)
        reached[0], reached[1] = row, position
        if position >= stop:
            return STOPPED
        if row == capacity:
            return OUTPUT_FULL
        found = member = 0
        while position >= 0 and (member == 0 or byte_at(text, position) != CLOSE_OBJECT):
            step = steps[np.uint64(member)]
            same = trailing_zeros(bytes_differ(text, position, text, step[_START]))
            if as_branch(same >= step[_LENGTH]):
                position = skip_space(text, position + step[_LENGTH])
            else:
                separator = COMMA if member else OPEN_OBJECT
                position = _learn_step(text, position, separator, fields, step)
                if position < 0:
                    break
            kind, start = step[_KIND], step[_SLOT] * capacity
            found, member = found | step[_BIT], min(member + 1, _MEMBERS - 1)
            if kind <= FLAG:
                position, out[np.uint64(start + row)] = _read_integer(text, position, kind == FLAG)
            elif kind <= BOX:
                count = 4 if kind == BOX else 1
                position = _read_numbers(text, position, count, out, start + row * count)
            else:
                if step[_BIT]:
                    out[start + row] = position
                position = skip_value(text, position)
            if position >= 0:
                position = skip_space(text, position)
        if position < 0:
            break
        present[row] = found
        row += 1
        position = skip_space(text, position + 1)
        if lines:
            continue
        if byte_at(text, position) == CLOSE_LIST:
            reached[0], reached[1] = row, position + 1
            return LIST_CLOSED
        if byte_at(text, position) != COMMA:
            break
        position += 1
    reached[2] = max(position, ~position)
    return GAVE_UP
