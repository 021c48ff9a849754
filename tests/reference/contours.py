"""The twin of `cveval.kernels.contours`, on one boolean mask at a time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cveval.base.aliases import Array


def _windows(mask: Array, frame: int, side: int) -> Array:
    """The pixels of each cube of this side, on a last axis."""
    cubes = sliding_window_view(np.pad(mask, frame), (side,) * mask.ndim)
    return cubes.reshape(*cubes.shape[: mask.ndim], -1)


def border_points(mask: Array) -> Array:
    """The coordinates of the voxels that share a face with the outside."""
    is_face = np.abs(np.indices((3,) * mask.ndim) - 1).sum(0).ravel() == 1
    return np.argwhere(mask & ~_windows(mask, 1, 3)[..., is_face].all(-1))


def surfels(mask: Array) -> tuple[Array, Array]:
    """The coordinates and codes of the cells that are partly inside."""
    cells = _windows(mask, 1, 2)
    is_mixed = cells.any(-1) & ~cells.all(-1)
    return np.argwhere(is_mixed), cells[is_mixed] @ 2 ** np.arange(cells.shape[-1])


def band(mask: Array, reach: int) -> Array:
    """The voxels with the outside in the cube around them."""
    return mask & ~_windows(mask, reach, 2 * reach + 1).all(-1)


def nearest_distances(points: Array, targets: Array, spacing: Array) -> Array:
    """From each point to the nearest target, by trying all."""
    return np.sqrt((((points[:, None] - targets) * spacing) ** 2).sum(-1).min(1))
