"""The metrics that pool the pixels of several maps, from the steps of their curves."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio

# MVTec AD integrates the overlap of regions up to this rate of false positives.
PRO_LIMIT = 0.3
_KEYS = ("auroc", "average_precision", "best_Dice", "best_threshold", "aupro")


class Totals(NamedTuple):
    """The background pixels, foreground pixels and regions of some maps."""

    negatives: int
    positives: int
    regions: float


class Steps(NamedTuple):
    """Consecutive points of the curves, for falling scores. No foreground lies between two.

    `false` and `hits` count all pixels down to each score, and `background` and `foreground` those
    at it. `overlap` sums the latter, each as a share of its region.
    """

    threshold: Array
    false: Array
    hits: Array
    background: Array
    foreground: Array
    overlap: Array

    def dice(self, totals: Totals) -> Array:
        return 2 * self.hits / (self.hits + self.false + totals.positives)

    def curve(self, totals: Totals) -> dict[str, Array]:
        """Give the value of `SoftResult.curve`."""
        return {
            "threshold": self.threshold,
            "precision": self.hits / (self.hits + self.false),
            "recall": ratio(self.hits, np.full(len(self.hits), totals.positives)),
            "false_positive_rate": ratio(self.false, np.full(len(self.hits), totals.negatives)),
            "Dice": self.dice(totals),
        }

    def sums(self, totals: Totals) -> "Sums":
        """Reduce these steps, of which there is one at least."""
        false, tied, dice = self.false, self.background, self.dice(totals)
        # While the background at a score comes in, the overlap rises along a straight line.
        room = np.maximum(PRO_LIMIT * totals.negatives - (false - tied), 0)
        area = np.where(room >= tied, room - tied / 2, room * room / (2 * np.maximum(tied, 1)))
        best = dice.argmax()
        return Sums(
            (self.foreground * (totals.negatives - false + tied / 2)).sum(),
            (self.foreground * (self.hits / (self.hits + false))).sum(),
            (self.overlap * area).sum(),
            dice[best],
            self.threshold[best],
        )


class Sums(NamedTuple):
    """What a stretch of steps adds to each area, and its best point."""

    roc: float
    precision: float
    overlap: float
    dice: float
    threshold: float


def pooled_summary(stretches: Iterable[Sums], totals: Totals) -> dict[str, float]:
    """Add up all stretches, which come in the order of falling scores."""
    summary, (negatives, positives, regions) = dict.fromkeys(_KEYS, math.nan), totals
    if positives:
        roc, precision, overlap, dice, threshold = np.array(list(stretches)).T
        summary["average_precision"] = precision.sum() / positives
        summary["best_Dice"], summary["best_threshold"] = dice.max(), threshold[dice.argmax()]
        if negatives:
            summary["auroc"] = roc.sum() / positives / negatives
            # Shares of regions may add up to a rounding error more than 1.
            summary["aupro"] = np.minimum(overlap.sum() / regions / (PRO_LIMIT * negatives), 1)
    return {key: float(value) for key, value in summary.items()}


def image_auroc(peaks: Array, is_anomalous: Array) -> float:
    """Rank images by their highest scores. One that is all void has NaN, and is left out."""
    good = np.sort(peaks[~is_anomalous & ~np.isnan(peaks)])
    if not (len(good) and len(anomalous := peaks[is_anomalous])):
        return math.nan
    below = sum(np.searchsorted(good, anomalous, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(good) * len(anomalous)))
