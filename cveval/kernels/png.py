"""Undoes the row filters of PNG."""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    add_bytes,
    byte_at,
    bytes_differ,
    bytes_equal,
    count_ones,
    fill_bytes,
    put_word,
    trailing_zeros,
    without_lowest_one,
)
from cveval.jit.types import U8_1D, U8_2D, Out

NONE, SUB, UP, AVERAGE, PAETH = range(5)
# A working row has zeros before it, which stand for the pixel left of the image, and room after
# it for stores that overshoot.
BEFORE = 64
ROW_MARGINS = BEFORE + 128
# The most bytes of a 64-byte load that are whole pixels of two, three or four bytes.
PIXEL_BLOCK = 60
# With more changes than this in 64 pixels, as in a soft map, filling runs does not pay.
_DENSE = 12


@inline
def paeth_guess(left: int, above: int, corner: int) -> int:
    to_left, to_above = abs(above - corner), abs(left - corner)
    to_corner = abs(left + above - 2 * corner)
    other = above if to_above <= to_corner else corner
    return left if to_left <= min(to_above, to_corner) else other


@inline
def _unfilter_runs(
    data: Array, start: int, width: int, paeth: bool, above: Array, row: Array
) -> None:
    """Sub or Paeth for one byte a pixel. Reads up to 63 bytes past the row.

    A pixel repeats its left neighbour unless its own byte is set or, for Paeth, the row above
    changes there. Only those few pixels are computed; the rest are filled in.
    """
    left = 0
    for block in range(0, width, 64):
        here = BEFORE + block
        changes = ~bytes_equal(data, start + block, 0)
        if paeth:
            changes |= bytes_differ(above, here, above, here - 1)
        if width - block < 64:
            changes &= ~(-1 << width - block)
        if not paeth and count_ones(changes) > _DENSE:
            for offset in range(min(64, width - block)):
                left = (left + byte_at(data, start + block + offset)) & 255
                row[here + offset] = left
            continue
        fill_bytes(row, here, left)
        while changes:
            offset = trailing_zeros(changes)
            if paeth:
                at = here + offset
                left = paeth_guess(left, byte_at(above, at), byte_at(above, at - 1))
            left = (left + byte_at(data, start + block + offset)) & 255
            fill_bytes(row, here + offset, left)
            changes = without_lowest_one(changes)


@inline
def pixel_label(pixel: int, step: int) -> int:
    """Sixteen bits have the high byte first, and a colour's id has red lowest."""
    return pixel >> 8 | (pixel & 255) << 8 if step == 2 else pixel


@inline
def pixel_changes(changes: int, left: int) -> int:
    """The bits of one block of PIXEL_BLOCK bytes, in a row that has `left` bytes to go."""
    return changes & (1 << min(left, PIXEL_BLOCK)) - 1


@inline
def _repeat_pixel(row: Array, start: int, stop: int, pixel: int, step: int) -> None:
    stride = 6 // step * step
    word = pixel
    for place in range(step, stride, step):
        word |= pixel << 8 * place
    for at in range(BEFORE + start, BEFORE + stop, stride):
        put_word(row, at, word)


@inline
def _unfilter_pixel_runs(
    data: Array, start: int, step: int, paeth: bool, above: Array, row: Array
) -> None:
    """Like `_unfilter_runs`, for two to four bytes a pixel."""
    width, left, run = row.size - ROW_MARGINS, 0, 0
    for block in range(0, width, PIXEL_BLOCK):
        changes = ~bytes_equal(data, start + block, 0)
        if paeth:
            changes |= bytes_differ(above, BEFORE + block, above, BEFORE + block - step)
        changes = pixel_changes(changes, width - block)
        while changes:
            offset = trailing_zeros(changes) // step * step
            _repeat_pixel(row, run, block + offset, left, step)
            run, pixel = block + offset, 0
            for part in range(step):
                guess, at = left >> 8 * part & 255, BEFORE + run + part
                if paeth:
                    guess = paeth_guess(guess, byte_at(above, at), byte_at(above, at - step))
                pixel |= (guess + byte_at(data, start + run + part) & 255) << 8 * part
            left = pixel
            changes &= -1 << offset + step
    _repeat_pixel(row, run, width, left, step)


