"""The twin of `cveval.confusion`, and of the kernels that count pairs of labels."""

from collections import Counter

import numpy as np

from cveval.base.aliases import Array


def label_pairs(gt: Array, pred: Array) -> dict[tuple[int, int], int]:
    """How often each (ground truth, prediction) pair occurs."""
    return dict(Counter(zip(gt.ravel().tolist(), pred.ravel().tolist(), strict=True)))


def confusion_matrix(gt: Array, pred: Array, num_classes: int) -> Array:
    """Entry [g, p] counts the places of class g that were predicted as p."""
    classes = range(num_classes)
    return np.array([[np.sum((gt == g) & (pred == p)) for p in classes] for g in classes])
