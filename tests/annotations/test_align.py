"""Joining two COCO sides whose ids alone would give a wrong score."""

import json

import pytest

from cveval import InputError, InputWarning, evaluate_detections


def dataset(files=("x.jpg", "y.jpg"), names=("cat", "dog"), order=(1, 2)):
    """The first class is in the first image, at a place of its own, and so is the second."""
    return {
        "images": [{"id": at, "file_name": name} for at, name in zip(order, files, strict=True)],
        "categories": [{"id": at, "name": name} for at, name in zip(order, names, strict=True)],
        "annotations": [
            {"image_id": at, "category_id": at, "bbox": [50 * place, 0, 40, 40], "score": 0.5}
            for place, at in enumerate(order)
        ],
    }


def results(*image_ids):
    rows = zip(dataset()["annotations"], image_ids, strict=True)
    return [row | {"image_id": image_id} for row, image_id in rows]


def is_perfect(gt, pred, **options):
    return evaluate_detections(gt, pred, **options).summary["AP"] == pytest.approx(1)


@pytest.mark.parametrize("order", [(2, 1), (0, 1), (7, 8)])
def test_names_win_over_other_ids(order):
    with pytest.warns(InputWarning, match="joined by name"):
        assert is_perfect(dataset(), dataset(order=order))


@pytest.mark.parametrize("other", [{"names": ("cat", "hound")}, {"files": ("p.jpg", "q.jpg")}])
def test_renamed_entries_are_joined_by_id_with_a_warning(other):
    with pytest.warns(InputWarning, match="another name in the ground truth.*joined by id"):
        assert is_perfect(dataset(), dataset(**other))


def test_other_spellings_of_the_same_names_are_no_contradiction():
    assert is_perfect(dataset(), dataset(files=("C:\\val\\x.png", "val/y"), names=("Cat", "DOG")))


def test_an_unknown_file_under_a_known_id_is_refused():
    with pytest.raises(InputError, match=r"does not list: 'z\.jpg'"):
        evaluate_detections(dataset(), dataset(files=("x.jpg", "z.jpg")))


@pytest.mark.parametrize(
    ("files", "stems"),
    [
        (("val/x.1.jpg", "val/y.jpg"), ("x.1", "y")),
        (("000002.jpg", "000042.jpg"), (2, 42)),
        (("000002.jpg", "y.jpg"), (2, "y")),
    ],
)
def test_ultralytics_stems(files, stems):
    assert is_perfect(dataset(files), results(*stems))


def test_numbers_that_are_both_ids_and_stems(tmp_path):
    gt, path = dataset(("2.jpg", "1.jpg")), tmp_path / "predictions.json"
    path.write_text(json.dumps(results(2, 1)))
    with pytest.warns(InputWarning, match="--pred-format"):
        assert not is_perfect(gt, path)
    assert is_perfect(gt, path, pred_format="yolo")


def test_a_stem_must_fit_one_image_and_an_image_one_stem():
    gt = dataset(("a/x.jpg", "b/x.jpg"))
    assert is_perfect(gt, results("a/x", "data/b/x.jpg"))
    with pytest.raises(InputError, match="could be any of"):
        evaluate_detections(gt, results("x", "x"))
    with pytest.raises(InputError, match="both fit"):
        evaluate_detections(dataset(), results("train/x", "val/x"))


def test_pred_names_renumber_coco_results():
    shifted = [row | {"category_id": 2 - row["category_id"]} for row in results(1, 2)]
    assert is_perfect(dataset(), shifted, pred_names=["dog", "cat"])


def test_an_image_set_drops_predictions_for_unknown_images():
    assert is_perfect(dataset(), results(1, 99), image_set=["x"])
