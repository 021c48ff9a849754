"""The parameters of a `COCOeval`, and the protocol that they amount to."""

import copy
from typing import Any

import numpy as np

from cveval.detection.protocols import Protocol, build_protocol

# The names that lvis has for them.
SNAKE_NAMES = {
    "img_ids": "imgIds",
    "cat_ids": "catIds",
    "iou_thrs": "iouThrs",
    "rec_thrs": "recThrs",
    "max_dets": "maxDets",
    "area_rng": "areaRng",
    "area_rng_lbl": "areaRngLbl",
    "use_cats": "useCats",
    "img_count_lbl": "imgCountLbl",
    "iou_type": "iouType",
}


class Params:
    """What is evaluated, and how. Every list may be edited in place."""

    def __init__(self, iouType: str = "segm") -> None:
        if iouType in ("segm", "bbox"):
            self.setDetParams()
        elif iouType == "keypoints":
            self.setKpParams()
        else:
            raise Exception("iouType not supported")
        self.iouType = iouType
        self.useSegm = None

    def setDetParams(self) -> None:
        """COCO's defaults for boxes and masks."""
        self._set(build_protocol("coco"))

    def setKpParams(self) -> None:
        """COCO's defaults for keypoints."""
        protocol = build_protocol("coco", "keypoints")
        self._set(protocol)
        self.kpt_oks_sigmas = np.array(protocol.sigmas)

    def _set(self, protocol: Protocol) -> None:
        self.imgIds: Any = []
        self.catIds: Any = []
        self.iouThrs: Any = np.array(protocol.iou_thresholds)
        self.recThrs: Any = np.array(protocol.recall_points)
        self.maxDets: Any = list(protocol.max_dets)
        self.areaRng: Any = [
            [int(end) if end < 1e10 else end for end in ends] for _, *ends in protocol.area_ranges
        ]
        self.areaRngLbl: Any = [name for name, _, _ in protocol.area_ranges]
        self.useCats = 1


def protocol_of(params: Any) -> Protocol:
    """The engine's form of some parameters. Its recall points are sorted, as the engine needs."""
    return Protocol(
        iou_type="keypoints" if "keypoints" in params.iouType else params.iouType,
        iou_thresholds=tuple(map(float, params.iouThrs)),
        recall_points=tuple(sorted(map(float, params.recThrs))),
        area_ranges=tuple(("", float(ends[0]), float(ends[1])) for ends in params.areaRng),
        max_dets=tuple(map(int, params.maxDets)),
        class_agnostic=not params.useCats,
        ignores_flagged=True,
        sigmas=tuple(map(float, getattr(params, "kpt_oks_sigmas", ()))),
    )


def snapshot(params: Any) -> Any:
    """A deep copy that does not pay for visiting every id."""
    lists = (ids for ids in (params.imgIds, params.catIds) if type(ids) is list)
    return copy.deepcopy(params, {id(ids): list(ids) for ids in lists})


def categories_of(params: Any) -> list[Any]:
    """List the ids on the axis of categories, which is just -1 where they are pooled."""
    return list(params.catIds) if params.useCats else [-1]
