"""Reads the segmentations and keypoints of annotations whose syntax is already checked."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, kernel
from cveval.jit.primitives import (
    byte_at,
    bytes_equal,
    put_word,
    trailing_zeros,
    word_at,
)
from cveval.jit.types import F64_1D, I8_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.instance_masks import LENGTHS, NO_MASK, POLYGONS, TEXT
from cveval.kernels.json_numbers import read_list
from cveval.kernels.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    COMMA,
    NULL,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    skip_space,
)

_SIZE, _COUNTS = (int.from_bytes(key, "little") for key in (b'"size"', b'"counts"'))
# No side can be longer, which keeps their product in a word.
LONGEST_SIDE = 2**31 - 1


class MaskColumns(NamedTuple):
    """`numbers` has room for half as many values as the text has bytes, and `text` for all."""

    kind: I8_1D
    size: I64_2D
    text_length: I64_1D
    text: U8_1D
    number_count: I64_1D
    numbers: F64_1D


@helper
def _read_list(text: Array, position: int, out: Array, count: int, space: Array) -> tuple[int, int]:
    """Append a flat list of numbers. Returns the next token's position, or -1, and the count."""
    end, count = read_list(text, position, out.view(np.int64), count, space)
    return skip_space(text, end) if end >= 0 else -1, count


@helper
def _copy_string(text: Array, position: int, out: Array, length: int) -> tuple[int, int]:
    """Like `_read_list`, for a string whose only escapes are doubled backslashes."""
    position += 1
    while True:
        stops = bytes_equal(text, position, QUOTE) | bytes_equal(text, position, BACKSLASH)
        for word in range(8):
            put_word(out, length + 8 * word, word_at(text, position + 8 * word))
        position, length = position + trailing_zeros(stops), length + trailing_zeros(stops)
        if stops:
            if byte_at(text, position) == QUOTE:
                return skip_space(text, position + 1), length
            if byte_at(text, position + 1) != BACKSLASH:
                return -1, length
            position, length = position + 2, length + 1


@kernel
def scan_number_lists(
    text: U8_1D, starts: I64_1D, counts: Out[I64_1D], numbers: Out[F64_1D], space: Out[F64_1D]
) -> int:
    """Read the flat list at each start that is not -1. Returns the total, or -1 to decline."""
    total = 0
    for row in range(starts.size):
        before = total
        if starts[row] >= 0:
            position, total = _read_list(text, starts[row], numbers, total, space)
            if position < 0:
                return -1
        counts[row] = total - before
    return total


@kernel
def scan_masks(text: U8_1D, starts: I64_1D, out: Out[MaskColumns], space: Out[F64_1D]) -> int:
    """Read the segmentation at each start that is not -1. Returns 0, or -1 to decline."""
    length = count = 0
    for row in range(starts.size):
        position, first_byte, first_number = starts[row], length, count
        kind, height, width = NO_MASK, 0.0, 0.0
        if position >= 0 and byte_at(text, position) == OPEN_LIST:
            position = skip_space(text, position + 1)
            while byte_at(text, position) != CLOSE_LIST:
                kind, part = POLYGONS, count
                position, count = _read_list(text, position, out.numbers, count + 1, space)
                if position < 0:
                    return -1
                out.numbers[part] = count - part - 1
                position = skip_space(text, position + (byte_at(text, position) == COMMA))
        elif position >= 0 and byte_at(text, position) == OPEN_OBJECT:
            for member in range(2):
                position = skip_space(text, position + 1)
                is_size = word_at(text, position) & 0xFFFFFFFFFFFF == _SIZE
                if not is_size and word_at(text, position) != _COUNTS:
                    return -1
                position = skip_space(text, skip_space(text, position + (6 if is_size else 8)) + 1)
                if is_size:
                    position, end = _read_list(text, position, out.numbers, count, space)
                    if end != count + 2:
                        return -1
                    height, width = out.numbers[count], out.numbers[count + 1]
                elif byte_at(text, position) == QUOTE:
                    kind = TEXT
                    position, length = _copy_string(text, position, out.text, length)
                else:
                    kind = LENGTHS
                    position, count = _read_list(text, position, out.numbers, count, space)
                # Exactly two members: a comma after the first, and none after the second.
                if position < 0 or (byte_at(text, position) == COMMA) != (member == 0):
                    return -1
            sound = min(height, width) >= 1 and max(height, width) <= LONGEST_SIDE
            if kind == NO_MASK or not sound or int(height) != height or int(width) != width:
                return -1
        elif position >= 0 and word_at(text, position) & 0xFFFFFFFF != NULL:
            return -1
        out.kind[row], out.size[row, 0], out.size[row, 1] = kind, int(height), int(width)
        out.text_length[row], out.number_count[row] = length - first_byte, count - first_number
    return 0
