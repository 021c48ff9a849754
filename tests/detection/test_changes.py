"""The table of changes, and thresholds that were chosen on another set."""

import numpy as np
import pytest

import cveval
from tests.coco_sets import random_set, score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def box(image, x, score=None, category=1):
    entry = {"image_id": image, "category_id": category, "bbox": [x, 0, 10, 10]}
    return entry if score is None else entry | {"score": score}


def data_set(objects):
    classes = [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}]
    return {"images": [{"id": 1}, {"id": 2}], "categories": classes, "annotations": objects}


def test_each_model_is_judged_at_its_own_threshold():
    objects = [box(1, 0), box(1, 20), box(1, 40), box(2, 0), box(2, 20)]
    a = [box(1, 0, 0.9), box(1, 20, 0.8), box(2, 0, 0.7), box(1, 100, 0.95), box(2, 100, 0.85)]
    # All of B's scores are lower. It finds the object at 20 only below five false positives.
    b = [box(1, 0, 0.4), box(1, 40, 0.3), box(2, 0, 0.2), box(1, 101, 0.5), box(2, 200, 0.45)]
    b += [box(2, 300 + 20 * n, 0.1) for n in range(5)] + [box(1, 20, 0.05)]
    results = score(data_set(objects), a), score(data_set(objects[::-1]), b)
    table = cveval.compare(*results, resamples=40).table("changes")
    rows = zip(*(table[key] for key in ("change", "image", "x", "score_a", "score_b")), strict=True)
    np.testing.assert_equal(
        list(rows),
        [
            ("broken", "1", 20, 0.8, 0.05),
            ("new FP", "2", 200, np.nan, 0.45),
            ("fixed", "1", 40, np.nan, 0.3),
            ("removed FP", "2", 100, 0.85, np.nan),
        ],
    )
    assert (table["threshold_a"][0], table["threshold_b"][0]) == (0.7, 0.2)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("seed", range(3))
def test_the_changes_account_for_the_operating_points(seed, iou_type):
    gt, pred = random_set(seed, iou_type)
    results = [score(gt, some, iou_type=iou_type) for some in (pred[::2], pred[1:])]
    count = cveval.compare(*results, resamples=40).table("changes")["change"].count
    a, b = (cveval.operating_points(result).summary for result in results)
    if not np.isnan([a["hits"], b["hits"]]).any():
        assert count("fixed") - count("broken") == b["hits"] - a["hits"]
        assert count("new FP") - count("removed FP") == b["false_positives"] - a["false_positives"]


def test_thresholds_of_a_validation_set_apply_to_a_test_set(tmp_path):
    validation = cveval.explain(data_set([box(1, 0)]), [box(1, 0, 0.6), box(2, 0, 0.5)])
    test = data_set([box(1, 0), box(2, 0), box(2, 0, category=2)])
    result = score(test, [box(1, 0, 0.6), box(2, 0, 0.55), box(2, 0, 0.7, 2), box(1, 0, 0.1, 2)])
    validation.save(tmp_path / "a.npz")
    for given in validation, validation.operating_points, tmp_path / "a.npz":
        points = cveval.operating_points(result, thresholds=given)
        assert (points.per_class["dog"]["recall"], points.summary["hits"]) == (0.5, 2)
        assert (points.per_class["cat"]["threshold"], points.per_class["cat"]["F1"]) == (0.6, 1)
    with pytest.raises(cveval.InputError, match="no thresholds"):
        cveval.operating_points(result, thresholds=result)


def test_on_their_own_set_they_give_the_same_points(cli, datasets, tmp_path):
    files = datasets / "coco/gt.json", datasets / "coco/pred.json"
    assert cli("explain", *files, "--target-recall", 0.5, "--json", tmp_path / "a.json").status == 0
    applied = cli("explain", *files, "--thresholds", tmp_path / "a.json", "--json", "-").json
    chosen = cveval.load_result(tmp_path / "a.json").to_dict()["operating_points"]
    assert applied["at_threshold"] == chosen != applied["operating_points"]
