"""The twin of `cveval.kernels.levels`."""

import numpy as np

from cveval.base.aliases import Array


def level_counts(is_foreground: Array, levels: Array) -> list[list[int]]:
    """For each level that occurs: it, its background pixels and its foreground pixels."""
    return [
        [level, *(int(np.sum((levels == level) & (is_foreground == kind))) for kind in (0, 1))]
        for level in np.unique(levels).tolist()
    ]
