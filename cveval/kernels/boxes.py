"""Overlap of axis-aligned boxes, and a survey of whether they look right."""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I64_1D, I64_2D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

# What `survey_boxes` counts.
NEGATIVE, TINY, ORDERED, SIZED, OUTSIDE, OUTSIDE_AS_CORNERS, OUTSIDE_AS_CENTRES = range(7)
SURVEY_SIZE = 7
# A cell with so many objects is cut into strips, to find the few pairs that can overlap.
_MANY, _STRIPS = 32, 32
INDEX_SHAPE = (4, _STRIPS)


@inline
def _edges(boxes: Array, row: int, corners: bool, pad: float) -> tuple[float, ...]:
    """Left, top, right, bottom and area."""
    x, y, third, fourth = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    if corners:
        return x, y, third, fourth, (third - x + pad) * (fourth - y + pad)
    return x, y, third + x, fourth + y, (third + pad) * (fourth + pad)


@inline
def _overlap(box: tuple[float, ...], space: Array, g: int, pad: float) -> float:
    left, top, right, bottom, area = box
    width = min(right, space[2, g]) - max(left, space[0, g]) + pad
    height = min(bottom, space[3, g]) - max(top, space[1, g]) + pad
    shared = width * height
    union = area if space[5, g] else area + space[4, g] - shared
    return shared / union if (width > 0) & (height > 0) else 0.0


@inline
def _strip(coordinate: float, origin: float, scale: float) -> np.uint32:
    """It never falls as the coordinate grows, which is all that the index relies on."""
    place = (coordinate - origin) * scale
    return np.uint32(min(place, _STRIPS - 1.0) if place > 0 else 0.0)


@inline
def _index_axis(
    starts: Array, ends: Array, pad: float, begun: Array, going_on: Array
) -> tuple[float, float]:
    """For each strip, a bit for each of up to 64 boxes that start by it, or end in or after it."""
    origin, end = starts[0], ends[0]
    for box in range(starts.size):
        origin, end = min(origin, starts[box]), max(end, ends[box])
    scale = _STRIPS / max(end - origin, 1e-9)
    for strip in range(_STRIPS):
        begun[strip] = going_on[strip] = 0
    for box in range(starts.size):
        begun[_strip(starts[box], origin, scale)] |= 1 << box
        going_on[_strip(ends[box] + pad, origin, scale)] |= 1 << box
    for strip in range(1, _STRIPS):
        begun[strip] |= begun[strip - 1]
        going_on[_STRIPS - 1 - strip] |= going_on[_STRIPS - strip]
    return origin, scale


@kernel
def box_overlaps(
    cells: Cells,
    pred_boxes: F64_2D,
    gt_boxes: F64_2D,
    crowd: Bool_1D,
    corners: bool,
    pad: float,
    space: Out[F64_2D],
    index: Out[I64_2D],
    out: Out[F64_1D],
) -> None:
    """The IoU of each pair of each cell, in COCO's order of operations.

    Boxes are xyxy if `corners`, else xywh; `pad` is added to every width and height. Against a
    crowd the union is the prediction alone. `space` has 6 rows as long as the most objects in a
    cell, and `index` is of `INDEX_SHAPE`.
    """
    lefts, tops, rights, bottoms = space[0], space[1], space[2], space[3]
    areas, crowds = space[4], space[5]
    for span in cells.spans:
        gt_count = span[GT_COUNT]
        for g in range(gt_count):
            row = cells.gt_rows[span[GT_START] + g]
            lefts[g], tops[g], rights[g], bottoms[g], areas[g] = _edges(gt_boxes, row, corners, pad)
            crowds[g] = crowd[row]
        rows = cells.pred_rows[span[PRED_START] : span[PRED_START] + span[PRED_COUNT]]
        overlaps = out[span[PAIR_START] : span[PAIR_START] + rows.size * gt_count]
        if gt_count < _MANY:
            for d in range(rows.size):
                box = _edges(pred_boxes, rows[d], corners, pad)
                for g in range(gt_count):
                    overlaps[np.uint64(d * gt_count + g)] = _overlap(box, space, g, pad)
            continue
        for pair in range(overlaps.size):
            overlaps[pair] = 0.0
        for first in range(0, gt_count, 64):
            some = slice(first, min(first + 64, gt_count))
            x, across = _index_axis(lefts[some], rights[some], pad, index[0], index[1])
            y, down = _index_axis(tops[some], bottoms[some], pad, index[2], index[3])
            for d in range(rows.size):
                box = _edges(pred_boxes, rows[d], corners, pad)
                near = (
                    index[0, _strip(box[2] + pad, x, across)] & index[1, _strip(box[0], x, across)]
                )
                near &= index[2, _strip(box[3] + pad, y, down)] & index[3, _strip(box[1], y, down)]
                while near:
                    g, near = first + trailing_zeros(near), without_lowest_one(near)
                    overlaps[np.uint64(d * gt_count + g)] = _overlap(box, space, g, pad)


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
