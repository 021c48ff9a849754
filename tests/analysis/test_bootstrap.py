"""A replicate is really half of the data set, and the intervals cover what they claim."""

import json

import numpy as np
import pytest
from scipy import stats

import cveval
from cveval.analysis import bootstrap
from tests.analysis import coverage
from tests.coco_sets import official, random_set, score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def draw_half(images, seed, resample):
    return np.bincount(bootstrap.draw_half(images, seed, resample), minlength=images)


def halved(gt, pred, weights):
    """The data set with only the images that are drawn."""
    ids = set(np.sort([image["id"] for image in gt["images"]])[weights > 0].tolist())
    images = [image for image in gt["images"] if image["id"] in ids]
    objects, pred = (
        [e for e in side if e["image_id"] in ids] for side in (gt["annotations"], pred)
    )
    return gt | {"images": images, "annotations": objects}, pred


def assert_replicates(result, weights, plain):
    summary, columns = result._rescore(np.flatnonzero(weights))
    np.testing.assert_equal(summary, plain.summary)
    for metric, column in columns.items():
        np.testing.assert_equal(column.tolist(), [row[metric] for row in plain.per_class.values()])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iou_type": "segm"},
        {"iou_type": "keypoints"},
        {"protocol": "voc07"},
        {"protocol": "ultralytics"},
        {"protocol": "openimages", "image_labels": "none"},
        {"protocol": "voc12", "iou_thresholds": [0.3, 0.5]},
        {"class_agnostic": True, "max_dets": [2, 5]},
        {"iou_thresholds": np.linspace(0.05, 0.95, 19)},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_replicate_is_half_of_the_data_set_to_the_bit(seed, options):
    gt, pred = random_set(seed, options.get("iou_type", "bbox"))
    weights = draw_half(len(gt["images"]), seed, 0)
    weights[0] = 1
    plain = score(*halved(gt, pred, weights), **options)
    assert_replicates(score(gt, pred, **options), weights, plain)


def test_a_replicate_of_coco_is_what_pycocotools_gives(shared_data):
    folder = shared_data / "coco-val2014-100"
    gt, pred = (
        json.loads((folder / n).read_text()) for n in ("gt.json", "pred_bbox_synthetic.json")
    )
    weights = draw_half(100, 0, 0)
    summary, _ = score(gt, pred)._rescore(np.flatnonzero(weights))
    assert list(summary.values()) == official(*halved(gt, pred, weights)).stats.tolist()


def test_a_replicate_of_lvis(shared_data):
    folder = shared_data / "lvis-val-100"
    paths = folder / "gt.json", min(folder.glob("pred*.json"))
    gt, pred = (json.loads(path.read_text()) for path in paths)
    weights = draw_half(len(gt["images"]), 0, 0)
    plain = score(*halved(gt, pred, weights), protocol="lvis")
    assert_replicates(score(gt, pred, protocol="lvis"), weights, plain)


@pytest.mark.parametrize("seed", range(5))
def test_a_replicate_of_masks(seed):
    rng = np.random.default_rng(seed)
    gt, pred = rng.choice([0, 1, 2, 3, 255], (2, 6, 3, 3), p=[0.5, 0.3, 0.08, 0.02, 0.1])
    weights = draw_half(6, seed, 0)
    plain = cveval.evaluate_masks(gt.repeat(weights, 0), pred.repeat(weights, 0), num_classes=4)
    assert_replicates(cveval.evaluate_masks(gt, pred, num_classes=4), weights, plain)


@pytest.fixture(scope="module")
def models(datasets):
    folder = datasets / "coco"
    return [score(folder / "gt.json", folder / name) for name in ("pred.json", "pred_b.json")]


