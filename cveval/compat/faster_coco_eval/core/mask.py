"""`faster_coco_eval.core.mask`: pycocotools' functions, and one more."""

from typing import Any

from cveval.compat.pycocotools.coco import compressed
from cveval.compat.pycocotools.mask import area, decode, encode, frPyObjects, iou, merge, toBbox
from cveval.compat.switch import real_member

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "segmToRle", "toBbox"]


def segmToRle(segm: Any, w: int, h: int) -> dict[str, Any]:
    """A segmentation of any form as a compressed RLE."""
    return merge([compressed(segm, {"width": w, "height": h})])


def __getattr__(name: str) -> Any:
    return real_member("faster_coco_eval.core.mask", name)
