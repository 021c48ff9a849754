"""Cityscapes' iIoU, in which each instance weighs as much as an average one of its class."""

import os

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.errors import InputError
from cveval.io.paths import is_file
from cveval.labels.numbering import candidates
from cveval.labels.presets import CITYSCAPES_LABEL_IDS, CITYSCAPES_SUFFIXES
from cveval.labels.settings import MaskSettings

# The evaluator's fixed average size of an instance, by train id: person to bicycle.
_SIZES = {
    11: 3462.4756337644,
    12: 3930.4788056518,
    13: 12794.0202738185,
    14: 27855.1264367816,
    15: 35732.1511111111,
    16: 67583.7075812274,
    17: 6298.7200839748,
    18: 4672.3249222261,
}
# Each class that has instances, and then the categories human and vehicle.
GROUPS = (*((label,) for label in _SIZES), (11, 12), (13, 14, 15, 16, 17, 18))
_CLASSES, _CATEGORIES = len(CITYSCAPES_LABEL_IDS), 7
_CARAVAN_AND_TRAILER = (29, 30)
_FIRST_INSTANCE = 1000


def instance_file(path: str) -> str:
    """The image of instance ids that lies beside an image of label ids."""
    stem, extension = os.path.splitext(path)
    for suffix in CITYSCAPES_SUFFIXES:
        if stem.endswith(suffix):
            path = stem.rpartition("_")[0] + "_instanceIds" + extension
            if not is_file(path):
                raise InputError(
                    f"{path}: instance_weighted needs this file beside the label ids. Unpack all "
                    "of gtFine, or leave out --instance-weighted."
                )
            return path
    if not stem.endswith("instanceIds"):
        raise InputError(
            f"{path}: instance_weighted needs Cityscapes' own file names, to find the "
            "_instanceIds image beside this one. Give the gtFine folder as it is unpacked."
        )
    return path


def label_ids(instance_ids: Array) -> Array:
    """An instance id is its label id times 1000, plus a number."""
    return np.where(instance_ids >= _FIRST_INSTANCE, instance_ids // _FIRST_INSTANCE, instance_ids)


def weighted_counts(cells: Array, settings: MaskSettings) -> Array:
    """From the cells of instance ids and predictions, an array of shape (numberings, groups, 3).

    For each numbering that predictions may have and each of `GROUPS`, it holds the weighted hits,
    the weighted misses and the plain false positives.
    """
    instance, stored, pixels = cells.T
    gt = candidates(settings, "gt")[-1].apply(label_ids(instance))
    _, index = np.unique(instance, return_inverse=True)
    average = np.array([_SIZES.get(label, 0.0) for label in gt.tolist()])
    weighted = pixels * (instance >= _FIRST_INSTANCE) * average / np.bincount(index, pixels)[index]
    numberings = candidates(settings, "pred")
    counts = np.zeros((len(numberings), len(GROUPS), 3))
    for numbering, rows in zip(numberings, counts, strict=True):
        pred = numbering.apply(stored)
        for group, row in zip(GROUPS, rows, strict=True):
            in_gt, in_pred = np.isin(gt, group), np.isin(pred, group)
            if group is GROUPS[-1] and numbering.name == "label ids":
                # Here alone, the official evaluator takes these two ignored labels for vehicles.
                in_pred |= np.isin(stored, _CARAVAN_AND_TRAILER)
            is_false = in_pred & ~in_gt & (gt != settings.ignore_index)
            row[:2] = weighted[in_gt & in_pred].sum(), weighted[in_gt & ~in_pred].sum()
            row[2] = pixels[is_false].sum()
    return counts


def weighted_iou(counts: Array) -> tuple[Array, Array]:
    """The iIoU of each class and each category, from counts of shape (images, groups, 3)."""
    pooled = counts.sum(0)
    scores = ratio(pooled[:, 0], pooled.sum(1))
    classes, categories = np.full(_CLASSES, np.nan), np.full(_CATEGORIES, np.nan)
    classes[list(_SIZES)], categories[-2:] = scores[:-2], scores[-2:]
    return classes, categories
