"""Scores that are ratios of counts, with NaN for 0/0."""

import math

import numpy as np

from cveval.base.aliases import Array


def ratio(part: Array, whole: Array) -> Array:
    """`part / whole`, and NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(np.shape(part), math.nan), where=whole != 0)


def mean_of_defined(values: Array) -> float:
    """The mean of the values that are not NaN, or NaN if there are none."""
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))


def precision(hits: Array, gt: Array, pred: Array) -> Array:
    """Give 0 for what is there and is never predicted, so that giving up raises no mean."""
    return np.where(gt + pred > 0, hits / np.maximum(pred, 1), math.nan)


def overlap_metrics(hits: Array, gt: Array, pred: Array) -> dict[str, Array]:
    """IoU and Dice, from the numbers of shared, true and predicted pixels or samples."""
    return {"IoU": ratio(hits, gt + pred - hits), "Dice": ratio(2 * hits, gt + pred)}


def region_metrics(hits: Array, gt: Array, pred: Array) -> dict[str, Array]:
    """The `overlap_metrics`, with precision and recall."""
    shares = {"precision": ratio(hits, pred), "recall": ratio(hits, gt)}
    return overlap_metrics(hits, gt, pred) | shares


def quality(counts: Array) -> dict[str, Array]:
    """PQ, SQ and RQ from rows of (TP, FP, FN, summed IoU). With no match, SQ is 0."""
    hits, false, missed, iou = counts.T
    size = hits + false / 2 + missed / 2
    return {
        "PQ": ratio(iou, size),
        "SQ": np.where(size > 0, iou / np.maximum(hits, 1), math.nan),
        "RQ": ratio(hits, size),
    }
