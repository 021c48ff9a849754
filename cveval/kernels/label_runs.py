"""Counts the label pairs of two images, one run of equal pixels at a time.

The kernels write cells: rows of (truth, prediction, pixels), one for each pair that occurs.
They also add the weighted sum of the ground truth to `piece`.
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
from cveval.kernels.label_digest import (
    COLUMN,
    COLUMNS,
    NO_LABEL,
    SCATTER,
    WIDTH,
    add_product,
    add_row,
    edge,
    weigh_bytes,
    weight,
)
from cveval.kernels.png import (
    BEFORE,
    PIXEL_BLOCK,
    ROW_MARGINS,
    pixel_changes,
    pixel_label,
    unfilter_row,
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
def count_byte_runs(gt: U8_1D, pred: U8_1D, piece: Out[I64_1D], scratch: Out[I64_1D]) -> int:
    """Count flat uint8 arrays, and return the number of cells at the start of `scratch`.

    `scratch` is SCRATCH_SIZE int64, zeros when first used, and is left ready for the next call.
    """
    size, width, column = min(gt.size, pred.size), int(piece[WIDTH]), int(piece[COLUMN])
    used = 0
    for row in range(size // max(width, 1)):
        first, last = row * width, (row + 1) * width
        start, shift = max(first, 1), column - first
        stop = max(start, min(last, size - 63))
        used, head = _add_pixels(gt, pred, first, start, shift, scratch, used)
        used, body = _add_runs(gt, pred, start, stop, shift, scratch, used)
        used, tail = _add_pixels(gt, pred, stop, last, shift, scratch, used)
        summed = wrapping_add(body, wrapping_add(head, tail))
        add_row(piece, row, summed)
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
    gt: I64_1D, pred: I64_1D, piece: Out[I64_1D], offset: int, cells: Out[I64_2D]
) -> int:
    """Count flat int64 arrays into `cells`, a hash table of zeros with a power of two of rows.

    They begin `offset` pixels into the piece. Stops when the table is half full, and returns the
    number of pixels counted.
    """
    size, width, column = min(gt.size, pred.size), int(piece[WIDTH]), int(piece[COLUMN])
    start, room = 0, cells.shape[0] // 2
    row = offset // width
    while start < size and room > 0:
        first = row * width - offset
        last, shift = min(size, first + width), column - first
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
        add_row(piece, row, summed)
        row += 1
    return start


@inline
def _add_pixel_run(
    gt: Array, pred: Array, start: int, stop: int, step: int, cells: Array
) -> tuple[int, int]:
    """Count these bytes of two working rows. Returns 1 for a new pair, and the weighted sum."""
    value = (1 << 8 * step) - 1
    gt_label = pixel_label(word_at(gt, start) & value, step)
    pred_label = pixel_label(word_at(pred, start) & value, step)
    first, last = (start - BEFORE) // 3, (stop - BEFORE) // 3
    if step == 2:  # Constants spare the divisions.
        first, last = start - BEFORE >> 1, stop - BEFORE >> 1
    summed = multiply_low(gt_label, weight(COLUMNS + first, COLUMNS + last))
    return _add_to_table(cells, gt_label, pred_label, last - first), summed


@inline
def _add_pixel_runs(gt: Array, pred: Array, step: int, cells: Array, room: int) -> tuple[int, int]:
    """Count two working rows. Returns the room left, at 0 of which it stops, and their sum."""
    end, run, total = gt.size - ROW_MARGINS + BEFORE, BEFORE, 0
    for block in range(BEFORE, end, PIXEL_BLOCK):
        changes = bytes_differ(gt, block, gt, block - step)
        changes |= bytes_differ(pred, block, pred, block - step)
        changes = pixel_changes(changes, end - block)
        while changes:
            offset = trailing_zeros(changes)
            offset -= offset % 3 if step == 3 else offset & 1
            if block + offset > run:
                taken, summed = _add_pixel_run(gt, pred, run, block + offset, step, cells)
                room, total = room - taken, wrapping_add(total, summed)
                if room == 0:
                    return 0, 0
            run = block + offset
            changes &= -1 << offset + step
    taken, summed = _add_pixel_run(gt, pred, run, end, step, cells)
    return room - taken, wrapping_add(total, summed)


@kernel
def count_filtered_pixels(
    gt: U8_1D, pred: U8_1D, step: int, working: Out[U8_2D], piece: Out[I64_1D], cells: Out[I64_2D]
) -> int:
    """Count the filtered rows of two PNGs of 2 or 3 bytes a pixel, as `count_wide_runs` does.

    `working` is four rows of zeros, each ROW_MARGINS longer than a plain row. Returns 1 when done,
    0 if the table is too small, and -1 if a filter is unknown.
    """
    width, room = working.shape[1] - ROW_MARGINS, cells.shape[0] // 2
    for y in range(min(gt.size, pred.size) // (width + 1)):
        above, here = y & 1, 1 - (y & 1)
        sound = unfilter_row(gt, y, step, working[above], working[here])
        sound &= unfilter_row(pred, y, step, working[2 + above], working[2 + here])
        if not sound:
            return -1
        room, summed = _add_pixel_runs(working[here], working[2 + here], step, cells, room)
        if room == 0:
            return 0
        add_row(piece, y, summed)
    return 1
