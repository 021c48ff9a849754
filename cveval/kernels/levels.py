"""Histograms of soft maps: the pixels at each level, for each kind of ground truth."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import byte_at, bytes_equal, shift_right, word_at
from cveval.jit.types import I64_1D, U8_1D, U16_1D, Out

# Neighbours often have one level. In counters of their own, they need not wait for each other.
LANES = 4
# Not 256, which would put the counters of one level in the same cache set.
LANE_SIZE = 264


@kernel
def count_byte_levels(gt: U8_1D, pred: U8_1D, kinds: U8_1D, table: Out[I64_1D]) -> None:
    """Add each pixel to `table`, of shape (kinds, LANES, LANE_SIZE) but flat, in any one lane.

    `kinds` gives the kind of each of the 256 values of `gt`.
    """
    size = min(gt.size, pred.size)
    for block in range(0, size, 64):
        value, level = byte_at(gt, block), byte_at(pred, block)
        if size - block < 64 or bytes_equal(gt, block, value) != -1:
            for pixel in range(block, min(block + 64, size)):
                lane = byte_at(kinds, byte_at(gt, pixel)) * LANES + (pixel & 3)
                table[lane * LANE_SIZE + byte_at(pred, pixel)] += 1
            continue
        first = byte_at(kinds, value) * LANES * LANE_SIZE
        if bytes_equal(pred, block, level) == -1:
            table[first + level] += 64
            continue
        for start in range(block, block + 64, 8):
            word = word_at(pred, start)
            for place in range(8):
                table[first + (place & 3) * LANE_SIZE + (shift_right(word, 8 * place) & 255)] += 1


@kernel
def count_word_levels(gt: U8_1D, pred: U16_1D, kinds: U8_1D, table: Out[I64_1D]) -> None:
    """Like `count_byte_levels` for 16 bits, into a flat table of shape (kinds, 65536)."""
    for pixel in range(min(gt.size, pred.size)):
        table[(byte_at(kinds, byte_at(gt, pixel)) << 16) + int(pred[pixel])] += 1
