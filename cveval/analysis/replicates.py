"""The scores of a data set in which image i is there `weights[i]` times.

Matching is by image, so the copies of an image need no matching of their own. Detections are
ranked once, and each replicate repeats those rows and traces them with the engine's own kernel.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cveval.aliases import Array
from cveval.detection.accumulation import Accumulated, area_under_envelope, rows_by_class
from cveval.detection.grouping import sort_within
from cveval.detection.matching import MatchTable, in_lane
from cveval.detection.result import DetectionResult, class_scores, summarize
from cveval.errors import InputError
from cveval.kernels.curves import SPACE_SHAPE, Curves, Ranking, trace_curves
from cveval.kernels.repeats import SPARE, Rows, repeat_rows
from cveval.result import Result
from cveval.segmentation.result import MaskResult
from cveval.segmentation.scores import pooled_summary, region_metrics

# The summary, and each metric of the class table as an array over the classes.
Scores: TypeAlias = tuple[dict[str, float], dict[str, Array]]
# From int32 weights. It is called from several threads at once.
Replicate: TypeAlias = Callable[[Array], Scores]


def replicator(result: Result) -> tuple[Replicate, int]:
    """How to score a result's images with weights, and the number of those images."""
    if isinstance(result, DetectionResult):
        return _Detections(result), result.settings["image_count"]
    if isinstance(result, MaskResult):
        return _masks(result), len(result.images)
    raise InputError(
        "Resampling needs the result of scoring detections or semantic masks, and this is "
        f"{type(result).__name__}."
    )


def _masks(result: MaskResult) -> Replicate:
    image, place, *columns = np.ascontiguousarray(result.image_counts.T)

    def replicate(weights: Array) -> Scores:
        copies = weights.take(image)
        sums = (np.bincount(place, copies * column, len(result.labels)) for column in columns)
        hits, gt, pred = (pixels.astype(np.int64) for pixels in sums)
        return pooled_summary(hits, gt, pred), region_metrics(hits, gt, pred)

    return replicate


class _Ranked:
    """Some of a table's ranked rows, laid out to be repeated."""

    def __init__(self, table: MatchTable, rows: Array, classes: int) -> None:
        label, score, self.image = table.label[rows], table.score[rows], table.image[rows]
        self.offsets = np.searchsorted(label, np.arange(classes + 1)).astype(np.int64)
        self.hit, self.ignored = (words.take(rows, axis=1) for words in (table.hit, table.ignored))
        is_first = np.ones(len(rows), bool)
        is_first[1:] = np.any([key[1:] != key[:-1] for key in (label, score, self.image)], axis=0)
        self.run = np.ones(len(rows), np.int32)
        self.run[is_first] = np.diff(np.flatnonzero(is_first), append=len(rows))
        self.of_image = np.bincount(self.image)

    def repeated(self, word: int, weights: Array, scratch: Any) -> Ranking:
        """In arrays that the thread keeps, since fresh memory costs more than filling it."""
        total = int(self.of_image @ weights[: len(self.of_image)])
        if len(getattr(scratch, "rank", ())) < total + SPARE:
            room = total + total // 8 + SPARE
            scratch.words, scratch.rank = np.empty((2, room), np.int64), np.zeros(room, np.int32)
        out = Rows(np.empty_like(self.offsets), *scratch.words)
        rows = Rows(self.offsets, self.hit[word], self.ignored[word])
        written = repeat_rows(rows, self.image, self.run, weights, out)
        assert written == total
        return Ranking(out.offsets, np.empty(0), scratch.rank, out.hit, out.ignored)


