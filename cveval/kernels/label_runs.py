"""Counts the label pairs of two images, one run of equal pixels at a time.

The kernels write cells: rows of (truth, prediction, pixels), one for each pair that occurs.
They also add the weighted sum of the ground truth to `total[0]`.
"""

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import (
    byte_at,
    bytes_differ,
    count_ones,
    multiply_low,
    shift_right,
    trailing_zeros,
    without_lowest_one,
    wrapping_add,
)
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.label_digest import (
    NO_LABEL,
    SCATTER,
    Piece,
    add_product,
    edge,
    row_weight,
    weigh_bytes,
    weight,
)

# Not 256, which would send the rows of the table to the same few cache sets.
_ROW = 264
_SPAN = 1024
# A span that begins with more runs than this in 64 pixels is counted pixel by pixel.
_NOISY = 24
BYTE_PAIRS = 256 * 256
# The scratch array holds the cells, the pixels of each pair of bytes, and the ends of runs.
_TABLE = 3 * BYTE_PAIRS
_STOPS = _TABLE + 256 * _ROW
SCRATCH_SIZE = _STOPS + _SPAN + 8


@inline
def _add_run(gt: Array, pred: Array, start: int, stop: int, scratch: Array, used: int) -> int:
    slot = _TABLE + byte_at(gt, start) * _ROW + byte_at(pred, start)
    pixels = scratch[slot]
    scratch[slot] = pixels + stop - start
    if pixels == 0:
        scratch[3 * used + 2] = slot
        used += 1
    return used


@inline
def _changes(gt: Array, pred: Array, block: int) -> int:
    """Bit i says whether a run begins at pixel `block + i`."""
    return bytes_differ(gt, block, gt, block - 1) | bytes_differ(pred, block, pred, block - 1)


@inline
def _add_runs(
    gt: Array, pred: Array, first: int, last: int, shift: int, scratch: Array, used: int
) -> tuple[int, int]:
    """Count part of a row, and weigh it. Reads the pixel before, and up to 63 after.

    A pixel's position plus `shift` is its column.
    """
    total = 0
    for start in range(first, last, _SPAN):
        end, top = min(start + _SPAN, last), _STOPS
        if count_ones(_changes(gt, pred, start)) > _NOISY:
            for pixel in range(start, end):
                used = _add_run(gt, pred, pixel, pixel + 1, scratch, used)
            total = wrapping_add(total, weigh_bytes(gt, start, end, start + shift))
            continue
        for block in range(start, end, 64):
            changes = _changes(gt, pred, block)
            if block == start:
                changes &= ~1
            if end - block < 64:
                changes &= ~(-1 << end - block)
            # Four at a time, needed or not: a branch for each run would often be mispredicted.
            place, top = top, top + count_ones(changes)
            while True:
                for ahead in range(4):
                    scratch[place + ahead] = block + trailing_zeros(changes)
                    changes = without_lowest_one(changes)
                place += 4
                if not changes:
                    break
        scratch[top] = end
        run, before = start, edge(start + shift)
        for place in range(_STOPS, top + 1):
            stop = scratch[place]
            used = _add_run(gt, pred, run, stop, scratch, used)
            after = edge(stop + shift)
            total = add_product(total, byte_at(gt, run), wrapping_add(after, -before))
            run, before = stop, after
    return used, total


@inline
def _add_pixels(
    gt: Array, pred: Array, first: int, last: int, shift: int, scratch: Array, used: int
) -> tuple[int, int]:
    """Like `_add_runs`, for the two ends of the arrays, past which nothing may be read."""
    total = 0
    for pixel in range(first, last):
        used = _add_run(gt, pred, pixel, pixel + 1, scratch, used)
        total = add_product(total, byte_at(gt, pixel), weight(pixel + shift, pixel + shift + 1))
    return used, total


@inline
def _write_cells(scratch: Array, used: int) -> None:
    for at in range(0, 3 * used, 3):
        slot = scratch[at + 2]
        scratch[at], scratch[at + 1] = divmod(slot - _TABLE, _ROW)
        scratch[at + 2], scratch[slot] = scratch[slot], 0


@kernel
def count_byte_runs(
    gt: U8_1D, pred: U8_1D, piece: Piece, scratch: Out[I64_1D], total: Out[I64_1D]
) -> int:
    """Count flat uint8 arrays, and return the number of cells at the start of `scratch`.

    `scratch` is SCRATCH_SIZE int64, zeros when first used, and is left ready for the next call.
    """
    size = min(gt.size, pred.size)
    used = 0
    for row in range(size // max(piece.width, 1)):
        first, last = row * piece.width, (row + 1) * piece.width
        start, shift = max(first, 1), piece.column - first
        stop = max(start, min(last, size - 63))
        used, head = _add_pixels(gt, pred, first, start, shift, scratch, used)
        used, body = _add_runs(gt, pred, start, stop, shift, scratch, used)
        used, tail = _add_pixels(gt, pred, stop, last, shift, scratch, used)
        summed = wrapping_add(body, wrapping_add(head, tail))
        total[0] = add_product(int(total[0]), summed, row_weight(piece, row))
    _write_cells(scratch, used)
    return used


@inline
def _add_to_table(cells: Array, gt_label: int, pred_label: int, pixels: int) -> int:
    """Returns 1 if the pair is new, and else 0. The table must have a free row."""
    mask = cells.shape[0] - 1
    key = wrapping_add(multiply_low(gt_label, SCATTER), pred_label)
    slot = shift_right(multiply_low(key, SCATTER), 40) & mask
    while cells[slot, 2] and (cells[slot, 0] != gt_label or cells[slot, 1] != pred_label):
        slot = (slot + 1) & mask
    is_new = cells[slot, 2] == 0
    cells[slot, 0], cells[slot, 1] = gt_label, pred_label
    cells[slot, 2] += pixels
    return int(is_new)


@kernel
def count_wide_runs(
    gt: I64_1D, pred: I64_1D, piece: Piece, offset: int, cells: Out[I64_2D], total: Out[I64_1D]
) -> int:
    """Count flat int64 arrays into `cells`, a hash table of zeros with a power of two of rows.

    They begin `offset` pixels into the piece. Stops when the table is half full, and returns the
    number of pixels counted.
    """
    size = min(gt.size, pred.size)
    start, room = 0, cells.shape[0] // 2
    row = offset // piece.width
    while start < size and room > 0:
        first = row * piece.width - offset
        last, shift = min(size, first + piece.width), piece.column - first
        summed, before = 0, edge(start + shift)
        while start < last and room > 0:
            gt_label, pred_label, stop = int(gt[start]), pred[start], start + 1
            while stop < last and gt[stop] == gt_label and pred[stop] == pred_label:
                stop += 1
            room -= _add_to_table(cells, gt_label, pred_label, stop - start)
            # Times NO_LABEL itself, only two bits of a weight would be left.
            factor, after = SCATTER if gt_label == NO_LABEL else gt_label, edge(stop + shift)
            summed = add_product(summed, factor, wrapping_add(after, -before))
            start, before = stop, after
        total[0] = add_product(int(total[0]), summed, row_weight(piece, row))
        row += 1
    return start
