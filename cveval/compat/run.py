"""One evaluation on the engine, and pycocotools' views of its match table."""

from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import thread_count
from cveval.compat.params import protocol_of
from cveval.detection.matching import MatchTable, in_lane, lanes_of, match_detections
from cveval.detection.protocols import Protocol
from cveval.kernels.cells import Cells
from cveval.kernels.matching import mark_ignored

# Up to this many predictions, `evalImgs` is likely to be read, and cheap to prepare for.
_SMALL = 1 << 15
_ALL = slice(None)


class Run:
    """Columns, parameters and matches as they were at `evaluate`. Nothing here is ever edited."""

    # The scale of OKS, where that is not the area that decides a range. Older pickles lack it.
    oks_area: Array | None = None

    def __init__(
        self,
        gt: Annotations,
        pred: Annotations,
        params: Any,
        protocol: Protocol | None = None,
        oks_area: Array | None = None,
    ) -> None:
        self.gt, self.pred, self.params, self.oks_area = gt, pred, params, oks_area
        self.protocol = protocol or protocol_of(params)
        self.categories = list(params.catIds) if params.useCats else [-1]
        assert gt.ids is not None
        self.has_id_zero = bool((gt.ids == 0).any())
        self.table = self._match(self.has_id_zero or len(pred) < _SMALL)

    def covers(self, params: Any) -> bool:
        """Whether `params` asks for exactly what was run."""
        categories = list(params.catIds) if params.useCats else [-1]
        same_axes = list(params.imgIds) == self.params.imgIds and categories == self.categories
        rising = tuple(params.recThrs) == self.protocol.recall_points
        return same_axes and rising and protocol_of(params) == protocol_of(self.params)

    def _scaled(self) -> Annotations:
        return self.gt if self.oks_area is None else replace(self.gt, area=self.oks_area)

    def _match(self, with_gt: bool) -> MatchTable:
        gt, pred, protocol = self.gt, self.pred, self.protocol
        own = None if self.oks_area is None else protocol.similarity(self._scaled(), pred)
        threads = thread_count(None)
        table = match_detections(gt, pred, protocol, threads, with_gt=with_gt, similarity=own)
        if self.has_id_zero:
            self._forget_hits_on_zero(table)
        return table

    def _forget_hits_on_zero(self, table: MatchTable) -> None:
        """pycocotools stores a match as the annotation's id, so it reads one with id 0 as none."""
        assert table.matched_gt is not None and self.gt.ids is not None
        zeros = np.flatnonzero(self.gt.ids[table.gt_rows] == 0)
        rows, lanes = np.nonzero(np.isin(table.matched_gt, zeros))
        for word, word_lanes in enumerate(lanes_of(self.protocol)):
            in_word = lanes // 64 == word
            bits, outside = np.int64(1) << lanes[in_word] % 64, np.empty(in_word.sum(), np.int64)
            pred = self.pred
            mark_ignored(table.rows[rows[in_word]], pred.area, pred.flagged, word_lanes, outside)
            np.bitwise_and.at(table.hit[word], rows[in_word], ~bits)
            np.bitwise_or.at(table.ignored[word], rows[in_word], bits & outside)

    @collector_paused()
    def ious(self) -> dict[tuple[Any, Any], Any]:
        """The similarity matrix of every cell, or [] where a side is empty."""
        images, categories = self.params.imgIds, self.categories
        ious: dict[Any, Any] = {(image, label): [] for image in images for label in categories}
        for image, label, matrix in cell_matrices(self._scaled(), self.pred, self.protocol):
            ious[images[image], categories[label]] = matrix
        return ious

    @collector_paused()
    def eval_imgs(self) -> list[dict[str, Any] | None]:
        """One dict for each category, area range and image, in that order; None if it is empty."""
        table = self.table if self.table.matched_gt is not None else self._match(with_gt=True)
        assert (
            table.matched_gt is not None and self.gt.ids is not None and self.pred.ids is not None
        )
        params, cap = self.params, self.params.maxDets[-1]
        images, areas, thresholds = len(params.imgIds), len(params.areaRng), len(params.iouThrs)
        kept = np.flatnonzero(table.rank < cap)
        keys = table.image[kept].astype(np.int64) * len(self.categories) + table.label[kept]
        gt_keys = table.gt_image.astype(np.int64) * len(self.categories) + table.gt_label
        cells = np.union1d(keys, gt_keys)
        ends = [
            np.searchsorted(k, cells, side) for k in (keys, gt_keys) for side in ("left", "right")
        ]
        # All that the area ranges have in common is looked up once.
        spans = [
            (
                label * areas * images + image,
                params.imgIds[image],
                self.categories[label],
                (preds := slice(start, stop)),
                (_ALL, preds),
                slice(first, last) if last > first else None,
            )
            for image, label, start, stop, first, last in zip(
                *(x.tolist() for x in (*divmod(cells, len(self.categories)), *ends)), strict=True
            )
        ]
        dt_ids, gt_ids = self.pred.ids[table.rows[kept]], self.gt.ids[table.gt_rows]
        dt_id_list, scores = dt_ids.tolist(), table.score[kept].tolist()

        out: list[dict[str, Any] | None] = [None] * (len(self.categories) * areas * images)
        for area, area_range in enumerate(params.areaRng):
            lanes = range(area * thresholds, (area + 1) * thresholds)
            taken = np.ascontiguousarray(table.matched_gt[kept, lanes.start : lanes.stop].T)
            dt_matches = np.append(gt_ids, 0).astype(np.float64)[taken]
            dt_ignore = np.array([in_lane(table.ignored, lane)[kept] for lane in lanes])
            # Of the predictions that share a crowd, the last is the one remembered.
            last, (level, hit) = np.full((thresholds, len(gt_ids)), -1), np.nonzero(taken >= 0)
            np.maximum.at(last, (level, taken[level, hit]), hit)
            gt_ignore = in_lane(table.gt_ignored, lanes.start)
            order = np.lexsort((gt_ignore, gt_keys))
            gt_matches = np.append(dt_ids, 0).astype(np.float64)[last[:, order]]
            gt_id_list, gt_ignore = gt_ids[order].tolist(), gt_ignore[order].astype(int)
            # Most cells have no ground truth, and empty arrays can be shared.
            no_matches, no_flags = np.zeros((thresholds, 0)), np.zeros(0)
            for place, image_id, category_id, preds, columns, gts in spans:
                out[place + area * images] = {
                    "image_id": image_id,
                    "category_id": category_id,
                    "aRng": area_range,
                    "maxDet": cap,
                    "dtIds": dt_id_list[preds],
                    "gtIds": gt_id_list[gts] if gts else [],
                    "dtMatches": dt_matches[columns],
                    "gtMatches": gt_matches[:, gts] if gts else no_matches,
                    "dtScores": scores[preds],
                    "gtIgnore": gt_ignore[gts] if gts else no_flags,
                    "dtIgnore": dt_ignore[columns],
                }
        return out


def cell_matrices(
    gt: Annotations, pred: Annotations, protocol: Protocol
) -> list[tuple[int, int, Array]]:
    """The image, the class and the similarities of each cell that has objects on both sides."""
    exact, matrices = protocol.similarity(gt, pred), []

    def keep(cells: Cells, out: Array) -> None:
        exact(cells, out)
        for first, count, _, gts, start in cells.spans.tolist():
            matrices.append((first, out[start : start + count * gts].reshape(count, gts).copy()))

    table = match_detections(gt, pred, protocol, similarity=keep)
    return [(int(table.image[row]), int(table.label[row]), matrix) for row, matrix in matrices]
