"""Pickles results and drop-in objects: `python -m tests.stored.write_pickles RELEASE [NAME...]`.

Run it with that release installed. A pickle that exists is never replaced, since it stands for
the checkpoints that users have. Beside each is what `observe` saw in it then. The data is
synthetic.
"""

import contextlib
import gzip
import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np

import cveval
from cveval.compat import COCO, COCOeval
from cveval.results.result import Result
from cveval.results.tables import plain
from tests.streams import feed, quietly, stream_set

FOLDER = Path(__file__).with_name("pickles")
GT, PRED, PRED_B = (f"datasets/coco/{name}.json" for name in ("gt", "pred", "pred_b"))
DOG = {"classes": ["dog"], "iou_thresholds": [0.5, 0.75]}


def folders(name, gt="gt", pred="pred"):
    return f"datasets/{name}/{gt}", f"datasets/{name}/{pred}"


def generated(iou_type, **options):
    dataset, results, _ = stream_set(5, iou_type)
    if options.get("protocol") == "lvis":
        ids = [category["id"] for category in dataset["categories"]]
        for image in dataset["images"]:
            image |= {"neg_category_ids": ids[:1], "not_exhaustive_category_ids": ids[1:]}
        for category, frequency in zip(dataset["categories"], "rcf", strict=False):
            category["frequency"] = frequency
    return cveval.evaluate_detections(dataset, results, iou_type=iou_type, **options)


def voc(protocol):
    files = folders("voc", "Annotations", "results")
    return cveval.evaluate_detections(*files, protocol=protocol)


def streamed():
    return feed(cveval.DetectionEvaluator(box_format="xywh"), stream_set(5, "bbox")[2]).compute()


def instance_weighted():
    """Two cars and a person on a road, as Cityscapes' instance ids and label ids."""
    gt = np.full((12, 16), 7)
    gt[1:6, 1:9], gt[8:10, 2:5], gt[3:11, 12:14] = 26000, 26001, 24000
    pred = np.roll(np.where(gt > 1000, gt // 1000, gt), 1, axis=1)
    return cveval.evaluate_masks(gt, pred, preset="cityscapes", instance_weighted=True)


def indexed():
    coco = COCO(GT)
    coco.getAnnIds()
    return coco


def drop_in(*steps, iou_type="bbox"):
    if iou_type == "bbox":
        gt, results = COCO(GT), PRED
    else:
        gt = COCO()
        gt.dataset, results, _ = stream_set(5, iou_type)
        gt.createIndex()
    evaluation = COCOeval(gt, gt.loadRes(results), iou_type)
    evaluation.params.catIds = evaluation.params.catIds[:2]
    for step in steps:
        getattr(evaluation, step)()
    return evaluation


SAMPLES = {
    "detect": lambda: cveval.evaluate_detections(GT, PRED, **DOG),
    "detect-segm": lambda: generated("segm"),
    "detect-keypoints": lambda: generated("keypoints"),
    "detect-lvis": lambda: generated("bbox", protocol="lvis"),
    "detect-voc07": lambda: voc("voc07"),
    "detect-voc12": lambda: voc("voc12"),
    "detect-streamed": streamed,
    "bootstrap": lambda: cveval.bootstrap(voc("voc12"), resamples=40),
    "explain": lambda: cveval.explain(GT, PRED, **DOG),
    "compare": lambda: cveval.compare(
        *(cveval.evaluate_detections(GT, pred, **DOG) for pred in (PRED, PRED_B)), resamples=40
    ),
    "operating-points": lambda: cveval.operating_points(voc("voc12")),
    "masks": lambda: cveval.evaluate_masks(
        *folders("masks", "gt_colour"), palette="datasets/masks/palette.txt"
    ),
    "masks-preset": lambda: cveval.evaluate_masks(*folders("masks"), preset="voc"),
    "surface": lambda: cveval.evaluate_masks(*folders("scans"), surface=True, boundary=True),
    "instances": lambda: cveval.evaluate_masks(*folders("cells"), instances=True),
    "soft": lambda: cveval.evaluate_masks(*folders("saliency"), soft=True),
    "components": lambda: cveval.evaluate_masks(*folders("scans"), instances=True, components=True),
    "regions": lambda: cveval.evaluate_masks(*folders("scans"), regions="whole=1,2;core=2"),
    "instance-weighted": instance_weighted,
    "track": lambda: cveval.evaluate_tracking(*folders("tracks")),
    "panoptic": lambda: cveval.evaluate_panoptic(*folders("panoptic", "gt.json", "pred.json")),
    "classify": lambda: cveval.evaluate_classification(
        *folders("classification", "labels.csv", "scores.csv")
    ),
    "regress": lambda: cveval.evaluate_regression(
        *folders("regression", "depth.npy", "depth_pred.npy")
    ),
    "coco": lambda: COCO(GT),
    "coco-indexed": indexed,
    "coco-results": lambda: COCO(GT).loadRes(PRED),
    "cocoeval-new": drop_in,
    "cocoeval-evaluated": lambda: drop_in("evaluate"),
    "cocoeval-segm": lambda: drop_in("evaluate", iou_type="segm"),
    "cocoeval-summarized": lambda: drop_in("evaluate", "accumulate", "summarize"),
}


def observe(value):
    """What a program could read from an object, as JSON holds it."""
    if isinstance(value, COCO):
        ids = value.getAnnIds()
        return plain({"count": len(ids), "first": value.loadAnns(ids[:3]), "cats": value.cats})
    if isinstance(value, COCOeval):
        if not value.evalImgs:
            value.evaluate()
        value.accumulate()
        value.summarize()
        matches = [entry["dtMatches"] for entry in value.evalImgs if entry][:5]
        return plain({"stats": value.stats, "matches": matches})
    assert isinstance(value, Result)
    seen = {"json": value.to_dict(), "flat": value.flatten(per_class=True)}
    if value.task == "detect":
        seen["operating_points"] = cveval.operating_points(value).per_class
    return plain(seen)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, build in SAMPLES.items():
        path = FOLDER / f"{name}-{sys.argv[1]}.pickle.gz"
        if name in (sys.argv[2:] or SAMPLES) and not path.exists():
            with contextlib.redirect_stdout(io.StringIO()):
                data = pickle.dumps(quietly(build), protocol=4)
                seen = quietly(lambda data=data: observe(pickle.loads(data)))
            path.write_bytes(gzip.compress(data, mtime=0))
            path.with_suffix("").with_suffix(".json").write_text(json.dumps(seen) + "\n")
