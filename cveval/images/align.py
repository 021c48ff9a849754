"""Compares two images in space: lays the prediction on its ground truth's grid, or refuses."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.grid import MICROMETRES
from cveval.images.image import Image
from cveval.images.reframe import framed, resampled, turned

_ANGLE_TOLERANCE = 1e-3
# The share of a voxel by which two lattices may be apart, and still be one.
_LATTICE_TOLERANCE = 0.05
_RESAMPLE = (
    "Resample the prediction to the ground truth. If only its header is wrong, save it with the "
    "ground truth's."
)


class _Space(NamedTuple):
    """One reading of an image's header, for its axes of space in their stored order."""

    name: str
    sizes: Array
    steps: Array
    # The unit of `steps` and `origin` where the other image has another, and its size in that.
    unit: str
    scale: float
    # Shape (3, axes), and the centre of the first voxel. None if the file states only `steps`.
    directions: Array | None
    origin: Array | None
    is_map: bool


class _Placement(NamedTuple):
    """What lays the prediction on the ground truth, for each axis of space of the latter."""

    # The prediction's axis of space, and whether it runs the other way.
    order: Sequence[int]
    is_flipped: Sequence[bool]
    # The index in the ground truth of the prediction's first voxel, if their extents differ.
    offsets: Sequence[int] | None = None
    # The prediction's index under each voxel's centre, if scaling alone would miss it.
    indices: Sequence[Array] | None = None


def aligned(
    gt: Image, pred: Image, *, resize: bool = False, extent: str | None = None
) -> tuple[Image, Image]:
    """Both images, such that equal indices are the same place as far as their files say.

    Their shapes may still differ, where nothing states an extent or `resize` keeps it.
    """
    count = len(gt.space_axes)
    if not count or count != len(pred.space_axes):
        return gt, pred
    placement = _Placement(_order_by_letters(gt, pred), [False] * count)
    if gt.grid and pred.grid and (gt.grid.spacing is None) == (pred.grid.spacing is None):
        if gt.grid.crs and pred.grid.crs and gt.grid.crs.differs(pred.grid.crs):
            raise InputError(
                f"{pred.name} has another CRS ({pred.grid.crs.name}) than {gt.name} "
                f"({gt.grid.crs.name}). Reproject the prediction. If only its header is wrong, "
                "save it with the ground truth's CRS."
            )
        placement = _first_that_fits(gt, pred, placement, resize, extent)
    pred = turned(pred, placement.order, placement.is_flipped)
    if placement.indices is not None:
        pred = resampled(pred, placement.indices)
    if placement.offsets is not None:
        offsets = np.array(placement.offsets)
        first, last = (np.maximum, np.minimum) if extent == "overlap" else (np.minimum, np.maximum)
        starts, stops = first(offsets, 0), last(offsets + _sizes(pred), _sizes(gt))
        sizes = (stops - starts).tolist()
        gt = framed(gt, starts.tolist(), sizes)
        pred = framed(pred, (starts - offsets).tolist(), sizes)
    return gt, pred


def refuse_transposed(
    gt_name: str, gt_shape: Sequence[int], pred_name: str, pred_shape: Sequence[int]
) -> None:
    """Refuse shapes that differ only in their order, which scaling would hide."""
    if tuple(gt_shape) != tuple(pred_shape) and sorted(gt_shape) == sorted(pred_shape):
        raise InputError(
            f"{pred_name} has shape {tuple(pred_shape)}, but {gt_name} has shape "
            f"{tuple(gt_shape)}, which it fits once transposed. Transpose the prediction before "
            "you save or pass it: NIfTI and nibabel have x first, while TIFF, PNG and SimpleITK's "
            "arrays have x last."
        )


def _sizes(image: Image) -> Array:
    return np.array([image.shape[axis] for axis in image.space_axes])


def _order_by_letters(gt: Image, pred: Image) -> list[int]:
    ours, theirs = ([image.letters[axis] for axis in image.space_axes] for image in (gt, pred))
    if set(ours) == set(theirs):
        return [theirs.index(letter) for letter in ours]
    # A slice through a volume, such as XZ, is shown with its first letter across.
    return [1, 0] if (ours == sorted(ours)) != (theirs == sorted(theirs)) else [0, 1]


