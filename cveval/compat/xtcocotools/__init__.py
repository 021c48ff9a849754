"""A drop-in for xtcocotools 1.14.3."""

from cveval.compat.xtcocotools import coco, cocoeval, mask
from cveval.compat.xtcocotools.coco import COCO
from cveval.compat.xtcocotools.cocoeval import COCOeval

__all__ = ["COCO", "COCOeval", "coco", "cocoeval", "mask"]
__version__ = "1.14.3"
