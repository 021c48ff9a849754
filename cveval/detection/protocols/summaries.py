"""What a summary is, and the parts from which protocols make theirs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.detection.curves import Accumulated
from cveval.results.result import Rescored

_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}
_NAMED_THRESHOLDS = {"50": 0.5, "75": 0.75}


class Summary(NamedTuple):
    """How a protocol reads its metrics off the curves. AP is taken under the last cap."""

    name: str
    # From the curves, their classes and the number of images: the overall metrics, with the
    # headline first, and each metric of the class table as an array over the classes.
    read: Callable[[Accumulated, Catalog, int], Rescored]
    # Whether it calls `ranked_hits`. Resampling is quicker if it does not.
    reads_ranking: bool = False


def defined_mean(values: Array) -> float:
    """One NumPy mean in row-major order, as COCO takes it: the order decides the last bit."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if (undefined := np.isnan(flat)).any():
        flat = flat[~undefined]
    return float(flat.mean()) if flat.size else math.nan


def ap_metrics(curves: Accumulated) -> dict[str, float]:
    """Give AP, AP50, AP75, and the AP of each area range."""
    terms = curves.ap_terms
    return by_threshold("AP", terms[..., 0], curves) | by_range("AP", terms, curves)


def ar_metrics(curves: Accumulated) -> dict[str, float]:
    """Give the AR under each cap, and of each area range."""
    caps = enumerate(curves.axes.caps)
    by_cap = {f"AR{cap}": defined_mean(curves.recall[..., 0, index]) for index, cap in caps}
    return by_cap | by_range("AR", curves.recall[..., -1], curves)


def by_threshold(metric: str, terms: Array, curves: Accumulated) -> dict[str, float]:
    return {metric: defined_mean(terms)} | {
        metric + name: defined_mean(terms[_at(curves, value)])
        for name, value in _NAMED_THRESHOLDS.items()
    }


def range_key(metric: str, name: str) -> str:
    """Name a metric in one area range, such as "APs"."""
    return metric + _SUFFIXES.get(name, f"_{name}")


def by_range(metric: str, terms: Array, curves: Accumulated) -> dict[str, float]:
    return {
        range_key(metric, name): defined_mean(terms[..., area])
        for area, name in enumerate(curves.axes.ranges)
        if area
    }


def class_metrics(curves: Accumulated) -> dict[str, Array]:
    """Give the AP, AP50, AP75 and AR of each class."""

    def means(terms: Array) -> Array:
        """By class, of (class, ...) terms."""
        if not terms.size:
            return np.full(len(terms), np.nan)
        return np.ascontiguousarray(terms).reshape(len(terms), -1).mean(axis=1)

    terms = curves.ap_terms[..., 0].transpose(2, 0, 1)
    named = {
        f"AP{name}": means(terms[:, _at(curves, at)]) for name, at in _NAMED_THRESHOLDS.items()
    }
    return {"AP": means(terms), **named, "AR": means(curves.recall[..., 0, -1].T)}


def _at(curves: Accumulated, threshold: float) -> Array:
    return np.abs(np.array(curves.axes.thresholds) - threshold) < 1e-9


def _coco(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    return ap_metrics(curves) | ar_metrics(curves), class_metrics(curves)


COCO_SUMMARY = Summary("coco", _coco)
