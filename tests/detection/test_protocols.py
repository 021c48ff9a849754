"""The rules of Ultralytics, Open Images and CrowdPose, by hand and against their twins."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import cveval
from cveval import InputError, evaluate_detections
from cveval.detection import matching
from cveval.detection.task import DetectionTask
from tests.coco_sets import random_set, scene
from tests.reference import detection as plain
from tests.reference import protocols as reference
from tests.streams import as_images, assert_same, feed, quietly

HEADER = "ImageID,LabelName,XMin,YMin,XMax,YMax"


def on_a_grid(seed, objects, predictions):
    """One image of boxes that often tie, in overlap and in score."""
    rng = np.random.default_rng(seed)
    boxes = (
        np.c_[
            rng.integers(0, 4, (objects + predictions, 2)),
            rng.integers(3, 7, (objects + predictions, 2)),
        ]
        * 10.0
    )
    gt, pred = scene(boxes[:objects].tolist(), boxes[objects:].tolist())
    scores = np.sort(rng.integers(0, 9, predictions))[::-1] / 10
    pred = [one | {"score": score} for one, score in zip(pred, scores.tolist(), strict=True)]
    return gt, pred, boxes[:objects], boxes[objects:], scores


@pytest.mark.parametrize("protocol", ["ultralytics", "ultralytics-8.4.175", "ultralytics-8.3"])
@pytest.mark.parametrize("seed", range(12))
def test_ultralytics_curves_are_their_twins(seed, protocol):
    rng = np.random.default_rng(seed)
    # Counts that divide 100 put recalls exactly on the sampled points.
    objects, hits = rng.choice([1, 4, 7, 10, 25]), rng.random(rng.integers(0, 30)) < 0.6
    hits &= np.cumsum(hits) <= objects
    boxes = [[20.0 * at, 0, 10, 10] for at in range(objects)]
    found = [
        boxes[at - 1] if hit else [0, 50, 10, 10]
        for at, hit in zip(np.cumsum(hits), hits, strict=True)
    ]
    result = quietly(evaluate_detections, *scene(boxes, found), protocol=protocol)
    expected = reference.sampled_ap(hits, objects, ramp=protocol == "ultralytics-8.3")
    assert result.summary["mAP50-95"] == pytest.approx(expected, abs=1e-12)


def test_a_perfect_class_scores_0_995():
    result = evaluate_detections(*scene([[0, 0, 10, 10]], [[0, 0, 10, 10]]), protocol="ultralytics")
    assert list(result.summary.values()) == pytest.approx([0.995, 0.995, 0.995, 1, 1])


@pytest.mark.parametrize("percent", range(50, 100, 5))
def test_an_overlap_on_a_float32_threshold_is_a_match(percent):
    sides = scene([[0, 0, 100, 10]], [[0, 0, percent, 10]])
    result = evaluate_detections(*sides, protocol="ultralytics")
    assert result.recall.sum() == (percent - 45) // 5


def test_only_the_newer_release_gives_a_second_choice():
    sides = scene([[0, 0, 10, 10], [0, 0, 10, 12]], [[0, 0, 10, 10]] * 2)
    recalls = [
        evaluate_detections(*sides, protocol=name).recall[0].item()
        for name in ("ultralytics", "ultralytics-8.4.175", "ultralytics-8.3")
    ]
    assert recalls == [1, 0.5, 0.5]


def test_ultralytics_has_no_crowds_and_no_repeated_labels():
    gt, pred = scene(
        [[0, 0, 10, 10], [0, 0, 10, 10], [50, 50, 40, 40]], [[60, 60, 9, 9], [0, 0, 10, 10]]
    )
    gt["annotations"][2]["iscrowd"] = 1
    (row,) = evaluate_detections(gt, pred, protocol="ultralytics").per_class.values()
    assert row["gt_count"] == 1 and row["AP"] == pytest.approx(0.995 / 2)


def test_a_pose_without_points_stays_a_miss():
    gt, pred = scene([[0, 0, 10, 10], [50, 50, 10, 10]], [[0, 0, 10, 10], [50, 50, 10, 10]])
    for one, other, seen in zip(gt["annotations"], pred, (2, 0), strict=True):
        one["keypoints"] = other["keypoints"] = [*one["bbox"][:2], seen] * 4
    result = evaluate_detections(gt, pred, protocol="ultralytics", iou_type="keypoints")
    assert result.settings["sigmas"] == [0.25] * 4 and result.recall.max() == 0.5


@pytest.mark.parametrize("protocol", ["ultralytics", "ultralytics-8.4.175", "ultralytics-8.3"])
def test_masks_under_ultralytics_are_refused(datasets, protocol):
    sides = datasets / "coco/gt.json", datasets / "coco/pred.json"
    for attempt in (partial(evaluate_detections, *sides), cveval.DetectionEvaluator):
        with pytest.raises(InputError, match=r"masks cannot be given.*--protocol\) to coco"):
            attempt(protocol=protocol, iou_type="segm")


def test_a_callers_thresholds_rename_the_headline():
    sides = scene([[0, 0, 10, 10]], [[0, 0, 10, 10]])
    summary = evaluate_detections(*sides, protocol="ultralytics", iou_thresholds=0.3).summary
    assert next(iter(summary)) == "mAP" and math.isnan(summary["precision"])


@pytest.mark.parametrize("seed", range(12))
def test_groups_are_matched_as_by_the_twin(seed):
    gt, pred, gt_boxes, pred_boxes, scores = on_a_grid(seed, 6, 14)
    is_group = np.arange(6) % 3 == seed % 3
    for one, flag in zip(gt["annotations"], is_group.tolist(), strict=True):
        one["iscrowd"] = int(flag)
    table = quietly(evaluate_detections, gt, pred, image_labels="none")._evidence.table
    ours = [
        None if ignored else bool(hit)
        for hit, ignored in zip(table.hit[0], table.ignored[0], strict=True)
    ]
    overlaps = plain.box_overlaps(pred_boxes, gt_boxes, is_group)
    assert ours == reference.match_with_groups(overlaps, is_group, scores, 0.5)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics", "openimages"])
def test_matching_in_pieces_changes_nothing(protocol, monkeypatch):
    gt, pred, *_ = on_a_grid(0, 30, 90)
    for at, one in enumerate(gt["annotations"] + pred):
        one |= {"category_id": 1 + (at % 9 == 0) + (at % 27 == 0), "iscrowd": int(at % 7 == 0)}
    gt["categories"] += [{"id": 2}, {"id": 3}]
    # More lanes than one word holds.
    thresholds = np.arange(1, 71) / 71
    task = DetectionTask.from_options(
        protocol=protocol, iou_thresholds=thresholds, image_labels="none"
    )
    inputs = task.prepare(*task.read(gt, pred))
    sides = inputs.gt, inputs.pred, inputs.protocol
    whole = matching.match_detections(*sides, with_gt=True)
    monkeypatch.setattr("cveval.geometry.candidates._PIECE", 60)
    monkeypatch.setattr("cveval.geometry.candidates._CROWDED", 20)
    monkeypatch.setattr("cveval.geometry.boxes._ROOM", 1)
    np.testing.assert_equal(vars(matching.match_detections(*sides, with_gt=True)), vars(whole))


@pytest.fixture
def animals(tmp_path):
    """A dog in image a. Image b has only labels: no animal. Nobody looked at image c."""
    dog, part = {"LabelName": "dog"}, {"LabelName": "tail"}
    tree = {
        "LabelName": "root",
        "Subcategory": [{"LabelName": "animal", "Subcategory": [dog], "Part": [part]}],
    }
    files = {
        "boxes.csv": f"{HEADER},IsGroupOf\na,dog,0.1,0.1,0.5,0.5,0\n",
        "labels.csv": "ImageID,Source,LabelName,Confidence\na,v,dog,1\nb,v,animal,0\n",
        "tree.json": json.dumps(tree),
        "pred.csv": f"{HEADER},Score\n"
        + "".join(f"{image},dog,0.1,0.1,0.5,0.5,0.{9 - at}\n" for at, image in enumerate("cba")),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = {"image_labels": tmp_path / "labels.csv", "hierarchy": tmp_path / "tree.json"}
    return tmp_path / "boxes.csv", tmp_path / "pred.csv", options


def test_labels_go_up_and_down_the_hierarchy(animals):
    gt, pred, options = animals
    result = evaluate_detections(gt, pred, **options)
    assert {name: row["AP"] for name, row in result.per_class.items()} == {"animal": 0, "dog": 0.5}
    assert result.settings["protocol"] == "openimages" and result.settings["image_count"] == 2
    flat = evaluate_detections(gt, pred, image_labels=options["image_labels"])
    assert flat.summary == {"mAP": 1}


def test_open_images_in_the_evaluator_and_on_an_executor(animals):
    gt, pred, options = animals
    result = evaluate_detections(gt, pred, **options)
    evaluator = pickle.loads(pickle.dumps(cveval.DetectionEvaluator(gt, **options)))
    found = {"boxes": [[0.1, 0.1, 0.5, 0.5]], "labels": ["dog"]}
    evaluator.update(
        [found | {"image_id": "b", "scores": [0.8]}, found | {"image_id": "a", "scores": [0.7]}]
    )
    assert_same(evaluator.compute(), result)
    header, *rows = pred.read_text().splitlines()
    parts = [pred.with_name(f"{at}.csv") for at in range(2)]
    for path, some in zip(parts, (rows[:2], rows[2:]), strict=True):
        path.write_text("\n".join([header, *some]))
    with ThreadPoolExecutor(2) as executor:
        for given in (pred, parts):
            assert_same(evaluate_detections(gt, given, executor=executor, **options), result)
    assert_same(evaluate_detections(gt, parts, **options), result)


def test_open_images_without_labels_is_refused_on_every_route(animals, cli):
    gt, pred, options = animals
    arrays = [{"boxes": [[0, 0, 9, 9]], "labels": [0], "scores": [1]}]
    with ThreadPoolExecutor(2) as executor:
        for attempt in (
            partial(evaluate_detections, gt, pred),
            partial(evaluate_detections, gt, pred, hierarchy=options["hierarchy"]),
            partial(evaluate_detections, gt, [pred, pred], executor=executor),
            partial(evaluate_detections, arrays, arrays),
            partial(cveval.DetectionEvaluator, gt),
            cveval.DetectionEvaluator,
        ):
            with pytest.raises(InputError, match=r'--image-labels.*"none"'):
                attempt(protocol="openimages")
            quietly(attempt, protocol="openimages", image_labels="none")
    outcome = cli("detect", gt, pred, "--image-labels", "none", "--json", "-")
    assert (outcome.json["summary"], outcome.json["warnings"]) == ({"mAP": 1}, [])


def test_image_labels_find_their_class_as_predictions_do(animals):
    gt, pred, options = animals
    options["image_labels"].write_text("ImageID,LabelName,Confidence\nb,Dog,0\na,sky,1")
    result = evaluate_detections(gt, pred, image_labels=options["image_labels"])
    assert result.summary == {"mAP": 0.5}


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("image_labels", "ImageID,LabelName\na,dog", "need ImageID, LabelName and Confidence"),
        ("image_labels", "ImageID,LabelName,Confidence\na,dog,0.7", "line 2.*human-verified"),
        ("image_labels", "ImageID,LabelName,Confidence\nz,dog,1", "same split"),
        ("image_labels", "ImageID,LabelName,Confidence\na,/m/0bt9lr,1", "name classes alike"),
        ("hierarchy", "[1]", "is not of the form"),
        ("hierarchy", '{"Subcategory": [{}]}', 'no "LabelName"'),
        ("hierarchy", '{"Subcategory": [{"LabelName": "/m/0bt9lr"}]}', "name classes alike"),
    ],
)
def test_bad_files_of_open_images_are_refused(animals, option, text, words):
    gt, pred, options = animals
    options[option].write_text(text)
    with pytest.raises(InputError, match=words):
        evaluate_detections(gt, pred, **options)


def crowded_poses(seed):
    gt, pred = random_set(seed, "keypoints")
    for at, image in enumerate(gt["images"]):
        image["crowdIndex"] = (0.0, 0.19, 0.2, 0.79, 0.8, 1.3)[at % 6]
    return gt, pred, {"protocol": "crowdpose", "sigmas": [0.08] * 17}


@pytest.mark.parametrize("seed", range(3))
def test_a_level_of_crowding_is_the_ap_of_its_images(seed):
    gt, pred, options = crowded_poses(seed)
    summary = quietly(evaluate_detections, gt, pred, **options).summary
    for level, (least, most) in {"easy": (0, 0.2), "medium": (0.2, 0.8), "hard": (0.8, 9)}.items():
        ids = [image["id"] for image in gt["images"] if least <= image["crowdIndex"] < most]
        alone = ids and quietly(evaluate_detections, gt, pred, image_ids=ids, **options)
        np.testing.assert_equal(summary[f"AP_{level}"], alone.summary["AP"] if ids else math.nan)


def test_crowdpose_in_the_evaluator_and_on_an_executor():
    gt, pred, options = crowded_poses(0)
    result = quietly(evaluate_detections, gt, pred, **options)
    evaluator = pickle.loads(pickle.dumps(cveval.DetectionEvaluator(gt, **options)))
    feed(evaluator, as_images(gt, pred, "keypoints"), with_gt=False)
    assert_same(quietly(evaluator.compute), result)
    with ThreadPoolExecutor(2) as executor:
        assert_same(quietly(evaluate_detections, gt, pred, executor=executor, **options), result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"protocol": "crowdpose"}, 'needs a "crowdIndex"'),
        ({"protocol": "crowdpose", "area_ranges": {"small": (0, 9)}}, "ranges of crowdIndex"),
        ({"protocol": "dota", "iou_type": "segm"}, "dota has no segm. Use protocol coco or"),
        ({"protocol": "ultralytics", "iou_type": "boundary"}, "has no boundary"),
        ({"protocol": "coco", "hierarchy": "tree.json"}, "use protocol openimages"),
    ],
)
def test_options_that_a_protocol_lacks_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        evaluate_detections(*random_set(0, "keypoints"), **options)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics"])
@pytest.mark.parametrize("objects", [True, False])
def test_leaving_out_the_classes_without_objects_changes_nothing(protocol, objects, monkeypatch):
    gt, pred = random_set(3, "bbox")
    gt["categories"] += [{"id": -5, "name": "first"}, {"id": 999, "name": "last"}]
    gt["annotations"] *= objects
    pred[0]["category_id"] = 999
    whole = quietly(evaluate_detections, gt, pred, protocol=protocol)
    monkeypatch.setattr("cveval.detection.scores._UNDEFINED_NUMBERS", 0)
    narrow = quietly(evaluate_detections, gt, pred, protocol=protocol)
    assert narrow._precision.precision.size < whole.precision.size
    assert_same(pickle.loads(pickle.dumps(narrow)), whole)
