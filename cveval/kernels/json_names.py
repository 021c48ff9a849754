"""The names that COCO results may state beside their ids."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import byte_at
from cveval.jit.types import I32_1D, I64_1D, U8_1D, Out
from cveval.kernels.text_rows import Words, word_number

_QUOTE, _BACKSLASH = b'"\\'


@kernel
def number_strings(text: U8_1D, starts: I64_1D, words: Out[Words], out: Out[I32_1D]) -> int:
    """Give the JSON string at each start its number in `words`, quotes and escapes included.

    A start of -1 gets -1. Returns -1 if a value is no string, and else 0. `text` ends in zeros.
    """
    for row in range(starts.size):
        start = starts[row]
        out[row] = -1
        if start < 0:
            continue
        if byte_at(text, start) != _QUOTE:
            return -1
        position = start + 1
        while byte_at(text, position) != _QUOTE:
            if byte_at(text, position) == 0:
                return -1
            position += 2 if byte_at(text, position) == _BACKSLASH else 1
        out[row] = word_number(text, start, position + 1, words)
        if out[row] < 0:
            return -1
    return 0
