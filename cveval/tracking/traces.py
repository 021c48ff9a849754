"""What became of each track under CLEAR's matching, in the few values that the report needs.

Only a report or a saved result asks for this, so the parts are matched again then.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.assignment import COLUMN, ROW
from cveval.kernels.track_overlaps import COUNTED
from cveval.tracking.matching import clear_matches
from cveval.tracking.mot.rows import TrackRows
from cveval.tracking.overlaps import overlaps_of
from cveval.tracking.parts import Part

# The boxes that all close-ups hold together, and the close-ups that each part has in any case.
_MOST_BOXES, _FEWEST_CLOSE_UPS = 30_000, 2
# How many of a part's longest stretches of FN, and of FP, get a close-up.
_LONGEST = 3
# The side of a close-up, in longer sides of its box.
_CONTEXT = 1.8


class Spans(NamedTuple):
    """Stretches of frames in which a track has one outcome, by track and then by frame.

    `gt` and `pred` are indices of tracks. One is -1 where the other matches nothing.
    """

    gt: Array
    pred: Array
    first: Array
    last: Array
    boxes: Array

    def switches(self) -> tuple[Array, Array]:
        """Give the last matched span before each identity switch, and the span that it starts."""
        matched = np.flatnonzero((self.gt >= 0) & (self.pred >= 0))
        old, new = matched[:-1], matched[1:]
        is_switch = (self.gt[old] == self.gt[new]) & (self.pred[old] != self.pred[new])
        return old[is_switch], new[is_switch]

    def of_tracks(self, count: int) -> tuple[Array, Array, Array]:
        """Give the boxes, the missed boxes and the switches of each ground-truth track."""
        boxes, missed = (
            np.bincount(self.gt[chosen], self.boxes[chosen], count).astype(np.int64)
            for chosen in (self.gt >= 0, self.pred < 0)
        )
        return boxes, missed, np.bincount(self.gt[self.switches()[1]], minlength=count)


class CloseUp(NamedTuple):
    """The boxes around one box, as xywh in the square `window`, whose side counts as 1."""

    frame: int
    # Its left, its top and its side, in pixels.
    window: tuple[float, float, float]
    # The index of each box's track. It is -1 for ground truth that does not count.
    gt: Array
    gt_boxes: Array
    pred: Array
    pred_boxes: Array


class Moment(NamedTuple):
    """Close-ups of an unmatched span, or of the span before a switch and the one after it."""

    spans: list[int]
    close_ups: list[CloseUp]


class Trace(NamedTuple):
    """One class in one sequence."""

    sequence: str
    label: str
    gt_ids: list[str]
    pred_ids: list[str]
    spans: Spans
    # A row for each fragmentation: the track, its last matched frame, and the next.
    gaps: Array
    # A row for each frame with boxes: its number, and its TP, FN and FP.
    frames: Array
    moments: list[Moment]
    # The number of the video's first frame. None if its second half was numbered anew, from 1.
    first_frame: int | None


def traces_of(parts: Sequence[Part]) -> list[Trace]:
    """Trace the classes that have boxes. They share the close-ups by their numbers of switches."""
    parts = [one for part in parts for one in part.split() if len(one.gt) + len(one.pred)]
    parts.sort(key=lambda part: min(part.labels))
    sides = (side for part in parts for side in (part.gt, part.pred) if len(side))
    # No array holds such frames. The report then lists only the switches.
    if any(int(side.frames.values[-1]) >= 2**63 for side in sides):
        return []
    traces = list(map(_trace, parts))
    weights = [_LONGEST + len(trace.spans.switches()[0]) for trace in traces]
    total = sum(weights)
    return [
        trace._replace(moments=_moments(part, trace, _MOST_BOXES * weight // total))
        for part, trace, weight in zip(parts, traces, weights, strict=True)
    ]


def _trace(part: Part) -> Trace:
    overlaps, truths, false, frames = overlaps_of([part], 1), [], [], []
    for run, step, (edges, ends) in clear_matches(overlaps):
        starts, hits = run.frames.starts, np.diff(ends, prepend=0)
        numbers = run.numbers.astype(np.int64)
        gt_counts, pred_counts = np.diff(starts[:, [ROW, COLUMN]], axis=0).T
        rows = starts[:-1, ROW].repeat(hits) + run.frames.row[edges]
        columns = starts[:-1, COLUMN].repeat(hits) + run.frames.column[edges]
        partner = np.full(len(run.gt_track), -1)
        partner[rows] = run.pred_track[columns]
        # To CLEAR, a frame that has no box on one side is no gap.
        has_both = (gt_counts > 0) & (pred_counts > 0)
        steps = step + has_both.cumsum() - has_both
        truths.append([run.gt_track, partner, numbers.repeat(gt_counts), steps.repeat(gt_counts)])
        false.append(np.delete([run.pred_track, numbers.repeat(pred_counts)], columns, axis=1))
        frames.append(np.column_stack([numbers, hits, gt_counts - hits, pred_counts - hits]))
    gt, partner, frame, steps = _by_track(np.hstack(truths))
    pred, pred_frame = _by_track(np.hstack(false))
    counts = np.vstack(frames)
    spans = _spans(
        np.append(gt, np.full(len(pred), -1)),
        np.append(partner, pred),
        np.append(frame, pred_frame),
        # Some data sets label only every fifth frame.
        stride=np.diff(counts[:, 0]).min(initial=2**62),
    )
    gt, frame, steps = (column[partner >= 0] for column in (gt, frame, steps))
    at = np.flatnonzero((np.diff(gt) == 0) & (np.diff(steps) > 1))
    gaps = np.column_stack([gt[at], frame[at], frame[at + 1]])
    gt_ids, pred_ids = (list(map(str, side.ids.values.tolist())) for side in (part.gt, part.pred))
    # KITTI and BDD100K count from 0.
    first = 0 if part.gt.protocol or part.pred.protocol or not counts[0, 0] else 1
    start = None if part.gt.origin.name.endswith("val_half.txt") else first
    (label,) = part.labels.values()
    return Trace(part.sequence, label, gt_ids, pred_ids, spans, gaps, counts, [], start)


def _by_track(columns: Array) -> Array:
    return columns[:, np.argsort(columns[0], kind="stable")]


def _spans(gt: Array, pred: Array, frame: Array, stride: int) -> Spans:
    is_new = np.ones(len(gt) + 1, bool)
    is_new[1:-1] = (np.diff(gt) != 0) | (np.diff(pred) != 0) | (np.diff(frame) > stride)
    bounds = np.flatnonzero(is_new)
    starts = bounds[:-1]
    return Spans(gt[starts], pred[starts], frame[starts], frame[bounds[1:] - 1], np.diff(bounds))


def _moments(part: Part, trace: Trace, room: int) -> list[Moment]:
    """Take the first switch, the longest errors, and then the switches of the worst tracks."""
    spans = trace.spans
    old, new = spans.switches()
    counts = spans.of_tracks(len(trace.gt_ids))[2][spans.gt[new]]
    switches = np.column_stack([old, new])[np.argsort(-counts, kind="stable")].tolist()
    longest = np.argsort(-spans.boxes, kind="stable")
    errors = [
        [at]
        for side in (spans.pred, spans.gt)
        for at in longest[side[longest] < 0][:_LONGEST].tolist()
    ]
    errors.sort(key=lambda own: -spans.boxes[own[0]])
    moments: list[Moment] = []
    for own in [*switches[:1], *errors, *switches[1:]]:
        if room <= 0 and len(moments) >= _FEWEST_CLOSE_UPS:
            break
        gt, pred, first, last, _ = (column[own[0]] for column in spans)
        side, track = (part.gt, gt) if gt >= 0 else (part.pred, pred)
        rows = np.flatnonzero(side.ids.codes == track)
        frames = side.frames.values[side.frames.codes[rows]]
        middle = first + (last - first) // 2
        wanted = [last, spans.first[own[1]]] if len(own) > 1 else [middle]
        close_ups = [_close_up(part, side, rows[abs(frames - one).argmin()]) for one in wanted]
        moments.append(Moment(own, close_ups))
        # A close-up itself costs about as much as a few boxes.
        room -= sum(5 + len(one.gt) + len(one.pred) for one in close_ups)
    return moments


def _close_up(part: Part, side: TrackRows, row: int) -> CloseUp:
    frame, box = side.frames.values[side.frames.codes[row]], side.boxes[row]
    length = float(_CONTEXT * abs(box[2:]).max()) or 1.0
    corner = box[:2] + (box[2:] - length) / 2

    def around(rows: TrackRows) -> tuple[Array, Array]:
        code = next(iter(np.flatnonzero(rows.frames.values == frame).tolist()), -1)
        own = np.flatnonzero(rows.frames.codes == code)
        boxes = (rows.boxes[own] - [*corner, 0, 0]) / length
        is_seen = ((boxes[:, :2] < 1) & (boxes[:, :2] + boxes[:, 2:] > 0)).all(axis=1)
        return own[is_seen], boxes[is_seen].round(3)

    (gt, gt_boxes), (pred, pred_boxes) = around(part.gt), around(part.pred)
    tracks = np.where(part.role[gt] == COUNTED, part.gt.ids.codes[gt], -1)
    window = float(corner[0]), float(corner[1]), length
    return CloseUp(int(frame), window, tracks, gt_boxes, part.pred.ids.codes[pred], pred_boxes)
