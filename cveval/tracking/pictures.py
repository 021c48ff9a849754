"""The pictures of a sequence: its errors by frame, its tracks over time, and close-ups."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.base.text import counted
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import (
    IGNORED,
    MISSED,
    RIGHT,
    TRUTH,
    WRONG,
    Mark,
    Panel,
    Photo,
    Picture,
    Shape,
    Shapes,
)
from cveval.drawing.timelines import Curve, Lane, series, timeline
from cveval.drawing.videos import frame_names
from cveval.tracking.traces import CloseUp, Moment, Trace

_MAIN, _OTHER = Mark("matched by its main id", RIGHT), Mark("matched by another id", "#6ea8fe")
_LOST = Mark("missed", MISSED, is_error=True)
_SWITCH = Mark("identity switch", WRONG, is_error=True)
_TRACK = Mark("this track", TRUTH, is_dashed=True)
_OLD, _NEW = Mark("id before the switch", RIGHT), Mark("id after the switch", WRONG, is_error=True)
_FN = Mark("missed", MISSED, is_error=True, is_dashed=True)
_FP = Mark("false", WRONG, is_error=True)
_OTHER_GT, _OTHER_PRED = Mark("other track", IGNORED, is_dashed=True), Mark("other id", "#5580c4")
_NOT_COUNTED = Mark("ground truth, ignored", "#566074", is_dashed=True)
_LANES, _POINTS, _SIDE = 20, 150, 320
# The sequences of a page share these.
_MOST_SPANS, _MOST_PHOTOS = 40_000, 240
_NUMBER = re.compile(r"[0-9]+$")


class Listed(NamedTuple):
    """A trace, and where the tables list it."""

    trace: Trace
    first_track: int
    first_span: int
    # The row of each switch, by its sequence, class, frame and track.
    switch_rows: Mapping[tuple[Any, ...], int]

    def switch_row(self, span: int) -> int:
        """Give the row of the switch with which a span starts."""
        trace = self.trace
        track = trace.gt_ids[trace.spans.gt[span]]
        return self.switch_rows[trace.sequence, trace.label, int(trace.spans.first[span]), track]


def draw_sequence(
    parts: Sequence[Listed], ranks: Array, photographs: Photographs, among: int
) -> list[Picture]:
    """Draw one of `among` sequences. `ranks` orders the rows of the table of tracks."""
    if not parts:
        return []
    counts = np.vstack([part.trace.frames for part in parts])
    ends = int(counts[:, 0].min()), int(counts[:, 0].max())
    timelines = _timelines(parts, ranks, ends, _MOST_SPANS // among)
    frames = _Frames(photographs, [part.trace for part in parts], among)
    # In turns, so that each class has frames under its first moments.
    moments = sorted(
        ((at, part, one) for part in parts for at, one in enumerate(part.trace.moments)),
        key=lambda entry: entry[0],
    )
    close_ups = [_moment(part, one, frames) for _, part, one in moments]
    return [_overview(parts, counts, ends), *timelines, *close_ups]


def _overview(parts: Sequence[Listed], counts: Array, ends: tuple[int, int]) -> Picture:
    first, last = ends
    width = -((first - last - 1) // _POINTS)
    steps, step = np.unique((counts[:, 0] - first) // width, return_inverse=True)
    hits, missed, false = (np.bincount(step, column) for column in counts[:, 1:].T)
    at = np.minimum(first + steps * width + (width - 1) / 2, last)
    curves = [
        Curve(at, ratio(hits, hits + missed), Mark("recall", MISSED)),
        Curve(at, ratio(hits, hits + false), Mark("precision", "#c39bff")),
    ]
    by_frame: dict[int, list[tuple[bool, int]]] = {}
    for part in parts:
        shown = {moment.spans[1] for moment in part.trace.moments if len(moment.spans) > 1}
        for span in part.trace.spans.switches()[1].tolist():
            entry = span in shown, part.switch_row(span)
            by_frame.setdefault(int(part.trace.spans.first[span]), []).append(entry)
    for frame, own in by_frame.items():
        mark = _SWITCH._replace(text=f"frame {frame}: {counted(len(own), 'switch')}")
        # A little above the axis, whose numbers a dot would hide.
        curves.append(Curve(np.array([frame]), np.array([0.1]), mark._replace(row=max(own)[1])))
    flags = [is_shown for own in by_frame.values() for is_shown, _ in own]
    note = "" if all(flags) else f"{sum(flags):,} of {len(flags):,} switches have close-ups"
    return Picture({"by frame": [series(curves, *ends)]}, "all frames", note, items="switch")


def _timelines(
    parts: Sequence[Listed], ranks: Array, ends: tuple[int, int], room: int
) -> list[Picture]:
    """Lay out the tracks, worst first, on as many pictures as there is room for."""
    tracks = [
        (row, part, track)
        for part in parts
        for row, track in enumerate(
            np.unique(part.trace.spans.gt[part.trace.spans.gt >= 0]).tolist(), part.first_track
        )
    ]
    tracks.sort(key=lambda entry: ranks[entry[0]])
    pictures = []
    for start in range(0, len(tracks), _LANES):
        shown = tracks[start : start + _LANES]
        lanes = [_lane(part.trace, track, row, len(parts) > 1) for row, part, track in shown]
        room -= sum(len(lane.spans) + len(lane.events) for lane in lanes)
        title = f"by track, {start + 1:,} to {start + len(shown):,} of {len(tracks):,}"
        is_last = room <= 0 and start + _LANES < len(tracks)
        note = "the better tracks are only listed" if is_last else ""
        rows = [row for row, _, _ in shown]
        pictures.append(Picture({"tracks": [timeline(lanes, *ends)]}, title, note, rows, "track"))
        if is_last:
            break
    return pictures


def _lane(trace: Trace, track: int, row: int, names_class: bool) -> Lane:
    own = trace.spans.gt == track
    _, pred, first, last, boxes = (column[own] for column in trace.spans)
    main = np.bincount(pred[pred >= 0], boxes[pred >= 0], 1).argmax()
    name = f"{trace.label if names_class else 'track'} {trace.gt_ids[track]}"
    spans, events, previous = [], [], -1
    for partner, start, end in zip(pred.tolist(), first.tolist(), last.tolist(), strict=True):
        mark = _LOST if partner < 0 else _MAIN if partner == main else _OTHER
        what = "missed" if partner < 0 else f"id {trace.pred_ids[partner]}"
        text = f"{name}, {_between(start, end)}: {what}"
        spans.append((start, end, mark._replace(text=text, row=row)))
        if partner >= 0 and previous not in (-1, partner):
            text = f"{name}, frame {start}: from id {trace.pred_ids[previous]} to {what}"
            events.append((start, _SWITCH._replace(text=text, row=row)))
        previous = previous if partner < 0 else partner
    return Lane(name, spans, events)


def _between(first: int, last: int) -> str:
    return f"frame {first}" if first == last else f"frames {first} to {last}"


class _Frames:
    """Cuts close-ups from the frames of one sequence, until its share of them is spent."""

    def __init__(self, photographs: Photographs, traces: list[Trace], among: int) -> None:
        self.photographs, self.room = photographs, _MOST_PHOTOS // among
        self.sequence = traces[0].sequence
        names = frame_names(photographs, self.sequence, among == 1)
        numbered = {int(end[0]): name for name in names if (end := _NUMBER.search(name))}
        # Files count from 0 or from 1, whatever the rows do. CenterTrack made the halves.
        starts = [one.first_frame for one in traces if one.first_frame is not None]
        shift = int(0 not in numbered) - min(starts, default=-(len(names) // 2))
        self.names = {number - shift: name for number, name in numbered.items()}

    def under(self, close_up: CloseUp) -> list[Photo]:
        """Give the part of the frame that a close-up shows, if there is one."""
        name = self.names.get(close_up.frame)
        if name is None:
            where = f", frame {close_up.frame}" if self.names else ""
            self.photographs.lacking.append(self.sequence + where)
        if name is None or (image := self.photographs.read(name)) is None:
            return []
        self.room -= 1
        left, top, side = close_up.window
        scale = _SIDE / side
        # OpenCV counts from the middle of a pixel, and boxes count from its corner.
        x, y = (0.5 - np.array([left, top])) * scale - 0.5
        matrix = np.array([[scale, 0, x], [0, scale, y]])
        return [Photo(cv2.warpAffine(image, matrix, (_SIDE, _SIDE)))]


def _moment(part: Listed, moment: Moment, frames: _Frames) -> Picture:
    trace, span = part.trace, moment.spans[-1]
    gt, pred, first, last, _ = (int(column[span]) for column in trace.spans)
    if len(moment.spans) > 1:
        marks = {gt: _TRACK}, {int(trace.spans.pred[moment.spans[0]]): _OLD, pred: _NEW}
        title, row, items = f"switch at frame {first}", part.switch_row(span), "switch"
    else:
        marks = ({gt: _FN}, {}) if pred < 0 else ({}, {pred: _FP})
        title, row, items = _between(first, last), part.first_span + span, "box"
    has_room = frames.room > 0
    panels = [
        Panel(
            (_SIDE, _SIDE),
            [*(frames.under(one) if has_room else ()), Shapes(list(_boxes(trace, one, *marks)))],
            f"frame {one.frame}",
        )
        for one in moment.close_ups
    ]
    left, top, side = moment.close_ups[-1].window
    note = f"at x {left + side / 2:.0f}, y {top + side / 2:.0f}"
    note += "" if has_room else "; without the image, to keep the page small"
    return Picture({"close-up": panels}, title, note, [row], items)


def _boxes(
    trace: Trace, close_up: CloseUp, gt_marks: dict[int, Mark], pred_marks: dict[int, Mark]
) -> Iterator[Shape]:
    for word, ids, tracks, boxes, marks, other in (
        ("track", trace.gt_ids, close_up.gt, close_up.gt_boxes, gt_marks, _OTHER_GT),
        ("id", trace.pred_ids, close_up.pred, close_up.pred_boxes, pred_marks, _OTHER_PRED),
    ):
        # An edge that lies beyond the close-up is drawn along its border.
        near, far = (one.clip(0, 1) for one in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
        scaled = (np.hstack([near, far - near]) * _SIDE).round()
        for track, box in zip(tracks.tolist(), scaled, strict=True):
            if track < 0:
                yield Shape("box", box, _NOT_COUNTED)
            elif track in marks:
                yield Shape("box", box, marks[track], f"{word} {ids[track]}")
            else:
                yield Shape("box", box, other._replace(text=f"{word} {ids[track]}"))