def _first_that_fits(
    gt: Image, pred: Image, by_letters: _Placement, resize: bool, extent: str | None
) -> _Placement:
    """Any reading of the headers by which the extents agree goes before one that needs `extent`."""
    assert gt.grid is not None
    readings = list(_readings(gt, pred))
    errors: dict[str | None, str] = {}
    for allowed, (ours, theirs) in product(dict.fromkeys([None, extent]), readings):
        try:
            return _placement(ours, theirs, by_letters, gt.grid.tolerance, resize, allowed)
        except InputError as error:
            errors.setdefault(allowed, str(error))
    raise InputError(errors[extent])


def _readings(gt: Image, pred: Image) -> Iterator[tuple[_Space, _Space]]:
    assert gt.grid is not None and pred.grid is not None
    # ITK states no unit, since it turns all into millimetres.
    units = [grid.unit or "mm" for grid in (gt.grid, pred.grid)]
    scales, shown = [1.0], ["", ""]
    if units[0] != units[1] and set(units) <= MICROMETRES.keys():
        # The numbers as they stand count too, since many writers leave a unit at its default.
        scales, shown = [MICROMETRES[units[1]] / MICROMETRES[units[0]], 1.0], units
    places = list(product(gt.grid.affines, pred.grid.affines)) or [(None, None)]  # type: ignore[list-item]
    for (ours, theirs), scale in product(places, scales):
        yield _space(gt, ours, shown[0], 1.0), _space(pred, theirs, shown[1], scale)


def _space(image: Image, affine: Array | None, unit: str, scale: float) -> _Space:
    assert image.grid is not None
    spacing, directions, origin = image.grid.spacing, None, None
    if affine is not None:
        columns = affine[:, ["XYZ".index(image.letters[axis]) for axis in image.space_axes]]
        steps = np.linalg.norm(columns, axis=0)
        directions, origin = columns / steps, affine[:, 3]
    if spacing is not None:
        steps = np.array(spacing)[image.space_axes]
    return _Space(image.name, _sizes(image), steps, unit, scale, directions, origin, not spacing)


def _placement(
    gt: _Space, pred: _Space, placed: _Placement, tolerance: float, resize: bool, extent: str | None
) -> _Placement:
    by_letters, shift = placed, None
    if gt.directions is not None and pred.directions is not None:
        cosines = gt.directions.T @ pred.directions
        order = np.abs(cosines).argmax(1)
        signs = np.sign(cosines[range(len(order)), order])
        matched = pred.directions[:, order] * signs
        if len(set(order)) < len(order) or np.abs(matched - gt.directions).max() > _ANGLE_TOLERANCE:
            raise _other_orientation(gt, pred, by_letters.order)
        placed = _Placement(order.tolist(), (signs < 0).tolist())
        far = (pred.steps * (pred.sizes - 1))[order] * (signs < 0)
        apart = pred.scale * (pred.origin - matched @ far) - gt.origin
        shift = np.linalg.lstsq(gt.directions, apart, rcond=None)[0]
        is_off_plane = math.hypot(*(apart - gt.directions @ shift)) > gt.steps.min() / 2
        # ITK writes a flat image without its height.
        if is_off_plane and _origin(gt)[-1] and _origin(pred)[-1]:
            raise _mismatch("origin", gt, _origin(gt), pred, _origin(pred))
    pred = pred._replace(sizes=pred.sizes[placed.order], steps=pred.steps[placed.order])
    is_same_shape = np.array_equal(gt.sizes, pred.sizes)
    is_same_origin = shift is None or math.hypot(*shift) <= gt.steps.min() / 2
    if not np.allclose(gt.steps, pred.scale * pred.steps, tolerance, 0):
        if resize and not is_same_shape:
            return placed._replace(indices=_indices_under_centres(gt, pred, shift))
        is_finer = not is_same_shape and _covers_the_same(gt, pred, shift)
        remedy = "Pass resize (--resize) to scale it to the ground truth." if is_finer else ""
        raise _mismatch("spacing", gt, gt.steps, pred, pred.steps, remedy)
    if is_same_origin and is_same_shape:
        return placed
    if is_same_origin:
        refuse_transposed(gt.name, gt.sizes.tolist(), pred.name, pred.sizes.tolist())
    if shift is None:
        raise _other_extent(gt, pred, "Crop or pad one to the other, since no origin is stated.")
    if is_same_shape and placed != by_letters:
        raise _other_orientation(gt, pred, by_letters.order)
    offsets = np.rint(shift / gt.steps)
    if np.abs(shift / gt.steps - offsets).max() > _LATTICE_TOLERANCE:
        raise _mismatch("origin", gt, _origin(gt), pred, _origin(pred))
    if ((offsets >= gt.sizes) | (offsets + pred.sizes <= 0)).any():
        remedy = f"Their extents do not overlap. Check that the files belong together. {_RESAMPLE}"
        raise _mismatch("origin", gt, _origin(gt), pred, _origin(pred), remedy)
    if extent is None:
        raise _other_extent(
            gt,
            pred,
            "They lie on one lattice, so pass extent (--extent overlap|union): overlap scores "
            "what both cover, and union takes what a file does not cover for its nodata, or else "
            "for background.",
        )
    return placed._replace(offsets=offsets.astype(int).tolist())


