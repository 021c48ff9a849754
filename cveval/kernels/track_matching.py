"""Matches tracks frame by frame, for HOTA and for CLEAR, in TrackEval's order of operations.

Each kernel takes a run of frames and adds to the totals of its sequence, so runs go in order.
A pair is a ground-truth track and a predicted one that overlap in some frame.
"""

from typing import NamedTuple

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, I64_2D, Out
from cveval.kernels.sparse_sums import sparse_sum
from cveval.kernels.track_overlaps import (
    EDGE,
    EPSILON,
    GT,
    HIT_IOU,
    PRED,
    FrameSpace,
    Overlaps,
    match_edges,
)

# The columns of `ClearState.tracks`.
PARTNER, LAST_STEP, MATCHES, RUNS = range(4)
# What it is worth to keep the partner of the previous frame.
_CONTINUITY = 1000.0


class PairTotals(NamedTuple):
    """Sums over the frames, which start as zeros."""

    # By track: the frames that it is in.
    gt_frames: I64_1D
    pred_frames: I64_1D
    # By pair: its shares of the overlap of both boxes, and the frames with an IoU of one half.
    shares: F64_1D
    hits: I32_1D


class ClearState(NamedTuple):
    """What CLEAR remembers from frame to frame. It starts as zeros."""

    # (ground-truth track, 4).
    tracks: I64_2D
    # One element each: the frames so far with boxes on both sides, and the IoU of all matches.
    steps: I64_1D
    iou_sum: F64_1D


@kernel
def add_pair_totals(
    overlaps: Overlaps,
    pair: I32_1D,
    column_sums: Out[F64_1D],
    sums: Out[F64_1D],
    totals: Out[PairTotals],
) -> None:
    """HOTA's first pass, and the counts of IDF1. `sums` is the space of `sparse_sum`."""
    for track in overlaps.gt_track:
        totals.gt_frames[np.uint32(track)] += 1
    for track in overlaps.pred_track:
        totals.pred_frames[np.uint32(track)] += 1
    for frame in range(overlaps.starts.shape[0] - 1):
        start, stop = overlaps.starts[frame], overlaps.starts[frame + 1]
        height, width = stop[GT] - start[GT], stop[PRED] - start[PRED]
        edges = slice(start[EDGE], stop[EDGE])
        rows, columns = overlaps.row[edges], overlaps.column[edges]
        ious, pairs = overlaps.iou[edges], pair[edges]
        for column in range(width):
            column_sums[column] = 0.0
        for edge in range(rows.size):
            column_sums[np.uint32(columns[edge])] += ious[edge]
        if width == 1:
            # NumPy adds the rows of a matrix one by one, but sums a single column as a vector.
            column_sums[0] = sparse_sum(rows, ious, 0, rows.size, height, sums)
        first = 0
        while first < rows.size:
            last, row_sum = first, 0.0
            while last < rows.size and rows[np.uint64(last)] == rows[np.uint64(first)]:
                row_sum += ious[np.uint64(last)]
                last += 1
            if last - first > 2:
                row_sum = sparse_sum(columns, ious, first, last, width, sums)
            for edge in range(np.uint64(first), np.uint64(last)):
                union = column_sums[np.uint32(columns[edge])] + row_sum - ious[edge]
                if union > EPSILON:
                    totals.shares[np.uint32(pairs[edge])] += ious[edge] / union
                totals.hits[np.uint32(pairs[edge])] += ious[edge] >= 0.5
            first = last


@kernel
def match_aligned(
    overlaps: Overlaps,
    pair: I32_1D,
    alignment: F64_1D,
    floors: F64_1D,
    space: Out[FrameSpace],
    hits: Out[I32_2D],
    iou_sums: Out[F64_2D],
) -> None:
    """HOTA's second pass: one matching in each frame, which each threshold only filters.

    `hits[pair, level]` counts the matches with an IoU of `floors[level]` or more, and
    `iou_sums[0, level]` adds their IoU. The second row of `iou_sums` is space, and starts as zeros.
    """
    in_frame = iou_sums[1]
    for frame in range(overlaps.starts.shape[0] - 1):
        start, stop = overlaps.starts[frame], overlaps.starts[frame + 1]
        edges = slice(start[EDGE], stop[EDGE])
        rows, columns = overlaps.row[edges], overlaps.column[edges]
        ious, pairs = overlaps.iou[edges], pair[edges]
        if rows.size == 0:
            continue
        for edge in range(rows.size):
            space.rows[edge], space.columns[edge] = rows[edge], columns[edge]
            space.weights[edge] = alignment[np.uint32(pairs[edge])] * ious[edge]
        height, width = stop[GT] - start[GT], stop[PRED] - start[PRED]
        column_of = space.solver.links[match_edges(rows.size, height, width, space)]
        # Listed first, since whether an edge was taken is a branch that cannot be predicted.
        matches, count = space.rows, np.uint64(0)
        for edge in range(rows.size):
            matches[count] = edge
            count += np.uint64(column_of[np.uint32(rows[edge])] == columns[edge])
        for edge in matches[:count]:
            iou, counts = ious[np.uint32(edge)], hits[np.uint32(pairs[np.uint32(edge)])]
            for level in range(floors.size):
                counts[level] += iou >= floors[level]
                in_frame[level] += iou if iou >= floors[level] else 0.0
        for level in range(floors.size):
            iou_sums[0, level] += in_frame[level]
            in_frame[level] = 0.0


