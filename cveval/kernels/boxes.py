"""Overlap of axis-aligned boxes, and a survey of whether they look right."""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I64_1D, I64_2D, I64_3D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells
from cveval.kernels.matching import Candidates

# What `survey_boxes` counts.
NEGATIVE, TINY, ORDERED, SIZED, OUTSIDE, OUTSIDE_AS_CORNERS, OUTSIDE_AS_CENTRES = range(7)
SURVEY_SIZE = 7
# A cell with so many objects is cut into strips, to find the few pairs that can overlap.
_MANY, _STRIPS = 32, 32
INDEX_SHAPE = (4, _STRIPS)
# Finding candidates looks at one point of each prediction, so it pays among fewer objects.
_SEVERAL = 12


@inline
def _edges(boxes: Array, row: int | np.uint32, corners: bool, pad: float) -> tuple[float, ...]:
    """Left, top, right, bottom and area."""
    x, y, third, fourth = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    if corners:
        return x, y, third, fourth, (third - x + pad) * (fourth - y + pad)
    return x, y, third + x, fourth + y, (third + pad) * (fourth + pad)


@inline
def _overlap(box: tuple[float, ...], space: Array, g: int | np.uint64, pad: float) -> float:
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
def _strips_over(starts: Array, ends: Array) -> tuple[float, float]:
    """Where the strips of one axis begin, and how many fit in a length of 1."""
    origin, end = starts[0], ends[0]
    for box in range(starts.size):
        origin, end = min(origin, starts[box]), max(end, ends[box])
    return origin, _STRIPS / max(end - origin, 1e-9)


@helper
def _index_axis(
    starts: Array, ends: Array, pad: float, origin: float, scale: float, index: Array
) -> None:
    """For each strip, a bit for each of up to 64 boxes that start by it, or end in or after it."""
    begun, going_on = index[0], index[1]
    for strip in range(_STRIPS):
        begun[strip] = going_on[strip] = 0
    for box in range(starts.size):
        begun[_strip(starts[box], origin, scale)] |= 1 << box
        going_on[_strip(ends[box] + pad, origin, scale)] |= 1 << box
    for strip in range(1, _STRIPS):
        begun[strip] |= begun[strip - 1]
        going_on[_STRIPS - 1 - strip] |= going_on[_STRIPS - strip]


@inline
def _load_truths(
    rows: Array, boxes: Array, crowd: Array, corners: bool, pad: float, space: Array
) -> None:
    for g in range(rows.size):
        edges = _edges(boxes, np.uint32(rows[g]), corners, pad)
        space[0, g], space[1, g], space[2, g], space[3, g], space[4, g] = edges
        space[5, g] = crowd[np.uint32(rows[g])]


@inline
def _core(box: tuple[float, ...], pad: float, floor: float) -> tuple[float, ...]:
    """To reach `floor`, an object must end after the first two and start before the others.

    It must share that part of the box's width and of its height. The margin is far more than any
    rounding, unless the box is tiny beside its coordinates: then touching it is enough.
    """
    left, top, right, bottom = box[0], box[1], box[2] + pad, box[3] + pad
    width, height = right - left, bottom - top
    least = 1e-6 * (abs(left) + abs(top) + abs(right) + abs(bottom) + pad) + 1e-100
    share = 0.999 * floor if min(width, height) > least else 0.0
    across, down = share * width, share * height
    return left + across, top + down, right - across, bottom - down


@inline
def _add(out: Candidates, count: int, pred: int, gt: int, overlap: float, floor: float) -> int:
    """Every pair is written, and only one that reaches `floor` is kept, which takes no branch."""
    at = np.uint64(count)
    out.pred[at], out.gt[at], out.similarity[at] = pred, gt, overlap
    return count + (overlap >= floor)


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
    for span in cells.spans:
        gt_count = span[GT_COUNT]
        gt_rows = cells.gt_rows[span[GT_START] :][:gt_count]
        _load_truths(gt_rows, gt_boxes, crowd, corners, pad, space)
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
            x, across = _strips_over(lefts[some], rights[some])
            y, down = _strips_over(tops[some], bottoms[some])
            _index_axis(lefts[some], rights[some], pad, x, across, index[:2])
            _index_axis(tops[some], bottoms[some], pad, y, down, index[2:])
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
def box_candidates(
    cells: Cells,
    pred_boxes: F64_2D,
    gt_boxes: F64_2D,
    crowd: Bool_1D,
    corners: bool,
    pad: float,
    floor: float,
    space: Out[F64_2D],
    index: Out[I64_3D],
    reached: Out[I64_1D],
    out: Out[Candidates],
) -> int:
    """List the pairs that `box_overlaps` would give at least `floor`, and return their number.

    `floor` is above 0. It goes on from the cell and the rank in `reached`, and leaves there where
    `out` ran short of room. `index` has one of `INDEX_SHAPE` for every 64 objects of a cell.
    """
    lefts, tops, rights, bottoms = space[0], space[1], space[2], space[3]
    count, first_rank = 0, reached[1]
    for cell in range(reached[0], cells.spans.shape[0]):
        span = cells.spans[cell]
        gt_count, pred_start, gt_start = span[GT_COUNT], span[PRED_START], span[GT_START]
        _load_truths(cells.gt_rows[gt_start:][:gt_count], gt_boxes, crowd, corners, pad, space)
        words = (gt_count + 63) >> 6 if min(gt_count, span[PRED_COUNT]) >= _SEVERAL else 0
        x = y = across = down = 0.0
        if words:
            x, across = _strips_over(lefts[:gt_count], rights[:gt_count])
            y, down = _strips_over(tops[:gt_count], bottoms[:gt_count])
        for word in range(words):
            some = slice(64 * word, min(64 * word + 64, gt_count))
            _index_axis(lefts[some], rights[some], pad, x, across, index[word][:2])
            _index_axis(tops[some], bottoms[some], pad, y, down, index[word][2:])
        for pred in range(pred_start + first_rank, pred_start + span[PRED_COUNT]):
            if count + gt_count > out.pred.size:
                reached[0], reached[1] = cell, pred - pred_start
                return count
            box = _edges(pred_boxes, np.uint32(cells.pred_rows[np.uint64(pred)]), corners, pad)
            if not words:
                for g in range(gt_count):
                    count = _add(
                        out, count, pred, gt_start + g, _overlap(box, space, g, pad), floor
                    )
                continue
            core = _core(box, pad, floor)
            left, right = _strip(core[0], x, across), _strip(core[2], x, across)
            top, bottom = _strip(core[1], y, down), _strip(core[3], y, down)
            for word in range(words):
                near = index[word, 0, right] & index[word, 1, left]
                near &= index[word, 2, bottom] & index[word, 3, top]
                while near:
                    g, near = 64 * word + trailing_zeros(near), without_lowest_one(near)
                    overlap = _overlap(box, space, np.uint64(g), pad)
                    count = _add(out, count, pred, gt_start + g, overlap, floor)
        first_rank = 0
    reached[0] = cells.spans.shape[0]
    return count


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
