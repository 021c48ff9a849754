"""From the match table to precision and recall."""

from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.detection.matching import MatchTable, in_lane
from cveval.detection.protocols import Protocol
from cveval.grouping import batches, grouped, sort_within
from cveval.kernels.curves import SPACE_SHAPE, Curves, Ranking, trace_curves

# A task's share of the work in detections, and what the empty curves of one class cost.
_BUDGET = 1 << 15
_CLASS_COST = 500


@dataclass(frozen=True, eq=False)
class Accumulated:
    """Curves on COCO's axes, with NaN where a class has no truth that counts."""

    # (IoU, recall, class, area, cap)
    precision: Array
    # (IoU, class, area, cap)
    recall: Array
    # (class, area): the truths that count.
    truths: Array
    # (class,): the detections within the last cap.
    detections: Array
    # Like `precision`, on request.
    scores: Array | None
    # (IoU, class, area) under the last cap, if the protocol asks for the exact area.
    exact_area: Array | None


def truth_counts(table: MatchTable, classes: int, protocol: Protocol) -> Array:
    """The truths that count, by class and area range."""
    lanes = range(0, protocol.lane_count, len(protocol.iou_thresholds))
    counted = (table.gt_label[~in_lane(table.gt_ignored, lane)] for lane in lanes)
    return np.stack([np.bincount(labels, minlength=classes) for labels in counted], axis=1)


def rows_by_class(table: MatchTable, classes: int, protocol: Protocol) -> tuple[Array, Array]:
    """The table's rows within the last cap, class by class, in the order that breaks ties."""
    if not protocol.voc_rules:
        return grouped(table.label, classes, table.rank, protocol.max_dets[-1])
    as_filed, _ = grouped(table.rows, int(table.rows.max(initial=0)) + 1, table.rank)
    label, rank = table.label.take(as_filed), table.rank.take(as_filed)
    rows, offsets = grouped(label, classes, rank, protocol.max_dets[-1])
    return as_filed.take(rows), offsets


def accumulate(
    table: MatchTable, classes: int, protocol: Protocol, threads: int = 1, with_scores: bool = False
) -> Accumulated:
    """Rank each class's detections over all images, and trace its curves."""
    caps, points = np.array(protocol.max_dets, np.int64), np.array(protocol.recall_points)
    areas, thresholds = len(protocol.area_ranges), len(protocol.iou_thresholds)
    truths = truth_counts(table, classes, protocol)
    lane_truths = truths.repeat(thresholds, axis=1).astype(np.int64)
    rows, offsets = rows_by_class(table, classes, protocol)
    shape = (classes, len(caps), protocol.lane_count, len(points))
    precision, recall = np.empty(shape), np.empty(shape[:3])
    scores = np.empty(shape if with_scores else (classes, 0, 0, 0))
    exact_area = np.empty((classes, protocol.lane_count))

    def trace(group: tuple[int, int]) -> None:
        part, bounds = slice(*group), offsets[group[0] : group[1] + 1]
        sort_within(rows, bounds, score=table.score)
        ranked, bounds = rows[bounds[0] : bounds[-1]].astype(np.intp), bounds - bounds[0]
        score, rank = (
            table.score.take(ranked if with_scores else ranked[:0]),
            table.rank.take(ranked),
        )
        steps = np.zeros((protocol.lane_count, len(ranked) if protocol.exact_area else 0))
        out = Curves(precision[part], recall[part], scores[part], steps)
        space = np.empty(SPACE_SHAPE, np.int64)
        for word, (hit, ignored) in enumerate(zip(table.hit, table.ignored, strict=True)):
            ranking = Ranking(bounds, score, rank, hit.take(ranked), ignored.take(ranked))
            counts = lane_truths[part]
            trace_curves(ranking, counts, 64 * word, caps, points, protocol.epsilon, space, out)
        for index, label in enumerate(range(*group) if protocol.exact_area else ()):
            for lane, hits in enumerate(steps[:, bounds[index] : bounds[index + 1]]):
                exact_area[label, lane] = area_under_envelope(hits, lane_truths[label, lane])

    detections = np.diff(offsets)
    map_tasks(trace, batches(detections + _CLASS_COST, _BUDGET), threads)

    def coco_axes(curves: Array) -> Array:
        split = curves.reshape(classes, len(caps), areas, thresholds, len(points))
        return split.transpose(3, 4, 0, 2, 1)

    by_lane = exact_area.reshape(classes, areas, thresholds).transpose(2, 0, 1)
    return Accumulated(
        coco_axes(precision),
        recall.reshape(classes, len(caps), areas, thresholds).transpose(3, 0, 2, 1),
        truths,
        detections,
        coco_axes(scores) if with_scores else None,
        by_lane if protocol.exact_area else None,
    )


def area_under_envelope(steps: Array, truths: int) -> float:
    """All-point AP, from the precision at each hit and zeros between the hits."""
    if truths == 0:
        return np.nan
    envelope = np.maximum.accumulate(steps[steps > 0][::-1])[::-1]
    return float(np.sum(np.diff(np.arange(len(envelope) + 1) / truths) * envelope))
