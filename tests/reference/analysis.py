"""The nearest objects and operating points, straight from their definitions."""

from itertools import groupby

import numpy as np

from cveval.base.aliases import Array


def nearest(similarity: Array, label: Array, gt_label: Array) -> tuple[Array, Array]:
    """For each row, the best value and its column (-1 if 0): in its own class, and in another."""
    same = label[:, None] == gt_label
    sides = np.stack([similarity * same, similarity * ~same], axis=1)
    padded = np.concatenate([np.zeros((len(label), 2, 1)), sides], axis=2)
    return padded.max(axis=2), padded.argmax(axis=2) - 1


def cuts(score: Array, hit: Array) -> list[tuple[float, int, int]]:
    """For each distinct score, falling: it, and the hits and false positives at or above it."""
    levels = [level for level, _ in groupby(sorted(score.tolist(), reverse=True))]
    return [(t, int(hit[score >= t].sum()), int((~hit[score >= t]).sum())) for t in levels]
