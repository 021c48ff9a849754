"""The pooled scores of a set of images, each of which counts some number of times."""

import math
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined, ratio, region_metrics
from cveval.segmentation.semantic.cityscapes import weighted_iou
from cveval.segmentation.surface.settings import DISTANCES

if TYPE_CHECKING:
    from cveval.segmentation.result import MaskResult


def pooled_scores(
    result: "MaskResult", weights: Array
) -> tuple[dict[str, float], dict[str, Array]]:
    """The summary, and each metric as an array over `per_class`, from a weight for each image.

    Weights of 1 give the result's own figures, and weights of 0 and 1 those of a slice.
    """
    settings, labels = result._settings, result.labels
    hits, gt, pred = totals(result.image_counts, len(settings.regions or labels), weights)
    metrics = region_metrics(hits, gt, pred) | {"precision": precision(hits, gt, pred)}
    counts = (labels != 0) | (not settings.exclude_background)
    means = {key: of if settings.regions else of[counts] for key, of in metrics.items()}
    if result._label_counts is not None:
        # Regions overlap, so what is about all pixels comes from the labels.
        hits, gt, pred = totals(result._label_counts, len(labels), weights)
    frequent = np.nansum((gt * ratio(hits, gt + pred - hits))[counts])
    summary = {
        "mIoU": mean_of_defined(means["IoU"]),
        "mDice": mean_of_defined(means["Dice"]),
        "pixel_accuracy": _share(hits.sum(), gt.sum()),
        "mean_class_accuracy": mean_of_defined(means["recall"]),
        "frequency_weighted_IoU": _share(frequent, gt[counts].sum()),
        "kappa": _kappa(hits, gt, pred),
    }
    if settings.multilabel:
        # Each pixel of each plane is right or wrong by itself.
        decisions = int(result.image_scores["pixels"] @ weights)
        summary["pixel_accuracy"] = _share(decisions - (gt + pred - 2 * hits).sum(), decisions)
        del summary["kappa"]
    for metric, scores in category_scores(result, weights).items():
        summary[f"category_{'mIoU' if metric == 'IoU' else metric}"] = mean_of_defined(scores)
    if result._weighted_counts is not None:
        metrics["iIoU"] = weighted_iou(result._weighted_counts, weights)[0]
        summary["iIoU"] = mean_of_defined(metrics["iIoU"])
    contours = contour_means(result, weights)
    summary |= {key: mean_of_defined(of) for key, of in contours.items() if "_to_" not in key}
    return summary, metrics | contours


def precision(hits: Array, gt: Array, pred: Array) -> Array:
    """It is 0 for what is there and is never predicted, so that giving up raises no mean."""
    return np.where(gt + pred > 0, hits / np.maximum(pred, 1), math.nan)


def totals(rows: Array, classes: int, weights: Array) -> list[Array]:
    """Each class's hits, ground-truth pixels and predicted pixels."""
    image, place, *columns = rows.T
    copies, place = weights.take(image), np.ascontiguousarray(place)
    return [np.bincount(place, copies * pixels, classes).astype(np.int64) for pixels in columns]


def category_scores(result: "MaskResult", weights: Array) -> dict[str, Array]:
    """The `IoU` of each of a preset's categories, and its `iIoU` if that was asked for."""
    if result._category_counts is None:
        return {}
    counts = totals(result._category_counts, len(result._settings.categories), weights)
    scores = {"IoU": region_metrics(*counts)["IoU"]}
    if result._weighted_counts is not None:
        scores["iIoU"] = weighted_iou(result._weighted_counts, weights)[1]
    return scores


def contour_means(result: "MaskResult", weights: Array) -> dict[str, Array]:
    """Each boundary and surface metric's mean over images, for each class."""
    image, place = result.image_counts.T[:2]
    classes, copies, means = len(result.per_class), weights.take(image), {}
    for metric, values in result.contour_scores.items():
        kept = ~np.isnan(values)
        empty_score = None if metric in DISTANCES else result._settings.empty_score
        sums = np.bincount(place[kept], (copies * values)[kept], classes)
        sizes = np.bincount(place[kept], copies[kept], classes)
        occurs = np.bincount(place, copies * result._has_contours(), classes) > 0
        means[metric] = np.where(occurs, mean_with(sums, sizes, weights.sum(), empty_score), np.nan)
    return means


def mean_with(sums: Array, sizes: Array, members: int, empty_score: float | None) -> Array:
    """The mean score of each group. Of its `members`, those with no score get `empty_score`."""
    if empty_score is None:
        return ratio(sums, sizes)
    return ratio(sums + empty_score * (members - sizes), np.full(len(sums), members))


def _share(part: float, whole: int) -> float:
    return float(part / whole) if whole else math.nan


def _kappa(hits: Array, gt: Array, pred: Array) -> float:
    """In Python's integers, since the square of a mosaic's pixels is too large for 64 bits."""
    total = int(gt.sum())
    chance = sum(a * b for a, b in zip(gt.tolist(), pred.tolist(), strict=True))
    return _share(total * int(hits.sum()) - chance, total * total - chance)
