"""The matching and the AP of nuScenes, one prediction at a time over the whole set."""

import math

import numpy as np


def average_precision(gt, pred, limit):
    """Of one class. A truth is (sample, x, y), and a prediction has its score after those."""
    free, hits = list(gt), []
    for at in sorted(range(len(pred)), key=lambda at: (pred[at][3], at), reverse=True):
        sample, *point, _ = pred[at]
        distances = [math.dist(point, own[1:]) if own[0] == sample else math.inf for own in free]
        hits.append(min(distances, default=math.inf) < limit)
        if hits[-1]:
            del free[np.argmin(distances)]
    if not any(hits):
        return 0.0
    found = np.cumsum(hits)
    curve = found / len(gt), found / np.arange(1, len(hits) + 1)
    return np.maximum(np.interp(np.linspace(0, 1, 101), *curve, right=0)[11:] - 0.1, 0).mean() / 0.9
