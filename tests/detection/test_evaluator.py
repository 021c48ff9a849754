import copy
import json
import pickle

import numpy as np
import pytest

import cveval
from cveval import DetectionEvaluator, InputError, InputWarning
from cveval.annotations.bitmaps import run_lengths
from tests.coco_sets import score
from tests.streams import (
    as_images,
    assert_same,
    class_names,
    feed,
    official_mask,
    quietly,
    stream_set,
)

PRED = {"boxes": np.array([[10.0, 10, 50, 39]]), "scores": np.array([0.9]), "labels": np.array([1])}
GT = {"boxes": np.array([[10.0, 10, 50, 50]]), "labels": np.array([1])}
SQUARE = np.pad(np.ones((1, 4, 4), bool), ((0, 0), (2, 2), (2, 2)))


class OnDevice:
    """A tensor that, like one on a GPU, gives up its numbers only once it is moved."""

    def __init__(self, values, moved=False):
        self.values, self.moved, self.dtype = np.asarray(values), moved, "float32"
        self.shape = self.values.shape

    def __array__(self, *_, **__):
        raise TypeError("not on the CPU")

    def detach(self):
        return self

    def cpu(self):
        return OnDevice(self.values, moved=True)

    def numpy(self):
        assert self.moved
        return self.values


def result_of(pred, gt, **options):
    evaluator = DetectionEvaluator(**options)
    evaluator.update(pred, gt)
    return evaluator.compute()


@pytest.fixture(scope="module")
def sample(datasets):
    dataset, results = (
        json.loads((datasets / f"coco/{n}.json").read_text()) for n in ("gt", "pred")
    )
    return dataset, results, as_images(dataset, results)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        OnDevice,
        lambda values: values.astype(np.float16),
        lambda values: np.asfortranarray(values.astype(">f4")),
        lambda values: values.repeat(2, axis=-1)[..., ::2],
    ],
)
def test_arrays_of_any_kind(convert):
    pred, gt = ({key: convert(side[key].repeat(2, 0)) for key in side} for side in (PRED, GT))
    gt["image_id"] = convert(np.array([4]))
    assert result_of([pred], [gt]).summary["AP"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("box_format", "pred", "gt"),
    [
        ("xywh", [10, 10, 40, 29], [10, 10, 40, 40]),
        ("cxcywh", [30, 24.5, 40, 29], [30, 30, 40, 40]),
        (("cxcywh", "xyxy"), [10, 10, 50, 39], [30, 30, 40, 40]),
    ],
)
@pytest.mark.parametrize("protocol", ["coco", "voc12"])
def test_box_formats(box_format, pred, gt, protocol):
    options = {"protocol": protocol, "iou_thresholds": [0.72, 0.73, 0.74]}
    found = result_of(
        [PRED | {"boxes": [pred]}], [GT | {"boxes": [gt]}], box_format=box_format, **options
    )
    assert_same(found, result_of([PRED], [GT], **options))


def test_optional_keys_may_be_on_some_images_only():
    gt = [GT, GT | {"area": [10.0]}, GT | {"iscrowd": [1]}, {"boxes": [], "labels": []}]
    summary = result_of([PRED] * 3 + [dict.fromkeys(PRED, ())], gt).summary
    assert summary["APs"] == summary["APm"] == pytest.approx(0.5)
    hard = result_of([PRED] * 2, [GT, GT | {"difficult": [True]}], protocol="voc12")
    assert hard.per_class["1"]["gt_count"] == 1


def test_the_callers_arrays_are_neither_changed_nor_kept():
    pred, evaluator = copy.deepcopy(PRED), DetectionEvaluator()
    evaluator.update([pred], [GT])
    pred["boxes"][:] = pred["labels"][:] = 0
    assert evaluator.compute().summary["AP"] == pytest.approx(0.5)
    assert GT["boxes"].tolist() == [[10, 10, 50, 50]]


