"""Pools maps of 8 and 16 bits, each of which is kept as a histogram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.levels import BYTE_STEP, MOST_ROW_BYTES, TOP_LEVEL, add_levels, pack_levels
from cveval.segmentation.soft.curves import Steps


def packed(rows: Array) -> Array:
    """Pack rising rows of (level, background, foreground) into about three bytes each."""
    room = np.empty(MOST_ROW_BYTES * len(rows), np.uint8)
    return room[: pack_levels(rows, room)].copy()


def unpacked(data: Array) -> Array:
    """Give the rows that `packed` was given."""
    ends = np.flatnonzero(data < 128) + 1
    lengths = np.diff(ends, prepend=0)
    shifts = 7 * (np.arange(len(data)) - (ends - lengths).repeat(lengths))
    rows = np.add.reduceat((data & 127).astype(np.int64) << shifts, ends - lengths).reshape(-1, 3)
    rows[:, 0] = rows[:, 0].cumsum()
    return rows


class Histogram(NamedTuple):
    """The `packed` rows of one map, and `Steps.overlap` for each of its levels with foreground."""

    data: Array
    overlap: Array

    @classmethod
    def of(cls, rows: Array, overlap: Array) -> "Histogram":
        return cls(packed(rows), overlap)


class Histograms(NamedTuple):
    """The histograms of all maps, end to end, and where each starts in both arrays."""

    data: Array
    overlap: Array
    offsets: Array
    # The threshold just below each level, where levels are not probabilities.
    thresholds: Array | None = None

    @classmethod
    def of(cls, maps: Sequence[Histogram]) -> "Histograms":
        sizes = [(0, 0), *((len(one.data), len(one.overlap)) for one in maps)]
        return cls(
            np.concatenate([np.empty(0, np.uint8), *(one.data for one in maps)]),
            np.concatenate([np.empty(0), *(one.overlap for one in maps)]),
            np.cumsum(sizes, axis=0, dtype=np.int64),
        )

    def steps(self, chosen: Array) -> Steps:
        """Add up the histograms of some maps, and give a step for each level that occurs."""
        pixels = np.zeros((TOP_LEVEL + 1 if self.thresholds is None else len(self.thresholds), 3))
        add_levels(self.data, self.overlap, self.offsets, chosen.astype(np.int64), pixels)
        levels = np.flatnonzero(pixels[:, 0] + pixels[:, 1] > 0)[::-1]
        background, foreground, overlap = pixels[levels].T
        if self.thresholds is None:
            step = 1 if (levels % BYTE_STEP).any() else BYTE_STEP
            thresholds = (levels - step / 2) / TOP_LEVEL
        else:
            thresholds = self.thresholds[levels]
        false, hits = background.cumsum(), foreground.cumsum()
        return Steps(thresholds, false, hits, background, foreground, overlap)
