"""Where the pixels or voxels of a file lie in space, and whether two files agree on that."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError

MICROMETRES = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_ANGLE_TOLERANCE = 1e-3


class Grid(NamedTuple):
    """The grid of a volume, a micrograph or a map."""

    # A voxel's size along each axis of the image. None for a map, whose distances are in pixels.
    spacing: tuple[float, ...] | None
    # Shape (3, axes + 1), if the file says: a step along each axis of space, then the centre of
    # the first voxel. The world is RAS for a volume, and east and north for a map.
    affine: Array | None = None
    unit: str = ""
    # A warning to give if `spacing` is used.
    doubt: str = ""
    # Of a map: its coordinate reference system, if it has an EPSG code.
    crs: str = ""
    # By what fraction two spacings may differ. Headers of volumes hold 32-bit floats, which tools
    # round again as they convert between forms.
    tolerance: float = 1e-4


def make_grid(
    spacing: Sequence[float], affine: Array | None, unit: str, doubt: str = ""
) -> Grid | None:
    """A grid from what a header states, without what cannot be true."""
    if not spacing or not all(1e-30 <= step <= 1e30 for step in spacing):
        return None
    return Grid(tuple(spacing), affine if is_usable(affine) else None, unit, doubt)


def is_usable(affine: Array | None) -> bool:
    """Whether each axis has a direction."""
    if affine is None or not (np.abs(affine) <= 1e30).all():
        return False
    return bool((np.abs(affine[:, :-1]) >= 1e-30).any(axis=0).all())


def check_same_grid(
    gt: Grid, pred: Grid, gt_name: str, pred_name: str, *, is_resized: bool
) -> None:
    """Refuse two images whose pixels are not at the same places."""
    if (gt.spacing is None) != (pred.spacing is None) or len(_steps(gt)) != len(_steps(pred)):
        return  # A map and a micrograph; or the shapes differ too, which has the better message.
    scales = [1.0]
    if gt.unit != pred.unit and {gt.unit, pred.unit} <= MICROMETRES.keys():
        # The numbers as they stand count too, since many writers leave a unit at its default.
        scales.insert(0, MICROMETRES[pred.unit] / MICROMETRES[gt.unit])
    differences = [_difference(gt, pred, scale, is_resized) for scale in scales]
    if all(differences) and (difference := differences[-1]):
        what, of_gt, of_pred = difference
        if len(scales) > 1 and what != "orientation":
            of_gt, of_pred = f"{of_gt} {gt.unit}", f"{of_pred} {pred.unit}"
        if gt.crs and pred.crs and gt.crs != pred.crs:
            of_gt, of_pred = f"{of_gt} in {gt.crs}", f"{of_pred} in {pred.crs}"
        raise InputError(
            f"{pred_name} has the {what} {of_pred}, but {gt_name} has {of_gt}. Resample the "
            "prediction to the ground truth. If only its header is wrong, save it with the "
            "ground truth's."
        )


def _steps(grid: Grid) -> Array:
    if grid.spacing is None and grid.affine is not None:
        return np.linalg.norm(grid.affine[:, :-1], axis=0)
    return np.array(grid.spacing)


def _difference(
    gt: Grid, pred: Grid, scale: float, is_resized: bool
) -> tuple[str, str, str] | None:
    """What differs once the prediction's lengths are times `scale`, and each side's value."""
    if not is_resized and not np.allclose(_steps(gt), scale * _steps(pred), gt.tolerance, 0):
        return "spacing", _shown(_steps(gt)), _shown(_steps(pred))
    if gt.affine is None or pred.affine is None:
        return None
    count = min(gt.affine.shape[1], pred.affine.shape[1]) - 1
    steps = gt.affine[:, :count], pred.affine[:, :count]
    directions = [side / np.linalg.norm(side, axis=0) for side in steps]
    if not np.allclose(directions[0], directions[1], rtol=0, atol=_ANGLE_TOLERANCE):
        names = [_axis_names(side) for side in directions]
        if names[0] == names[1] or gt.spacing is None:
            names = [_shown(side.T.round(4).ravel()) for side in directions]
        return "orientation", names[0], names[1]
    shift = gt.affine[:, -1] - scale * pred.affine[:, -1]
    if count < 3:
        # ITK writes a flat image without its place across the plane.
        shift = shift @ directions[0]
    if not is_resized and math.hypot(*shift) > _steps(gt).min() / 2:
        axes = slice(2 if gt.spacing is None else 3)
        return "origin", _shown(gt.affine[axes, -1], 10), _shown(pred.affine[axes, -1], 10)
    return None


def _axis_names(directions: Array) -> str:
    """Where each axis points, as in RAS for right, anterior and superior."""
    nearest = np.abs(directions).argmax(0).tolist()
    return "".join(
        ("LR", "PA", "IS")[world][int(directions[world, axis] > 0)]
        for axis, world in enumerate(nearest)
    )


def _shown(numbers: Iterable[float], digits: int = 6) -> str:
    return f"({', '.join(f'{number + 0.0:.{digits}g}' for number in numbers)})"
