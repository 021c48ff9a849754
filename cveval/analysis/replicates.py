"""The scores of a data set in which image i is there `weights[i]` times.

Matching is by image, so the copies of an image need no matching of their own. Detections are
ranked once, and each replicate repeats those rows and traces them with the engine's own kernel.
"""

import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.detection.accumulation import INTERPOLATIONS, Accumulated, rows_by_class, trace_classes
from cveval.detection.matching import MatchTable, as_words, in_lane
from cveval.detection.protocols import Protocol
from cveval.detection.result import DetectionResult
from cveval.detection.summaries import class_scores, summarize
from cveval.errors import InputError
from cveval.grouping import batches, sort_within
from cveval.kernels.curves import Ranking
from cveval.kernels.repeats import HitRows, repeat_rows
from cveval.result import Result
from cveval.segmentation.result import MaskResult

# The summary, and each metric of the class table as an array over the classes.
Scores: TypeAlias = tuple[dict[str, float], dict[str, Array]]
# From int32 weights. It is called from several threads at once.
Replicate: TypeAlias = Callable[[Array], Scores]

# Classes are repeated and traced about so many rows at a time.
_ROWS_IN_CACHE = 1 << 16
_ONE_CAP, _NO_SCORES, _NO_CURVES = np.ones(1, np.int64), np.empty(0), np.empty((0, 0, 0, 0))


def replicator(result: Result) -> tuple[Replicate, int]:
    """How to score a result's images with weights, and the number of those images."""
    if isinstance(result, DetectionResult):
        return _Detections(result), result.settings["image_count"]
    if isinstance(result, MaskResult):
        return result._rescore, len(result.images)
    raise InputError(
        "Resampling needs the result of scoring detections or semantic masks, and this is "
        f"{type(result).__name__}."
    )


class _RankedRows:
    """The ranked rows that a curve depends on, laid out to be repeated."""

    def __init__(self, table: MatchTable, classes: int, protocol: Protocol) -> None:
        rows, offsets = rows_by_class(table, classes, protocol)
        sort_within(rows, offsets, score=table.score)
        is_hit = np.bitwise_or.reduce(table.hit & ~table.ignored)[rows] != 0
        # What scores less than every hit of its class changes nothing.
        label, score, lowest_hit = table.label[rows], table.score[rows], np.full(classes, np.inf)
        np.minimum.at(lowest_hit, label[is_hit], score[is_hit])
        kept = score >= lowest_hit[label]
        rows, label, score = rows[kept], label[kept], score[kept]
        self.image = table.image[rows]
        self.offsets = np.searchsorted(label, np.arange(classes + 1)).astype(np.int64)
        self.hit, self.ignored = (words.take(rows, axis=1) for words in (table.hit, table.ignored))
        is_first = np.ones(len(rows), bool)
        is_first[1:] = np.any([key[1:] != key[:-1] for key in (label, score, self.image)], axis=0)
        self.run = np.ones(len(rows), np.int32)
        self.run[is_first] = np.diff(np.flatnonzero(is_first), append=len(rows))

    def repeated(self, part: slice, word: int, weights: Array, scratch: "_Scratch") -> Ranking:
        """The rows of some classes, in the thread's own arrays."""
        offsets = self.offsets[part.start : part.stop + 1]
        rows = HitRows(offsets, self.hit[word], self.ignored[word])
        while True:
            out = HitRows(np.empty_like(offsets), scratch.hit, scratch.ignored)
            if repeat_rows(rows, self.image, self.run, weights, out) >= 0:
                return Ranking(out.offsets, _NO_SCORES, scratch.rank, out.hit, out.ignored)
            scratch.make_room(2 * len(scratch.rank))


class _Scratch(threading.local):
    """Arrays that each thread keeps, since fresh memory costs more than filling it."""

    def __init__(self, curves: tuple[int, ...]) -> None:
        self.precision = np.empty(curves)
        self.make_room(1 << 10)

    def make_room(self, rows: int) -> None:
        self.hit, self.ignored = np.empty((2, rows), np.int64)
        # Every row is within the cap already, so each may have rank 0 under a cap of 1.
        self.rank = np.zeros(rows, np.int32)


