"""Writes samples of saved state: `python -m tests.stored.write`. The data is synthetic.

A sample that exists is never replaced, since it stands for the files that users have. Each has
the result beside it that it gave when it was written.
"""

import json
import pickle
from pathlib import Path

from cveval import DetectionEvaluator, MaskEvaluator
from cveval.results.state import VERSION
from tests.streams import class_names, feed, label_images, quietly, stream_set


def detections(seed, iou_type, on_dataset, **options):
    dataset, _, images = stream_set(seed, iou_type)
    if options.get("protocol") == "lvis":
        ids = list(class_names(dataset))
        for image in dataset["images"]:
            image |= {"neg_category_ids": ids[:1], "not_exhaustive_category_ids": ids[1:]}
        for category, frequency in zip(dataset["categories"], "rcf", strict=False):
            category["frequency"] = frequency
    if not on_dataset:
        for entry in images[0]:
            del entry["image_id"]
    gt = dataset if on_dataset else None
    evaluator = DetectionEvaluator(gt, iou_type=iou_type, box_format="xywh", **options)
    # One image comes twice, and the last never.
    return feed(evaluator, images[:-1] + images[1:2], with_gt=not on_dataset)


def masks(**options):
    gt, pred = label_images(0, count=3)
    evaluator = MaskEvaluator(**options)
    evaluator.update(pred[:2], gt[:2], image_ids=[4, "four"])
    evaluator.update(pred[2], gt[2])
    return evaluator


SEED = 5
SAMPLES = {
    "detection-boxes": lambda: detections(SEED, "bbox", False),
    "detection-voc": lambda: detections(SEED, "bbox", True, protocol="voc12"),
    "detection-lvis-masks": lambda: detections(SEED, "segm", True, protocol="lvis"),
    "detection-keypoints": lambda: detections(SEED, "keypoints", True),
    "masks-classes": lambda: masks(preset="voc", label_map={4: 3}, empty_score=1),
    "masks-contours": lambda: masks(boundary=True, surface=True, spacing=(1, 2)),
    "masks-instances": lambda: masks(instances=True, iou_thresholds=[0.3, 0.5]),
}

if __name__ == "__main__":
    for name, build in SAMPLES.items():
        if not (path := Path(__file__).with_name(f"{name}-v{VERSION}.npz")).exists():
            evaluator = build()
            evaluator.save(path)
            result = quietly(evaluator.compute).to_dict()
            expected = {key: result[key] for key in ("summary", "per_class")}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
            if name in ("detection-boxes", "masks-classes"):
                path.with_suffix(".pickle").write_bytes(pickle.dumps(evaluator, protocol=4))
