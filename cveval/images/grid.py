"""Where the pixels or voxels of a file lie in space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array

MICROMETRES = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


class Crs(NamedTuple):
    """A coordinate reference system, and the GeoTIFF keys and values that define it."""

    name: str
    keys: tuple[tuple[int, float], ...]

    def differs(self, other: "Crs") -> bool:
        """Writers leave out keys that others imply, so only those that both have are compared."""
        theirs = dict(other.keys)
        shared = [(value, theirs[key]) for key, value in self.keys if key in theirs]
        return not all(np.isclose(*values, rtol=1e-9, equal_nan=True) for values in shared)


class Grid(NamedTuple):
    """The grid of a volume, a micrograph or a map."""

    # A voxel's size along each axis of the image. None for a map, whose distances are in pixels.
    spacing: tuple[float, ...] | None
    # Each place in the world that the file states, the chief one first. Shape (3, 4): a step along
    # the axes X, Y and Z, then the centre of the first voxel. The world is RAS for a volume, and
    # east and north for a map.
    affines: tuple[Array, ...] = ()
    unit: str = ""
    # Whether the file leaves out the distance between its slices, for which `spacing` then has 1.
    lacks_depth: bool = False
    crs: Crs | None = None
    # By what fraction two spacings may differ. Headers of volumes hold 32-bit floats, which tools
    # round again as they convert between forms.
    tolerance: float = 1e-4


def make_grid(
    spacing: Sequence[float], axes: str, affines: Sequence[Array], unit: str
) -> Grid | None:
    """A grid from what a header states, without what cannot be true."""
    if not spacing or not all(1e-30 <= step <= 1e30 for step in spacing):
        return None
    usable = tuple(affine for affine in affines if is_usable(affine, axes))
    return Grid(tuple(spacing), usable, unit)


def is_usable(affine: Array, axes: str) -> bool:
    """Whether each of these axes that is one of space has a direction."""
    steps = affine[:, [at for at, letter in enumerate("XYZ") if letter in axes]]
    return bool((np.abs(affine) <= 1e30).all() and (np.abs(steps) >= 1e-30).any(axis=0).all())
