"""Matches the objects of one pair of label images."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.arrays.assignment import heaviest_matching
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.labels.cells import count_cells, merge_cells
from cveval.labels.counting import count_pair
from cveval.labels.decode import NO_LABEL
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings


class ObjectMatches(NamedTuple):
    """One image's (TP, FP, FN, summed IoU) at each threshold, and each side's largest values.

    `dice` is the summed Dice of the matches at each threshold. `aggregated` is the intersection
    and the union of the aggregated Jaccard index. Both are NaN in state that was saved without.
    """

    counts: Array
    largest: tuple[tuple[int, ...], ...]
    dice: Array
    aggregated: tuple[float, float]
    digest: int
    warnings: tuple[str, ...] = ()
    # For the report's list of objects. Saved state has none.
    cells: Array | None = None

    def content(self) -> tuple[object, object]:
        hits, _, missed, _ = self.counts[0]
        return hits + missed, (self.counts.tobytes(), self.largest)


class ObjectOverlaps:
    """The objects of both sides, and the `pixels` and `iou` where a `row` meets a `column`."""

    def __init__(self, cells: Array, voids: Sequence[int]) -> None:
        gt, pred, pixels = merge_cells([cells]).T  # Sorted, so that ties fall the same way always.
        pred, on_void = np.where(np.isin(pred, voids), 0, pred), np.isin(gt, voids)
        in_gt, in_pred = (gt != 0) & ~on_void, pred != 0
        self.gt_ids, row = np.unique(gt[in_gt], return_inverse=True)
        self.pred_ids, column = np.unique(pred[in_pred], return_inverse=True)
        self.gt_area = np.bincount(row, pixels[in_gt])
        self.pred_area = np.bincount(column, (pixels * ~on_void)[in_pred])
        # A prediction that lies mostly on void is not false.
        self.is_blamed = np.bincount(column, (pixels * on_void)[in_pred]) <= self.pred_area
        self.row, self.column = row[in_pred[in_gt]], column[in_gt[in_pred]]
        self.pixels = pixels[in_gt & in_pred]
        self.areas = self.gt_area[self.row] + self.pred_area[self.column]
        self.iou = self.pixels / (self.areas - self.pixels)

    def hits(self, threshold: float) -> Array:
        """The overlaps that are matches: as many as can be, and then those of the greatest IoU."""
        row, column, iou = self.row, self.column, self.iou
        hits = np.flatnonzero(iou >= threshold)
        if all(np.bincount(side[hits]).max(initial=0) <= 1 for side in (row, column)):
            return hits
        # StarDist's weights, in which overlaps below the threshold break ties too.
        shape = len(self.gt_ids), len(self.pred_ids)
        chosen = heaviest_matching(row, column, (iou >= threshold) + iou / (2 * min(shape)), shape)
        return chosen[iou[chosen] >= threshold]

    def false_ids(self, hits: Array) -> Array:
        return np.setdiff1d(self.pred_ids[self.is_blamed], self.pred_ids[self.column[hits]], True)

    def aggregated(self) -> tuple[float, float]:
        """Each ground-truth object takes its best prediction, which others may take too."""
        # HoVer-Net's small term, by which the larger of two equally good overlaps wins.
        order = np.lexsort((-self.pixels / (self.areas - self.pixels + 1e-6), self.row))
        best = order[np.unique(self.row[order], return_index=True)[1]]
        shared, taken = self.pixels[best].sum(), self.column[best]
        union = self.gt_area.sum() + self.pred_area[taken].sum() - shared
        return float(shared), float(union + np.delete(self.pred_area, taken).sum())


def match_pair(
    pair: MaskPair,
    settings: MaskSettings,
    thresholds: tuple[float, ...],
    threads: int,
    stop: threading.Event | None,
    warnings: set[str],
) -> ObjectMatches:
    """Match the objects of one image. The outcome depends on no other image."""
    if settings.connectivity is None:
        cells, digest = count_pair(pair, settings, threads, stop, warnings)
    else:
        from cveval.segmentation.instances.components import component_images

        gt, pred, digest = component_images(pair, settings, threads, warnings)
        cells = foreground_cells(gt, pred)
    found = ObjectOverlaps(cells, void_ids(settings))
    sides = ("ground truth", pair.gt, found.gt_ids), ("prediction", pair.pred, found.pred_ids)
    for side, source, ids in sides:
        if len(ids) and ids[0] < 0:
            raise InputError(
                f"{source if isinstance(source, str) else f'{side} {pair.name}'}: it holds "
                f"{ids[0]}, but objects are numbered from 1. If that marks unlabelled "
                "pixels, pass it as ignore_index (--ignore-index)."
            )
    counts, dice = [], []
    for hits in map(found.hits, thresholds):
        false, missed = len(found.false_ids(hits)), len(found.gt_ids) - len(hits)
        counts.append((len(hits), false, missed, found.iou[hits].sum()))
        dice.append((2 * found.pixels[hits] / found.areas[hits]).sum())
    largest = tuple(tuple(ids[-2:].tolist()) for *_, ids in sides)
    totals = np.array(counts, np.float64), largest, np.array(dice), found.aggregated()
    return ObjectMatches(*totals, digest, cells=cells)


def foreground_cells(gt: Array, pred: Array) -> Array:
    """Count the cells of two images of components, where either has one."""
    either = (gt > 0) | (pred > 0)
    return count_cells(gt[either], pred[either])


def void_ids(settings: MaskSettings) -> list[int]:
    """Give the values that mark void in an image's cells."""
    return [NO_LABEL, *settings.voids] if settings.connectivity is None else [-1]
