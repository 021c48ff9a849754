"""Overlap of axis-aligned boxes, and a survey of whether they look right."""

import math

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I64_1D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

# What `survey_boxes` counts.
NEGATIVE, TINY, ORDERED, SIZED, OUTSIDE, OUTSIDE_AS_CORNERS, OUTSIDE_AS_CENTRES = range(7)
SURVEY_SIZE = 7


@inline
def _edges(boxes: Array, row: int, corners: bool, pad: float) -> tuple[float, ...]:
    """Left, top, right, bottom and area."""
    x, y, third, fourth = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    if corners:
        return x, y, third, fourth, (third - x + pad) * (fourth - y + pad)
    return x, y, third + x, fourth + y, (third + pad) * (fourth + pad)


@kernel
def box_overlaps(
    cells: Cells,
    pred_boxes: F64_2D,
    gt_boxes: F64_2D,
    crowd: Bool_1D,
    corners: bool,
    pad: float,
    space: Out[F64_2D],
    out: Out[F64_1D],
) -> None:
    """The IoU of each pair of each cell, in COCO's order of operations.

    Boxes are xyxy if `corners`, else xywh; `pad` is added to every width and height. Against a
    crowd the union is the detection alone. `space` has 6 rows as long as the most truths in a cell.
    """
    lefts, tops, rights, bottoms = space[0], space[1], space[2], space[3]
    areas, crowds = space[4], space[5]
    for span in cells.spans:
        gt_count = span[GT_COUNT]
        for g in range(gt_count):
            row = cells.gt_rows[span[GT_START] + g]
            lefts[g], tops[g], rights[g], bottoms[g], areas[g] = _edges(gt_boxes, row, corners, pad)
            crowds[g] = crowd[row]
        for d in range(span[PRED_COUNT]):
            row = cells.pred_rows[span[PRED_START] + d]
            left, top, right, bottom, area = _edges(pred_boxes, row, corners, pad)
            overlaps = out[span[PAIR_START] + d * gt_count :]
            for g in range(gt_count):
                width = min(right, rights[g]) - max(left, lefts[g]) + pad
                height = min(bottom, bottoms[g]) - max(top, tops[g]) + pad
                shared = width * height
                union = area if crowds[g] else area + areas[g] - shared
                overlaps[g] = shared / union if (width > 0) & (height > 0) else 0.0


@kernel
def survey_boxes(
    boxes: F64_2D, image: I32_1D, sizes: F64_2D, limit: float, counts: Out[I64_1D]
) -> int:
    """Count the traits of xywh boxes; return the first with a number past `limit`, or -1.

    `sizes` has the width and height of each image, or zeros. NaN is past every limit.
    """
    negative = tiny = ordered = sized = outside = as_corners = as_centres = 0
    for row in range(boxes.shape[0]):
        x, y, w, h = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        largest = max(max(abs(x), abs(y)), max(abs(w), abs(h)))
        if largest > limit or math.isnan(x + y + w + h):
            return row
        negative += (w < 0) | (h < 0)
        tiny += largest <= 1.5
        ordered += (w >= x) & (h >= y)
        if 0 <= image[row] < sizes.shape[0] and sizes[image[row], 0] > 0:
            # Sound boxes overshoot a little, through rounding or a detector that does not clip.
            right, bottom = sizes[image[row], 0] * 1.05 + 1, sizes[image[row], 1] * 1.05 + 1
            sized += 1
            outside += (x + w > right) | (y + h > bottom)
            as_corners += (w > right) | (h > bottom)
            leaves = (x + w / 2 > right) | (y + h / 2 > bottom)
            as_centres += leaves | (x < w * 0.45 - 1) | (y < h * 0.45 - 1)
    counts[NEGATIVE], counts[TINY], counts[ORDERED], counts[SIZED] = negative, tiny, ordered, sized
    counts[OUTSIDE], counts[OUTSIDE_AS_CORNERS] = outside, as_corners
    counts[OUTSIDE_AS_CENTRES] = as_centres
    return -1
