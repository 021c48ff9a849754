"""The frames of Scalabel's JSON, in their plainest form.

As in `decimals`, the text is padded with zeros, and giving up is safe: the general reader decides.
A gap is the text from one value of an object to the next, with its key. Objects of one kind mostly
have the same gaps, so each is first compared with the one that last stood in its place.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    as_branch,
    byte_at,
    bytes_equal,
    digit_bits,
    shift_right,
    trailing_zeros,
    word_at,
)
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Out, Writes
from cveval.kernels.decimals import ZERO, few_digits, read_number
from cveval.kernels.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    FALSE,
    NULL,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    TRUE,
    skip_space,
    skip_string,
    skip_value,
)
from cveval.kernels.text_rows import Words, word_number

# What a key stands for. The first four are x1, y1, x2 and y2.
ID, CATEGORY, BOX, ATTRIBUTES, REGION, VIDEO, INDEX, LABELS, FRAMES, _OTHER, _END = range(4, 15)
# The columns of `Scanned.marks`, and those of `Scanned.frames`.
ID_WORD, CATEGORY_WORD, IS_REGION = range(3)
VIDEO_WORD, NUMBER, LABELS_END = range(3)
# The rows of `Keys.gaps`: some places for each kind of object, of which the last takes all further.
_PLACES = 16
_IN_FILE, _IN_FRAME, _IN_LABEL, _IN_BOX, _IN_ATTRIBUTES, GAPS = range(0, 6 * _PLACES, _PLACES)
# For each Python constant that a helper is given, Numba would compile it once more.
_NONE: Any = np.int64(0)
_FIRST: Any = np.bool_(True)
_LATER: Any = np.bool_(False)


class Keys(NamedTuple):
    # For each key: its first 8 bytes, its last up to 7, and what it stands for.
    known: I64_2D
    # (GAPS, 3) zeros at first: the start and the length of a gap, and what its key stands for.
    gaps: I64_2D


class Scanned(NamedTuple):
    """A word is the number of a value's text in `Words`. What is absent is -1."""

    # The bits of the corners of each label with a box.
    boxes: I64_2D
    marks: I64_2D
    frames: I64_2D
    # The frames and the labels so far.
    counts: I64_1D


@inline
def _bytes(text: Array, start: int, count: int) -> int:
    return word_at(text, start) & shift_right(-1, 8 * max(8 - count, 0)) if count > 0 else 0


@helper
def _read_gap(text: Array, position: int, known: Array, is_first: bool) -> tuple[int, int]:
    """Give the position of the next value, or -1, and what its key stands for.

    After the last value, give the position past the object, and `_END`.
    """
    position = skip_space(text, position)
    if not is_first and byte_at(text, position) == CLOSE_OBJECT:
        return position + 1, _END
    if byte_at(text, position) != (OPEN_OBJECT if is_first else COMMA):
        return -1, _END
    start = skip_space(text, position + 1)
    if is_first and byte_at(text, start) == CLOSE_OBJECT:
        return start + 1, _END
    end = skip_string(text, start) if byte_at(text, start) == QUOTE else -1
    length = end - start - 2
    if end < 0 or trailing_zeros(bytes_equal(text, start + 1, BACKSLASH)) < length:
        return -1, _END
    head, tail, kind = _bytes(text, start + 1, length), _bytes(text, start + 9, length - 8), _OTHER
    for row in range(known.shape[0]):
        if known[row, 0] == head and known[row, 1] == tail:
            kind = known[row, 2]
    colon = skip_space(text, end)
    return (skip_space(text, colon + 1), kind) if byte_at(text, colon) == COLON else (-1, _END)


@inline
def _repeats(text: Array, position: int, start: int, length: int) -> bool:
    at = 0
    while at + 8 < length and word_at(text, position + at) == word_at(text, start + at):
        at += 8
    differing = word_at(text, position + at) ^ word_at(text, start + at)
    return trailing_zeros(differing) >= 8 * (length - at) > 0


@inline
def _next_key(text: Array, position: int, keys: Keys, place: int, seen: int) -> tuple[int, ...]:
    """Go from an object's start, or from the end of a value, to the next value that is not null.

    Give what `_read_gap` does, the next place, and `seen`, at first 0, with a bit for the key.
    """
    while position >= 0:
        gap = keys.gaps[np.uint64(place)]
        if not as_branch(_repeats(text, position, gap[0], gap[1])):
            end, gap[2] = _read_gap(text, position, keys.known, seen == 0)
            if end < 0:
                break
            gap[0], gap[1] = position, end - position
        position, kind = position + gap[1], gap[2]
        if kind == _END:
            return position, kind, place, seen
        if kind != _OTHER and seen >> kind & 1:
            break
        position, seen = skip_space(text, position), seen | 1 << kind
        place += (place + 1) % _PLACES > 0
        if word_at(text, position) & 0xFFFFFFFF != NULL:
            return position, kind, place, seen
        position += 4
    return -1, _END, place, seen


@inline
def _read_flag(text: Array, position: int) -> tuple[int, bool]:
    word = word_at(text, position)
    is_true = word & 0xFFFFFFFF == TRUE
    return position + 5 - is_true if is_true or word & 0xFFFFFFFFFF == FALSE else -1, is_true


