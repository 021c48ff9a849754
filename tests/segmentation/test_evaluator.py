import copy

import numpy as np
import pytest

import cveval
from cveval import InputError, InputWarning, MaskEvaluator
from tests.streams import assert_same, label_images, quietly


def test_without_ids_images_are_listed_as_they_came():
    gt, pred = label_images(0)
    evaluator = MaskEvaluator(num_classes=5)
    evaluator.update(pred[0], gt[0])
    evaluator.update(pred[:0], gt[:0])
    evaluator.update(list(pred[1:3]), list(gt[1:3]))
    evaluator.update(pred[3:].astype(np.int64), gt[3:].astype(np.int64))
    assert_same(evaluator.compute(), cveval.evaluate_masks(gt, pred, num_classes=5))


def test_files(datasets):
    gt, pred = (sorted((datasets / "masks" / side).iterdir()) for side in ("gt", "pred"))
    evaluator = MaskEvaluator()
    for start in (0, 4):
        evaluator.update(pred[start : start + 4], gt[start : start + 4])
    expected = cveval.evaluate_masks(gt[0].parent, pred[0].parent)
    assert_same(evaluator.compute(), expected)
    assert evaluator.compute().images == expected.images


@pytest.mark.parametrize(
    ("spoil", "ids", "message"),
    [
        (lambda pred: pred + 9, ["a", "b"], "prediction a: it holds the label"),
        (lambda pred: [pred[0], pred[1, 1:]], None, "has shape"),
        (lambda pred: pred + 0.5, None, "not a whole number"),
        (lambda pred: np.stack([pred] * 5, 1), None, "argmax"),
        (lambda pred: pred, [1], "1 image_ids for 2 images"),
        (lambda pred: pred, [1, None], r"image_ids\[1\]"),
    ],
)
def test_a_failed_update_says_why_and_changes_nothing(spoil, ids, message):
    gt, pred = label_images(1, count=2)
    evaluator = MaskEvaluator(num_classes=5)
    evaluator.update(pred, gt)
    before = copy.copy(evaluator)
    with pytest.raises(InputError, match=message):
        evaluator.update(spoil(pred), gt, image_ids=ids)
    assert_same(evaluator.compute(), before.compute())


def test_repeated_ids():
    gt, pred = label_images(2, count=2)
    forth, back, clash = (MaskEvaluator(num_classes=5) for _ in range(3))
    forth.update(pred, gt[[0, 0]], image_ids=[7, 7])
    back.update(pred[::-1], gt[[0, 0]], image_ids=np.array([7, 7]))
    with pytest.warns(InputWarning, match="more than once"):
        assert_same(forth.compute(), back.compute())
    clash.update(pred, gt, image_ids=[7, 7])
    with pytest.raises(InputError, match="more than one image"):
        clash.compute()


def test_merging_other_settings_is_refused():
    with pytest.raises(InputError, match="num_classes is 3 in one and 4 in another"):
        MaskEvaluator(num_classes=3).merge(MaskEvaluator(num_classes=4))
    with pytest.raises(InputError, match="tolerance"):
        MaskEvaluator(surface=True).merge(MaskEvaluator(surface=True, tolerance=2))


@pytest.mark.parametrize(
    "options", [{}, {"num_classes": 5}, {"surface": True}, {"instances": True}]
)
def test_after_reset_nothing_is_defined(options):
    evaluator = MaskEvaluator(**options)
    evaluator.update(*label_images(3)[::-1])
    keys = list(quietly(evaluator.compute).summary)
    evaluator.reset()
    with pytest.warns(InputWarning):
        result = copy.copy(evaluator).compute()
    assert list(result.summary) == keys and np.isnan(list(result.summary.values())).all()
    assert not result.per_image and str(result)
