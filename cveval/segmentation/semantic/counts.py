"""Gathers the cells of many images in little memory, and decides nothing before the end."""

from itertools import product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import LABEL_PAIRS
from cveval.kernels.label_runs import BYTE_PAIRS
from cveval.kernels.label_sums import sum_by_class
from cveval.labels.cells import compact, merge_cells, sum_by_pair
from cveval.labels.decode import NO_LABEL
from cveval.labels.numbering import AS_STORED, LabelNumbering, candidates
from cveval.labels.settings import MaskSettings
from cveval.running.task import UnitInfo

# Cells wait until there are this many, since NumPy is slow on a few at a time.
_BATCH_CELLS = 1 << 12


class LabelCounts(NamedTuple):
    """All that the scores are computed from.

    `stored` is the pooled cells as they were counted. `cells` is those with both numberings
    applied, void ground truth included. `rows` has (image, label, hits, gt pixels, pred
    pixels) for each class of each image, in that order, without void. `group_rows` has the same
    for each region and then each category, with its index among those for a label.

    Only multi-label images have `plane_pixels`, the scored pixels of shape (images, classes).
    Their cells are of 0 and 1, over all planes.
    """

    images: list[UnitInfo]
    gt_numbering: LabelNumbering
    pred_numbering: LabelNumbering
    stored: Array
    cells: Array
    rows: Array
    group_rows: Array
    plane_pixels: Array | None = None
    pred_is_indices: bool = False


class LabelTally:
    """The pooled cells, and a row for each class of each image.

    The rows depend on the numbering of both sides, so they are kept for each pair of numberings
    that the values so far allow. Usually just one is left after the first images.
    """

    def __init__(self, settings: MaskSettings) -> None:
        self.settings = settings
        self.images: list[UnitInfo] = []
        # The pooled cells are the pixels of each pair of bytes, and the cells of wider labels.
        self._of_bytes, self._wider = np.zeros(BYTE_PAIRS, np.int64), np.empty((0, 3), np.int64)
        # These grow in place, where joining arrays at the end would take twice the memory.
        self.rows: dict[tuple[LabelNumbering, LabelNumbering], bytearray] = {
            numberings: bytearray()
            for numberings in product(candidates(settings, "gt"), candidates(settings, "pred"))
        }
        self.groups = [labels for _, labels in (*settings.regions, *settings.categories)]
        self.group_rows = {numberings: bytearray() for numberings in self.rows}
        self._void = NO_LABEL if settings.ignore_index is None else settings.ignore_index
        self._waiting: list[Array] = []
        self._waiting_cells = 0

    def add(self, image: UnitInfo, cells: Array) -> None:
        """Take in the cells of one more image."""
        self.images.append(image)
        self._waiting.append(cells)
        self._waiting_cells += len(cells)
        if self._waiting_cells >= max(_BATCH_CELLS, len(self._wider) // 2):
            self.flush()

    def flush(self) -> None:
        """Bring the pooled cells and `rows` up to date."""
        if not self._waiting:
            return
        numbers = np.arange(len(self.images) - len(self._waiting), len(self.images))
        image = np.repeat(numbers, [len(cells) for cells in self._waiting])
        cells = np.concatenate(self._waiting)
        if not (is_labelled := cells[:, 0] != NO_LABEL).all():
            image, cells = image[is_labelled], cells[is_labelled]
        gt, pred, pixels = cells.T.copy()
        if ((gt | pred) >> 8).any():
            self._wider = self._checked(merge_cells([self._wider, cells]))
        else:
            np.add.at(self._of_bytes, gt << 8 | pred, pixels)
        self._waiting, self._waiting_cells = [], 0
        for (of_gt, of_pred), rows in list(self.rows.items()):
            if of_gt.fits(gt) and of_pred.fits(pred):
                labels = of_gt.apply(gt), self._pred_labels(of_pred, pred)
                rows += self._class_rows(image, *labels, pixels).data
                if self.groups:
                    self.group_rows[of_gt, of_pred] += self._group_rows(image, *labels, pixels).data
            else:
                del self.rows[of_gt, of_pred], self.group_rows[of_gt, of_pred]

    def counts(self, pred_is_indices: bool = False) -> LabelCounts:
        """Settle the numbering of each side. No image can be added afterwards.

        `pred_is_indices` says that predictions are indices of scores, and so are classes.
        """
        self.flush()
        chosen = next(iter(self.rows))
        if self.settings.preset is not None:
            # Where the values fit two of a preset's numberings, the wrong one hardly hits.
            first = candidates(self.settings, "pred")[0]
            known = [pair for pair in self.rows if pred_is_indices and pair[1] == first]
            chosen = max(known or self.rows, key=self._agreement)
        of_gt, of_pred = chosen
        pairs = np.flatnonzero(self._of_bytes)
        stored = np.column_stack([*np.divmod(pairs, 256), self._of_bytes[pairs]])
        cells = stored = self._checked(
            merge_cells([stored, self._wider]) if len(self._wider) else stored
        )
        if chosen != (AS_STORED, AS_STORED) or len(self._wider):
            gt, pred, pixels = stored.T
            labels = of_gt.apply(gt), self._pred_labels(of_pred, pred)
            cells = merge_cells([np.column_stack([*labels, pixels])])
        counted = stored, cells, _as_rows(self.rows[chosen]), _as_rows(self.group_rows[chosen])
        return LabelCounts(list(self.images), *chosen, *counted, pred_is_indices=pred_is_indices)

    def _checked(self, pooled: Array) -> Array:
        if self.images:
            LABEL_PAIRS.check(len(pooled), f"The set of images up to {self.images[-1].name}")
        return pooled

    def _pred_labels(self, numbering: LabelNumbering, values: Array) -> Array:
        """A pixel with no prediction is void, or under a threshold, background."""
        void = self._void if self.settings.threshold is None else 0
        return np.where(values == NO_LABEL, void, numbering.apply(values))

    def _group_rows(self, image: Array, gt: Array, pred: Array, pixels: Array) -> Array:
        pixels, parts = pixels * (gt != self.settings.ignore_index), []
        for index, labels in enumerate(self.groups):
            in_gt, in_pred = np.isin(gt, labels), np.isin(pred, labels)
            amounts = (pixels * inside for inside in (in_gt & in_pred, in_gt, in_pred))
            rows = np.column_stack([image, np.full(len(image), index), *amounts])
            parts.append(rows[(in_gt | in_pred) & (pixels > 0)])
        return sum_by_pair(*np.concatenate(parts).T)

    def _agreement(self, numberings: tuple[LabelNumbering, LabelNumbering]) -> tuple[int, int]:
        """Greater for more hits, and then for fewer misses."""
        hits, pixels = _as_rows(self.rows[numberings])[:, 2:4].sum(0)
        return hits, -pixels

    def _class_rows(self, image: Array, gt: Array, pred: Array, pixels: Array) -> Array:
        labels, indices = compact(np.concatenate([gt, pred]))
        void = np.flatnonzero(labels == self._void).tolist() or [-1]
        sums, seen = np.zeros((len(labels), 3), np.int64), np.zeros(len(labels) // 64 + 1, np.int64)
        rows = np.empty((len(indices), 5), np.int64)
        count = sum_by_class(image, indices.reshape(2, -1), pixels, void[0], sums, seen, rows)
        rows = rows[:count]
        rows[:, 1] = labels[rows[:, 1]]
        return rows


def _as_rows(content: bytearray) -> Array:
    return np.frombuffer(content, np.int64).reshape(-1, 5)
