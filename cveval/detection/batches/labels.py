"""Notices a model that counts its classes from another number than its targets do."""

from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Id
from cveval.base.aliases import Array

# Fewer objects can fit a shift by chance.
_LEAST_GAIN = 10


class ObjectClasses(NamedTuple):
    """The image and the class of each object of one side, as positions."""

    image: Array
    label: Array


def check_shift(
    gt: ObjectClasses, pred: ObjectClasses, score: Array, class_ids: list[Id]
) -> list[str]:
    """Warn if the best predictions of each image have its classes only when one is added or taken.

    Only the labels tell, since a shifted box is never compared with the object that it covers.
    """
    if not (len(gt.label) and len(pred.label)) or not all(type(i) is int for i in class_ids):
        return []
    if min(gt.label.min(), pred.label.min()) < 0:
        return []  # A label that is no class has a warning of its own.
    ids = np.array(class_ids)
    used = [ids[np.bincount(side.label, minlength=len(ids)) > 0] for side in (gt, pred)]
    shifts = {int(used[0].min() - used[1].min()), int(used[0].max() - used[1].max())} & {-1, 1}
    if not shifts:
        return []
    order = np.lexsort((-score, pred.image))
    image = pred.image[order]
    objects = np.bincount(gt.image, minlength=image[-1] + 1)
    best = order[np.arange(len(order)) - image.searchsorted(image) < objects[image]]

    def agreeing(shift: int) -> int:
        """The objects whose image has a prediction of their class to spare."""
        values = np.concatenate([ids[gt.label], ids[pred.label[best]] + shift])
        classes, codes = np.unique(values, return_inverse=True)
        images = np.concatenate([gt.image, pred.image[best]]).astype(np.int64)
        pairs, cell = np.unique(images * len(classes) + codes, return_inverse=True)
        sides = np.split(cell, [len(gt.label)])
        return int(np.minimum(*(np.bincount(side, minlength=len(pairs)) for side in sides)).sum())

    total, as_given = len(gt.label), agreeing(0)
    fitting, shift = max((agreeing(shift), shift) for shift in shifts)
    # A model that has learned nothing may give one class throughout, which some shift suits.
    is_varied = len(np.unique(pred.label[best])) > 1 or len(used[0]) == 1
    if not is_varied or fitting < total / 2 or fitting - as_given < max(_LEAST_GAIN, total / 7):
        return []
    return [
        f"pred: its labels look shifted by one: {fitting} of {total} objects have a prediction of "
        f"their class in their image if {shift:+d} is added to them, and {as_given} as they are. "
        "Add it, or name both numberings with class_names and pred_names."
    ]
