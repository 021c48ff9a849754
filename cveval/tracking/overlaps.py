"""The IoU of the boxes that are scored, frame by frame, which every metric reads.

A group is one class in one sequence. Groups share no track, so the frames of several are laid end
to end like those of one long sequence, and a small group costs no kernel calls of its own.
"""

from collections.abc import Sequence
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
    group: Array
    # A matrix of IoU for each, with the ground truth as rows.
    frames: Matrices
    # The pair of each edge.
    pair: Array
    # The track of each row and of each column of the matrices.
    gt_track: Array
    pred_track: Array


class Tracks(NamedTuple):
    """The tracks of one side, by group and then by id."""

    group: Array
    ids: Array
    # The frames in which each is scored.
    lengths: Array


class TrackOverlaps(NamedTuple):
    """A pair is a ground-truth track and a predicted one that overlap in some frame."""

    runs: list[FrameRun]
    # The two tracks of each pair.
    gt_track: Array
    pred_track: Array
    gt: Tracks
    pred: Tracks
    groups: int


class _Keys(NamedTuple):
    """The group of each frame or track, and its number or id."""

    group: Array
    values: Array


class _Side(NamedTuple):
    """The rows of frame i are `rows[offsets[i] : offsets[i + 1]]`, in the order of the file."""

    boxes: Array
    are_corners: bool
    rows: Array
    offsets: Array
    tracks: _Keys
    # In the order of `rows`: the track, and a truth's role or whether a prediction is excusable.
    track: Array
    mark: Array

    def cut(self, start: int, stop: int) -> "_Side":
        offsets = self.offsets[start : stop + 1]
        span = slice(offsets[0], offsets[-1])
        rows, track, mark = self.rows[span], self.track[span], self.mark[span]
        return self._replace(rows=rows, offsets=offsets - offsets[0], track=track, mark=mark)

    def corners(self) -> Array:
        """Give the boxes as xyxy, in the order of `rows`."""
        boxes = np.empty((len(self.rows), 4))
        take_corners(self.boxes, self.rows, self.are_corners, boxes)
        return boxes


def overlaps_of(parts: Sequence[Part], threads: int) -> TrackOverlaps:
    """The groups are the classes of the first part, then those of the second, and so on."""
    keys, gts, preds = zip(*(_by_frame(part, threads) for part in parts), strict=True)
    firsts = np.cumsum([0, *(len(part.labels) for part in parts)], dtype=np.int64)
    (group, numbers), gt, pred = (
        _joined_keys(keys, firsts),
        _joined(gts, firsts),
        _joined(preds, firsts),
    )

    def link(span: tuple[int, int]) -> tuple[FrameRun, Array]:
        frames, keys, *tracks = _scored(gt.cut(*span), pred.cut(*span))
        (distinct, pair), own = numbered(keys), slice(*span)
        run = FrameRun(numbers[own], group[own], frames, pair, *tracks)
        return run, np.array(distinct, np.int64)

    spans = batches(np.diff(gt.offsets + pred.offsets), _RUN_BOXES)
    if len(crowded := np.flatnonzero(np.diff(pred.offsets) > _CROWDED)):
        spans = list(pairwise(np.union1d(spans, [crowded, crowded + 1]).tolist()))
    runs, distinct = zip(*map_tasks(link, spans, threads), strict=True)
    # Each run has numbered its own pairs.
    both, pairs = numbered(np.concatenate(distinct))
    for run, start in zip(runs, np.cumsum([0, *map(len, distinct)]), strict=False):
        run.pair[:] = pairs[start:].take(run.pair)
    return TrackOverlaps(
        list(runs),
        *np.divmod(np.array(both, np.int64), 1 << 32),
        gt=_tracks(gt.tracks, [run.gt_track for run in runs]),
        pred=_tracks(pred.tracks, [run.pred_track for run in runs]),
        groups=int(firsts[-1]),
    )


def _tracks(keys: _Keys, scored: Sequence[Array]) -> Tracks:
    return Tracks(*keys, np.bincount(np.concatenate(scored), minlength=len(keys.group)))


