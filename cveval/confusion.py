"""The confusion matrix of two arrays of integer labels."""

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError


def confusion_matrix(gt: Array, pred: Array, num_classes: int) -> Array:
    """Entry [g, p] of the int64 result counts the places where `gt` is g and `pred` is p.

    >>> confusion_matrix(np.array([0, 1, 1]), np.array([0, 0, 1]), 2).tolist()
    [[1, 0], [1, 1]]
    """
    if gt.shape != pred.shape:
        raise InputError(
            f"The ground truth has shape {gt.shape}, but the prediction has {pred.shape}."
        )
    gt, pred = (side.astype(np.int64, casting="same_kind").reshape(-1) for side in (gt, pred))
    if (outside := (np.minimum(gt, pred) < 0) | (np.maximum(gt, pred) >= num_classes)).any():
        at = outside.argmax()
        raise InputError(
            f"Position {at}: the ground truth is {gt[at]} and the prediction is {pred[at]}, but "
            f"both must lie in 0..{num_classes - 1}. Check num_classes."
        )
    counts = np.bincount(gt * num_classes + pred, minlength=num_classes**2)
    return counts.astype(np.int64, copy=False).reshape(num_classes, num_classes)