@pytest.mark.parametrize("images", [40, 39])
def test_the_interval_is_the_spread_of_plain_evaluations(datasets, images):
    names = ("gt", "pred", "pred_b")
    gt, *preds = (json.loads((datasets / "coco" / f"{name}.json").read_text()) for name in names)
    (gt, a), (_, b) = (halved(gt, pred, np.arange(40) < images) for pred in preds)
    models, draws = [score(gt, a), score(gt, b)], [draw_half(images, 7, at) for at in range(12)]
    a, b = np.array([[score(*halved(gt, p, w)).summary["AP"] for w in draws] for p in (a, b)])
    plan = {"resamples": 12, "confidence": 0.8, "seed": 7}
    freedom = 1 / (1 / (images - 1) + 1 / (len(draws) - 1))
    factor = stats.t.ppf(0.9, freedom) * np.sqrt((images // 2) / 20)
    for result, halves in (
        (cveval.bootstrap(models[0], **plan), a),
        (cveval.compare(*models, **plan), b - a),
    ):
        expected = result.summary["AP"] + np.array([-1, 1]) * factor * halves.std(ddof=1)
        assert result.intervals.summary["AP"] == pytest.approx(expected, rel=1e-5)
    assert models[0].intervals is None


def test_a_score_of_many_small_classes_lies_within_its_interval(monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION", 300)
    a, b = coverage.detect(np.random.default_rng(0), 300, (0.5, 0.4))
    for result in cveval.bootstrap(a, resamples=40), cveval.compare(a, b, resamples=40):
        low, high = result.intervals.summary["AP"]
        assert result.summary["AP"] == pytest.approx((low + high) / 2) and low < high


def test_a_class_of_one_image_has_no_interval_and_a_fraction_stays_one():
    gt = np.tile([0, 1], (30, 1, 1))
    gt[0, 0, 0] = 2
    pred = gt.copy()
    pred[1, 0, 0] = 1
    intervals = cveval.bootstrap(cveval.evaluate_masks(gt, pred), resamples=400).intervals
    assert np.isnan(intervals.per_class["2"]["IoU"]).all()
    assert intervals.summary["pixel_accuracy"][1] == 1


def test_many_models_are_ranked(datasets, models):
    a, b = models
    empty = score(datasets / "coco" / "gt.json", [])
    ranked = cveval.compare(a, empty, b, names=["old", "empty", "new"], resamples=60)
    assert [(m.name, m.verdict) for m in ranked.models] == [
        ("new", "better"),
        ("old", None),
        ("empty", "worse"),
    ]
    pair = cveval.compare(a, b, resamples=60)
    assert ranked.to_dict()["models"][0] == pair.to_dict()["models"][0] | {"name": "new"}
    assert ranked.b is b and "new is better than old" in str(ranked)
    assert ranked.table("models")["difference"].tolist() == [
        pair.summary["AP"],
        0,
        -a.summary["AP"],
    ]
    failures = cveval.failed_gates(ranked, fail_under={"AP": 0.01}, fail_on_regression=True)
    assert [text[:23] for text in failures] == [
        "empty: AP is 0, which i",
        "empty is worse than old",
    ]
    with pytest.raises(cveval.InputError, match="3 different names"):
        cveval.compare(a, a, b, names="aab")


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


@pytest.mark.parametrize("images", [32, 400])
def test_a_plain_mean_is_not_widened(images):
    values = np.random.default_rng(0).lognormal(size=(3, 4, images // 4))
    means = [[split[list(part)].mean() for part in bootstrap._SUBSETS] for split in values]
    # Each split is of the same images.
    splits = np.array(means)[..., None] - values.mean(axis=(1, 2))[:, None, None]
    assert bootstrap._widening(splits, images) == pytest.approx([1])


def test_only_rare_classes_widen_an_interval(monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION", 200)
    results = [next(coverage.blobs(np.random.default_rng(0), n, [0.5])) for n in (5, 150)]

    def widths():
        found = (cveval.bootstrap(result, resamples=400).intervals for result in results)
        return np.array([np.ptp([i.summary["mIoU"], i.per_class["0"]["IoU"]], 1) for i in found])

    widened = widths()
    monkeypatch.setattr(bootstrap, "_widening", lambda splits, units: 2)
    doubled = widths()
    assert (widened[0] == doubled[0]).all() and widened[1, 1] == doubled[1, 1]
    assert 1.03 < widened[1, 0] / (doubled[1, 0] / 2) < 1.4


@pytest.mark.parametrize(("images", "verdict"), [(2, ""), (5, ""), (12, "worse")])
def test_a_class_of_few_images_cannot_be_significant(images, verdict):
    """Every image loses half of the class, so the halves find no spread at all."""
    gt = np.zeros((40, 1, 4), int)
    gt[:images, 0, :2] = 1
    pred = gt.copy()
    pred[:, 0, 0] = 0
    results = (cveval.evaluate_masks(gt, p, num_classes=2) for p in (gt, pred))
    comparison = cveval.compare(*results, resamples=200)
    assert comparison.intervals.per_class["1"]["IoU"] == (-0.5, -0.5)
    # Holm's correction over two classes at most doubles it.
    assert 1 <= comparison.p_values["IoU/1"] / 2 ** (1 - images) <= 2
    assert comparison._class_rows()[2][-1] == verdict


@pytest.fixture
def small(monkeypatch):
    for name, size in (("TEST_SET", 120), ("POPULATION", 4000), ("SETS_FOR_THE_TARGET", 400)):
        monkeypatch.setattr(coverage, name, size)


@pytest.mark.parametrize("population", [coverage.detect, coverage.masks, coverage.blobs])
def test_the_simulation_has_the_intervals_of_cveval(population, monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION", 100)
    a, b = population(np.random.default_rng(0), 60, (0.5, 0.4))
    pair = coverage.Pair(coverage.Model(a), coverage.Model(b), np.arange(100))
    plan = bootstrap.Resampling(40)
    simulated = plan.intervals(pair, plan.spread(pair, None, 1)).summary
    real = cveval.bootstrap(a, resamples=40), cveval.compare(a, b, resamples=40)
    for ends, result in zip(simulated.values(), real, strict=True):
        assert ends == pytest.approx(result.intervals.summary[a.headline])


@pytest.mark.parametrize("population", [coverage.detect, coverage.blobs])
def test_the_intervals_cover_their_target(small, population):
    [found] = coverage.intervals(population, 80, 150, 40).values()
    assert found == pytest.approx([0.95, 0.95], abs=0.04)


def test_frames_must_be_drawn_by_video(small):
    by_image, by_video = coverage.intervals(coverage.masks, 5, 150, 40, frames=5).values()
    assert max(by_image) < 0.85 and by_video == pytest.approx([0.95, 0.95], abs=0.04)


def test_holm_keeps_false_findings_rare(small):
    found = coverage.findings(coverage.masks, 60, 50, 40, models=3)
    assert found["any class"][0] > 0.4 and max(holm for _, holm in found.values()) <= 0.08


@pytest.mark.filterwarnings("ignore::cveval.InputWarning")
@pytest.mark.parametrize(("images", "verdict"), [(2, "undecided"), (5, "undecided"), (6, "better")])
def test_a_few_images_that_all_change_alike_prove_nothing(images, verdict):
    gt = [[[0, 1, 1]]] * images
    a, b = (cveval.evaluate_masks(gt, pred) for pred in ([[[0, 1, 0]]] * images, gt))
    comparison = cveval.compare(a, b)
    assert (comparison.p_values["mIoU"], comparison.verdict) == (2 ** (1 - images), verdict)
