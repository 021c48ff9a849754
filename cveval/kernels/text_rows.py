"""Lines of one word and several numbers, in their plainest form."""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import byte_at, multiply_low, shift_right
from cveval.jit.types import I32_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.decimals import read_number

SPACE, TAB, LINE_FEED, RETURN, DELETE = b" \t\n\r\x7f"
COMMA, SEMICOLON, HASH, QUOTE, APOSTROPHE = b",;#\"'"
LEAST_NUMBERS = 4


class Words(NamedTuple):
    """The different words of a text, numbered in order of appearance."""

    # A hash table of word numbers plus one: zeros at first, and a power of two long.
    slots: I32_1D
    # (word, 2): where each starts and stops. It has fewer rows than there are slots.
    spans: I64_2D
    # Its one element counts the words.
    used: I64_1D


class Scanned(NamedTuple):
    word: I32_1D
    # The bits of the numbers. Those of row i start at `offsets[i]`.
    bits: I64_1D
    offsets: I64_1D
    # The rows up to the end of each file.
    file_rows: I64_1D


@inline
def word_number(text: Array, start: int, stop: int, words: Words) -> int:
    """The number of `text[start:stop]`, which is added if it is new; -1 if there is no room."""
    code = 0
    for position in range(start, stop):
        code = multiply_low(code ^ byte_at(text, position), 0x2545F4914F6CDD1D)
    last = words.slots.size - 1
    slot = shift_right(code, 32) & last
    while words.slots[slot]:
        word = words.slots[slot] - 1
        shift, position = words.spans[word, 0] - start, start
        if words.spans[word, 1] - shift == stop:
            while position < stop and byte_at(text, position) == byte_at(text, position + shift):
                position += 1
            if position == stop:
                return word
        slot = (slot + 1) & last
    word = words.used[0]
    if word == words.spans.shape[0]:
        return -1
    words.spans[word, 0], words.spans[word, 1] = start, stop
    words.slots[slot] = words.used[0] = word + 1
    return word


@inline
def skip_blanks(text: Array, position: int) -> int:
    while byte_at(text, position) == SPACE or byte_at(text, position) == TAB:
        position += 1
    return position


@inline
def _is_plain(byte: int) -> bool:
    marks = (byte == COMMA) | (byte == SEMICOLON) | (byte == HASH)
    return (byte > SPACE) & (byte < DELETE) & (not marks | (byte == QUOTE) | (byte == APOSTROPHE))


@kernel
def scan_rows(text: U8_1D, file_ends: I64_1D, words: Out[Words], out: Out[Scanned]) -> int:
    """Read every line that is not blank; return their count, or -1 to decline the text.

    `text` is files that each end in a line feed, then `PADDING` zeros.
    """
    position = rows = count = 0
    out.offsets[0] = 0
    for file in range(file_ends.size):
        while position < file_ends[file]:
            start = position = skip_blanks(text, position)
            while _is_plain(byte_at(text, position)):
                position += 1
            stop, first = position, count
            while True:
                field = skip_blanks(text, position)
                if byte_at(text, field) == LINE_FEED or byte_at(text, field) == RETURN:
                    break
                if field == position or count == out.bits.size:
                    return -1
                position, bits = read_number(text, field)
                if position < 0:
                    return -1
                out.bits[count] = bits
                count += 1
            position = field + 1
            if stop == start:
                continue
            word = word_number(text, start, stop, words)
            if count - first < LEAST_NUMBERS or rows == out.word.size or word < 0:
                return -1
            out.word[rows] = word
            rows += 1
            out.offsets[rows] = count
        out.file_rows[file] = rows
    return rows
