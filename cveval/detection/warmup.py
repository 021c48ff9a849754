"""Compiles the detection kernels ahead of use, by scoring one tiny object."""

import json

from cveval.detection.evaluate import load_inputs, score_inputs
from cveval.io.source import Source


def warm_up(iou_type: str) -> None:
    """Read and score one object under `iou_type`."""
    shapes = {"segmentation": [[0, 0, 8, 0, 8, 8]], "keypoints": [4, 4, 2] * 17}
    found = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 8, 8], "score": 1} | shapes
    images = [{"id": 1, "width": 9, "height": 9}]
    dataset = {"images": images, "categories": [{"id": 1}], "annotations": [found]}
    gt, pred = (Source.of("sample", json.dumps(side).encode()) for side in (dataset, [found]))
    score_inputs(load_inputs(gt, pred, iou_type=iou_type, threads=1), 1)  # type: ignore[arg-type]
