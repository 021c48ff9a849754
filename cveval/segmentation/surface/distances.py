"""The surfaces and boundary bands of the classes of one image, and the distances between them.

Images here are uint8 with two or three axes. The classes count from 1, and 0 is no class.
"""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.contours import (
    Targets,
    erode_axis,
    find_border_voxels,
    find_surfels,
    nearest_distances,
)

_OVERSHOOT = 64


class Surface(NamedTuple):
    """Rising indices in an array of `shape`. For surfels, `codes` index `surfel_areas`."""

    indices: Array
    codes: Array
    shape: tuple[int, ...]


def surfaces(labels: Array, classes: int) -> tuple[list[Surface], list[Surface]]:
    """For each class, the voxels with a face on its outside; and for each, its surfels."""
    shape = tuple(size + 2 for size in labels.shape)
    flat = np.zeros(math.prod(shape) + _OVERSHOOT, np.uint8)
    framed = flat[:-_OVERSHOOT].reshape(shape)
    framed[(slice(1, -1),) * labels.ndim] = labels
    steps = np.array(framed.strides, np.int64)
    corners = np.array(list(product((0, 1), repeat=labels.ndim)), np.int64) @ steps

    def by_class(find: Callable[[Array, Array, Array], int], offsets: Array) -> list[Surface]:
        keys = np.empty(flat.size // 8, np.int64)
        if (found := find(flat, offsets, keys)) > len(keys):
            keys = np.empty(found, np.int64)
            find(flat, offsets, keys)
        keys = np.sort(keys[:found])
        starts = np.searchsorted(keys, np.arange(1, classes + 2, dtype=np.int64) * flat.size * 256)
        parts = enumerate((keys[start:stop] for start, stop in pairwise(starts)), 1)
        return [
            Surface((part >> 8) - label * flat.size, part.astype(np.uint8), shape)
            for label, part in parts
        ]

    return by_class(find_border_voxels, steps), by_class(find_surfels, corners)


def distances(source: Surface, target: Surface, spacing: tuple[float, ...]) -> Array:
    """From each point of one surface to the nearest of another, which is not empty."""
    shape = (*source.shape, 1)[:3]
    turned = np.ravel_multi_index(np.unravel_index(target.indices, shape)[::-1], shape[::-1])
    column, along = np.divmod(np.sort(turned), shape[0])
    columns = _group_starts(column)
    sheet, across = np.divmod(column[columns[:-1]], shape[1])
    sheets = _group_starts(sheet)
    targets = Targets(
        along,
        across,
        sheet[sheets[:-1]],
        columns,
        sheets,
        nearest=columns.copy(),
        hull_b=np.empty_like(across),
        hull_height=np.empty(len(across)),
        state=np.full((len(sheets), 3), -1, np.int64),
    )
    a, b, c = map(np.ascontiguousarray, np.unravel_index(source.indices, shape))
    found, steps = np.empty(len(a)), np.array((*spacing, 1.0)[:3], np.float64)
    nearest_distances(a, b, c, np.searchsorted(targets.c, c), targets, steps, found)
    return found


def band(labels: Array, reach: int) -> Array:
    """The labels that have another one, or the outside, at most `reach` away along each axis."""
    inner = np.ascontiguousarray(labels)
    for axis, size in enumerate(labels.shape):
        lines = inner.reshape(math.prod(labels.shape[:axis]), size, -1)
        inner = np.zeros(lines.shape, np.uint8)
        erode_axis(lines, reach, np.empty(lines.shape[2], np.int64), inner)
    return labels - inner.reshape(labels.shape)


def _group_starts(keys: Array) -> Array:
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