def _edges(gt: _Space, pred: _Space, shift: Array | None) -> tuple[Array, Array]:
    """By how much the prediction begins and ends after the ground truth, along each axis."""
    steps = pred.scale * pred.steps
    begins = np.zeros(len(steps)) if shift is None else shift + (gt.steps - steps) / 2
    return begins, begins + steps * pred.sizes - gt.steps * gt.sizes


def _covers_the_same(gt: _Space, pred: _Space, shift: Array | None) -> bool:
    """Resampling rounds the size and may keep the first centre, which moves an edge a little."""
    coarser = np.maximum(gt.steps, pred.scale * pred.steps)
    return bool((np.abs(_edges(gt, pred, shift)) < 0.99 * coarser).all())


def _indices_under_centres(gt: _Space, pred: _Space, shift: Array | None) -> list[Array] | None:
    if not _covers_the_same(gt, pred, shift):
        raise _other_extent(gt, pred, f"resize (--resize) never changes an extent. {_RESAMPLE}")
    edges = _edges(gt, pred, shift)
    if shift is None or (np.abs(edges) <= _LATTICE_TOLERANCE * gt.steps).all():
        return None
    axes = zip(gt.sizes, gt.steps, edges[0], pred.sizes, pred.scale * pred.steps, strict=True)
    return [
        (((np.arange(size) + 0.5) * step - begin) / old_step + 1e-6).astype(int).clip(0, old - 1)
        for size, step, begin, old, old_step in axes
    ]


def _origin(space: _Space) -> Array:
    assert space.origin is not None
    return space.origin[: 2 if space.is_map else 3]


def _mismatch(
    what: str, gt: _Space, of_gt: Array, pred: _Space, of_pred: Array, remedy: str = ""
) -> InputError:
    digits = 10 if what == "origin" else 6
    return InputError(
        f"{pred.name} has the {what} {_shown(of_pred, digits, pred.unit)}, but {gt.name} has "
        f"{_shown(of_gt, digits, gt.unit)}. {remedy or _RESAMPLE}"
    )


def _other_extent(gt: _Space, pred: _Space, remedy: str) -> InputError:
    ours, theirs = (
        f"shape {tuple(side.sizes.tolist())} at the spacing {_shown(side.steps, 6, side.unit)}"
        + ("" if side.origin is None else f" from the origin {_shown(_origin(side), 10)}")
        for side in (gt, pred)
    )
    return InputError(
        f"{pred.name} has another extent than {gt.name}: {theirs}, against {ours}. {remedy}"
    )


def _other_orientation(gt: _Space, pred: _Space, order: Sequence[int]) -> InputError:
    assert gt.directions is not None and pred.directions is not None
    directions = gt.directions, pred.directions[:, order]
    names = [_axis_names(side) for side in directions]
    if names[0] == names[1] or gt.is_map:
        names = [_shown(side.T.round(4).ravel()) for side in directions]
    return InputError(
        f"{pred.name} has the orientation {names[1]}, but {gt.name} has {names[0]}. {_RESAMPLE}"
    )


def _axis_names(directions: Array) -> str:
    """Where each axis points, as in RAS for right, anterior and superior."""
    nearest = np.abs(directions).argmax(0).tolist()
    return "".join(
        ("LR", "PA", "IS")[world][int(directions[world, axis] > 0)]
        for axis, world in enumerate(nearest)
    )


def _shown(numbers: Iterable[float], digits: int = 6, unit: str = "") -> str:
    return f"({', '.join(f'{number + 0.0:.{digits}g}' for number in numbers)}) {unit}".rstrip()