@helper
def _next_item(text: Array, position: int, is_first: bool) -> tuple[int, bool]:
    """Go to the next member of a list, or past the list, and tell whether there is one."""
    if position < 0:
        return -1, False
    position = skip_space(text, position)
    if byte_at(text, position) != (OPEN_LIST if is_first else COMMA):
        return position + 1 if not is_first and byte_at(text, position) == CLOSE_LIST else -1, False
    position = skip_space(text, position + 1)
    is_empty = is_first and byte_at(text, position) == CLOSE_LIST
    return position + is_empty, not is_empty


@inline
def _read_word(text: Array, position: int, words: Words) -> tuple[int, int]:
    is_text = byte_at(text, position) == QUOTE
    end = skip_string(text, position) if is_text else skip_value(text, position)
    word = word_number(text, position, end, words) if end >= 0 else -1
    return end if word >= 0 else -1, word


@inline
def _read_index(text: Array, position: int) -> tuple[int, int]:
    """Read up to 8 digits. Any other number is declined here, or at the gap after them."""
    count = trailing_zeros(~digit_bits(text, position))
    if not 0 < count <= 8 or (count > 1 and byte_at(text, position) == ZERO):
        return -1, 0
    return position + count, few_digits(text, position, count)


@inline
def _read_inner(text: Array, position: int, keys: Keys, out: Scanned, is_box: bool) -> int:
    """Read the box of the next label, or else its attributes."""
    row, corners, place, seen = out.counts[1], 0, _IN_BOX if is_box else _IN_ATTRIBUTES, _NONE
    while True:
        position, kind, place, seen = _next_key(text, position, keys, place, seen)
        if kind == _END:
            return position if corners == 4 * is_box else -1
        if is_box and kind < 4:
            position, out.boxes[row, kind] = read_number(text, position)
            corners += 1
            continue
        end, is_true = _read_flag(text, position)
        if kind == REGION and not is_box:
            position, out.marks[row, IS_REGION] = end, is_true
        else:
            position = end if end >= 0 else skip_value(text, position)


@inline
def _read_label(text: Array, position: int, keys: Keys, words: Words, out: Scanned) -> int:
    row, has_box, place, seen = out.counts[1], False, _NONE + _IN_LABEL, _NONE
    if row == out.marks.shape[0]:
        return -1
    out.marks[row, ID_WORD], out.marks[row, CATEGORY_WORD], out.marks[row, IS_REGION] = -1, -1, 0
    while True:
        position, kind, place, seen = _next_key(text, position, keys, place, seen)
        if kind == _END:
            out.counts[1] += has_box
            return position
        if ID <= kind <= CATEGORY:
            position, out.marks[row, kind - ID] = _read_word(text, position, words)
        elif BOX <= kind <= ATTRIBUTES:
            position = _read_inner(text, position, keys, out, kind == BOX)
            has_box |= kind == BOX
        else:
            position = skip_value(text, position)


@inline
def _read_frame(text: Array, position: int, keys: Keys, words: Words, out: Scanned) -> int:
    row, place, seen = out.counts[0], _NONE + _IN_FRAME, _NONE
    if row == out.frames.shape[0]:
        return -1
    out.frames[row, VIDEO_WORD] = out.frames[row, NUMBER] = -1
    while True:
        position, kind, place, seen = _next_key(text, position, keys, place, seen)
        if kind == _END:
            out.frames[row, LABELS_END], out.counts[0] = out.counts[1], row + 1
            return position
        if kind == VIDEO:
            position, out.frames[row, VIDEO_WORD] = _read_word(text, position, words)
        elif kind == INDEX:
            position, out.frames[row, NUMBER] = _read_index(text, position)
        elif kind == LABELS:
            position, has_label = _next_item(text, position, _FIRST)
            while has_label:
                position = _read_label(text, position, keys, words, out)
                position, has_label = _next_item(text, position, _LATER)
        else:
            position = skip_value(text, position)


@helper
def _read_frames(text: Array, position: int, keys: Keys, words: Words, out: Scanned) -> int:
    position, has_frame = _next_item(text, position, _FIRST)
    while has_frame:
        position = _read_frame(text, position, keys, words, out)
        position, has_frame = _next_item(text, position, _LATER)
    return position


@kernel
def scan_frames(
    text: U8_1D, keys: Annotated[Keys, Writes("gaps")], words: Out[Words], out: Out[Scanned]
) -> int:
    """Read a list of frames, or an object that has one. Return where blanks end after it, or -1."""
    position = skip_space(text, 0)
    if byte_at(text, position) == OPEN_LIST:
        position = _read_frames(text, position, keys, words, out)
    else:
        has_frames, place, seen = False, _NONE + _IN_FILE, _NONE
        while True:
            position, kind, place, seen = _next_key(text, position, keys, place, seen)
            if kind == _END:
                break
            if kind == FRAMES:
                position, has_frames = _read_frames(text, position, keys, words, out), True
            else:
                position = skip_value(text, position)
        position = position if has_frames else -1
    return skip_space(text, position) if position >= 0 else -1
