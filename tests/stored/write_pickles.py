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
import tempfile
from pathlib import Path

import numpy as np

import cveval
from cveval.analysis.bootstrap import Resampling
from cveval.analysis.slices import with_slices
from cveval.compat import COCO, COCOeval, faster_coco_eval, lvis, xtcocotools
from cveval.compat.faster_coco_eval.utils.pytorch import FasterCocoEvaluator
from cveval.results.result import Result
from cveval.results.tables import plain
from tests.stored import write
from tests.streams import feed, quietly, stream_set

FOLDER = Path(__file__).with_name("pickles")
GT, PRED, PRED_B = (f"datasets/coco/{name}.json" for name in ("gt", "pred", "pred_b"))
DOG = {"classes": ["dog"], "iou_thresholds": [0.5, 0.75]}


def folders(name, gt="gt", pred="pred"):
    return f"datasets/{name}/{gt}", f"datasets/{name}/{pred}"


def dicts(iou_type, protocol=None):
    dataset, results, _ = stream_set(5, iou_type)
    for at, image in enumerate(dataset["images"] if protocol == "crowdpose" else ()):
        image["crowdIndex"] = at % 3 / 2
    if protocol == "lvis":
        ids = [category["id"] for category in dataset["categories"]]
        for image in dataset["images"]:
            image |= {"neg_category_ids": ids[:1], "not_exhaustive_category_ids": ids[1:]}
        for category, frequency in zip(dataset["categories"], "rcf", strict=False):
            category["frequency"] = frequency
    return dataset, results


def generated(iou_type, **options):
    sides = dicts(iou_type, options.get("protocol"))
    return cveval.evaluate_detections(*sides, iou_type=iou_type, **options)


def aerial(**options):
    return cveval.evaluate_detections(*folders("aerial", "labelTxt", "results"), **options)


def masks(name="masks", **options):
    return cveval.evaluate_masks(*folders(name), **options)


def dog(pred=PRED):
    return cveval.evaluate_detections(GT, pred, **DOG)


def halves(result):
    """A mapping from each image to one of two groups."""
    return {image: "ab"[at % 2] for at, image in enumerate(result.table("images")["image"])}


def sliced(result, with_intervals=True):
    """The result as `--by` leaves it, with `--interval` or without."""
    if not with_intervals:
        return with_slices(result, halves(result), None)
    whole = cveval.bootstrap(result, resamples=40)
    return with_slices(whole, halves(result), None, Resampling(40, 0.95, 0))


def one_slice(result):
    return cveval.slices(result, halves(result))["a"]


def three_models():
    fewer = json.loads(Path(PRED).read_text())[::2]
    return cveval.compare(*map(dog, (PRED, PRED_B, fewer)), resamples=40)


def two_classes():
    rng = np.random.default_rng(0)
    return cveval.evaluate_classification(rng.integers(0, 2, 30), rng.random(30).round(1))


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


