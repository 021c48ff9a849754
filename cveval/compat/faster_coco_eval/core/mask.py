"""`faster_coco_eval.core.mask`: pycocotools' functions, and one more."""

from typing import Any

from cveval.compat.pycocotools.coco import compressed
from cveval.compat.pycocotools.mask import area, decode, encode, frPyObjects, iou, merge, toBbox
from cveval.compat.switch import real_member

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "segmToRle", "toBbox"]

# A triangle without area, which is an empty mask in an image of any size.
NO_PIXELS = [[0.0] * 6]


def segmToRle(segm: Any, w: int, h: int) -> dict[str, Any]:
    """A segmentation of any form as a compressed RLE."""
    segm = NO_PIXELS if lacks_outline(segm) else segm
    return merge([compressed(segm, {"width": w, "height": h})])


def lacks_outline(segm: Any) -> bool:
    """Tell whether these are polygons of which none has three points, as `[]` is for a box."""
    return type(segm) is list and all(type(part) is list and len(part) < 6 for part in segm)


def __getattr__(name: str) -> Any:
    return real_member("faster_coco_eval.core.mask", name)
