"""A verdict follows the headline's direction, and only results of one ground truth are paired."""

import copy
import pickle

import numpy as np
import pytest

import cveval
from tests.coco_sets import random_set, score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def test_the_verdict_follows_the_headline_and_not_the_first_key():
    gt = np.tile(np.arange(1, 9).repeat(2), (40, 2, 1))
    a, b = gt.copy(), np.where(gt == 1, gt, 0)
    a[::2, :, -1] = 20
    results = [cveval.evaluate_masks(gt, pred, instances=True) for pred in (a, b)]
    comparison = cveval.compare(*results, resamples=40)
    assert comparison.summary["precision"] > 0
    assert (comparison.metric, comparison.verdict) == ("F1", "worse")
    assert cveval.failed_gates(comparison, fail_on_regression=True)


def test_a_distance_that_falls_is_better():
    gt = np.zeros((30, 12, 12), int)
    gt[:, 2:6, 2:6] = 1
    a, b = (cveval.evaluate_masks(gt, np.roll(gt, by, 2), surface=True) for by in (4, 1))
    assert a.metrics["HD95"] == ("lower", (0, np.inf), "pixels")
    rows = str(cveval.compare(a, b, resamples=40)).splitlines()
    assert next(row for row in rows if row.startswith("HD95")).split()[-1] == "better"


def redrawn(gt, iou_type):
    gt = copy.deepcopy(gt)
    for entry in gt["annotations"]:
        if iou_type == "bbox":
            entry["bbox"][0] += 0.5
        elif iou_type == "keypoints":
            entry["keypoints"][0] += 1
        elif isinstance(entry["segmentation"], list):
            entry["segmentation"][0][0] += 1
    return gt


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_redrawn_objects_are_another_ground_truth(iou_type):
    gt, pred = random_set(3, iou_type)
    old, new = (score(side, pred, iou_type=iou_type) for side in (gt, redrawn(gt, iou_type)))
    assert old.gt_digest == score(gt, pred[:3], iou_type=iou_type).gt_digest != new.gt_digest
    for stored in old, pickle.loads(pickle.dumps(old)):
        assert stored.gt_digest == old.gt_digest
        with pytest.raises(cveval.InputError, match="one version of the ground truth"):
            cveval.compare(stored, new)


def test_batches_and_saved_state_have_the_digest_of_one_call(tmp_path):
    rng = np.random.default_rng(0)
    boxes = (rng.uniform(0, 99, (6, 3, 4)) + np.array([0, 0, 100, 100])).round(2)
    gt = [{"boxes": b, "labels": [at % 3, 1, 2], "image_id": at} for at, b in enumerate(boxes)]
    pred = [entry | {"scores": [0.3, 0.2, 0.1]} for entry in gt]
    evaluator = cveval.DetectionEvaluator()
    for at in rng.permutation(6):
        evaluator.update([pred[at]], [gt[at] | {"boxes": boxes[at].astype(np.float32)}])
        evaluator.save(tmp_path / "state.npz")
    loaded = cveval.DetectionEvaluator.load(tmp_path / "state.npz")
    assert loaded.compute().gt_digest == cveval.evaluate_detections(gt, pred).gt_digest
