"""The IoU of the boxes that are scored, frame by frame, which every metric reads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cveval.arrays.assignment import match_each
from cveval.arrays.grouping import batches, grouped, numbered
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.kernels.assignment import EDGE, Matrices
from cveval.kernels.track_overlaps import (
    COUNTED,
    DISTRACTOR,
    EPSILON,
    SearchSpace,
    find_overlaps,
    keep_scored,
    mark_excused,
    repeated_id,
    take_corners,
    weigh_pairs,
)
from cveval.tracking.mot.rows import Coded, TrackRows
from cveval.tracking.parts import Part

# TrackEval lets an IoU pass that rounding has left just under one half.
HIT_IOU = 0.5 - EPSILON
# The boxes of a run of frames. Its working arrays then stay in the processor's cache.
_RUN_BOXES = 1 << 15
_EDGES_PER_BOX = 4
# A frame with more predictions is searched by a tree, which is slower to set up than bands.
_CROWDED = 1 << 10


class FrameRun(NamedTuple):
    """Some consecutive frames."""

    numbers: Array
    # A matrix of IoU for each, with the ground truth as rows.
    frames: Matrices
    # The pair of each edge.
    pair: Array
    # The track of each row and of each column of the matrices.
    gt_track: Array
    pred_track: Array


class TrackOverlaps(NamedTuple):
    """A pair is a ground-truth track and a predicted one that overlap in some frame."""

    runs: list[FrameRun]
    # The two tracks of each pair.
    gt_track: Array
    pred_track: Array
    # The frames in which each track is scored.
    gt_lengths: Array
    pred_lengths: Array


class _Side(NamedTuple):
    """The rows of frame i are `rows[offsets[i] : offsets[i + 1]]`, in the order of the file."""

    boxes: Array
    are_corners: bool
    rows: Array
    offsets: Array
    # In the order of `rows`.
    track: Array

    def cut(self, start: int, stop: int) -> "_Side":
        offsets = self.offsets[start : stop + 1]
        span = slice(offsets[0], offsets[-1])
        return self._replace(
            rows=self.rows[span], offsets=offsets - offsets[0], track=self.track[span]
        )

    def corners(self) -> Array:
        """Give the boxes as xyxy, in the order of `rows`."""
        boxes = np.empty((len(self.rows), 4))
        take_corners(self.boxes, self.rows, self.are_corners, boxes)
        return boxes


def overlaps_of(part: Part, threads: int) -> TrackOverlaps:
    numbers = Coded.of(np.concatenate([part.gt.frames.values, part.pred.frames.values])).values
    sides = [part.gt, part.pred]
    gt, pred = map_tasks(lambda side: _by_frame(side, numbers, part.by_corners), sides, threads)

    def link(span: tuple[int, int]) -> tuple[FrameRun, Array]:
        frames, keys, *tracks = _scored(part, gt.cut(*span), pred.cut(*span))
        distinct, pair = numbered(keys)
        return FrameRun(numbers[slice(*span)], frames, pair, *tracks), np.array(distinct, np.int64)

    spans = batches(np.diff(gt.offsets + pred.offsets), _RUN_BOXES)
    if len(crowded := np.flatnonzero(np.diff(pred.offsets) > _CROWDED)):
        spans = list(pairwise(np.union1d(spans, [crowded, crowded + 1]).tolist()))
    runs, distinct = zip(*map_tasks(link, spans, threads), strict=True)
    gt_tracks, pred_tracks = [run.gt_track for run in runs], [run.pred_track for run in runs]
    # Each run has numbered its own pairs.
    keys, pairs = numbered(np.concatenate(distinct))
    for run, start in zip(runs, np.cumsum([0, *map(len, distinct)]), strict=False):
        run.pair[:] = pairs[start:].take(run.pair)
    return TrackOverlaps(
        list(runs),
        *np.divmod(np.array(keys, np.int64), 1 << 32),
        gt_lengths=np.bincount(np.concatenate(gt_tracks), minlength=len(part.gt.ids.values)),
        pred_lengths=np.bincount(np.concatenate(pred_tracks), minlength=len(part.pred.ids.values)),
    )


def _by_frame(side: TrackRows, numbers: Array, by_corners: bool) -> _Side:
    frame = numbers.searchsorted(side.frames.values).astype(np.int32)
    frame, ids = frame.take(side.frames.codes), side.ids
    rows, offsets = grouped(frame, len(numbers), frame)
    track = ids.codes.take(rows)
    if (box := repeated_id(track, offsets, np.full(len(ids.values), -1, np.int64))) >= 0:
        row = rows[box]
        earlier = int(((frame == frame[row]) & (ids.codes == track[box])).argmax())
        remedy = "Give each track one box in a frame."
        if ids.values.tolist() == [-1]:
            remedy = "These seem to be detections. Give the output of a tracker."
        raise InputError(
            f"{side.origin.place(row)}: the id {ids.values[track[box]]} is in frame "
            f"{side.frames.values[side.frames.codes[row]]} twice, here and in "
            f"{side.origin.within(earlier)}. {remedy}"
        )
    if by_corners and side.corners is not None:
        return _Side(side.corners, True, rows, offsets, track)
    return _Side(side.boxes, False, rows, offsets, track)


def _scored(part: Part, gt: _Side, pred: _Side) -> tuple[Matrices, Array, Array, Array]:
    """The frames, the two tracks of each edge as one number, and the track of each box left.

    Predictions are first matched with all the ground truth. Those of a distractor are removed,
    and so are the excusable ones that are left over.
    """
    frames, role = _all_overlaps(gt, pred), part.role.take(gt.rows)
    is_counted, is_kept = role == COUNTED, np.ones_like(pred.rows, bool)
    if part.excusable is not None:
        is_kept = ~part.excusable.take(pred.rows)
    if (role == DISTRACTOR).any() or not is_kept.all():
        mark_excused(frames, role, *match_each(frames, HIT_IOU), is_kept.view(np.uint8))
    before = [np.cumsum(np.append(False, flags), dtype=np.int64) for flags in (is_counted, is_kept)]
    keys = np.empty(len(frames.weight), np.int64)
    count = keep_scored(frames, before[0], before[1], gt.track, pred.track, keys)
    # Copies, which let go of the spare room.
    edges = frames.row[:count].copy(), frames.column[:count].copy(), frames.weight[:count].copy()
    return Matrices(frames.starts, *edges), keys[:count], gt.track[is_counted], pred.track[is_kept]


def _all_overlaps(gt: _Side, pred: _Side) -> Matrices:
    starts = np.column_stack([gt.offsets, pred.offsets, np.zeros_like(gt.offsets)])
    gt_boxes, pred_boxes = gt.corners(), pred.corners()
    if len(starts) == 2 and len(pred_boxes) > _CROWDED and len(gt_boxes):
        return _crowded_overlaps(starts, gt_boxes, pred_boxes)
    search = SearchSpace.of(np.diff(pred.offsets).max(initial=0))
    room = _EDGES_PER_BOX * (len(gt_boxes) + len(pred_boxes))
    while True:
        row, column, iou = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        count = find_overlaps(gt_boxes, pred_boxes, search, Matrices(starts, row, column, iou))
        if count >= 0:
            return Matrices(starts, row[:count], column[:count], iou[:count])
        room *= 4


def _crowded_overlaps(starts: Array, gt_boxes: Array, pred_boxes: Array) -> Matrices:
    from cveval.arrays.neighbours import touching

    parts = touching(gt_boxes, pred_boxes, 1 << 19)
    row, column = map(np.concatenate, zip(*parts, strict=True))
    iou = np.empty(len(row))
    starts[1, EDGE] = count = weigh_pairs(gt_boxes, pred_boxes, row, column, iou)
    return Matrices(starts, row[:count], column[:count], iou[:count])
