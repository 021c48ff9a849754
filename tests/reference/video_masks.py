"""J and F of one object in one frame, by their definitions."""

import numpy as np


def contour(mask):
    """Pixels that differ from their right, lower or lower-right neighbour."""
    wide = np.pad(mask, ((0, 1), (0, 1)), "edge")
    return np.argwhere((mask != wide[:-1, 1:]) | (mask != wide[1:, :-1]) | (mask != wide[1:, 1:]))


def counts(gt, pred, radius):
    """For each of two binary masks: its area, its contour pixels, and the hits among them."""
    true, given = contour(gt), contour(pred)
    is_near = ((true[:, None] - given[None]) ** 2).sum(axis=2) <= radius**2
    return [
        [gt.sum(), len(true), is_near.any(axis=1).sum()],
        [pred.sum(), len(given), is_near.any(axis=0).sum()],
    ]


def decay(values):
    edges = [int(np.floor(edge + 0.5)) for edge in np.linspace(0, len(values) - 1, 5)]
    return np.mean(values[: edges[1] + 1]) - np.mean(values[edges[3] :])
