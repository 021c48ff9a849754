"""What the protocols of Ultralytics leave out of YOLO files, and what they refuse."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import cveval
from cveval import InputError, InputWarning, evaluate_detections
from tests.streams import quietly
from tests.yolo_labels import BOX, DROPPED, KEPT, POLYGON

PROTOCOLS = ["ultralytics", "ultralytics-8.4.175", "ultralytics-8.3"]
YAML = "val: images/val\nnames: [cat, dog]\n"


@pytest.fixture
def dataset(write):
    """Image a is sound and found. Image b has the best-scored prediction, which is false."""
    write({"data.yaml": YAML, "labels/val/a.txt": f"0 {BOX}", "labels/val/b.txt": f"0 {BOX}"})
    write({"pred/a.txt": f"0 {BOX} 0.8", "pred/b.txt": "0 0.1 0.1 0.1 0.1 0.9"})
    Path("images/val").mkdir(parents=True)
    for name in "ab":
        Image.new("RGB", (100, 80)).save(f"images/val/{name}.png")
    return write


def assert_b_is_left_out(gt="data.yaml", protocol="ultralytics", words=""):
    with pytest.warns(InputWarning, match=f"1 of 2 images are left out.*'b' .*{words}"):
        result = evaluate_detections(gt, "pred", protocol=protocol)
    assert result.summary["mAP50"] == pytest.approx(0.995)
    assert result.settings["image_count"] == 1


@pytest.mark.parametrize("gt", ["data.yaml", "labels/val"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("labels", DROPPED)
def test_corrupt_labels_leave_their_image_out(dataset, labels, protocol, gt):
    dataset({"labels/val/b.txt": labels})
    assert_b_is_left_out(gt, protocol)


@pytest.mark.parametrize("labels", KEPT)
def test_labels_within_the_tolerance_are_scored(dataset, labels):
    dataset({"labels/val/b.txt": labels})
    result = evaluate_detections("data.yaml", "pred", protocol="ultralytics")
    assert result.settings["image_count"] == 2


@pytest.mark.parametrize("damage", ["header", "truncated", "tiny", "gif"])
def test_a_corrupt_image_file_is_left_out(dataset, damage):
    path = Path("images/val/b.png")
    path.write_bytes(b"none" if damage == "header" else path.read_bytes()[:-20])
    if damage in ("tiny", "gif"):
        size, format = ((9, 80), "PNG") if damage == "tiny" else ((100, 80), "GIF")
        Image.new("RGB", size).save(path, format)
    assert_b_is_left_out()


def test_what_releases_treat_differently(dataset):
    for labels in (f"0 {BOX}\n0 {POLYGON}", f"0 {POLYGON}\n0 .3 .3 .7 .7 .3 .7"):
        dataset({"labels/val/b.txt": labels})
        with pytest.raises(InputError, match=r"b\.txt, line.*Some releases"):
            evaluate_detections("data.yaml", "pred", protocol="ultralytics-8.3")
    result = evaluate_detections("data.yaml", "pred", protocol="ultralytics")
    assert result.per_class["cat"]["gt_count"] == 3
    dataset({"labels/val/b.txt": f"0 {BOX}\n0 {POLYGON}"})
    assert_b_is_left_out(words="boxes among polygons")
    dataset({"labels/val/b.txt": f"\ufeff0 {BOX}"})
    assert_b_is_left_out(protocol="ultralytics-8.4.175")
    assert not evaluate_detections("data.yaml", "pred", protocol="ultralytics").warnings


def test_labels_that_are_all_corrupt_are_refused(dataset):
    dataset({"labels/val/a.txt": f"0 {BOX} 0.9", "labels/val/b.txt": f"2 {BOX}"})
    with pytest.raises(InputError, match="drops every labelled image"):
        evaluate_detections("data.yaml", "pred", protocol="ultralytics")
    with pytest.raises(InputError):
        evaluate_detections("labels/val", "pred", protocol="ultralytics")


def test_every_route_leaves_out_the_same(dataset):
    dataset({"labels/val/b.txt": "0 0.5 0.5 1.05 0.2"})
    options = {"protocol": "ultralytics"}
    result = quietly(evaluate_detections, "data.yaml", "pred", **options)
    found = [
        {"image_id": "a", "boxes": [[30, 24, 70, 56]], "scores": [0.8], "labels": [0]},
        {"image_id": "b", "boxes": [[5, 4, 15, 12]], "scores": [0.9], "labels": [0]},
    ]
    others = [quietly(evaluate_detections, "data.yaml", found, **options)]
    for batch in (found, found[:1]):
        evaluator = cveval.DetectionEvaluator("data.yaml", **options)
        evaluator.update(batch)
        others.append(quietly(pickle.loads(pickle.dumps(evaluator)).compute, missing="error"))
    with ThreadPoolExecutor(2) as executor:
        for pred in ("pred", ["pred/a.txt", "pred/b.txt"]):
            others.append(
                quietly(evaluate_detections, "data.yaml", pred, executor=executor, **options)
            )
    for other in others:
        assert other.summary == pytest.approx(result.summary)
        assert (other.settings["image_count"], other.warnings) == (1, result.warnings)
    coco = evaluate_detections("data.yaml", "pred")
    assert coco.settings["image_count"] == 2
    ends = {"coco": coco.summary["AP"], "ultralytics": result.summary["mAP50-95"]}
    for first, second in (list(ends), list(ends)[::-1]):
        why = quietly(cveval.explain, "data.yaml", "pred", protocol=first, against=second)
        assert [why.reconciliation[at]["AP"] for at in (0, -1)] == [ends[first], ends[second]]


def test_a_point_at_the_origin_counts_as_in_val(dataset):
    dataset({"data.yaml": YAML + "kpt_shape: [2, 2]", "labels/val/b.txt": "", "pred/b.txt": ""})
    dataset({"labels/val/a.txt": f"0 {BOX} .5 .5 0 0", "pred/a.txt": f"0 {BOX} .5 .5 .9 .9 0.8"})
    options = {"iou_type": "keypoints", "iou_thresholds": 0.75, "sigmas": [0.1, 0.1]}
    recalls = [
        evaluate_detections("data.yaml", "pred", protocol=name, **options).recall[0, 0, 0, -1]
        for name in ("coco", "ultralytics")
    ]
    assert recalls == [1, 0]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_boxes_are_not_taken_from_outlines(dataset, protocol):
    mask = {"image_id": "a", "category_id": 0, "score": 1, "segmentation": [[9, 9, 50, 9, 50, 50]]}
    dataset({"pred/a.txt": f"0 {POLYGON} 0.9", "masks.json": json.dumps([mask])})
    for pred in ("pred", ["pred/b.txt", "pred/a.txt"], "masks.json"):
        with pytest.raises(InputError, match=r"shapes without boxes.*predictions\.json"):
            evaluate_detections("data.yaml", pred, protocol=protocol)
    with pytest.raises(InputError, match="shapes without boxes"):
        quietly(cveval.explain, "data.yaml", "pred", against=protocol)
    assert evaluate_detections("data.yaml", "pred").summary["AP"] > 0


def test_many_boxes_on_the_border_draw_a_warning(dataset):
    clipped = "0 0.833333 0.5 0.333333 0.4 0.5\n" * 6
    dataset({"pred/b.txt": clipped})
    with pytest.warns(InputWarning, match="6 of 7 predictions lie on the border"):
        evaluate_detections("data.yaml", "pred", protocol="ultralytics")
    assert not evaluate_detections("data.yaml", "pred").warnings
    # Few among many; and a box past the border, which shows that nothing was clipped.
    for others in (f"0 {BOX} 0.1\n" * 30, "0 0.9 0.5 0.22 0.2 0.1"):
        dataset({"pred/b.txt": clipped + others})
        assert not evaluate_detections("data.yaml", "pred", protocol="ultralytics").warnings


@pytest.mark.parametrize("last", [[5, 5, 10, 10], [95, 5, 10, 10]])
def test_clipped_boxes_are_counted_once_each_and_to_the_last(last):
    """Two corners of one box are on the border. A box that leaves its image shows no clipping."""
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 30], "score": 0.5}
    images = [{"id": 1, "width": 100, "height": 50}]
    gt = {"images": images, "categories": [{"id": 1}], "annotations": [box]}
    pred = [box, box | {"bbox": [5, 5, 10, 10]}] * 5000 + [box | {"bbox": last}]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = cveval.evaluate_detections(gt, pred, protocol="ultralytics").warnings
    assert any("5000 of 10001 predictions lie" in one for one in found) == (last[0] == 5)
