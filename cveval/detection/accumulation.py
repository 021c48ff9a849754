"""From the match table to precision and recall."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.base.threads import map_tasks
from cveval.detection.matching import MatchTable, in_lane
from cveval.detection.protocols import Protocol
from cveval.grouping import batches, grouped, sort_within
from cveval.kernels.curves import SPACE_SHAPE, Curves, Ranking, trace_curves

# A task's share of the work in predictions, and what the empty curves of one class cost.
_BUDGET = 1 << 15
_CLASS_COST = 500


@dataclass(frozen=True, eq=False)
class Accumulated:
    """Curves on COCO's axes, with NaN where a class has no ground truth that counts."""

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

    @property
    def ap_terms(self) -> Array:
        """What AP is the mean of: (IoU, term, class, area)."""
        return self.precision[..., -1] if self.ap is None else self.ap[:, None]


def count_gt(table: MatchTable, classes: int, protocol: Protocol) -> Array:
    """The ground-truth objects that count, by class and area range."""
    lanes = range(0, protocol.lane_count, len(protocol.iou_thresholds))
    counted = (table.gt_label[~in_lane(table.gt_ignored, lane)] for lane in lanes)
    return np.stack([np.bincount(labels, minlength=classes) for labels in counted], axis=1)


def rows_by_class(table: MatchTable, classes: int, protocol: Protocol) -> tuple[Array, Array]:
    """The table's rows within the last cap, class by class, in the order that breaks ties."""
    if protocol.score_ties == "image":
        return grouped(table.label, classes, table.rank, protocol.max_dets[-1])
    as_filed, _ = grouped(table.rows, int(table.rows.max(initial=0)) + 1, table.rank)
    label, rank = table.label.take(as_filed), table.rank.take(as_filed)
    rows, offsets = grouped(label, classes, rank, protocol.max_dets[-1])
    return as_filed.take(rows), offsets


def accumulate(
    table: MatchTable, classes: int, protocol: Protocol, threads: int = 1, with_scores: bool = False
) -> Accumulated:
    """Rank each class's predictions over all images, and trace its curves."""
    caps, points = np.array(protocol.max_dets, np.int64), len(protocol.recall_points)
    areas, thresholds = len(protocol.area_ranges), len(protocol.iou_thresholds)
    gt_counts = count_gt(table, classes, protocol)
    lane_counts = gt_counts.repeat(thresholds, axis=1).astype(np.int64)
    rows, offsets = rows_by_class(table, classes, protocol)
    shape = (classes, len(caps), protocol.lane_count, points)
    precision, recall = np.empty(shape), np.empty(shape[:3])
    scores = np.empty(shape if with_scores else (classes, 0, 0, 0))
    ap = np.empty((classes, protocol.lane_count))

    def trace(group: tuple[int, int]) -> None:
        part, bounds = slice(*group), offsets[group[0] : group[1] + 1]
        sort_within(rows, bounds, score=table.score)
        ranked, bounds = rows[bounds[0] : bounds[-1]].astype(np.intp), bounds - bounds[0]
        score, rank = (
            table.score.take(ranked if with_scores else ranked[:0]),
            table.rank.take(ranked),
        )
        rankings = (
            Ranking(bounds, score, rank, hit.take(ranked), ignored.take(ranked))
            for hit, ignored in zip(table.hit, table.ignored, strict=True)
        )
        out = precision[part], recall[part], scores[part], ap[part]
        trace_classes(rankings, lane_counts[part], caps, protocol, *out)

    pred_counts = np.diff(offsets)
    map_tasks(trace, batches(pred_counts + _CLASS_COST, _BUDGET), threads)

    def coco_axes(curves: Array) -> Array:
        split = curves.reshape(classes, len(caps), areas, thresholds, points)
        return split.transpose(3, 4, 0, 2, 1)

    by_lane = ap.reshape(classes, areas, thresholds).transpose(2, 0, 1)
    return Accumulated(
        coco_axes(precision),
        recall.reshape(classes, len(caps), areas, thresholds).transpose(3, 0, 2, 1),
        gt_counts,
        pred_counts,
        coco_axes(scores) if with_scores else None,
        by_lane if INTERPOLATIONS[protocol.interpolation] else None,
    )


def trace_classes(
    rankings: Iterable[Ranking],
    gt_counts: Array,
    caps: Array,
    protocol: Protocol,
    precision: Array,
    recall: Array,
    scores: Array,
    ap: Array,
) -> None:
    """Fill in the curves of some classes, from their ranking in each word of lanes.

    `gt_counts` and `ap` are (class, lane). `ap` is left alone if AP is the mean of `precision`.
    """
    to_ap, points = INTERPOLATIONS[protocol.interpolation], np.array(protocol.recall_points)
    space = np.empty(SPACE_SHAPE, np.int64)
    for word, ranking in enumerate(rankings):
        if word == 0:
            steps = np.zeros((gt_counts.shape[1], ranking.offsets[-1] if to_ap else 0))
        out = Curves(precision, recall, scores, steps)
        trace_curves(ranking, gt_counts, 64 * word, caps, points, protocol.epsilon, space, out)
    if to_ap:
        for label, bounds in enumerate(pairwise(ranking.offsets)):
            for lane, count in enumerate(gt_counts[label].tolist()):
                ap[label, lane] = to_ap(steps[lane, slice(*bounds)], count) if count else np.nan


def _area_under_envelope(steps: Array, gt_count: int) -> float:
    envelope = np.maximum.accumulate(steps[steps > 0][::-1])[::-1]
    return float(np.sum(np.diff(np.arange(len(envelope) + 1) / gt_count) * envelope))


# AP from the precision at each true positive, with zeros between those, and the number of
# ground-truth objects. None stands for the mean over the recall points.
INTERPOLATIONS = LazyTable[Callable[[Array, int], float] | None](
    {
        "points": None,
        "area": _area_under_envelope,
        "step": lambda steps, gt_count: float(steps.sum() / gt_count),
    }
)
