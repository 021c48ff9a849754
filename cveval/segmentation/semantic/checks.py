"""Warnings about labels that can be scored, but probably do not mean what they are taken to."""

from collections.abc import Iterator

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import some
from cveval.labels.cells import distinct
from cveval.labels.decode import NO_LABEL
from cveval.labels.numbering import AS_STORED
from cveval.labels.settings import MaskSettings
from cveval.segmentation.semantic.ambiguities import USE_THRESHOLD
from cveval.segmentation.semantic.counts import LabelCounts

_SIDES = ("ground truth", "prediction")
COUNTS_FROM_1 = (
    "reduce_zero_label lowers the ground truth alone. If the predictions count classes from 1 too, "
    "pass --ignore-index 0 in its index, with class names that are numbered from 1."
)
# An image with this many labels has more objects than most data sets have classes in one.
_MANY_LABELS = 8
# Fewer pixels than this coincide by chance.
_LEAST_TWIN = 16
_LEAST_IMAGES = 5


def label_warnings(counts: LabelCounts, scored: Array, settings: MaskSettings) -> list[str]:
    """The warnings for an evaluation. `scored` is the cells whose ground truth is not void."""
    if not len(scored):
        return ["No pixel is scored: the ground truth is empty or all void. Check ignore_index."]
    if _is_inverted(scored):
        return [
            "The prediction seems to be inverted: it has the foreground where the ground truth has "
            "the background, and the reverse. If so, invert it."
        ]
    if settings.threshold is not None:
        return [
            f"No {side} value is above the threshold, {settings.threshold:g}. It applies to both "
            "sides, so both must be on one scale: 0 to 1, or 0 to 255."
            + (" Void is never foreground: check ignore_index." if settings.stored_voids else "")
            for column, side in enumerate(_SIDES)
            if not scored[:, column].any()
        ]
    if settings.multilabel:
        return []
    if settings.labels is None and _look_like_objects(counts.rows, scored):
        return [
            "The labels look like numbers of objects, not classes: each image has many, and they "
            "differ where the foregrounds agree. To match objects, pass instances (--instances)."
        ]
    found = [*_about_255(counts, settings), *_about_labels(scored, counts.rows, settings)]
    return [*found, *_about_palette(settings)]


def _is_inverted(scored: Array) -> bool:
    """Whether a mask of two labels is far worse than chance, and mostly right once inverted."""
    gt, pred, pixels = scored.T
    labels = distinct(scored[:, :2])
    areas = np.array([pixels[gt == label].sum() for label in labels[:3]])
    if len(labels) != 2 or not areas.all() or areas.sum() < _LEAST_TWIN:
        return False
    hits = np.array([pixels[(gt == label) & (pred == label)].sum() for label in labels])
    return bool((hits / areas).sum() < 0.75 and 3 * hits.sum() < areas.sum())


def _about_palette(settings: MaskSettings) -> Iterator[str]:
    if settings.palette is None or settings.label_map or settings.regions:
        return
    firsts: dict[str, int] = {}
    repeats = {
        label: firsts[name]
        for label, name in settings.class_names
        if name in settings.palette.names and firsts.setdefault(name, label) != label
    }
    if repeats:
        names = dict.fromkeys(dict(settings.class_names)[label] for label in repeats)
        pairs = ",".join(f"{old}:{new}" for old, new in repeats.items())
        yield (
            f"The palette has several colours called {some(names)}, and each is scored as a class "
            f"of its own. To join them, pass --label-map {pairs} --pred-label-map {pairs}."
        )


def _about_255(counts: LabelCounts, settings: MaskSettings) -> Iterator[str]:
    for side, stored in zip(_SIDES, counts.stored.T, strict=False):
        values = set(distinct(stored).tolist())
        if settings.labels is None and max(values) == 255 and values & {252, 253, 254}:
            yield (
                f"The {side} holds {len(values)} values up to 255, and each is scored as a class "
                f"or as void. {USE_THRESHOLD}"
            )
    if settings.ignore_index == 255 and _mixes_1_and_255(counts):
        yield (
            "255 in the ground truth is scored as void, but it seems to be the foreground of some "
            "images, as 1 is of others. If it is, pass threshold (--threshold 0)."
        )


