"""The plots of a detection result."""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.detection.diagnosis.breakdown import Breakdown
from cveval.drawing.charts import (
    BarChart,
    Chart,
    ConfusionChart,
    CurveChart,
    ReliabilityChart,
    largest_first,
)
from cveval.results.tables import Columns

_ERROR_COLOURS = ("red",) * 5 + ("orange", "grey", "grey")


def precision_chart(
    per_class: dict[str, dict[str, float]], recall: Array, precision: Array, overlap: str
) -> CurveChart:
    """Chart the curve of each class. `precision` has shape (class, recall point)."""
    by_name = dict(zip(per_class, precision, strict=True))
    names = largest_first({name: row["gt_count"] for name, row in per_class.items()})
    mean = (recall, np.nanmean(precision, axis=0)) if len(names) > 1 else None
    curves = {name: (recall, by_name[name]) for name in names}
    note, axes = f"At {overlap}.", ("recall", "precision")
    return CurveChart("Precision and recall", note, axes, curves, mean, of="class's curve")


def confidence_chart(table: Columns, overlap: str) -> CurveChart:
    """Chart the table of thresholds."""
    columns = {name: np.asarray(column) for name, column in table.items()}
    shown = () if np.isnan(columns["precision"]).all() else ("precision", "recall", "F1")
    return CurveChart(
        "By confidence threshold",
        f"All classes together, at {overlap}.",
        ("confidence threshold", "score"),
        {name: (columns["threshold"], columns[name]) for name in shown},
        x_range=(columns["threshold"][0], columns["threshold"][-1]),
        x_of="threshold",
    )


def error_charts(parts: Breakdown) -> dict[str, Chart]:
    """Chart the error types, the calibration and the confusions."""
    charts: dict[str, Chart] = {}
    if not math.isnan(parts.base_ap):
        charts["error_types"] = BarChart(
            "Error types",
            f"What AP at IoU {parts.settings['hit_iou']:g} would gain if one type were put right.",
            "AP lost",
            {name: error["cost"] for name, error in parts.errors.items()},
            colours=dict(zip(parts.errors, _ERROR_COLOURS, strict=True)),
            of="error",
        )
    if (found := parts.calibration) is not None and not math.isnan(found["D_ECE"]):
        note = (
            f"Scores from {found['min_score']:.4g}: D-ECE {found['D_ECE']:.4f}, LaECE "
            f"{found['LaECE']:.4f}. Below the line is too sure."
        )
        bins = found["bins"]
        charts["reliability"] = ReliabilityChart(
            "Reliability", note, bins["score"], bins["precision"], bins["count"]
        )
    note = f"Objects, for {parts.at()}."
    return charts | {"confusion": ConfusionChart(note, parts.names, parts.confusion)}
