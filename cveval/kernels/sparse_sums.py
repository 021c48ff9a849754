"""The sum of an array that is mostly zeros, rounded as `numpy.sum` rounds that of the whole array.

NumPy halves the array until a block has at most 128 numbers. It adds a block in eight lanes, joins
those in pairs, and adds what is left over. Zeros change no sum, so only the places of the other
numbers matter. The last bit of such a sum can decide which of two matchings is the heavier.
"""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper

_BLOCK, _LANES = 128, 8
# The length of the float64 array that `sparse_sum` works in: its lanes, then a stack of pairs.
SUM_SPACE = _LANES + 2 * 64


@helper
def sparse_sum(places: Array, values: Array, size: int, sums: Array) -> float:
    """Of `size` numbers, of which `values` stand at these ascending `places`."""
    total, top, previous = 0.0, _LANES, -1
    start, stop = 0, places.size
    while start < stop:
        # Find the next block that is not all zeros, and the depth where it parts from the last.
        low, length, depth, parting = 0, size, 0, -1
        while length > _BLOCK:
            half = length >> 1 & -_LANES
            if places[start] < low + half:
                length = half
            else:
                low, length = low + half, length - half
                parting = depth if parting < 0 and previous < low else parting
            depth += 1
        if previous >= 0:
            while top > _LANES and sums[top - 1] > parting:
                top -= 2
                total += sums[top]
            sums[top], sums[top + 1] = total, parting
            top += 2
        for lane in range(_LANES):
            sums[lane] = 0.0
        while start < stop and places[start] < low + (length & -_LANES):
            sums[places[start] & _LANES - 1] += values[start]
            start += 1
        total = (sums[0] + sums[1]) + (sums[2] + sums[3])
        total += (sums[4] + sums[5]) + (sums[6] + sums[7])
        while start < stop and places[start] < low + length:
            total += values[start]
            start += 1
        previous = low
    while top > _LANES:
        top -= 2
        total += sums[top]
    return total
