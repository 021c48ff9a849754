"""Which plots a result has. A task that is not known here gets one of its class table."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from cveval.analysis.breakdown import Breakdown, BreakdownOptions, break_down
from cveval.analysis.comparison import Comparison
from cveval.analysis.explanation import Explanation
from cveval.base.aliases import Array
from cveval.base.charts import BarChart, Chart, ConfusionChart, CurveChart, SpreadChart
from cveval.classification.result import ClassificationResult
from cveval.detection.headline import usual_iou
from cveval.detection.result import DetectionResult
from cveval.report import figures
from cveval.result import Result

_MOST_BARS, _MOST_CURVES, _MOST_IN_MATRIX, _MOST_POINTS = 20, 100, 100, 400


class Plot(NamedTuple):
    title: str
    note: str
    figure: Figure


def breakdown_of(result: Result, threads: int) -> Breakdown | None:
    """The error analysis of a detection result that still has its boxes."""
    if isinstance(result, Explanation):
        return result._breakdown
    if isinstance(result, DetectionResult) and result._evidence.inputs is not None:
        return break_down(result, BreakdownOptions(), threads)
    return None


def charts(result: Result, parts: Breakdown | None) -> dict[str, Plot]:
    """The plots that have something to show, by name, in the order of the page."""
    found: dict[str, Plot | None] = {}
    if isinstance(result, Comparison):
        found["differences"] = _intervals(result)
    if isinstance(result, DetectionResult):
        found["precision_recall"] = _detection_curves(result)
    if isinstance(result, ClassificationResult) and result._ranking is not None:
        found |= _classifier_curves(result)
    if parts is not None:
        found["error_types"] = _error_types(parts)
    if result.intervals and not isinstance(result, Comparison):
        found["intervals"] = _intervals(result)
    found["classes"] = _classes(result)
    names = list(result.per_class)
    if parts is not None:
        found["confusion"] = _confusion(parts.names, parts.confusion, f"Objects, for {parts.at()}.")
    elif isinstance(result, ClassificationResult):
        found["confusion"] = _confusion(names, result._cells(), "Samples.")
    found |= {name: draw(chart) for name, chart in result._charts().items()}
    return {name: chart for name, chart in found.items() if chart is not None}


def draw(chart: Chart) -> Plot | None:
    if isinstance(chart, ConfusionChart):
        return _confusion(list(chart.names), chart.cells, chart.note)
    if isinstance(chart, CurveChart):
        order = {name: -float(place) for place, name in enumerate(chart.curves)}
        style = {"mean": chart.mean, "steps": chart.steps}
        note, figure = _curve_chart(order, chart.curves.__getitem__, chart.axes, **style)
        return Plot(chart.title, chart.note + note, figure)
    if isinstance(chart, BarChart):
        values = {name: value for name, value in chart.values.items() if math.isfinite(value)}
        if not values:
            return None
        figure = figures.bars(list(values), list(values.values()), chart.axis)
    elif isinstance(chart, SpreadChart):
        cases = {name: v[~np.isnan(v)] for name, v in chart.values.items() if not np.isnan(v).all()}
        if not cases:
            return None
        figure = figures.spread(cases, chart.axis)
    else:
        figure = figures.scatter(chart.x, chart.y, chart.axes)
    return Plot(chart.title, chart.note, figure)


def _curve_chart(
    sizes: dict[str, float], curve: Callable[[str], Any], titles: tuple[str, str], **style: Any
) -> tuple[str, Figure]:
    """Name the largest classes, and draw others in grey."""
    order = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_CURVES]
    count = len(order) if len(order) <= len(figures.LINE_COLOURS) else 5
    named = {name: curve(name) for name in order[:count]}
    others = [curve(name) for name in order[count:]]
    note = f" The {count} largest classes are named, and {len(others)} more are grey."
    return note * bool(others), figures.curves(named, titles, others=others, **style)


def _detection_curves(result: DetectionResult) -> Plot | None:
    protocol, points = result._evidence.protocol, result.recall_points
    iou = usual_iou(protocol)
    curves = result.precision[protocol.iou_thresholds.index(iou), :, :, 0, -1].T
    by_name = dict(zip(result.per_class, curves, strict=True))
    sizes = {name: row["gt_count"] for name, row in result.per_class.items() if row["gt_count"]}
    if not sizes:
        return None
    mean = (points, np.nanmean(curves, axis=0)) if len(sizes) > 1 else None
    note, figure = _curve_chart(
        sizes, lambda name: (points, by_name[name]), ("recall", "precision"), mean=mean
    )
    overlap = protocol.geometry.label
    return Plot("Precision and recall", f"At {overlap} {iou:g}.{note}", figure)


def _classifier_curves(result: ClassificationResult) -> dict[str, Plot]:
    counts = np.bincount(result.gt, minlength=len(result.per_class)).tolist()
    sizes = {name: count for name, count in zip(result.per_class, counts, strict=True) if count}

    def thinned(x: Array, y: Array) -> tuple[Array, Array]:
        places = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))
        return x[places], y[places]

    note, roc = _curve_chart(
        sizes,
        lambda name: thinned(*result.roc_curve(name)[:2]),
        ("false positive rate", "true positive rate"),
    )
    _, precision = _curve_chart(
        sizes,
        lambda name: thinned(*result.precision_recall_curve(name)[1::-1]),
        ("recall", "precision"),
        steps=True,
    )
    note = "Each class against the rest." + note
    return {
        "roc": Plot("ROC curves", note, roc),
        "precision_recall": Plot("Precision and recall", note, precision),
    }


def _error_types(parts: Breakdown) -> Plot | None:
    if math.isnan(parts.base_ap):
        return None
    costs = [error["cost"] for error in parts.errors.values()]
    colours = [figures.RED] * 5 + [figures.LINE_COLOURS[1]] + [figures.GREY] * 2
    note = f"What AP at IoU {parts.settings['hit_iou']:g} would gain if one type were put right."
    return Plot("Error types", note, figures.bars(list(parts.errors), costs, "AP lost", colours))


def _intervals(result: Result) -> Plot | None:
    assert result.intervals is not None
    ends = {name: e for name, e in result.intervals.summary.items() if not math.isnan(e[0])}
    if not ends:
        return None
    rows = np.array([[result.summary[name], *pair] for name, pair in ends.items()])
    signed = isinstance(result, Comparison)
    figure = figures.ranges(list(ends), rows, "B - A" if signed else "score", signed)
    return Plot("Differences" if signed else "Intervals", result.intervals.describe() + ".", figure)


def _classes(result: Result) -> Plot | None:
    """The first metric of the class table, or the lowest and highest of many."""
    metric = next(iter(next(iter(result.per_class.values()), ())), "")
    values = {name: row.get(metric, math.nan) for name, row in result.per_class.items()}
    names = sorted((n for n in values if math.isfinite(values[n])), key=lambda n: -values[n])
    if not names:
        return None
    note, half = "Best first.", _MOST_BARS // 2
    if len(names) > _MOST_BARS:
        note = f"The {half} best and the {half} worst of {len(names):,} classes."
        names = names[:half] + names[-half:]
    if result.intervals is None:
        figure = figures.bars(names, [values[name] for name in names], metric, top=1 / 1.12)
    else:
        ends, signed = result.intervals.per_class, isinstance(result, Comparison)
        rows = np.array([[values[name], *ends[name][metric]] for name in names])
        figure = figures.ranges(names, rows, metric + ", B - A" * signed, signed)
    return Plot(f"{metric} by class", note, figure)


def _confusion(names: list[str], cells: Array, note: str) -> Plot | None:
    """Of the classes that occur, or of as many as fit with the most errors."""
    if not len(cells):
        return None
    true, called, amount = cells.T
    share = amount / np.bincount(true, amount)[true]
    shown = np.union1d(true, called)
    note += " A shade is a share of its row."
    if len(shown) > _MOST_IN_MATRIX:
        wrong = np.bincount(np.r_[true, called], np.tile(amount * (true != called), 2))
        note += f" Of {len(shown):,} classes, the {_MOST_IN_MATRIX} with the most errors."
        shown = np.sort(shown[np.argsort(-wrong[shown], kind="stable")[:_MOST_IN_MATRIX]])
    inside = np.isin(true, shown) & np.isin(called, shown)
    rows = np.column_stack([*np.searchsorted(shown, [true, called]), amount, share])[inside]
    return Plot("Confusion matrix", note, figures.matrix([names[at] for at in shown], rows))
