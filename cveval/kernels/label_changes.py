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
    shift_right,
    trailing_zeros,
    word_at,
)
from cveval.kernels.label_digest import COLUMNS, SCATTER, add_product, flat_rows_weight, weight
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

# A key first tries one of a few slots, which stay in the processor's cache, and then any slot.
_FIRST_BITS, _SLOT_BITS = 12, 15
MOST_PAIRS = 1 << _SLOT_BITS - 1
# `table` is a hash table of (key, bytes), then the number of slots in use, and then those slots.
_USED = 2 << _SLOT_BITS
# Then, for each 64 bytes of a row: a bit for each that may change, and the next such byte after.
_BLOCKS = _USED + 1 + MOST_PAIRS
LONGEST_ROW = 1 << 16
# Last, the weighted sum of the ground truth.
WEIGHTED_SUM = _BLOCKS + 2 * (LONGEST_ROW // 64 + 1)
TABLE_SIZE = WEIGHTED_SUM + 1
# A key has the prediction lowest, the ground truth from this bit, and a bit that is always set.
_GT_SHIFT, _TAKEN = 24, 1 << 48
_LOW_BITS = 0x7F7F7F


@inline
def _slot_of(key: int, bits: int) -> int:
    return 2 * shift_right(multiply_low(key, SCATTER), 64 - bits)


@helper
def _find_slot(table: Array, key: int, slot: int) -> int:
    """In a full table, any slot. `apply_row` then gives up."""
    slot = _slot_of(key, _SLOT_BITS) if table[slot] else slot
    while table[slot] and table[slot] != key:
        slot = slot + 2 & _USED - 1
    if not table[slot] and table[_USED] < MOST_PAIRS:
        table[_USED] += 1
        table[slot], table[_USED + table[_USED]] = key, slot
    return slot if table[slot] else table[_USED + 1]


@inline
def _add(table: Array, key: int, amount: int) -> None:
    slot = _slot_of(key, _FIRST_BITS)
    if table[slot] != key:
        slot = _find_slot(table, key, slot)
    table[np.uint64(slot + 1)] += amount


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
    half, scale = rows.size >> 1, 1 if side else 1 << _GT_SHIFT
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
            partner = _pixel(rows, other + at, step) << _GT_SHIFT * side | _TAKEN
            _add(table, partner + above * scale, -size * left_rows)
            _add(table, partner + pixel * scale, size * left_rows)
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
def apply_row(
    data: Array, start: int, step: int, rows: Array, side: int, y: int, height: int, table: Array
) -> bool:
    """Take in one side's filtered row `y`, which begins at `start` with its filter's byte.

    `rows` is the plain row of each side, one after the other and each with its ROW_MARGINS.
    False if the filter is unknown or the table full.
    Up to 64 bytes past the row are read.
    """
    method, start, half = byte_at(data, start), start + 1, rows.size >> 1
    at = _find_suspects(data, start, method, step, rows[half * side :], half - ROW_MARGINS, table)
    left_rows = height - y
    # Constants give each common case a loop of its own.
    if method == UP and step == 1:
        change = _apply(data, start, UP, 1, rows, side, left_rows, table, at)
    elif step == 1:
        change = _apply(data, start, method, 1, rows, side, left_rows, table, at)
    elif step == 2:
        change = _apply(data, start, method, 2, rows, side, left_rows, table, at)
    else:
        change = _apply(data, start, method, 3, rows, side, left_rows, table, at)
    if change:
        below = flat_rows_weight(y, height)
        table[WEIGHTED_SUM] = add_product(int(table[WEIGHTED_SUM]), change, below)
    return method <= PAETH and table[_USED] < MOST_PAIRS


@helper
def begin_pair(rows: Array, height: int, table: Array) -> None:
    """Forget the last pair. Above its first row, a PNG is all zeros."""
    for place in range(_USED + 1, _USED + 1 + table[_USED]):
        table[table[place]] = table[table[place] + 1] = 0
    table[_USED] = table[WEIGHTED_SUM] = 0
    for at in range(rows.size):
        rows[at] = 0
    _add(table, _TAKEN, ((rows.size >> 1) - ROW_MARGINS) * height)


@helper
def write_cells(table: Array, step: int, cells: Array) -> int:
    """Write rows of (truth, prediction, pixels). Returns how many, or -1 if they may not fit."""
    if table[_USED] > cells.shape[0]:
        return -1
    count = 0
    for place in range(_USED + 1, _USED + 1 + table[_USED]):
        key, size = table[table[place]], table[table[place] + 1]
        for side in range(2):
            cells[count, side] = pixel_label(
                key >> _GT_SHIFT * (1 - side) & (1 << _GT_SHIFT) - 1, step
            )
        cells[count, 2] = size if step == 1 else size >> 1 if step == 2 else size // 3
        count += size > 0
    return count
