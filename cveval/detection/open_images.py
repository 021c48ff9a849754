"""The Open Images challenge: groups, and classes that count only where they were verified."""

from cveval.annotations.columns import VERIFIED, Annotations
from cveval.annotations.selection import Sides
from cveval.detection.protocols import ANY_AREA, Protocol
from cveval.detection.selections import Selection, is_annotated, is_listed


def _verified(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """Drop predictions that have no extent, or whose class nobody looked for in their image."""
    verified = is_annotated(gt, pred) | is_listed(gt, pred, VERIFIED)
    return gt, pred.without(~verified | (pred.boxes[:, 2] <= 0) | (pred.boxes[:, 3] <= 0))


VERIFIED_CLASSES = Selection(
    lambda gt: None,
    _verified,
    image_keys=(VERIFIED,),
    meaning="a class counts only in the images where it was verified",
)
CHALLENGE = Protocol(
    name="openimages",
    iou_types=("bbox",),
    iou_thresholds=(0.5,),
    area_ranges=(ANY_AREA,),
    max_dets=(10_000,),
    selection="openimages",
    crowds="groups",
    skips_unknown_images=True,
    scale_free=True,
    on_corners=True,
    choice="best_only",
    gt_ties="first",
    epsilon=0.0,
    interpolation="area",
    summary="voc",
    like_pycocotools=False,
)
