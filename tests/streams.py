"""COCO sets and label images as a training loop has them, and what "the same result" means."""

import re
import warnings

import numpy as np
from pycocotools import mask as official_mask

import cveval
from tests.coco_sets import HEIGHT, WIDTH, random_set


def bitmap(segmentation):
    if isinstance(segmentation, list):
        segmentation = official_mask.merge(official_mask.frPyObjects(segmentation, HEIGHT, WIDTH))
    elif isinstance(segmentation["counts"], list):
        segmentation = official_mask.frPyObjects(segmentation, HEIGHT, WIDTH)
    return official_mask.decode(segmentation)


def as_entry(image_id, objects, iou_type, **keys):
    """One image's COCO records as arrays, with xywh boxes."""
    keys["labels"] = "category_id"
    entry = {name: np.array([one[key] for one in objects]) for name, key in keys.items()}
    if iou_type in ("segm", "boundary"):
        entry["masks"] = np.array([bitmap(one["segmentation"]) for one in objects])
    if iou_type == "keypoints":
        entry["keypoints"] = np.reshape([one["keypoints"] for one in objects], (-1, 17, 3))
    return entry | {"image_id": image_id}


def as_images(dataset, results, iou_type="bbox"):
    """A (pred, gt) pair of dicts for each image, by rising id."""
    boxes = {"boxes": "bbox"} if iou_type == "bbox" else {}
    images = []
    for image_id in sorted(image["id"] for image in dataset["images"]):
        found = [one for one in results if one["image_id"] == image_id]
        truths = [one for one in dataset["annotations"] if one["image_id"] == image_id]
        pred = as_entry(image_id, found, iou_type, scores="score", **boxes)
        gt = as_entry(image_id, truths, iou_type, boxes="bbox", area="area", iscrowd="iscrowd")
        images.append((pred, gt))
    return images


def stream_set(seed, iou_type="bbox"):
    """A dataset, its results as torchvision would write them, and both as arrays."""
    dataset, results = random_set(seed, "segm" if iou_type == "boundary" else iou_type)
    if iou_type != "bbox":
        results = [{key: one[key] for key in one if key != "bbox"} for one in results]
    return dataset, results, as_images(dataset, results, iou_type)


def class_names(dataset):
    return {category["id"]: category["name"] for category in dataset["categories"]}


def feed(evaluator, images, size=2, with_gt=True):
    for start in range(0, len(images), size):
        pred, gt = zip(*images[start : start + size], strict=True)
        evaluator.update(pred, gt if with_gt else None)
    return evaluator


def label_images(seed, count=7, classes=5):
    """Stacks of blocky truths, with some void, and of predictions."""
    rng = np.random.default_rng(seed)
    gt = rng.integers(0, rng.integers(1, classes + 1, (count, 1, 1)), (count, 4, 5))
    pred = np.where(rng.random(gt.shape) < 0.3, rng.integers(0, classes, gt.shape), gt)
    gt[rng.random(gt.shape) < 0.1] = 255
    return tuple(side.repeat(3, 1).repeat(3, 2).astype(np.uint8) for side in (gt, pred))


def quietly(function, *arguments, **options):
    """Call with input that may well look suspicious."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cveval.InputWarning)
        return function(*arguments, **options)


def findings(warnings, apart_from=None):
    """What each warning found, without its source and its remedy, which differ for arrays."""
    kept = (text for text in warnings if not (apart_from and re.search(apart_from, text)))
    return sorted(text.split(": ", 1)[-1].split(". ")[0] for text in kept)


def assert_same(result, expected, apart_from=None):
    """Every figure has the same bits, and the warnings find the same."""
    ours, theirs = result.to_dict(), expected.to_dict()
    for plain in (ours, theirs):
        plain["warnings"] = findings(plain["warnings"], apart_from)
        plain["settings"].pop("missing", None)
    assert ours == theirs, [(k, ours[k], theirs[k]) for k in ours if ours[k] != theirs[k]]
    for name in ("precision", "recall", "image_counts"):
        if hasattr(expected, name):
            np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))
