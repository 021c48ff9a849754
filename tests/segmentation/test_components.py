"""Connected components, lesion-wise Dice and the aggregated Jaccard index."""

import numpy as np
import pytest
from scipy import ndimage

from cveval import InputWarning, evaluate_masks
from cveval.segmentation.instances.components import connected_components
from tests.reference import components as twin


@pytest.mark.parametrize("shape", [(0, 3), (9,), (1, 1), (13, 17), (5, 6, 7), (4, 1, 9)])
@pytest.mark.parametrize("connectivity", [1, 2, 3])
@pytest.mark.parametrize("share", [0, 0.15, 0.4, 0.6, 1])
def test_components_equal_scipy_and_twin(shape, connectivity, share):
    mask = np.asfortranarray(np.random.default_rng(0).random(shape) < share)
    structure = ndimage.generate_binary_structure(mask.ndim, connectivity)
    found = connected_components(mask, connectivity)
    assert np.array_equal(found, ndimage.label(mask, structure)[0])
    assert np.array_equal(found, twin.connected_components(mask, connectivity))


@pytest.mark.parametrize("connectivity", [None, 1])
def test_components_equal_labelling_first(connectivity):
    rng = np.random.default_rng(1)
    gt = rng.random((3, 9, 20, 20)) < 0.06
    pred = gt ^ (rng.random(gt.shape) < 0.02)
    structure = ndimage.generate_binary_structure(3, connectivity or 3)
    labelled = ([ndimage.label(mask, structure)[0] for mask in side] for side in (gt, pred))
    expected = evaluate_masks(*labelled, instances=True).summary
    options = {"instances": True, "components": True, "connectivity": connectivity}
    assert expected.items() <= evaluate_masks(gt * 255, pred, **options).summary.items()
    assert (
        expected.items() <= evaluate_masks(gt, pred * 0.8, threshold=0.5, **options).summary.items()
    )


def test_lesion_dice_by_hand():
    gt, pred = [[1, 2, 1, 0, 1, 0, 0, 0, 9, 9]], [[1, 1, 0, 0, 0, 0, 1, 0, 1, 1]]
    result = evaluate_masks(gt, pred, instances=True, components=True, ignore_index=9)
    assert [result.per_threshold[0.5][key] for key in ("TP", "FP", "FN")] == [1, 1, 1]
    assert result.summary["lesion_Dice"] == 0.8 / 3


def aggregated_jaccard(gt, pred):
    shared, union, unused = 0, 0, set(np.unique(pred)) - {0}
    others = [(number, pred == number) for number in sorted(unused)]
    for own in (gt == number for number in np.unique(gt) if number):
        number, best = max(others, key=lambda o: (o[1] & own).sum() / ((o[1] | own).sum() + 1e-6))
        if not (best & own).any():
            number, best = 0, np.zeros_like(own)
        shared, union = shared + (best & own).sum(), union + (best | own).sum()
        unused.discard(number)
    return shared / (union + np.isin(pred, list(unused)).sum())


def test_aji_is_a_mean_over_images():
    gt, pred = np.random.default_rng(2).integers(14, size=(2, 20, 4, 5)).clip(4) - 4
    each = list(map(aggregated_jaccard, gt, pred))
    result = evaluate_masks(gt, pred, instances=True)
    assert [row["AJI"] for row in result.per_image.values()] == each
    assert result.summary["AJI"] == np.mean(each)


def test_objects_that_are_scored_as_classes_draw_a_hint(datasets):
    with pytest.warns(InputWarning, match="--instances"):
        evaluate_masks(datasets / "cells/gt", datasets / "cells/pred")
