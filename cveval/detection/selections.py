"""A protocol's own rules on which objects take part."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, as_id
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.detection.protocols import Protocol


class Selection(NamedTuple):
    """Drops or flags objects, by what the ground truth says of their images and classes."""

    # Refuses ground truth that lacks what `apply` reads. None stands for batches of arrays.
    # It may return warnings.
    check: Callable[[Annotations | None], list[str] | None]
    apply: Callable[[Annotations, Annotations, Protocol], Sides]
    # What an evaluator must keep of the entries of images, and of classes.
    image_keys: tuple[str, ...] = ()
    class_keys: tuple[str, ...] = ()
    # What it does, in the words of `explain`.
    meaning: str = "all take part"


SELECTIONS = LazyTable[Selection](
    {
        "lvis": "cveval.detection.lvis:FEDERATED",
        "ultralytics": "cveval.detection.ultralytics:WITHOUT_REPEATS",
        "openimages": "cveval.detection.open_images:VERIFIED_CLASSES",
        "crowdpose": "cveval.detection.crowdpose:BY_CROWDING",
    }
)
_EVERYTHING = Selection(lambda gt: None, lambda gt, pred, protocol: (gt, pred))


def selection_of(protocol: Protocol) -> Selection:
    return _EVERYTHING if protocol.selection is None else SELECTIONS[protocol.selection]


def is_annotated(gt: Annotations, pred: Annotations) -> Array:
    """For each prediction, whether its image has an object of its class."""
    known = _pair_keys(gt, gt.image, gt.label)[(gt.label >= 0) & (gt.image >= 0)]
    return np.isin(_pair_keys(gt, pred.image, pred.label), known)


def is_listed(gt: Annotations, pred: Annotations, key: str) -> Array:
    """For each prediction, whether its image's entry lists its class under this key."""
    lists = [entry.get(key) or () for entry in gt.images.entries or ()]
    ids: list = [as_id(value) for listed in lists for value in listed]
    image = np.arange(len(lists)).repeat([len(listed) for listed in lists])
    known = _pair_keys(gt, image, gt.classes.find(ids))
    return np.isin(_pair_keys(gt, pred.image, pred.label), known)


def _pair_keys(gt: Annotations, image: Array, label: Array) -> Array:
    return image.astype(np.int64) * (len(gt.classes) + 1) + label + 1
