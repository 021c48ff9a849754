"""`evaluate_detections` as its users meet it: forms of input, warnings, errors and the result."""

import copy
import gzip
import json
import math

import numpy as np
import pytest

import cveval
from cveval import InputError, InputWarning, evaluate_detections


@pytest.fixture
def sample(datasets):
    return [json.loads((datasets / "coco" / name).read_text()) for name in ("gt.json", "pred.json")]


def test_a_case_worked_by_hand():
    def thing(x, **more):
        return {"image_id": 1, "category_id": 1, "bbox": [x, 0, 10, 10]} | more

    gt = {
        "images": [{"id": 1}],
        "categories": [{"id": 1, "name": "cup"}, {"id": 2, "name": "unseen"}],
        "annotations": [thing(0), thing(50)],
    }
    # A hit, a repeat of it, a hit: precision is 1 up to a recall of a half, and then two thirds.
    result = evaluate_detections(gt, [thing(0, score=0.9), thing(0, score=0.8), thing(50, score=0)])
    assert result.summary["AP"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert result.summary["AR1"] == 0.5
    assert math.isnan(result.summary["APl"])
    assert result.precision.shape == (10, 101, 2, 4, 3)
    assert result.per_class["cup"]["gt_count"] == 2
    assert result.to_dict()["per_class"]["unseen"]["AP"] is None
    assert "0.8350" in str(result)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gzip"])
def test_every_form_of_file_scores_as_the_dicts_do(sample, tmp_path, encoding):
    sample[0]["categories"][0]["name"] = "piéton"
    untouched = copy.deepcopy(sample)
    expected = evaluate_detections(*sample).to_dict()
    assert sample == untouched
    files = tmp_path / "vérité.json", tmp_path / "pred.json.gz"
    for file, side in zip(files, sample, strict=True):
        text = json.dumps(side, ensure_ascii=False)
        file.write_bytes(
            gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
        )
    assert evaluate_detections(*files).to_dict() == expected


def test_numpy_values_and_ids_as_text_are_taken_by_value(sample):
    gt, pred = sample
    changed = [
        result
        | {"image_id": str(result["image_id"]), "bbox": np.array(result["bbox"])}
        | {"category_id": np.float32(result["category_id"])}
        for result in pred
    ]
    assert evaluate_detections(gt, changed).summary == evaluate_detections(gt, pred).summary


def test_classes_are_chosen_by_name_or_id(sample):
    whole = evaluate_detections(*sample)
    part = evaluate_detections(*sample, classes=["dog", 2])
    assert part.per_class == {name: whole.per_class[name] for name in ("car", "dog")}


def boxes_as(form):
    return lambda gt, pred: [result.update(bbox=form(*result["bbox"])) for result in pred]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (boxes_as(lambda x, y, w, h: [x, y, x + w, y + h]), "xyxy"),
        (boxes_as(lambda x, y, w, h: [x / 640, y / 480, w / 640, h / 480]), "normalised"),
        (boxes_as(lambda *box: [2 * value for value in box]), "rescaled"),
        (lambda gt, pred: pred[0].update(bbox=[5, 5, -1, 3]), "1 boxes have a negative"),
        (lambda gt, pred: pred[0].update(category_id=0), "category"),
        (lambda gt, pred: pred.__delitem__(slice(30, None)), "have no predictions"),
        (lambda gt, pred: gt["annotations"][0].update(id=0), "id 0"),
        (lambda gt, pred: gt["annotations"][0].update(id=2), "ids 2 are repeated"),
        (
            lambda gt, pred: gt["annotations"][0].update(image_id=999),
            "1 annotations are not scored",
        ),
        (lambda gt, pred: gt["images"].append(gt["images"][0]), "repeats the ids 1"),
        (lambda gt, pred: gt["annotations"].clear(), "no objects"),
    ],
)
def test_suspicious_input_is_scored_with_a_warning(sample, spoil, message):
    spoil(*sample)
    with pytest.warns(InputWarning, match=message) as caught:
        result = evaluate_detections(*sample)
    assert list(result.warnings) == [str(warning.message) for warning in caught]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, "4 finite numbers"),
        ({"bbox": [1, 2, 3, math.inf]}, "4 finite numbers"),
        ({"bbox": [1, 2, 3, 1e200]}, "at most 1e\\+15"),
        ({"bbox": None, "segmentation": None}, "no segmentation"),
        ({"score": "high"}, "score is 'high'"),
        ({"score": None}, 'no "score"'),
        ({"category_id": 1.5}, "whole number"),
    ],
)
def test_a_broken_entry_is_named(sample, tmp_path, change, message):
    sample[1][7] |= change
    (tmp_path / "pred.json").write_text(json.dumps(sample[1]))
    with pytest.raises(InputError, match=rf"pred.json, entry 7 .*{message}"):
        evaluate_detections(sample[0], tmp_path / "pred.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b'[{"image_id": 1, "sco', "line 1, column 18: the JSON ends early"),
        (b"[{'image_id': 1}]", "line 1, column 3: not valid JSON"),
        (b"[" * 100_000, "nested"),
        (b"[[1, 2, 3]]", "entry 0: .* is not an object"),
        (gzip.compress(b"[]" * 999)[:-9], "damaged gzip"),
        (gzip.compress(b" " * 70_000_000), "CVEVAL_MAX_EXPANSION"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(sample, tmp_path, content, message):
    (tmp_path / "pred.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"pred.json.*{message}"):
        evaluate_detections(sample[0], tmp_path / "pred.json")


def test_swapped_arguments_are_noticed(sample):
    with pytest.raises(InputError, match="ground truth first"):
        evaluate_detections(*reversed(sample))


@pytest.mark.parametrize(
    "options",
    [
        {"iou_type": "box"},
        {"protocol": "voc"},
        {"iou_thresholds": [50]},
        {"max_dets": [0]},
        {"max_dets": [1.5]},
        {"area_ranges": [(0, 1)]},
        {"classes": ["cat"]},
        {"image_ids": []},
        {"sigmas": [0.1]},
    ],
)
def test_a_bad_option_is_named(sample, options):
    with pytest.raises(InputError, match=next(iter(options))):
        cveval.evaluate_detections(*sample, **options)
