"""LVIS's federated rules: a class counts only in the images where it was checked."""

from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.detection.accumulation import Accumulated
from cveval.detection.protocols import Protocol
from cveval.detection.selections import Selection, is_annotated, is_listed
from cveval.detection.summaries import COCO, ap_figures, ar_figures, defined_mean
from cveval.errors import InputError, brief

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


def _figures(curves: Accumulated, classes: Catalog, protocol: Protocol) -> dict[str, float]:
    """COCO's, with the AP of the rare, the common and the frequent classes."""
    figures = ap_figures(curves, protocol)
    frequency = np.array([entry.get("frequency") for entry in classes.entries or ()], object)
    for group in "rcf":
        members = np.flatnonzero((frequency == group) & (not protocol.class_agnostic))
        figures[f"AP{group}"] = defined_mean(curves.ap_terms[:, :, members, 0])
    return figures | ar_figures(curves, protocol)


FEDERATED = Selection(
    _check,
    _federate,
    (_ABSENT, _NOT_EXHAUSTIVE),
    ("frequency",),
    "a class counts only in the images where it was checked",
)
SUMMARY = COCO._replace(figures=_figures)
