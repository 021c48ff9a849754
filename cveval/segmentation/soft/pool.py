"""The scores of a set of soft maps, or of some of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined
from cveval.segmentation.soft.curves import Totals, image_auroc, pooled_summary
from cveval.segmentation.soft.histograms import Histogram, Histograms
from cveval.segmentation.soft.maps import THRESHOLDS, SoftMap
from cveval.segmentation.soft.ranks import Ranked, coarse, merged


@dataclass(frozen=True, eq=False)
class SoftPool:
    """The columns of some `SoftMap`s. If one map has floats, the pixels of all are ranked."""

    pixels: Histograms | list[Ranked]
    # Shape (images, 2): the pixels of the background and of the foreground.
    counts: Array
    regions: Array
    f_curves: Array
    errors: Array
    peaks: Array

    @classmethod
    def of(cls, maps: Sequence[SoftMap]) -> "SoftPool":
        own = [one.pixels for one in maps]
        histograms = [one for one in own if isinstance(one, Histogram)]
        return cls(
            Histograms.of(histograms)
            if len(histograms) == len(own)
            else [Ranked.of(one) if isinstance(one, Histogram) else one for one in own],
            np.array([one.counts for one in maps], np.int64).reshape(-1, 2),
            np.array([one.regions for one in maps], np.float64),
            np.reshape([one.f_curve for one in maps], (-1, THRESHOLDS)),
            np.array([one.error for one in maps]),
            np.array([one.peak for one in maps]),
        )

    def scores(self, chosen: Array, threads: int = 1) -> tuple[dict[str, float], dict[str, Array]]:
        """Give the summary and the curves of some maps. One that is all void is left out."""
        counts, errors = self.counts[chosen], self.errors[chosen]
        negatives, positives = counts.sum(0).tolist()
        totals = Totals(negatives, positives, self.regions[chosen].sum())
        if isinstance(self.pixels, Histograms):
            steps = self.pixels.steps(chosen)
            sums = [steps.sums(totals)] if positives else []
        else:
            sums, steps = merged([self.pixels[at] for at in chosen.tolist()], totals, threads)
        scored = np.count_nonzero(~np.isnan(errors))
        summary = pooled_summary(sums, totals) | {
            "image_auroc": image_auroc(self.peaks[chosen], counts[:, 1] > 0),
            "MAE": mean_of_defined(errors),
            "max_F": float(self.f_curves[chosen].sum(0).max() / scored) if scored else math.nan,
        }
        return summary, steps.curve(totals)

    def for_resamples(self) -> "SoftPool":
        """Give a pool whose cost does not grow with the pixels of a map."""
        if isinstance(self.pixels, Histograms) or not self.counts[:, 1].any():
            return self
        return replace(self, pixels=coarse(self.pixels))

    def has_two_levels(self) -> bool:
        """Tell whether all maps together have no more than two scores."""
        if isinstance(self.pixels, Histograms):
            return len(self.pixels.steps(np.arange(len(self.counts))).hits) <= 2
        seen: set[float] = set()
        for scores in (side for one in self.pixels for side in one[:2] if len(side)):
            second = min(int(np.searchsorted(scores, scores[0], "right")), len(scores) - 1)
            seen.update(scores[[0, second, -1]].tolist())
        return len(seen) <= 2