class _Detections:
    def __init__(self, result: DetectionResult) -> None:
        table, self.catalog = result._evidence.table, result._evidence.classes
        self.protocol = protocol = result._evidence.protocol
        self.classes = classes = len(result.per_class)
        self.shape = areas, thresholds = len(protocol.area_ranges), len(protocol.iou_thresholds)
        self.points, self.scratch = np.array(protocol.recall_points), threading.local()

        rows, offsets = rows_by_class(table, classes, protocol)
        sort_within(rows, offsets, score=table.score)
        is_hit = np.bitwise_or.reduce(table.hit & ~table.ignored)[rows] != 0
        # No curve depends on what scores less than every hit of its class.
        label, score, lowest_hit = table.label[rows], table.score[rows], np.full(classes, np.inf)
        np.minimum.at(lowest_hit, label[is_hit], score[is_hit])
        self.ranked = _Ranked(table, rows[score >= lowest_hit[label]], classes)
        # The lower caps give only recall, which depends on the hits alone.
        hits = rows[is_hit]
        caps = protocol.max_dets[:-1]
        self.capped = [_Ranked(table, hits[table.rank[hits] < cap], classes) for cap in caps]

        counted = [~in_lane(table.gt_ignored, area * thresholds) for area in range(areas)]
        area, truth = np.nonzero(counted)
        self.truth_image = table.gt_image[truth].astype(np.intp)
        self.truth_group = table.gt_label[truth] * areas + area

    def __call__(self, weights: Array) -> Scores:
        classes, (areas, thresholds) = self.classes, self.shape
        truths = np.bincount(self.truth_group, weights.take(self.truth_image), classes * areas)
        truths = truths.astype(np.int64).reshape(classes, areas)
        lane_truths = truths.repeat(thresholds, axis=1)
        # Of the lower caps, the summary reads the first area range only.
        recall = np.full((len(self.capped) + 1, classes, areas * thresholds), np.nan)
        for cap, hits in enumerate(self.capped):
            counts = np.ascontiguousarray(lane_truths[:, :thresholds])
            recall[cap, :, :thresholds] = self._trace(hits, weights, counts, self.points[:0])[1]
        precision, recall[-1], exact = self._trace(self.ranked, weights, lane_truths, self.points)
        by_lane = (classes, areas, thresholds)
        curves = Accumulated(
            precision=precision.reshape(*by_lane, len(self.points), 1).transpose(2, 3, 0, 1, 4),
            recall=recall.reshape(len(recall), *by_lane).transpose(3, 1, 2, 0),
            truths=truths,
            detections=np.empty(0),
            scores=None,
            exact_area=None if exact is None else exact.reshape(by_lane).transpose(2, 0, 1),
        )
        return summarize(curves, self.catalog, self.protocol), class_scores(curves, self.protocol)

    def _trace(
        self, ranked: _Ranked, weights: Array, truths: Array, points: Array
    ) -> tuple[Array, Array, Array | None]:
        """By class and lane: the curves, the recall, and the exact area if that is the AP."""
        classes, lanes = truths.shape
        exact = self.protocol.exact_area and len(points) > 0
        precision = np.empty((classes, 1, lanes, len(points)))
        recall, steps = np.empty((classes, 1, lanes)), np.empty((lanes, 0))
        # Every row is within the cap already, and has been given rank 0.
        cap, space = np.ones(1, np.int64), np.empty(SPACE_SHAPE, np.int64)
        for word, first in enumerate(range(0, lanes, 64)):
            ranking = ranked.repeated(word, weights, self.scratch)
            if exact and not word:
                steps = np.zeros((lanes, ranking.offsets[-1]))
            out = Curves(precision, recall, np.empty((classes, 0, 0, 0)), steps)
            trace_curves(ranking, truths, first, cap, points, self.protocol.epsilon, space, out)
        if not exact:
            return precision, recall[:, 0], None
        areas, bounds = np.empty(truths.shape), ranking.offsets
        for label, lane in np.ndindex(truths.shape):
            own = steps[lane, bounds[label] : bounds[label + 1]]
            areas[label, lane] = area_under_envelope(own, int(truths[label, lane]))
        return precision, recall[:, 0], areas