@helper
def _unfilter_pixels(
    data: Array, start: int, step: int, paeth: bool, above: Array, row: Array
) -> None:
    if step == 3:  # A constant, for the common case, spares the divisions.
        _unfilter_pixel_runs(data, start, 3, paeth, above, row)
    else:
        _unfilter_pixel_runs(data, start, step, paeth, above, row)


@helper
def _unfilter_bytes(filtered: Array, method: int, step: int, above: Array, row: Array) -> None:
    """Any filter, one byte at a time."""
    out, up = row[BEFORE:], above[BEFORE:]
    left, corner = row[BEFORE - step :], above[BEFORE - step :]
    if method == NONE:
        for i in range(filtered.size):
            out[i] = filtered[i]
    elif method == SUB:
        for i in range(filtered.size):
            out[i] = filtered[i] + left[i]
    elif method == UP:
        for i in range(filtered.size):
            out[i] = filtered[i] + up[i]
    elif method == AVERAGE and step == 1:
        # Encoders choose this for noise. A register spares each byte a trip through memory.
        value = 0
        for i in range(filtered.size):
            value = ((2 * byte_at(filtered, i) + byte_at(up, i) + value) >> 1) & 255
            out[i] = value
    elif method == AVERAGE:
        for i in range(filtered.size):
            out[i] = byte_at(filtered, i) + ((byte_at(left, i) + byte_at(up, i)) >> 1)
    else:
        for i in range(filtered.size):
            guess = byte_at(left, i)
            if up[i] != corner[i]:
                guess = paeth_guess(guess, byte_at(up, i), byte_at(corner, i))
            out[i] = byte_at(filtered, i) + guess


@inline
def unfilter_row(data: Array, y: int, step: int, above: Array, row: Array) -> bool:
    """Undo the filter of row `y` into a working row. False if the filter is unknown."""
    width = row.size - ROW_MARGINS
    start = y * (width + 1) + 1
    method = byte_at(data, start - 1)
    can_overshoot = start + width + 63 <= data.size
    if can_overshoot and method == UP:
        for block in range(0, width, 64):
            add_bytes(row, above, BEFORE + block, data, start + block)
    elif can_overshoot and step == 1 and method == PAETH:
        _unfilter_runs(data, start, width, True, above, row)
    elif can_overshoot and step == 1 and method == SUB:
        _unfilter_runs(data, start, width, False, above, row)
    elif can_overshoot and step <= 4 and (method == PAETH or method == SUB):
        _unfilter_pixels(data, start, step, method == PAETH, above, row)
    elif method <= PAETH:
        _unfilter_bytes(data[start : start + width], method, step, above, row)
    return method <= PAETH


@inline
def _copy_row(row: Array, width: int, target: Array, start: int) -> None:
    source, place = row[BEFORE:], target[start : start + width]
    for i in range(width):
        place[i] = source[i]


@kernel
def unfilter_rows(data: Out[U8_1D], step: int, working: Out[U8_2D]) -> int:
    """Turn filtered rows, each led by its filter byte, into plain rows at the start of `data`.

    `step` is the bytes of a pixel, 1 to 8. `working` has two rows, each ROW_MARGINS longer than
    a plain row; it starts as zeros and carries the last row over to the next call.
    Returns the first row with an unknown filter, or -1.
    """
    width = working.shape[1] - ROW_MARGINS
    height = data.size // (width + 1)
    for y in range(height):
        above, row = working[y & 1], working[1 - (y & 1)]
        if not unfilter_row(data, y, step, above, row):
            return y
        _copy_row(row, width, data, y * width)
    if height & 1:
        _copy_row(working[1], width, working[0], BEFORE)
    return -1
