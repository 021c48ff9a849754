"""Counts the label pairs of two images, one run of equal pixels at a time.

Both kernels write cells: rows of (truth, prediction, pixels), one for each pair that occurs.
"""

from cveval.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.kernels.primitives import byte_at, bytes_differ, shift_right, trailing_zeros

# Not 256, which would send the rows of the table to the same few cache sets.
_ROW = 264
BYTE_TABLE_SIZE = 256 * _ROW
BYTE_PAIRS = 256 * 256
_SCATTER = 0x2545F4914F6CDD1D


@inline
def _add_run(
    gt: Array, pred: Array, start: int, stop: int, table: Array, cells: Array, used: int
) -> int:
    slot = byte_at(gt, start) * _ROW + byte_at(pred, start)
    if table[slot] == 0:
        cells[used, 2] = slot
        used += 1
    table[slot] += stop - start
    return used


@kernel
def count_byte_runs(gt: Array, pred: Array, table: Array, cells: Array) -> int:
    """Count flat uint8 arrays, and return the number of cells written.

    `table` holds BYTE_TABLE_SIZE zeros, before and after. `cells` has BYTE_PAIRS rows.
    """
    size = min(gt.size, pred.size)
    if size == 0:
        return 0
    used, start, block = 0, 0, 1
    while block + 64 <= size:
        changes = bytes_differ(gt, block, gt, block - 1)
        changes |= bytes_differ(pred, block, pred, block - 1)
        while changes:
            stop = block + trailing_zeros(changes)
            used = _add_run(gt, pred, start, stop, table, cells, used)
            start = stop
            changes &= changes - 1
        block += 64
    for stop in range(block, size + 1):
        used = _add_run(gt, pred, start, stop, table, cells, used)
        start = stop
    for cell in range(used):
        slot = cells[cell, 2]
        cells[cell, 0], cells[cell, 1], cells[cell, 2] = slot // _ROW, slot % _ROW, table[slot]
        table[slot] = 0
    return used


@kernel
def count_wide_runs(gt: Array, pred: Array, cells: Array) -> int:
    """Count flat int64 arrays into `cells`, a hash table of zeros with a power of two of rows.

    Stops when the table is half full, and returns the number of pixels counted.
    """
    size, mask = min(gt.size, pred.size), cells.shape[0] - 1
    start, room = 0, cells.shape[0] // 2
    while start < size and room > 0:
        truth, guess, stop = gt[start], pred[start], start + 1
        while stop < size and gt[stop] == truth and pred[stop] == guess:
            stop += 1
        slot = shift_right((truth * _SCATTER + guess) * _SCATTER, 40) & mask
        while cells[slot, 2] and (cells[slot, 0] != truth or cells[slot, 1] != guess):
            slot = (slot + 1) & mask
        if cells[slot, 2] == 0:
            cells[slot, 0], cells[slot, 1] = truth, guess
            room -= 1
        cells[slot, 2] += stop - start
        start = stop
    return start
