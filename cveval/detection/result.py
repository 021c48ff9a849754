"""The result of scoring detections, and how its summary is read off the curves."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.detection.accumulation import Accumulated, accumulate
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.result import Result

if TYPE_CHECKING:
    from cveval.detection.prepare import Inputs

_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}
_NAMED_THRESHOLDS = {"50": 0.5, "75": 0.75}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a result was read from, kept for `cveval.analysis` and the report."""

    table: MatchTable
    classes: Catalog
    protocol: Protocol
    # The boxes and masks themselves. An evaluator has let go of those.
    inputs: "Inputs | None" = None

    def __getstate__(self) -> dict[str, Any]:
        # A result that goes into a checkpoint should not take the whole data set along.
        return vars(replace(self, inputs=None))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DetectionResult(Result):
    """Scores of detections. Classes lie along their axis in the order of `per_class`.

    It refers to the matches that it was read from. To collect many, keep `to_dict()` of each.

    Attributes
    ----------
    precision
        Shape (IoU threshold, recall point, class, area range, cap): the precision-recall
        curves. NaN where a class has no truth that counts.
    recall
        Shape (IoU threshold, class, area range, cap): the recall of all detections together.
    recall_points
        The recall at each point of a curve. The other axes are in `settings`.
    """

    task: ClassVar[str] = "detect"

    precision: Array
    recall: Array
    recall_points: Array
    _evidence: Evidence

    def _title(self) -> str:
        settings = self.settings
        thresholds = settings["iou_thresholds"]
        span = f"{thresholds[0]:g}" + (f" to {thresholds[-1]:g}" if len(thresholds) > 1 else "")
        pooled = ", class-agnostic" if settings["class_agnostic"] else ""
        return (
            f"{settings['protocol']} protocol, {settings['iou_type']}{pooled}, "
            f"{'OKS' if settings['iou_type'] == 'keypoints' else 'IoU'} {span}, "
            f"{settings['image_count']} images"
        )


def build_result(
    table: MatchTable,
    classes: Catalog,
    protocol: Protocol,
    *,
    settings: dict[str, Any],
    warnings: list[str],
    threads: int,
    inputs: "Inputs | None" = None,
) -> DetectionResult:
    """Accumulate a match table and summarise it. `settings` holds at least "image_count"."""
    names = ["object"] if protocol.class_agnostic else classes.labels()
    curves = accumulate(table, len(names), protocol, threads)
    return DetectionResult(
        summary=summarize(curves, classes, protocol),
        per_class=_per_class(curves, names, protocol),
        settings=protocol.settings() | settings,
        warnings=tuple(warnings),
        precision=curves.precision,
        recall=curves.recall,
        recall_points=np.array(protocol.recall_points),
        _evidence=Evidence(table, classes, protocol, inputs),
    )


def summarize(curves: Accumulated, classes: Catalog, protocol: Protocol) -> dict[str, float]:
    """The headline figures. AP is taken under the last cap."""
    precision, recall = _precision_terms(curves), curves.recall
    if protocol.voc_rules:
        return {"mAP": defined_mean(precision[..., 0])} | {
            f"mAP{suffix}": defined_mean(precision[..., area]) for area, suffix in _ranges(protocol)
        }
    summary = {"AP": defined_mean(precision[..., 0])}
    for name, value in _NAMED_THRESHOLDS.items():
        summary[f"AP{name}"] = defined_mean(precision[..., 0][_at(protocol, value)])
    for area, suffix in _ranges(protocol):
        summary[f"AP{suffix}"] = defined_mean(precision[..., area])
    if protocol.federated:
        frequency = np.array([entry.get("frequency") for entry in classes.entries or ()], object)
        for group in "rcf":
            members = np.flatnonzero((frequency == group) & (not protocol.class_agnostic))
            summary[f"AP{group}"] = defined_mean(precision[:, :, members, 0])
    if protocol.iou_type == "keypoints":
        summary["AR"] = defined_mean(recall[..., 0, -1])
        for name, value in _NAMED_THRESHOLDS.items():
            summary[f"AR{name}"] = defined_mean(recall[..., 0, -1][_at(protocol, value)])
    else:
        for index, cap in enumerate(protocol.max_dets):
            summary[f"AR{cap}"] = defined_mean(recall[..., 0, index])
    for area, suffix in _ranges(protocol):
        summary[f"AR{suffix}"] = defined_mean(recall[..., area, -1])
    return summary


def defined_mean(values: Array) -> float:
    """One NumPy mean in row-major order, as COCO takes it: the order decides the last bit."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if (undefined := np.isnan(flat)).any():
        flat = flat[~undefined]
    return float(flat.mean()) if flat.size else math.nan


def _precision_terms(curves: Accumulated) -> Array:
    """What AP is the mean of: (IoU, term, class, area)."""
    return curves.precision[..., -1] if curves.exact_area is None else curves.exact_area[:, None]


def _at(protocol: Protocol, threshold: float) -> Array:
    return np.abs(np.array(protocol.iou_thresholds) - threshold) < 1e-9


def _ranges(protocol: Protocol) -> list[tuple[int, str]]:
    names = [name for name, _, _ in protocol.area_ranges]
    return [(area, _SUFFIXES.get(name, f"_{name}")) for area, name in enumerate(names) if area]


def class_scores(curves: Accumulated, protocol: Protocol) -> dict[str, Array]:
    """Each metric of the class table, as an array over the classes."""

    def means(terms: Array) -> Array:
        """By class, of (class, ...) terms."""
        if not terms.size:
            return np.full(len(terms), np.nan)
        return np.ascontiguousarray(terms).reshape(len(terms), -1).mean(axis=1)

    precision = _precision_terms(curves)[..., 0].transpose(2, 0, 1)
    columns = {"AP": means(precision)}
    if not protocol.voc_rules:
        for name, value in _NAMED_THRESHOLDS.items():
            columns[f"AP{name}"] = means(precision[:, _at(protocol, value)])
    columns["AR"] = means(curves.recall[..., 0, -1].T)
    return columns


def _per_class(
    curves: Accumulated, names: list[str], protocol: Protocol
) -> dict[str, dict[str, float]]:
    columns = class_scores(curves, protocol)
    columns |= {"gt_count": curves.truths[:, 0], "pred_count": curves.detections}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return {
        name: dict(zip(columns, row, strict=True)) for name, row in zip(names, rows, strict=True)
    }
