"""Tracks of masks, which have one mask for each frame of a video, and their overlaps."""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import multiply_low, wrapping_add
from cveval.jit.types import F64_1D, I64_1D, I64_2D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells
from cveval.kernels.instance_masks import NO_MASK, Masks, load_edges
from cveval.kernels.runs import NO_ROOM, shared_pixels

# It marks a pair that cannot reach the floor.
_APART = -1.0
_DIGEST_STEP = 0x5851F42D4C957F2D


class Tracks(NamedTuple):
    """The masks of all tracks, end to end. A frame that lacks the object has NO_MASK."""

    # Where each track starts among the masks, and where the last ends.
    offsets: I64_1D
    frames: Masks


@inline
def _comparable(pred: Masks, row: int, gt: Masks, gt_row: int) -> bool:
    if pred.kind[row] == NO_MASK or gt.kind[gt_row] == NO_MASK:
        return True
    return pred.size[row, 0] == gt.size[gt_row, 0] and pred.size[row, 1] == gt.size[gt_row, 1]


@inline
def _most_shared(pred: Array, row: int, gt: Array, gt_row: int) -> int:
    """From the `reach` of two masks."""
    stretch = min(pred[row, 2], gt[gt_row, 2]) - max(pred[row, 1], gt[gt_row, 1])
    return max(min(stretch, min(pred[row, 0], gt[gt_row, 0])), 0)


@helper
def _totals(
    pred: Masks, start: int, stop: int, gt: Masks, gt_start: int, gt_stop: int
) -> tuple[int, int]:
    """The pixels of two tracks together, and the most that they can share."""
    pixels = most = 0
    for frame in range(min(stop - start, gt_stop - gt_start)):
        row, gt_row = start + frame, gt_start + frame
        if _comparable(pred, row, gt, gt_row):
            pixels += pred.reach[row, 0] + gt.reach[gt_row, 0]
            most += _most_shared(pred.reach, row, gt.reach, gt_row)
    return pixels, most


@helper
def _add_frame(
    frame: int,
    rows: Array,
    gt_rows: Array,
    pred: Masks,
    offsets: Array,
    gt: Masks,
    gt_offsets: Array,
    loaded: Array,
    space: Array,
    shared: Array,
) -> int:
    """Add the pixels that each pair shares in one frame. No mask is decoded twice or in vain."""
    edges, pool, used = space[3], space[4], 0
    for g in range(gt_rows.size):
        loaded[g, 0] = -1
    for d in range(rows.size):
        row, count = offsets[rows[d]] + frame, -1
        if row >= offsets[rows[d] + 1]:
            continue
        for g in range(gt_rows.size):
            pair, gt_row = d * gt_rows.size + g, gt_offsets[gt_rows[g]] + frame
            if shared[pair] == _APART or gt_row >= gt_offsets[gt_rows[g] + 1]:
                continue
            if _most_shared(pred.reach, row, gt.reach, gt_row) == 0:
                continue
            if not _comparable(pred, row, gt, gt_row):
                continue
            if loaded[g, 0] < 0:
                added = load_edges(gt, gt_row, pool[used:], space)
                if added < 0:
                    return NO_ROOM
                loaded[g, 0], loaded[g, 1], used = used, used + added, used + added
            if count < 0:
                count = load_edges(pred, row, edges, space)
                if count < 0:
                    return NO_ROOM
            shared[pair] += shared_pixels(edges[:count], pool[loaded[g, 0] : loaded[g, 1]])
    return 0


@kernel
def track_ious(
    cells: Cells,
    pred: Masks,
    offsets: I64_1D,
    gt: Masks,
    gt_offsets: I64_1D,
    floor: float,
    loaded: Out[I64_2D],
    space: Out[I64_2D],
    out: Out[F64_1D],
) -> int:
    """The IoU over all frames of each pair of each cell, or 0 where that is surely below `floor`.

    Every mask is measured. As in the official code, only the frames that both tracks have are
    compared, less those with masks of two sizes. `loaded` has two numbers for each truth of a cell.
    Returns 0, or NO_ROOM for more `space`.
    """
    for span in cells.spans:
        rows = cells.pred_rows[span[PRED_START] : span[PRED_START] + span[PRED_COUNT]]
        gt_rows = cells.gt_rows[span[GT_START] : span[GT_START] + span[GT_COUNT]]
        ious, frames = out[span[PAIR_START] :], 0
        for d in range(rows.size):
            start, stop = offsets[rows[d]], offsets[rows[d] + 1]
            for g in range(gt_rows.size):
                first, last = gt_offsets[gt_rows[g]], gt_offsets[gt_rows[g] + 1]
                pixels, most = _totals(pred, start, stop, gt, first, last)
                near = most > 0 and most / (pixels - most) >= floor
                ious[d * gt_rows.size + g] = 0.0 if near else _APART
                frames = max(frames, (stop - start) * near)
        for frame in range(frames):
            if _add_frame(frame, rows, gt_rows, pred, offsets, gt, gt_offsets, loaded, space, ious):
                return NO_ROOM
        for d in range(rows.size):
            start, stop = offsets[rows[d]], offsets[rows[d] + 1]
            for g in range(gt_rows.size):
                shared = max(ious[d * gt_rows.size + g], 0.0)
                if shared > 0:
                    first, last = gt_offsets[gt_rows[g]], gt_offsets[gt_rows[g] + 1]
                    shared /= _totals(pred, start, stop, gt, first, last)[0] - shared
                ious[d * gt_rows.size + g] = shared
    return 0


@kernel
def digest_tracks(
    frames: Masks, offsets: I64_1D, rows: I64_1D, space: Out[I64_2D], out: Out[I64_1D]
) -> int:
    """Digest the pixels of some tracks, in whatever form they are. Returns 0, or NO_ROOM."""
    edges = space[3]
    for index in range(rows.size):
        digest = 0
        for row in range(offsets[rows[index]], offsets[rows[index] + 1]):
            count = load_edges(frames, row, edges, space)
            if count < 0:
                return NO_ROOM
            for edge in edges[:count]:
                digest = wrapping_add(multiply_low(digest, _DIGEST_STEP), edge)
            digest = wrapping_add(multiply_low(digest, _DIGEST_STEP), -1)
        out[index] = digest
    return 0
