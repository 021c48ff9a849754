import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from sklearn import metrics

import cveval
from cveval import InputError, MaskEvaluator, evaluate_masks
from cveval.drawing.canvas import Photographs
from cveval.segmentation.soft import ranks
from tests.reference.regions import aupro

KINDS = {
    "distances": lambda scores: np.float32(20 + 5 * scores),
    "logits with ties": lambda scores: np.float32(np.rint(3 * scores)),
    "mostly zero": lambda scores: np.float16(scores.clip(1, None) - 1),
    "a hair apart": lambda scores: 0.5 + 1e-12 * scores,
    "integers": lambda scores: np.int32(1e8 + 4 * scores),
    "8 bits": lambda scores: np.uint8((100 + 20 * scores).clip(0, 255)),
    "16 bits": lambda scores: np.uint16(9000 + 300 * scores),
}


def scene(kind="distances", shape=(6, 21, 70), seed=0):
    """The first two images are good. The others have specks that touch by corners, and a bar."""
    rng = np.random.default_rng(seed)
    gt = ndimage.uniform_filter(rng.random(shape), (1, *[2] * (len(shape) - 1))) > 0.66
    gt[:2], gt[-1, ..., -1, :] = False, True
    return gt, KINDS[kind](1.2 * gt + rng.normal(size=shape))


def expected(gt, pred):
    pixels, axes = (gt.ravel(), pred.ravel()), tuple(range(1, gt.ndim))
    return {
        "auroc": metrics.roc_auc_score(*pixels),
        "average_precision": metrics.average_precision_score(*pixels),
        "aupro": aupro(gt, pred),
        "image_auroc": metrics.roc_auc_score(gt.any(axes), pred.max(axes)),
    }


def assert_scores(result, gt, pred):
    wanted = expected(gt, pred)
    assert {key: result.summary[key] for key in wanted} == pytest.approx(wanted, abs=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(6, 21, 70), (4, 5, 9, 11)])
def test_equals_twin_and_scikit_learn(monkeypatch, kind, shape):
    monkeypatch.setattr(ranks, "RANGE_PIXELS", 300)
    monkeypatch.setattr(ranks, "CURVE_POINTS", 50)
    gt, pred = scene(kind, shape)
    result = evaluate_masks(gt, pred, soft=True, multilabel=False)
    assert_scores(result, gt, pred)
    assert result.curve["Dice"].max() == result.summary["best_Dice"]
    if pred.dtype.kind != "u":
        taken = pred > np.float64(result.summary["best_threshold"])
        assert 2 * (taken & gt).sum() / (taken.sum() + gt.sum()) == result.summary["best_Dice"]


def test_aupro_by_hand():
    # One region of two is found at once. The other ties with the first of five normal pixels.
    gt, pred = [[1, 0, 1, 1, 0, 0, 0, 0]], [[9.0, 5, 5, 5, 1, 2, 3, 4]]
    area = 0.2 * (0.5 + 1) / 2 + 0.1
    assert evaluate_masks(gt, pred, soft=True).summary["aupro"] == pytest.approx(area / 0.3)


def test_levels_beside_floats():
    gt, pred = scene("8 bits")
    assert_scores(evaluate_masks(gt, [*pred[:3], *pred[3:] / 255], soft=True), gt, pred)
    with pytest.raises(InputError, match="on one scale"):
        evaluate_masks(gt, [*pred[:3], *pred[3:] / 2], soft=True)


def test_void_pixels_are_left_out():
    gt, pred = scene()
    wider = np.concatenate([gt, np.full(gt.shape, 7)], 2), np.concatenate([pred, pred + 99], 2)
    assert_scores(evaluate_masks(*wider, soft=True, ignore_index=7), gt, pred)


@pytest.mark.parametrize("kind", ["distances", "8 bits"])
def test_every_route_gives_the_same(tmp_path, kind):
    gt, pred = scene(kind)
    result, evaluator = evaluate_masks(gt, pred, soft=True), MaskEvaluator(soft=True)
    evaluator.update(pred[3:], gt[3:], image_ids=[3, 4, 5])
    evaluator.update(pred[:4], gt[:4], image_ids=[0, 1, 2, 3])
    evaluator.save(tmp_path / "state.npz")
    assert MaskEvaluator.load(tmp_path / "state.npz").compute().summary == result.summary
    result.save(tmp_path / "result.npz")
    halves = cveval.slices(cveval.load_result(tmp_path / "result.npz"), dict(enumerate("ababab")))
    assert_scores(halves["b"], gt[1::2], pred[1::2])