def test_masks_in_every_form_and_none_is_kept():
    large = SQUARE.repeat(50, 1).repeat(50, 2)
    rles = official_mask.encode(np.asfortranarray(large.transpose(1, 2, 0), np.uint8))
    soft = np.where(large, 0.51, 0.5)[:, None]
    for masks in (large, large * np.uint8(255), soft, rles, [OnDevice(large[0])]):
        evaluator = DetectionEvaluator(iou_type="segm", iou_thresholds=1)
        evaluator.update([PRED | {"masks": masks}], [{"labels": [1], "masks": large}])
        assert evaluator.compute().summary["APl"] == pytest.approx(1)
        assert len(pickle.dumps(evaluator._parts)) < 3500


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (5, 7)])
def test_bitmaps_become_the_official_runs(shape):
    masks = np.random.default_rng(0).random((40, *shape)) < np.linspace(0, 1, 40)[:, None, None]
    for mask, rle in zip(masks, run_lengths(masks, 40, "masks"), strict=True):
        listed = {"size": list(shape), "counts": rle["counts"].tolist()}
        expected = official_mask.encode(np.asfortranarray(mask, np.uint8))
        assert official_mask.frPyObjects(listed, *shape) == expected


@pytest.mark.parametrize(
    ("iou_type", "pred", "gt", "message"),
    [
        ("bbox", GT, PRED, r'pred\[1\] has no "scores".*given as pred'),
        ("bbox", PRED, {"labels": [1]}, r'gt\[1\] has no "boxes"'),
        ("bbox", PRED | {"scores": [np.nan]}, GT, r'pred\[1\]\["scores"\]\[0\] is nan'),
        ("bbox", PRED | {"boxes": [[0, 0, np.inf, 1]]}, GT, "must be finite"),
        ("bbox", PRED | {"boxes": [[0, 0, 1, 1, 0.5]]}, GT, r"must have shape \(1, 4\)"),
        ("bbox", PRED | {"scores": [0.5, 0.4]}, GT, r"must have shape \(1,\)"),
        ("bbox", PRED | {"scores": np.array(0.5)}, GT, r"has shape \(\)"),
        ("bbox", PRED | {"labels": [1.5]}, GT, "whole number"),
        ("bbox", PRED | {"labels": np.array(["dog"])}, GT, "array of numbers"),
        ("bbox", PRED | {"boxes": None}, GT, "array of numbers"),
        ("bbox", PRED | {"boxes": [[1, 2], [3]]}, GT, "not an array"),
        ("bbox", PRED, GT | {"labels": [-1]}, "padding"),
        ("bbox", PRED, GT | {"area": [np.nan]}, r'gt\[1\]\["area"\]'),
        ("bbox", PRED | {"image_id": 1}, GT | {"image_id": 2}, "same order"),
        ("bbox", PRED | {"image_id": [1, 2]}, GT, "one whole number"),
        ("bbox", [1, 2], GT, "one dict for each image"),
        ("segm", PRED, GT | {"masks": SQUARE}, 'has no "masks"'),
        ("segm", PRED | {"masks": SQUARE[0]}, GT, "height, width"),
        ("segm", PRED | {"masks": SQUARE * 9.0 - 4}, GT, "logits"),
        ("segm", PRED | {"masks": SQUARE[:, 1:]}, GT | {"masks": SQUARE}, "Resize"),
        (
            "segm",
            PRED | {"masks": [{"size": [8, 8], "counts": [1, 2]}]},
            GT | {"masks": SQUARE},
            "do not add up",
        ),
        ("keypoints", PRED | {"keypoints": np.ones((1, 5, 3))}, GT, "sigmas"),
    ],
)
def test_a_failed_update_says_why_and_changes_nothing(iou_type, pred, gt, message):
    shapes = {"masks": SQUARE, "keypoints": np.ones((1, 17, 3))}
    evaluator = DetectionEvaluator(iou_type=iou_type)
    evaluator.update([PRED | shapes], [GT | shapes])
    before = copy.copy(evaluator)
    with pytest.raises(InputError, match=message):
        evaluator.update([PRED | shapes, pred], [GT | shapes, gt])
    assert_same(evaluator.compute(), before.compute())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "lvis"}, "Build the evaluator on"),
        ({"image_set": ["a"]}, "there is no gt"),
        ({"classes": ["dog"]}, "class_names"),
        ({"pred_names": ["dog"]}, "class_names"),
        ({"class_names": ["cat"], "pred_names": ["dog"]}, "none of the classes"),
        ({"box_format": "ltrb"}, "box_format"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        DetectionEvaluator(**options)


def test_bad_calls(sample):
    plain, built = DetectionEvaluator(), DetectionEvaluator(sample[0])
    for evaluator, arguments, message in [
        (plain, ([PRED],), "needs gt"),
        (plain, ([PRED], []), "pred has 1 images and gt has 0"),
        (plain, (PRED, GT), "list of one"),
        (built, ([PRED], [GT]), "takes no gt"),
        (built, ([PRED],), 'no "image_id"'),
        (built, ([PRED | {"image_id": -5}],), "does not list"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluator.update(*arguments)


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        ([[30, 30, 20, 20]], {}, "negative width"),
        ([[0.1, 0.1, 0.5, 0.5]], {}, "normalised"),
        ([[10, 10, 50, 50]], {"box_format": ("xyxy", "xywh")}, "look like xyxy"),
        ([[10, 10, 50, 50]], {"class_names": {1: "dog"}}, "labels 2 are not scored"),
    ],
)
def test_suspicious_boxes_warn(boxes, options, message):
    pred = [PRED | {"boxes": boxes, "labels": [1 + (at % 4 == 0)]} for at in range(30)]
    with pytest.warns(InputWarning, match=message):
        result_of(pred, [GT] * 30, **options)


def test_a_file_is_read_once_for_all_epochs(sample, tmp_path):
    dataset, results, images = sample
    (path := tmp_path / "gt.json").write_text(json.dumps(dataset))
    evaluator = DetectionEvaluator(path, box_format="xywh")
    path.unlink()
    for _ in range(2):
        evaluator.reset()
        feed(evaluator, images, 16, with_gt=False)
        assert_same(evaluator.compute(), score(dataset, results))


def test_images_that_never_came(sample):
    dataset, results, images = sample
    ids = [pred["image_id"] for pred, _ in images[3:]]
    results = [one for one in results if one["image_id"] in ids]
    evaluator = feed(DetectionEvaluator(dataset, box_format="xywh"), images[3:], with_gt=False)
    with pytest.warns(InputWarning, match="no update brought 3 "):
        assert_same(evaluator.compute(), score(dataset, results), "no update brought")
    assert_same(evaluator.compute(missing="skip"), score(dataset, results, image_ids=ids))
    with pytest.raises(InputError, match="no update brought 3 "):
        evaluator.compute(missing="error")


def test_a_model_with_its_own_class_numbers(sample):
    dataset, results, images = sample
    names = dict(reversed(class_names(dataset).items()))
    own = np.vectorize(list(names).index, otypes=[int])
    images = [(pred | {"labels": own(pred["labels"])}, gt) for pred, gt in images]
    evaluator = DetectionEvaluator(dataset, box_format="xywh", pred_names=list(names.values()))
    assert_same(feed(evaluator, images, with_gt=False).compute(), score(dataset, results))


def test_voc_annotations_with_images_by_file_name(datasets):
    folder = datasets / "voc"
    with pytest.raises(InputError, match="pred_names"):
        image = next((folder / "Annotations").iterdir()).stem
        DetectionEvaluator(folder / "Annotations").update({image: np.ones((1, 6))})
    names = (folder / "names.txt").read_text().split()
    evaluator = DetectionEvaluator(folder / "Annotations", pred_names=names)
    files = sorted((folder / "results").iterdir())
    rows = [
        (f.stem.split("_")[-1], *row.split()) for f in files for row in f.read_text().splitlines()
    ]
    for image in sorted(path.stem for path in (folder / "Annotations").iterdir()):
        own = [row for row in rows if row[1] == image]
        numbers = np.array([row[2:] for row in own], float).reshape(-1, 5)
        labels = [names.index(row[0]) for row in own]
        found = {"scores": numbers[:, 0], "boxes": numbers[:, 1:], "labels": labels}
        evaluator.update([found | {"image_id": f"{image}.jpg"}])
    expected = cveval.evaluate_detections(folder / "Annotations", folder / "results")
    assert_same(pickle.loads(pickle.dumps(evaluator)).compute(), expected)


def test_of_differing_copies_the_same_one_counts_in_any_order():
    copies, gt = [PRED, PRED | {"boxes": GT["boxes"]}], [GT | {"image_id": "a"}] * 2
    with pytest.warns(InputWarning, match="more than once"):
        first, second = result_of(copies, gt), result_of(copies[::-1], gt)
    assert_same(first, second)
    assert first.settings["image_count"] == 1


def test_one_id_for_two_images_is_refused():
    with pytest.raises(InputError, match="more than one image"):
        result_of([PRED] * 2, [GT | {"image_id": 0}, GT | {"image_id": 0, "labels": [2]}])


def test_merging_a_copy_of_itself_adds_nothing_even_without_ids():
    evaluator = DetectionEvaluator()
    evaluator.update([PRED] * 2, [GT] * 2)
    evaluator.merge([pickle.loads(pickle.dumps(evaluator)), evaluator])
    assert evaluator.compute().settings["image_count"] == 2


def test_merging_itself_again_and_again_takes_no_room():
    evaluator = DetectionEvaluator()
    evaluator.update([{"boxes": [], "scores": [], "labels": []}], [{"boxes": [], "labels": []}])
    size = len(pickle.dumps(evaluator))
    for _ in range(8):
        evaluator.merge(evaluator)
    assert len(pickle.dumps(evaluator)) == size


def test_merging_other_settings_is_refused(sample):
    ours, good = DetectionEvaluator(), DetectionEvaluator()
    good.update([PRED], [GT])
    for other, message in [
        (DetectionEvaluator(max_dets=5), r"max_dets is \[1, 10, 100\] in one and \[5\] in"),
        (DetectionEvaluator(iou_type="segm"), "iou_type"),
        (DetectionEvaluator(class_names=["a"]), "class_names"),
        (DetectionEvaluator(sample[0]), "same ground truth"),
        (cveval.MaskEvaluator(), "only another"),
    ]:
        with pytest.raises(InputError, match=message):
            ours.merge(good, other)
    empty = quietly(ours.compute)
    assert empty.settings["image_count"] == 0 and np.isnan(empty.summary["AP"])
    edited = copy.deepcopy(sample[0])
    edited["annotations"][0]["bbox"][0] += 1
    with pytest.raises(InputError, match="same ground truth"):
        DetectionEvaluator(sample[0]).merge(DetectionEvaluator(edited))


def test_a_result_outlasts_later_updates_and_can_be_resampled():
    dataset, results, images = stream_set(3)
    evaluator = DetectionEvaluator(box_format="xywh", class_names=class_names(dataset))
    result = quietly(feed(evaluator, images).compute)
    evaluator.update([PRED], [GT])
    ours, theirs = (
        quietly(cveval.bootstrap, one, resamples=100) for one in (result, score(dataset, results))
    )
    assert_same(ours, theirs)
    assert result.flatten(prefix="val/")["val/AP"] == result.summary["AP"]


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda one: one | {"bbox": [x + 700 for x in one["bbox"]]}, "reach well outside"),
        (lambda one: one | {"bbox": [one["bbox"][0], 0, 0.01, 0.01]}, "match under 1%"),
        (lambda one: one | {"bbox": [x / 640 for x in one["bbox"]]}, "look normalised"),
        (lambda one: one | {"image_id": 1}, "have no predictions"),
    ],
)
def test_it_warns_as_the_one_shot_call_does(spoil, finding, sample):
    dataset, results, _ = sample
    results = [spoil(one) for one in results]
    evaluator = DetectionEvaluator(dataset, box_format="xywh")
    feed(evaluator, as_images(dataset, results), 7, with_gt=False)
    with pytest.warns(InputWarning, match=finding):
        assert_same(evaluator.compute(), score(dataset, results))
