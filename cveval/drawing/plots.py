"""Draws each kind of chart. This needs Matplotlib."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from cveval.drawing import figures
from cveval.drawing.charts import (
    BarChart,
    Chart,
    ConfusionChart,
    CurveChart,
    ReliabilityChart,
    ScatterChart,
    SpreadChart,
)
from cveval.drawing.matrix import shown_matrix

_COLOURS = {
    "red": figures.RED,
    "orange": figures.LINE_COLOURS[1],
    "green": figures.GREEN,
    "grey": figures.GREY,
}
_FARTHEST_DOTS, _OTHER_DOTS, _STOPS = 100, 900, 21
# It gives the URL of a bar, a curve, a dot or a label, if that has one. It takes what the names
# are of, one name, the index of a dot's unit, and whether this is the label.
Linker: TypeAlias = Callable[[str, str, int | None, bool], str | None]


class Plot(NamedTuple):
    title: str
    note: str
    figure: Figure


def draw_all(charts: Mapping[str, Chart], link: Linker = lambda *_: None) -> dict[str, Plot]:
    """Draw the charts that have something to show. The confusion matrix comes last."""
    names = sorted(charts, key=lambda name: name == "confusion")
    return {name: plot for name in names if (plot := _draw(charts[name], link))}


def _draw(chart: Chart, link: Linker) -> Plot | None:
    if isinstance(chart, ConfusionChart):
        shown = shown_matrix(chart)
        return shown and Plot(
            "Confusion matrix", shown.note, figures.matrix(shown.names, np.array(shown.cells))
        )
    if isinstance(chart, CurveChart):
        return _curves(chart, link) if chart.curves else None
    if isinstance(chart, ScatterChart):
        return _scatter(chart, link)
    if isinstance(chart, BarChart):
        figure = _bars(chart, link)
    elif isinstance(chart, ReliabilityChart):
        figure = figures.reliability(chart.score, chart.precision, chart.sizes)
    else:
        figure = _spread(chart, link)
    return None if figure is None else Plot(chart.title, chart.note, figure)


def _curves(chart: CurveChart, link: Linker) -> Plot:
    curves, note = list(chart.curves.items()), chart.note
    count = len(curves) if len(curves) <= len(figures.LINE_COLOURS) else 5
    if others := [curve for _, curve in curves[count:]]:
        note += f" The {count} largest classes are named, and {len(others)} more are grey."
    named = dict(curves[:count])
    figure = figures.curves(named, chart.axes, others=others, mean=chart.mean, steps=chart.steps)
    if chart.x_range:
        figure.axes[0].set_xlim(*chart.x_range)
    _link_curves(figure.axes[0], chart, count, link)
    if figure.axes[0].collections:
        note += f" A dot leads to its {chart.x_of}."
    return Plot(chart.title, note, figure)


def _link_curves(axes: Axes, chart: CurveChart, named: int, link: Linker) -> None:
    names = list(chart.curves)
    # The grey ones were drawn first. The mean, which is last, has no link.
    for name, line in zip(names[named:] + names[:named], axes.lines, strict=False):
        line.set(url=link(chart.of, name, None, False))
    for name, text in zip(names[:named], cast(Legend, axes.get_legend()).texts, strict=False):
        text.set(url=link(chart.of, name, None, True))
    if chart.x_of:
        x, y = chart.curves[names[-1]]
        stops = np.unique(np.linspace(0, len(x) - 1, _STOPS).round().astype(int))
        urls = [link(chart.x_of, repr(place), None, False) for place in x[stops].tolist()]
        if any(urls):
            dots = x[stops], np.nan_to_num(y[stops])
            axes.scatter(*dots, s=26, color=figures.INK, linewidths=0, zorder=3, urls=urls)


def _link_rows(figure: Figure, heading: str, names: Iterable[str], link: Linker) -> None:
    for name, text in zip(names, figure.axes[0].get_yticklabels(), strict=True):
        text.set(url=link(heading, name, None, True))


def _bars(chart: BarChart, link: Linker) -> Figure | None:
    values = {name: value for name, value in chart.values.items() if math.isfinite(value)}
    if not values:
        return None
    urls = [link(chart.of, name, None, False) for name in values]
    colours = [_COLOURS[chart.colours[n]] if chart.colours else figures.BLUE for n in values]
    if chart.ends is not None:
        rows = [[value, *chart.ends.get(name, (math.nan,) * 2)] for name, value in values.items()]
        figure = figures.ranges(
            list(values), np.array(rows), chart.axis, colours, chart.is_difference
        )
        figure.axes[0].collections[-1].set(urls=urls)
    else:
        figure = figures.bars(list(values), list(values.values()), chart.axis, colours, chart.top)
        for url, bar in zip(urls, figure.axes[0].patches, strict=True):
            bar.set(url=url)
    _link_rows(figure, chart.of, values, link)
    return figure


def _spread(chart: SpreadChart, link: Linker) -> Figure | None:
    cases = {name: v[~np.isnan(v)] for name, v in chart.values.items() if not np.isnan(v).all()}
    if not cases:
        return None
    figure = figures.spread(cases, chart.axis)
    _link_rows(figure, chart.of, cases, link)
    for (name, values), dots in zip(cases.items(), figure.axes[0].collections, strict=True):
        if chart.units is not None:
            units = chart.units[name][~np.isnan(chart.values[name])][figures.dotted(values)]
            dots.set(urls=[link(chart.of, name, unit, False) for unit in units.tolist()])
    return figure


def _scatter(chart: ScatterChart, link: Linker) -> Plot | None:
    shown, note = np.flatnonzero(np.isfinite(chart.x) & np.isfinite(chart.y)), chart.note
    if not len(shown):
        return None
    if len(shown) > _FARTHEST_DOTS + _OTHER_DOTS:
        note += f" Of {len(shown):,}, the {_FARTHEST_DOTS} farthest off and {_OTHER_DOTS} others."
        shown = shown[np.argsort(-np.abs(chart.y[shown] - chart.x[shown]), kind="stable")]
        others = np.linspace(_FARTHEST_DOTS, len(shown) - 1, _OTHER_DOTS).astype(int)
        shown = shown[np.r_[:_FARTHEST_DOTS, others]]
    figure = figures.scatter(chart.x[shown], chart.y[shown], chart.axes)
    if chart.units is not None:
        urls = [link("", "", unit, False) for unit in chart.units[shown].tolist()]
        figure.axes[0].collections[0].set(urls=urls)
    return Plot(chart.title, note, figure)
