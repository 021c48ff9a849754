"""Masks with a plane for each class, and the label 255 as a class."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn import metrics

import cveval
from cveval import InputError, InputWarning, MaskEvaluator, evaluate_masks
from tests.report.reading import held
from tests.streams import assert_same, quietly


@pytest.fixture
def planes():
    rng = np.random.default_rng(0)
    gt = (rng.random((4, 3, 6, 8)) < 0.4).repeat(4, 2).repeat(4, 3).astype(np.uint8)
    pred = np.roll(gt, 1, 3)
    gt[1, 2] = pred[1, 2] = gt[2, 1] = pred[3, 0] = 0
    return gt, pred


def columns(side):
    return np.moveaxis(side, 1, -1).reshape(-1, side.shape[1])


def streamed(gt, pred, **options):
    evaluator = MaskEvaluator(**options)
    evaluator.update(pred, gt)
    return evaluator.compute()


def test_equals_scikit_learn(planes):
    result, sides = evaluate_masks(*planes, multilabel=True), [*map(columns, planes)]
    expected = {
        "mIoU": metrics.jaccard_score(*sides, average="macro"),
        "mDice": metrics.f1_score(*sides, average="macro"),
        "pixel_accuracy": 1 - metrics.hamming_loss(*sides),
        "mean_class_accuracy": metrics.recall_score(*sides, average="macro"),
        "frequency_weighted_IoU": metrics.jaccard_score(*sides, average="weighted"),
    }
    assert result.summary == pytest.approx(expected)
    negatives = metrics.recall_score(1 - sides[0], 1 - sides[1], average=None)
    assert [row["specificity"] for row in result.per_class.values()] == pytest.approx(negatives)
    assert result.per_image["3"]["pixel_accuracy"] == (planes[0][3] == planes[1][3]).mean()
    with pytest.raises(InputError, match="no confusion matrix"):
        _ = result.confusion_matrix


FORMS = {
    "bool": lambda gt, pred: (gt > 0, pred > 0),
    "floats": lambda gt, pred: (gt * 1.0, pred * 1.0),
    "logits": lambda gt, pred: (gt, pred * 0.4 - 0.2),
    "probabilities": lambda gt, pred: (gt, np.float16(pred * 0.2 + 0.4)),
    "255": lambda gt, pred: (gt * 255, pred * 255),
    "last": lambda gt, pred: (np.moveaxis(gt, 1, -1), np.moveaxis(pred, 1, -1)),
    "two layouts": lambda gt, pred: (gt, np.moveaxis(pred, 1, -1) - 0.5),
    "lists": lambda gt, pred: (list(gt), list(pred)),
    "volumes": lambda gt, pred: (gt.reshape(4, 3, 2, 12, 32), pred.reshape(4, 3, 2, 12, 32) - 0.5),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{"multilabel": True}, {"num_classes": 3}])
def test_every_form_and_route(planes, form, options):
    expected, sides = evaluate_masks(*planes, multilabel=True), FORMS[form](*planes)
    with ThreadPoolExecutor(1) as pool:
        remote = evaluate_masks(*sides, executor=pool, **options)
    for result in (evaluate_masks(*sides, **options), streamed(*sides, **options), remote):
        assert_same(result, expected)
    with pytest.raises(InputError):
        evaluate_masks(*sides)


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"lists"}))
def test_a_device_gives_what_the_host_gives(planes, form):
    pytest.importorskip("torch")
    from tests.far import far

    sides = FORMS[form](*planes)
    assert_same(streamed(*map(far, sides), num_classes=3), streamed(*sides, num_classes=3))
    with pytest.raises(InputError):
        streamed(*map(far, sides))
    with pytest.raises(InputError, match="or a stack"):
        streamed(far(planes[0][0]), far(planes[1][0]), num_classes=3)


WRITERS = {
    "a.npy": np.save,
    "a.tif": lambda path, image: tifffile.imwrite(path, image, imagej=True),
    "b.tif": lambda path, image: tifffile.imwrite(
        path, np.moveaxis(image, 0, -1), photometric="minisblack", planarconfig="contig"
    ),
    "a.png": lambda path, image: Image.fromarray(np.moveaxis(image, 0, -1) * 255).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_and_their_report(planes, tmp_path, cli, name):
    folders = tmp_path / "gt", tmp_path / "pred"
    for folder, side in zip(folders, planes, strict=True):
        folder.mkdir()
        for index, image in enumerate(side):
            WRITERS[name](folder / f"{index}{name}", image)
    expected = evaluate_masks(*planes, multilabel=True).summary
    assert cli("masks", *folders, "--multilabel", "--json", "-").json["summary"] == expected
    if name != "a.png":
        assert evaluate_masks(*folders, num_classes=3).summary == expected
    with pytest.raises(InputError):
        evaluate_masks(*folders)
    page = tmp_path / "report.html"
    flags = "--interval", "--per-class", "--tables", tmp_path / "tables", "--report", page
    assert "multi-label" in cli("masks", *folders, "--multilabel", *flags).out
    assert "class 0" in {picture["title"] for picture in held(page)["pictures"]}


@pytest.mark.parametrize("options", [{"multilabel": True}, {"num_classes": 3}])
def test_contours_are_those_of_each_plane(planes, options):
    contours = {"surface": True, "boundary": True}
    result = evaluate_masks(*planes, tolerance={0: 1, 1: 2, 2: 3}, **contours, **options)
    for label in range(3):
        alone = evaluate_masks(*(s[:, label] for s in planes), tolerance=label + 1, **contours)
        assert result.per_class[str(label)] == alone.per_class["1"]
    rest = evaluate_masks(*planes, exclude_background=True, **contours, **options)
    expected = evaluate_masks(*(s[:, 1:] for s in planes), multilabel=True, **contours)
    assert [rest.summary[k] for k in ("mDice", "HD")] == [
        expected.summary[k] for k in ("mDice", "HD")
    ]


@pytest.mark.parametrize("options", [{"multilabel": True, "surface": True}, {"num_classes": 3}])
def test_merged_and_saved_with_an_image_that_is_one_hot(planes, tmp_path, options):
    gt, pred = planes
    gt[0], pred[0] = (side[0].sum(0) % 3 == np.arange(3)[:, None, None] for side in planes)
    parts = [MaskEvaluator(**options) for _ in gt]
    for index, part in enumerate(parts):
        part.update(pred[index : index + 1], gt[index : index + 1], image_ids=[index])
        part.save(tmp_path / f"{index}.npz")
    whole = pickle.loads(pickle.dumps(parts[3]))
    for index in range(3):
        whole.merge(MaskEvaluator.load(tmp_path / f"{index}.npz"))
    assert_same(whole.compute(), evaluate_masks(gt, pred, **options | {"multilabel": True}))


def test_intervals_slices_and_comparison(planes):
    gt, pred = planes
    result = evaluate_masks(gt, pred, num_classes=3)
    summary, _ = result._rescore(np.array([0, 2]))
    assert summary == evaluate_masks(gt[[0, 2]], pred[[0, 2]], num_classes=3).summary
    sliced = quietly(cveval.slices, result, by={"0": "a", "1": "a", "2": "b", "3": "b"})
    assert sliced["a"].summary == evaluate_masks(gt[:2], pred[:2], num_classes=3).summary
    better = evaluate_masks(gt, gt, multilabel=True)
    assert "mDice" in str(quietly(cveval.compare, result, better))


def test_void_and_threshold(planes):
    gt, pred = planes
    expected = evaluate_masks(gt[..., 4:], pred[..., 4:], multilabel=True).summary
    for void, options in ((255, {}), (7, {"ignore_index": 7})):
        gt[..., :4] = void
        assert evaluate_masks(gt, pred, num_classes=3, **options).summary == expected
        scaled = evaluate_masks(gt, pred * 99 + 90, num_classes=3, threshold=127, **options)
        assert scaled.summary == expected


@pytest.mark.parametrize("options", [{"multilabel": True}, {"num_classes": 3}])
def test_nodata_in_bands(planes, tmp_path, options):
    expected = evaluate_masks(*(side[:1, ..., 4:] for side in planes), multilabel=True)
    paths = tmp_path / "gt.tif", tmp_path / "pred.tif"
    for path, side, scale in zip(paths, planes, (1, 0.8), strict=True):
        bands = np.moveaxis(np.float32(side[0] * scale), 0, -1)
        bands[:, :4] = -9999
        layout = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
        tifffile.imwrite(path, bands, extratags=[(42113, "s", 0, "-9999")], **layout)
    assert evaluate_masks(*paths, **options).summary == expected.summary


def test_planes_in_nifti(planes, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    paths = tmp_path / "gt.nii", tmp_path / "pred.nii"
    for images in (slice(None), 0):
        for path, side in zip(paths, planes, strict=True):
            voxels = np.moveaxis(side[images], (-2, -1), (0, 1))
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), path)
        expected = evaluate_masks(*(side[images] for side in planes), multilabel=True)
        result = evaluate_masks(*paths, multilabel=True, surface=True)
        assert result.summary["mDice"] == expected.summary["mDice"]


def test_what_is_open_is_refused(planes):
    gt, pred = planes
    told, apart = {"multilabel": True}, gt * (gt.sum(1, keepdims=True) == 1)
    many = np.tile(gt, (1, 4, 1, 1)) * (np.arange(12) % 2)[:, None, None]
    for sides, options, words in (
        ((gt[:, :2], pred[:, :2]), {"num_classes": 2}, "classes or slices"),
        ((gt, pred), {"num_classes": 4}, "classes or slices"),
        ((many, many), {}, "classes or slices"),
        ((gt[0], pred[0]), {"num_classes": 3}, "or a stack"),
        ((gt[0] * 255, pred[0] * 255), {"num_classes": 3}, "or a stack"),
        ((gt, pred * 0.7), {"soft": True}, "score it by itself"),
        ((gt, pred), {"instances": True, "components": True}, "score it by itself"),
        ((apart, pred - 0.5), {"num_classes": 3}, "No two planes"),
        (([gt[0], gt[1, 0]], [pred[0], pred[1, 0]]), {"num_classes": 3}, "one label for each"),
        ((gt[:2], [pred[0] - 0.5, pred[1] * 0.7]), told, "holds logits"),
        (([gt[0], gt[1] * 255], pred[:2]), told, "only 0 and 255"),
        (([gt[0], gt[1, :2]], [pred[0], pred[1, :2]]), told, "has 2 planes"),
        ((gt, pred * 200), told, "--threshold"),
        ((gt, pred * np.nan), told, "NaN"),
        ((gt * 2, pred), told, "a plane holds 2"),
        ((gt, pred), told | {"num_classes": 4}, "each of 4 classes"),
        ((gt, pred), told | {"instances": True}, "cannot go with"),
    ):
        with pytest.raises(InputError, match=words):
            evaluate_masks(*sides, **options)
    assert evaluate_masks(gt, gt * 0.7 + pred * 0.1, soft=True, multilabel=False).summary["MAE"] > 0
    named = evaluate_masks(gt[:, :2], pred[:, :2], class_names=["disc", "cup"])
    assert named.summary == evaluate_masks(gt[:, :2], pred[:, :2], **told).summary


@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 256},
        {"num_classes": 300},
        {"class_names": [f"class {n}" for n in range(300)]},
        {"class_names": {0: "land", 3: "road", 255: "water"}},
    ],
)
def test_255_is_a_stated_class(tmp_path, options):
    gt, pred = [[0, 3, 255, 255]], [[0, 3, 3, 255]]
    evaluator = MaskEvaluator(**options)
    evaluator.update(pred, gt)
    evaluator.save(tmp_path / "state.npz")
    loaded = MaskEvaluator.load(tmp_path / "state.npz").compute()
    for result in (evaluate_masks(gt, pred, **options), loaded):
        assert result.summary["pixel_accuracy"] == 0.75
    assert evaluate_masks(gt, pred, ignore_index=255, **options).summary["pixel_accuracy"] == 1


def test_255_that_is_named_void_and_nodata_without_a_void_label(tmp_path):
    names = {0: "land", 3: "road", 255: "Void"}
    assert evaluate_masks([[0, 3, 255]], [[0, 3, 3]], class_names=names).summary["mIoU"] == 1
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.uint16([[0, 999]]), extratags=[(42113, "s", 0, "999")])
    with pytest.warns(InputWarning, match="count as misses"):
        assert evaluate_masks([[0, 0]], path, num_classes=300).summary["pixel_accuracy"] == 0.5


@pytest.mark.parametrize("gt", [[[0, 255, 300]], [[0, 128, 255]], [[0, 254, 255]]])
def test_255_among_labels_is_refused(gt):
    for route in (evaluate_masks, streamed):
        with pytest.raises(InputError, match="--ignore-index none"):
            route(gt, gt)
        for void, pixels in ((255, 2), (None, 3)):
            assert quietly(route, gt, gt, ignore_index=void).confusion[:, 2].sum() == pixels


def test_class_scores_tell_a_presets_numbering():
    gt, pred = np.array([[[0, 0], [13, 255]]]), np.array([[[7, 7], [13, 0]]])
    with pytest.raises(InputError, match="--pred-label-map"):
        evaluate_masks(gt, pred, preset="cityscapes")
    for route in (evaluate_masks, streamed):
        result = route(gt, np.eye(19)[pred], preset="cityscapes")
        assert result.summary["pixel_accuracy"] == 1 / 3


@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}, {"multilabel": True}])
@pytest.mark.parametrize("scale", [1, 255])
def test_an_inverted_prediction(planes, options, scale):
    gt, pred = planes if "multilabel" in options else (side[:, 1] for side in planes)
    with pytest.warns(InputWarning, match="inverted"):
        evaluate_masks(gt * scale, (1 - pred) * scale, **options)
    assert not evaluate_masks(gt, np.ones_like(pred), **options).warnings


def test_precision_is_0_without_predictions():
    assert evaluate_masks([[0, 1]], [[0, 0]]).per_class["1"]["precision"] == 0
    result = evaluate_masks([[[2, 3]], [[2, 3]]], [[[2, 3]], [[0, 0]]], instances=True)
    assert result.table("images")["precision"][1] == 0
