"""Panels that have frames along their width: lanes of spans and events, and curves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.pictures import TRUTH, Mark, Panel, Shape, Shapes

_WIDTH, _LEFT, _RIGHT, _TOP, _FOOT = 720, 104, 20, 10, 26
_LANE, _PLOT_HEIGHT, _LONGEST_NAME = 20, 170, 15
_LETTERING, _GRID = Mark("", TRUTH), Mark("", "#3b4557")


class Lane(NamedTuple):
    """One row of a timeline, such as a track."""

    name: str
    # The first and the last frame of each.
    spans: Sequence[tuple[int, int, Mark]]
    events: Sequence[tuple[int, Mark]] = ()


class Curve(NamedTuple):
    """A value for each of some frames. NaN leaves a gap."""

    frames: Array
    values: Array
    mark: Mark


class _Axis(NamedTuple):
    first: int
    last: int

    def x(self, frame: float) -> float:
        """Give the middle of a frame."""
        share = (frame - self.first + 0.5) / (self.last - self.first + 1)
        return _LEFT + share * (_WIDTH - _LEFT - _RIGHT)

    def shapes(self, bottom: float) -> list[Shape]:
        rough = max(1, (self.last - self.first) / 8)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        shapes = [Shape("label", (_LEFT - 16, bottom + 12, 1), _LETTERING, "frame")]
        for frame in range(self.first + -self.first % step, self.last + 1, step):
            x = self.x(frame)
            shapes.append(Shape("line", [(x, _TOP), (x, bottom)], _GRID))
            shapes.append(Shape("label", (x, bottom + 12, 0.5), _LETTERING, str(frame)))
        return shapes


def timeline(lanes: Sequence[Lane], first: int, last: int, title: str = "") -> Panel:
    """Lay out lanes over the frames from `first` to `last`. About 20 lanes are legible at once."""
    axis, bottom = _Axis(first, last), _TOP + _LANE * len(lanes)
    shapes = axis.shapes(bottom)
    for index, (name, spans, events) in enumerate(lanes):
        y = _TOP + _LANE * (index + 0.5)
        short = name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
        shapes.append(Shape("label", (_LEFT - 8, y, 1), _LETTERING, short))
        for start, end, mark in spans:
            left, right = axis.x(start - 0.5), axis.x(end + 0.5)
            shapes.append(Shape("bar", (left, y - 6, right - left, 12), mark))
        shapes += (Shape("points", [(axis.x(frame), y)], mark) for frame, mark in events)
    return Panel((_WIDTH, bottom + _FOOT), [Shapes(shapes)], title)


def series(curves: Sequence[Curve], first: int, last: int, title: str = "") -> Panel:
    """Plot values from 0 to 1 over the frames from `first` to `last`."""
    axis, bottom = _Axis(first, last), _TOP + _PLOT_HEIGHT
    shapes = axis.shapes(bottom)
    for value in (0, 0.5, 1):
        y = bottom - value * _PLOT_HEIGHT
        shapes.append(Shape("line", [(_LEFT, y), (_WIDTH - _RIGHT, y)], _GRID))
        shapes.append(Shape("label", (_LEFT - 8, y, 1), _LETTERING, f"{value:g}"))
    for frames, values, mark in curves:
        points = np.column_stack([[*map(axis.x, frames)], bottom - values * _PLOT_HEIGHT])
        for piece in np.split(points, np.flatnonzero(np.isnan(values))):
            if len(piece := piece[~np.isnan(piece[:, 1])]):
                shapes.append(Shape("line" if len(piece) > 1 else "points", piece, mark))
    return Panel((_WIDTH, bottom + _FOOT), [Shapes(shapes)], title)
