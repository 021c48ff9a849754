"""Masks as edges: the rising positions, column by column, at which the pixels change value.

A mask covers `[edges[0], edges[1])`, `[edges[2], edges[3])` and so on. A function that writes
edges returns their number, or one of the negative codes here.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import as_branch, byte_at
from cveval.kernels.rle_text import FIRST_CHARACTER, MORE, PAYLOAD, SIGN, read_runs

NO_ROOM, BAD_CHARACTER, NEGATIVE_RUN, WRONG_TOTAL, FAR_VERTEX = range(-1, -6, -1)
# Truth tables for `combine`: bit `a + 2 * b` is the result where the masks are a and b.
BOTH, EITHER, ONE_ONLY = 0b1000, 0b1110, 0b0110
_LONGEST_SHIFT = 35


@inline
def add_edge(edges: Array, count: int, position: int) -> int:
    """Append an edge. Two at one position cancel."""
    if count and edges[count - 1] == position:
        return count - 1
    edges[count] = position
    return count + 1


@inline
def _close(edges: Array, count: int, position: int, pixels: int) -> int:
    """Finish edges of which one was added at the end of every run, the last included."""
    if position != pixels:
        return WRONG_TOTAL
    return add_edge(edges, count, pixels) if count & 1 else count


@helper
def decode_text(text: Array, size: int, pixels: int, edges: Array) -> int:
    """Edges from COCO's compressed string, where a run is stored less the one two before it.

    The string is the first `size` bytes of `text`. It is quicker if more bytes follow.
    """
    if size + 1 > edges.size:
        return NO_ROOM
    # The runs lie so far up in the edges that only those already added are overwritten.
    runs = edges.view(np.int32)[size:]
    count, position = read_runs(text, size, pixels, runs)[0], 0
    for index in range(count):
        edges[index] = position = position + runs[index]
    return count & -2 if count else _decode_any_text(text, size, pixels, edges)


@helper
def _decode_any_text(text: Array, size: int, pixels: int, edges: Array) -> int:
    """Like `decode_text`, a character at a time. This also tells what is wrong with a string."""
    index = count = position = last = before_last = 0
    while index < size:
        code, is_first = byte_at(text, index) - FIRST_CHARACTER, index == 0
        run = shift = 0
        while code >> 5 == 1 and shift < _LONGEST_SHIFT and index + 1 < size:
            run |= (code & PAYLOAD) << shift
            index, shift = index + 1, shift + 5
            code = byte_at(text, index) - FIRST_CHARACTER
        if code >> 5:
            return BAD_CHARACTER
        run += (((code ^ SIGN) - SIGN) << shift) + before_last
        if not 0 <= run <= pixels:
            return NEGATIVE_RUN if run < 0 else WRONG_TOTAL
        # The third run is stored whole, as the first two are.
        index, before_last, last = index + 1, last, 0 if is_first else run
        position += run
        count = add_edge(edges, count, position)
    return _close(edges, count, position, pixels)


@helper
def decode_lengths(lengths: Array, pixels: int, edges: Array) -> int:
    """Edges from a list of run lengths, the first of which is background."""
    if lengths.size + 1 > edges.size:
        return NO_ROOM
    count = position = 0
    for length in lengths:
        if not 0 <= length <= pixels or int(length) != length:
            return WRONG_TOTAL if length > pixels else NEGATIVE_RUN
        position += int(length)
        count = add_edge(edges, count, position)
    return _close(edges, count, position, pixels)


@helper
def encode_text(edges: Array, pixels: int, text: Array) -> int:
    """COCO's compressed string, and its length. A run takes up to eight characters."""
    if 8 * (edges.size + 1) > text.size:
        return NO_ROOM
    length = position = last = before_last = 0
    ends_set = edges.size > 0 and edges[edges.size - 1] == pixels
    for index in range(edges.size + (not ends_set)):
        edge = edges[index] if index < edges.size else pixels
        value = edge - position - (before_last if index > 2 else 0)
        position, before_last, last = edge, last, edge - position
        more = True
        while more:
            code, value = value & PAYLOAD, value >> 5
            more = value != (-1 if code & SIGN else 0)
            text[length] = FIRST_CHARACTER + code + (MORE if more else 0)
            length += 1
    return length


