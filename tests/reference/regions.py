"""The twin of `cveval.kernels.regions`: the overlap of regions, as MVTec AD defines it."""

import numpy as np
from scipy import ndimage


def aupro(masks, maps, limit=0.3):
    """The area under the mean overlap of regions, by the rate of false positives, up to `limit`."""
    regions = []
    for mask, scores in zip(masks, maps, strict=True):
        labels, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
        regions += [scores[labels == label] for label in range(1, count + 1)]
    normal = np.concatenate([scores[~mask] for mask, scores in zip(masks, maps, strict=True)])
    thresholds = np.unique(np.concatenate([normal, *regions]))[::-1]

    def reached(scores):
        return np.r_[0, 1 - np.searchsorted(np.sort(scores), thresholds) / len(scores)]

    rates, overlaps = reached(normal), np.mean([*map(reached, regions)], axis=0)
    end = np.searchsorted(rates, limit, "right")
    last = np.interp(limit, rates[end - 1 : end + 1], overlaps[end - 1 : end + 1])
    x, y = np.r_[rates[:end], limit], np.r_[overlaps[:end], last]
    return np.sum(np.diff(x) * (y[1:] + y[:-1]) / 2) / limit
