"""The weighted sum of an image's labels, from which the digest of its pixels comes.

Each label is multiplied by a pseudo-random weight for each of its indices, modulo 2**64. The weight
of an index is the difference between its two edges, so a run costs no more than a pixel, and the
sums of the pieces of an image add up. Stored results hold digests, so the weights must not change.
"""

from cveval.base.aliases import Array
from cveval.jit.kernel import inline
from cveval.jit.primitives import (
    byte_at,
    bytes_differ,
    multiply_low,
    trailing_zeros,
    without_lowest_one,
    wrapping_add,
)

# Each axis counts its indices from a number of its own, so that a transposed image differs.
PLANES, ROWS, COLUMNS = 3 << 48, 2 << 48, 1 << 48
SCATTER = 0x2545F4914F6CDD1D
# Stands for a void that is no label, such as NaN. Floats hold it exactly.
NO_LABEL = -(2**62)
# A piece of an image is an int64 array: how its flat pixels fall into rows and planes, the first
# index of each of its three axes, and its weighted sum so far.
HEIGHT, WIDTH, PLANE, ROW, COLUMN, TOTAL = range(6)


@inline
def edge(index: int) -> int:
    spread = multiply_low(index, SCATTER)
    # The weight between two such edges is odd, so no bit of a product is lost.
    return wrapping_add(multiply_low(spread ^ spread >> 32, multiply_low(spread, 2)), index)


@inline
def weight(start: int, stop: int) -> int:
    """The summed weights of the indices from `start` up to `stop`."""
    return wrapping_add(edge(stop), -edge(start))


@inline
def add_product(total: int, first: int, second: int) -> int:
    return wrapping_add(total, multiply_low(first, second))


@inline
def add_row(piece: Array, row: int, summed: int) -> None:
    """Add the sum of one row, where rows are counted through all planes of the piece."""
    height = int(piece[HEIGHT])
    plane = 0 if row < height else row // height
    plane, row = int(piece[PLANE]) + plane, int(piece[ROW]) + row - plane * height
    both = multiply_low(weight(plane, plane + 1), weight(row, row + 1))
    piece[TOTAL] = add_product(int(piece[TOTAL]), summed, both)


@inline
def flat_rows_weight(top: int, bottom: int) -> int:
    """The summed weights of some rows of an image that has two axes."""
    return multiply_low(weight(PLANES, PLANES + 1), weight(ROWS + top, ROWS + bottom))


@inline
def weigh_bytes(labels: Array, first: int, last: int, column: int) -> int:
    """Sum part of a row that begins at `column`. Reads the byte before, and up to 63 after."""
    shift = column - first
    total = multiply_low(byte_at(labels, last - 1), edge(last + shift))
    total = add_product(total, -byte_at(labels, first - 1), edge(column))
    for block in range(first, last, 64):
        changes = bytes_differ(labels, block, labels, block - 1)
        if last - block < 64:
            changes &= ~(-1 << last - block)
        while changes:
            at = block + trailing_zeros(changes)
            step = byte_at(labels, at - 1) - byte_at(labels, at)
            total = add_product(total, step, edge(at + shift))
            changes = without_lowest_one(changes)
    return total
