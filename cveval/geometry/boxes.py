"""Axis-aligned boxes, compared by IoU."""

from collections.abc import Iterator

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.geometry.base import (
    Geometry,
    Similarity,
    SimilarityOptions,
    coordinate_columns,
    most_truths,
)
from cveval.geometry.candidates import Local
from cveval.kernels.boxes import INDEX_SHAPE, box_candidates, box_overlaps
from cveval.kernels.cells import Cells
from cveval.kernels.matching import Candidates

# So many candidates stay in the processor's cache until they are matched.
_ROOM = 1 << 15


def box_similarity(
    gt_boxes: Array, pred_boxes: Array, crowd: Array, corners: bool = False, pad: float = 0.0
) -> Local:
    """The IoU of xywh boxes, or of xyxy boxes if `corners`."""
    given = pred_boxes, gt_boxes, crowd, corners, pad

    def fill(cells: Cells, out: Array) -> None:
        space, index = np.empty((6, most_truths(cells))), np.empty(INDEX_SHAPE, np.int64)
        box_overlaps(cells, *given, space, index, out)

    def padded(boxes: Array) -> Array:
        return np.hstack([boxes[:, :2], boxes[:, 2:] + (0 if corners else boxes[:, :2]) + pad])

    def search(cells: Cells, floor: float) -> Iterator[Candidates]:
        most, reached = most_truths(cells), np.zeros(2, np.int64)
        space, index = np.empty((6, most)), np.empty((most // 64 + 1, *INDEX_SHAPE), np.int64)
        room = Candidates.of(_ROOM + 2 * most)
        while reached[0] < len(cells.spans):
            yield room.take(
                slice(box_candidates(cells, *given, floor, space, index, reached, room))
            )

    return Local(fill, lambda pred, gt: (padded(pred_boxes[pred]), padded(gt_boxes[gt])), search)


def complete_boxes(side: Annotations, _: SimilarityOptions, threads: int) -> Annotations:
    """Where a mask stands in for a box or an area, fill those in."""
    if side.masks is None:
        return side
    from cveval.annotations.masks import complete_masks

    return complete_masks(side, False, threads)


def _similarity(gt: Annotations, pred: Annotations, options: SimilarityOptions, _: float) -> Local:
    sides = (gt.as_corners(), pred.as_corners()) if options.on_corners else (gt.boxes, pred.boxes)
    return box_similarity(*sides, gt.crowd, options.on_corners, options.pixel_pad)


def _float32_similarity(
    gt: Annotations, pred: Annotations, options: SimilarityOptions, floor: float
) -> Similarity:
    """Find the pairs that can matter as usual, and compute those again in float32."""
    from cveval.kernels.boxes_float32 import redo_in_float32

    rough = _similarity(gt, pred, options, floor)

    def fill(cells: Cells, out: Array) -> None:
        rough(cells, out)
        redo_in_float32(cells, pred.boxes, gt.boxes, gt.crowd, options.pixel_pad, floor / 2, out)

    return Local(fill, rough.extents)


BOXES = Geometry(
    "boxes",
    _similarity,
    complete_boxes,
    lambda side, rows: coordinate_columns(side.as_corners()[rows]),
    cost=24,
    shape=lambda _: (4,),
    clipped_points=lambda side: side.as_corners().reshape(-1, 2, 2),
)
IN_FLOAT32 = BOXES._replace(name="IoU in float32", similarity=_float32_similarity)
