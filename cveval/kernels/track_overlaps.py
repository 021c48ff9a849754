"""The boxes that overlap in each frame of a sequence, once distractors have taken theirs."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import trailing_zeros
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.assignment import AssignmentSpace, assign

EPSILON = 2.0**-52
# TrackEval lets an IoU pass that rounding has left just under one half.
HIT_IOU = 0.5 - EPSILON
# What a row of the ground truth is.
IGNORED, COUNTED, DISTRACTOR = range(3)
# The columns of `Overlaps.starts`.
GT, PRED, EDGE = range(3)
_BANDS = 64


class Side(NamedTuple):
    """The ground truth or the predictions of a run of frames."""

    # xywh, and the number of each box's track.
    boxes: F64_2D
    track: I32_1D
    # Frame i has `rows[offsets[i] : offsets[i + 1]]`, in the order of the file.
    rows: I32_1D
    offsets: I64_1D


class Overlaps(NamedTuple):
    """Each frame's matrix of IoU, with ground truth as rows, as its edges in row-major order."""

    # (frames + 1, 3): where each frame starts in `gt_track`, in `pred_track` and in the edges.
    starts: I64_2D
    gt_track: I32_1D
    pred_track: I32_1D
    row: I32_1D
    column: I32_1D
    iou: F64_1D


class FrameSpace(NamedTuple):
    """Room to match one frame."""

    solver: AssignmentSpace
    # The edges that are given to the solver.
    rows: I32_1D
    columns: I32_1D
    weights: F64_1D

    @classmethod
    def of(cls, side: int, edges: int) -> "FrameSpace":
        ends = np.empty((2, edges), np.int32)
        return cls(AssignmentSpace.of(side, edges), ends[0], ends[1], np.empty(edges))


