"""Matches the segments of both sides, by the rules of panopticapi."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array


class Segments(NamedTuple):
    """For each segment of one side: its image, its index among the classes, its area and kind."""

    image: Array
    label: Array
    area: Array
    is_crowd: Array


class Overlaps(NamedTuple):
    """The pixels that two segments share, by image, true id and predicted id. Void is -1."""

    gt: Array
    pred: Array
    pixels: Array


class Outcomes(NamedTuple):
    """Each counted segment, by image: its class, its index in TP, FP and FN, and a match's IoU."""

    image: Array
    label: Array
    kind: Array
    iou: Array

    def totals(self, groups: Array, count: int) -> Array:
        """Give each group of these segments a row of (TP, FP, FN, summed IoU)."""
        counts = np.bincount(3 * groups + self.kind, minlength=3 * count).reshape(-1, 3)
        # bincount adds in order, as the official loop does.
        return np.column_stack([counts, np.bincount(groups, self.iou, count)])


class Sides(NamedTuple):
    """The segments of all images, their overlaps, and the ids that each side's have in its PNGs."""

    gt: Segments
    pred: Segments
    overlaps: Overlaps
    ids: tuple[Array, Array]


class Judged(NamedTuple):
    """Each pair of segments that meet, with its IoU and whether it is a match; and the errors."""

    of_gt: Array
    of_pred: Array
    iou: Array
    hits: Array
    # For each segment of the prediction, and of the ground truth.
    false: Array
    missed: Array


def judge(sides: Sides, classes: int) -> Judged:
    """Find the matches, the false predictions and the missed segments."""
    gt, pred, overlaps, _ = sides
    of_gt, of_pred, pixels = (column[overlaps.pred >= 0] for column in overlaps)
    on_void = np.bincount(of_pred, pixels * (of_gt < 0), len(pred.area))
    of_gt, of_pred, pixels = (column[of_gt >= 0] for column in (of_gt, of_pred, pixels))
    alike = gt.label[of_gt] == pred.label[of_pred]
    iou = pixels / (pred.area[of_pred] + gt.area[of_gt] - pixels - on_void[of_pred])
    hits = alike & ~gt.is_crowd[of_gt] & (iou > 0.5)

    # Of an image's crowds of one class, only the last in the file excuses a prediction.
    crowds = np.flatnonzero(gt.is_crowd)[::-1]
    _, last = np.unique(gt.image[crowds] * classes + gt.label[crowds], return_index=True)
    on_crowd = np.bincount(of_pred, pixels * (alike & np.isin(of_gt, crowds[last])), len(pred.area))
    false, missed = (on_void + on_crowd) / pred.area <= 0.5, ~gt.is_crowd
    false[of_pred[hits]] = missed[of_gt[hits]] = False
    return Judged(of_gt, of_pred, iou, hits, false, missed)


def match_segments(sides: Sides, classes: int) -> Outcomes:
    """List the segments that count, in the order in which panopticapi adds them up."""
    (gt, pred, *_), (of_gt, _, iou, hits, false, missed) = sides, judge(sides, classes)
    kinds = (gt, of_gt[hits]), (pred, np.flatnonzero(false)), (gt, np.flatnonzero(missed))
    image = np.concatenate([side.image[rows] for side, rows in kinds])
    label = np.concatenate([side.label[rows] for side, rows in kinds])
    kind, ious = np.arange(3).repeat([len(rows) for _, rows in kinds]), np.zeros(len(image))
    ious[kind == 0], order = iou[hits], np.argsort(image, kind="stable")
    return Outcomes(image[order], label[order], kind[order], ious[order])
