"""The plainest XML: ASCII, lower-case tags, and no attributes, comments or references."""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import byte_at
from cveval.jit.types import I32_1D, I64_1D, U8_1D, Out
from cveval.kernels.text_rows import DELETE, LINE_FEED, RETURN, SPACE, TAB, Words, word_number

OPEN, CLOSE, SLASH, AMPERSAND, UNDERSCORE = b"<>/&_"
LETTER_A, LETTER_Z, ZERO, NINE = b"az09"


class Elements(NamedTuple):
    """Elements in document order. Tags and texts are numbers of words."""

    tag: I32_1D
    # The stripped text before the first child.
    text: I32_1D
    parent: I32_1D
    # For each file, its root, or -1 if the file is declined and has no elements here.
    roots: I32_1D


@inline
def _is_blank(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB) | (byte == LINE_FEED) | (byte == RETURN)


@inline
def _name_end(text: Array, start: int) -> int:
    position = start
    while True:
        byte = byte_at(text, position)
        digit = (byte >= ZERO) & (byte <= NINE) & (position > start)
        if not ((byte >= LETTER_A) & (byte <= LETTER_Z) | (byte == UNDERSCORE) | digit):
            return position
        position += 1


@helper
def _scan_file(
    text: Array, position: int, end: int, count: int, words: Words, out: Elements
) -> int:
    """Add the elements of one well-formed file to the first `count`; return the sum, or -1."""
    root, current, fresh = count, -1, False
    while True:
        while position < end and _is_blank(byte_at(text, position)):
            position += 1
        start = stop = position
        while position < end and byte_at(text, position) != OPEN:
            byte = byte_at(text, position)
            position += 1
            if byte > SPACE and byte < DELETE and byte != AMPERSAND and byte != CLOSE:
                stop = position
            elif not _is_blank(byte):
                return -1
        if current < 0 and (stop > start or count > root):
            return count if stop == start and position == end else -1
        if position == end:
            return -1
        if fresh:
            out.text[current] = word_number(text, start, stop, words)
            if out.text[current] < 0:
                return -1
        closing = byte_at(text, position + 1) == SLASH
        start = position + (2 if closing else 1)
        position = _name_end(text, start)
        tag = word_number(text, start, position, words)
        if position == start or tag < 0:
            return -1
        position += byte_at(text, position) == SPACE
        empty = not closing and byte_at(text, position) == SLASH
        position += empty
        if byte_at(text, position) != CLOSE:
            return -1
        position += 1
        if closing:
            if current < 0 or out.tag[current] != tag:
                return -1
            current = out.parent[current]
        else:
            if count == out.tag.size:
                return -1
            out.tag[count], out.parent[count] = tag, current
            if empty:
                out.text[count] = word_number(text, 0, 0, words)
                if out.text[count] < 0:
                    return -1
            else:
                current = count
            count += 1
        fresh = not closing and not empty


@kernel
def scan_elements(text: U8_1D, file_ends: I64_1D, words: Out[Words], out: Out[Elements]) -> int:
    """List the elements of each file that is plain and well-formed; return their count.

    `text` is files that each end in a line feed, then `PADDING` zeros.
    """
    start = count = 0
    for file in range(file_ends.size):
        total = _scan_file(text, start, file_ends[file], count, words, out)
        out.roots[file] = count if total >= 0 else -1
        start, count = file_ends[file], max(count, total)
    return count