def results_as_columns():
    """Results as a tensor's `tolist` gives them, of which the drop-in keeps no bytes."""
    gt = COCO()
    gt.dataset = dicts("bbox")[0]
    gt.createIndex()
    ids = {"image_id": gt.getImgIds()[0], "category_id": gt.getCatIds()[0]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pred.json")
        path.write_text(json.dumps([ids | {"bbox": [1.5] * 4, "score": 0.5}]))
        return gt.loadRes(path)


def batch_loop():
    """A `COCOeval` in its second batch, whose entries are not filled in yet."""
    evaluation = drop_in("evaluate", iou_type="segm")
    evaluation.params.imgIds = evaluation.params.imgIds[1:]
    evaluation.evaluate()
    assert evaluation.evalImgs
    return evaluation


def evaluated(evaluation):
    evaluation.evaluate()
    return evaluation


def faster(**options):
    dataset, results = dicts("bbox")
    gt = faster_coco_eval.COCO(dataset)
    return evaluated(faster_coco_eval.COCOeval_faster(gt, gt.loadRes(results), "bbox", **options))


def faster_loop():
    dataset, _, images = stream_set(5, "bbox")
    loop = FasterCocoEvaluator(faster_coco_eval.COCO(dataset), ["bbox"])
    for pred, _ in (sides for sides in images if len(sides[0]["labels"])):
        # The predictions are given as results already, so that no tensor is needed.
        found = [one for one in dicts("bbox")[1] if one["image_id"] == pred["image_id"]]
        loop.prepare = lambda *_, found=found: found
        loop.update({pred["image_id"]: {}})
    del loop.prepare
    return loop


def lvis_eval():
    gt = lvis.LVIS(None)
    gt.dataset, results = dicts("bbox", "lvis")
    gt.createIndex()
    return evaluated(lvis.LVISEval(gt, results, "bbox"))


def xtcoco_eval():
    dataset, results = dicts("keypoints")
    gt = xtcocotools.COCO(ann_data=dataset)
    return evaluated(xtcocotools.COCOeval(gt, gt.loadRes(results)))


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
    "detect-boundary": lambda: generated("boundary"),
    "detect-agnostic": lambda: generated("bbox", class_agnostic=True, area_ranges={"few": (0, 99)}),
    "detect-lvis-segm": lambda: generated("segm", protocol="lvis"),
    "detect-crowdpose": lambda: generated("keypoints", protocol="crowdpose", sigmas=[0.1] * 17),
    "detect-openimages": lambda: generated("bbox", protocol="openimages"),
    "detect-dota": aerial,
    "detect-obb": lambda: aerial(protocol="coco"),
    "detect-ultralytics": lambda: generated("bbox", protocol="ultralytics"),
    "detect-ultralytics-8_3": lambda: generated("bbox", protocol="ultralytics-8.3"),
    "detect-ultralytics-segm": lambda: generated("segm", protocol="ultralytics"),
    "detect-ultralytics-keypoints": lambda: generated("keypoints", protocol="ultralytics"),
    "detect-ultralytics-obb": lambda: aerial(protocol="ultralytics"),
    "explain-against": lambda: cveval.explain(
        GT, PRED, against="voc12", score_threshold=0.4, classes=["dog"]
    ),
    "explain-segm": lambda: cveval.explain(generated("segm"), target_precision=0.5),
    "compare-three": three_models,
    "compare-masks": lambda: cveval.compare(masks(), masks(pred_label_map={1: 2}), resamples=40),
    "by-detect": lambda: sliced(dog()),
    "by-masks": lambda: sliced(masks()),
    "by-instances": lambda: sliced(masks("cells", instances=True), with_intervals=False),
    "slice-detect": lambda: one_slice(dog()),
    "slice-masks": lambda: one_slice(masks()),
    "slice-surface": lambda: one_slice(masks("scans", surface=True)),
    "slice-instances": lambda: one_slice(masks("cells", instances=True)),
    "track-multiclass": lambda: cveval.evaluate_tracking(*folders("tracks"), protocol="multiclass"),
    "classify-binary": two_classes,
    **{f"evaluator-{name}": build for name, build in write.SAMPLES.items()},
    "coco-columns": results_as_columns,
    "cocoeval-loop": batch_loop,
    "faster": faster,
    "faster-separate": lambda: faster(separate_eval=True),
    "faster-loop": faster_loop,
    "lvis": lvis_eval,
    "xtcoco": xtcoco_eval,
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
    if isinstance(value, FasterCocoEvaluator):
        value.synchronize_between_processes()
        value = value.coco_eval["bbox"]
    if hasattr(value, "summarize"):
        value.accumulate()
        value.summarize()
        return plain(dict(value.results) if isinstance(value, lvis.LVISEval) else value.stats)
    if not isinstance(value, Result):
        value = value.compute()
    seen = {"json": value.to_dict(), "flat": value.flatten(per_class=True)}
    if value.task == "detect":
        seen["operating_points"] = cveval.operating_points(value).per_class
    # A result that could be resampled and sliced when it was written still can be.
    with contextlib.suppress(cveval.InputError):
        seen["intervals"] = cveval.bootstrap(value, resamples=40).intervals.summary
    with contextlib.suppress(cveval.InputError):
        seen["images"] = {name: column[:3] for name, column in value.table("images").items()}
        seen["slice"] = one_slice(value).summary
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
