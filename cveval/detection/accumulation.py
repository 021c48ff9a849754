"""From the match table to precision and recall."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from cveval.arrays.grouping import batches, group_sizes, grouped, numbered, sort_within
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.detection.curves import Accumulated
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.kernels.curves import Curves, CurveSpace, RankedHits, trace_curves

# A task's share of the work in predictions, and what the empty curves of one class cost.
_BUDGET = 1 << 15
_CLASS_COST = 500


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

    def ranked_hits(label: int, lane: int) -> tuple[Array, Array]:
        own, (word, bit) = rows[offsets[label] : offsets[label + 1]], divmod(lane, 64)
        if (ignored := table.ignored[word].take(own) >> bit & 1).any():
            own = own[ignored == 0]
        return table.score.take(own), table.hit[word].take(own) >> bit & 1 == 1

    pred_counts = np.diff(offsets)
    map_tasks(trace, batches(pred_counts + _CLASS_COST, _BUDGET), threads)

    def coco_axes(curves: Array) -> Array:
        split = curves.reshape(classes, len(caps), areas, thresholds, points)
        return split.transpose(3, 4, 0, 2, 1)

    by_lane = ap.reshape(classes, areas, thresholds).transpose(2, 0, 1)
    return Accumulated(
        protocol.axes,
        coco_axes(precision),
        recall.reshape(classes, len(caps), areas, thresholds).transpose(3, 0, 2, 1),
        gt_counts,
        pred_counts,
        coco_axes(scores) if with_scores else None,
        None if protocol.interpolation.is_mean else by_lane,
        ranked_hits,
    )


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
    _, of_steps, of_samples = protocol.interpolation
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
