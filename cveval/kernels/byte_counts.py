"""Counts two byte values in a text."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import bytes_equal, count_ones
from cveval.jit.types import I64_2D, U8_1D, Out

PAGE = 4096


@kernel
def count_by_page(text: U8_1D, first: int, second: int, counts: Out[I64_2D]) -> None:
    """Give each whole page of the text a row of `counts`, with how often it has each value."""
    for page in range(min(counts.shape[0], text.size // PAGE)):
        firsts = seconds = 0
        for position in range(page * PAGE, (page + 1) * PAGE, 64):
            firsts += count_ones(bytes_equal(text, position, first))
            seconds += count_ones(bytes_equal(text, position, second))
        counts[page, 0], counts[page, 1] = firsts, seconds
