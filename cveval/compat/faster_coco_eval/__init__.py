"""A drop-in for faster-coco-eval 1.8.1."""

import sys
from importlib import import_module
from typing import Any

from cveval.compat.faster_coco_eval.core import COCO, COCOeval_faster, coco, mask
from cveval.compat.faster_coco_eval.core import faster_eval_api as cocoeval
from cveval.compat.switch import real_member

__all__ = ["COCO", "COCOeval_faster", "coco", "cocoeval", "init_as_pycocotools", "mask"]
__version__ = "1.8.1"


def init_as_pycocotools() -> None:
    """Let `import pycocotools` give this package, which is cveval still."""
    sys.modules["pycocotools"] = sys.modules[__name__]
    for name, module in ("coco", coco), ("cocoeval", cocoeval), ("mask", mask):
        sys.modules[f"pycocotools.{name}"] = module


def __getattr__(name: str) -> Any:
    if name == "utils":
        return import_module(f"{__name__}.utils")
    if name == "extra":
        try:
            return import_module("faster_coco_eval.extra")
        except ModuleNotFoundError as error:
            raise AttributeError(f"cveval's drop-in has no {name}: {error}") from None
    return real_member("faster_coco_eval", name)
