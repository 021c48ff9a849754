"""CrowdPose: COCO's keypoint rules with another skeleton, and AP by how crowded an image is."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.detection.curves import Accumulated
from cveval.detection.protocols.base import ANY_AREA, Protocol, Selection
from cveval.detection.protocols.summaries import (
    Summary,
    by_threshold,
    class_metrics,
    defined_mean,
)
from cveval.errors import InputError, brief
from cveval.geometry.keypoints import BY_BOX
from cveval.results.result import Rescored

_INDEX = "crowdIndex"
# Shoulders, elbows, wrists, hips, knees and ankles, then the top of the head and the neck.
_SPREADS = (0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89, 0.89, 0.79, 0.79)
# A range has both its ends, and a level only its lower one.
_LEVELS = (
    ("easy", 0.0, math.nextafter(0.2, 0)),
    ("medium", 0.2, math.nextafter(0.8, 0)),
    ("hard", 0.8, math.inf),
)


def _check(gt: Annotations | None) -> None:
    """Only COCO JSON can hold an index. Other ground truth has no levels, and is not refused."""
    if gt is None:
        return
    for image_id, entry in zip(gt.images.ids, gt.images.entries or (), strict=False):
        if not (isinstance(index := entry.get(_INDEX), Real) and float(index) >= 0):
            raise InputError(
                f'{gt.source}, image {brief(image_id)}: the CrowdPose protocol needs a "{_INDEX}" '
                f"of 0 or more, and it has {brief(index)}. For other data, use protocol coco."
            )


def _by_crowding(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """Drop poses without a confident point, and give each object its image's index as its size.

    A level then ignores both sides of all other images, which is to score its own images alone.
    """
    entries = gt.images.entries or [{_INDEX: -1}] * len(gt.images)
    index = np.array([*(entry[_INDEX] for entry in entries), -1], np.float64)
    if pred.keypoints is not None:
        pred = pred.without(pred.keypoints[:, :, 2].max(axis=1, initial=0) <= 0)
    return replace(gt, area=index[gt.image]), replace(pred, area=index[pred.image])


def _summarize(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    summary = by_threshold("AP", curves.ap_terms[..., 0], curves)
    summary |= by_threshold("AR", curves.recall[..., 0, -1], curves)
    for at, level in enumerate(curves.axes.ranges[1:], 1):
        summary[f"AP_{level}"] = defined_mean(curves.ap_terms[..., at])
    return summary, class_metrics(curves)


CROWDPOSE = Protocol(
    name="crowdpose",
    iou_types=("keypoints",),
    area_ranges=(ANY_AREA, *_LEVELS),
    ranges_of=_INDEX,
    max_dets=(20,),
    selection=Selection(
        "crowdpose", _by_crowding, "poses without a confident point are left out", _check, (_INDEX,)
    ),
    measure=BY_BOX,
    sigmas=tuple(spread / 10.0 for spread in _SPREADS),
    ignores_flagged=True,
    summary=Summary("crowdpose", _summarize),
    like_pycocotools=False,
)
