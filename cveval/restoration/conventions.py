"""The ways in which tools compute SSIM."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array

_BELL = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
GAUSSIAN = _BELL / _BELL.sum()
FLAT = np.pad(np.full(7, 1 / 7), 2)


class Convention(NamedTuple):
    """The window of SSIM, and what happens at the edge of an image."""

    title: str
    # It has 11 taps. A shorter one ends in zeros, which lie on a margin of their own.
    weights: Array = GAUSSIAN
    # The pixels added on each side, which are zeros unless they mirror the image.
    margin: int = 0
    is_mirrored: bool = False
    # What the variances and the covariance are multiplied by.
    correction: float = 1.0

    @property
    def window(self) -> int:
        """The side of the window, which is the least that an image may have."""
        return int(np.count_nonzero(self.weights))


CONVENTIONS = {
    "wang": Convention("11 x 11 Gaussian, whole windows"),
    "skimage": Convention("7 x 7 flat, whole windows", FLAT, 2, correction=49 / 48),
    "torchmetrics": Convention("11 x 11 Gaussian, mirrored edges", margin=5, is_mirrored=True),
    "3dgs": Convention("11 x 11 Gaussian, zeros beyond the edges", margin=5),
}
