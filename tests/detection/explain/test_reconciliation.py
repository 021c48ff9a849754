"""`explain --against`, and the other readings of angles."""

import json
from itertools import pairwise, permutations

import numpy as np
import pytest

import cveval
from cveval.annotations.quads import from_angles
from cveval.detection.explain.reconciliation import RULES
from cveval.detection.protocols import Protocol
from tests.coco_sets import random_set, scene
from tests.streams import quietly

BOXES = ["coco", "voc07", "voc12", "ultralytics", "ultralytics-8.3", "openimages"]


def headline(gt, pred, **options):
    return next(iter(quietly(cveval.evaluate_detections, gt, pred, **options).summary.values()))


def assert_joins(gt, pred, first, second, **options):
    steps = quietly(
        cveval.explain, gt, pred, protocol=first, against=second, **options
    ).reconciliation
    ends = [headline(gt, pred, protocol=name, **options) for name in (first, second)]
    assert [steps[0]["AP"], steps[-1]["AP"]] == ends


@pytest.mark.parametrize(("first", "second"), list(permutations(BOXES, 2)))
def test_the_steps_join_the_two_headlines(first, second):
    assert_joins(*random_set(1, "bbox"), first, second, image_labels="none")


@pytest.mark.parametrize(
    "options", [{"class_agnostic": True}, {"iou_type": "segm"}, {"iou_type": "keypoints"}]
)
def test_other_options_hold_on_both_ends(options):
    gt, pred = random_set(2, options.get("iou_type", "bbox"))
    classes = [category["id"] for category in gt["categories"]][:2]
    other = "voc12" if options.get("iou_type") == "segm" else "ultralytics"
    assert_joins(gt, pred, "coco", other, classes=classes, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"against": "openimages"}, "--image-labels.*--against"),
        ({"against": "ultralytics", "iou_type": "segm"}, "mAP for masks cannot be given"),
    ],
)
def test_a_protocol_whose_number_cannot_be_given_is_refused(options, words):
    with pytest.raises(cveval.InputError, match=words):
        quietly(cveval.explain, *random_set(2, "segm"), **options)


@pytest.fixture
def aerial(datasets):
    return [
        json.loads((datasets / "aerial" / name).read_text()) for name in ("gt.json", "pred.json")
    ]


@pytest.mark.parametrize(
    ("first", "second"), list(permutations(["coco", "dota", "ultralytics"], 2))
)
def test_oriented_boxes(aerial, first, second):
    assert_joins(*aerial, first, second, iou_type="obb", angles="ccw-degrees")


def test_every_field_that_decides_a_headline_is_in_a_rule():
    in_rules = {field for rule in RULES for field in rule.fields}
    of_the_input = {"iou_type", "class_agnostic", "dilation_ratio", "angles", "even_sigmas"}
    of_the_input |= {"iou_types", "scale_free", "skips_unknown_images"}
    of_the_output = {
        "name",
        "summary",
        "ranges_of",
        "variants",
        "caveat",
        "like_pycocotools",
    }
    assert set(vars(Protocol())) == in_rules | of_the_input | of_the_output


def test_each_rule_moves_what_it_should():
    gt, pred = scene([[0, 0, 10, 10], [50, 50, 40, 40]], [[60, 60, 9, 9], [0, 0, 10, 10]])
    gt["annotations"][1]["iscrowd"] = 1
    steps = cveval.explain(gt, pred, against="ultralytics").reconciliation
    moved = {
        step["rule"].split(":")[0]: round(step["AP"] - before["AP"], 6)
        for before, step in pairwise(steps)
    }
    assert {rule: ap for rule, ap in moved.items() if ap} == {
        "crowds": -0.5,
        "interpolation": -0.0025,
    }


def test_the_command_and_the_report(cli, datasets, tmp_path):
    sides = datasets / "coco/gt.json", datasets / "coco/pred.json"
    files = "--json", tmp_path / "why.json", "--report", tmp_path / "why.html"
    outcome = cli("explain", *sides, "--against", "voc12", *files)
    steps = json.loads((tmp_path / "why.json").read_text())["reconciliation"]
    assert all(set(step) == {"rule", "AP"} for step in steps) and len(steps) > 3
    for text in outcome.out, (tmp_path / "why.html").read_text():
        assert all(step["rule"] in text for step in steps)


@pytest.mark.parametrize(
    ("against", "words"), [("dota", "has no bbox"), ("lvis", "needs a list"), ("yolo", "voc12")]
)
def test_a_protocol_that_cannot_score_the_input_is_refused(against, words):
    with pytest.raises(cveval.InputError, match=words):
        cveval.explain(*scene([[0, 0, 9, 9]], [[0, 0, 9, 9]]), against=against)


@pytest.mark.parametrize(
    ("angles", "remedy"),
    [
        (["ccw-degrees", "cw-degrees"], "to ccw-degrees."),
        (["ccw-degrees", "cw-radians"], "to ccw-degrees."),
        ("ccw-radians", "to ccw-degrees. No score"),
    ],
)
def test_explain_names_the_convention_that_fits(aerial, angles, remedy):
    cause = quietly(cveval.explain, *aerial, iou_type="obb", angles=angles).likely_causes[0]
    assert remedy in cause["remedy"]
    assert cause["AP"] == pytest.approx(headline(*aerial, iou_type="obb", angles="ccw-degrees"))


def test_explain_notices_corners_that_were_made_with_the_wrong_sign(aerial):
    options = {"iou_type": "obb", "angles": "ccw-degrees"}
    assert cveval.explain(*aerial, **options).likely_causes == []
    for one in aerial[1]:
        one["poly"] = from_angles(np.array([one.pop("bbox")]), "cw-degrees").ravel().tolist()
    causes = quietly(cveval.explain, *aerial, **options).likely_causes
    assert "turn the wrong way" in causes[0]["cause"]


@pytest.mark.parametrize("protocol", ["coco", "dota", "ultralytics", "ultralytics-8.3"])
def test_compare_and_the_report_take_oriented_boxes(aerial, protocol, tmp_path):
    options = {"iou_type": "obb", "angles": "ccw-degrees", "protocol": protocol}
    gt, pred = aerial
    a, b = (cveval.evaluate_detections(gt, some, **options) for some in (pred[::2], pred))
    comparison = quietly(cveval.compare, a, b, resamples=40)
    low, high = comparison.intervals.summary[comparison.metric]
    assert 0 < low < comparison.summary[comparison.metric] < high
    cveval.write_report(cveval.explain(gt, pred, **options), tmp_path / "page.html")
    assert 'id="explorer"' in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("protocol", ["ultralytics", "ultralytics-8.3", "openimages", "crowdpose"])
def test_a_replicate_of_every_image_is_the_result(protocol):
    poses = protocol == "crowdpose"
    gt, pred = random_set(0, "keypoints" if poses else "bbox")
    for at, image in enumerate(gt["images"]):
        image["crowdIndex"] = at % 3 / 2
    options = {
        "protocol": protocol,
        "sigmas": [0.08] * 17 if poses else None,
        "image_labels": "none",
    }
    result = quietly(cveval.evaluate_detections, gt, pred, **options)
    summary, _ = result._rescore(np.arange(len(gt["images"])))
    assert summary == pytest.approx(result.summary, nan_ok=True)