class SearchSpace(NamedTuple):
    """Room to find the overlaps of one frame."""

    # The left, top, right, bottom and area of each prediction.
    corners: F64_2D
    # For each axis and band, a bit for each prediction that starts by it, or ends from it on.
    bits: I64_1D
    # The place of each row and column among those that stay, or -1.
    places: I32_2D

    @classmethod
    def of(cls, side: int) -> "SearchSpace":
        bits = np.empty(4 * _BANDS * (side // 64 + 1), np.int64)
        return cls(np.empty((side, 5)), bits, np.empty((2, side), np.int32))


@inline
def match_edges(count: int, height: int, width: int, space: FrameSpace) -> int:
    """`assign` for the first edges of `space`."""
    rows, columns, weights = space.rows[:count], space.columns[:count], space.weights[:count]
    return assign(rows, columns, weights, height, width, space.solver)


@kernel
def repeated_id(side: Side, last_frame: Out[I64_1D]) -> int:
    """A row whose track is in its frame already, or -1. `last_frame` starts as all -1."""
    for frame in range(side.offsets.size - 1):
        for row in side.rows[side.offsets[frame] : side.offsets[frame + 1]]:
            track = np.uint32(side.track[np.uint32(row)])
            if last_frame[track] == frame:
                return row
            last_frame[track] = frame
    return -1


@inline
def _band(value: float, low: float, scale: float, bands: int) -> int:
    return int(min(max((value - low) * scale, 0.0), bands - 1.0))


@helper
def _index_axis(axis: int, count: int, bands: int, search: SearchSpace) -> tuple[float, float]:
    """Cut an axis into bands and fill its bits. Return where they start, and how many fit in 1."""
    corners, words = search.corners, (count + 63) >> 6
    size = bands * words
    started, unended = search.bits[2 * axis * size :], search.bits[(2 * axis + 1) * size :]
    low, high = corners[0, axis], corners[0, axis + 2]
    for column in range(count):
        low, high = min(low, corners[column, axis]), max(high, corners[column, axis + 2])
    scale = bands / max(high - low, EPSILON)
    for place in range(2 * size):
        started[place] = 0
    for column in range(count):
        word, bit = column >> 6, 1 << (column & 63)
        started[np.uint64(_band(corners[column, axis], low, scale, bands) * words + word)] |= bit
        unended[np.uint64(_band(corners[column, axis + 2], low, scale, bands) * words + word)] |= (
            bit
        )
    for place in range(words, size):
        started[np.uint64(place)] |= started[np.uint64(place - words)]
        unended[np.uint64(size - 1 - place)] |= unended[np.uint64(size - 1 - place + words)]
    return low, scale


@inline
def _corners(boxes: Array, row: int) -> tuple[float, float, float, float, float]:
    """The area comes from the corners, where COCO's is the width times the height."""
    left, top = boxes[row, 0], boxes[row, 1]
    right, bottom = left + boxes[row, 2], top + boxes[row, 3]
    return left, top, right, bottom, (right - left) * (bottom - top)


@helper
def _add_edges(
    gt_boxes: Array, gt_rows: Array, count: int, search: SearchSpace, out: Overlaps, edge: int
) -> int:
    """Append a frame's edges to `count` predictions; return the next edge, or -1 if out of room."""
    corners, bits = search.corners, search.bits
    bands, words = min(count, _BANDS), (count + 63) >> 6
    x, x_scale = _index_axis(0, count, bands, search)
    y, y_scale = _index_axis(1, count, bands, search)
    for row in range(gt_rows.size):
        left, top, right, bottom, area = _corners(gt_boxes, np.uint32(gt_rows[row]))
        if edge + count > out.iou.size:
            return -1
        lefts = _band(right, x, x_scale, bands) * words
        rights = (bands + _band(left, x, x_scale, bands)) * words
        tops = (2 * bands + _band(bottom, y, y_scale, bands)) * words
        bottoms = (3 * bands + _band(top, y, y_scale, bands)) * words
        for word in range(words if area > EPSILON else 0):
            near = bits[np.uint64(lefts + word)] & bits[np.uint64(rights + word)]
            near &= bits[np.uint64(tops + word)] & bits[np.uint64(bottoms + word)]
            while near:
                column, place = np.uint64(64 * word + trailing_zeros(near)), np.uint64(edge)
                near &= near - 1
                width = min(right, corners[column, 2]) - max(left, corners[column, 0])
                height = min(bottom, corners[column, 3]) - max(top, corners[column, 1])
                shared = max(width, 0.0) * max(height, 0.0)
                union = area + corners[column, 4] - shared
                out.row[place], out.column[place] = row, column
                out.iou[place] = shared / max(union, EPSILON)
                edge += (shared > 0) & (corners[column, 4] > EPSILON) & (union > EPSILON)
    return edge


@kernel
def find_overlaps(
    gt: Side,
    role: U8_1D,
    pred: Side,
    search: Out[SearchSpace],
    space: Out[FrameSpace],
    out: Out[Overlaps],
) -> int:
    """Fill `out` with the boxes that are scored. Return -1 if it has no room for the edges.

    Predictions are first matched with all the ground truth, and those of a distractor are removed.
    `space` must have room for as many edges as `out`.
    """
    row_place, column_place = search.places[GT], search.places[PRED]
    gt_end = pred_end = edge_end = 0
    out.starts[0, GT] = out.starts[0, PRED] = out.starts[0, EDGE] = 0
    for frame in range(gt.offsets.size - 1):
        gt_rows = gt.rows[gt.offsets[frame] : gt.offsets[frame + 1]]
        pred_rows = pred.rows[pred.offsets[frame] : pred.offsets[frame + 1]]
        height, width, first = gt_rows.size, pred_rows.size, edge_end
        for column in range(width):
            box = search.corners[column]
            box[0], box[1], box[2], box[3], box[4] = _corners(pred.boxes, pred_rows[column])
            column_place[column] = 0
        if height and width:
            edge_end = _add_edges(gt.boxes, gt_rows, width, search, out, first)
            if edge_end < 0:
                return -1
        rows, columns = out.row[first:edge_end], out.column[first:edge_end]
        ious = out.iou[first:edge_end]
        kept = distractors = 0
        for row in range(height):
            source = np.uint32(gt_rows[row])
            out.gt_track[gt_end + kept] = gt.track[source]
            row_place[row] = kept if role[source] == COUNTED else -1
            kept += role[source] == COUNTED
            distractors += role[source] == DISTRACTOR
        gt_end += kept
        if distractors:
            hits = np.uint64(0)
            for edge in range(rows.size):
                space.rows[hits], space.columns[hits] = rows[edge], columns[edge]
                space.weights[hits] = ious[edge]
                hits += np.uint64(ious[edge] >= HIT_IOU)
            column_of = space.solver.links[match_edges(np.int64(hits), height, width, space)]
            for edge in range(np.int64(hits)):
                row, column = space.rows[edge], space.columns[edge]
                if role[gt_rows[row]] == DISTRACTOR and column_of[row] == column:
                    column_place[column] = -1
        is_whole, kept = kept == height, 0
        for column in range(width):
            if column_place[column] == 0:
                out.pred_track[pred_end + kept] = pred.track[pred_rows[column]]
                column_place[column] = kept
                kept += 1
        pred_end += kept
        if not is_whole:
            edge_end = first
            for edge in range(rows.size):
                row = row_place[np.uint32(rows[edge])]
                column = column_place[np.uint32(columns[edge])]
                place = np.uint64(edge_end)
                out.row[place], out.column[place], out.iou[place] = row, column, ious[edge]
                edge_end += (row | column) >= 0
        ends = out.starts[frame + 1]
        ends[GT], ends[PRED], ends[EDGE] = gt_end, pred_end, edge_end
    return 0


@kernel
def name_pairs(overlaps: Overlaps, pred_tracks: int, keys: Out[I64_1D]) -> None:
    """For each edge, its ground-truth track times `pred_tracks`, plus its predicted track."""
    starts = overlaps.starts
    for frame in range(starts.shape[0] - 1):
        gt_track = overlaps.gt_track[starts[frame, GT] :]
        pred_track = overlaps.pred_track[starts[frame, PRED] :]
        for edge in range(np.uint64(starts[frame, EDGE]), np.uint64(starts[frame + 1, EDGE])):
            row, column = np.uint32(overlaps.row[edge]), np.uint32(overlaps.column[edge])
            keys[edge] = gt_track[row] * pred_tracks + pred_track[column]
