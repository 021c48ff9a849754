"""Matches predictions to ground truth, and leaves the table that every metric is read from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.arrays.grouping import batches, grouped, sort_within
from cveval.base.aliases import Array
from cveval.base.threads import stream_tasks
from cveval.detection.protocols import Protocol
from cveval.geometry.base import Similarity
from cveval.geometry.candidates import Local, candidates, of_matrices
from cveval.kernels.cells import Cells, Ranked, Sorted, find_cells
from cveval.kernels.matching import Candidates, Lanes, Outcomes, mark_ignored, match_candidates
from cveval.old_pickles import Upgraded

# A task's share of the work, in pairs of boxes.
_BUDGET = 1 << 20
# Where a geometry searches for its candidates, so many pairs cost what one does in a matrix.
_SEARCHED = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MatchTable(Upgraded):
    """What became of each scored prediction in each lane (see `Protocol.lane_count`).

    Predictions are sorted by image, class and rank, and ground truth by image and class. Lane l is
    bit l % 64 of word l // 64. A prediction whose rank is past the last cap hits nothing.
    """

    # For each prediction: its row in the `Annotations`, positions in the catalogs, and its rank.
    rows: Array
    image: Array
    label: Array
    score: Array
    rank: Array
    # (word, prediction) int64. A true positive is hit and not ignored; a false one is neither.
    hit: Array
    ignored: Array
    # The same for each ground-truth object, with the lanes in which it does not count.
    gt_rows: Array
    gt_image: Array
    gt_label: Array
    gt_ignored: Array
    # (prediction, lane) int32, on request: the position in `gt_rows` of what it hit, or -1.
    matched_gt: Array | None = None


def in_lane(words: Array, lane: int) -> Array:
    """One lane of `hit`, `ignored` or `gt_ignored`, as booleans."""
    return words[lane // 64] >> lane % 64 & 1 == 1


def as_words(flags: Array) -> Array:
    """Pack booleans of shape (lane, n) into words of shape (word, n)."""
    words = np.zeros((-(-len(flags) // 64), flags.shape[1]), np.int64)
    for lane, row in enumerate(flags):
        words[lane // 64] |= row.astype(np.int64) << lane % 64
    return words


@lru_cache(maxsize=32)
def lanes_of(protocol: Protocol) -> list[Lanes]:
    """The protocol's lanes, 64 to a word."""
    thresholds = protocol.least_similarities()
    rules = protocol.choice == "best_only", protocol.gt_ties == "first"
    ranges = np.array([bounds for _, *bounds in protocol.area_ranges], np.float64)
    area, threshold = np.divmod(np.arange(protocol.lane_count)[:, None], len(thresholds))
    of_threshold = as_words(threshold == np.arange(len(thresholds)))
    of_range = as_words(area == np.arange(len(ranges)))
    return [
        Lanes(thresholds, of_threshold[word], ranges, of_range[word], 64 * word, *rules)
        for word in range(len(of_range))
    ]


