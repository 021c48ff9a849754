"""Similarities: all that matching knows about geometry."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.detection.protocols import Protocol
from cveval.kernels.boxes import box_overlaps
from cveval.kernels.cells import GT_COUNT, Cells

# Fills a flat array with the matrix of each cell. It is called from several threads at once.
Similarity: TypeAlias = Callable[[Cells, Array], None]


def similarity_for(
    gt: Annotations, pred: Annotations, protocol: Protocol, floor: float = 0.0
) -> Similarity:
    """The similarity of the protocol's geometry. A pair below `floor` may be given as 0."""
    if protocol.iou_type == "keypoints":
        from cveval.geometry.keypoints import oks_similarity

        # Only a side without objects has no keypoints, and then there is no pair to compare.
        poses = [np.empty((0, 0, 3)) if s.keypoints is None else s.keypoints for s in (pred, gt)]
        return oks_similarity(poses[0], poses[1], gt.boxes, gt.area, protocol.sigmas, floor)
    if protocol.iou_type != "bbox":
        from cveval.annotations.masks import mask_similarity

        return mask_similarity(gt, pred, protocol, floor)
    if protocol.voc_rules:
        return box_similarity(gt.as_corners(), pred.as_corners(), gt.crowd, corners=True, pad=1.0)
    return box_similarity(gt.boxes, pred.boxes, gt.crowd)


def box_similarity(
    gt_boxes: Array, pred_boxes: Array, crowd: Array, corners: bool = False, pad: float = 0.0
) -> Similarity:
    """The IoU of xywh boxes, or of xyxy boxes if `corners`."""

    def fill(cells: Cells, out: Array) -> None:
        space = np.empty((6, most_truths(cells)))
        box_overlaps(cells, pred_boxes, gt_boxes, crowd, corners, pad, space, out)

    return fill


def most_truths(cells: Cells) -> int:
    """The number of truths in the cell that has the most."""
    return int(cells.spans[:, GT_COUNT].max(initial=0))


def one_cell(detections: int, truths: int) -> Cells:
    """The cell that pairs every detection with every truth."""
    spans = np.array([[0, detections, 0, truths, 0]], np.int64)
    return Cells(spans, np.arange(detections, dtype=np.int32), np.arange(truths, dtype=np.int32))


def full_matrix(similarity: Similarity, detections: int, truths: int) -> Array:
    """The similarity of every detection (rows) to every truth (columns)."""
    matrix = np.empty((detections, truths))
    if matrix.size:
        similarity(one_cell(detections, truths), matrix.reshape(-1))
    return matrix
