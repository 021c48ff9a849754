"""The table that counts the label pairs of two images, while pixels move from pair to pair.

Labels of one byte index their counts directly, and wider ones are hashed. `step` is the bytes of a
pixel, and `side` is 0 for the ground truth and 1 for the prediction.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import multiply_low, shift_right
from cveval.kernels.label_digest import SCATTER
from cveval.kernels.png import pixel_label

# A key first tries one of a few slots, which stay in the processor's cache, and then any slot.
_FIRST_BITS, _SLOT_BITS = 12, 15
MOST_PAIRS = 1 << _SLOT_BITS - 1
# `table` is a hash table of (key, bytes), then the number of slots in use, and then those slots.
_USED = 2 << _SLOT_BITS
# Then a count for each pair of bytes, a flag for each byte of each side, and room to list one's.
_COUNTS = _USED + 1 + MOST_PAIRS
_SEEN = _COUNTS + 256 * 256
_LISTED = _SEEN + 2 * 256
TABLE_END = _LISTED + 256
# A key has the prediction lowest, the ground truth from this bit, and a bit that is always set.
_GT_SHIFT, _TAKEN = 24, 1 << 48


@inline
def _slot_of(key: int, bits: int) -> int:
    return 2 * shift_right(multiply_low(key, SCATTER), 64 - bits)


@helper
def _find_slot(table: Array, key: int, slot: int) -> int:
    """In a full table, any slot. See `has_room`."""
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
def has_room(table: Array) -> bool:
    """False once pairs may have been lost."""
    return table[_USED] < MOST_PAIRS


@inline
def move(table: Array, step: int, side: int, old: int, new: int, partner: int, size: int) -> None:
    """Take `size` bytes from `old` and give them to `new`, each paired with `partner`."""
    if step == 1:
        counts, shift = _COUNTS + (partner << 8 * side), 8 * (1 - side)
        table[np.uint64(counts + (old << shift))] -= size
        table[np.uint64(counts + (new << shift))] += size
        table[np.uint64(_SEEN + 256 * side + new)] = 1
    else:
        key, shift = partner << _GT_SHIFT * side | _TAKEN, _GT_SHIFT * (1 - side)
        _add(table, key + (old << shift), -size)
        _add(table, key + (new << shift), size)


@helper
def begin_counts(table: Array, step: int, size: int) -> None:
    """Forget the last images, and give `size` bytes to the pair of zeros."""
    for place in range(_USED + 1, _USED + 1 + table[_USED]):
        table[table[place]] = table[table[place] + 1] = 0
    table[_USED] = 0
    for gt in range(256):
        # Only counts that were never written out are left.
        for pred in range(256 * table[_SEEN + gt]):
            table[_COUNTS + 256 * gt + pred] = 0
        table[_SEEN + gt] = table[_SEEN + 256 + gt] = 0
    if step == 1:
        table[_COUNTS], table[_SEEN], table[_SEEN + 256] = size, 1, 1
    else:
        _add(table, _TAKEN, size)


@helper
def _write_byte_cells(table: Array, cells: Array) -> int:
    predicted, labels = table[_LISTED:], 0
    for pred in range(256):
        predicted[labels] = pred
        labels += table[_SEEN + 256 + pred]
    count = 0
    for gt in range(256):
        counts = table[_COUNTS + 256 * gt :]
        for pred in predicted[: labels * table[_SEEN + gt]]:
            if count == cells.shape[0]:
                return -1
            cells[count, 0], cells[count, 1], cells[count, 2] = gt, pred, counts[pred]
            count += counts[pred] > 0
            counts[pred] = 0
        table[_SEEN + gt] = 0
    return count


@helper
def write_cells(table: Array, step: int, cells: Array) -> int:
    """Write rows of (truth, prediction, pixels). Returns how many, or -1 if they may not fit."""
    if step == 1:
        return _write_byte_cells(table, cells)
    if table[_USED] > cells.shape[0]:
        return -1
    count = 0
    for place in range(_USED + 1, _USED + 1 + table[_USED]):
        key, size = table[table[place]], table[table[place] + 1]
        for side in range(2):
            cells[count, side] = pixel_label(
                key >> _GT_SHIFT * (1 - side) & (1 << _GT_SHIFT) - 1, step
            )
        cells[count, 2] = size >> 1 if step == 2 else size // 3
        count += size > 0
    return count
