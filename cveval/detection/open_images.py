"""The Open Images challenge: groups, and classes that count only where they were verified."""

from cveval.annotations.columns import VERIFIED, Annotations
from cveval.annotations.selection import Sides
from cveval.detection.protocols import ANY_AREA, Protocol
from cveval.detection.selections import Selection, is_annotated, is_listed


def _check(gt: Annotations | None) -> list[str]:
    entries = None if gt is None else gt.images.entries
    if any(entry.get(VERIFIED) is not None for entry in entries or ()):
        return []
    remedy = (
        "Give them" if gt is not None else "Build the evaluator on the file of boxes, and give them"
    )
    return [
        f"{'gt' if gt is None else gt.source}: there are no verified image labels, so a prediction "
        "counts only where its class has a box, and the score is too high. "
        f"{remedy} with image_labels (--image-labels)."
    ]


def _verified(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """Drop predictions that have no extent, or whose class nobody looked for in their image."""
    verified = is_annotated(gt, pred) | is_listed(gt, pred, VERIFIED)
    return gt, pred.without(~verified | (pred.boxes[:, 2] <= 0) | (pred.boxes[:, 3] <= 0))


VERIFIED_CLASSES = Selection(
    _check,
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
