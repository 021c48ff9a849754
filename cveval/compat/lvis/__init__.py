"""A drop-in for lvis 0.5.3."""

from importlib import import_module
from typing import Any

from cveval.compat.lvis.eval import LVISEval
from cveval.compat.lvis.lvis import LVIS
from cveval.compat.lvis.results import LVISResults

__all__ = ["LVIS", "LVISEval", "LVISResults"]
__version__ = "0.5.3"


def __getattr__(name: str) -> Any:
    if name != "LVISVis":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return import_module("lvis.vis").LVISVis
    except ModuleNotFoundError as error:
        raise AttributeError(f"LVISVis needs the real lvis: {error}") from None
