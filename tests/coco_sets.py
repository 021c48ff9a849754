"""Seeded synthetic COCO sets, full of ties and empties, and pycocotools as their oracle."""

import contextlib
import copy
import io
import warnings

import numpy as np
from pycocotools import mask as official_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cveval

WIDTH, HEIGHT = 200, 150
# These sides give areas on the edges of the ranges, and overlaps on the thresholds.
SIDES = [0, 8, 16, 24, 32, 32, 40, 64, 96, 96, 120]


def random_box(rng):
    box = np.r_[rng.integers(0, 4, 2) * 8, rng.choice(SIDES, 2)].astype(float)
    return box + rng.random(4) * 3 if rng.random() < 0.3 else box


def nearby(rng, box):
    return np.abs(box + rng.choice([0, 0, 0, 4, -4, 8, 0.37], 4))


def outline(rng, box):
    x, y, w, h = box
    corners = np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]])
    if rng.random() < 0.5:
        corners = np.vstack([corners, [x + w / 3, y + h / 2]]) + rng.normal(0, 1.5, (5, 2))
    return [corners.round(2).ravel().tolist()]


def encoded(polygons):
    rle = official_mask.merge(official_mask.frPyObjects(polygons, HEIGHT, WIDTH))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def run_lengths(polygons):
    pixels = official_mask.decode(encoded(polygons)).ravel("F")
    counts = np.diff(np.flatnonzero(np.diff(pixels, prepend=0)), prepend=0, append=pixels.size)
    return {"size": [HEIGHT, WIDTH], "counts": counts.tolist()}


def pose(rng, box, visible):
    layout = np.random.default_rng(0).random((17, 2))
    points = box[:2] + layout * box[2:] + rng.normal(0, rng.choice([0, 1, 3]), (17, 2))
    return np.c_[points.round(1), visible].ravel().tolist()


def random_set(seed, iou_type="bbox"):
    """A ground-truth dataset and a list of results, which is never empty."""
    rng = np.random.default_rng(seed)
    image_ids = (rng.choice(1000, rng.integers(1, 7), replace=False) + 1).tolist()
    class_ids = (rng.choice(20, rng.integers(1, 4), replace=False) + 1).tolist()
    with_boxes = iou_type == "bbox" or rng.random() < 0.5
    truths, results = [], []
    for image_id in image_ids:
        boxes = [random_box(rng) for _ in range(rng.choice([0, 1, 3, 8]))]
        boxes += boxes[: rng.integers(2)]
        for box in boxes:
            truths.append(_truth(rng, box, iou_type))
            truths[-1] |= {"image_id": image_id, "category_id": int(rng.choice(class_ids))}
        count = rng.choice([0, 2, 10, 25, 130], p=[0.15, 0.2, 0.35, 0.27, 0.03])
        for _ in range(max(count, not results)):
            near = boxes and rng.random() < 0.7
            box = nearby(rng, boxes[rng.integers(len(boxes))]) if near else random_box(rng)
            results.append(_result(rng, box, iou_type, with_boxes))
            results[-1] |= {"image_id": image_id, "category_id": int(rng.choice(class_ids))}
    rng.shuffle(truths)
    rng.shuffle(results)
    dataset = {
        "info": {},
        "images": [{"id": i, "width": WIDTH, "height": HEIGHT} for i in image_ids],
        "annotations": [truth | {"id": i} for i, truth in enumerate(truths, 1)],
        "categories": [{"id": i, "name": f"class {i}"} for i in class_ids],
    }
    return dataset, results


def _truth(rng, box, iou_type):
    area = float(rng.choice([box[2] * box[3], 1024, 9216], p=[0.8, 0.1, 0.1]))
    truth = {"bbox": box.tolist(), "area": area, "iscrowd": int(rng.random() < 0.15)}
    if iou_type == "segm":
        parts = outline(rng, box) + (outline(rng, nearby(rng, box)) if rng.random() < 0.2 else [])
        truth["segmentation"] = rng.choice([list, list, encoded, run_lengths])(parts)
    if iou_type == "keypoints":
        visible = rng.integers(0, 3, 17) * (rng.random() < 0.8)
        truth |= {"keypoints": pose(rng, box, visible), "num_keypoints": int((visible > 0).sum())}
    return truth


def _result(rng, box, iou_type, with_box):
    result = {"score": float(rng.choice([0.1, 0.5, 0.5, 0.9, rng.random()]))}
    if with_box:
        result["bbox"] = box.tolist()
    if iou_type == "segm":
        result["segmentation"] = encoded(outline(rng, box))
    if iou_type == "keypoints":
        result["keypoints"] = pose(rng, box, np.ones(17))
    return result


def official(dataset, results, iou_type="bbox", **params):
    """A finished pycocotools evaluation of copies of the inputs."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | copy.deepcopy(dataset)
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), iou_type)
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def score(gt, pred, **options):
    """`evaluate_detections`, for input that may well look suspicious."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cveval.InputWarning)
        return cveval.evaluate_detections(gt, pred, **options)


def minus_one(values):
    return np.nan_to_num(np.array(values), nan=-1)


def assert_identical(result, evaluation, summary=True):
    """Every bit of the curves, and of the summary, equals that of pycocotools."""
    np.testing.assert_array_equal(minus_one(result.precision), evaluation.eval["precision"])
    np.testing.assert_array_equal(minus_one(result.recall), evaluation.eval["recall"])
    if summary:
        np.testing.assert_array_equal(minus_one(list(result.summary.values())), evaluation.stats)


def scene(truths, found):
    """One image and one class, from xywh boxes. Scores fall from 0.9."""
    common = {"image_id": 1, "category_id": 1}
    objects = [common | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0} for box in truths]
    results = [common | {"bbox": box, "score": 0.9 - at / 10} for at, box in enumerate(found)]
    return {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": objects}, results
