"""`xtcocotools.mask`, which is pycocotools'."""

from cveval.compat.pycocotools.mask import area, decode, encode, frPyObjects, iou, merge, toBbox

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]
