"""From counts to scores."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import CLASSES
from cveval.base.ratios import mean_of_defined, ratio, region_metrics
from cveval.errors import InputError
from cveval.segmentation.labels.numbering import AS_STORED, BINARY
from cveval.segmentation.result import MaskResult
from cveval.segmentation.semantic.checks import suspicions
from cveval.segmentation.semantic.tally import LabelCounts
from cveval.segmentation.settings import MaskSettings

# Up to here every number below the largest label is a class; past it, only those that occur.
_DENSE_LABELS = 256


def mask_result(
    counts: LabelCounts, settings: MaskSettings, warnings: Iterable[str] = ()
) -> MaskResult:
    """Check the labels and compute every score. The warnings are kept, but not issued."""
    scored = counts.cells[counts.cells[:, 0] != settings.ignore_index]
    labels = _class_labels(counts, settings)
    rows = counts.rows.copy()
    rows[:, 1] = np.searchsorted(labels, rows[:, 1])
    image, place, *columns = rows.T
    hits, gt, pred = (_sums(place, column, len(labels)) for column in columns)
    total = int(gt.sum())
    metrics = region_metrics(hits, gt, pred)
    metrics["specificity"] = ratio(total - gt - pred + hits, total - gt)
    metrics["specificity"][labels == settings.ignore_index] = math.nan

    present = gt + pred > 0
    images, image_scores = len(counts.images), {}
    row_metrics = region_metrics(*columns)
    for name in ("IoU", "Dice"):
        scores = row_metrics[name]
        over_images = group_means(place, scores, len(labels), images, settings.empty_score)
        metrics[f"image_{name}"] = np.where(present, over_images, math.nan)
        image_scores[f"m{name}"] = group_means(
            image, scores, images, present.sum(), settings.empty_score
        )
    pixels = _sums(image, columns[1], images)
    for scores in image_scores.values():
        scores[pixels == 0] = math.nan
    image_mean = {f"image_{name}": mean_of_defined(s) for name, s in image_scores.items()}
    image_scores |= {
        "pixel_accuracy": ratio(_sums(image, columns[0], images), pixels),
        "pixels": pixels,
    }

    table = metrics | {"gt_pixels": gt, "pred_pixels": pred}
    class_rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return MaskResult(
        summary=pooled_summary(hits, gt, pred),
        per_class={
            name: dict(zip(table, row, strict=True))
            for name, row in zip(_class_names(labels, settings), class_rows, strict=True)
        },
        settings={"num_classes": len(labels), **settings.describe(), **_numberings(counts)},
        warnings=(*warnings, *suspicions(counts, scored, settings)),
        labels=labels,
        confusion=scored,
        image_mean=image_mean,
        images=tuple(counts.images),
        image_scores=image_scores,
        image_counts=rows,
        _settings=settings,
    )


def pooled_summary(hits: Array, gt: Array, pred: Array) -> dict[str, float]:
    """The summary, from the shared, true and predicted pixels of each class."""
    metrics, total = region_metrics(hits, gt, pred), gt.sum()
    weighted = np.nansum(gt * metrics["IoU"])
    return {
        "mIoU": mean_of_defined(metrics["IoU"]),
        "mDice": mean_of_defined(metrics["Dice"]),
        "pixel_accuracy": float(hits.sum() / total) if total else math.nan,
        "mean_class_accuracy": mean_of_defined(metrics["recall"]),
        "frequency_weighted_IoU": float(weighted / total) if total else math.nan,
    }


def _sums(groups: Array, pixels: Array, count: int) -> Array:
    return np.bincount(groups, pixels, count).astype(np.int64)


def group_means(
    groups: Array, scores: Array, count: int, members: int, empty_score: float | None
) -> Array:
    """The mean score of each group. Of its `members`, those with no score get `empty_score`."""
    sums, sizes = np.bincount(groups, scores, count), np.bincount(groups, minlength=count)
    if empty_score is None:
        return ratio(sums, sizes)
    return ratio(sums + empty_score * (members - sizes), np.full(count, members))


def _class_labels(counts: LabelCounts, settings: MaskSettings) -> Array:
    found = counts.rows[:, 1]
    if settings.labels is not None:
        labels = np.array(settings.labels, np.int64)
        bad = ~np.isin(found, labels)
    else:
        largest = found.max(initial=-1)
        labels = np.arange(largest + 1) if largest < _DENSE_LABELS else np.unique(found)
        CLASSES.check(len(labels), "This set of masks")
        bad = found < 0
    if not bad.any():
        return labels
    number, label, _, in_truth, _ = counts.rows[bad.argmax()].tolist()
    image = counts.images[number]
    where = image.gt_path if in_truth else image.pred_path
    where = where or f"{'ground truth' if in_truth else 'prediction'} {image.name}"
    if settings.labels is None:
        rule = "labels cannot be negative."
    else:
        rule = (
            f"the {len(labels)} classes have labels from {labels[0]} to {labels[-1]}. Check "
            "num_classes (--num-classes), which counts the background too, and the class names."
        )
    numbering = counts.gt_numbering if in_truth else counts.pred_numbering
    after = "" if numbering == AS_STORED else f" (once renumbered: {numbering.name})"
    raise InputError(
        f"{where}: it holds the label {label}{after}, but {rule} If {label} marks unlabelled "
        "pixels, pass it as ignore_index (--ignore-index)."
    )


def _class_names(labels: Array, settings: MaskSettings) -> list[str]:
    given = dict(settings.class_names)
    names = {label: given.get(label, str(label)) for label in labels.tolist()}
    uses = Counter(names.values())
    return [name if uses[name] == 1 else f"{name} ({label})" for label, name in names.items()]


def _numberings(counts: LabelCounts) -> dict[str, str]:
    sides = {"gt_numbering": counts.gt_numbering, "pred_numbering": counts.pred_numbering}
    return {
        key: (AS_STORED if numbering == BINARY and 255 not in values else numbering).name
        for (key, numbering), values in zip(sides.items(), counts.stored.T, strict=False)
    }
