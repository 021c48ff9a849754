"""From what the caller gave to two sides that are ready to be matched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cveval.annotations.align import join
from cveval.annotations.columns import Annotations
from cveval.annotations.selection import federate, select_classes, select_image_set, select_images
from cveval.base.threads import map_tasks
from cveval.detection.checks import check_annotation_ids, check_boxes, check_protocol
from cveval.detection.protocols import Protocol
from cveval.errors import InputError


@dataclass(frozen=True, eq=False)
class Inputs:
    """Checked annotations on shared catalogs, and how to score them."""

    gt: Annotations
    pred: Annotations
    protocol: Protocol
    # What the result's settings hold beside the protocol.
    settings: dict[str, Any]
    warnings: list[str]


def complete(side: Annotations, protocol: Protocol, threads: int) -> Annotations:
    """Check a side's masks or keypoints, and fill in the boxes and areas that come from them."""
    if side.masks is not None or protocol.iou_type in ("segm", "boundary"):
        from cveval.annotations.masks import complete_masks

        side = complete_masks(side, protocol.iou_type in ("segm", "boundary"), threads)
    if protocol.iou_type == "keypoints":
        from cveval.geometry.keypoints import check_keypoints

        check_keypoints(side, protocol)
    return side


def check_federated(gt: Annotations, protocol: Protocol) -> None:
    """Refuse the LVIS protocol for a format that cannot hold what it needs."""
    if protocol.federated and gt.format != "coco":
        raise InputError(
            f"{gt.source}: the LVIS protocol needs the lists of checked categories that only LVIS "
            f"JSON has, and this is {gt.format}. Use protocol coco, voc07 or voc12."
        )


def prepare(
    gt: Annotations,
    pred: Annotations,
    protocol: Protocol,
    *,
    image_ids: Iterable[Any] | None = None,
    image_set: Sequence[str] | None = None,
    classes: Iterable[Any] | None = None,
    threads: int = 1,
) -> Inputs:
    """Join two sides as their readers gave them, check them, and select what is scored."""
    check_federated(gt, protocol)
    pred = join(gt, pred, subset=image_set is not None)
    if image_set is not None:
        gt, pred = select_image_set(gt, pred, image_set)
    if image_ids is not None:
        gt, pred = select_images(gt, pred, image_ids)
    gt, pred = complete(gt, protocol, threads), complete(pred, protocol, threads)
    checks = [
        lambda: gt.warnings + check_annotation_ids(gt, protocol) + check_boxes(gt, protocol),
        lambda: pred.warnings + check_boxes(pred, protocol) + check_protocol(protocol),
    ]
    found = map_tasks(lambda check: check(), checks, threads if len(gt) > 1 << 14 else 1)
    # LVIS caps an image before it looks at classes.
    if protocol.federated:
        gt, pred = federate(gt, pred, protocol.max_dets[-1])
    if classes is not None:
        gt, pred = select_classes(gt, pred, classes)
    settings = {
        "image_count": len(gt.images),
        "image_ids": None if image_ids is None and image_set is None else gt.images.ids,
        "classes": gt.classes.ids,
    }
    return Inputs(gt, pred, protocol, settings, found[0] + found[1])
