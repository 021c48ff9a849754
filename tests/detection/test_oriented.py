"""Oriented boxes in every format, and through every way of scoring."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cveval
from cveval import InputError, InputWarning, evaluate_detections
from cveval.annotations.quads import from_angles
from cveval.formats.dota import _any_labels, _plain_labels
from tests.streams import as_images, assert_same, class_names, feed

OBB = {"iou_type": "obb", "angles": "ccw-degrees"}
# A bar that rises to the right, by 30 degrees.
BAR = [30.18, 55.67, 64.82, 35.67, 69.82, 44.33, 35.18, 64.33]
NUMBERS = " ".join(map(str, BAR))


@pytest.fixture
def sample(datasets):
    return [
        json.loads((datasets / "aerial" / name).read_text()) for name in ("gt.json", "pred.json")
    ]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def one_object(**fields):
    images = [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}]
    entry = {"id": 1, "image_id": 1, "category_id": 0} | fields
    return {"images": images, "categories": [{"id": 0, "name": "ship"}], "annotations": [entry]}


def one_result(**fields):
    return [{"image_id": 1, "category_id": 0, "score": 0.9} | fields]


@pytest.mark.parametrize(
    ("fields", "angles"),
    [
        ({"bbox": [50, 50, 40, 10, 30]}, "ccw-degrees"),
        ({"bbox": [50, 50, 10, 40, 60]}, ["ccw-radians", "cw-degrees"]),
        ({"bbox": BAR}, None),
        ({"poly": np.reshape(BAR, (4, 2)).tolist()}, None),
        ({"rbox": [50, 50, 40, 10, -np.pi / 6]}, None),
        ({"obb": [50, 50, 40, 10, -np.pi / 6], "bbox": [30, 35, 40, 30]}, "ccw-degrees"),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_each_field_of_coco_json(fields, angles, as_file, tmp_path):
    pred = one_result(**fields)
    if as_file:
        write(tmp_path, {"pred.json": json.dumps(pred)})
        pred = tmp_path / "pred.json"
    result = evaluate_detections(one_object(poly=BAR), pred, iou_type="obb", angles=angles)
    assert result.summary["APs"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"bbox": [50, 50, 40, 10, 30]}, {"iou_type": "obb"}, "entry 0.*Set angles"),
        ({"bbox": [50, 50, 40, 10, 30]}, {}, "to obb"),
        ({"rbox": [50, 50, 40, 10, 1]}, {}, "to obb"),
        ({"rbox": [50, 50, 40, 10]}, OBB, '"rbox" has 4 numbers'),
        ({"poly": ["x"] * 8}, OBB, "finite numbers"),
        ({"poly": [1e300] * 7 + [0]}, OBB, "at most 1e"),
        ({}, OBB, 'no "bbox"'),
        ({"bbox": [1, 1, 5, 5]}, {"angles": "cw-degrees"}, "angles has no effect on bbox"),
    ],
)
def test_bad_json_is_refused(fields, options, words):
    gt = one_object(poly=BAR, bbox=[30, 35, 40, 30])
    with pytest.raises(InputError, match=words):
        evaluate_detections(gt, one_result(**fields), **options)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"bbox": [30, 35, 40, 30]}, "scored as upright"),
        ({"poly": [0, 0, 9, 0, 0, 5, 9, 5]}, "cross"),
    ],
)
def test_doubtful_boxes_give_a_warning(fields, words):
    with pytest.warns(InputWarning, match=words):
        evaluate_detections(one_object(poly=BAR), one_result(**fields), iou_type="obb")


def test_cvat_turns_its_boxes_clockwise(tmp_path):
    box = '<box label="ship" xtl="30" ytl="45" xbr="70" ybr="55" rotation="330"/>'
    image = f'<image id="0" name="a.png" width="200" height="100">{box}</image>'
    write(
        tmp_path,
        {"gt.xml": f"<annotations>{image}</annotations>", "r/Task1_ship.txt": f"a 0.9 {NUMBERS}"},
    )
    result = evaluate_detections(tmp_path / "gt.xml", tmp_path / "r", iou_type="obb")
    assert result.summary["AP"] == pytest.approx(1)


def test_yolo_corners_are_scaled_before_any_geometry(tmp_path):
    fractions = " ".join(map(str, (np.reshape(BAR, (4, 2)) / [200, 100]).ravel()))
    write(tmp_path, {"labels/a.txt": f"0 {fractions}", "pred/a.txt": f"0 {fractions} 0.9"})
    (tmp_path / "images").mkdir()
    Image.new("L", (200, 100)).save(tmp_path / "images/a.png")
    for sides in (
        (one_object(poly=BAR), tmp_path / "pred"),
        (tmp_path / "labels", tmp_path / "pred"),
    ):
        assert evaluate_detections(*sides, iou_type="obb").summary["APs"] == pytest.approx(1)
    write(tmp_path, {"pred/a.txt": f"0 {fractions} 0.5 0.5 0.9"})
    with pytest.raises(InputError, match="has 5 points"):
        evaluate_detections(tmp_path / "labels", tmp_path / "pred", iou_type="obb")


@pytest.mark.parametrize(
    "label",
    [
        f"imagesource:GoogleEarth\ngsd:null\n{NUMBERS} storage tank 0\n",
        f"\ufeff{NUMBERS} storage tank\r\n\r\n",
        NUMBERS.replace(" ", "\t") + "\tstorage tank\t0",
        NUMBERS.replace(" ", ", ") + ", storage tank, 0",
        NUMBERS.replace(" ", ";").replace(".", ",") + ";storage tank;0",
        f"{NUMBERS} storage tank 0\n100 0 120 0 120 9 100 9 storage tank 2",
    ],
)
def test_dota_labels_as_people_save_them(label, tmp_path):
    write(tmp_path, {"gt/labelTxt/a.txt": label, "r/Task1_storage tank.txt": f"a 0.9 {NUMBERS}"})
    assert evaluate_detections(tmp_path / "gt", tmp_path / "r").summary == pytest.approx({"mAP": 1})


def test_a_damaged_dota_line_is_named(tmp_path):
    write(
        tmp_path,
        {"gt/a.txt": f"{NUMBERS} ship 0\n1 2 3 ship 0", "r/Task1_ship.txt": "a 0.9 1 2 3 4"},
    )
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        evaluate_detections(tmp_path / "gt", tmp_path / "r")
    write(tmp_path, {"gt/a.txt": f"{NUMBERS} ship 0"})
    with pytest.raises(InputError, match=r"Task1_ship\.txt, line 1.*four corners"):
        evaluate_detections(tmp_path / "gt", tmp_path / "r")


def test_dota_files_under_another_protocol_say_that_they_are_upright(datasets):
    sides = datasets / "aerial/labelTxt", datasets / "aerial/results"
    with pytest.warns(InputWarning, match="upright box"):
        evaluate_detections(*sides, protocol="coco")


def test_dota_needs_more_than_half():
    sides = one_object(poly=[0, 0, 8, 0, 8, 4, 0, 4]), one_result(bbox=[2, 2, 4, 4, 90])
    assert evaluate_detections(*sides, protocol="dota", **OBB).summary["mAP"] == 0
    assert evaluate_detections(*sides, **OBB).summary["AP50"] == pytest.approx(1)


@pytest.mark.parametrize("protocol", ["coco", "dota", "ultralytics", "ultralytics-8.3"])
@pytest.mark.parametrize("shape", [(5,), (8,), (4, 2)])
def test_the_evaluator_and_an_executor_give_the_same(sample, protocol, shape, tmp_path):
    gt, pred = sample
    for one in gt["annotations"]:
        one |= {"area": one["bbox"][2] * one["bbox"][3], "iscrowd": 0}
    options = OBB | {"protocol": protocol}
    result = evaluate_detections(gt, pred, **options)
    images = as_images(gt, pred)
    for entry in (entry for pair in images for entry in pair if shape != (5,)):
        entry["boxes"] = from_angles(entry["boxes"], "ccw-degrees").reshape(-1, *shape)
    for own_gt in (None, gt):
        names = None if own_gt else class_names(gt)
        evaluator = cveval.DetectionEvaluator(own_gt, class_names=names, **options)
        feed(evaluator, images[:3], with_gt=not own_gt)
        evaluator = feed(pickle.loads(pickle.dumps(evaluator)), images[3:], with_gt=not own_gt)
        assert_same(evaluator.compute(), result)
    with ThreadPoolExecutor(2) as executor:
        assert_same(evaluate_detections(gt, pred, executor=executor, **options), result)


def test_a_batch_of_five_numbers_needs_angles():
    evaluator = cveval.DetectionEvaluator(iou_type="obb")
    image = {"boxes": [[50, 50, 40, 10, 30]], "labels": [1]}
    with pytest.raises(InputError, match=r'pred\[0\]\["boxes"\].*Set angles'):
        evaluator.update([image | {"scores": [1]}], [image])


def test_an_empty_side(sample):
    with pytest.warns(InputWarning, match="no predictions"):
        assert evaluate_detections(sample[0], [], **OBB).summary["AP"] == 0


def test_both_routes_read_real_labels_alike(shared_data):
    for path in (shared_data / "dota-4/labelTxt").iterdir():
        assert _plain_labels(path.read_bytes()) == _any_labels(path.read_bytes(), str(path))
