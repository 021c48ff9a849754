"""The Open Images challenge: groups, and classes that count only where they were verified."""

from cveval.annotations.columns import ABSENT_BRANCHES, ANCESTORS, VERIFIED, Annotations
from cveval.annotations.selection import Sides, is_annotated, is_listed
from cveval.detection.curves import UNDER_ENVELOPE
from cveval.detection.protocols.base import ANY_AREA, Protocol, Selection
from cveval.detection.protocols.voc import VOC07


def _verified(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """Drop predictions that have no extent, or whose class nobody looked for in their image."""
    verified = is_annotated(gt, pred) | is_listed(gt, pred, VERIFIED)
    verified |= is_listed(gt, pred, ABSENT_BRANCHES, through=ANCESTORS)
    return gt, pred.without(~verified | (pred.boxes[:, 2] <= 0) | (pred.boxes[:, 3] <= 0))


_MEANING = "a class counts only in the images where it was verified"
CHALLENGE = Protocol(
    name="openimages",
    iou_types=("bbox",),
    iou_thresholds=(0.5,),
    area_ranges=(ANY_AREA,),
    max_dets=(10_000,),
    selection=Selection(
        "openimages",
        _verified,
        _MEANING,
        image_keys=(VERIFIED, ABSENT_BRANCHES),
        class_keys=(ANCESTORS,),
    ),
    crowds="groups",
    skips_unknown_images=True,
    scale_free=True,
    on_corners=True,
    choice="best_only",
    gt_ties="first",
    epsilon=0.0,
    interpolation=UNDER_ENVELOPE,
    summary=VOC07.summary,
    like_pycocotools=False,
)
