"""The scores of some of a result's images.

Matching is by image, so those need no matching of their own. Predictions are ranked once, and each
replicate traces the rows of its images with the engine's own kernel.
"""

import threading
from functools import cached_property

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.arrays.grouping import sort_within
from cveval.base.aliases import Array
from cveval.detection.accumulation import accumulate, rows_by_class, trace_classes
from cveval.detection.curves import Accumulated
from cveval.detection.evidence import Evidence
from cveval.detection.matching import MatchTable, as_words, in_lane
from cveval.detection.merging import take_images
from cveval.detection.protocols import Protocol
from cveval.detection.scores import narrowed, spread
from cveval.kernels.curves import RankedHits
from cveval.results.result import Rescored

_ONE_CAP, _NO_SCORES, _NO_CURVES = np.ones(1, np.int64), np.empty(0), np.empty((0, 0, 0, 0))


class ImageRescorer:
    """Scores some images, in the classes that have ground truth, since no other has a score."""

    def __init__(self, evidence: Evidence, images: int) -> None:
        self.table, self.catalog = evidence.table, evidence.classes
        self.protocol, self.images = evidence.protocol, images
        self.classes = 1 if self.protocol.class_agnostic else len(self.catalog)

    def __call__(self, chosen: Array) -> Rescored:
        # Ranking all predictions once pays only for large sets of images.
        if 5 * len(chosen) >= self.images and not self.protocol.summary.reads_ranking:
            kept, trace = self._ranked
            summary, columns = trace(np.bincount(chosen, minlength=self.images))
        else:
            kept, table, catalog = self._with_gt(take_images(self.table, chosen))
            curves = accumulate(table, len(kept), self.protocol)
            summary, columns = self.protocol.summarize(curves, catalog, len(chosen))
        return summary, {key: spread(values, kept, self.classes) for key, values in columns.items()}

    @cached_property
    def _ranked(self) -> "tuple[Array, _Detections]":
        kept, table, catalog = self._with_gt(self.table)
        return kept, _Detections(table, len(kept), catalog, self.protocol)

    def _with_gt(self, table: MatchTable) -> tuple[Array, MatchTable, Catalog]:
        kept = np.unique(table.gt_label)
        if not len(kept):
            kept = np.arange(min(1, self.classes))
        if len(kept) == self.classes:
            return kept, table, self.catalog
        return kept, narrowed(table, kept, self.classes), self.catalog.take(kept)


class _RankedRows:
    """The ranked rows that a curve depends on."""

    def __init__(self, table: MatchTable, classes: int, protocol: Protocol) -> None:
        rows, offsets = rows_by_class(table, classes, protocol)
        sort_within(rows, offsets, score=table.score)
        is_hit = np.bitwise_or.reduce(table.hit & ~table.ignored)[rows] != 0
        # What scores less than every true positive of its class changes nothing.
        label, score, lowest_hit = table.label[rows], table.score[rows], np.full(classes, np.inf)
        np.minimum.at(lowest_hit, label[is_hit], score[is_hit])
        rows = rows[score >= lowest_hit[label]]
        self.image = table.image[rows].astype(np.intp)
        self.offsets = np.searchsorted(table.label[rows], np.arange(classes + 1))
        self.hit, self.ignored = (words.take(rows, axis=1) for words in (table.hit, table.ignored))
        # Every row is within the cap already, so each may have rank 0 under a cap of 1.
        self.rank = np.zeros(len(rows), np.int32)

    def of_images(self, chosen: Array) -> list[RankedHits]:
        """For each word of lanes."""
        rows = np.flatnonzero(chosen.take(self.image)).astype(np.int32)
        offsets = np.searchsorted(rows, self.offsets.astype(np.int32)).astype(np.int64)
        return [
            RankedHits(offsets, rows, _NO_SCORES, self.rank, hit, ignored)
            for hit, ignored in zip(self.hit, self.ignored, strict=True)
        ]


class _ThreadCurves(threading.local):
    """An array that each thread keeps, since fresh memory costs more than filling it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.precision = np.empty(shape)


class _WeightedCounts:
    """Counts rows by class and lane, if their image is there."""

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
    def __init__(
        self, table: MatchTable, classes: int, catalog: Catalog, protocol: Protocol
    ) -> None:
        self.catalog, self.protocol, thresholds = catalog, protocol, len(protocol.iou_thresholds)
        self.shape = classes, len(protocol.area_ranges), thresholds
        self.points, self.ranked = (
            np.array(protocol.recall_points),
            _RankedRows(table, classes, protocol),
        )
        self.scratch = _ThreadCurves((classes, 1, protocol.lane_count, len(self.points)))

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

    def __call__(self, weights: Array) -> Rescored:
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
            axes=self.protocol.axes,
            precision=precision.reshape(*self.shape, len(self.points), 1).transpose(2, 3, 0, 1, 4),
            recall=recall.transpose(3, 1, 2, 0),
            gt_counts=gt_counts,
            pred_counts=np.empty(0),
            scores=None,
            ap=None if self.protocol.interpolation.is_mean else ap.transpose(2, 0, 1),
        )
        return self.protocol.summarize(curves, self.catalog, int(weights.sum()))

    def _trace(self, weights: Array, gt_counts: Array) -> tuple[Array, Array, Array]:
        """By class and lane, under the last cap: the curves, the recall and any AP."""
        gt_counts, precision = gt_counts.repeat(self.shape[2], axis=1), self.scratch.precision
        recall, area = np.empty(precision.shape[:3]), np.empty(gt_counts.shape)
        out = precision, recall, _NO_CURVES, area
        trace_classes(self.ranked.of_images(weights > 0), gt_counts, _ONE_CAP, self.protocol, *out)
        return precision, recall, area.reshape(self.shape)
