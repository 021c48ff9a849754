"""Counts the label pairs of two images, one run of equal pixels at a time.

The kernels write cells: rows of (truth, prediction, pixels), one for each pair that occurs.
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
    word_at,
    wrapping_add,
)
from cveval.jit.types import I64_1D, I64_2D, U8_1D, U8_2D, Out
from cveval.kernels.png import BEFORE, PIXEL_BLOCK, ROW_MARGINS, pixel_changes, unfilter_row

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
_SCATTER = 0x2545F4914F6CDD1D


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
def _add_runs(gt: Array, pred: Array, first: int, last: int, scratch: Array, used: int) -> int:
    """Count the pixels from `first` up to `last`. Reads the one before, and up to 63 after."""
    for start in range(first, last, _SPAN):
        end, top = min(start + _SPAN, last), _STOPS
        if count_ones(_changes(gt, pred, start)) > _NOISY:
            for pixel in range(start, end):
                used = _add_run(gt, pred, pixel, pixel + 1, scratch, used)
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
        run = start
        for place in range(_STOPS, top + 1):
            stop = scratch[place]
            used = _add_run(gt, pred, run, stop, scratch, used)
            run = stop
    return used


@inline
def _write_cells(scratch: Array, used: int) -> None:
    for at in range(0, 3 * used, 3):
        slot = scratch[at + 2]
        scratch[at], scratch[at + 1] = divmod(slot - _TABLE, _ROW)
        scratch[at + 2], scratch[slot] = scratch[slot], 0


@kernel
def count_byte_runs(gt: U8_1D, pred: U8_1D, scratch: Out[I64_1D]) -> int:
    """Count flat uint8 arrays, and return the number of cells at the start of `scratch`.

    `scratch` is SCRATCH_SIZE int64, zeros when first used, and is left ready for the next call.
    """
    size = min(gt.size, pred.size)
    if size == 0:
        return 0
    blocks_end = 1 + (size - 1) // 64 * 64
    used = _add_run(gt, pred, 0, 1, scratch, 0)
    used = _add_runs(gt, pred, 1, blocks_end, scratch, used)
    for pixel in range(blocks_end, size):
        used = _add_run(gt, pred, pixel, pixel + 1, scratch, used)
    _write_cells(scratch, used)
    return used


@inline
def _add_to_table(cells: Array, gt_label: int, pred_label: int, pixels: int) -> int:
    """Returns 1 if the pair is new, and else 0. The table must have a free row."""
    mask = cells.shape[0] - 1
    key = wrapping_add(multiply_low(gt_label, _SCATTER), pred_label)
    slot = shift_right(multiply_low(key, _SCATTER), 40) & mask
    while cells[slot, 2] and (cells[slot, 0] != gt_label or cells[slot, 1] != pred_label):
        slot = (slot + 1) & mask
    is_new = cells[slot, 2] == 0
    cells[slot, 0], cells[slot, 1] = gt_label, pred_label
    cells[slot, 2] += pixels
    return int(is_new)


@kernel
def count_wide_runs(gt: I64_1D, pred: I64_1D, cells: Out[I64_2D]) -> int:
    """Count flat int64 arrays into `cells`, a hash table of zeros with a power of two of rows.

    Stops when the table is half full, and returns the number of pixels counted.
    """
    size = min(gt.size, pred.size)
    start, room = 0, cells.shape[0] // 2
    while start < size and room > 0:
        gt_label, pred_label, stop = gt[start], pred[start], start + 1
        while stop < size and gt[stop] == gt_label and pred[stop] == pred_label:
            stop += 1
        room -= _add_to_table(cells, gt_label, pred_label, stop - start)
        start = stop
    return start


@inline
def _add_pixel_runs(gt: Array, pred: Array, step: int, cells: Array, room: int) -> int:
    """Count two working rows in bytes, not pixels. Returns the room left, and stops at 0."""
    end, run, value = gt.size - ROW_MARGINS + BEFORE, BEFORE, (1 << 8 * step) - 1
    for block in range(BEFORE, end, PIXEL_BLOCK):
        changes = bytes_differ(gt, block, gt, block - step)
        changes |= bytes_differ(pred, block, pred, block - step)
        changes = pixel_changes(changes, end - block)
        while changes:
            offset = trailing_zeros(changes)
            offset -= offset % 3 if step == 3 else offset & 1
            if block + offset > run:
                gt_label, pred_label = word_at(gt, run) & value, word_at(pred, run) & value
                room -= _add_to_table(cells, gt_label, pred_label, block + offset - run)
                if room == 0:
                    return 0
            run = block + offset
            changes &= -1 << offset + step
    gt_label, pred_label = word_at(gt, run) & value, word_at(pred, run) & value
    return room - _add_to_table(cells, gt_label, pred_label, end - run)


@kernel
def count_filtered_pixels(
    gt: U8_1D, pred: U8_1D, step: int, working: Out[U8_2D], cells: Out[I64_2D]
) -> int:
    """Count the filtered rows of two PNGs of 2 or 3 bytes a pixel, as `count_wide_runs` does.

    `working` is four rows of zeros, each ROW_MARGINS longer than a plain row. A value has its first
    byte lowest, and each count is of bytes. Returns 1 when done, 0 if the table is too small, and
    -1 if a filter is unknown.
    """
    width, room = working.shape[1] - ROW_MARGINS, cells.shape[0] // 2
    for y in range(min(gt.size, pred.size) // (width + 1)):
        above, here = y & 1, 1 - (y & 1)
        sound = unfilter_row(gt, y, step, working[above], working[here])
        sound &= unfilter_row(pred, y, step, working[2 + above], working[2 + here])
        if not sound:
            return -1
        room = _add_pixel_runs(working[here], working[2 + here], step, cells, room)
        if room == 0:
            return 0
    return 1
