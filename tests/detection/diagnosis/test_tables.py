"""The tables of detections, against pycocotools' matches and against each other."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import cveval
from tests.coco_sets import official, random_set, score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def assert_objects_are_official(gt, pred, iou_type):
    evaluation, expected, missed = official(gt, pred, iou_type=iou_type), {}, set()
    for entry in filter(None, evaluation.evalImgs):
        if entry["aRng"] != evaluation.params.areaRng[0]:
            continue
        key = entry["image_id"], entry["category_id"]
        in_file = [annotation["id"] for annotation in evaluation._gts[key]]
        for rank, number in enumerate(entry["dtIds"]):
            match, ignored = int(entry["dtMatches"][0, rank]), entry["dtIgnore"][0, rank]
            expected[number - 1] = ("ignored",) if ignored else ("FP",)
            if match and not ignored:
                expected[number - 1] = "TP", match, evaluation.ious[key][rank, in_file.index(match)]
        lost = (entry["gtMatches"][0] == 0) & (entry["gtIgnore"] == 0)
        missed.update(np.array(entry["gtIds"])[lost].tolist())
    rows = list(pd.DataFrame(score(gt, pred, iou_type=iou_type).table("objects")).itertuples())
    assert {row.gt_id for row in rows if row.outcome == "FN"} == missed
    listed = {
        row.pred_index: (row.outcome, row.gt_id, row.iou)[: 3 if row.outcome == "TP" else 1]
        for row in rows
        if row.outcome != "FN"
    }
    # pycocotools does not list what is past the cap.
    assert listed == dict.fromkeys(listed, ("ignored",)) | expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_objects_agree_with_pycocotools(seed, iou_type):
    assert_objects_are_official(*random_set(seed, iou_type), iou_type)


def test_objects_of_a_real_detector(shared_data):
    folder = shared_data / "coco-val2017-yolact"
    sides = (json.loads((folder / name).read_text()) for name in ("gt.json", "pred.json"))
    assert_objects_are_official(*sides, "bbox")


@pytest.mark.parametrize("seed", range(8))
def test_the_tables_agree_with_each_other(seed):
    result = cveval.explain(*random_set(seed, "bbox"), hit_iou=0.75, score_threshold=0.5)
    objects, images, curves = (
        pd.DataFrame(result.table(n)) for n in ("objects", "images", "thresholds")
    )
    kinds = Counter(objects.error_type)
    for kind in ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"):
        assert kinds[kind] == result.errors[kind]["count"]
    counts = Counter(zip(objects.image_id, objects.outcome, strict=True))
    for outcome in ("TP", "FP", "FN"):
        assert images[outcome].tolist() == [counts[image, outcome] for image in images.image_id]
    point = cveval.operating_points(result, hit_iou=0.75, score_threshold=0.5).summary
    row = curves[curves.threshold == 0.5].iloc[0]
    np.testing.assert_equal(
        row[["TP", "FP", "FN", "precision", "recall", "F1"]].tolist(),
        [point[key] for key in ("hits", "false_positives", "missed", "precision", "recall", "F1")],
    )
    assert point["hits"] == ((objects.outcome == "TP") & (objects.score >= 0.5)).sum()
    assert result.to_dict()["at_threshold"]["overall"]["missed"] == point["missed"]


def test_likely_label_errors():
    def box(place, label, score=None):
        return {
            "image_id": 1,
            "category_id": label,
            "bbox": [50 * place, 0, 20, 20],
            "score": score,
        }

    classes = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    gt = {
        "images": [{"id": 1}],
        "categories": classes,
        "annotations": [box(n, 1) for n in range(4)],
    }
    right = [box(0, 1, 0.95), box(1, 1, 0.7), box(2, 1, 0.6)]
    wrong = [box(0, 2, 0.9), box(3, 2, 0.8), box(8, 2, 0.85), box(9, 2, 0.2)]
    table = score(gt, right + wrong).table("label_errors")
    assert table["suspicion"] == ["missing label", "wrong class"]
    assert (table["x"].tolist(), table["gt_class"]) == ([400, 150], ["", "cat"])


def test_worst_images_gives_as_many_as_are_asked_for(datasets):
    result = cveval.explain(datasets / "coco" / "gt.json", [])
    assert len(result.worst_images(30)) == 30


def test_a_result_without_its_objects_says_so(datasets):
    result = score(datasets / "coco" / "gt.json", datasets / "coco" / "pred.json")
    stored = cveval.slices(result, dict.fromkeys(range(1, 41), "all"))["all"]
    np.testing.assert_equal(stored.table("images"), result.table("images"))
    for call in (lambda: stored.table("objects"), lambda: cveval.explain(stored)):
        with pytest.raises(cveval.InputError, match="has let go of them"):
            call()


def test_explain_takes_a_result(datasets):
    gt, pred = (
        datasets / "coco" / "gt.json",
        json.loads((datasets / "coco" / "pred.json").read_text()),
    )
    assert cveval.explain(score(gt, pred)).to_dict() == cveval.explain(gt, pred).to_dict()
    shifted = [one | {"category_id": one["category_id"] - 1} for one in pred]
    assert "shifted by one" in cveval.explain(score(gt, shifted)).likely_causes[0]["cause"]
    with pytest.raises(cveval.InputError, match="cannot take iou_type"):
        cveval.explain(score(gt, pred), iou_type="segm")


def test_a_shown_threshold_is_short_and_keeps_the_same_scores():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    for dropped, shown in ((0.1, "0.611 "), (0.6113, "0.61138 ")):
        pred = [box | {"score": value} for value in (0.6113870739936829, dropped)]
        assert shown in str(cveval.operating_points(score(gt, pred)))


def test_the_terminal_shows_classes_that_are_confused_with_each_other(shared_data):
    folder = shared_data / "coco-val2014-100"
    lines = str(
        cveval.explain(folder / "gt.json", folder / "pred_bbox_synthetic.json")
    ).splitlines()
    first = next(at for at, line in enumerate(lines) if line.startswith("most confused")) + 1
    assert ["(background)" in line for line in lines[first : first + 10]] == [False] * 5 + [
        True
    ] * 5