def _by_frame(part: Part, threads: int) -> tuple[_Keys, _Side, _Side]:
    """The frames of each class, and the rows of both sides in those."""
    sides, classes = (part.gt, part.pred), part.classes or (None, None)
    numbers, shared = Coded.of(np.concatenate([side.frames.values for side in sides]))
    cut = len(part.gt.frames.values)
    frame = [shared[:cut].take(part.gt.frames.codes), shared[cut:].take(part.pred.frames.codes)]
    frames = _Keys(np.zeros(len(numbers), np.int64), numbers)
    if part.classes is not None:
        frames, codes = _by_class(
            Coded(numbers, np.concatenate(frame)), np.concatenate(part.classes)
        )
        frame = [codes[: len(part.gt)], codes[len(part.gt) :]]
    marks = part.role, np.zeros(len(part.pred), bool) if part.excusable is None else part.excusable

    def sort(at: int) -> _Side:
        side, label = sides[at], classes[at]
        tracks, track = (
            _Keys(np.zeros(len(side.ids.values), np.int64), side.ids.values),
            side.ids.codes,
        )
        if label is not None:
            tracks, track = _by_class(side.ids, label)
        rows, offsets = grouped(frame[at], len(frames.values), frame[at])
        in_order = track.take(rows)
        if (box := repeated_id(in_order, offsets, np.full(len(tracks.values), -1, np.int64))) >= 0:
            row = rows[box]
            raise _twice(side, row, (frame[at] == frame[at][row]) & (track == track[row]), label)
        corners = side.corners if part.by_corners else None
        boxes = side.boxes if corners is None else corners
        return _Side(
            boxes, corners is not None, rows, offsets, tracks, in_order, marks[at].take(rows)
        )

    gt, pred = map_tasks(sort, range(2), threads)
    return frames, gt, pred


def _by_class(column: Coded, label: Array) -> tuple[_Keys, Array]:
    """Number the values of each class apart. A row of class -1 gets a negative code."""
    count = max(len(column.values), 1)
    used, codes = Coded.of(label.astype(np.int64) * count + column.codes)
    unscored = int(used.searchsorted(0))
    group, code = np.divmod(used[unscored:], count)
    codes -= unscored
    return _Keys(group, column.values[code]), codes


def _twice(side: TrackRows, row: int, is_alike: Array, label: Array | None) -> InputError:
    ids = side.ids.values[side.ids.codes]
    remedy = "Give each track one box in a frame."
    if ((ids if label is None else ids[label == label[row]]) == -1).all():
        remedy = "These seem to be detections. Give the output of a tracker."
    return InputError(
        f"{side.origin.place(row)}: the id {ids[row]} is in frame "
        f"{side.frames.values[side.frames.codes[row]]} twice, here and in "
        f"{side.origin.within(int(is_alike.argmax()))}. {remedy}"
    )


def _shifted(columns: Sequence[Array], firsts: Array) -> Array:
    """Join some columns, with one of `firsts` added to each."""
    joined = np.concatenate(columns)
    joined += firsts[: len(columns)].astype(joined.dtype).repeat(list(map(len, columns)))
    return joined


def _joined_keys(keys: Sequence[_Keys], first_groups: Array) -> _Keys:
    groups, values = zip(*keys, strict=True)
    return _Keys(_shifted(groups, first_groups), np.concatenate(values))


def _joined(sides: Sequence[_Side], first_groups: Array) -> _Side:
    if len(sides) == 1:
        return sides[0]
    first_rows = np.cumsum([0, *(len(side.rows) for side in sides)], dtype=np.int64)
    first_tracks = np.cumsum([0, *(len(side.tracks.group) for side in sides)])
    return _Side(
        np.concatenate([side.corners() for side in sides]),
        True,
        np.arange(first_rows[-1], dtype=np.int32),
        np.append(_shifted([side.offsets[:-1] for side in sides], first_rows), first_rows[-1]),
        _joined_keys([side.tracks for side in sides], first_groups),
        _shifted([side.track for side in sides], first_tracks),
        np.concatenate([side.mark for side in sides]),
    )


def _scored(gt: _Side, pred: _Side) -> tuple[Matrices, Array, Array, Array]:
    """The frames, the two tracks of each edge as one number, and the track of each box left.

    Predictions are first matched with all the ground truth. Those of a distractor are removed,
    and so are the excusable ones that are left over.
    """
    frames, role = _all_overlaps(gt, pred), gt.mark
    is_counted, is_kept = role == COUNTED, ~pred.mark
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
