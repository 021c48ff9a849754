"""LVIS's federated rules: a class counts only in the images where it was checked."""

from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides, is_annotated, is_listed
from cveval.detection.curves import Accumulated
from cveval.detection.protocols.base import Protocol, Selection
from cveval.detection.protocols.summaries import (
    Summary,
    ap_metrics,
    ar_metrics,
    class_metrics,
    defined_mean,
)
from cveval.errors import InputError, brief
from cveval.results.result import Rescored

_ABSENT, _NOT_EXHAUSTIVE = "neg_category_ids", "not_exhaustive_category_ids"
_NEEDS = "the LVIS protocol needs the lists of checked categories that only LVIS JSON has"


def _check(gt: Annotations | None) -> None:
    if gt is None:
        raise InputError(
            f"There is no gt, and {_NEEDS}. Build the evaluator on that file: "
            "DetectionEvaluator(gt)."
        )
    if gt.format != "coco":
        raise InputError(
            f"{gt.source}: {_NEEDS}, and this is {gt.format}. Use protocol coco, voc07 or voc12."
        )
    entries = gt.images.entries or [{}] * len(gt.images)
    for key in (_ABSENT, _NOT_EXHAUSTIVE):
        for image_id, entry in zip(gt.images.ids, entries, strict=True):
            if not isinstance(entry.get(key), list):
                raise InputError(
                    f'{gt.source}, image {brief(image_id)}: the LVIS protocol needs a list "{key}".'
                    " For ground truth that is not federated, use protocol coco."
                )


def _federate(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """Objects of no area are dropped.

    A prediction counts only if its class is annotated in the image or known to be absent, and
    cannot be a false positive where that class is not annotated exhaustively.
    """
    # The official evaluator never reads iscrowd.
    gt = replace(gt.without(gt.area <= 0), crowd=np.zeros(len(gt), bool))
    checked = is_annotated(gt, pred) | is_listed(gt, pred, _ABSENT)
    excused = is_listed(gt, pred, _NOT_EXHAUSTIVE)
    return gt, replace(pred.without((pred.area <= 0) | ~checked), flagged=excused)


def _summarize(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    """Give COCO's metrics, with the AP of the rare, the common and the frequent classes."""
    summary = ap_metrics(curves)
    frequency = np.array([entry.get("frequency") for entry in classes.entries or ()], object)
    for group in "rcf":
        members = np.flatnonzero(frequency == group)
        summary[f"AP{group}"] = defined_mean(curves.ap_terms[:, :, members, 0])
    return summary | ar_metrics(curves), class_metrics(curves)


FEDERATED = Selection(
    "lvis",
    _federate,
    "a class counts only in the images where it was checked",
    _check,
    image_keys=(_ABSENT, _NOT_EXHAUSTIVE),
    class_keys=("frequency",),
)
LVIS = Protocol(
    name="lvis",
    max_dets=(300,),
    cap_of="image",
    selection=FEDERATED,
    ignores_flagged=True,
    summary=Summary("lvis", _summarize),
)
