import math
import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from cveval import InputError, InputWarning, dice, evaluate_masks, mask_iou
from cveval.labels.cells import count_cells
from cveval.labels.decode import resize_nearest
from cveval.labels.settings import mask_settings
from cveval.segmentation.semantic import counts as tally
from tests.reference.confusion import label_pairs


@pytest.mark.parametrize("size", [0, 1, 64, 65, 66, 129, 20_000])
@pytest.mark.parametrize("run", [1, 50])
@pytest.mark.parametrize(("dtype", "top"), [("u1", 256), ("u2", 2**16), ("i8", 2**62), ("i1", 3)])
def test_cells_equal_twin(size, run, dtype, top):
    rng = np.random.default_rng(size)
    gt, pred = (rng.integers(top, size=size).repeat(n)[:size].astype(dtype) for n in (run, run + 1))
    cells = count_cells(gt, pred).tolist()
    assert sorted(((g, p), n) for g, p, n in cells) == sorted(label_pairs(gt, pred).items())


@pytest.mark.parametrize("threads", [1, 3])
def test_equals_scikit_learn(monkeypatch, threads):
    monkeypatch.setattr(tally, "_BATCH_CELLS", 30)
    rng = np.random.default_rng(1)
    gt, pred = rng.choice([0, 1, 2, 4, 255], (12, 2, 5)), rng.choice([0, 1, 4, 5], (12, 2, 5))
    before = gt.copy()
    result = evaluate_masks(gt, pred, threads=threads)
    assert np.array_equal(gt, before)
    pixels, present = (gt[gt != 255], pred[gt != 255]), ["0", "1", "2", "4", "5"]
    assert np.array_equal(
        result.confusion_matrix, metrics.confusion_matrix(*pixels, labels=range(6))
    )
    scores = metrics.precision_recall_fscore_support(*pixels, zero_division=0)
    negatives = metrics.multilabel_confusion_matrix(*pixels)[:, 0]
    expected = dict(zip(("precision", "recall", "Dice", "gt_pixels"), scores, strict=True))
    expected["IoU"] = metrics.jaccard_score(*pixels, average=None)
    expected["specificity"] = negatives[:, 0] / negatives.sum(1)
    expected["recall"][scores[3] == 0] = np.nan
    for key, values in expected.items():
        np.testing.assert_allclose([result.per_class[c][key] for c in present], values, rtol=1e-15)
    assert math.isnan(result.per_class["3"]["IoU"])
    each = [
        metrics.jaccard_score(g[g != 255], p[g != 255], average="macro")
        for g, p in zip(gt, pred, strict=True)
    ]
    assert result.image_scores["mIoU"] == pytest.approx(each)
    assert result.image_mean["image_mIoU"] == pytest.approx(np.mean(each))
    assert result.worst_images(1) == [(str(np.argmin(each)), pytest.approx(min(each)))]


def test_empty_masks_in_per_image_figures():
    gt, pred = [[[1, 1]], [[0, 0]], [[0, 0]]], [[[1, 1]], [[0, 0]], [[0, 1]]]
    assert evaluate_masks(gt, pred).per_class["1"]["image_Dice"] == 1 / 2
    scored = evaluate_masks(gt, pred, empty_score=1).per_class["1"]
    assert (scored["image_Dice"], scored["Dice"]) == (2 / 3, 4 / 5)


@pytest.mark.parametrize(
    ("gt", "pred", "options", "cells"),
    [
        ([0, 255], [0, 1], {}, [[0, 0, 1], [1, 1, 1]]),
        ([0, 1], [0, 255], {"num_classes": 2}, [[0, 0, 1], [1, 1, 1]]),
        ([0, 255], [0, 2], {"num_classes": 3}, [[0, 0, 1]]),
        ([-100, 1], [0, 1], {"ignore_index": -100}, [[1, 1, 1]]),
        ([0, 2, 255], [0, 1, 1], {"reduce_zero_label": True}, [[1, 1, 1]]),
        ([7, 9, 1], [0, 0, 1], {"label_map": {7: 0, 9: 255}}, [[0, 0, 1], [1, 1, 1]]),
        ([1, 1], [5, 1], {"pred_label_map": {5: 1}}, [[1, 1, 2]]),
        ([127, 255], [128.0, 200], {"threshold": 127}, [[0, 1, 1], [1, 1, 1]]),
        ([0, 7, 26], [5, 0, 13], {"preset": "cityscapes"}, [[0, 0, 1], [13, 13, 1]]),
        ([26, 7, 21], [7, 7, 21], {"preset": "cityscapes"}, [[0, 0, 1], [8, 8, 1], [13, 0, 1]]),
        ([21, 26], [21, 4], {"preset": "cityscapes"}, [[8, 8, 1], [13, 255, 1]]),
        ([255, 0, 13], [5, 0, 13], {"preset": "cityscapes"}, [[0, 0, 1], [13, 13, 1]]),
        ([0, 2, 150], [1, 1, 149], {"preset": "ade20k"}, [[1, 1, 1], [149, 149, 1]]),
        ([2, 5], [2, 4], {"preset": "ade20k", "pred_label_map": {0: 0}}, [[1, 2, 1], [4, 4, 1]]),
        ([[0, 0, 1, 1]], [[0, 1]], {"resize": True}, [[0, 0, 2], [1, 1, 2]]),
    ],
)
def test_numbering(gt, pred, options, cells):
    assert evaluate_masks(gt, pred, **options).confusion.tolist() == cells