@pytest.mark.filterwarnings("ignore:There are only 12")
def test_resamples_of_many_scores_are_rounded_but_slices_are_not(monkeypatch):
    gt, pred = scene(shape=(12, 40, 70))
    exact = cveval.bootstrap(evaluate_masks(gt, pred, soft=True), resamples=40).intervals.summary
    monkeypatch.setattr(ranks, "RESAMPLED_SCORES", 1000)
    result = cveval.bootstrap(evaluate_masks(gt, pred, soft=True), resamples=40)
    for key in ("auroc", "average_precision", "aupro"):
        assert 0 < np.abs(np.subtract(result.intervals.summary[key], exact[key])).max() < 2e-4
    assert_scores(cveval.slices(result, dict(enumerate("ab" * 6)))["a"], gt[::2], pred[::2])


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tiff":
        tifffile.imwrite(path, image)
    else:
        Image.fromarray(image).save(path)


# The names of a mask and of a map, those of the two kinds of images, the value of the foreground,
# and the folders that are given.
MVTEC = "ground_truth/cut/{}_mask.png", "test/{}/{}.tiff", "cut", "good", 255
VISA = "Anomaly", "Normal", 3
LAYOUTS = {
    "MVTec AD": (*MVTEC, "ground_truth", "test"),
    "a category": (*MVTEC, "", ""),
    "a suffix": ("cut/{}.png", "{}/{}_map.tiff", "cut", "ok", 255, "", ""),
    "LOCO": ("ground_truth/logical/{}/000.png", "test/{}/{}.tiff", "logical", "good", 243, "", ""),
    "VisA": ("Data/Masks/Anomaly/{}.png", "{}/{}.tiff", *VISA, "Data/Masks", ""),
    "all of VisA": ("a/Data/Masks/Anomaly/{}.png", "a/Data/Images/{}/{}.tiff", *VISA, "", ""),
}


def write(folder, layout, gt, pred):
    mask, scores, bad, good, value, *given = LAYOUTS[layout]
    for at, image in enumerate(gt[2:] * np.uint8(value)):
        path = folder / "gt" / mask.format(f"{at:03d}")
        if layout == "LOCO":
            save(path.with_stem("001"), image * (np.arange(image.shape[1]) < 30))
            image[:, :25] = 0
        save(path, image)
    for kind, maps in ((good, pred[:2]), (bad, pred[2:])):
        for at, image in enumerate(maps):
            name = scores.format(kind, f"{at:03d}")
            save(folder / "maps" / name, image)
            if "test/" in name or "Images/" in name:
                save((folder / "gt" / name).with_suffix(".png"), np.zeros((4, 4, 3), np.uint8))
    return folder / "gt" / given[0], folder / "maps" / given[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folders_as_they_are(tmp_path, layout):
    gt, pred = scene()
    folders = write(tmp_path, layout, gt, pred)
    result = evaluate_masks(*folders, soft=True)
    assert_scores(result, gt, pred)
    assert not result.warnings and "2 of them good" in str(result)
    assert sum(len(result._explorer().draw(at, Photographs(None))) for at in range(len(gt))) == 6
    (evaluator := MaskEvaluator(soft=True)).update(*folders[::-1])
    assert_scores(evaluator.compute(), gt, pred)


def test_image_set_chooses_among_good_images_too(tmp_path):
    gt, pred = scene()
    names, chosen = ["test/good/001.png", "cut/000", "cut/003"], [1, 2, 5]
    result = evaluate_masks(*write(tmp_path, "MVTec AD", gt, pred), soft=True, image_set=names)
    assert_scores(result, gt[chosen], pred[chosen])


def test_small_maps_of_good_images_are_resized_too(tmp_path):
    gt, pred = scene(shape=(6, 20, 70))
    folders = write(tmp_path, "MVTec AD", gt, small := pred[:, ::2, ::2])
    result = evaluate_masks(*folders, soft=True, resize=True)
    assert_scores(result, gt, small.repeat(2, 1).repeat(2, 2))


def test_regions_of_png_files(tmp_path):
    gt, pred = scene("8 bits")
    for at in range(len(gt)):
        save(tmp_path / "gt" / f"{at}.png", gt[at] * np.uint8(255 if at % 2 else 1))
        save(tmp_path / "pred" / f"{at}.png", pred[at])
    assert_scores(evaluate_masks(tmp_path / "gt", tmp_path / "pred", soft=True), gt, pred)
