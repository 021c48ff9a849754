"""The twin of the digest that each reader of label images takes of the ground truth."""

import numpy as np

from cveval.base.aliases import Array

_MULTIPLIER = 0x2545F4914F6CDD1D


def pixel_digest(labels: Array) -> int:
    """Weigh every pixel by its three indices, and fold the shape and the sum into one word."""
    volume = labels.astype(np.int64).reshape((1, 1, *labels.shape)[-3:])
    weighted = np.where(volume == -(2**62), _MULTIPLIER, volume)
    for axis, indices in enumerate(np.indices(volume.shape)):
        spread = (np.stack([indices, indices + 1]) + (3 - axis << 48)) * _MULTIPLIER
        before, after = (spread ^ spread >> 32) * spread
        weighted = weighted * (2 * (after - before) + 1)
    numbers = [int(weighted.sum()), *labels.shape[::-1], labels.ndim]
    return sum(number * _MULTIPLIER**power for power, number in enumerate(numbers)) % 2**64 or 1