def match_detections(
    gt: Annotations,
    pred: Annotations,
    protocol: Protocol,
    threads: int = 1,
    *,
    with_gt: bool = False,
    similarity: Similarity | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> MatchTable:
    """Match two sides that share their catalogs. `with_gt` fills `matched_gt`."""
    matcher = _Matcher(gt, pred, protocol, similarity, with_gt, threads)
    searches = isinstance(matcher.similarity, Local) and matcher.similarity.search
    compared = matcher.gt_counts // _SEARCHED if searches else matcher.gt_counts
    costs = matcher.pred_counts * (compared + protocol.geometry.cost)
    report, ranges = progress or (lambda done, total: None), batches(costs, _BUDGET)
    stream_tasks(matcher.match_images, ranges, threads, lambda done: report(done, len(costs)))
    return matcher.table


class _Matcher:
    """Fills one table. Each range of images has its own stretch of it, so threads never meet."""

    def __init__(
        self,
        gt: Annotations,
        pred: Annotations,
        protocol: Protocol,
        similarity: Similarity | None,
        with_gt: bool,
        threads: int,
    ) -> None:
        self.gt, self.pred, self.protocol = gt, pred, protocol
        self.lanes = lanes_of(protocol)
        # A caller's own similarity may know whole cells only.
        self.in_pieces = similarity is None
        self.floor = float(self.lanes[0].thresholds.min())
        self.similarity = similarity or protocol.similarity(gt, pred, self.floor)
        self.has_groups = protocol.crowds == "groups" and bool(gt.crowd.any())
        crowd = np.zeros(len(gt), bool) if self.has_groups else gt.crowd
        self.never_counted = crowd | gt.flagged if protocol.ignores_flagged else crowd
        self.stays_free = self.never_counted if protocol.reuse_ignored else crowd
        self.outside = as_words(protocol.outside_levels(gt)) if protocol.selection.levels else None
        self.labels = gt.label, pred.label
        if protocol.class_agnostic:
            self.labels = np.zeros_like(gt.label), np.zeros_like(pred.label)

        images, words = len(gt.images), len(self.lanes)
        rows, self.offsets = grouped(pred.image, images, pred.label, threads=threads)
        gt_rows, self.gt_offsets = grouped(gt.image, images, gt.label, threads=threads)
        self.pred_counts = self.offsets[1:] - self.offsets[:-1]
        self.gt_counts = self.gt_offsets[1:] - self.gt_offsets[:-1]
        positions = np.arange(images, dtype=np.int32)
        self.table = MatchTable(
            rows=rows,
            image=positions.repeat(self.pred_counts),
            label=np.empty(len(rows), np.int32),
            score=np.empty(len(rows)),
            rank=np.empty(len(rows), np.int32),
            hit=np.zeros((words, len(rows)), np.int64),
            ignored=np.empty((words, len(rows)), np.int64),
            gt_rows=gt_rows,
            gt_image=positions.repeat(self.gt_counts),
            gt_label=np.empty(len(gt_rows), np.int32),
            gt_ignored=np.empty((words, len(gt_rows)), np.int64),
            matched_gt=np.full((len(rows), protocol.lane_count), -1, np.int32) if with_gt else None,
        )
        # In the order of the table: whether an object is never used up, and where it has been.
        self.reusable = np.empty(len(gt_rows), bool)
        self.taken = np.zeros((words, len(gt_rows)), np.int64)

    def match_images(self, images: tuple[int, int]) -> int:
        """Match a range of images, and give its end."""
        table, pred, (first, stop) = self.table, self.pred, images
        offsets, gt_offsets = self.offsets[first : stop + 1], self.gt_offsets[first : stop + 1]
        pred_part, gt_part = slice(offsets[0], offsets[-1]), slice(gt_offsets[0], gt_offsets[-1])
        cells = self._cells(offsets, gt_offsets)
        rows, gt_rows = table.rows[pred_part], table.gt_rows[gt_part]
        for word, lanes in enumerate(self.lanes):
            ignored, gt_ignored = table.ignored[word], table.gt_ignored[word]
            mark_ignored(rows, pred.area, pred.flagged, lanes, ignored[pred_part])
            mark_ignored(gt_rows, self.gt.area, self.never_counted, lanes, gt_ignored[gt_part])
        if self.outside is not None:
            table.gt_ignored[:, gt_part] |= self.outside[:, gt_rows]
        self.reusable[gt_part] = self.stays_free.take(gt_rows)
        if self.in_pieces:
            for pairs in candidates(self.similarity, cells, self.floor):
                self._match(pairs)
        else:
            self._match(of_matrices(self.similarity, cells, self.floor))
        return stop

    def _match(self, pairs: Candidates) -> None:
        table = self.table
        if self.has_groups:
            from cveval.kernels.groups import match_groups

            is_group = self.gt.crowd[table.gt_rows[pairs.gt]]
            pairs, groups = pairs.take(~is_group), pairs.take(is_group)
        matched_gt = np.empty((0, 0), np.int32) if table.matched_gt is None else table.matched_gt
        for word, lanes in enumerate(self.lanes):
            gt_ignored, taken = table.gt_ignored[word], self.taken[word]
            out = Outcomes(table.hit[word], table.ignored[word], matched_gt)
            match_candidates(pairs, lanes, gt_ignored, self.reusable, taken, out)
            if self.has_groups:
                match_groups(groups, lanes, gt_ignored, table.score, taken, out)

    def _cells(self, offsets: Array, gt_offsets: Array) -> Cells:
        table, pred = self.table, self.pred
        assert pred.score is not None
        sort_within(table.gt_rows, gt_offsets, label=self.gt.label)
        if self.protocol.class_agnostic:
            # COCO pools an image class by class, which decides the order of equal scores.
            sort_within(table.rows, offsets, label=pred.label)
            sort_within(table.rows, offsets, score=pred.score)
        else:
            sort_within(table.rows, offsets, score=pred.score, label=pred.label)
        spans = np.empty((gt_offsets[-1] - gt_offsets[0] + 1, 5), np.int64)
        count = find_cells(
            Ranked(table.rows, offsets, self.labels[1]),
            Ranked(table.gt_rows, gt_offsets, self.labels[0]),
            pred.score,
            self.protocol.max_dets[-1],
            Sorted(table.score, table.label, table.rank, table.gt_label),
            spans,
        )
        return Cells(spans[:count], table.rows, table.gt_rows)
