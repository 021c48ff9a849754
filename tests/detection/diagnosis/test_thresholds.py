"""Operating points against a search of every threshold."""

import math
from fractions import Fraction

import numpy as np
import pytest

import cveval
from tests.coco_sets import official, random_set, score
from tests.reference.analysis import cuts

TARGETS = [
    {},
    {"target_precision": 0.25},
    {"target_precision": 1},
    {"target_recall": 0.5},
    {"target_false_positives": 1.5},
    {"target_false_positives": 0},
]


def search(cells, lane, images, target):
    """The best (threshold, hits, false positives), from pycocotools' own matches."""
    counted = [~cell["dtIgnore"][lane].astype(bool) for cell in cells]
    pairs = list(zip(cells, counted, strict=True))
    scores = np.concatenate([[], *(np.array(cell["dtScores"])[kept] for cell, kept in pairs)])
    hit = np.concatenate([[], *(cell["dtMatches"][lane][kept] for cell, kept in pairs)]) > 0
    truths = sum(int((cell["gtIgnore"] == 0).sum()) for cell in cells)

    def merit(cut):
        _, hits, false = cut
        precision, recall = Fraction(hits, hits + false), Fraction(hits, truths or 1)
        if "target_precision" in target:
            return recall * (precision >= target["target_precision"])
        if "target_recall" in target:
            return precision * (recall >= target["target_recall"])
        if "target_false_positives" in target:
            return recall * (false <= target["target_false_positives"] * images)
        return Fraction(2 * hits, hits + false + truths)

    return max(filter(merit, cuts(scores, hit)), key=merit, default=(math.nan,) * 3)


@pytest.mark.parametrize("seed", range(25))
def test_against_every_threshold(seed):
    gt, pred = random_set(seed)
    result, theirs = score(gt, pred), official(gt, pred)
    cells = [cell for cell in theirs.evalImgs if cell and cell["aRng"] == [0, 1e10]]
    groups = [[c for c in cells if c["category_id"] == n] for n in theirs.params.catIds]
    for target in TARGETS:
        for lane, hit_iou in [(0, None), (5, 0.75)]:
            points = cveval.operating_points(result, hit_iou=hit_iou, **target)
            rows = [points.summary, *points.per_class.values()]
            for row, group in zip(rows, [cells, *groups], strict=True):
                found = row["threshold"], row["hits"], row["false_positives"]
                np.testing.assert_equal(found, search(group, lane, len(gt["images"]), target))


def test_tied_scores_stay_together_and_the_threshold_is_rounded_down():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    gt = {"images": [{"id": 1}, {"id": 2}], "categories": [{"id": 1}], "annotations": [box]}
    result = score(gt, [box | {"score": 0.12345678}] * 2)
    points = cveval.operating_points(result)
    assert list(points.summary.values()) == [0.12345678, 0.5, 1, 2 / 3, 0.5, 1, 1, 0]
    assert "0.123 " in str(points)
    assert math.isnan(cveval.operating_points(result, target_precision=0.6).summary["threshold"])


def test_explain_gives_the_same(datasets):
    files = datasets / "coco" / "gt.json", datasets / "coco" / "pred.json"
    explanation = cveval.explain(*files, target_recall=0.5)
    points = cveval.operating_points(score(*files), target_recall=0.5)
    assert explanation.operating_points.to_dict() == points.to_dict()
    assert explanation.confusion_matrix.trace() == points.summary["hits"]


def test_refusals():
    result = score(*random_set(0))
    with pytest.raises(cveval.InputError, match="one target"):
        cveval.operating_points(result, target_precision=0.5, target_recall=0.5)
    with pytest.raises(cveval.InputError, match="among iou_thresholds"):
        cveval.operating_points(result, hit_iou=0.33)
    with pytest.raises(cveval.InputError, match="detections"):
        cveval.operating_points(cveval.evaluate_masks([[0, 1]], [[0, 1]]))
