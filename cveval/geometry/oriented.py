"""Oriented boxes, compared by the IoU of their polygons, or by ProbIoU."""

from dataclasses import replace

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.annotations.columns import Annotations
from cveval.annotations.quads import areas, extents, from_array
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions, most_truths
from cveval.kernels import quads as kernels
from cveval.kernels.cells import Cells


def quad_similarity(gt: Array, pred: Array, crowd: Array, floor: float = 0.0) -> Similarity:
    """The IoU of (n, 4, 2) corners. Below `floor` it may be 0."""

    def fill(cells: Cells, out: Array) -> None:
        space, work = np.empty((7, most_truths(cells))), np.empty(kernels.POINTS_SHAPE)
        kernels.quad_overlaps(cells, pred, gt, crowd, float(floor), space, work, out)

    return fill


def gaussian_similarity(gt: Array, pred: Array) -> Similarity:
    """The ProbIoU of the smallest rectangles around (n, 4, 2) corners."""
    gt_gaussians, pred_gaussians = np.empty((len(gt), 6)), np.empty((len(pred), 6))
    kernels.enclosing_gaussians(gt, gt_gaussians)
    kernels.enclosing_gaussians(pred, pred_gaussians)
    return lambda cells, out: kernels.gaussian_overlaps(cells, pred_gaussians, gt_gaussians, out)


def _quads(side: Annotations) -> Array:
    if side.quads is None and len(side):
        raise InputError(
            f"{side.source}: it was read as upright boxes. Set iou_type (--iou-type) to obb, or "
            "choose a protocol for upright boxes."
        )
    return np.empty((0, 4, 2)) if side.quads is None else side.quads


def _complete(side: Annotations, _: SimilarityOptions, threads: int) -> Annotations:
    return replace(side, quads=_quads(side))


def _doubts(side: Annotations) -> dict[str, int]:
    return {"crossed": kernels.count_crossed(_quads(side))}


def _from_arrays(side: Annotations) -> Annotations:
    quads = _quads(side)
    area = np.where(np.isnan(side.area), areas(quads), side.area)
    return replace(side, boxes=to_xywh(extents(quads), "xyxy"), corners=None, area=area)


def _from_boxes(boxes: Array, options: SimilarityOptions, is_pred: bool, name: str) -> Array:
    return from_array(boxes, options.angles and options.angles[is_pred], name)


POLYGONS = Geometry(
    "quads",
    lambda gt, pred, _, floor: quad_similarity(_quads(gt), _quads(pred), gt.crowd, floor),
    _complete,
    cost=100,
    shape=lambda _: (4, 2),
    from_arrays=_from_arrays,
    options=("angles",),
    from_boxes=_from_boxes,
    doubts=_doubts,
)
GAUSSIANS = POLYGONS._replace(
    similarity=lambda gt, pred, _, floor: gaussian_similarity(_quads(gt), _quads(pred)),
    label="ProbIoU",
    name="ProbIoU",
)
