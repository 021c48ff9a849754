"""The twin of `cveval.kernels.levels`."""

import numpy as np

from cveval.base.aliases import Array


def level_counts(is_foreground: Array, levels: Array) -> list[list[int]]:
    """For each level that occurs: it, its background pixels and its foreground pixels."""
    return [
        [level, *(int(np.sum((levels == level) & (is_foreground == kind))) for kind in (0, 1))]
        for level in np.unique(levels).tolist()
    ]


def packed_levels(rows: Array) -> list[int]:
    """The LEB128 bytes of rows whose first column is given by its steps."""
    data = []
    for value in np.column_stack([np.diff(rows[:, 0], prepend=0), rows[:, 1:]]).ravel().tolist():
        digits = [value // 128**n % 128 for n in range(9) if n == 0 or value >= 128**n]
        data += [128 + digit for digit in digits[:-1]] + digits[-1:]
    return data


def saliency_scores(is_foreground: Array, pred: Array) -> tuple[float, Array]:
    """The MAE of one map of probabilities, and its F at each of 256 rising thresholds."""
    if np.ptp(pred):
        pred = (pred - pred.min()) / np.ptp(pred)
    taken = np.floor(pred.ravel() * 255) >= np.arange(256)[:, None]
    hits, sizes = (taken & is_foreground.ravel()).sum(1), taken.sum(1) + 0.3 * is_foreground.sum()
    return np.abs(pred - is_foreground).mean(), 1.3 * hits / np.maximum(sizes, 0.3)