def _mixes_1_and_255(counts: LabelCounts) -> bool:
    gt, pred, pixels = counts.cells.T
    if counts.gt_numbering != AS_STORED or set(gt.tolist()) - {0} != {1, 255}:
        return False
    rows, void = counts.rows, gt == 255
    some_lack_1 = ((rows[:, 1] == 1) & (rows[:, 3] > 0)).sum() < len(counts.images)
    # Real void lies along outlines or off the object, so much of it is predicted as background.
    return bool(some_lack_1 and pixels[void & (pred != 0)].sum() > 0.75 * pixels[void].sum())


def _about_labels(scored: Array, rows: Array, settings: MaskSettings) -> Iterator[str]:
    gt, pred, pixels = scored.T
    void = settings.ignore_index
    if unlabelled := pixels[pred == NO_LABEL].sum():
        yield f"{unlabelled:,} scored pixels are nodata in the prediction, and count as misses."
    # Under these presets, predicting void is part of the protocol. It also marks a missing file.
    if (unlabelled := pixels[pred == void].sum()) and not settings.zero_is_a_thing:
        yield (
            f"{unlabelled:,} scored pixels are predicted as {void}, the void label, and count as "
            f"misses. If {void} is a class, pass another ignore_index (--ignore-index none)."
        )
    shifted = (gt == pred + 1) & (pred != void)
    if shifted.sum() >= 3 and 2 * pixels[shifted].sum() > pixels.sum():
        yield (
            "Most pixels are predicted as one less than their ground truth. If it counts "
            "classes from 1, pass reduce_zero_label (--reduce-zero-label)."
        )
        return
    shifted = (pred == gt + 1) & (pred != void)
    if settings.reduce_zero_label and 2 * pixels[shifted].sum() > pixels.sum():
        yield f"Most pixels are predicted as one more than their ground truth. {COUNTS_FROM_1}"
        return
    gt_labels, pred_labels = (set(side.tolist()) - {0, void, NO_LABEL} for side in (gt, pred))
    if settings.labels is None and gt_labels and pred_labels and gt_labels.isdisjoint(pred_labels):
        yield (
            f"The ground truth has the labels {some(sorted(gt_labels))} and the prediction has "
            f"{some(sorted(pred_labels))}, with none in common. If they number their classes "
            "differently, pass label_map (--label-map)."
        )
    elif twins := _twins(scored, rows, void):
        ends = [some(side) for side in zip(*twins, strict=True)]
        yield (
            f"Only the ground truth has {ends[0]}, and only the prediction has {ends[1]}, in the "
            "same places. If they are one class, pass label_map (--label-map "
            f"{','.join(f'{old}:{new}' for old, new in twins)})."
        )


def _twins(scored: Array, rows: Array, void: int | None) -> list[tuple[int, int]]:
    """Pairs of labels that each side alone has, and that lie mostly on each other."""
    gt, pred, pixels = scored.T
    is_alone = ~np.isin(gt, pred) & ~np.isin(pred, gt) & (pred != void)
    is_twin = is_alone & (pixels >= _LEAST_TWIN)
    for own, other in ((gt, pred), (pred, gt)) if is_twin.any() else ():
        index = np.unique(own, return_inverse=True)[1]
        # A small structure loses much to the background, even when it is well found.
        is_twin &= 2 * pixels > np.bincount(index, pixels * (other != 0))[index]
        is_twin &= 5 * pixels > np.bincount(index, pixels)[index]
    if is_twin.any() and len(distinct(gt)) > _MANY_LABELS:
        # Among many classes, a model that mistakes one rare object does just the same.
        labels, images = np.unique(rows[rows[:, 3] > 0, 1], return_counts=True)
        is_twin &= np.isin(gt, labels[images >= _LEAST_IMAGES])
    return list(zip(gt[is_twin].tolist(), pred[is_twin].tolist(), strict=True))


def _look_like_objects(rows: Array, scored: Array) -> bool:
    gt, pred, pixels = scored.T
    image, label = rows[(rows[:, 1] > 0) & (rows[:, 3] > 0), :2].T
    if len(label) < _MANY_LABELS * max(1, len(distinct(image))):
        return False
    both = (gt > 0) & (pred > 0)
    shared, either = pixels[both].sum(), pixels[(gt > 0) | (pred > 0)].sum()
    # Objects lie apart, on a background that both sides know. Shifted classes are no objects.
    is_near = both & (abs(gt - pred) <= 1)
    has_background = pixels[(gt == 0) & (pred == 0)].sum() > pixels.sum() / 10
    return bool(has_background and 2 * shared > either and 2 * pixels[is_near].sum() < shared)
