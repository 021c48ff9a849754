"""A replicate is a really repeated data set, and the intervals cover what they claim."""

import json

import numpy as np
import pytest

import cveval
from cveval.analysis.bootstrap import draw_weights
from cveval.analysis.replicates import replicator
from cveval.kernels.repeats import SPARE, HitRows, repeat_rows
from cveval.reference.analysis import repeated_ranking
from tests.analysis import coverage
from tests.coco_sets import official, random_set, score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def repeated(gt, pred, weights):
    """The data set with each image there so many times, the copies next to each other."""
    images, truths, results = [], [], []
    for image, copies in zip(sorted(gt["images"], key=lambda i: i["id"]), weights, strict=True):
        for _ in range(copies):
            images.append(image | {"id": len(images) + 1, "file_name": f"{len(images) + 1}.jpg"})
            for source, target in [(gt["annotations"], truths), (pred, results)]:
                own = (entry for entry in source if entry["image_id"] == image["id"])
                target += [entry | {"image_id": len(images)} for entry in own]
    truths = [truth | {"id": number} for number, truth in enumerate(truths, 1)]
    return gt | {"images": images, "annotations": truths}, results


def assert_replicates(result, weights, plain):
    summary, columns = replicator(result)[0](weights)
    np.testing.assert_equal(summary, plain.summary)
    for metric, column in columns.items():
        np.testing.assert_equal(column.tolist(), [row[metric] for row in plain.per_class.values()])


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iou_type": "segm"},
        {"iou_type": "keypoints"},
        {"protocol": "voc07"},
        {"protocol": "voc12", "iou_thresholds": [0.3, 0.5]},
        {"class_agnostic": True, "max_dets": [2, 5]},
        {"iou_thresholds": np.linspace(0.05, 0.95, 19)},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_replicate_is_the_repeated_data_set_to_the_bit(seed, options):
    gt, pred = random_set(seed, options.get("iou_type", "bbox"))
    # VOC breaks ties by the order of the file, which `repeated` writes image by image.
    pred.sort(key=lambda result: result["image_id"])
    weights = draw_weights(len(gt["images"]), seed, 0) * np.int32(1 + 2 * (seed % 3 == 0))
    plain = score(*repeated(gt, pred, weights), **options)
    assert_replicates(score(gt, pred, **options), weights, plain)


def test_a_replicate_of_coco_is_what_pycocotools_gives(shared_data):
    folder = shared_data / "coco-val2014-100"
    gt, pred = (
        json.loads((folder / n).read_text()) for n in ("gt.json", "pred_bbox_synthetic.json")
    )
    weights = draw_weights(100, 0, 0)
    summary, _ = replicator(score(gt, pred))[0](weights)
    assert list(summary.values()) == official(*repeated(gt, pred, weights)).stats.tolist()


def test_a_replicate_of_lvis(shared_data):
    folder = shared_data / "lvis-val-100"
    paths = folder / "gt.json", min(folder.glob("pred*.json"))
    gt, pred = (json.loads(path.read_text()) for path in paths)
    weights = draw_weights(len(gt["images"]), 0, 0)
    plain = score(*repeated(gt, pred, weights), protocol="lvis")
    assert_replicates(score(gt, pred, protocol="lvis"), weights, plain)


@pytest.mark.parametrize("seed", range(5))
def test_a_replicate_of_masks(seed):
    rng = np.random.default_rng(seed)
    gt, pred = rng.choice([0, 1, 2, 3, 255], (2, 6, 3, 3), p=[0.5, 0.3, 0.08, 0.02, 0.1])
    weights = draw_weights(6, seed, 0)
    plain = cveval.evaluate_masks(gt.repeat(weights, 0), pred.repeat(weights, 0), num_classes=4)
    assert_replicates(cveval.evaluate_masks(gt, pred, num_classes=4), weights, plain)


@pytest.mark.parametrize("seed", range(20))
def test_repeated_rows_against_their_twin(seed):
    rng = np.random.default_rng(seed)
    label, rank, image = np.unique(rng.integers(3, size=(3, 30)), axis=1).repeat(
        seed % 2 + 1, axis=1
    )
    _, first, length = np.unique([label, rank, image], True, return_counts=True, axis=1)
    run = np.ones(len(label), np.int32)
    run[first] = length
    weights = rng.choice([0, 1, 2, 7], 3).astype(np.int32)
    numbers, expected = np.arange(len(run)), repeated_ranking(label, -rank, image, weights)
    rows = HitRows(np.searchsorted(label, np.arange(4)), numbers, -numbers)
    out = HitRows(np.empty(4, np.int64), *np.empty((2, len(expected) + SPARE), np.int64))
    assert repeat_rows(rows, image.astype(np.int32), run, weights, out) == len(expected)
    assert out.hit[:-SPARE].tolist() == (-out.ignored[:-SPARE]).tolist() == expected
    assert out.offsets.tolist() == np.searchsorted(label[expected], np.arange(4)).tolist()
    assert repeat_rows(rows, image.astype(np.int32), run, weights + np.int32(1), out) == -1


