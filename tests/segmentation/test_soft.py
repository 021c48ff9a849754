import warnings

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from cveval import InputError, InputWarning, evaluate_masks
from cveval.labels.pair import MaskPair
from cveval.segmentation.soft.histograms import Histogram, Histograms, packed, unpacked
from cveval.segmentation.task import MaskTask
from tests.reference.levels import level_counts, packed_levels, saliency_scores


def maps(seed, top, shape=(4, 30, 37)):
    rng = np.random.default_rng(seed)
    gt = rng.random(shape) < 0.3
    gt[0] = False
    pred = np.clip(0.3 * gt + rng.normal(0.3, 0.25, shape), 0, 1)
    return gt, pred if top == 1 else np.rint(pred * top).astype(np.min_scalar_type(top))


@pytest.mark.parametrize("size", [1, 63, 64, 65, 3000])
@pytest.mark.parametrize("run", [1, 150])
@pytest.mark.parametrize("top", [255, 65535])
def test_levels_equal_twin(size, run, top):
    rng = np.random.default_rng(size)
    gt = rng.choice(np.uint8([0, 128, 129, 255]), size).repeat(200)[:size]
    gt[-1] = 255
    pred = rng.integers(top + 1, size=size).repeat(run)[:size].astype(np.min_scalar_type(top))
    part = MaskTask.from_options(soft=True).measure(MaskPair("", gt, pred), 1, None)
    rows = unpacked(part.pixels.data)
    assert rows.tolist() == level_counts(gt > 128, pred.astype(int) * (65535 // top))


def test_packed_levels_equal_twin():
    rng, images = np.random.default_rng(0), []
    for size in (0, 1, 300, 0, 40_000):
        levels = np.sort(rng.choice(65536, size, replace=False))
        counts = rng.choice([0, 1, 127, 128, 2**14, 2**50], (size, 2)) + np.array([0, 1])
        images.append(rows := np.column_stack([levels, counts]))
        assert packed(rows).tolist() == packed_levels(rows)
        assert np.array_equal(unpacked(packed(rows)), rows)
    expected, chosen = np.zeros((65536, 2), np.int64), np.array([0, 2, 4])
    for at in chosen:
        expected[images[at][:, 0]] += images[at][:, 1:]
    steps = Histograms.of([Histogram.of(rows, rows[:, 2] / 2) for rows in images]).steps(chosen)
    levels = np.flatnonzero(expected.any(1))[::-1]
    assert np.array_equal(steps.threshold, (levels - 0.5) / 65535)
    assert np.array_equal([steps.background, steps.foreground], expected[levels].T)
    assert np.array_equal(steps.overlap, steps.foreground / 2)


@pytest.mark.parametrize("top", [255, 65535, 1])
def test_equals_scikit_learn(top):
    gt, pred = maps(0, top)
    summary, pixels = evaluate_masks(gt, pred, soft=True).summary, (gt.ravel(), pred.ravel())
    precision, recall, _ = metrics.precision_recall_curve(*pixels)
    assert [summary[key] for key in ("auroc", "average_precision", "best_Dice")] == pytest.approx(
        [
            metrics.roc_auc_score(*pixels),
            metrics.average_precision_score(*pixels),
            np.max(2 * precision * recall / (precision + recall)),
        ],
        abs=1e-14,
    )
    cut = evaluate_masks(gt, pred, threshold=summary["best_threshold"] * top)
    assert cut.per_class["foreground"]["Dice"] == summary["best_Dice"]


@pytest.mark.parametrize("top", [255, 65535, 1])
def test_saliency_equals_twin(top):
    gt, pred = maps(3, top)
    pred[1], pred[2] = top / 3, pred[2] / 2 + 9
    result = evaluate_masks(gt, pred, soft=True)
    errors, curves = zip(*map(saliency_scores, gt, pred / top), strict=True)
    assert result.image_scores["MAE"] == pytest.approx(errors, abs=1e-14)
    assert result.image_scores["max_F"] == pytest.approx(np.max(curves, 1), abs=1e-14)
    assert result.summary["max_F"] == pytest.approx(np.mean(curves, 0).max(), abs=1e-14)


@pytest.mark.parametrize("shape", [(1, 3, 5), (1, 40, 130), (1, 300, 320)])
@pytest.mark.parametrize("top", [255, 65535])
def test_files_equal_arrays(tmp_path, shape, top):
    pred = maps(4, top, shape)[1][0]
    gt = np.uint8(255) * (pred > top // 3)[::-1]
    expected, paths = (
        evaluate_masks(gt, pred, soft=True).summary,
        [tmp_path / f"{n}.png" for n in "ab"],
    )
    for write in (lambda path, image: Image.fromarray(image).save(path), cv2.imwrite):
        for path, image in zip(paths, (gt, pred), strict=True):
            write(str(path), image)
        np.testing.assert_equal(evaluate_masks(*paths, soft=True).summary, expected)
    data = bytearray(paths[1].read_bytes())
    data[-20] ^= 1
    paths[1].write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        evaluate_masks(*paths, soft=True)


def official(pairs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sod = pytest.importorskip("py_sod_metrics")
        f_measure, error = sod.Fmeasure(), sod.MAE()
    for gt, pred in pairs:
        f_measure.step(pred=pred, gt=gt)
        error.step(pred=pred, gt=gt)
    return f_measure.get_results()["fm"]["curve"].max(), error.get_results()["mae"]


def test_saliency_equals_pysodmetrics(shared_data):
    sides = [shared_data / "binary-saliency-3" / side for side in ("gt", "pred")]
    summary = evaluate_masks(*sides, soft=True).summary
    images = ([cv2.imread(str(path), 0) for path in sorted(side.iterdir())] for side in sides)
    expected = official(zip(*images, strict=True))
    assert (summary["max_F"], summary["MAE"]) == pytest.approx(expected, abs=1e-14)


def test_each_map_is_stretched_as_in_pysodmetrics():
    gt, pred = maps(1, 255)
    gt, pred = gt.astype(np.uint8) * 255, pred // 3 + 20
    pred[1] = 77
    summary = evaluate_masks(gt, pred, soft=True).summary
    expected = official(zip(gt, pred, strict=True))
    assert (summary["max_F"], summary["MAE"]) == pytest.approx(expected, abs=1e-14)


def test_every_way_to_write_the_ground_truth():
    gt, pred = maps(2, 255)
    expected = evaluate_masks(gt, pred, soft=True).summary
    for given in (gt * np.uint8(1), gt * np.uint8(255), gt * np.uint16(65535), gt * 1, gt * 1.0):
        assert evaluate_masks(given, pred, soft=True).summary == expected
    assert evaluate_masks(gt * 7, pred, soft=True, threshold=0).summary == expected
    floats = evaluate_masks(gt, pred / 255, soft=True).summary
    assert floats == pytest.approx(
        expected | {"best_threshold": floats["best_threshold"]}, abs=1e-14
    )
    for void in (np.uint8(255), np.int16(-1)):
        wider = np.concatenate([gt, np.full(gt.shape, void)], 2), np.tile(pred, 2)
        assert evaluate_masks(*wider, soft=True, ignore_index=int(void)).summary == expected


@pytest.mark.parametrize(
    ("gt", "pred", "words"),
    [
        ([0, 1, 1], [0.9, 0.5, 0.1], "inverted"),
        ([0, 0, 0], [0.1, 0.5, 0.9], "no foreground"),
        ([0, 1, 1], [0, 0, 1], "not soft maps"),
    ],
)
def test_warnings(gt, pred, words):
    with pytest.warns(InputWarning):
        assert words in evaluate_masks(gt, pred, soft=True).warnings[0]


@pytest.mark.parametrize(
    ("gt", "pred", "words"),
    [
        ([0, 1], [0, np.inf], "infinite"),
        ([0, 1], [0, 2**53 + 1], "too large"),
        ([0, 1], [0, np.nan], "NaN"),
        ([0, 2, 2], [0.1, 0.5, 0.9], "--threshold 0"),
        ([0, 1, 255], [0.1, 0.5, 0.9], "--ignore-index 255"),
    ],
)
def test_refusals(gt, pred, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks(gt, pred, soft=True)


@pytest.mark.parametrize("options", [{"soft": True}, {"threshold": 127}])
def test_pictures_of_maps_are_refused(tmp_path, options):
    gt, pred = (side[1] for side in maps(5, 255))
    photograph = np.random.default_rng(0).integers(256, size=(*gt.shape, 3), dtype=np.uint8)
    jet = Image.fromarray(cv2.applyColorMap(pred, cv2.COLORMAP_JET))
    for name, picture, words in (
        ("a.png", Image.fromarray(np.dstack([photograph, pred])), "alpha"),
        ("a.png", Image.fromarray(np.dstack([photograph[..., 0], pred])), "alpha"),
        ("a.tif", Image.fromarray(np.dstack([photograph, pred])), "alpha"),
        ("a.png", jet, "colour map"),
        ("a.png", jet.quantize(), "colour map"),
        ("a.jpg", jet, "colour map"),
    ):
        picture.save(tmp_path / name)
        with pytest.raises(InputError, match=words):
            evaluate_masks(gt, tmp_path / name, **options)
    expected = evaluate_masks(gt, pred, **options).summary
    for alpha in (pred, np.full_like(pred, 255)):
        Image.fromarray(np.dstack([pred] * 3 + [alpha])).save(tmp_path / "a.png")
        np.testing.assert_equal(evaluate_masks(gt, tmp_path / "a.png", **options).summary, expected)
