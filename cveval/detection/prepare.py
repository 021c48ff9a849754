"""From two sides as they were read to two that are ready to be matched.

Files, an evaluator's batches, workers and `explain` all take these steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cveval.annotations.align import join
from cveval.annotations.columns import Annotations
from cveval.annotations.selection import (
    Sides,
    best_of_each_image,
    select_classes,
    select_image_set,
    select_images,
)
from cveval.detection.checks import (
    Survey,
    check_annotation_ids,
    check_protocol,
    check_survey,
    check_upright,
    survey,
)
from cveval.detection.protocols import NO_CAP, Protocol
from cveval.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """Checked annotations on shared catalogs, and how to score them."""

    gt: Annotations
    pred: Annotations
    protocol: Protocol
    # What the result's settings hold beside the protocol.
    settings: dict[str, Any]
    warnings: list[str]
    # Remarks on sound input, which a result prints below its metrics.
    notes: tuple[str, ...] = ()


def complete(side: Annotations, protocol: Protocol, threads: int) -> Annotations:
    """Check a side's shapes, and fill in the boxes and areas that come from them."""
    return protocol.geometry.complete(side, protocol.similarity_options, threads)


def prepare_side(side: Annotations, protocol: Protocol, threads: int) -> tuple[Annotations, Survey]:
    """One side with its shapes checked and completed, and the counts that its warnings need."""
    side = complete(side, protocol, threads)
    return side, survey(side, protocol, threads)


def prepare_gt(gt: Annotations, protocol: Protocol, threads: int) -> Annotations:
    """Ground truth from a file, with all its checks done and all its warnings on it."""
    protocol.selection.check(gt)
    gt, counts = prepare_side(gt, protocol, threads)
    found = check_annotation_ids(gt, protocol) + check_survey(counts, gt.source)
    found += check_upright(gt, protocol)
    return replace(gt, warnings=gt.warnings + found)


def prepare_pred(pred: Annotations, protocol: Protocol, threads: int) -> Annotations:
    """Predictions from a file, likewise."""
    pred, counts = prepare_side(pred, protocol, threads)
    found = check_survey(counts, pred.source) + check_upright(pred, protocol)
    if protocol.val_rules is not None:
        from cveval.detection.protocols.ultralytics import check_saved

        found += check_saved(pred, protocol)
    return replace(pred, warnings=pred.warnings + found)


def select(gt: Annotations, pred: Annotations, protocol: Protocol, classes: object) -> Sides:
    """Leave the objects that take part. An image is capped before its classes are looked at."""
    if protocol.cap_of == "image" and protocol.max_dets[-1] < NO_CAP:
        pred = best_of_each_image(pred, protocol.max_dets[-1])
    if protocol.crowds == "dropped" and gt.crowd.any():
        gt = gt.without(gt.crowd)
    gt, pred = protocol.selection.apply(gt, pred, protocol)
    return (gt, pred) if classes is None else select_classes(gt, pred, classes)


def prepare(
    gt: Annotations,
    pred: Annotations,
    protocol: Protocol,
    *,
    image_ids: object = None,
    image_set: Sequence[str] | None = None,
    classes: object = None,
    threads: int = 1,
) -> Inputs:
    """Join two sides as their readers gave them, check them, and select what is scored."""
    pred = join(gt, pred, subset=image_set is not None or protocol.skips_unknown_images)
    if image_set is not None:
        gt, pred = select_image_set(gt, pred, image_set)
    if image_ids is not None:
        gt, pred = select_images(gt, pred, image_ids)
    if protocol.val_rules is not None and (corrupt := gt.images.corrupt()):
        if not (sound := [value for value in gt.images.ids if value not in corrupt]):
            raise InputError(f"No image is left to score. {gt.warnings[0]}")
        gt, pred = select_images(gt, pred, sound)
    gt, pred = prepare_gt(gt, protocol, threads), prepare_pred(pred, protocol, threads)
    warnings = gt.warnings + pred.warnings + check_protocol(protocol)
    gt, pred = select(gt, pred, protocol, classes)
    settings: dict[str, object] = {
        "image_count": len(gt.images),
        "image_ids": None if image_ids is None and image_set is None else gt.images.ids,
        "classes": gt.classes.ids,
    }
    return Inputs(gt, pred, protocol, settings, warnings)
