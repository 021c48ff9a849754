"""The VOC protocols, against the NumPy reference and the published evaluators' values."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cveval import InputError, InputWarning, evaluate_detections
from cveval.detection.prepare import prepare
from cveval.detection.protocols import build_protocol
from cveval.detection.result import score_inputs
from cveval.formats.read import Reading, read_gt, read_pred
from datasets.make_voc import Sample, write_voc
from tests.reference import voc

# The real predictions here were saved at a score threshold of 0.25 or 0.4.
pytestmark = pytest.mark.filterwarnings("ignore:.*no score is below")
RULES = {"voc07": "11_point", "voc12": "all_point"}


def aps(result):
    return {name: row["AP"] for name, row in result.per_class.items()}


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_values(result, values, rule):
    assert result.summary["mAP"] == pytest.approx(values[f"mAP_{rule}"], abs=1e-12, rel=0)
    assert aps(result) == pytest.approx(values[f"AP_{rule}"], abs=1e-12, rel=0)


@pytest.mark.filterwarnings("ignore::cveval.InputWarning")
@pytest.mark.parametrize("seed", range(30))
def test_reference_on_a_grid_full_of_ties(seed, tmp_path):
    rng = np.random.default_rng(seed)
    stems = [f"image {number}" for number in range(rng.integers(1, 7))]

    def box():
        corner = rng.integers(1, 4, 2) * 5
        return [*corner.tolist(), *(corner + rng.integers(1, 4, 2) * 5 - 1).tolist()]

    def objects():
        return [(rng.integers(3), box(), bool(rng.random() < 0.3)) for _ in range(rng.integers(9))]

    found = [
        (str(rng.choice(stems)), rng.integers(3), rng.integers(4) / 4, box())
        for _ in range(rng.choice([0, 5, 80, 400]))
    ]
    sizes = dict.fromkeys(stems, (40, 40))
    write_voc(tmp_path, Sample(["a", "b", "c d"], sizes, {s: objects() for s in stems}, found))
    sides = tmp_path / "Annotations", tmp_path / "results"
    for protocol in RULES:
        for threshold in (0.25, 0.5, 1.0):
            ours = evaluate_detections(*sides, protocol=protocol, iou_thresholds=threshold)
            twin = voc.evaluate(*sides, threshold, protocol == "voc07")
            assert aps(ours) == pytest.approx(twin, abs=1e-14, rel=0, nan_ok=True)


@pytest.mark.parametrize(
    ("objects", "boxes", "ap"),
    [
        # 10 x 10 pixels against 10 x 5 is exactly one half, which counts.
        ([([1, 1, 10, 10], False)], [[1, 1, 10, 5]], 1),
        # The second detection's best truth is taken, and it has no second choice.
        ([([1, 1, 10, 10], False), ([1, 1, 10, 9], False)], [[1, 1, 10, 10]] * 2, 0.5),
        # Any number of detections on a difficult object are ignored.
        ([([1, 1, 9, 9], True), ([21, 1, 29, 9], False)], [[1, 1, 9, 9]] * 2 + [[21, 1, 29, 9]], 1),
        # Equal scores keep the order of the file.
        ([([1, 1, 9, 9], False)], [[21, 1, 29, 9], [1, 1, 9, 9]], 0.5),
    ],
)
def test_rules_by_hand(objects, boxes, ap, tmp_path):
    truths = {"a": [(0, box, difficult) for box, difficult in objects]}
    write_voc(tmp_path, Sample(["k"], {"a": [40, 40]}, truths, [("a", 0, 0.5, b) for b in boxes]))
    result = evaluate_detections(tmp_path, tmp_path / "results")
    assert (result.settings["protocol"], result.summary) == ("voc12", {"mAP": ap})


@pytest.mark.parametrize("protocol", RULES)
def test_voc2007(protocol, shared_data):
    folder = shared_data / "voc2007-test-600"
    sides = folder / "Annotations", folder / "results"
    values = expected(folder)["runs"][0]["stable_sort"]
    result = evaluate_detections(*sides, protocol=protocol, image_set=folder / "test.txt")
    assert_values(result, values, RULES[protocol])
    twin = voc.evaluate(*sides, eleven_point=protocol == "voc07")
    assert twin == pytest.approx(values[f"AP_{RULES[protocol]}"], abs=1e-12, rel=0)


@pytest.mark.parametrize("protocol", RULES)
def test_worked_example(protocol, shared_data):
    folder = shared_data / "voc-worked-example"
    for run in expected(folder)["runs"]:
        options = {"protocol": protocol, "iou_thresholds": run["iou_threshold"]}
        result = evaluate_detections(folder / "gt", folder / "pred", box_format="xywh", **options)
        assert result.summary["mAP"] == pytest.approx(run[f"AP_{RULES[protocol]}"], abs=1e-12)


def test_indoor_text(shared_data):
    folder = shared_data / "voc-text-indoor-85"
    with pytest.warns(InputWarning, match="not scored"):
        result = evaluate_detections(
            folder / "gt", folder / "pred", protocol="voc12", box_format="xyxy"
        )
    assert_values(result, expected(folder)["runs"][0], "all_point")


@pytest.fixture
def formats(shared_data):
    return shared_data / "voc2012-100-formats"


@pytest.mark.filterwarnings("ignore:.*joined by name")
@pytest.mark.parametrize("protocol", RULES)
@pytest.mark.parametrize("pred", ["abs_xyx2y2", "abs_xywh", "rel_xywh", "coco_dataset_style.json"])
def test_each_form_of_the_predictions(pred, protocol, formats):
    options = {} if pred.endswith("json") else {"pred_names": formats / "pred/voc.names"}
    sides = formats / "gt/voc_xml", formats / "pred" / pred
    result = evaluate_detections(*sides, protocol=protocol, **options)
    assert_values(result, expected(formats)["voc"]["runs"][0]["stable_sort"], RULES[protocol])


@pytest.mark.parametrize(
    "export",
    ["yolo", "cvat.xml", "labelme", "openimages.csv", "coco_cvat_export.json", "coco_v2.json"],
)
def test_each_export_of_the_truth(export, formats):
    xml, gt, pred = formats / "gt/voc_xml", formats / "gt" / export, formats / "pred/abs_xyx2y2"
    truth, original = read_gt(gt, Reading(images=str(xml))), read_gt(xml, Reading())
    assert len(truth) == len(original) == 273
    assert original.flagged.sum() == 38
    corners = [np.sort(side.as_corners(), axis=0) for side in (truth, original)]
    assert np.allclose(*corners, atol=1e-3, rtol=0)
    # The COCO protocol has no use for difficult flags, which most exports lack.
    options = {"protocol": "coco", "images": xml, "pred_names": formats / "pred/voc.names"}
    ours = evaluate_detections(gt, pred, **options).summary
    official = expected(formats)["coco"]["stats"]
    assert ours["AP50"] == pytest.approx(official["AP50"], abs=1e-12)
    rounded = export in ("yolo", "openimages.csv")
    assert ours["AP"] == pytest.approx(official["AP"], abs=1e-3 if rounded else 1e-12)
    # Under VOC's rules, they agree once the flags are cleared.
    sides = [replace(side, flagged=np.zeros(273, bool)) for side in (original, truth)]
    reading, _ = Reading.from_options(**options)
    voc12 = [prepare(s, read_pred(pred, s, reading), build_protocol("voc12")) for s in sides]
    first, second = (score_inputs(inputs, 1).summary["mAP"] for inputs in voc12)
    assert first == pytest.approx(second, abs=1e-12)


def test_two_class_orders_are_not_mixed_in_silence(formats):
    xml, pred = formats / "gt/voc_xml", formats / "pred/rel_xywh"
    for gt in (xml, formats / "gt/coco_v2.json"):
        with pytest.raises(InputError, match="--pred-names"):
            evaluate_detections(gt, pred)
    with (
        pytest.warns(InputWarning, match="match under 1%"),
        pytest.warns(InputWarning, match="different orders.*--pred-names"),
    ):
        evaluate_detections(formats / "gt/yolo", pred, images=xml)


def test_a_dataset_with_its_own_ids_is_joined_by_name(formats):
    gt, pred = formats / "gt/coco_cvat_export.json", formats / "pred/coco_dataset_style.json"
    with pytest.warns(InputWarning, match="joined by name"):
        result = evaluate_detections(gt, pred)
    assert result.summary == pytest.approx(expected(formats)["coco"]["stats"], abs=1e-12)


def test_yolo_poses_are_the_coco_keypoints(shared_data):
    folder = shared_data / "keypoints-coco-79"
    coco = read_gt(folder / "gt.json", Reading(column="keypoints"))
    reading = Reading(column="keypoints", images=str(folder / "gt.json"))
    yolo = read_gt(folder / "gt_yolo_pose", reading)
    assert len(yolo) > 50
    for image, points in zip(yolo.image, yolo.keypoints, strict=True):
        people = coco.keypoints[coco.image == coco.images.positions[int(yolo.images.ids[image])]]
        assert np.abs(people - points).max(axis=(1, 2)).min() < 1e-3
