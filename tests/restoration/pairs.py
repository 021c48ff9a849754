"""Seeded pairs of images for the tests."""

import numpy as np


def noisy_pair(shape, seed=0, noise=20):
    """8-bit images whose upper left is flat, and whose last rows are equal."""
    rng = np.random.default_rng(seed)
    gt = rng.integers(0, 256, shape, np.uint8)
    gt[: shape[0] // 2, : shape[1] // 2] = 255
    pred = np.clip(gt + rng.normal(0, noise, shape), 0, 255).astype(np.uint8)
    pred[-3:] = gt[-3:]
    return gt, pred
