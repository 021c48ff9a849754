"""The confusion matrix of two arrays of integer labels."""

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.kernels.confusion import count_label_pairs


def confusion_matrix(gt: Array, pred: Array, num_classes: int) -> Array:
    """Entry [g, p] of the int64 result counts the places where `gt` is g and `pred` is p.

    >>> confusion_matrix(np.array([0, 1, 1]), np.array([0, 0, 1]), 2).tolist()
    [[1, 0], [1, 1]]
    """
    if gt.shape != pred.shape:
        raise InputError(f"The labels have shape {gt.shape}, but the predictions {pred.shape}.")
    truth, guess = (
        labels.astype(np.int64, order="C", casting="same_kind", copy=False).reshape(-1)
        for labels in (gt, pred)
    )
    counts = np.zeros((num_classes, num_classes), np.int64)
    bad = count_label_pairs(truth, guess, counts)
    if bad >= 0:
        raise InputError(
            f"Position {bad}: the label is {truth[bad]} and the prediction is {guess[bad]}, but "
            f"both must lie in 0..{num_classes - 1}. Check num_classes."
        )
    return counts
