"""A drop-in for pycocotools 2.0.11. Importing it patches nothing; `install` does that.

Its modules `faster_coco_eval`, `lvis`, `xtcocotools` and `torchmetrics` stand for those packages.
"""

from cveval.compat import coco, cocoeval, mask
from cveval.compat.coco import COCO
from cveval.compat.cocoeval import COCOeval, Params
from cveval.compat.switch import install, uninstall

__all__ = ["COCO", "COCOeval", "Params", "coco", "cocoeval", "install", "mask", "uninstall"]
