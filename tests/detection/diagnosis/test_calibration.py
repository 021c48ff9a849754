"""Calibration and LRP, against the values of their authors' evaluators."""

import json
import math

import numpy as np
import pytest

import cveval

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def assert_close(ours, official):
    """The official evaluators write null or -1 where a figure is undefined."""
    expected = [math.nan if value in (None, -1) else value for value in official]
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("number", range(7))
def test_the_official_values(shared_data, number):
    folder = shared_data / "calibration-lrp"
    run = json.loads((folder / "expected.json").read_text())["runs"][number]
    result = cveval.evaluate_detections(
        folder / run["gt"], folder / run["pred"], iou_type=run["iou_type"]
    )
    explanation = cveval.explain(result)
    assert_close([explanation.lrp[key] for key in run["lrp"]], run["lrp"].values())
    _, *columns = explanation.table("lrp").values()
    by_class = dict(zip(map(str, result.settings["classes"]), np.transpose(columns), strict=True))
    for category, parts in run["lrp_per_category"].items():
        assert_close(by_class[category], parts)
    for expected in run.get("calibration", []):
        usual, loose = (
            cveval.explain(result, score_threshold=expected["min_score"], hit_iou=iou).calibration
            for iou in (0.5, 0)
        )
        assert_close(
            [usual["D_ECE"], usual["D_ECE_netcal"], usual["LaECE"], loose["LaECE"]],
            [
                expected["D_ECE"],
                expected["netcal"]["ECE"],
                expected["LaECE_50"],
                expected["LaECE_0"],
            ],
        )
        assert usual["bins"]["count"] == expected["bin_count"]
        assert_close(usual["bins"]["precision"], expected["bin_precision"])


def test_by_hand():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
    gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    pred = [box | {"bbox": [0, 0, 10, 8], "score": 0.9}, box | {"score": 0.3}]
    explanation = cveval.explain(gt, pred)
    assert_close(
        [explanation.calibration[key] for key in ("D_ECE", "LaECE", "min_score")], [0.2, 0.2, 0.3]
    )
    assert_close(list(explanation.lrp.values())[:4], [0.4, 0.2, 0, 0])
    for scores in ([], [box | {"score": 90}], [box | {"score": -1}]):
        assert math.isnan(cveval.explain(gt, scores).calibration["D_ECE"])