@pytest.fixture(scope="module")
def models(datasets):
    folder = datasets / "coco"
    return [score(folder / "gt.json", folder / name) for name in ("pred.json", "pred_b.json")]


def test_the_interval_is_the_percentiles_of_plain_evaluations(datasets, models):
    names = ("gt", "pred", "pred_b")
    gt, *preds = (json.loads((datasets / "coco" / f"{name}.json").read_text()) for name in names)
    draws = [draw_weights(40, 7, index) for index in range(12)]
    a, b = np.array([[score(*repeated(gt, p, w)).summary["AP"] for w in draws] for p in preds])
    plan = {"resamples": 12, "confidence": 0.5, "seed": 7}
    single, paired = cveval.bootstrap(models[0], **plan), cveval.compare(*models, **plan)
    assert single.intervals.summary["AP"] == tuple(np.quantile(a, [0.25, 0.75]))
    assert paired.intervals.summary["AP"] == tuple(np.quantile(b - a, [0.25, 0.75]))
    assert models[0].intervals is None


def test_the_seed_decides_and_threads_do_not(models):
    one, many = (cveval.compare(*models, resamples=60, threads=n).to_dict() for n in (1, 3))
    assert one == many
    assert one["intervals"] != cveval.compare(*models, resamples=60, seed=1).to_dict()["intervals"]


def test_verdicts(models):
    a, b = models
    better, worse, same = (
        cveval.compare(*pair, resamples=100) for pair in [(a, b), (b, a), (a, a)]
    )
    assert (better.verdict, worse.verdict, same.verdict) == ("better", "worse", "undecided")
    assert better.summary["AP"] == b.summary["AP"] - a.summary["AP"]
    assert better.per_class["dog"]["AP"] == b.per_class["dog"]["AP"] - a.per_class["dog"]["AP"]
    assert same.intervals.summary["AP"] == same.intervals.per_class["car"]["AP50"] == (0, 0)


def test_masks_with_a_class_that_one_model_invents():
    gt = np.tile([0, 1], (30, 1, 1))
    other = gt.copy()
    other[:10, 0, 0] = 3
    comparison = cveval.compare(*(cveval.evaluate_masks(gt, p) for p in (gt, other)), resamples=40)
    assert comparison.verdict == "worse"
    assert comparison.per_class["0"]["IoU"] == pytest.approx(-1 / 3)
    assert np.isnan(comparison.per_class["3"]["IoU"])


def test_what_cannot_be_paired_is_refused(datasets, models):
    files = datasets / "coco" / "gt.json", datasets / "coco" / "pred.json"
    masks = [cveval.evaluate_masks(gt, gt) for gt in ([[[0, 1]], [[1, 1]]], [[[1, 1]], [[0, 1]]])]
    for a, b, reason in [
        (models[0], score(*files, iou_type="segm"), "iou_type"),
        (score(*files, image_ids=[1, 2]), score(*files, image_ids=[3, 4]), "image_ids"),
        (models[0], masks[0], "two alike"),
        (*masks, "same images and ground truth"),
        (*[cveval.evaluate_masks([[0, 1]], [[0, 1]])] * 2, "2 or more images"),
        (*[cveval.evaluate_regression([1, 2], [1, 3])] * 2, "detections or semantic masks"),
    ]:
        with pytest.raises(cveval.InputError, match=reason):
            cveval.compare(a, b)


@pytest.mark.parametrize("plan", [{"resamples": 39}, {"confidence": 95}, {"seed": -1}])
def test_bad_options(models, plan):
    with pytest.raises(cveval.InputError, match=next(iter(plan))):
        cveval.bootstrap(models[0], **plan)


def test_few_images_are_a_warning(datasets):
    result = cveval.evaluate_masks(datasets / "masks" / "gt", datasets / "masks" / "pred")
    with pytest.warns(cveval.InputWarning, match="only 8 images"):
        cveval.bootstrap(result, resamples=40)


def test_the_interval_of_a_difference_covers_the_truth():
    assert 0.93 <= coverage.simulate("masks", trials=500, resamples=200) <= 0.97
