"""From counts to scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import CLASSES
from cveval.base.ratios import mean_of_defined, ratio, region_metrics
from cveval.errors import InputError, some
from cveval.labels.cells import distinct
from cveval.labels.numbering import AS_STORED, BINARY, candidates
from cveval.labels.settings import MaskSettings
from cveval.results.tables import rows_by_name
from cveval.segmentation.protocols import PROTOCOLS
from cveval.segmentation.semantic.ambiguities import refuse_ambiguous, refuse_void_among_labels
from cveval.segmentation.semantic.checks import COUNTS_FROM_1, label_warnings
from cveval.segmentation.semantic.cityscapes import GROUPS
from cveval.segmentation.semantic.counts import LabelCounts
from cveval.segmentation.semantic.pooling import group_means, totals
from cveval.segmentation.semantic.result import MaskResult, label_names

# Up to here every number below the largest label is a class; past it, only those that occur.
_DENSE_LABELS = 256


def mask_result(
    counts: LabelCounts,
    settings: MaskSettings,
    warnings: Iterable[str],
    weighted: Sequence[Array],
    digests: Array,
) -> MaskResult:
    """Check the labels and compute every score. The warnings are kept, but not issued.

    `weighted` is each image's `weighted_counts`, for `instance_weighted`.
    """
    images, planes = len(counts.images), counts.plane_pixels
    if planes is None:
        scored = counts.cells[counts.cells[:, 0] != settings.ignore_index]
        labels = class_labels(counts, settings)
        refuse_ambiguous(counts, settings)
    else:
        scored, labels = counts.cells, np.arange(planes.shape[1])
    label_rows = counts.rows
    if not np.array_equal(labels, np.arange(len(labels))):
        label_rows = label_rows.copy()
        label_rows[:, 1] = np.searchsorted(labels, label_rows[:, 1])
    is_region = counts.group_rows[:, 1] < len(settings.regions)
    category_rows = counts.group_rows[~is_region] - [0, len(settings.regions), 0, 0, 0]
    rows, names, is_averaged = label_rows, label_names(labels, settings), labels != 0
    if settings.regions:
        rows, names = counts.group_rows[is_region], [name for name, _ in settings.regions]
    if settings.regions or not settings.exclude_background:
        is_averaged = np.ones(len(names), bool)
    weighted_counts = None
    if settings.instance_weighted:
        numbering = candidates(settings, "pred").index(counts.pred_numbering)
        weighted_counts = np.reshape([one[numbering] for one in weighted], (images, len(GROUPS), 3))

    hits, gt, pred = totals(rows, len(names))
    image_hits, pixels = (_sums(label_rows[:, 0], label_rows[:, n], images) for n in (2, 3))
    total = pixels.sum()
    if planes is not None:
        total, pixels = planes.sum(0), planes.sum(1)
        image_hits = pixels - _sums(rows[:, 0], rows[:, 2:] @ [-2, 1, 1], images)
    metrics = region_metrics(hits, gt, pred)
    metrics["specificity"] = ratio(total - gt - pred + hits, total - gt)
    if not settings.regions and planes is None:
        metrics["specificity"][np.isin(labels, settings.voids)] = math.nan

    image, index = rows.T[:2]
    present, image_scores, means = gt + pred > 0, {}, {}
    # The rows may be many, so they are not copied, and one metric is held at a time.
    kept: Array | slice = slice(None) if is_averaged.all() else is_averaged[index]
    for name in ("IoU", "Dice"):
        scores = _overlaps(rows, name)
        over_images = group_means(index, scores, len(names), images, settings.empty_score)
        metrics[f"image_{name}"] = np.where(present, over_images, math.nan)
        image_scores[f"m{name}"] = group_means(
            image[kept], scores[kept], images, (present & is_averaged).sum(), settings.empty_score
        )
        means[name] = mean_of_defined(scores[kept])
        del scores
    for scores in image_scores.values():
        scores[pixels == 0] = math.nan
    image_mean = {f"image_{name}": mean_of_defined(s) for name, s in image_scores.items()}
    image_mean["image_class_IoU"] = means["IoU"]
    image_scores |= {"pixel_accuracy": ratio(image_hits, pixels), "pixels": pixels}

    result = MaskResult(
        summary={},
        per_class={},
        settings={"num_classes": len(labels), **settings.describe(), **_numberings(counts)},
        warnings=(*warnings, *label_warnings(counts, scored, settings)),
        labels=labels,
        confusion=scored if planes is None else scored[:0],
        image_mean=image_mean,
        images=tuple(counts.images),
        image_scores=image_scores,
        image_counts=rows,
        _settings=settings,
        _digests=digests,
        _label_counts=label_rows if settings.regions else None,
        _category_counts=category_rows if settings.categories else None,
        _weighted_counts=weighted_counts,
    )
    if settings.protocol:
        protocol, is_counted = PROTOCOLS[settings.protocol], result._pool.has_contours
        kept = ~np.isnan(scores := protocol.dice(rows))
        metrics["image_Dice"] = group_means(index[kept], scores[kept], len(names), images, None)
        kept &= is_counted[index]
        of_cases = {"Dice": group_means(image[kept], scores[kept], images, 0, None)}
        absent = [names[at] for at in np.flatnonzero(is_counted & ~present)]
        said = _absent_classes(absent) if settings.labels or settings.regions else ()
        result = replace(
            result,
            image_scores=of_cases | image_scores,
            warnings=(*result.warnings, *(() if protocol.classes_first else said)),
        )
    summary, pooled = result._pool.scores(np.arange(images))
    table = metrics | pooled | {"gt_pixels": gt, "pred_pixels": pred}
    return replace(result, summary=summary, per_class=rows_by_name(names, table))


def _absent_classes(names: list[str]) -> Iterator[str]:
    if names:
        yield (
            f"No case has {some(names)} on either side. Dice is the mean of the other classes, "
            "where nnU-Net gives NaN."
        )


def _overlaps(rows: Array, name: str) -> Array:
    """The "IoU" or "Dice" of each row, with no array beside the result. No row is empty."""
    _, _, hits, gt, pred = rows.T
    whole = np.add(gt, pred, dtype=np.float64)
    if name == "IoU":
        whole -= hits
    else:
        whole /= 2
    return np.divide(hits, whole, out=whole)


def _sums(groups: Array, pixels: Array, count: int) -> Array:
    return np.bincount(groups, pixels, count).astype(np.int64)


def class_labels(counts: LabelCounts, settings: MaskSettings) -> Array:
    """The label of each class. A label that can be no class is an error."""
    refuse_void_among_labels(counts, settings)
    found = counts.rows[:, 1]
    if settings.labels is not None:
        labels = np.array(settings.labels, np.int64)
        # `isin` takes several times the memory of what it is given.
        bad = np.concatenate([~np.isin(part, labels) for part in np.array_split(found, 4)])
    else:
        largest = found.max(initial=-1)
        labels = np.arange(largest + 1) if largest < _DENSE_LABELS else distinct(found)
        CLASSES.check(len(labels), "This set of masks")
        bad = found < 0
    if not bad.any():
        return labels
    number, label, _, in_gt, _ = counts.rows[bad.argmax()].tolist()
    image = counts.images[number]
    where = image.gt_path if in_gt else image.pred_path
    where = where or f"{'ground truth' if in_gt else 'prediction'} {image.name}"
    if settings.labels is None:
        rule = "labels cannot be negative."
    else:
        rule = (
            f"the {len(labels)} classes have labels from {labels[0]} to {labels[-1]}. Check "
            "num_classes (--num-classes), which counts the background too, and the class names."
        )
    if settings.reduce_zero_label and not in_gt and label == labels.max(initial=-1) + 1:
        raise InputError(f"{where}: it holds the label {label}, but {rule} {COUNTS_FROM_1}")
    numbering = counts.gt_numbering if in_gt else counts.pred_numbering
    after = "" if numbering == AS_STORED else f" (once renumbered: {numbering.name})"
    raise InputError(
        f"{where}: it holds the label {label}{after}, but {rule} If {label} marks unlabelled "
        "pixels, pass it as ignore_index (--ignore-index)."
    )


def _numberings(counts: LabelCounts) -> dict[str, str]:
    sides = {"gt_numbering": counts.gt_numbering, "pred_numbering": counts.pred_numbering}
    return {
        key: (AS_STORED if numbering == BINARY and 255 not in values else numbering).name
        for (key, numbering), values in zip(sides.items(), counts.stored.T, strict=False)
    }
