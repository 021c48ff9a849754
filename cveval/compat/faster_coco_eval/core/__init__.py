"""`faster_coco_eval.core`."""

from cveval.compat.faster_coco_eval.core.coco import COCO
from cveval.compat.faster_coco_eval.core.faster_eval_api import COCOeval_faster

__all__ = ["COCO", "COCOeval_faster"]
