"""The frames of Scalabel's JSON, in their plainest form.

As in `decimals`, the text is padded with zeros, and giving up is safe: the general reader decides.
"""

from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import byte_at, bytes_equal, shift_right, trailing_zeros, word_at
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.decimals import read_number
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
VIDEO_WORD, INDEX_WORD, LABELS_END = range(3)
# For each Python constant that a helper is given, Numba would compile it once more.
_NONE: Any = np.int64(0)
_FIRST: Any = np.bool_(True)
_LATER: Any = np.bool_(False)


class Scanned(NamedTuple):
    """A value is given as the number of its text in `Words`, or as -1 if it is absent."""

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
def _next_key(text: Array, position: int, keys: Array, seen: int) -> tuple[int, int, int]:
    """Go from an object's start, or from the end of a value, to the next value that is not null.

    Give its position or -1, what its key stands for, and `seen` with a bit for that. `seen` is 0
    at the start. After the last value, give the position past the object, and `_END`.
    """
    while position >= 0:
        position = skip_space(text, position)
        if seen and byte_at(text, position) == CLOSE_OBJECT:
            return position + 1, _END, seen
        if byte_at(text, position) != (COMMA if seen else OPEN_OBJECT):
            break
        start = skip_space(text, position + 1)
        if not seen and byte_at(text, start) == CLOSE_OBJECT:
            return start + 1, _END, seen
        end = skip_string(text, start) if byte_at(text, start) == QUOTE else -1
        length = end - start - 2
        if end < 0 or trailing_zeros(bytes_equal(text, start + 1, BACKSLASH)) < length:
            break
        head, tail, kind = (
            _bytes(text, start + 1, length),
            _bytes(text, start + 9, length - 8),
            _OTHER,
        )
        for row in range(keys.shape[0]):
            if keys[row, 0] == head and keys[row, 1] == tail:
                kind = keys[row, 2]
                break
        position = skip_space(text, end)
        if byte_at(text, position) != COLON or (kind != _OTHER and seen >> kind & 1):
            break
        position, seen = skip_space(text, position + 1), seen | 1 << kind
        if word_at(text, position) & 0xFFFFFFFF != NULL:
            return position, kind, seen
        position += 4
    return -1, _END, seen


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


@helper
def _read_word(text: Array, position: int, words: Words) -> tuple[int, int]:
    end = skip_value(text, position)
    word = word_number(text, position, end, words) if end >= 0 else -1
    return end if word >= 0 else -1, word


@helper
def _read_inner(text: Array, position: int, keys: Array, out: Scanned, is_box: bool) -> int:
    """Read the box of the next label, or else its attributes."""
    row, corners, seen = out.counts[1], 0, _NONE
    while True:
        position, kind, seen = _next_key(text, position, keys, seen)
        if kind == _END:
            return position if corners == 4 * is_box else -1
        if is_box and kind < 4:
            position, out.boxes[row, kind] = read_number(text, position)
            corners += 1
        elif kind == REGION and not is_box:
            word = word_at(text, position)
            out.marks[row, IS_REGION] = is_true = word & 0xFFFFFFFF == TRUE
            position = position + 5 - is_true if is_true or word & 0xFFFFFFFFFF == FALSE else -1
        else:
            position = skip_value(text, position)


@helper
def _read_label(text: Array, position: int, keys: Array, words: Words, out: Scanned) -> int:
    row, has_box, seen = out.counts[1], False, _NONE
    if row == out.marks.shape[0]:
        return -1
    out.marks[row, ID_WORD], out.marks[row, CATEGORY_WORD], out.marks[row, IS_REGION] = -1, -1, 0
    while True:
        position, kind, seen = _next_key(text, position, keys, seen)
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


@helper
def _read_frames(text: Array, position: int, keys: Array, words: Words, out: Scanned) -> int:
    position, has_frame = _next_item(text, position, _FIRST)
    while has_frame:
        row = out.counts[0]
        if row == out.frames.shape[0]:
            return -1
        out.frames[row, VIDEO_WORD] = out.frames[row, INDEX_WORD] = -1
        position, kind, seen = _next_key(text, position, keys, _NONE)
        while kind != _END:
            if VIDEO <= kind <= INDEX:
                position, out.frames[row, kind - VIDEO] = _read_word(text, position, words)
            elif kind == LABELS:
                position, has_label = _next_item(text, position, _FIRST)
                while has_label:
                    position = _read_label(text, position, keys, words, out)
                    position, has_label = _next_item(text, position, _LATER)
            else:
                position = skip_value(text, position)
            position, kind, seen = _next_key(text, position, keys, seen)
        out.frames[row, LABELS_END], out.counts[0] = out.counts[1], row + 1
        position, has_frame = _next_item(text, position, _LATER)
    return position


@kernel
def scan_frames(text: U8_1D, keys: I64_2D, words: Out[Words], out: Out[Scanned]) -> int:
    """Read a list of frames, or an object that has one. Return where blanks end after it, or -1.

    A row of `keys` has the first 8 bytes of a key, its last up to 7, and what it stands for.
    """
    position = skip_space(text, 0)
    if byte_at(text, position) == OPEN_LIST:
        position = _read_frames(text, position, keys, words, out)
    else:
        has_frames = False
        position, kind, seen = _next_key(text, position, keys, _NONE)
        while kind != _END:
            if kind == FRAMES:
                position, has_frames = _read_frames(text, position, keys, words, out), True
            else:
                position = skip_value(text, position)
            position, kind, seen = _next_key(text, position, keys, seen)
        position = position if has_frames else -1
    return skip_space(text, position) if position >= 0 else -1
