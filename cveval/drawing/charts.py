"""What a plot shows, as plain values. A result states these, and they are drawn."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.metrics import Metric

MOST_BARS, _MOST_CURVES, _MOST_POINTS = 20, 100, 400
Rows: TypeAlias = Mapping[str, Mapping[str, float]]
Ends: TypeAlias = Mapping[str, tuple[float, float]]


class CurveChart(NamedTuple):
    """Curves in the unit square. The first few get a colour and a name, and the others are grey."""

    title: str
    note: str
    # The titles of x and of y.
    axes: tuple[str, str]
    # The x and the y of each.
    curves: Mapping[str, tuple[Array, Array]]
    mean: tuple[Array, Array] | None = None
    steps: bool = False
    x_range: tuple[float, float] | None = None
    # What the names are of, such as "class". In the report, a curve then leads to the explorer.
    of: str = ""
    # What x is, if a place on a curve leads there: "threshold".
    x_of: str = ""


class BarChart(NamedTuple):
    """A bar for each name; or, with `ends`, a dot in its interval. NaN is left out."""

    title: str
    note: str
    axis: str
    values: Mapping[str, float]
    ends: Ends | None = None
    # If so, a line marks 0.
    is_difference: bool = False
    # The axis reaches at least this.
    top: float = 0
    # For each name, "red", "orange", "green" or "grey".
    colours: Mapping[str, str] | None = None
    # What the names are of, such as "class". In the report, a bar then leads to the explorer.
    of: str = ""


class ReliabilityChart(NamedTuple):
    """The mean score, the precision and the size of each bin of predictions."""

    title: str
    note: str
    score: Sequence[float]
    precision: Sequence[float]
    sizes: Sequence[int]


class SpreadChart(NamedTuple):
    """For each name, a score for each of many cases. NaN is left out."""

    title: str
    note: str
    axis: str
    values: Mapping[str, Array]
    # The index of each case's unit, to which its dot leads in the report.
    units: Mapping[str, Array] | None = None
    of: str = "class"


class ScatterChart(NamedTuple):
    """A dot for each case. Of many, those farthest from x = y and a sample of the rest."""

    title: str
    note: str
    axes: tuple[str, str]
    x: Array
    y: Array
    # The index of each case's unit, to which its dot leads in the report.
    units: Array | None = None


class ConfusionChart(NamedTuple):
    """`cells` has a row (ground truth's index in `names`, prediction's index, count) for each."""

    note: str
    names: Sequence[str]
    cells: Array


Chart: TypeAlias = (
    CurveChart | BarChart | ReliabilityChart | SpreadChart | ScatterChart | ConfusionChart
)


def largest_first(sizes: Mapping[str, float]) -> list[str]:
    """Choose the classes whose curves are drawn."""
    return sorted((name for name in sizes if sizes[name]), key=lambda n: -sizes[n])[:_MOST_CURVES]


def thinned(values: Array) -> Array:
    """Keep as many evenly spaced points of a curve as a plot can show."""
    return values[np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int))]


def ranked_chart(
    values: Mapping[str, float], ends: Ends | None, key: str, metric: Metric, noun: str
) -> BarChart:
    """Chart one metric by class, slice or unit: best first, and of many only both ends."""
    names = [name for name, value in values.items() if math.isfinite(value)]
    names.sort(key=lambda name: -metric.sign * values[name])
    note, half = "Best first.", MOST_BARS // 2
    if len(names) > MOST_BARS:
        note = f"The {half} best and the {half} worst of {len(names):,}."
        names = names[:half] + names[-half:]
    if infinite := sum(map(math.isinf, values.values())):
        note += f" It is infinite for {infinite:,} more."
    top = 1 if metric.bounds[1] == 1 else 0
    shown = {name: values[name] for name in names}
    return BarChart(f"{key} by {noun}", note, key, shown, ends, top=top, of=noun)


def class_chart(rows: Rows, ends: Mapping[str, Ends] | None, key: str, metric: Metric) -> BarChart:
    """Chart one column of the class table."""
    values = {name: row.get(key, math.nan) for name, row in rows.items()}
    own = {name: row[key] for name, row in (ends or {}).items() if key in row}
    return ranked_chart(values, own or None, key, metric, "class")


def slice_chart(rows: Rows, key: str, metric: Metric) -> BarChart:
    """Chart one column of the table of slices."""
    low, high = f"{key}_low", f"{key}_high"
    ends = {name: (row[low], row[high]) for name, row in rows.items() if low in row}
    return ranked_chart(
        {n: row[key] for n, row in rows.items()}, ends or None, key, metric, "slice"
    )


def interval_chart(summary: Mapping[str, float], ends: Ends, method: str) -> BarChart:
    """Chart the metrics of a summary that have an interval."""
    values = {key: value for key, value in summary.items() if not math.isnan(ends[key][0])}
    return BarChart("Intervals", f"{method}.", "score", values, ends, of="metric")
