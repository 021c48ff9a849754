"""From the match table to precision and recall."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from cveval.arrays.grouping import batches, grouped, sort_in_bands, sort_within
from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.detection.curves import Accumulated
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.kernels.curves import (
    Curves,
    CurveSpace,
    RankedHits,
    count_objects,
    lay_out_class,
    room_for_bits,
    trace_curves,
)

# A task's share of the work in predictions, and what the empty curves of one class cost.
_BUDGET = 1 << 15
_CLASS_COST = 500
# The least of a shared class that is worth a task, in columns of 64 predictions.
_FEWEST_COLUMNS = 256


def count_gt(table: MatchTable, classes: int, protocol: Protocol, threads: int = 1) -> Array:
    """The ground-truth objects that count, by class and area range."""
    lanes = np.arange(0, protocol.lane_count, len(protocol.iou_thresholds), dtype=np.int64)
    ignored = np.ascontiguousarray(table.gt_ignored)

    def count(part: tuple[int, int]) -> Array:
        counts = np.zeros((classes, len(lanes)), np.int64)
        count_objects(table.gt_label, ignored, lanes, *part, counts)
        return counts

    parts = even_ranges(len(table.gt_label), threads, max(8 * classes, 1 << 16))
    return np.add.reduce(map_tasks(count, parts, threads))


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
    gt_counts = count_gt(table, classes, protocol, threads)
    lane_counts = gt_counts.repeat(thresholds, axis=1).astype(np.int64)
    rows, offsets = rows_by_class(table, classes, protocol, threads)
    shape = (classes, len(caps), protocol.lane_count, points)
    precision, recall = np.empty(shape), np.empty(shape[:3])
    scores = np.empty(shape if with_scores else (classes, 0, 0, 0))
    ap = np.empty((classes, protocol.lane_count))
    pred_counts = np.diff(offsets)
    # A large class would keep the others waiting, so it gets threads by its size. It is a batch of
    # its own.
    shares = np.minimum(-(-pred_counts * threads // max(len(rows), 1)), pred_counts // _BUDGET)

    def trace(group: tuple[int, int]) -> None:
        part, bounds = slice(*group), offsets[group[0] : group[1] + 1]
        ranked, bounds = rows[bounds[0] : bounds[-1]], bounds - bounds[0]
        if (share := int(shares[part].max(initial=1))) > 1:
            sort_in_bands(ranked, table.score, share)
        else:
            sort_within(ranked, bounds, score=table.score)
        rankings = (
            RankedHits(bounds, ranked, table.score, table.rank, hit, ignored)
            for hit, ignored in zip(table.hit, table.ignored, strict=True)
        )
        out = precision[part], recall[part], scores[part], ap[part]
        trace_classes(rankings, lane_counts[part], caps, protocol, *out, share)

    def ranked_hits(label: int, lane: int) -> tuple[Array, Array]:
        own, (word, bit) = rows[offsets[label] : offsets[label + 1]], divmod(lane, 64)
        if (ignored := table.ignored[word].take(own) >> bit & 1).any():
            own = own[ignored == 0]
        return table.score.take(own), table.hit[word].take(own) >> bit & 1 == 1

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
    threads: int = 1,
) -> None:
    """Fill in the curves of some classes, from their ranking in each word of lanes.

    `gt_counts` and `ap` are (class, lane). `ap` is left alone if AP is the mean of `precision`.
    Several `threads` are for a lone class.
    """
    _, of_steps, of_samples = protocol.interpolation
    points = np.array(protocol.recall_points)
    sampled = np.nextafter(points, np.inf) if of_samples else points
    final = np.empty(recall.shape if of_samples else (0,) * 3)
    lanes = np.arange(gt_counts.shape[1], dtype=np.int64)
    for word, ranking in enumerate(rankings):
        if word == 0:
            steps = np.zeros((len(lanes), ranking.offsets[-1] if of_steps else 0))
            out = Curves(precision, recall, scores, steps, final)
        given = gt_counts, lanes[64 * word :][:64], caps, sampled, protocol.epsilon
        _trace_word(ranking, *given, out, threads)
    if of_samples:
        ap[:] = of_samples(precision, recall, final, points)[:, -1]
    if of_steps:
        for label, bounds in enumerate(pairwise(ranking.offsets)):
            for lane, count in enumerate(gt_counts[label].tolist()):
                ap[label, lane] = of_steps(steps[lane, slice(*bounds)], count) if count else np.nan


def _trace_word(
    ranking: RankedHits,
    gt_counts: Array,
    lanes: Array,
    caps: Array,
    points: Array,
    epsilon: float,
    out: Curves,
    threads: int,
) -> None:
    """Threads each lay out a stretch of a lone class, and then each follow some of the lanes."""
    most = int(np.diff(ranking.offsets).max(initial=0))
    bits, is_shared = room_for_bits(most, len(caps), len(lanes)), threads > 1

    def lay_out(columns: tuple[int, int]) -> None:
        lay_out_class(ranking, *columns, caps, CurveSpace.around(bits, 0))

    def trace(first: int) -> None:
        own, space = lanes[first::threads].copy(), CurveSpace.around(bits, len(points))
        trace_curves(ranking, gt_counts, own, caps, points, epsilon, is_shared, space, out)

    if is_shared:
        map_tasks(lay_out, even_ranges(-(-most // 64), threads, _FEWEST_COLUMNS), threads)
    map_tasks(trace, range(min(threads, len(lanes))), threads)