@inline
def covered(edges: Array) -> int:
    """The number of set pixels."""
    total = 0
    for pair in range(edges.size >> 1):
        total += edges[2 * pair + 1] - edges[2 * pair]
    return total


@helper
def bounds(edges: Array, height: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, the last two exclusive; zeros for an empty mask."""
    if edges.size == 0:
        return 0, 0, 0, 0
    top, bottom, inverse = height, 0, 1.0 / height
    for pair in range(edges.size >> 1):
        # Half a pixel keeps the product clear of whole numbers, so it truncates as division would.
        column_start = int((edges[2 * pair] + 0.5) * inverse) * height
        top = min(top, edges[2 * pair] - column_start)
        bottom = max(bottom, edges[2 * pair + 1] - column_start)
    if bottom > height:
        top, bottom = 0, height  # A run goes on into the next column.
    return edges[0] // height, top, (edges[edges.size - 1] - 1) // height + 1, bottom


@helper
def shared_pixels(a: Array, b: Array) -> int:
    """The number of pixels that are set in both masks."""
    total = i = j = 0
    while i < a.size and j < b.size:
        # Masks that are alike move on together, column by column, which a processor can predict.
        mine, theirs, last = a[i:], b[j:], min(a.size - i, b.size - j) - 2
        step, start = 0, max(mine[0], theirs[0])
        while True:
            a_end, b_end = mine[np.uint64(step + 1)], theirs[np.uint64(step + 1)]
            total += max(min(a_end, b_end), start) - start
            if not as_branch(step < last):
                break
            a_next, b_next = mine[np.uint64(step + 2)], theirs[np.uint64(step + 2)]
            if not as_branch(a_end <= b_next and b_end <= a_next):
                break
            step, start = step + 2, max(a_next, b_next)
        i, j = i + step, j + step
        # Then the one that is behind catches up.
        if a_end <= b_end:
            i += 2
            while i < a.size and a[np.uint64(i + 1)] <= b[np.uint64(j)]:
                i += 2
        else:
            j += 2
            while j < b.size and b[np.uint64(j + 1)] <= a[np.uint64(i)]:
                j += 2
    return total


@helper
def combine(a: Array, b: Array, shift: int, table: int, out: Array) -> int:
    """Combine `a` with `b`, moved by `shift` positions, by one of the truth tables."""
    if a.size + b.size > out.size:
        return NO_ROOM
    count = i = j = 0
    while i < a.size or j < b.size:
        next_a = a[i] if i < a.size else 1 << 62
        next_b = b[j] + shift if j < b.size else 1 << 62
        i, j = i + (next_a <= next_b), j + (next_b <= next_a)
        if table >> ((i & 1) + 2 * (j & 1)) & 1 != count & 1:
            out[count] = min(next_a, next_b)
            count += 1
    return count


@inline
def copy_edges(source: Array, count: int, out: Array) -> int:
    """Pass on `count` edges, or the code that stands in its place."""
    if count > out.size:
        return NO_ROOM
    for index in range(count):
        out[index] = source[index]
    return count


@helper
def keep_boundary(edges: Array, count: int, height: int, width: int, space: Array) -> int:
    """Keep the pixels within `width` steps of the background or the image's border, in place.

    What goes is the mask eroded by a square: shrunk within each column, then intersected with
    copies of itself moved by whole columns, which doubles the span each time.
    """
    inner, other = space[0], space[1]
    kept = 0
    for pair in range(count >> 1):
        start, end = edges[2 * pair], edges[2 * pair + 1]
        while start < end:
            stop = min(end, (start // height + 1) * height)
            if stop - start > 2 * width:
                if kept + 2 > inner.size:
                    return NO_ROOM
                inner[kept], inner[kept + 1] = start + width, stop - width
                kept += 2
            start = stop
    span = 1
    while span < 2 * width + 1:
        step = min(span, 2 * width + 1 - span)
        kept = combine(inner[:kept], inner[:kept], -step * height, BOTH, other)
        if kept < 0:
            return kept
        inner, other, span = other, inner, span + step
    kept = combine(edges[:count], inner[:kept], width * height, ONE_ONLY, other)
    return copy_edges(other, kept, edges)
