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
from cveval.report.matrix import shown_matrix
from cveval.result import Result

_MOST_BARS, _MOST_CURVES, _MOST_POINTS = 20, 100, 400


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


def charts(result: Result, parts: Breakdown | None, with_matrix: bool = True) -> dict[str, Plot]:
    """The plots that have something to show, by name, in the order of the page."""
    found: dict[str, Plot | None] = {}
    if isinstance(result, Comparison):
        found["models"] = _models(result) if result._pairs else None
        found["differences"] = _intervals(result)
    if isinstance(result, DetectionResult):
        found["precision_recall"] = _detection_curves(result)
        found["confidence"] = _confidence_curves(result)
    if isinstance(result, ClassificationResult) and result._ranking is not None:
        found |= _classifier_curves(result)
    if parts is not None:
        found["error_types"] = _error_types(parts)
        found["reliability"] = _reliability(parts)
    if result.intervals and not isinstance(result, Comparison):
        found["intervals"] = _intervals(result)
    found["slices"] = _slices(result)
    found["classes"] = _classes(result)
    own = result._charts()
    found |= {name: draw(chart) for name, chart in own.items() if name != "confusion"}
    if with_matrix and (confusion := confusion_chart(result, parts)):
        found["confusion"] = draw(confusion)
    return {name: chart for name, chart in found.items() if chart is not None}


def draw(chart: Chart) -> Plot | None:
    if isinstance(chart, ConfusionChart):
        shown = shown_matrix(chart)
        return shown and Plot(
            "Confusion matrix", shown.note, figures.matrix(shown.names, np.array(shown.cells))
        )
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
    figure = figures.bars(list(parts.errors), costs, "AP lost", colours)
    for name, bar in zip(parts.errors, figure.axes[0].patches, strict=True):
        # The explorer finds the bars by these ids.
        bar.set_gid(f"cost-{name}")
    return Plot("Error types", note, figure)


def _intervals(result: Result) -> Plot | None:
    assert result.intervals is not None
    ends = {name: e for name, e in result.intervals.summary.items() if not math.isnan(e[0])}
    if not ends:
        return None
    # A distance on the same axis would crush the fractions.
    ends = {name: e for name, e in ends.items() if result._metric(name).bounds[1] <= 1}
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
        rows = np.array(
            [[values[name], *ends[name].get(metric, (math.nan,) * 2)] for name in names]
        )
        figure = figures.ranges(names, rows, metric + ", B - A" * signed, signed)
    return Plot(f"{metric} by class", note, figure)


def confusion_chart(result: Result, parts: Breakdown | None) -> ConfusionChart | None:
    if parts is not None:
        return ConfusionChart(f"Objects, for {parts.at()}.", parts.names, parts.confusion)
    if isinstance(own := result._charts().get("confusion"), ConfusionChart):
        return own
    if isinstance(result, ClassificationResult):
        return ConfusionChart("Samples.", list(result.per_class), result._cells())
    return None


def _confidence_curves(result: DetectionResult) -> Plot | None:
    columns = {name: np.asarray(column) for name, column in result.table("thresholds").items()}
    if np.isnan(columns["precision"]).all():
        return None
    named = {name: (columns["threshold"], columns[name]) for name in ("precision", "recall", "F1")}
    figure = figures.curves(named, ("confidence threshold", "score"))
    figure.axes[0].set_xlim(*columns["threshold"][[0, -1]])
    iou = result.settings.get("hit_iou", usual_iou(result._evidence.protocol))
    note = f"All classes together, at {result._evidence.protocol.geometry.label} {iou:g}."
    return Plot("By confidence threshold", note, figure)


def _reliability(parts: Breakdown) -> Plot | None:
    found = parts.calibration
    if found is None or math.isnan(found["D_ECE"]):
        return None
    note = (
        f"Scores from {found['min_score']:.4g}: D-ECE {found['D_ECE']:.4f}, LaECE "
        f"{found['LaECE']:.4f}. Below the line is too sure."
    )
    bins = found["bins"]
    return Plot(
        "Reliability", note, figures.reliability(bins["score"], bins["precision"], bins["count"])
    )


def _slices(result: Result) -> Plot | None:
    """The headline figure of each slice, or of the lowest of many."""
    metric, undefined = result.headline, (math.nan, math.nan)
    rows = {
        name: [
            one.summary[metric],
            *(one.intervals.summary[metric] if one.intervals else undefined),
        ]
        for name, one in (result._slices or {}).items()
        if math.isfinite(one.summary[metric])
    }
    names = sorted(rows, key=lambda name: -rows[name][0])[-_MOST_BARS:]
    if not names:
        return None
    note = "Best first." if len(names) == len(rows) else f"The {len(names)} worst of {len(rows):,}."
    if result.intervals:
        figure = figures.ranges(names, np.array([rows[name] for name in names]), metric, False)
    else:
        figure = figures.bars(names, [rows[name][0] for name in names], metric, top=1 / 1.12)
    return Plot(f"{metric} by slice", note, figure)


def _models(result: Comparison) -> Plot:
    metric, models = result.metric, result.models
    rows = np.array([[one.difference[metric], *one.interval[metric]] for one in models])
    # Paths differ at their ends.
    names = [one.name if len(one.name) <= 24 else "…" + one.name[-23:] for one in models]
    figure = figures.ranges(names, rows, f"{metric} - first's", signed=True)
    return Plot("Models against the first", result.intervals.describe() + ".", figure)