@kernel
def sum_association(
    hits: I32_2D,
    frames: I64_2D,
    places: I64_1D,
    size: int,
    terms: Out[F64_2D],
    sums: Out[F64_1D],
    out: Out[F64_2D],
) -> None:
    """Fill `out[:, level]` with AssA, AssRe and AssPr times the true positives.

    `frames` has the lengths of each pair's two tracks. The pairs stand at the ascending `places`
    of a matrix of all tracks, which has `size` cells. `terms` is (3, pairs) of space.
    """
    for level in range(hits.shape[1]):
        for pair in range(places.size):
            shared, gt_frames, pred_frames = hits[pair, level], frames[GT, pair], frames[PRED, pair]
            terms[0, pair] = shared * (shared / max(1, gt_frames + pred_frames - shared))
            terms[1, pair] = shared * (shared / max(1, gt_frames))
            terms[2, pair] = shared * (shared / max(1, pred_frames))
        for kind in range(3):
            out[kind, level] = sparse_sum(places, terms[kind], 0, places.size, size, sums)


@kernel
def match_continued(
    overlaps: Overlaps, space: Out[FrameSpace], state: Out[ClearState], switches: Out[I32_2D]
) -> int:
    """CLEAR's matching. Return the number of identity switches, which each fill a row.

    That has the frame within the run, the ground-truth track, and its old and new partners. A frame
    that lacks either side leaves the state as it was.
    """
    found, tracks = 0, state.tracks
    for frame in range(overlaps.starts.shape[0] - 1):
        start, stop = overlaps.starts[frame], overlaps.starts[frame + 1]
        gt_track = overlaps.gt_track[start[GT] : stop[GT]]
        pred_track = overlaps.pred_track[start[PRED] : stop[PRED]]
        if gt_track.size == 0 or pred_track.size == 0:
            continue
        # A track that was never matched has a last step of 0, which precedes no step.
        step = state.steps[0] + 2
        state.steps[0] += 1
        hits = np.uint64(0)
        for edge in range(np.uint64(start[EDGE]), np.uint64(stop[EDGE])):
            space.rows[hits], space.columns[hits] = overlaps.row[edge], overlaps.column[edge]
            space.weights[hits] = overlaps.iou[edge]
            hits += np.uint64(overlaps.iou[edge] >= HIT_IOU)
        for hit in range(hits):
            known = tracks[np.uint32(gt_track[np.uint32(space.rows[hit])])]
            partner = pred_track[np.uint32(space.columns[hit])]
            is_continued = (known[LAST_STEP] == step - 1) & (known[PARTNER] == partner)
            space.weights[hit] += _CONTINUITY if is_continued else 0.0
        answer = match_edges(np.int64(hits), gt_track.size, pred_track.size, space)
        column_of = space.solver.links[answer]
        matches, count = space.rows, np.uint64(0)
        for edge in range(np.uint64(start[EDGE]), np.uint64(stop[EDGE])):
            is_taken = column_of[np.uint32(overlaps.row[edge])] == overlaps.column[edge]
            matches[count] = edge
            count += np.uint64(is_taken & (overlaps.iou[edge] >= HIT_IOU))
        iou_sum = 0.0
        for match in matches[:count]:
            track = gt_track[np.uint32(overlaps.row[np.uint32(match)])]
            partner = pred_track[np.uint32(overlaps.column[np.uint32(match)])]
            known = tracks[np.uint32(track)]
            if known[MATCHES] and known[PARTNER] != partner:
                switch = switches[found]
                switch[0], switch[1], switch[2], switch[3] = frame, track, known[PARTNER], partner
                found += 1
            known[RUNS] += known[LAST_STEP] != step - 1
            known[MATCHES] += 1
            known[PARTNER], known[LAST_STEP] = partner, step
            iou_sum += overlaps.iou[np.uint32(match)]
        state.iou_sum[0] += iou_sum
    return found
