"""The boxes that overlap in each frame of a sequence, and which of them are scored.

A frame is a matrix of IoU with the ground truth as rows, and its edges are in row-major order.
"""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I64_1D, U8_1D, Out
from cveval.kernels.assignment import COLUMN, EDGE, ROW, Matrices

EPSILON = 2.0**-52
# What a row of the ground truth is.
IGNORED, COUNTED, DISTRACTOR = range(3)
_BANDS = 64


class SearchSpace(NamedTuple):
    """Room to find the overlaps of one frame."""

    # The left, top, right, bottom and area of each prediction.
    corners: F64_2D
    # For each axis and band, a bit for each prediction that starts by it, or ends from it on.
    bits: I64_1D

    @classmethod
    def of(cls, predictions: int) -> "SearchSpace":
        bits = np.empty(4 * _BANDS * (predictions // 64 + 1), np.int64)
        return cls(np.empty((predictions, 5)), bits)


@kernel
def repeated_id(track: I32_1D, offsets: I64_1D, last_frame: Out[I64_1D]) -> int:
    """A box whose track is in its frame already, or -1. `last_frame` starts as all -1."""
    for frame in range(offsets.size - 1):
        for box in range(offsets[frame], offsets[frame + 1]):
            if last_frame[track[box]] == frame:
                return box
            last_frame[track[box]] = frame
    return -1


@kernel
def take_corners(boxes: F64_2D, rows: I32_1D, are_corners: bool, out: Out[F64_2D]) -> None:
    """Gather some xywh or xyxy boxes, as xyxy."""
    for index in range(rows.size):
        row = np.uint64(rows[index])
        left, top = boxes[row, 0], boxes[row, 1]
        out[index, 0], out[index, 1] = left, top
        out[index, 2] = boxes[row, 2] + (0.0 if are_corners else left)
        out[index, 3] = boxes[row, 3] + (0.0 if are_corners else top)


@helper
def _band(value: float, low: float, scale: float, bands: int) -> int:
    return int(min(max((value - low) * scale, 0.0), bands - 1.0))


@helper
def _index_axis(
    axis: int, count: int, bands: int, gt_boxes: Array, search: SearchSpace
) -> tuple[float, float]:
    """Cut an axis into bands and fill its bits. Return where they start, and how many fit in 1.

    The bands span only what both sides do, so a box that strays from one side does not widen them.
    """
    corners, words = search.corners, (count + 63) >> 6
    size = bands * words
    started, unended = search.bits[2 * axis * size :], search.bits[(2 * axis + 1) * size :]
    low, high = corners[0, axis], corners[0, axis + 2]
    for column in range(count):
        low, high = min(low, corners[column, axis]), max(high, corners[column, axis + 2])
    gt_low, gt_high = high, low
    for row in range(gt_boxes.shape[0]):
        gt_low = min(gt_low, gt_boxes[row, axis])
        gt_high = max(gt_high, gt_boxes[row, axis + 2])
    low, high = max(low, gt_low), min(high, gt_high)
    scale = bands / max(high - low, EPSILON)
    for place in range(2 * size):
        started[place] = 0
    for column in range(count):
        first = _band(corners[column, axis], low, scale, bands)
        last = _band(corners[column, axis + 2], low, scale, bands)
        started[np.uint64(first * words + (column >> 6))] |= 1 << (column & 63)
        unended[np.uint64(last * words + (column >> 6))] |= 1 << (column & 63)
    for place in range(words, size):
        started[np.uint64(place)] |= started[np.uint64(place - words)]
        unended[np.uint64(size - 1 - place)] |= unended[np.uint64(size - 1 - place + words)]
    return low, scale


@helper
def _corners(boxes: Array, row: int) -> tuple[float, float, float, float, float]:
    """The area comes from the corners, where COCO's is the width times the height."""
    left, top, right, bottom = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    return left, top, right, bottom, (right - left) * (bottom - top)


@inline
def _iou(truth: tuple[float, ...], box: tuple[float, ...]) -> tuple[float, bool]:
    """The IoU of two results of `_corners`, and whether they overlap."""
    width = min(truth[2], box[2]) - max(truth[0], box[0])
    height = min(truth[3], box[3]) - max(truth[1], box[1])
    shared = max(width, 0.0) * max(height, 0.0)
    union = truth[4] + box[4] - shared
    is_edge = (shared > 0) & (truth[4] > EPSILON) & (box[4] > EPSILON) & (union > EPSILON)
    return shared / max(union, EPSILON), is_edge


@kernel
def weigh_pairs(
    gt_boxes: F64_2D, pred_boxes: F64_2D, row: Out[I32_1D], column: Out[I32_1D], iou: Out[F64_1D]
) -> int:
    """Close up a list of pairs of xyxy boxes around those that do not overlap; return the rest."""
    edge = 0
    for pair in range(row.size):
        row[edge], column[edge] = row[pair], column[pair]
        iou[edge], is_edge = _iou(_corners(gt_boxes, row[pair]), _corners(pred_boxes, column[pair]))
        edge += is_edge
    return edge


@kernel
def find_overlaps(
    gt_boxes: F64_2D, pred_boxes: F64_2D, search: Out[SearchSpace], out: Out[Matrices]
) -> int:
    """Fill in the edges of frames whose rows and columns are given; return their count, or -1.

    That says that there is no room for them. The boxes are xyxy, frame by frame.
    """
    corners, bits, edge = search.corners, search.bits, 0
    for frame in range(out.starts.shape[0] - 1):
        start, stop = out.starts[frame], out.starts[frame + 1]
        count, stop[EDGE] = stop[COLUMN] - start[COLUMN], edge
        if count == 0:
            continue
        for place in range(count):
            box = corners[place]
            box[0], box[1], box[2], box[3], box[4] = _corners(pred_boxes, start[COLUMN] + place)
        bands, words = min(count, _BANDS), (count + 63) >> 6
        truths = gt_boxes[start[ROW] : stop[ROW]]
        x, x_scale = _index_axis(0, count, bands, truths, search)
        y, y_scale = _index_axis(1, count, bands, truths, search)
        for row in range(stop[ROW] - start[ROW]):
            left, top, right, bottom, area = truth = _corners(gt_boxes, start[ROW] + row)
            if edge + count > out.weight.size:
                return -1
            lefts = _band(right, x, x_scale, bands) * words
            rights = (bands + _band(left, x, x_scale, bands)) * words
            tops = (2 * bands + _band(bottom, y, y_scale, bands)) * words
            bottoms = (3 * bands + _band(top, y, y_scale, bands)) * words
            for word in range(words if area > EPSILON else 0):
                near = bits[np.uint64(lefts + word)] & bits[np.uint64(rights + word)]
                near &= bits[np.uint64(tops + word)] & bits[np.uint64(bottoms + word)]
                while near:
                    column, slot = np.uint64(64 * word + trailing_zeros(near)), np.uint64(edge)
                    near = without_lowest_one(near)
                    other = corners[column]
                    box = other[0], other[1], other[2], other[3], other[4]
                    out.row[slot], out.column[slot] = row, column
                    out.weight[slot], is_edge = _iou(truth, box)
                    edge += is_edge
        stop[EDGE] = edge
    return edge


@kernel
def mark_excusable(
    boxes: F64_2D,
    group: I64_1D,
    regions: F64_2D,
    offsets: I64_1D,
    least_height: float,
    out: Out[U8_1D],
) -> None:
    """Tell which xyxy boxes are too low, or lie more than half in one region of their group."""
    for row in range(out.size):
        left, top, right, bottom, area = _corners(boxes, row)
        is_excusable = bottom - top <= least_height + EPSILON
        for at in range(offsets[group[row]], offsets[group[row] + 1] if area > EPSILON else 0):
            width = min(right, regions[at, 2]) - max(left, regions[at, 0])
            height = min(bottom, regions[at, 3]) - max(top, regions[at, 1])
            is_excusable |= max(width, 0.0) * max(height, 0.0) / area > 0.5 + EPSILON
        out[row] = is_excusable


@kernel
def mark_excused(
    frames: Matrices, role: U8_1D, matches: I64_1D, ends: I64_1D, is_scored: Out[U8_1D]
) -> None:
    """Set `is_scored` for each prediction that is matched, unless that is with a distractor."""
    for frame in range(ends.size):
        start = frames.starts[frame]
        for match in range(ends[frame - 1] if frame else 0, ends[frame]):
            is_object = role[start[ROW] + frames.row[matches[match]]] != DISTRACTOR
            is_scored[start[COLUMN] + frames.column[matches[match]]] = is_object


@kernel
def keep_scored(
    frames: Out[Matrices],
    gt_before: I64_1D,
    pred_before: I64_1D,
    gt_track: I32_1D,
    pred_track: I32_1D,
    pairs: Out[I64_1D],
) -> int:
    """Close up the frames around the boxes that are not scored, and return the edges left.

    For each box of a side, and for its end, `before` counts the scored boxes before it. `pairs`
    gets the two tracks of each edge, the ground truth's in the upper 32 bits.
    """
    kept = first_row = first_column = first_edge = 0
    for frame in range(1, frames.starts.shape[0]):
        stop = frames.starts[frame]
        for edge in range(np.uint64(first_edge), np.uint64(stop[EDGE])):
            row = np.uint64(first_row + frames.row[edge])
            column, slot = np.uint64(first_column + frames.column[edge]), np.uint64(kept)
            frames.row[slot] = gt_before[row] - gt_before[first_row]
            frames.column[slot] = pred_before[column] - pred_before[first_column]
            frames.weight[slot] = frames.weight[edge]
            pairs[slot] = np.int64(gt_track[row]) << 32 | pred_track[column]
            is_counted = gt_before[1:][row] - gt_before[row]
            kept += is_counted & (pred_before[1:][column] - pred_before[column])
        first_row, first_column, first_edge = stop[ROW], stop[COLUMN], stop[EDGE]
        stop[ROW], stop[COLUMN], stop[EDGE] = gt_before[first_row], pred_before[first_column], kept
    return kept
