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
from cveval.jit.types import F64_1D, I16_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.decimals import (
    DOT,
    LETTER_E,
    LOWER_CASE,
    ZERO,
    few_digits,
    read_any_number,
    read_number,
)
from cveval.kernels.json_numbers import read_box, read_list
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
    skip_string,
    skip_value,
)

# What a field holds. NUMBERS is a flat list of any length. Of a PLACE, only the position of its
# value is kept, for another kernel.
INTEGER, FLAG, NUMBER, BOX, NUMBERS, PLACE = range(6)
# A row of the table of fields: the key with its quotes as two words, their masks, its length,
# its kind, and the first of its slots in the output.
KEY, KEY_REST, MASK, MASK_REST, LENGTH, KIND, SLOT = range(7)
# A step of a template: where its text was seen and how long that is, the kind of the value after
# it, and where in the output that goes for the first row and how much further for each next one.
_START, _LENGTH, _KIND, _TARGET, _STRIDE = range(5)
_SKIPPED, _NO_VALUE = PLACE + 1, PLACE + 2
_MOST_STEPS, _LONGEST_TEXT = 256, 32
TEMPLATE_SHAPE = (_MOST_STEPS, 5)
# What a scan has reached: its rows, the position after them, where it gave up, the place in the
# output after the last list, and a bit for each field that it met.
ROWS, END, TROUBLE, LISTED, MET = range(5)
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
def _add_step(
    template: Array, steps: int, start: int, stop: int, kind: int, target: int, stride: int
) -> int:
    """Add the text from `start` to `stop` and the value after it. Returns the number of steps."""
    while steps < _MOST_STEPS:
        step, length = template[steps], min(stop - start, _LONGEST_TEXT)
        step[_START], step[_LENGTH], step[_TARGET], step[_STRIDE] = start, length, target, stride
        start, steps = start + length, steps + 1
        step[_KIND] = kind if start == stop else _NO_VALUE
        if start == stop:
            break
    return steps


@helper
def _learn(
    text: Array, position: int, fields: Array, capacity: int, template: Array
) -> tuple[int, int]:
    """Check a record, and make its template. Returns the steps, and a bit for each field."""
    start, separator, steps, found = position, OPEN_OBJECT, 0, 0
    while byte_at(text, position) == separator:
        position, separator = skip_space(text, position + 1), COMMA
        field, kind, target = _find_field(text, position, fields), _SKIPPED, 0
        if field < 0:
            position = _skip_other_key(text, position)
            if position < 0:
                return position, 0
        elif found >> field & 1:
            return ~position, 0
        else:
            kind, target = fields[field, KIND], fields[field, SLOT] * capacity
            position, found = position + fields[field, LENGTH], found | 1 << field
        position = skip_space(text, position)
        if byte_at(text, position) != COLON:
            return ~position, 0
        position = skip_space(text, position + 1)
        end = skip_value(text, position)
        if end < 0:
            return end, 0
        value, position = position, skip_space(text, end)
        if kind == BOX:
            if byte_at(text, value) != OPEN_LIST:
                return ~value, 0
            # Its brackets belong to the text around the numbers.
            value, end = skip_space(text, value + 1), end - 1
            while byte_at(text, end - 1) <= SPACE:
                end -= 1
        steps = _add_step(template, steps, start, value, kind, target, 4 if kind == BOX else 1)
        start = end
    steps = _add_step(template, steps, start, position + 1, _NO_VALUE, 0, 0)
    is_closed = separator == COMMA and byte_at(text, position) == CLOSE_OBJECT
    return steps if is_closed and steps < _MOST_STEPS else ~position, found


@inline
def _follow(
    text: Array,
    position: int,
    template: Array,
    steps: int,
    row: int,
    out: Array,
    listed: int,
    space: Array,
) -> tuple[int, int]:
    """Read a record whose text around its values is the template's."""
    for index in range(steps):
        step = template[np.uint64(index)]
        differing = bytes_differ(text, position, text, step[_START]) & (1 << _LONGEST_TEXT) - 1
        if not as_branch(differing & (1 << step[_LENGTH]) - 1 == 0):
            return ~position, listed
        position += step[_LENGTH]
        kind, target = step[_KIND], np.uint64(step[_TARGET] + row * step[_STRIDE])
        if as_branch(kind == NUMBER):
            position, out[target] = read_number(text, position)
        elif kind == BOX:
            position = read_box(text, position, out, int(np.int64(target)), step[_STRIDE], space)
        elif kind <= FLAG:
            position, out[target] = _read_integer(text, position, kind == FLAG)
        elif kind == NUMBERS:
            before = listed
            position, listed = read_list(text, position, out, listed, space)
            out[target] = listed - before
        elif kind != _NO_VALUE:
            if kind == PLACE:
                out[target] = position = skip_space(text, position)
            position = skip_value(text, position)
        if not as_branch(position >= 0):
            break
    return position, listed


@kernel
def scan_records(
    text: U8_1D,
    stop: int,
    fields: I64_2D,
    lines: bool,
    template: Out[I64_2D],
    present: Out[I16_1D],
    out: Out[I64_1D],
    reached: Out[I64_1D],
    space: Out[F64_1D],
) -> int:
    """Read the objects that begin before `stop`, each with the comma or bracket after it.

    With `lines`, objects follow each other without commas. Slot s of the fields is the stretch
    of `out` from `s * len(present)`; a box takes four slots, row by row. Bit f of `present[row]`
    says whether the object has field f, and the value of an absent field is undefined. A field
    of NUMBERS has their count in its slot, and appends them to `out` from `reached[LISTED]`, where
    there must be room for one in every two bytes. The rest of `reached` starts as zeros. `space`
    is from `number_space`.

    A writer puts the same text around the values of each object. So that text is checked once and
    kept in `template`, of `TEMPLATE_SHAPE`, and comparisons then stand in for reading it.
    """
    capacity, listed = present.size, reached[LISTED]
    row = position = steps = found = 0
    is_new = False
    while True:
        position = skip_space(text, position)
        if position >= stop or row == capacity:
            status = STOPPED if position >= stop else OUTPUT_FULL
            break
        end, total = _follow(text, position, template, steps, row, out, listed, space)
        if not as_branch(end > position):
            if not is_new:
                end, found = _learn(text, position, fields, capacity, template)
            if end < 0:
                status, reached[TROUBLE] = GAVE_UP, ~end
                break
            steps, is_new, reached[MET] = end, True, reached[MET] | found
            continue
        present[np.uint64(row)] = found
        end = skip_space(text, end)
        if not (lines or byte_at(text, end) == COMMA or byte_at(text, end) == CLOSE_LIST):
            status, reached[TROUBLE] = GAVE_UP, end
            break
        position, row, listed, is_new = end + (not lines), row + 1, total, False
        if not lines and byte_at(text, end) == CLOSE_LIST:
            status = LIST_CLOSED
            break
    reached[ROWS], reached[END], reached[LISTED] = row, position, listed
    return status
