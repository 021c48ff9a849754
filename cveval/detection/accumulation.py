"""From the match table to precision and recall."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cveval.arrays.grouping import batches, group_sizes, grouped, numbered, sort_within
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.base.threads import map_tasks
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.kernels.curves import Curves, CurveSpace, RankedHits, trace_curves

# A task's share of the work in predictions, and what the empty curves of one class cost.
_BUDGET = 1 << 15
_CLASS_COST = 500


@dataclass(frozen=True, eq=False, repr=False)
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
    # (class, 2, confidence): precision and recall at IoU 0.5, where the protocol samples them.
    by_confidence: Array | None = None

    @property
    def ap_terms(self) -> Array:
        """What AP is the mean of: (IoU, term, class, area)."""
        return self.precision[..., -1] if self.ap is None else self.ap[:, None]


def count_gt(table: MatchTable, classes: int, protocol: Protocol) -> Array:
    """The ground-truth objects that count, by class and area range."""
    lanes = np.arange(0, protocol.lane_count, len(protocol.iou_thresholds))
    counts = []
    for word, ignored in enumerate(table.gt_ignored):
        # Objects fall in few sets of ranges, so they are counted once, by class and set.
        sets, codes = numbered(np.ascontiguousarray(ignored))
        cells = table.gt_label * np.int32(len(sets)) + codes
        sizes = group_sizes(cells, classes * len(sets), codes).reshape(classes, len(sets))
        counted = ~np.array(sets, np.int64)[:, None] >> lanes[lanes // 64 == word] % 64 & 1
        counts.append(sizes @ counted)
    return np.hstack(counts)


def rows_by_class(
    table: MatchTable, classes: int, protocol: Protocol, threads: int = 1
) -> tuple[Array, Array]:
    """The table's rows within the last cap, class by class, in the order that breaks ties."""
    if protocol.score_ties == "image":
        return grouped(table.label, classes, table.rank, protocol.max_dets[-1], threads)
    as_filed, _ = grouped(table.rows, int(table.rows.max(initial=0)) + 1, table.rank)
    label, rank = table.label.take(as_filed), table.rank.take(as_filed)
    rows, offsets = grouped(label, classes, rank, protocol.max_dets[-1], threads)
    return as_filed.take(rows), offsets


def accumulate(
    table: MatchTable, classes: int, protocol: Protocol, threads: int = 1, with_scores: bool = False
) -> Accumulated:
    """Rank each class's predictions over all images, and trace its curves."""
    caps, points = np.array(protocol.max_dets, np.int64), len(protocol.recall_points)
    areas, thresholds = len(protocol.area_ranges), len(protocol.iou_thresholds)
    gt_counts = count_gt(table, classes, protocol)
    lane_counts = gt_counts.repeat(thresholds, axis=1).astype(np.int64)
    rows, offsets = rows_by_class(table, classes, protocol, threads)
    shape = (classes, len(caps), protocol.lane_count, points)
    precision, recall = np.empty(shape), np.empty(shape[:3])
    scores = np.empty(shape if with_scores else (classes, 0, 0, 0))
    ap = np.empty((classes, protocol.lane_count))
    by_confidence = np.full((classes, 2, protocol.confidence_points), np.nan)

    def trace(group: tuple[int, int]) -> None:
        part, bounds = slice(*group), offsets[group[0] : group[1] + 1]
        sort_within(rows, bounds, score=table.score)
        ranked, bounds = rows[bounds[0] : bounds[-1]], bounds - bounds[0]
        rankings = (
            RankedHits(bounds, ranked, table.score, table.rank, hit, ignored)
            for hit, ignored in zip(table.hit, table.ignored, strict=True)
        )
        out = precision[part], recall[part], scores[part], ap[part]
        trace_classes(rankings, lane_counts[part], caps, protocol, *out)
        if protocol.confidence_points and 0.5 in protocol.iou_thresholds:
            lane = protocol.iou_thresholds.index(0.5)
            _sample_scores(table, lane, ranked, bounds, gt_counts[part, 0], by_confidence[part])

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
        by_confidence if protocol.confidence_points else None,
    )


def _sample_scores(
    table: MatchTable, lane: int, ranked: Array, bounds: Array, gt_counts: Array, out: Array
) -> None:
    """Each class's precision and recall at evenly spaced confidences, linear between its scores."""
    word, bit = divmod(lane, 64)
    hit, ignored = (words[word].take(ranked) >> bit & 1 for words in (table.hit, table.ignored))
    # Negated, since `np.interp` needs rising values.
    falling, confidences = -table.score.take(ranked), -np.linspace(0, 1, out.shape[2])
    for label in np.flatnonzero(gt_counts).tolist():
        rows: slice | Array = slice(bounds[label], bounds[label + 1])
        if ignored[rows].any():
            rows = np.flatnonzero(ignored[rows] == 0) + bounds[label]
        found, out[label] = np.cumsum(hit[rows]), 0.0
        if len(found):
            precision = found / np.arange(1, len(found) + 1)
            out[label, 0] = np.interp(confidences, falling[rows], precision, left=1)
            out[label, 1] = np.interp(confidences, falling[rows], found / gt_counts[label], left=0)


def trace_classes(
    rankings: Iterable[RankedHits],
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
    rule = INTERPOLATIONS[protocol.interpolation]
    of_steps, of_samples = rule or Interpolation()
    points = np.array(protocol.recall_points)
    sampled = np.nextafter(points, np.inf) if of_samples else points
    final = np.empty(recall.shape if of_samples else (0,) * 3)
    for word, ranking in enumerate(rankings):
        if word == 0:
            steps = np.zeros((gt_counts.shape[1], ranking.offsets[-1] if of_steps else 0))
            space = CurveSpace.of(np.diff(ranking.offsets).max(initial=0), len(points))
        out = Curves(precision, recall, scores, steps, final)
        trace_curves(ranking, gt_counts, 64 * word, caps, sampled, protocol.epsilon, space, out)
    if of_samples:
        ap[:] = of_samples(precision, recall, final, points)[:, -1]
    if of_steps:
        for label, bounds in enumerate(pairwise(ranking.offsets)):
            for lane, count in enumerate(gt_counts[label].tolist()):
                ap[label, lane] = of_steps(steps[lane, slice(*bounds)], count) if count else np.nan


def _area_under_envelope(steps: Array, gt_count: int) -> float:
    envelope = np.maximum.accumulate(steps[steps > 0][::-1])[::-1]
    return float(np.sum(np.diff(np.arange(len(envelope) + 1) / gt_count) * envelope))


class Interpolation(NamedTuple):
    """How a curve becomes AP, by one of two functions."""

    # From the precision at each true positive, with zeros between those, and the number of
    # ground-truth objects.
    of_steps: Callable[[Array, int], float] | None = None
    # From curves that are sampled just past each recall point, the recall and the precision at
    # their ends, and the points. It may complete the curves in place.
    of_samples: Callable[[Array, Array, Array, Array], Array] | None = None


# None stands for the mean over the recall points.
INTERPOLATIONS = LazyTable[Interpolation | None](
    {
        "points": None,
        "area": Interpolation(_area_under_envelope),
        "step": Interpolation(lambda steps, gt_count: float(steps.sum() / gt_count)),
        "trapezoid": "cveval.detection.ultralytics:TRAPEZOID",
        "trapezoid with a ramp": "cveval.detection.ultralytics:WITH_RAMP",
    }
)
