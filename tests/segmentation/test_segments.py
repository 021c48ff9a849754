"""3D Slicer's segments are joined by name."""

import numpy as np
import pytest
import SimpleITK

from cveval import InputError, MaskEvaluator, evaluate_masks

GT, PRED = np.random.default_rng(0).integers(3, size=(2, 2, 6, 7, 8), dtype=np.uint8)
NAMES = ["background", "liver", "spleen"]
EXPECTED = evaluate_masks(GT, PRED, class_names=NAMES)


def segmentation(path, labels, order=(1, 2), has_layers=False, names=NAMES):
    """`order` is the labels as they were drawn."""
    stored = np.argsort([0, *order]).astype(np.uint8)[labels]
    if has_layers:
        stored = np.uint8(stored[..., None] == [1, 2])
    image = SimpleITK.GetImageFromArray(stored, isVector=has_layers)
    for at, label in enumerate(order if names else ()):
        place = {"Layer": at * has_layers, "LabelValue": 1 if has_layers else at + 1}
        for key, value in ({"Name": names[label], "Tags": "x" * 40_000} | place).items():
            image.SetMetaData(f"Segment{at}_{key}", str(value))
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(image, path, True)
    return path


@pytest.mark.parametrize("has_layers", [False, True])
def test_any_order_on_either_side(tmp_path, has_layers):
    paths = [
        [
            segmentation(tmp_path / side / f"{at}.seg.nrrd", volumes[at], order, has_layers)
            for at, order in enumerate(orders)
        ]
        for side, volumes, orders in (("gt", GT, [(1, 2), (2, 1)]), ("pred", PRED, [(2, 1)] * 2))
    ]
    objects = [list(map(SimpleITK.ReadImage, side)) for side in paths]
    for sides in ((tmp_path / "gt", tmp_path / "pred"), objects):
        result = evaluate_masks(*sides)
        assert (result.summary, result.per_class) == (EXPECTED.summary, EXPECTED.per_class)
    evaluator = MaskEvaluator(class_names=NAMES)
    evaluator.update(gt=paths[0], pred=paths[1])
    assert evaluator.compute().summary == EXPECTED.summary
    with pytest.raises(InputError, match="class_names"):
        MaskEvaluator().update(gt=paths[0], pred=paths[1])


def test_against_labels_without_names(tmp_path):
    gt = [segmentation(tmp_path / f"{at}.nrrd", GT[at]) for at in (0, 1)]
    pred = [segmentation(tmp_path / f"p{at}.nrrd", PRED[at], names=None) for at in (0, 1)]
    assert evaluate_masks(gt, pred).summary == EXPECTED.summary
    assert evaluate_masks(gt, pred, class_names=["a", "b", "c"]).summary == EXPECTED.summary
    segmentation(gt[1], GT[1], (2, 1))
    with pytest.raises(InputError, match="--class-names"):
        evaluate_masks(gt, pred)
    assert evaluate_masks(gt, pred, class_names=NAMES).summary == EXPECTED.summary


def test_names_that_do_not_meet(tmp_path):
    gt = segmentation(tmp_path / "a.nrrd", GT[0])
    pred = segmentation(tmp_path / "b.nrrd", GT[0], names=["", "Leber", "Milz"])
    with pytest.raises(InputError, match="--pred-label-map 1:1"):
        evaluate_masks(gt, pred)
    assert evaluate_masks(gt, pred, pred_label_map={1: 1}).summary["mIoU"] == 1
