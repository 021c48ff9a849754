"""The PASCAL VOC devkit's rules, and DOTA's, whose devkit descends from it."""

from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.detection.curves import UNDER_ENVELOPE, Accumulated
from cveval.detection.protocols.base import ANY_AREA, NO_CAP, Protocol
from cveval.detection.protocols.summaries import Summary, by_range, class_metrics, defined_mean
from cveval.results.result import Rescored


def _summarize(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    terms, columns = curves.ap_terms, class_metrics(curves)
    summary = {"mAP": defined_mean(terms[..., 0])} | by_range("mAP", terms, curves)
    return summary, {key: columns[key] for key in ("AP", "AR")}


VOC07 = Protocol(
    name="voc07",
    iou_thresholds=(0.5,),
    # Published Python results use this grid, whose 0.3, 0.6 and 0.7 are one bit too high.
    recall_points=tuple(np.arange(0, 1.1, 0.1).tolist()),
    area_ranges=(ANY_AREA,),
    max_dets=(NO_CAP,),
    on_corners=True,
    pixel_pad=1.0,
    choice="best_only",
    gt_ties="first",
    highest_threshold=1.0,
    ignores_flagged=True,
    reuse_ignored=True,
    score_ties="file",
    epsilon=0.0,
    summary=Summary("voc", _summarize),
    like_pycocotools=False,
)
VOC12 = replace(
    VOC07, name="voc12", recall_points=Protocol.recall_points, interpolation=UNDER_ENVELOPE
)
DOTA = replace(
    VOC07, name="dota", iou_types=("obb",), threshold_rule="above", on_corners=False, pixel_pad=0.0
)
