"""Oriented boxes, compared by the IoU of their polygons, or by ProbIoU."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.annotations.columns import Annotations
from cveval.annotations.quads import TURNS, areas, extents, from_array, mirrored, with_angles
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.geometry.base import (
    Geometry,
    OtherReading,
    Similarity,
    SimilarityOptions,
    coordinate_columns,
    most_truths,
)
from cveval.geometry.candidates import Local
from cveval.kernels import quads as kernels
from cveval.kernels.cells import Cells

_SIDES = ("the ground truth's", "the predictions'")
# The variances of sides of about a third of a pixel, and of 100,000 pixels.
_LEAST_VARIANCE, _MOST_VARIANCE = 0.01, 1e9


def quad_similarity(gt: Array, pred: Array, crowd: Array, floor: float = 0.0) -> Similarity:
    """The IoU of (n, 4, 2) corners. Below `floor` it may be 0."""

    def fill(cells: Cells, out: Array) -> None:
        space, work = np.empty((7, most_truths(cells))), np.empty(kernels.POINTS_SHAPE)
        kernels.quad_overlaps(cells, pred, gt, crowd, float(floor), space, work, out)

    return Local(fill, lambda rows, gt_rows: (extents(pred[rows]), extents(gt[gt_rows])))


def gaussian_similarity(gt: Array, pred: Array, floor: float = 0.0) -> Similarity:
    """The ProbIoU of the smallest rectangles around (n, 4, 2) corners, searched down to `floor`."""
    gt_gaussians, pred_gaussians = np.empty((len(gt), 6)), np.empty((len(pred), 6))
    kernels.enclosing_gaussians(gt, gt_gaussians)
    kernels.enclosing_gaussians(pred, pred_gaussians)

    def fill(cells: Cells, out: Array) -> None:
        kernels.gaussian_overlaps(cells, pred_gaussians, gt_gaussians, out)

    def reaches(rows: Array, gt_rows: Array) -> tuple[Array, Array]:
        of_pred = _reach(pred_gaussians[rows], floor, is_gt=False)
        return of_pred, _reach(gt_gaussians[gt_rows], floor, is_gt=True)

    return Local(fill, reaches) if floor > 0 else fill


def _reach(gaussians: Array, floor: float, is_gt: bool) -> Array:
    """Give the xyxy boxes that must touch for two Gaussians to have a ProbIoU of `floor`.

    Their Bhattacharyya distance is at least d² / 4v, where d is the distance of the means along
    one axis and v the sum of the variances there. The hundredths allow for ProbIoU's own epsilons
    and for rounding, unless a shape is huge or both are thin: two points have a ProbIoU of 1
    wherever they are. So a huge shape, or a thin one of the ground truth, reaches everywhere.
    """
    centres, variances, root_determinant = gaussians[:, :2], gaussians[:, 2:4], gaussians[:, 5]
    farthest = 0.01 - math.log(floor * (2 - floor)) if floor < 1 else 0.01
    with np.errstate(all="ignore"):
        total = variances.sum(axis=1)
        is_bounded = total < _MOST_VARIANCE
        if is_gt:
            is_bounded &= root_determinant**2 > _LEAST_VARIANCE * total
        radii = np.sqrt(4.04 * farthest * variances)
        boxes = np.hstack([centres - radii, centres + radii])
    return np.where(is_bounded[:, None], boxes, [-np.inf, -np.inf, np.inf, np.inf])


def _quads(side: Annotations) -> Array:
    if side.quads is None and len(side):
        raise InputError(
            f"{side.source}: it was read as upright boxes. Set iou_type (--iou-type) to obb, or "
            "choose a protocol for upright boxes."
        )
    return np.empty((0, 4, 2)) if side.quads is None else side.quads


def _complete(side: Annotations, _: SimilarityOptions, threads: int) -> Annotations:
    return replace(side, quads=_quads(side))


def _from_arrays(side: Annotations) -> Annotations:
    quads = _quads(side)
    area = np.where(np.isnan(side.area), areas(quads), side.area)
    return replace(side, boxes=to_xywh(extents(quads), "xyxy"), corners=None, area=area)


def _from_boxes(boxes: Array, options: SimilarityOptions, is_pred: bool, name: str) -> Array:
    return from_array(boxes, options.angles and options.angles[is_pred], name)


def _corner_columns(side: Annotations, rows: Array) -> dict[str, Array]:
    names = (f"{axis}{corner}" for corner in "1234" for axis in "xy")
    return dict(zip(names, _quads(side)[rows].reshape(-1, 8).T, strict=True))


def _other_angles(sides: Sides, options: SimilarityOptions) -> Iterator[OtherReading]:
    """Give every other convention, the plainest first, of sides as their readers gave them.

    A sign that is wrong on both sides mirrors both alike. That moves a score too little, and in
    either direction, to be told by it.
    """
    (gt, pred), angles = sides, options.angles
    if gt.quads is None or pred.quads is None:
        return
    if pred.angle is None:
        yield OtherReading(
            "the predictions turn the wrong way",
            "Their corners were probably made with the wrong sign of the angle. Negate it.",
            (gt, mirrored(pred)),
        )
    if angles is None:
        return

    def choices(side: Annotations, given: str) -> list[str]:
        others = [] if side.angle is None else [name for name in TURNS if name != given]
        return [given, *sorted(others, key=lambda name: TURNS[name] * TURNS[given] < 0)]

    for pair in list(product(*map(choices, sides, angles)))[1:]:
        open_sides = [at for at in (0, 1) if sides[at].angle is not None]
        changed = [at for at in open_sides if pair[at] != angles[at]]
        whose = " and ".join(f"{_SIDES[at]} angles are {pair[at]}" for at in changed)
        option = ",".join(dict.fromkeys(pair[at] for at in open_sides))
        gt, pred = (
            with_angles(one, pair[at]) if at in changed else one for at, one in enumerate(sides)
        )
        remedy = f"Set angles (--angles) to {option}."
        if len(changed) == 2:
            remedy += " No score tells the direction, so check that against the files' writer."
        yield OtherReading(whose, remedy, (gt, pred))


POLYGONS = Geometry(
    "quads",
    lambda gt, pred, _, floor: quad_similarity(_quads(gt), _quads(pred), gt.crowd, floor),
    _complete,
    lambda side, rows: coordinate_columns(_quads(side)[rows]),
    cost=100,
    shape=lambda _: (4, 2),
    from_arrays=_from_arrays,
    options=("angles",),
    from_boxes=_from_boxes,
    count_flaws=lambda side: {"crossed": kernels.count_crossed(_quads(side))},
    other_readings=_other_angles,
    table_columns=_corner_columns,
    drawn_as="polygons",
    drawing=lambda side, row, digits: np.nan_to_num(_quads(side)[row]).round(digits).tolist(),
)
GAUSSIANS = POLYGONS._replace(
    similarity=lambda gt, pred, _, floor: gaussian_similarity(_quads(gt), _quads(pred), floor),
    label="ProbIoU",
    name="ProbIoU",
)
