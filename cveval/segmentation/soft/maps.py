"""All that is kept of one soft map."""

import math
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.kernels.levels import BETA_SQUARED, TOP_LEVEL, score_soft_map
from cveval.kernels.regions import count_stretched
from cveval.segmentation.soft.histograms import Histogram
from cveval.segmentation.soft.ranks import Ranked

THRESHOLDS = 256


class SoftMap(NamedTuple):
    """A map's pixels, its F at falling thresholds, its MAE and its highest score.

    `regions` is NaN in state that was saved without them.
    """

    pixels: Histogram | Ranked
    # The pixels of the background and of the foreground.
    counts: tuple[int, int]
    regions: float
    f_curve: Array
    error: float
    peak: float
    digest: int
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_levels(cls, rows: Array, overlap: Array, regions: float, digest: int) -> "SoftMap":
        """Reduce rising rows of (level, background pixels, foreground pixels)."""
        false, true = int(rows[:, 1].sum()), int(rows[:, 2].sum())
        known = Histogram.of(rows, overlap), (false, true), regions
        if not len(rows):
            return cls(*known, np.zeros(THRESHOLDS), math.nan, math.nan, digest)
        score_soft_map(rows, np.empty((THRESHOLDS, 2)), scores := np.empty(THRESHOLDS + 1))
        return cls(*known, scores[:-1], scores.item(-1), rows.item(-3) / TOP_LEVEL, digest)

    @classmethod
    def of_scores(cls, pixels: Ranked, regions: float, digest: int) -> "SoftMap":
        """Reduce a map of floats. One that has a single score is cut off at 0 and 1."""
        (low, high), (background, foreground, _) = pixels.ends(), pixels
        known = pixels, (len(background), len(foreground)), regions
        if math.isnan(high):
            return cls(*known, np.zeros(THRESHOLDS), math.nan, math.nan, digest)
        low, span = (low, high - low) if high > low else (low - min(max(low, 0), 1), 1.0)
        counts, sums = np.empty((2, THRESHOLDS), np.int64), []
        for scores, own in zip((background, foreground), counts, strict=True):
            count_stretched(scores, low, span, own)
            sums.append((scores.sum(dtype=np.float64) - low * len(scores)) / span)
        false, hits = counts[:, ::-1]
        f_curve = ratio((1 + BETA_SQUARED) * hits, BETA_SQUARED * len(foreground) + hits + false)
        error = (sums[0] + len(foreground) - sums[1]) / (len(background) + len(foreground))
        return cls(*known, np.nan_to_num(f_curve), float(error), high, digest)

    def content(self) -> tuple[object, object]:
        is_ranked = isinstance(self.pixels, Ranked)
        # Not the scores themselves, which would be copied. The error and the curve sum them up.
        outcome = self.f_curve.tobytes(), np.array([self.error, self.peak]).tobytes()
        return self.counts, (*outcome, b"" if is_ranked else self.pixels[0].tobytes())
