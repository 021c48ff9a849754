"""However images are batched, ordered, repeated and shared out, the result is the one-shot one."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cveval
from cveval.detection import evaluator as detection_evaluator
from tests.coco_sets import assert_identical, official, score
from tests.streams import assert_same, class_names, feed, label_images, quietly, stream_set

seeds = st.integers(0, 10**6)


def scattered(build, update, count, seed):
    """Feed `count` images, some twice, to a few evaluators in any order, and merge those."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.r_[np.arange(count), rng.integers(0, count, rng.integers(3))])
    ranks = [build() for _ in range(rng.integers(1, 4))]
    for batch in np.split(order, np.sort(rng.integers(0, len(order), rng.integers(4)))):
        update(ranks[rng.integers(len(ranks))], batch.tolist())
    ranks = [pickle.loads(pickle.dumps(rank)) if rng.random() < 0.5 else rank for rank in ranks]
    return quietly(ranks[0].merge(*ranks[1:]).compute)


def check_detections(dataset, results, images, seed, on_dataset, **options):
    def build():
        source = {"gt": dataset} if on_dataset else {"class_names": class_names(dataset)}
        return cveval.DetectionEvaluator(box_format="xywh", **source, **options)

    fed = []

    def update(evaluator, batch):
        fed.extend(batch)
        gt = None if on_dataset else [images[at][1] for at in batch]
        evaluator.update([images[at][0] for at in batch], gt)

    result = scattered(build, update, len(images), seed)
    # An image that came twice is twice in the counts of the warnings about a side's objects.
    counted = r"^gt: \d+ " if len(fed) > len(images) and not on_dataset else None
    if options.get("iou_type") in ("segm", "boundary") and not on_dataset:
        # A file has stated boxes, and polygons whose pixels are not counted. A batch has neither.
        counted = counted or "area of 1 or less|width or height of 0"
    assert_same(result, score(dataset, results, **options), apart_from=counted)
    assert not any("more than once" in text for text in result.warnings)
    return result


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "boundary", "keypoints"])
@settings(max_examples=25)
@given(seed=seeds, on_dataset=st.booleans())
def test_detections_equal_the_one_shot_result(iou_type, seed, on_dataset):
    dataset, results, images = stream_set(seed, iou_type)
    result = check_detections(dataset, results, images, seed, on_dataset, iou_type=iou_type)
    if iou_type != "boundary":
        assert_identical(result, official(dataset, results, iou_type))


@pytest.mark.parametrize(
    "options",
    [
        {"class_agnostic": True},
        {"max_dets": [2, 300], "area_ranges": {"z": (0, 500), "a": (500, np.inf)}},
        {"iou_thresholds": np.linspace(0.05, 1, 20)},
        {"protocol": "voc07"},
        {"protocol": "voc12"},
    ],
    ids=lambda options: next(iter(options)),
)
@settings(max_examples=15)
@given(seed=seeds, on_dataset=st.booleans(), one_class=st.booleans())
def test_options_and_protocols(options, seed, on_dataset, one_class):
    dataset, results, images = stream_set(seed)
    # VOC's ties go by the order of the file.
    results.sort(key=lambda result: result["image_id"])
    chosen = {"classes": [dataset["categories"][0]["name"]]} if one_class else {}
    check_detections(dataset, results, images, seed, on_dataset, **options, **chosen)


@settings(max_examples=25)
@given(seed=seeds)
def test_lvis(seed):
    dataset, results, images = stream_set(seed)
    rng, ids = np.random.default_rng(seed), list(class_names(dataset))
    for image in dataset["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [value for value in ids if rng.random() < 0.5]
    for category in dataset["categories"]:
        category["frequency"] = str(rng.choice(list("rcf")))
    chosen = {"classes": ids[:1]} if seed % 2 else {}
    result = check_detections(dataset, results, images, seed, True, max_dets=7, **chosen)
    assert "APr" in result.summary


@pytest.mark.parametrize("waiting_rows", [1, 30, 10**6])
@settings(max_examples=20)
@given(seed=seeds, with_ids=st.booleans())
def test_classes_are_inferred_whenever_boxes_are_matched(waiting_rows, seed, with_ids):
    dataset, results, images = stream_set(seed)
    used = {one["category_id"] for one in dataset["annotations"] + results}
    dataset["categories"] = [{"id": value} for value in used]
    for entry in (entry for pair in images for entry in pair if not with_ids):
        del entry["image_id"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detection_evaluator, "_WAITING_ROWS", waiting_rows)
        evaluator = feed(cveval.DetectionEvaluator(box_format="xywh"), images, 1 + seed % 3)
        assert evaluator._waiting_rows < waiting_rows
    assert_same(quietly(evaluator.compute), score(dataset, results))


@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 5},
        {"empty_score": 1},
        {"reduce_zero_label": True, "pred_label_map": {4: 0}, "class_names": list("abcd")},
        {"preset": "cityscapes"},
        {"preset": "voc"},
        {"threshold": 1},
        {"boundary": True, "surface": True, "spacing": (1, 2.5)},
        {"instances": True, "iou_thresholds": [0.3, 0.5], "ignore_index": 255},
    ],
    ids=lambda options: next(iter(options)),
)
@settings(max_examples=12)
@given(seed=seeds)
def test_label_images_equal_the_one_shot_result(options, seed):
    gt, pred = label_images(seed)

    def update(evaluator, batch):
        evaluator.update(pred[batch], gt[batch], image_ids=batch)

    result = scattered(lambda: cveval.MaskEvaluator(**options), update, len(gt), seed)
    expected = quietly(cveval.evaluate_masks, gt, pred, **options)
    assert_same(result, expected)
    assert result.warnings == expected.warnings


@pytest.mark.parametrize("last", [255, 3])
def test_the_whole_set_decides_whether_255_is_foreground(last):
    gt = np.array([[[0, 255]], [[0, 0]], [[0, last]]], np.uint8)
    ranks = [cveval.MaskEvaluator() for _ in gt]
    for rank, image in zip(ranks, gt, strict=True):
        rank.update(pred=image, gt=image)
    result = quietly(ranks[0].merge(ranks[1:]).compute)
    assert_same(result, quietly(cveval.evaluate_masks, gt, gt))
    assert result.settings["gt_numbering"] == ("0 and 255" if last == 255 else "as stored")