class _WeightedCounts:
    """Counts rows by class and lane, each as often as its image is there."""

    def __init__(self, image: Array, label: Array, lanes: Array, classes: int) -> None:
        """`lanes` is booleans of shape (lane, row). Few of its columns differ."""
        keys = np.ascontiguousarray(np.vstack([label, as_words(lanes)]).T)
        whole = keys.view(f"V{keys.itemsize * keys.shape[1]}")[:, 0]
        _, first, self.kind = np.unique(whole, return_index=True, return_inverse=True)
        self.image, self.shape = image.astype(np.intp), (classes, len(lanes))
        lane, self.member = np.nonzero(lanes[:, first])
        self.cell = label[first][self.member] * len(lanes) + lane

    def __call__(self, copies: Array) -> Array:
        of_kind = np.bincount(self.kind, copies.take(self.image))
        sums = np.bincount(self.cell, of_kind.take(self.member), self.shape[0] * self.shape[1])
        return sums.reshape(self.shape)


class _Detections:
    def __init__(self, result: DetectionResult) -> None:
        table, self.catalog = result._evidence.table, result._evidence.classes
        self.protocol = protocol = result._evidence.protocol
        classes, thresholds = len(result.per_class), len(protocol.iou_thresholds)
        self.shape = classes, len(protocol.area_ranges), thresholds
        self.points, self.ranked = (
            np.array(protocol.recall_points),
            _RankedRows(table, classes, protocol),
        )
        self.scratch = _Scratch((classes, 1, protocol.lane_count, len(self.points)))
        self.parts = [
            slice(*part) for part in batches(np.diff(self.ranked.offsets), _ROWS_IN_CACHE)
        ]

        lanes = range(0, protocol.lane_count, thresholds)
        counted = np.array([~in_lane(table.gt_ignored, lane) for lane in lanes])
        self.gt_counts = _WeightedCounts(table.gt_image, table.gt_label, counted, classes)
        # Of the lower caps, the summary reads only the recall in the first area range.
        scored = table.hit & ~table.ignored
        hits = np.array([in_lane(scored, lane) for lane in range(thresholds)])
        capped = (hits.any(axis=0) & (table.rank < cap) for cap in protocol.max_dets[:-1])
        self.hits = [
            _WeightedCounts(table.image[k], table.label[k], hits[:, k], classes) for k in capped
        ]

    def __call__(self, weights: Array) -> Scores:
        copies = weights.astype(np.float64)
        gt_counts = self.gt_counts(copies)
        precision, last_recall, ap = self._trace(weights, gt_counts.astype(np.int64))
        recall = np.full((len(self.hits) + 1, *self.shape), np.nan)
        recall[-1] = last_recall.reshape(self.shape)
        for cap, hits in enumerate(self.hits):
            np.divide(
                hits(copies), gt_counts[:, :1], out=recall[cap, :, 0], where=gt_counts[:, :1] > 0
            )
        curves = Accumulated(
            precision=precision.reshape(*self.shape, len(self.points), 1).transpose(2, 3, 0, 1, 4),
            recall=recall.transpose(3, 1, 2, 0),
            gt_counts=gt_counts,
            pred_counts=np.empty(0),
            scores=None,
            ap=ap.transpose(2, 0, 1) if INTERPOLATIONS[self.protocol.interpolation] else None,
        )
        return summarize(curves, self.catalog, self.protocol), class_scores(curves, self.protocol)

    def _trace(self, weights: Array, gt_counts: Array) -> tuple[Array, Array, Array]:
        """By class and lane, under the last cap: the curves, the recall and any AP."""
        protocol, scratch, lanes = self.protocol, self.scratch, self.protocol.lane_count
        gt_counts = gt_counts.repeat(self.shape[2], axis=1)
        recall, area = np.empty((len(gt_counts), 1, lanes)), np.empty(gt_counts.shape)
        for part in self.parts:
            words = range(len(self.ranked.hit))
            rankings = (self.ranked.repeated(part, word, weights, scratch) for word in words)
            out = scratch.precision[part], recall[part], _NO_CURVES, area[part]
            trace_classes(rankings, gt_counts[part], _ONE_CAP, protocol, *out)
        return scratch.precision, recall, area.reshape(self.shape)