def test_255_is_decided_by_the_whole_set(monkeypatch):
    monkeypatch.setattr(tally, "_BATCH_CELLS", 1)
    gt, pred = [[[0, 255]], [[0, 255]], [[2, 255]]], [[[0, 1]], [[0, 0]], [[2, 0]]]
    for order in (slice(None), slice(None, None, -1)):
        assert evaluate_masks(gt[order], pred[order]).confusion.tolist() == [[0, 0, 2], [2, 2, 1]]


def test_sparse_labels_make_a_small_matrix():
    result = evaluate_masks([0, 65535, 2**40], [0, 65535, 0])
    assert result.labels.tolist() == [0, 65535, 2**40]
    assert result.confusion_matrix.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("gt", "pred", "options", "words"),
    [
        ([0, 1, 2], [0, 255, 2], {}, "predicted as 255"),
        ([0, 254, 255], [0, 254, 0], {"ignore_index": 255}, "--threshold"),
        ([[[0, 1]], [[0, 255]]], [[[0, 1]], [[0, 1]]], {}, "foreground of some"),
        ([0, 1], [0, 200], {"threshold": 127}, "No ground truth value"),
        ([1, 2, 3], [0, 1, 2], {}, "reduce_zero_label"),
        ([0, 38], [0, 1], {}, "none in common"),
        ([255], [0], {"num_classes": 3}, "No pixel"),
        (np.zeros((0, 4), int), np.zeros((0, 4), int), {}, "No pixel"),
    ],
)
def test_warnings(gt, pred, options, words):
    with pytest.warns(InputWarning) as issued:
        result = evaluate_masks(gt, pred, **options)
    assert [str(warning.message) for warning in issued] == result.to_dict()["warnings"]
    assert words in result.warnings[0]
    assert "mIoU" in str(result)


@pytest.mark.parametrize(
    ("gt", "pred", "preset", "words"),
    [
        ([0, 255, 0], [0, 1, 2], None, "only 0 and 255"),
        ([0, 7, 8], [7, 7, 8], "cityscapes", "label ids or train ids"),
        ([0, 7, 13, 19], [0, 7, 13, 13], "cityscapes", "but for its value 19"),
        ([7, 26, 24], [0, 13, 19], "cityscapes", "--pred-label-map"),
        ([1, 5, 9], [1, 4, 9], "ade20k", '"from 0" too, with 1'),
        ([1, 5, 9], [0, 4, 150], "ade20k", "but for its value 150"),
    ],
)
def test_a_numbering_that_is_open_is_refused(gt, pred, preset, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks(gt, pred, preset=preset)


@pytest.mark.parametrize(
    ("gt", "pred", "options", "words"),
    [
        ([0, 1], [0, 3], {"num_classes": 3}, "prediction 0: it holds the label 3"),
        ([0, -1], [0, 0], {}, "ground truth 0.*negative"),
        ([0, 1], [0, 0.5], {}, "threshold"),
        ([0, 1], [0, math.nan], {"threshold": 0.5}, "NaN"),
        (np.zeros((2, 5, 5)), np.zeros((2, 3, 5, 5), int), {}, "argmax"),
        ([0, 1], [0], {}, "resize"),
        ([], [], {}, "0 ground-truth images"),
        (None, [0], {}, "numbers"),
        ([0], [0], {"num_classes": 0}, "num_classes"),
        ([0], [0], {"num_classes": 3, "class_names": ["a", "b"]}, "2 names"),
        ([0], [0], {"threshold": 1, "preset": "voc"}, "cannot go with"),
        ([0], [0], {"reduce_zero_label": True, "ignore_index": 0}, "ignore_index"),
    ],
)
def test_refusals(gt, pred, options, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks(gt, pred, **options)


def test_tensors():
    torch = pytest.importorskip("torch")
    gt = torch.eye(5, dtype=torch.long).repeat(2, 1, 1)
    soft = gt[:, None].bfloat16().requires_grad_()
    assert evaluate_masks(gt, soft, threshold=0.5).confusion.tolist() == [[0, 0, 40], [1, 1, 10]]


def test_resize_equals_pillow():
    labels = np.random.default_rng(0).integers(9, size=(7, 11), dtype=np.uint8)
    expected = Image.fromarray(labels).resize((5, 21), Image.Resampling.NEAREST)
    assert np.array_equal(resize_nearest(labels, (21, 5)), expected)


def test_settings_travel_between_processes():
    settings = mask_settings(preset="voc", label_map={3: 1})
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_binary_overlap():
    a, b = np.random.default_rng(0).random((2, 3, 9, 9)) < 0.4
    assert mask_iou(a, b * 255) == metrics.jaccard_score(a.ravel(), b.ravel())
    assert dice(a, b * 0.8, threshold=0.5) == metrics.f1_score(a.ravel(), b.ravel())
    assert math.isnan(dice([0], [0])) and mask_iou([0], [0], empty_score=1) == 1
    for bad in ([0.2, 0.9], [1, 2], [1]):
        with pytest.raises(InputError):
            dice([0, 1], bad)
