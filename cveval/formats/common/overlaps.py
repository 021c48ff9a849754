"""Which predictions lie on which objects: the evidence that tells readings of a file apart."""

from typing import NamedTuple

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.columns import Annotations, renumber
from cveval.base.aliases import Array

_IMAGES_SAMPLED, _ROWS_SAMPLED = 200, 100


class ClassPairs(NamedTuple):
    """For objects that have a prediction on them, the two classes, each in its own catalog."""

    gt: Array
    pred: Array

    def agreeing(self, positions: Array) -> int:
        """How many pairs are of one class, if class i of the predictions is at `positions[i]`."""
        return int((positions[self.pred] == self.gt).sum())


def class_pairs(gt: Annotations, pred: Annotations) -> ClassPairs:
    """On a sample of the images, each object and the best-scored prediction with IoU above 0.5."""
    assert pred.score is not None
    image = renumber(pred.image, image_positions(gt.images, pred.images)[0])
    scored = (gt.image >= 0) & (gt.label >= 0)
    sampled = np.intersect1d(gt.image[scored], np.flatnonzero(np.bincount(image + 1)) - 1)
    sampled = sampled[:: len(sampled) // _IMAGES_SAMPLED + 1]
    gt_rows = np.flatnonzero(np.isin(gt.image, sampled) & scored)
    pred_rows = np.flatnonzero(np.isin(image, sampled))
    pred_rows = pred_rows[np.argsort(-pred.score[pred_rows], kind="stable")]
    gt_images, pred_images = gt.image[gt_rows], image[pred_rows]
    pairs = [np.empty((2, 0), np.intp)]
    for at in sampled.tolist():
        objects = gt_rows[gt_images == at][:_ROWS_SAMPLED]
        rows = pred_rows[pred_images == at][:_ROWS_SAMPLED]
        # The four numbers come first, since NumPy is slow along a short last axis.
        a, b = gt.boxes[objects].T[:, :, None], pred.boxes[rows].T[:, None]
        with np.errstate(all="ignore"):
            sides = np.maximum(
                np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2]), 0
            )
            close = 3 * (sides[0] * sides[1]) > a[2] * a[3] + b[2] * b[3]
        pairs.append(np.array([objects, rows[close.argmax(axis=1)]])[:, close.any(axis=1)])
    objects, rows = np.hstack(pairs)
    return ClassPairs(gt.label[objects], pred.label[rows])
