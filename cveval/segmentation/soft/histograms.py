"""The metrics of soft maps that pool the pixels of several images, and what they need of each.

Only this file and `levels` know that a map is reduced to a histogram of 65,536 levels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.kernels.levels import BYTE_STEP, MOST_ROW_BYTES, TOP_LEVEL, add_levels, pack_levels


def packed(rows: Array) -> Array:
    """Pack the rows that `count_levels` gives into about three bytes each."""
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


@dataclass(frozen=True, eq=False)
class Pooled:
    """The levels that occur in some images, falling, and the pixels of each kind at each."""

    levels: Array
    background: Array
    foreground: Array

    @cached_property
    def curve(self) -> dict[str, Array]:
        """The value of `SoftResult.curve`."""
        levels, background, foreground = self.levels, self.background, self.foreground
        negatives, positives = background.sum(), foreground.sum()
        false, hits = background.cumsum(), foreground.cumsum()
        step = 1 if (levels % BYTE_STEP).any() else BYTE_STEP
        return {
            "threshold": (levels - step / 2) / TOP_LEVEL,
            "precision": hits / (hits + false),
            "recall": ratio(hits, np.full(len(hits), positives)),
            "false_positive_rate": ratio(false, np.full(len(hits), negatives)),
            "Dice": 2 * hits / (hits + false + positives),
        }

    def summary(self) -> dict[str, float]:
        """Give the metrics that pool pixels."""
        background, foreground, curve = self.background, self.foreground, self.curve
        negatives, positives = background.sum(), foreground.sum()
        keys = "auroc", "average_precision", "best_Dice", "best_threshold"
        summary = dict.fromkeys(keys, math.nan)
        if positives and negatives:
            above = foreground.cumsum() - foreground / 2
            summary["auroc"] = (background * above).sum() / positives / negatives
        if positives:
            summary["average_precision"] = (foreground * curve["precision"]).sum() / positives
            best = curve["Dice"].argmax()
            summary["best_Dice"] = curve["Dice"][best]
            summary["best_threshold"] = curve["threshold"][best]
        return {key: float(value) for key, value in summary.items()}


class Histograms(NamedTuple):
    """The `packed` rows of all images, end to end, and where those of each image start."""

    data: Array
    offsets: Array

    @classmethod
    def of(cls, images: Sequence[Array]) -> "Histograms":
        offsets = np.cumsum([0, *map(len, images)], dtype=np.int64)
        return cls(np.concatenate([np.empty(0, np.uint8), *images]), offsets)

    def pooled(self, chosen: Array) -> Pooled:
        """Add up the histograms of some images."""
        pixels = np.zeros((2, TOP_LEVEL + 1), np.int64)
        add_levels(self.data, self.offsets[chosen], self.offsets[chosen + 1], pixels)
        levels = np.flatnonzero(pixels.any(0))[::-1]
        return Pooled(levels, *pixels.take(levels, axis=1).astype(np.float64))
