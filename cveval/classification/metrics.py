"""From decisions to the metrics of a result."""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined, ratio, region_metrics
from cveval.classification.scores import Decisions
from cveval.errors import some


def metrics_of(
    gt: Array, decisions: Decisions, classes: int, top_k: list[int]
) -> tuple[dict[str, float], dict[str, Array], dict[str, dict[str, float]]]:
    """Compute the summary, the columns of the class table, and the averages."""
    samples, pred = len(gt), decisions.pred
    # Not the margins of the confusion matrix, which for 20,000 classes takes gigabytes.
    hits, gt_counts, pred_counts = (
        np.bincount(labels, minlength=classes) for labels in (gt[gt == pred], gt, pred)
    )
    rates = _rates(hits, gt_counts, pred_counts, samples)
    pooled = _rates(hits.sum(), gt_counts.sum(), pred_counts.sum(), samples * classes)
    # Leaving out a class that is never predicted would reward a model for giving up on it.
    averaged = rates | {
        "precision": np.where(gt_counts > 0, hits / np.maximum(pred_counts, 1), rates["precision"])
    }
    averages = {
        "macro": {key: mean_of_defined(values) for key, values in averaged.items()},
        "micro": {key: float(value) for key, value in pooled.items()},
        "weighted": {key: _weighted_mean(values, gt_counts) for key, values in averaged.items()},
    }
    undefined = np.full(classes, math.nan)
    auroc, precision = decisions.ranking.areas() if decisions.ranking else (undefined, undefined)
    binary = decisions.threshold is not None
    ranked = slice(1, 2) if binary else slice(None)

    summary = {"accuracy": pooled["recall"].item()}
    for k in top_k:
        ahead = decisions.ahead if samples else None
        summary[f"top{k}_accuracy"] = math.nan if ahead is None else float(np.mean(ahead < k))
    summary |= {f"macro_{key}": value for key, value in averages["macro"].items()}
    summary["auroc"] = mean_of_defined(auroc[ranked])
    summary["average_precision"] = mean_of_defined(precision[ranked])
    losses = decisions.losses if samples else None
    summary["log_loss"] = math.nan if losses is None else float(losses.mean())

    table = rates | {
        "auroc": auroc,
        "average_precision": precision,
        "gt_count": gt_counts,
        "TP": hits,
        "FP": pred_counts - hits,
        "FN": gt_counts - hits,
        "TN": samples - gt_counts - pred_counts + hits,
        "TPR": rates["recall"],
        "FPR": ratio(pred_counts - hits, samples - gt_counts),
        "FNR": ratio(gt_counts - hits, gt_counts),
        "TNR": rates["specificity"],
    }
    return summary, table, averages


def _rates(hits: Array, gt_counts: Array, pred_counts: Array, total: int) -> dict[str, Array]:
    region = region_metrics(hits, gt_counts, pred_counts)
    return {
        "precision": region["precision"],
        "recall": region["recall"],
        "specificity": ratio(total - gt_counts - pred_counts + hits, total - gt_counts),
        "f1": region["Dice"],
    }


def _weighted_mean(values: Array, weights: Array) -> float:
    defined = ~np.isnan(values)
    if not weights[defined].any():
        return mean_of_defined(values)  # As scikit-learn has it.
    return float(np.average(values[defined], weights=weights[defined]))


def why_undefined(
    names: list[str], gt_counts: Array, pred_counts: Array, scored: bool
) -> list[str]:
    """Say why each NaN is one."""
    samples = gt_counts.sum()
    if not samples:
        return ["There are no samples, so every metric is NaN."]
    causes = {
        "No sample is predicted as {}. There, precision is NaN, and counts as 0 in the means.": (
            pred_counts == 0
        )
        & (gt_counts > 0),
        "No sample truly is {}. There, recall, auroc and average_precision are NaN and left out "
        "of the means.": (gt_counts == 0) & (pred_counts > 0),
        "No sample is, or is predicted as, {}. There, all but specificity is NaN and left out of "
        "the means.": gt_counts + pred_counts == 0,
        "Every sample truly is {}. There, specificity and auroc are NaN.": gt_counts == samples,
    }
    messages = [
        text.format("class " + some(names[at] for at in np.flatnonzero(found)))
        for text, found in causes.items()
        if found.any()
    ]
    if not scored:
        messages.append(
            "The predictions are hard labels, so top-k accuracy, auroc, average_precision and "
            "log_loss are NaN. Those need a score for each class."
        )
    return messages
