"""The whole engine against pycocotools, bit for bit."""

import json

import numpy as np
import pytest

from cveval.detection import accumulation, matching
from tests.coco_sets import assert_identical, minus_one, official, random_box, random_set, score

SETS = [
    "coco-bloodcells",
    "coco-taco",
    "coco-val2014-100",
    "coco-val2017-yolact",
    "keypoints-coco-4",
    "keypoints-coco-79",
]
IOU_TYPES = ["bbox", "segm", "keypoints"]


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """Cut even small sets into many tasks, so that the threads have something to share."""
    monkeypatch.setattr(matching, "_BUDGET", 300)
    monkeypatch.setattr(accumulation, "_BUDGET", 300)


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_random_sets(iou_type, first_seed, tmp_path):
    files = tmp_path / "gt.json", tmp_path / "pred.json"
    for seed in range(first_seed, first_seed + 100):
        sides = random_set(seed, iou_type)
        expected = official(*sides, iou_type)
        assert_identical(score(*sides, iou_type=iou_type), expected)
        for file, side in zip(files, sides, strict=True):
            file.write_text(json.dumps(side))
        for threads in (1, 2, 7):
            assert_identical(score(*files, iou_type=iou_type, threads=threads), expected)


@pytest.mark.parametrize("seed", range(25))
def test_options(seed):
    dataset, results = random_set(seed)
    images = [image["id"] for image in dataset["images"]][::2]
    classes = [category["id"] for category in dataset["categories"]][:2]
    # Twenty-one thresholds in four ranges need more lanes than one word has.
    thresholds = np.linspace(0, 1, 21)
    ranges = {"small": (0, 256), "medium": (256, 4096), "large": (1024, 1e5)}
    for options, params in [
        ({"class_agnostic": True}, {"useCats": 0}),
        ({"image_ids": images, "classes": classes}, {"imgIds": images, "catIds": classes}),
        ({"iou_thresholds": thresholds}, {"iouThrs": thresholds}),
        ({"max_dets": [2, 5, 100]}, {"maxDets": [2, 5, 100]}),
        ({"area_ranges": ranges}, {"areaRng": [(0, 1e10), *ranges.values()]}),
    ]:
        assert_identical(score(dataset, results, **options), official(dataset, results, **params))
    capped = score(dataset, results, max_dets=[1, 2, 3])
    assert_identical(capped, official(dataset, results, maxDets=[1, 2, 3]), summary=False)


@pytest.mark.parametrize("seed", range(5))
def test_poses_in_pieces(seed, monkeypatch):
    monkeypatch.setattr("cveval.geometry.keypoints._MOST_TERMS", 3 * 18)
    sides = random_set(seed, "keypoints")
    assert_identical(score(*sides, iou_type="keypoints"), official(*sides, "keypoints"))


@pytest.mark.parametrize("spread", [2, 40])
def test_a_crowded_image(spread, monkeypatch):
    """Piled boxes all compete, and scattered ones leave whole strides of a row without a match."""
    monkeypatch.setattr("cveval.geometry.boxes._ROOM", 100)
    rng = np.random.default_rng(spread)
    boxes = np.c_[rng.integers(0, spread, (220, 2)), rng.integers(6, 11, (220, 2))] * 4.0
    rows = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes.tolist()]
    objects = [
        row | {"id": at, "area": row["bbox"][2] * row["bbox"][3], "iscrowd": int(at % 50 == 0)}
        for at, row in enumerate(rows[:130], 1)
    ]
    dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": objects}
    results = [row | {"score": int(rng.integers(9)) / 10} for row in rows[130:]]
    assert_identical(score(dataset, results), official(dataset, results))


@pytest.mark.parametrize("count", [64 * 24, 64 * 50 + 1])
def test_threads_share_a_class_that_has_most_of_the_predictions(count, monkeypatch):
    """It lies between two small classes, has few distinct scores, and fills two words of lanes."""
    monkeypatch.setattr(accumulation, "_FEWEST_COLUMNS", 7)
    rng, thresholds = np.random.default_rng(count), np.linspace(0.1, 0.9, 17)
    rows = [
        {"image_id": int(rng.integers(20)), "category_id": label, "bbox": random_box(rng).tolist()}
        for label in [1, 2, 2, 2, 3] * 20 + [1, 3] * 30 + [2] * count
    ]
    objects = [
        row | {"id": at, "area": row["bbox"][2] * row["bbox"][3], "iscrowd": int(at % 9 == 0)}
        for at, row in enumerate(rows[:100], 1)
    ]
    images, classes = ([{"id": at} for at in ids] for ids in (range(20), (1, 2, 3)))
    dataset = {"images": images, "categories": classes, "annotations": objects}
    results = [row | {"score": int(rng.integers(9)) / 10} for row in rows[100:]]
    options = {"iou_thresholds": thresholds, "max_dets": [1, 100, 300]}
    expected = official(dataset, results, iouThrs=thresholds, maxDets=options["max_dets"])
    for threads in (1, 2, 7, 70):
        result = score(dataset, results, threads=threads, **options)
        assert_identical(result, expected, summary=False)
    for protocol in ("voc12", "ultralytics"):
        alone, shared = (score(dataset, results, protocol=protocol, threads=n) for n in (1, 3))
        assert alone.summary == shared.summary


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_boxes_come_from_the_shape_that_results_have(iou_type):
    for seed in range(20):
        sides = random_set(seed, iou_type)
        assert_identical(score(*sides), official(*sides))


@pytest.mark.parametrize("name", SETS)
def test_public_sets(shared_data, name):
    folder = shared_data / name
    runs = json.loads((folder / "expected.json").read_text())["runs"]
    for run in (run for run in runs if run["iou_type"] in IOU_TYPES):
        files = folder / run["gt"], folder / run["pred"]
        params = {} if run["settings"] == "defaults" else run["settings"]
        dataset, results = (json.loads(file.read_text()) for file in files)
        # Fresh ids keep pycocotools clear of its faults with id 0 and with repeated ids.
        for number, annotation in enumerate(dataset["annotations"], 1):
            annotation["id"] = number
        expected = official(dataset, results, run["iou_type"], **params)
        options = {"image_ids": params.get("imgIds"), "class_agnostic": "useCats" in params}
        for threads in (1, 2, 7):
            result = score(*files, iou_type=run["iou_type"], threads=threads, **options)
            assert_identical(result, expected)
        if not any("pycocotools" in warning for warning in result.warnings):
            published = list(run["stats"].values())
            assert minus_one(list(result.summary.values())) == pytest.approx(published, abs=1e-12)
            by_id = dict(zip(result.settings["classes"], result.per_class.values(), strict=False))
            for class_id, value in run.get("per_category_AP", {}).items():
                assert minus_one(by_id[int(class_id)]["AP"]) == pytest.approx(value, abs=1e-12)
