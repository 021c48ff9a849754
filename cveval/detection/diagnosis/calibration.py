"""Whether the scores of predictions mean what they say: D-ECE, LaECE and the reliability bins.

The conventions are those of Kuzucu et al. (2024), whose evaluator is fiveai/detection_calibration.
"""

import math
from typing import Literal, TypedDict

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.detection.diagnosis.verdicts import Verdicts

_BINS, _CLASS_BINS = 10, 25


class ReliabilityBins(TypedDict):
    edges: list[float]
    count: list[int]
    score: list[float]
    precision: list[float]


class Calibration(TypedDict):
    D_ECE: float
    D_ECE_netcal: float
    LaECE: float
    min_score: float
    bins: ReliabilityBins


def calibration(verdicts: Verdicts, classes: int, min_score: float | None) -> Calibration:
    """Of the predictions from `min_score` up. All is NaN unless their scores lie from 0 to 1."""
    assert verdicts.overlap is not None
    table, least = verdicts.table, -math.inf if min_score is None else min_score
    kept = (verdicts.hit | verdicts.false) & (table.score >= least)
    lowest = float(table.score[kept].min()) if kept.any() else math.nan
    kept &= lowest >= 0 and table.score[kept].max() <= 1
    pooled = _binned(table.score[kept], verdicts.hit[kept], _BINS, "right")
    kept &= np.bincount(table.gt_label[verdicts.counted], minlength=classes)[table.label] > 0
    score, hit = table.score[kept], verdicts.hit[kept]
    count, scores, hits = bins = _binned(score, hit, _BINS, "left")
    quality = np.where(hit, verdicts.overlap[kept], 0)
    by_class = _errors(*_binned(score, quality, _CLASS_BINS, "left", table.label[kept], classes))
    # The official evaluator takes a class without error for one without predictions.
    faulty = by_class[by_class > 0]
    return {
        "D_ECE": float(_errors(*bins)[0]),
        "D_ECE_netcal": float(_errors(*pooled)[0]),
        "LaECE": float(faulty.mean()) if len(faulty) else 0.0 if len(score) else math.nan,
        "min_score": lowest if min_score is None else min_score,
        "bins": {
            "edges": np.linspace(0, 1, _BINS + 1).tolist(),
            "count": count[0].tolist(),
            "score": ratio(scores, count)[0].tolist(),
            "precision": ratio(hits, count)[0].tolist(),
        },
    }


def _binned(
    score: Array,
    target: Array,
    bins: int,
    side: Literal["left", "right"],
    group: Array | int = 0,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    """By group and bin: the count, and the sums of scores and targets. An edge goes to `side`."""
    cell = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], score, side) + group * bins
    count, scores, targets = (
        np.bincount(cell, weights, groups * bins).reshape(groups, bins)
        for weights in (None, score, target)
    )
    return count, scores, targets


def _errors(count: Array, scores: Array, targets: Array) -> Array:
    return ratio(np.abs(scores - targets).sum(axis=1), count.sum(axis=1))
