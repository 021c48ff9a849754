"""The metrics that `--metric` and `--max-drop` can name, beyond the keys of a summary."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.metrics import TALLY, Metric
from cveval.base.ratios import mean_of_defined
from cveval.errors import InputError, brief
from cveval.results.result import Rescored, Result


class Key(NamedTuple):
    """One metric of a result, and how to read it off the scores of some of its units."""

    metric: Metric
    value: float
    read: Callable[[Rescored, Array], float]


def find_key(result: Result, key: str, option: str) -> Key:
    """Resolve a key of the summary, METRIC/CLASS, or a mean over units such as image_mDice."""
    if key in result.summary:
        return Key(result._metric(key), result.summary[key], lambda scores, _: scores[0][key])
    column, _, name = key.partition("/")
    if column in result.per_class.get(name, ()):
        index = list(result.per_class).index(name)

        def read(scores: Rescored, _: Array) -> float:
            return float(class_column(scores, column, option)[index])

        return Key(result._metric(column), result.per_class[name][column], read)
    if key in (means := _unit_means(result)):
        metric, values = means[key]
        return Key(metric, mean_of_defined(values), lambda _, at: mean_of_defined(values[at]))
    menu = ", ".join([*result.summary, *means])
    for name, row in list(result.per_class.items())[:1]:
        menu += f", or name a class, as in {brief(f'{next(iter(row))}/{name}')}"
    raise InputError(f"{option}: there is no metric {brief(key)}. Choose from {menu}.")


def change(a: Result, b: Result, key: str, old: float, new: float, chosen: Array | None) -> float:
    """Give B's score minus A's, on the chosen units or on all.

    One infinite unit, such as a perfect image's PSNR, makes a mean infinite. Between two such
    means, the change is the mean of the units' changes, where equal scores differ by 0.
    """
    if not (math.isinf(old) and old == new):
        return new - old
    column = key.removeprefix(f"{a._unit()}_")
    first, second = (side._unit_scores().get(column) for side in (a, b))
    if first is None or second is None:
        return math.nan
    with np.errstate(invalid="ignore"):
        changes = np.where(first == second, 0, second - first)
        return float(np.mean(changes if chosen is None else changes[chosen]))


def class_column(scores: Rescored, column: str, option: str) -> Array:
    """Take one metric of every class from the scores of some units."""
    if column not in scores[1]:
        raise InputError(
            f"{option}: a class's {column} is known only for the whole data set. In slices and "
            f"intervals, a class has {', '.join(scores[1])}."
        )
    return scores[1][column]


def directed(metric: Metric, key: str, option: str) -> int:
    """Give the sign of a metric that must have a better direction."""
    if not metric.sign:
        raise InputError(f"{option}: neither more nor less {key} is better. Choose another metric.")
    return metric.sign


def _unit_means(result: Result) -> dict[str, tuple[Metric, Array]]:
    means = {}
    for column, values in result._unit_scores().items() if result._has_units() else ():
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":
            try:
                metric = result._metric(column)
            except KeyError:
                continue
            if metric.sign and metric.unit != TALLY:
                means[f"{result._unit()}_{column}"] = metric, values
    return means
