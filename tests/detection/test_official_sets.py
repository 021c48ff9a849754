"""Each protocol on the reference sets, against the stored values of its official evaluator."""

import csv
import json
import math

import pytest

from cveval import evaluate_detections
from cveval.formats.open_images import read_hierarchy
from tests.streams import quietly

RELEASES = {"ultralytics": "8.4.190", "ultralytics-8.3": "8.3.200"}


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def by_class(result):
    return {name: row["AP"] for name, row in result.per_class.items() if not math.isnan(row["AP"])}


@pytest.mark.parametrize("protocol", RELEASES)
@pytest.mark.parametrize("name", ["detr-50", "pose-synthetic", "obb-synthetic"])
def test_ultralytics(shared_data, name, protocol):
    folder = shared_data / f"ultralytics-{name}"
    stored = expected(folder)
    sides = folder / "data.yaml", folder / "predictions"
    result = quietly(evaluate_detections, *sides, protocol=protocol, iou_type=stored["iou_type"])
    assert list(result.summary) == ["mAP50-95", "mAP50", "mAP75", "precision", "recall"]
    assert result.summary == pytest.approx(stored["versions"][RELEASES[protocol]], abs=1e-5)
    rows = [row for row in result.per_class.values() if row["gt_count"]]
    for metric, column in {"mAP50": "AP50", "precision": "precision", "recall": "recall"}.items():
        assert sum(row[column] for row in rows) / len(rows) == pytest.approx(result.summary[metric])


@pytest.mark.parametrize("dropped", ["poly", "rbox", None])
def test_ultralytics_own_json_of_oriented_boxes(shared_data, tmp_path, dropped):
    folder = shared_data / "ultralytics-obb-synthetic"
    rows = json.loads((folder / "predictions.json").read_text())
    path = tmp_path / "predictions.json"
    path.write_text(json.dumps([{k: v for k, v in row.items() if k != dropped} for row in rows]))
    options = {"protocol": "ultralytics", "iou_type": "obb"}
    result = quietly(evaluate_detections, folder / "data.yaml", path, **options)
    # It is rounded otherwise than the text files.
    assert result.summary == pytest.approx(expected(folder)["versions"]["8.4.190"], abs=2e-3)


@pytest.mark.parametrize("run", [0, 1])
@pytest.mark.parametrize("name", ["dota-4", "obb-synthetic/dota"])
def test_dota(shared_data, name, run):
    stored = expected(shared_data / name.split("/")[0])["runs"][run]
    sides = shared_data / name / "labelTxt", shared_data / name / "results"
    result = quietly(evaluate_detections, *sides, iou_thresholds=stored["iou_threshold"])
    # The devkit's own sort is not stable, and moves the mAP of dota-4 by 0.0003.
    stored = stored.get("stable_sort", stored)
    assert (result.settings["protocol"], result.settings["iou_type"]) == ("dota", "obb")
    assert result.summary == pytest.approx({"mAP": stored["mAP_11_point"]}, abs=1e-9)
    stored["AP_11_point"].pop("helicopter", None)
    assert by_class(result) == pytest.approx(stored["AP_11_point"], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("obb-synthetic", 2),
        ("obb-synthetic", 3),
        ("obb-synthetic", 4),
        ("obb-dota-4-rotated", 0),
        ("obb-dota-4-rotated", 1),
    ],
)
def test_oriented_boxes_by_cocos_rules(shared_data, name, run):
    stored = expected(shared_data / name)["runs"][run]
    options = {}
    if isinstance(stored["settings"], dict):
        options = {"angles": "ccw-degrees", "max_dets": stored["settings"]["maxDets"]}
    sides = (shared_data / name / stored[side] for side in ("gt", "pred"))
    result = quietly(evaluate_detections, *sides, iou_type="obb", **options)
    ours = {metric: result.summary[metric] for metric in stored["stats"]}
    assert ours == pytest.approx(stored["stats"], abs=1e-9)
    known = {name: ap for name, ap in stored["per_category_AP"].items() if ap >= 0}
    assert by_class(result) == pytest.approx(known, abs=1e-9)


def test_crowdpose(shared_data):
    folder = shared_data / "keypoints-crowdpose-150"
    stored = expected(folder)["runs"][0]
    result = quietly(
        evaluate_detections, folder / "gt.json", folder / stored["pred"], protocol="crowdpose"
    )
    assert list(result.summary) == list(stored["stats"])
    assert result.summary == pytest.approx(stored["stats"] | stored["unrounded"], abs=1e-12)
    assert result.settings["sigmas"] == stored["settings"]["sigmas"]


def test_crowdpose_on_real_predictions(shared_data):
    folder = shared_data / "keypoints-crowdpose-4"
    result = evaluate_detections(folder / "gt.json", folder / "pred.json", protocol="crowdpose")
    # The evaluator rounds its three levels.
    ours = {key: round(ap, 4) if "_" in key else ap for key, ap in result.summary.items()}
    assert ours == pytest.approx(expected(folder)["runs"][0]["stats"], abs=1e-12)


@pytest.mark.parametrize("run", [0, 1, 2])
def test_open_images(shared_data, tmp_path, run):
    folder = shared_data / "openimages-synthetic"
    stored, pred = expected(folder)["runs"][run], folder / "pred.csv"
    if stored["settings"]["predictions_expanded"]:
        ancestors = read_hierarchy(folder / "hierarchy.json")
        header, *rows = csv.reader(pred.read_text().splitlines())
        rows += [[row[0], name, *row[2:]] for row in rows for name in ancestors[row[1]]]
        pred = tmp_path / "pred.csv"
        pred.write_text("\n".join(map(",".join, [header, *rows])))
    result = quietly(
        evaluate_detections,
        folder / "boxes.csv",
        pred,
        protocol="openimages",
        image_labels=folder / "image_labels.csv",
        hierarchy=folder / "hierarchy.json" if stored["settings"]["truth_expanded"] else None,
    )
    assert result.summary == pytest.approx({"mAP": stored["mAP"]}, abs=1e-12)
    classes = stored["per_class"]
    assert by_class(result) == pytest.approx({k: row[0] for k, row in classes.items()}, abs=1e-12)
    assert all(result.per_class[name]["gt_count"] == row[1] for name, row in classes.items())
