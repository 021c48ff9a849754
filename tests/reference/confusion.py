"""The twin of the kernels that count pairs of labels."""

from collections import Counter

from cveval.base.aliases import Array


def label_pairs(gt: Array, pred: Array) -> dict[tuple[int, int], int]:
    """How often each (ground truth, prediction) pair occurs."""
    return dict(Counter(zip(gt.ravel().tolist(), pred.ravel().tolist(), strict=True)))
