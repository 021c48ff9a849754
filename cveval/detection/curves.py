"""Precision-recall curves, and the ways in which one becomes AP."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array


class Axes(NamedTuple):
    """The IoU thresholds, the names of the area ranges, and the caps that curves lie along."""

    thresholds: tuple[float, ...]
    ranges: tuple[str, ...]
    caps: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Accumulated:
    """Curves on COCO's axes, with NaN where a class has no ground truth that counts."""

    axes: Axes
    # (IoU, recall, class, area, cap)
    precision: Array
    # (IoU, class, area, cap)
    recall: Array
    # (class, area): the ground-truth objects that count.
    gt_counts: Array
    # (class,): the predictions within the last cap.
    pred_counts: Array
    # Like `precision`, on request.
    scores: Array | None
    # (IoU, class, area) under the last cap, unless AP is the mean over the recall points.
    ap: Array | None
    # From a class and a lane: the falling scores of the predictions that count, and which of them
    # are true positives. A summary that calls this must say so.
    ranked_hits: Callable[[int, int], tuple[Array, Array]] | None = None

    @property
    def ap_terms(self) -> Array:
        """What AP is the mean of: (IoU, term, class, area)."""
        return self.precision[..., -1] if self.ap is None else self.ap[:, None]


class Interpolation(NamedTuple):
    """How a curve becomes AP: by one of two functions, or else as the mean at the recall points."""

    name: str
    # From the precision at each true positive, with zeros between those, and the number of
    # ground-truth objects.
    of_steps: Callable[[Array, int], float] | None = None
    # From curves that are sampled just past each recall point, the recall and the precision at
    # their ends, and the points. It may complete the curves in place.
    of_samples: Callable[[Array, Array, Array, Array], Array] | None = None

    @property
    def is_mean(self) -> bool:
        return self.of_steps is None and self.of_samples is None


def _area_under_envelope(steps: Array, gt_count: int) -> float:
    envelope = np.maximum.accumulate(steps[steps > 0][::-1])[::-1]
    return float(np.sum(np.diff(np.arange(len(envelope) + 1) / gt_count) * envelope))


AT_POINTS = Interpolation("points")
UNDER_ENVELOPE = Interpolation("area", _area_under_envelope)
