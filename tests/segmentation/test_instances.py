import json
import math

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment

from cveval import InputError, InputWarning, evaluate_masks
from tests.reference.panoptic import object_ious


def counts(gt, pred, **options):
    row = next(iter(evaluate_masks(gt, pred, instances=True, **options).per_threshold.values()))
    return row["TP"], row["FP"], row["FN"]


def test_equals_stardist(shared_data, cli):
    folder = shared_data / "instances-nuclei-16bit"
    files = folder / "gt.tif", folder / "pred_synthetic.png"
    found = cli("masks", *files, "--instances", "--iou-thresholds", "0.5,0.75", "--json", "-").json
    runs = json.loads((folder / "expected.json").read_text())["runs"]
    names = {"PQ": "panoptic_quality", "SQ": "mean_matched_score"}
    for run in runs:
        row = found["per_threshold"][str(run["thresh"])]
        assert row == pytest.approx({k: run[names.get(k, k.lower())] for k in row}, abs=1e-6)
    assert found["summary"]["F1"] == pytest.approx((runs[0]["f1"] + runs[1]["f1"]) / 2)


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_equals_a_dense_assignment():
    rng, thresholds = np.random.default_rng(0), [0.05, 0.2, 1 / 3, 0.5, 0.75, 1]
    gt = [rng.integers(rng.integers(1, 8), size=(3, 4)) * 51 for _ in range(300)]
    pred = [np.where(rng.random((3, 4)) < 0.5, one, rng.integers(4, size=(3, 4))) for one in gt]
    result = evaluate_masks(gt, pred, instances=True, iou_thresholds=thresholds)
    for truth, guess, found in zip(gt, pred, result.image_counts, strict=True):
        iou = object_ious(truth, guess)
        for threshold, (tp, fp, fn, total) in zip(thresholds, found, strict=True):
            weights = (iou >= threshold) + iou / (2 * max(1, min(iou.shape)))
            chosen = iou[linear_sum_assignment(-weights)]
            hits = chosen[chosen >= threshold]
            assert (tp, tp + fn, tp + fp) == (len(hits), *iou.shape)
            assert total == pytest.approx(hits.sum(), abs=1e-12)


def test_an_object_cut_in_half_is_matched_once():
    assert counts([1, 1, 2], [3, 4, 5]) == (2, 1, 0)


def test_255_is_an_object_unless_it_is_named_void(cli, tmp_path):
    gt, pred = [254, 255, 255, 7], [1, 2, 2, 3]
    assert counts(gt, pred) == (3, 0, 0)
    assert counts(gt, pred, ignore_index=255) == (2, 0, 0)
    assert counts([-1, 1, 2, 0], [4, 4, 5, 6], ignore_index=-1) == (2, 1, 0)
    np.save(tmp_path / "a.npy", gt)
    command = "masks", tmp_path / "a.npy", tmp_path / "a.npy", "--instances"
    assert "3 ground-truth objects" in cli(*command).out
    assert "2 ground-truth objects" in cli(*command, "--ignore-index", "255").out


def test_colours_and_volumes(tmp_path):
    rgb = np.array([[[0, 0, 0], [9, 0, 0], [0, 9, 0], [9, 9, 9]]], np.uint8)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    assert counts(tmp_path / "a.png", [[0, 5, 6, 7]]) == (3, 0, 0)
    volume = np.array([[[1, 2], [0, 2]], [[1, 0], [1, 2]]])
    assert counts([volume], [volume * 5]) == (2, 0, 0)


def test_an_image_without_objects_has_no_score():
    result = evaluate_masks([[[1, 2]], [[0, 0]]], [[[1, 2]], [[0, 0]]], instances=True)
    assert result.summary["PQ"] == result.per_image["0"]["PQ"] == 1
    assert math.isnan(result.per_image["1"]["PQ"])


@pytest.mark.parametrize(
    ("gt", "words"), [([0, 255, 0], "binary"), ([1, 2, 255], "255 far"), ([0, 0, 0], "no object")]
)
def test_warnings(gt, words):
    with pytest.warns(InputWarning, match=words):
        counts(gt, [1, 2, 3])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iou_thresholds": [0.5, 0.5]}, "different"),
        ({"iou_thresholds": 0}, "above 0"),
        ({"iou_thresholds": "half"}, "iou_thresholds"),
        ({"num_classes": 3}, "num_classes"),
        ({"threshold": 1}, "threshold"),
        ({"ignore_index": 0}, "background"),
        ({"surface": True}, "cannot go with instances"),
        ({"instances": False, "iou_thresholds": 0.5}, "without instances"),
        ({}, "prediction 0: it holds -1"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks([1, 2], [1, -1], **{"instances": True} | options)
