"""Keeps many integers, most of them small, in a byte or two each.

The first plane has the lowest seven bits of every number, and a top bit if the number goes on.
Each further plane has the same for what is left of those that do.
"""

from collections.abc import Sequence

import numpy as np

from cveval.base.aliases import Array

_PLANES = 10


class Packer:
    """Its planes grow in place, where joining arrays at the end would take twice the memory."""

    def __init__(self) -> None:
        self._planes = [bytearray() for _ in range(_PLANES)]

    def add(self, numbers: Array) -> None:
        """Take in an array of integers, row by row."""
        rest = np.asarray(numbers, np.int64).ravel().view(np.uint64)
        for plane in self._planes:
            if not len(rest):
                break
            goes_on = rest > 127
            plane += (rest.astype(np.uint8) | goes_on.view(np.uint8) * 128).data
            rest = rest.compress(goes_on) >> 7

    def planes(self) -> tuple[Array, ...]:
        """Give all that was added. Nothing can be added afterwards."""
        return tuple(np.frombuffer(plane, np.uint8) for plane in self._planes if plane)


def unpacked(planes: Sequence[Array]) -> Array:
    """Give the numbers of a `Packer`, as one flat int64 array."""
    numbers = np.empty(0, np.int64)
    for plane in reversed(planes):
        rest, numbers = numbers, (plane & 127).astype(np.int64)
        numbers[plane > 127] |= rest << 7
    return numbers
