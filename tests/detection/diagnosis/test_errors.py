"""Error types, the confusion matrix and the worst images."""

import json

import numpy as np
import pytest

import cveval
from cveval.geometry.base import one_cell
from cveval.geometry.candidates import reaching
from cveval.kernels.nearest import Nearest, find_nearest
from tests.coco_sets import random_set, score
from tests.reference import analysis as reference

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


@pytest.fixture(scope="module")
def one_of_each():
    def thing(label, x, y=0, **rest):
        return {"image_id": 1, "category_id": label, "bbox": [x, y, 10, 10], **rest}

    truths = [thing(1, x) for x in (0, 100, 200, 300)] + [thing(2, 400)]
    gt = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [*truths, thing(1, 600, iscrowd=1)],
    }
    pred = [
        thing(1, 500, score=0.95),  # Bkg
        thing(1, 0, score=0.9),
        thing(1, 1, score=0.8),  # Dupe
        thing(1, 105, score=0.7),  # Loc
        thing(2, 200, score=0.6),  # Cls
        thing(2, 305, score=0.5),  # Both
        thing(2, 400, score=0.4),
        thing(1, 600, score=0.3),  # On the crowd.
    ]
    return cveval.explain(gt, pred, score_threshold=0, protocol="voc12")


def test_each_type_by_hand(one_of_each):
    counts = {name: error["count"] for name, error in one_of_each.errors.items()}
    assert list(counts.values()) == [1, 1, 1, 1, 1, 1, 5, 3]
    # Cats: one hit in second place, of four. Dogs: one hit in third place, of one.
    base = (1 / 8 + 1 / 3) / 2
    assert one_of_each.base_ap == pytest.approx(base)
    fixed = {
        "Cls": ((1 / 2 + 2 / 5) / 4, 1 / 2),
        "Loc": (1 / 4, 1 / 3),
        "Both": (1 / 8, 1 / 2),
        "Dupe": (1 / 8, 1 / 3),
        "Bkg": (1 / 4, 1 / 3),
        "Miss": (1 / 6, 1 / 3),
        "FalsePos": (1 / 4, 1),
        "FalseNeg": (1 / 2, 1 / 3),
    }
    for name, aps in fixed.items():
        assert one_of_each.errors[name]["cost"] == pytest.approx(np.mean(aps) - base), name


def test_confusions_and_worst_images_by_hand(one_of_each):
    assert one_of_each.confusion_matrix.tolist() == [[1, 1, 2], [0, 1, 0], [3, 1, 0]]
    assert one_of_each.worst_images() == [
        {"image_id": 1, "name": "a.jpg", "hits": 2, "false_positives": 5, "missed": 3}
    ]


@pytest.mark.parametrize(
    ("folder", "name", "iou_type"),
    [
        ("coco-val2014-100", "pred_bbox_synthetic.json", "bbox"),
        ("coco-val2014-100", "pred_segm_synthetic.json", "segm"),
        ("coco-val2017-yolact", "pred.json", "bbox"),
    ],
)
@pytest.mark.parametrize("hit_iou", [0.5, 0.75])
@pytest.mark.parametrize("in_order", [True, False])
def test_agrees_with_tidecv(shared_data, tmp_path, folder, name, iou_type, hit_iou, in_order):
    from tidecv import TIDE, datasets

    gt, pred = shared_data / folder / "gt.json", shared_data / folder / name
    # tidecv ranks equal scores by the order of the images in the file, and COCO by their ids.
    tolerance = 1e-12 if in_order else 2e-4
    if in_order:
        dataset, gt = json.loads(gt.read_text()), tmp_path / "gt.json"
        dataset["images"].sort(key=lambda image: image["id"])
        gt.write_text(json.dumps(dataset))
    ours = cveval.explain(gt, pred, iou_type=iou_type, hit_iou=hit_iou, error_convention="tidecv")
    run = TIDE(pos_threshold=hit_iou).evaluate(
        datasets.COCO(str(gt)),
        datasets.COCOResult(str(pred)),
        mode=TIDE.BOX if iou_type == "bbox" else TIDE.MASK,
    )
    assert ours.base_ap == pytest.approx(run.ap / 100, abs=tolerance)
    for kind, cost in (run.fix_main_errors() | run.fix_special_errors()).items():
        assert ours.errors[kind.short_name]["cost"] == pytest.approx(cost / 100, abs=tolerance), (
            kind
        )
    for kind, errors in run.error_dict.items():
        assert ours.errors[kind.short_name]["count"] == len(errors), kind


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"protocol": "voc07"},
        {"class_agnostic": True},
        {"iou_type": "segm"},
        {"iou_type": "keypoints"},
    ],
    ids=str,
)
def test_the_parts_add_up(seed, options):
    gt, pred = random_set(seed, options.get("iou_type", "bbox"))
    explanation = cveval.explain(gt, pred, score_threshold=0, **options)
    json.dumps(explanation.to_dict(), allow_nan=False)
    plain = score(gt, pred, iou_thresholds=0.5, **options)
    np.testing.assert_allclose(explanation.base_ap, next(iter(plain.summary.values())), atol=1e-12)
    *types, _, false, missed = (error["count"] for error in explanation.errors.values())
    matrix, worst = explanation.confusion_matrix, explanation.worst_images(20)
    wrong = matrix - np.diag(matrix.diagonal())
    assert sum(types) == false == wrong[:, :-1].sum() == sum(i["false_positives"] for i in worst)
    assert missed == wrong[:-1].sum() == sum(image["missed"] for image in worst)
    assert matrix[:-1].sum(axis=1).tolist() == [row["gt_count"] for row in plain.per_class.values()]
    assert matrix[-1, -1] == 0


@pytest.mark.parametrize("seed", range(20))
def test_nearest_truths_against_their_twin(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(0, 7, 2)
    similarity = rng.choice([0, 0, 0.3, 0.5, 0.5, 1], shape)
    labels = [rng.integers(3, size=count, dtype=np.int32) for count in shape]
    out = Nearest(np.zeros((shape[0], 2)), np.full((shape[0], 2), -1, np.int32))
    find_nearest(reaching(one_cell(*shape), similarity.ravel(), 0.1), *labels, out)
    np.testing.assert_array_equal(out, reference.nearest(similarity, *labels))


@pytest.mark.parametrize("empty", ["pred", "annotations", "both", "categories"])
def test_empty_sides(datasets, empty):
    gt, pred = (json.loads((datasets / "coco" / f"{n}.json").read_text()) for n in ("gt", "pred"))
    gt["annotations"] *= empty == "pred"
    gt["categories"] *= empty != "categories"
    explanation = cveval.explain(gt, pred * (empty == "annotations"))
    assert explanation.likely_causes == []
    assert explanation.to_dict()["operating_points"]["overall"]["threshold"] is None
    assert "Error types" in str(explanation)


@pytest.mark.parametrize(
    "options",
    [
        {"hit_iou": 2},
        {"background_iou": 0.6},
        {"score_threshold": float("nan")},
        {"error_convention": "tide"},
        {"target_recall": 90},
    ],
)
def test_bad_options(datasets, options):
    with pytest.raises(cveval.InputError, match=next(iter(options))):
        cveval.explain(datasets / "coco" / "gt.json", datasets / "coco" / "pred.json", **options)
