"""Draws each kind of chart. This needs Matplotlib."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from cveval.drawing import figures
from cveval.drawing.charts import BarChart, Chart, ConfusionChart, CurveChart, ReliabilityChart
from cveval.drawing.matrix import shown_matrix

_COLOURS = {"red": figures.RED, "orange": figures.LINE_COLOURS[1], "grey": figures.GREY}


class Plot(NamedTuple):
    title: str
    note: str
    figure: Figure


def draw_all(charts: Mapping[str, Chart]) -> dict[str, Plot]:
    """Draw the charts that have something to show. The confusion matrix comes last."""
    names = sorted(charts, key=lambda name: name == "confusion")
    return {name: plot for name in names if (plot := _draw(charts[name]))}


def _draw(chart: Chart) -> Plot | None:
    if isinstance(chart, ConfusionChart):
        shown = shown_matrix(chart)
        return shown and Plot(
            "Confusion matrix", shown.note, figures.matrix(shown.names, np.array(shown.cells))
        )
    if isinstance(chart, CurveChart):
        return _curves(chart) if chart.curves else None
    if isinstance(chart, BarChart):
        figure = _bars(chart)
    elif isinstance(chart, ReliabilityChart):
        figure = figures.reliability(chart.score, chart.precision, chart.sizes)
    else:
        cases = {name: v[~np.isnan(v)] for name, v in chart.values.items() if not np.isnan(v).all()}
        figure = figures.spread(cases, chart.axis) if cases else None
    return None if figure is None else Plot(chart.title, chart.note, figure)


def _curves(chart: CurveChart) -> Plot:
    curves, note = list(chart.curves.items()), chart.note
    count = len(curves) if len(curves) <= len(figures.LINE_COLOURS) else 5
    if others := [curve for _, curve in curves[count:]]:
        note += f" The {count} largest classes are named, and {len(others)} more are grey."
    named = dict(curves[:count])
    figure = figures.curves(named, chart.axes, others=others, mean=chart.mean, steps=chart.steps)
    if chart.x_range:
        figure.axes[0].set_xlim(*chart.x_range)
    return Plot(chart.title, note, figure)


def _bars(chart: BarChart) -> Figure | None:
    values = {name: value for name, value in chart.values.items() if math.isfinite(value)}
    if not values:
        return None
    if chart.ends is not None:
        rows = [[value, *chart.ends.get(name, (math.nan,) * 2)] for name, value in values.items()]
        return figures.ranges(list(values), np.array(rows), chart.axis, chart.sign)
    colours = [_COLOURS[chart.colours[name]] if chart.colours else figures.BLUE for name in values]
    figure = figures.bars(list(values), list(values.values()), chart.axis, colours, chart.top)
    for name, bar in zip(values if chart.id_prefix else (), figure.axes[0].patches, strict=False):
        bar.set_gid(chart.id_prefix + name)
    return figure
