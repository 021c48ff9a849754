"""`faster_coco_eval.utils.pytorch.coco_dataset`."""

from typing import Any

from torchvision.datasets import CocoDetection

from cveval.compat.faster_coco_eval import init_as_pycocotools


class FasterCocoDetection(CocoDetection):
    """torchvision's dataset, whose `coco` is the drop-in's."""

    def __init__(self, root: Any, annFile: Any, *transforms: Any, **named: Any) -> None:
        init_as_pycocotools()
        super().__init__(root, annFile, *transforms, **named)
