"""COCO, whose rules for boxes and masks are the defaults of a `Protocol`."""

from cveval.annotations.columns import Catalog
from cveval.detection.curves import Accumulated
from cveval.detection.protocols.base import ALL, LARGE, MEDIUM, Protocol
from cveval.detection.protocols.summaries import (
    Summary,
    ap_metrics,
    by_range,
    by_threshold,
    class_metrics,
)
from cveval.results.result import Rescored


def _of_keypoints(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    recall = curves.recall[..., -1]
    ar = by_threshold("AR", recall[..., 0], curves) | by_range("AR", recall, curves)
    return ap_metrics(curves) | ar, class_metrics(curves)


COCO = Protocol(
    variants={
        "keypoints": {
            "max_dets": (20,),
            "area_ranges": (ALL, MEDIUM, LARGE),
            "ignores_flagged": True,
            "summary": Summary("keypoints", _of_keypoints),
        }
    }
)
