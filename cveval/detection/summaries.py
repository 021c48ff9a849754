"""The figures that each protocol reads off the curves."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.detection.accumulation import Accumulated
from cveval.detection.protocols import Protocol

_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}
_NAMED_THRESHOLDS = {"50": 0.5, "75": 0.75}


class Summary(NamedTuple):
    """What a result shows. AP is taken under the last cap."""

    # The first is the headline.
    figures: Callable[[Accumulated, Catalog, Protocol], dict[str, float]]
    # Each metric of the class table, as an array over the classes.
    class_figures: Callable[[Accumulated, Protocol], dict[str, Array]]


def summarize(curves: Accumulated, classes: Catalog, protocol: Protocol) -> dict[str, float]:
    return SUMMARIES[protocol.summary].figures(curves, classes, protocol)


def class_scores(curves: Accumulated, protocol: Protocol) -> dict[str, Array]:
    return SUMMARIES[protocol.summary].class_figures(curves, protocol)


def defined_mean(values: Array) -> float:
    """One NumPy mean in row-major order, as COCO takes it: the order decides the last bit."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if (undefined := np.isnan(flat)).any():
        flat = flat[~undefined]
    return float(flat.mean()) if flat.size else math.nan


def ap_figures(curves: Accumulated, protocol: Protocol) -> dict[str, float]:
    """AP, AP50, AP75, and the AP of each area range."""
    terms = curves.ap_terms
    return by_threshold("AP", terms[..., 0], protocol) | by_range("AP", terms, protocol)


def ar_figures(curves: Accumulated, protocol: Protocol) -> dict[str, float]:
    """The AR under each cap, and of each area range."""
    caps = enumerate(protocol.max_dets)
    by_cap = {f"AR{cap}": defined_mean(curves.recall[..., 0, index]) for index, cap in caps}
    return by_cap | by_range("AR", curves.recall[..., -1], protocol)


def by_threshold(metric: str, terms: Array, protocol: Protocol) -> dict[str, float]:
    return {metric: defined_mean(terms)} | {
        metric + name: defined_mean(terms[_at(protocol, value)])
        for name, value in _NAMED_THRESHOLDS.items()
    }


def by_range(metric: str, terms: Array, protocol: Protocol) -> dict[str, float]:
    return {
        metric + _SUFFIXES.get(name, f"_{name}"): defined_mean(terms[..., area])
        for area, (name, _, _) in enumerate(protocol.area_ranges)
        if area
    }


def _at(protocol: Protocol, threshold: float) -> Array:
    return np.abs(np.array(protocol.iou_thresholds) - threshold) < 1e-9


def _coco(curves: Accumulated, _: Catalog, protocol: Protocol) -> dict[str, float]:
    return ap_figures(curves, protocol) | ar_figures(curves, protocol)


def _keypoints(curves: Accumulated, _: Catalog, protocol: Protocol) -> dict[str, float]:
    recall = curves.recall[..., -1]
    ar = by_threshold("AR", recall[..., 0], protocol) | by_range("AR", recall, protocol)
    return ap_figures(curves, protocol) | ar


def _voc(curves: Accumulated, _: Catalog, protocol: Protocol) -> dict[str, float]:
    terms = curves.ap_terms
    return {"mAP": defined_mean(terms[..., 0])} | by_range("mAP", terms, protocol)


def _class_figures(
    curves: Accumulated, protocol: Protocol, named: dict[str, float] = _NAMED_THRESHOLDS
) -> dict[str, Array]:
    def means(terms: Array) -> Array:
        """By class, of (class, ...) terms."""
        if not terms.size:
            return np.full(len(terms), np.nan)
        return np.ascontiguousarray(terms).reshape(len(terms), -1).mean(axis=1)

    terms = curves.ap_terms[..., 0].transpose(2, 0, 1)
    columns = {"AP": means(terms)}
    columns |= {f"AP{name}": means(terms[:, _at(protocol, value)]) for name, value in named.items()}
    return columns | {"AR": means(curves.recall[..., 0, -1].T)}


COCO = Summary(_coco, _class_figures)
SUMMARIES = LazyTable[Summary](
    {
        "coco": COCO,
        "keypoints": COCO._replace(figures=_keypoints),
        "lvis": "cveval.detection.lvis:SUMMARY",
        "ultralytics": "cveval.detection.ultralytics:SUMMARY",
        "crowdpose": "cveval.detection.crowdpose:SUMMARY",
        "voc": Summary(_voc, lambda curves, protocol: _class_figures(curves, protocol, {})),
    }
)
