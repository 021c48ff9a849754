"""One evaluation on the engine, and pycocotools' views of its match table."""

from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import thread_count
from cveval.compat.shared.params import categories_of, protocol_of
from cveval.detection.matching import MatchTable, lanes_of, match_detections
from cveval.detection.protocols import Protocol
from cveval.kernels.cells import Cells
from cveval.kernels.matching import mark_ignored
from cveval.old_pickles import Upgraded

# Up to this many predictions, `evalImgs` is likely to be read, and cheap to prepare for.
_SMALL = 1 << 15


class Run(Upgraded):
    """Columns, parameters and matches as they were at `evaluate`. Nothing here is ever edited.

    `oks_area` is the scale of OKS, where that is not the area that decides a range.
    """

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
        self.categories = categories_of(params)
        assert gt.ids is not None
        self.has_id_zero = bool((gt.ids == 0).any())
        self.table = self._match(self.has_id_zero or len(pred) < _SMALL)

    def covers(self, params: Any) -> bool:
        """Whether `params` asks for exactly what was run."""
        same_axes = list(params.imgIds) == self.params.imgIds
        same_axes &= categories_of(params) == self.categories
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

    def eval_imgs(self, lazy: bool = False) -> list[dict[str, Any] | None]:
        """One dict for each category, area range and image, in that order; None if it is empty."""
        from cveval.compat.shared.entries import CellMatches

        table = self.table if self.table.matched_gt is not None else self._match(with_gt=True)
        assert self.gt.ids is not None and self.pred.ids is not None
        ids = self.pred.ids[table.rows], self.gt.ids[table.gt_rows]
        return CellMatches.of(table, *ids, self.params, self.categories).entries(lazy)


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
