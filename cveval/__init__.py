"""Exact and fast evaluation of computer-vision models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cveval import old_pickles
from cveval.base.gc_pause import collector_paused
from cveval.base.version import __version__ as __version__
from cveval.errors import InputError, InputWarning

if TYPE_CHECKING:
    from cveval.analysis.bootstrap import bootstrap
    from cveval.analysis.compare import compare
    from cveval.analysis.gates import failed_gates
    from cveval.analysis.slices import slices
    from cveval.classification import evaluate_classification
    from cveval.detection.evaluate import evaluate_detections
    from cveval.detection.evaluator import DetectionEvaluator
    from cveval.detection.explain.explanation import explain
    from cveval.detection.explain.operating_points import operating_points
    from cveval.detection.functional import (
        average_precision,
        box_iou,
        greedy_match,
        oriented_box_iou,
    )
    from cveval.detection3d.evaluate import evaluate_detections_3d
    from cveval.generation.evaluate import evaluate_generation
    from cveval.panoptic.evaluate import evaluate_panoptic
    from cveval.regression.evaluate import evaluate_regression
    from cveval.report import write_report
    from cveval.restoration.evaluate import evaluate_restoration
    from cveval.results.loading import load_result
    from cveval.running.evaluator import Evaluator
    from cveval.segmentation.evaluate import evaluate_masks
    from cveval.segmentation.evaluator import MaskEvaluator
    from cveval.segmentation.functional import dice, mask_iou
    from cveval.tracking.evaluate import evaluate_tracking
    from cveval.video_masks.evaluate import evaluate_video_masks

old_pickles.install()

# Imported on first use, so that a program pays only for the task that it scores.
_HOMES = {
    "DetectionEvaluator": "detection.evaluator",
    "Evaluator": "running.evaluator",
    "MaskEvaluator": "segmentation.evaluator",
    "average_precision": "detection.functional",
    "bootstrap": "analysis.bootstrap",
    "box_iou": "detection.functional",
    "compare": "analysis.compare",
    "dice": "segmentation.functional",
    "evaluate_classification": "classification",
    "evaluate_detections": "detection.evaluate",
    "evaluate_detections_3d": "detection3d.evaluate",
    "evaluate_generation": "generation.evaluate",
    "evaluate_masks": "segmentation.evaluate",
    "evaluate_panoptic": "panoptic.evaluate",
    "evaluate_regression": "regression.evaluate",
    "evaluate_restoration": "restoration.evaluate",
    "evaluate_tracking": "tracking.evaluate",
    "evaluate_video_masks": "video_masks.evaluate",
    "explain": "detection.explain.explanation",
    "failed_gates": "analysis.gates",
    "greedy_match": "detection.functional",
    "load_result": "results.loading",
    "mask_iou": "segmentation.functional",
    "operating_points": "detection.explain.operating_points",
    "oriented_box_iou": "detection.functional",
    "slices": "analysis.slices",
    "write_report": "report",
}

__all__ = [
    "DetectionEvaluator",
    "Evaluator",
    "InputError",
    "InputWarning",
    "MaskEvaluator",
    "average_precision",
    "bootstrap",
    "box_iou",
    "compare",
    "dice",
    "evaluate_classification",
    "evaluate_detections",
    "evaluate_detections_3d",
    "evaluate_generation",
    "evaluate_masks",
    "evaluate_panoptic",
    "evaluate_regression",
    "evaluate_restoration",
    "evaluate_tracking",
    "evaluate_video_masks",
    "explain",
    "failed_gates",
    "greedy_match",
    "load_result",
    "mask_iou",
    "operating_points",
    "oriented_box_iou",
    "slices",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cveval' has no attribute {name!r}")
    # Imports make many objects and no garbage, so collecting would only slow the first run.
    with collector_paused():
        return getattr(import_module(f"cveval.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
