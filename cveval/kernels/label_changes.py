"""Counts the label pairs of two PNGs from their filtered rows, by what changes from row to row.

Each side keeps one plain row. A pixel that changes is taken from its old pair and given to its new
one, for all the rows that are left. A row of labels is much like the one above, and its filtered
bytes show where it may differ, so most pixels are never looked at alone.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import (
    byte_at,
    bytes_differ,
    bytes_equal,
    multiply_low,
    put_word,
    trailing_zeros,
    without_lowest_one,
    word_at,
)
from cveval.kernels.label_digest import COLUMNS, add_product, flat_rows_weight, weight
from cveval.kernels.label_table import TABLE_END, begin_counts, has_room, move
from cveval.kernels.png import (
    AVERAGE,
    BEFORE,
    NONE,
    PAETH,
    ROW_MARGINS,
    SUB,
    UP,
    paeth_guess,
    pixel_label,
)

# After the counts, `table` has two words for each 64 bytes of a row. The first has a bit for each
# byte that may change, and the second a position.
_BLOCKS = TABLE_END
LONGEST_ROW = 1 << 16
# Last, the weighted sum of the ground truth.
WEIGHTED_SUM = _BLOCKS + 2 * (LONGEST_ROW // 64 + 1)
TABLE_SIZE = WEIGHTED_SUM + 1
_LOW_BITS = 0x7F7F7F


@inline
def _pixel(data: Array, at: int, step: int) -> int:
    return byte_at(data, at) if step == 1 else word_at(data, at) & (1 << 8 * step) - 1


@inline
def _unfiltered(method: int, step: int, stored: int, left: int, above: int, corner: int) -> int:
    guess = 0 if method == NONE else left if method == SUB else above
    if method == AVERAGE:
        guess = (left & above) + ((left ^ above) >> 1 & _LOW_BITS)
    elif method == PAETH and left != corner:
        guess = 0
        for at in range(0, 8 * step, 8):
            guess |= paeth_guess(left >> at & 255, above >> at & 255, corner >> at & 255) << at
    if step == 1:
        return guess + stored & 255
    return (guess & _LOW_BITS) + (stored & _LOW_BITS) ^ (guess ^ stored) & ~_LOW_BITS


@inline
def _note(table: Array, block: int, suspects: int, following: int) -> int:
    """`following` is the first suspect after this block. Returns the first from its start."""
    table[np.uint64(_BLOCKS + (block >> 5))] = suspects
    table[np.uint64(_BLOCKS + (block >> 5) + 1)] = following
    return block + trailing_zeros(suspects) if suspects else following


@inline
def _find_suspects(
    data: Array, start: int, method: int, step: int, row: Array, width: int, table: Array
) -> int:
    """Note the bytes that may change although the pixel before does not. Returns the first.

    Done ahead and for the whole row, this needs no branch that could be mispredicted.
    """
    first, blocks = width + step, range(width & -64, -1, -64)
    if method == NONE:
        for at in blocks:
            first = _note(table, at, bytes_differ(data, start + at, row, BEFORE + at), first)
    elif method == SUB or method == AVERAGE:
        for at in blocks:
            edges = bytes_differ(row, BEFORE + at, row, BEFORE + at - step)
            first = _note(table, at, ~bytes_equal(data, start + at, 0) | edges, first)
    else:
        for at in blocks:
            first = _note(table, at, ~bytes_equal(data, start + at, 0), first)
    return first


@inline
def _next_suspect(table: Array, at: int) -> int:
    place = _BLOCKS + 2 * (at >> 6)
    suspects, following = table[np.uint64(place)] >> (at & 63), table[np.uint64(place + 1)]
    return min(following, at + trailing_zeros(suspects) + (LONGEST_ROW << 1) * (suspects == 0))


@inline
def _run_bytes(
    data: Array, start: int, method: int, step: int, rows: Array, own: int, other: int
) -> int:
    """How many bytes from here belong to pixels that all change in one way."""
    if method == AVERAGE:
        return step
    breaks = word_at(rows, own) ^ word_at(rows, own + step)
    breaks |= word_at(rows, other) ^ word_at(rows, other + step)
    repeated = word_at(data, start) if method == NONE or method == UP else 0
    breaks |= word_at(data, start + step) ^ repeated
    return step + (trailing_zeros(breaks) >> 3) // step * step


@inline
def _paint(rows: Array, at: int, size: int, step: int, pixel: int) -> None:
    """Set up to 10 bytes, and leave those after them."""
    spread = 0x0101010101010101 if step == 1 else 0x1000100010001 if step == 2 else 0x1000001000001
    kept = -1 << 4 * min(size, 8) << 4 * min(size, 8)
    put_word(rows, at, word_at(rows, at) & kept | multiply_low(pixel, spread) & ~kept)
    if size > 8:
        last = at + size - step
        put_word(rows, last, word_at(rows, last) & -1 << 8 * step | pixel)


@inline
def _apply(
    data: Array,
    start: int,
    method: int,
    step: int,
    rows: Array,
    side: int,
    left_rows: int,
    table: Array,
    at: int,
) -> int:
    """Returns by how much the weighted sum of this row differs from that of the row above."""
    change = 0
    half = rows.size >> 1
    own, other, width = BEFORE + half * side, BEFORE + half * (1 - side), half - ROW_MARGINS
    while at < width:
        at = at // step * step
        left = corner = _pixel(rows, own + at - step, step)
        while at < width:
            above, stored = _pixel(rows, own + at, step), _pixel(data, start + at, step)
            pixel = _unfiltered(method, step, stored, left, above, corner)
            if pixel == above:
                at += step
                break
            size = _run_bytes(data, start + at, method, step, rows, own + at, other + at)
            size = min(size, width - at)
            move(table, step, side, above, pixel, _pixel(rows, other + at, step), size * left_rows)
            _paint(rows, own + at, size, step, pixel)
            if side == 0:
                columns = weight(COLUMNS + at // step, COLUMNS + (at + size) // step)
                change = add_product(
                    change, pixel_label(pixel, step) - pixel_label(above, step), columns
                )
            at, left, corner = at + size, pixel, above
            if method == NONE or method == UP:
                break  # The other filters pass a change on to the right.
        at = _next_suspect(table, at)
    return change


@inline
def _apply_up(data: Array, start: int, rows: Array, side: int, left_rows: int, table: Array) -> int:
    """`_apply` for the commonest row: of one byte a pixel, which is its change from the one above.

    Pixel by pixel is quicker here, since finding the next need not wait for the length of a run.
    """
    half, place = rows.size >> 1, _BLOCKS
    own, other, width = BEFORE + half * side, BEFORE + half * (1 - side), half - ROW_MARGINS
    # List the blocks that have changes, and then the end of the row.
    for block in range(0, width, 64):
        changes = ~bytes_equal(data, start + block, 0)
        table[np.uint64(place)], table[np.uint64(place + 1)] = changes, block
        place += 2 * (changes != 0)
    table[np.uint64(place)], table[np.uint64(place + 1)] = 1, width
    change, place = 0, _BLOCKS
    while True:
        changes = int(table[np.uint64(place)])
        at = int(table[np.uint64(place + 1)]) + trailing_zeros(changes)
        if at >= width:
            return change
        table[np.uint64(place)] = rest = without_lowest_one(changes)
        place += 2 * (rest == 0)
        above = byte_at(rows, own + at)
        rows[np.uint64(own + at)] = pixel = above + byte_at(data, start + at) & 255
        move(table, 1, side, above, pixel, byte_at(rows, other + at), left_rows)
        if side == 0:
            change = add_product(change, pixel - above, weight(COLUMNS + at, COLUMNS + at + 1))


@inline
def apply_row(
    data: Array, start: int, step: int, rows: Array, side: int, y: int, height: int, table: Array
) -> bool:
    """Take in one side's filtered row `y`, which begins at `start` with its filter's byte.

    `rows` is the plain row of each side, one after the other and each with its ROW_MARGINS.
    False if the filter is unknown or the table full.
    Up to 64 bytes past the row are read.
    """
    method, start, half = byte_at(data, start), start + 1, rows.size >> 1
    left_rows = height - y
    if method == UP and step == 1:
        change = _apply_up(data, start, rows, side, left_rows, table)
    else:
        row, width = rows[half * side :], half - ROW_MARGINS
        at = _find_suspects(data, start, method, step, row, width, table)
        # Constants give each common case a loop of its own.
        if step == 1:
            change = _apply(data, start, method, 1, rows, side, left_rows, table, at)
        elif step == 2:
            change = _apply(data, start, method, 2, rows, side, left_rows, table, at)
        else:
            change = _apply(data, start, method, 3, rows, side, left_rows, table, at)
    if change:
        below = flat_rows_weight(y, height)
        table[WEIGHTED_SUM] = add_product(int(table[WEIGHTED_SUM]), change, below)
    return method <= PAETH and has_room(table)


@helper
def begin_pair(rows: Array, step: int, height: int, table: Array) -> None:
    """Forget the last pair. Above its first row, a PNG is all zeros."""
    begin_counts(table, step, ((rows.size >> 1) - ROW_MARGINS) * height)
    table[WEIGHTED_SUM] = 0
    for at in range(rows.size):
        rows[at] = 0
