"""Columns of instance masks: their checks, their measures and their overlaps."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.types import (
    F64_1D,
    F64_2D,
    I8_1D,
    I32_1D,
    I64_1D,
    I64_2D,
    U8_1D,
    Bool_1D,
    Out,
    Writes,
)
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells
from cveval.kernels.polygons import rasterize
from cveval.kernels.rle_text import read_runs
from cveval.kernels.runs import (
    EITHER,
    FAR_VERTEX,
    NO_ROOM,
    bounds,
    combine,
    copy_edges,
    covered,
    decode_lengths,
    decode_text,
    keep_boundary,
    shared_pixels,
)

# How a mask is stored. POLYGONS are parts, each the count of its coordinates and then those.
NO_MASK, TEXT, LENGTHS, POLYGONS = range(4)
NO_USABLE_PART = -6
# What `size_masks` finds wrong.
MASK_MISSING, IMAGE_UNSIZED, OTHER_SIZE = -1, -2, -3
# Rows of work space: three for `load_edges`, then the masks being compared.
SPACE_ROWS = 5
# What `mask_overlaps` keeps of each truth in a cell.
_START, _STOP, _AREA, _LEFT, _TOP, _RIGHT, _BOTTOM = range(7)
TRUTH_FIELDS = 7
# Up to so many objects in a cell are compared without their boxes.
_FEW = 8


class Masks(NamedTuple):
    """One mask for each object, in the form that its file has."""

    kind: I8_1D
    # (n, 2) int64 height and width.
    size: I64_2D
    text_offsets: I64_1D
    text: U8_1D
    number_offsets: I64_1D
    numbers: F64_1D
    # (n, 3) int64, from `measure_masks`: set pixels (-1 if not measured), first and last edge.
    reach: I64_2D


@helper
def load_edges(masks: Masks, row: int, out: Array, space: Array) -> int:
    """The edges of one mask. The parts of a polygon are united."""
    height, width = masks.size[row, 0], masks.size[row, 1]
    if masks.kind[row] == TEXT:
        start, stop = masks.text_offsets[row], masks.text_offsets[row + 1]
        return decode_text(masks.text[start:], stop - start, height * width, out)
    numbers = masks.numbers[masks.number_offsets[row] : masks.number_offsets[row + 1]]
    if masks.kind[row] == LENGTHS:
        return decode_lengths(numbers, height * width, out)
    count = start = 0
    while start < numbers.size and count >= 0:
        stop = start + 1 + int(numbers[start])
        target = space[0] if count else out
        added = rasterize(numbers[start + 1 : stop], height, width, target, space[2])
        if count and added >= 0:
            added = copy_edges(
                space[1], combine(out[:count], target[:added], 0, EITHER, space[1]), out
            )
        count, start = added, stop
    return count


@kernel
def size_masks(
    kind: I8_1D, stated: I64_2D, image: I32_1D, known: I64_2D, checked: Bool_1D, size: Out[I64_2D]
) -> int:
    """Give each mask the `known` height and width of its image, or its own where those are 0.

    Of the `checked` masks, returns the row of the largest, or for the first bad one its code less
    eight times its row.
    """
    largest = most_pixels = 0
    for row in range(kind.size):
        own = stated[row, 0], stated[row, 1]
        of_image = known[image[row], 0], known[image[row], 1]
        height, width = of_image if of_image[0] else own
        size[row, 0], size[row, 1] = height, width
        if not checked[row]:
            continue
        if kind[row] == NO_MASK:
            return MASK_MISSING - 8 * row
        if kind[row] == POLYGONS and not of_image[0]:
            return IMAGE_UNSIZED - 8 * row
        if kind[row] != POLYGONS and (height, width) != own:
            return OTHER_SIZE - 8 * row
        if height * width > most_pixels:
            largest, most_pixels = row, height * width
    return largest


@inline
def _check_polygons(numbers: Array, farthest: float) -> int:
    start, status = 0, NO_USABLE_PART
    while start < numbers.size:
        stop = start + 1 + int(numbers[start])
        status = 0 if numbers[start] >= 6 else status
        far = 0
        for coordinate in numbers[start + 1 : stop]:
            far += not abs(coordinate) <= farthest
        if far:
            return FAR_VERTEX
        start = stop
    return status


@kernel
def measure_masks(
    masks: Annotated[Masks, Writes("reach")],
    rows: I64_1D,
    farthest: float,
    area: Out[F64_1D],
    boxes: Out[F64_2D],
    space: Out[I64_2D],
) -> int:
    """Check the masks of `rows`, fill `masks.reach`, and fill each area and box that is NaN.

    Returns 0, or for the first bad mask its code less eight times its row.
    """
    edges, runs = space[3], space[3].view(np.int32)
    for row in rows:
        needs_area, needs_box = math.isnan(area[row]), math.isnan(boxes[row, 0])
        masks.reach[row, 0] = -1
        if masks.kind[row] == POLYGONS:
            numbers = masks.numbers[masks.number_offsets[row] : masks.number_offsets[row + 1]]
            status = _check_polygons(numbers, farthest)
            if status:
                return status - 8 * row
            if not (needs_area or needs_box):
                continue
        elif masks.kind[row] == TEXT and not needs_box:
            # The runs alone tell all that is needed.
            start, stop = masks.text_offsets[row], masks.text_offsets[row + 1]
            pixels = masks.size[row, 0] * masks.size[row, 1]
            count, set_pixels = read_runs(masks.text[start:], stop - start, pixels, runs)
            if count > 1:
                masks.reach[row, 0], masks.reach[row, 1] = set_pixels, runs[0]
                masks.reach[row, 2] = pixels - (count & 1) * runs[count - 1]
                area[row] = set_pixels if needs_area else area[row]
                continue
        count = load_edges(masks, row, edges, space)
        if count < 0:
            return count - 8 * row
        masks.reach[row, 0] = covered(edges[:count])
        masks.reach[row, 1] = edges[0] if count else 0
        masks.reach[row, 2] = edges[count - 1] if count else 0
        if needs_area:
            area[row] = masks.reach[row, 0]
        if needs_box:
            left, top, right, bottom = bounds(edges[:count], masks.size[row, 0])
            boxes[row, 0], boxes[row, 1] = left, top
            boxes[row, 2], boxes[row, 3] = right - left, bottom - top
    return 0


@inline
def _load_shape(masks: Masks, row: int, ratio: float, out: Array, space: Array) -> int:
    """A mask, or its boundary if `ratio` is not negative."""
    count = load_edges(masks, row, out, space)
    if ratio < 0 or count <= 0:
        return count
    height, width = masks.size[row, 0], masks.size[row, 1]
    band = int(np.rint(ratio * math.sqrt(float(height) * height + float(width) * width)))
    return keep_boundary(out, count, height, max(band, 1), space)


@inline
def _overlap(shared: int, area: int, gt_area: int, crowd: bool) -> float:
    return shared / (area if crowd else area + gt_area - shared) if shared > 0 else 0.0


@inline
def _may_reach(most_shared: int, area: int, gt_area: int, crowd: bool, floor: float) -> bool:
    shared = min(most_shared, min(area, gt_area))
    return shared > 0 and _overlap(shared, area, gt_area, crowd) >= floor


@kernel
def mask_overlaps(
    cells: Cells,
    pred: Masks,
    gt: Masks,
    crowd: Bool_1D,
    floor: float,
    ratio: float,
    gt_facts: Out[I64_2D],
    space: Out[I64_2D],
    out: Out[F64_1D],
) -> int:
    """The IoU of each pair of each cell, or 0 where that is surely below `floor`.

    With a `ratio` that is not negative, `out` holds those already, and each that is not against a
    crowd is lowered to the IoU of the two boundaries. Returns 0, or NO_ROOM for more `space`.
    """
    edges, pool = space[3], space[4]
    for span in cells.spans:
        # Finding a mask's box takes as long as comparing two, so it pays only among many.
        used, by_boxes = 0, span[GT_COUNT] > _FEW
        for g in range(span[GT_COUNT]):
            row, facts = cells.gt_rows[span[GT_START] + g], gt_facts[g]
            count = _load_shape(gt, row, ratio, pool[used:], space)
            if count < 0:
                return NO_ROOM
            shape = pool[used : used + count]
            facts[_START], facts[_STOP], facts[_AREA] = used, used + count, covered(shape)
            box = bounds(shape[: count * by_boxes], gt.size[row, 0])
            facts[_LEFT], facts[_TOP], facts[_RIGHT], facts[_BOTTOM] = box
            used += count
        for d in range(span[PRED_COUNT]):
            row = cells.pred_rows[span[PRED_START] + d]
            overlaps = out[span[PAIR_START] + d * span[GT_COUNT] :]
            count, area = -1, pred.reach[row, 0]
            left = top = right = bottom = 0
            for g in range(span[GT_COUNT]):
                facts, is_crowd = gt_facts[g], crowd[cells.gt_rows[span[GT_START] + g]]
                shape, limit = (
                    pool[facts[_START] : facts[_STOP]],
                    overlaps[g] if ratio >= 0 else 1.0,
                )
                if ratio >= 0 and (is_crowd or limit == 0 or limit < floor):
                    continue
                overlaps[g] = 0
                if shape.size == 0:
                    continue
                if ratio < 0 and pred.reach[row, 0] >= 0:
                    # What was measured may settle the pair before the detection is decoded.
                    last = min(pred.reach[row, 2], shape[shape.size - 1])
                    stretch = last - max(pred.reach[row, 1], shape[0])
                    if not _may_reach(stretch, area, facts[_AREA], is_crowd, floor):
                        continue
                if count < 0:
                    count = _load_shape(pred, row, ratio, edges, space)
                    if count < 0:
                        return NO_ROOM
                    area = covered(edges[:count]) if ratio >= 0 or area < 0 else area
                    left, top, right, bottom = bounds(edges[: count * by_boxes], pred.size[row, 0])
                across = max(min(right, facts[_RIGHT]) - max(left, facts[_LEFT]), 0)
                down = min(bottom, facts[_BOTTOM]) - max(top, facts[_TOP])
                if not by_boxes or _may_reach(across * down, area, facts[_AREA], is_crowd, floor):
                    shared = shared_pixels(edges[:count], shape)
                    overlaps[g] = min(limit, _overlap(shared, area, facts[_AREA], is_crowd))
    return 0
