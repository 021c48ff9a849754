"""What a plot shows, as plain values. A task states these, and the report draws them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from cveval.base.aliases import Array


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


class BarChart(NamedTuple):
    """A bar for each name."""

    title: str
    note: str
    axis: str
    values: Mapping[str, float]


class ScatterChart(NamedTuple):
    """Predictions against the ground truth, with the diagonal."""

    title: str
    note: str
    axes: tuple[str, str]
    x: Array
    y: Array


class SpreadChart(NamedTuple):
    """For each name, a score for each of many cases. NaN is left out."""

    title: str
    note: str
    axis: str
    values: Mapping[str, Array]


class ConfusionChart(NamedTuple):
    """`cells` has a row (ground truth's place in `names`, prediction's place, count) for each."""

    note: str
    names: Sequence[str]
    cells: Array


Chart: TypeAlias = CurveChart | BarChart | ScatterChart | SpreadChart | ConfusionChart
