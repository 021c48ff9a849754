import numpy as np
import pytest

from cveval import evaluate_masks
from cveval.labels.cells import count_cells, merge_cells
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
