"""The sums of HOTA, CLEAR and IDF1 over frames, in TrackEval's order of operations.

A kernel takes a run of frames and adds to the totals of their groups, so runs go in order. A group
is one class in one sequence, and `group` has that of each frame.
A pair is a ground-truth track and a predicted one that overlap in some frame. `matches` and `ends`
are what `choose_edges` found in the frames.
"""

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, I64_2D, Out
from cveval.kernels.assignment import COLUMN, EDGE, ROW, Matrices
from cveval.kernels.sparse_sums import sparse_sum
from cveval.kernels.track_overlaps import EPSILON

# What CLEAR knows of a ground-truth track: the pair and the step of its last match, and its counts.
LAST_PAIR, LAST_STEP, MATCHES, RUNS = range(4)


@kernel
def add_pair_totals(
    frames: Matrices,
    pair: I32_1D,
    column_sums: Out[F64_1D],
    sums: Out[F64_1D],
    shares: Out[F64_1D],
    hits: Out[I32_1D],
) -> None:
    """Add each pair's share of its boxes' overlaps, and count its frames with an IoU of one half.

    `column_sums` is space for a frame, and `sums` that of `sparse_sum`.
    """
    for frame in range(frames.starts.shape[0] - 1):
        start, stop = frames.starts[frame], frames.starts[frame + 1]
        height, width = stop[ROW] - start[ROW], stop[COLUMN] - start[COLUMN]
        edges = slice(start[EDGE], stop[EDGE])
        rows, columns = frames.row[edges], frames.column[edges]
        ious, pairs = frames.weight[edges], pair[edges]
        for column in range(width):
            column_sums[column] = 0.0
        for edge in range(rows.size):
            column_sums[np.uint32(columns[edge])] += ious[edge]
        first = 0
        if width == 1:
            # NumPy adds the rows of a matrix one by one, but sums a single column as a vector.
            column_sums[0] = sparse_sum(rows, ious, height, sums)
        while first < rows.size:
            last, row_sum = first, 0.0
            while last < rows.size and rows[np.uint64(last)] == rows[np.uint64(first)]:
                row_sum += ious[np.uint64(last)]
                last += 1
            if last - first > 2:
                row_sum = sparse_sum(columns[first:last], ious[first:last], width, sums)
            for edge in range(np.uint64(first), np.uint64(last)):
                union = column_sums[np.uint32(columns[edge])] + row_sum - ious[edge]
                if union > EPSILON:
                    shares[np.uint32(pairs[edge])] += ious[edge] / union
                hits[np.uint32(pairs[edge])] += ious[edge] >= 0.5
            first = last


@kernel
def count_by_threshold(
    iou: F64_1D,
    pair: I32_1D,
    matches: I64_1D,
    ends: I64_1D,
    group: I64_1D,
    floors: F64_1D,
    in_frame: Out[F64_1D],
    hits: Out[I32_2D],
    iou_sums: Out[F64_2D],
) -> None:
    """Count in `hits[pair, level]` the matches with an IoU of `floors[level]` or more.

    `iou_sums[group, level]` adds their IoU. `in_frame` is space, and starts as zeros.
    """
    for frame in range(ends.size):
        for edge in matches[ends[frame - 1] if frame else 0 : ends[frame]]:
            overlap, counts = iou[edge], hits[pair[edge]]
            for level in range(floors.size):
                counts[level] += overlap >= floors[level]
                in_frame[level] += overlap if overlap >= floors[level] else 0.0
        total = iou_sums[group[frame]]
        for level in range(floors.size):
            total[level] += in_frame[level]
            in_frame[level] = 0.0


@kernel
def sum_association(
    hits: I32_2D,
    frames: I64_2D,
    places: I64_1D,
    offsets: I64_1D,
    sizes: I64_1D,
    terms: Out[F64_2D],
    sums: Out[F64_1D],
    out: Out[F64_2D],
) -> None:
    """Add the true positives at each level, and AssA, AssRe and AssPr times those.

    `out` has these four rows for each group, and starts as zeros. `frames` has the lengths of each
    pair's two tracks. A group's pairs start at its offset, and stand at the ascending `places` of a
    matrix of all its tracks, which has `sizes[group]` cells. `terms` is (3, pairs) of space.
    """
    for group in range(sizes.size):
        start, stop = offsets[group], offsets[group + 1]
        for level in range(hits.shape[1]):
            for pair in range(start, stop):
                shared, gt_frames, pred_frames = hits[pair, level], frames[0, pair], frames[1, pair]
                out[4 * group, level] += shared
                terms[0, pair] = shared * (shared / max(1, gt_frames + pred_frames - shared))
                terms[1, pair] = shared * (shared / max(1, gt_frames))
                terms[2, pair] = shared * (shared / max(1, pred_frames))
            for kind in range(3):
                total = sparse_sum(places[start:stop], terms[kind, start:stop], sizes[group], sums)
                out[4 * group + 1 + kind, level] = total


@kernel
def follow_tracks(
    frames: Matrices,
    pair: I32_1D,
    matches: I64_1D,
    ends: I64_1D,
    group: I64_1D,
    step: int,
    gt_of_pair: I64_1D,
    tracks: Out[I64_2D],
    iou_sum: Out[F64_1D],
    switches: Out[I32_2D],
) -> int:
    """Bring CLEAR's `tracks` and `iou_sum` up to date, and return the identity switches found.

    Each fills a row with its frame within the run, the old pair and the new one. `step` counts the
    frames with boxes on both sides, from 1, and `tracks` starts as zeros.
    """
    found = 0
    for frame in range(ends.size):
        start, stop, in_frame = frames.starts[frame], frames.starts[frame + 1], 0.0
        for edge in matches[ends[frame - 1] if frame else 0 : ends[frame]]:
            known = tracks[gt_of_pair[pair[edge]]]
            if known[MATCHES] and known[LAST_PAIR] != pair[edge]:
                switch = switches[found]
                switch[0], switch[1], switch[2] = frame, known[LAST_PAIR], pair[edge]
                found += 1
            known[RUNS] += known[MATCHES] == 0 or known[LAST_STEP] != step - 1
            known[MATCHES] += 1
            known[LAST_PAIR], known[LAST_STEP] = pair[edge], step
            in_frame += frames.weight[edge]
        iou_sum[group[frame]] += in_frame
        step += stop[ROW] > start[ROW] and stop[COLUMN] > start[COLUMN]
    return found
