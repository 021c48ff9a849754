"""`faster_coco_eval.core.cocoeval`."""

import logging
from typing import Any

import numpy as np

from cveval.compat.shared import params
from cveval.compat.switch import real_member

logger = logging.getLogger("faster_coco_eval.core.cocoeval")


class Params(params.Params):
    """pycocotools' parameters, with area ranges by name, and readable by lvis's names too."""

    def __init__(self, iouType: str = "segm", kpt_sigmas: Any = None, ranges: Any = None) -> None:
        if "keypoints" in iouType:
            self.setKpParams()
            if kpt_sigmas is not None:
                self.kpt_oks_sigmas = np.array(kpt_sigmas)
        elif iouType in ("bbox", "segm", "boundary"):
            self.setDetParams(ranges)
        else:
            raise TypeError("iouType not supported")
        self.iouType, self.imgCountLbl = iouType, ["r", "c", "f"]
        self.compute_rle = iouType in ("segm", "boundary")
        self.compute_boundary = iouType == "boundary"

    def setDetParams(self, ranges: Any = None) -> None:
        """COCO's defaults for boxes and masks, with `ranges` in place of the three sizes."""
        super().setDetParams()
        if ranges is not None:
            self.areaRng[1:], self.areaRngLbl[1:] = ranges.values(), ranges.keys()

    def __getattr__(self, name: str) -> Any:
        if name not in params.SNAKE_NAMES:
            raise AttributeError(f"'Params' object has no attribute {name!r}")
        return getattr(self, params.SNAKE_NAMES[name])

    @property  # type: ignore[override]
    def useSegm(self) -> int:
        return int(self.iouType == "segm")

    @useSegm.setter
    def useSegm(self, value: int | None) -> None:
        self.iouType = "segm" if value == 1 else "bbox"
        logger.warning("useSegm is deprecated. Set iouType.")


def __getattr__(name: str) -> Any:
    return real_member("faster_coco_eval.core.cocoeval", name)
