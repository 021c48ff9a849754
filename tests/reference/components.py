"""The twin of `cveval.kernels.components`."""

from itertools import product

import numpy as np

from cveval.base.aliases import Array


def connected_components(mask: Array, connectivity: int) -> Array:
    """Flood each pixel that has no number yet, in the order of the array."""
    steps = [s for s in product((-1, 0, 1), repeat=mask.ndim) if np.abs(s).sum() <= connectivity]
    labels, inside = np.zeros(mask.shape, int), {tuple(at) for at in np.argwhere(mask).tolist()}
    for first in sorted(inside):
        waiting, number = [first], labels.max() + 1
        while waiting:
            if (at := waiting.pop()) in inside and not labels[at]:
                labels[at] = number
                waiting += [tuple(np.add(at, step).tolist()) for step in steps]
    return labels
