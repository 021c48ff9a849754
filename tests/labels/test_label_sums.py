import numpy as np
import pytest

from cveval import evaluate_masks
from cveval.labels.cells import count_cells, distinct, merge_cells
from tests.reference.confusion import label_pairs


@pytest.mark.parametrize(("low", "high"), [(0, 256), (0, 257), (-1, 100)])
def test_merged_cells_are_the_sorted_cells_of_all_pixels(low, high):
    gt, pred = np.random.default_rng(0).integers(low, high, size=(2, 3, 2000))
    merged = merge_cells([count_cells(*sides) for sides in zip(gt, pred, strict=True)])
    assert merged.tolist() == sorted([*pair, n] for pair, n in label_pairs(gt, pred).items())


@pytest.mark.filterwarnings("ignore::cveval.InputWarning")
@pytest.mark.parametrize("void", [None, 0, 64, 999])
def test_the_rows_of_each_image_over_several_flushes(void):
    gt, pred = np.random.default_rng(1).integers(200, size=(2, 9, 60, 70))
    gt[4] = void or 0
    expected = []
    for image, (truth, guess) in enumerate(zip(gt, pred, strict=True)):
        truth, guess = truth[truth != void], guess[truth != void]
        for label in sorted({*truth.tolist(), *guess.tolist()} - {void}):
            masks = (truth == label) & (guess == label), truth == label, guess == label
            expected.append([image, label, *map(np.count_nonzero, masks)])
    result = evaluate_masks(gt, pred, num_classes=200, ignore_index=void)
    assert result.image_counts.tolist() == expected


@pytest.mark.parametrize("values", [[], [[7, 3], [3, 7]], [5, -(2**62), 2**40, 5]])
def test_distinct_values_are_those_of_numpy(values):
    values = np.array(values, np.int64)
    assert distinct(values).tolist() == np.unique(values).tolist()


def test_labels_of_one_byte_and_wider_ones_are_pooled_together():
    gt, pred = np.random.default_rng(2).integers(200, size=(2, 9, 50, 60))
    pred[4, 0, :9] = gt[7, 1, :5] = 300
    result = evaluate_masks(list(gt), list(pred), num_classes=301, ignore_index=None)
    expected = np.bincount(301 * gt.ravel() + pred.ravel(), minlength=301**2)
    assert result.confusion_matrix.ravel().tolist() == expected.tolist()
    assert result.image_counts.dtype == np.int64
