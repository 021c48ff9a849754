"""SSIM by its definition: each window in full, with its moments taken about its own mean."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def ssim(gt, pred, data_range, convention):
    """The mean SSIM of two planes, and the mean of its term of contrast and structure."""
    y, x = np.mgrid[-5:6, -5:6]
    window = np.ones((7, 7)) if convention == "skimage" else np.exp(-(x**2 + y**2) / 4.5)
    window /= window.sum()
    if mode := {"torchmetrics": "reflect", "3dgs": "constant"}.get(convention):
        gt, pred = np.pad(gt, 5, mode), np.pad(pred, 5, mode)
    a, b = (sliding_window_view(side.astype(float), window.shape) for side in (gt, pred))

    def mean(values):
        return (values * window).sum(axis=(2, 3), keepdims=True)

    mean_a, mean_b, factor = mean(a), mean(b), 49 / 48 if convention == "skimage" else 1
    variances = factor * (mean((a - mean_a) ** 2) + mean((b - mean_b) ** 2))
    covariance = factor * mean((a - mean_a) * (b - mean_b))
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    structure = (2 * covariance + c2) / (variances + c2)
    luminance = (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1)
    return (luminance * structure).mean(), structure.mean()
