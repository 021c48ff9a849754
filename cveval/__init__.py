"""Exact and fast evaluation of computer-vision models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cveval.errors import InputError, InputWarning

if TYPE_CHECKING:
    from cveval.classification import evaluate_classification
    from cveval.detection.blocks import average_precision, box_iou, greedy_match
    from cveval.detection.evaluate import evaluate_detections
    from cveval.regression import evaluate_regression
    from cveval.segmentation.overlap import dice, mask_iou
    from cveval.segmentation.semantic import evaluate_masks

__version__ = "0.1.0"

# Imported on first use, so that a program pays only for the task that it scores.
_HOMES = {
    "average_precision": "detection.blocks",
    "box_iou": "detection.blocks",
    "dice": "segmentation.overlap",
    "evaluate_classification": "classification",
    "evaluate_detections": "detection.evaluate",
    "evaluate_masks": "segmentation.semantic",
    "evaluate_regression": "regression",
    "greedy_match": "detection.blocks",
    "mask_iou": "segmentation.overlap",
}

__all__ = [
    "InputError",
    "InputWarning",
    "average_precision",
    "box_iou",
    "dice",
    "evaluate_classification",
    "evaluate_detections",
    "evaluate_masks",
    "evaluate_regression",
    "greedy_match",
    "mask_iou",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cveval' has no attribute {name!r}")
    return getattr(import_module(f"cveval.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
