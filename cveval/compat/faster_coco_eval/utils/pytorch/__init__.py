"""`faster_coco_eval.utils.pytorch`."""

from importlib import import_module
from typing import Any

from cveval.compat.faster_coco_eval.utils.pytorch.coco_eval import FasterCocoEvaluator

__all__ = ["FasterCocoDetection", "FasterCocoEvaluator"]


def __getattr__(name: str) -> Any:
    # Only the dataset needs torchvision.
    if name != "FasterCocoDetection":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.coco_dataset").FasterCocoDetection
