"""One-hot arrays, class scores, thresholds and voids: what a stored value stands for."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from cveval import InputError, InputWarning, MaskEvaluator, evaluate_masks
from cveval.labels import counting
from tests.streams import assert_same, quietly


@pytest.fixture
def labels():
    gt = np.zeros((2, 20, 24), np.int64)
    gt[:, 2:10, 2:12], gt[:, 11:18, 10:20] = 1, 2
    return gt, np.roll(gt, (1, 2), (1, 2))


def one_hot(labels, axis, dtype):
    return np.moveaxis(np.eye(3, dtype=dtype)[labels], -1, axis)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("options", [{}, {"num_classes": 3}, {"surface": True}])
def test_one_hot_is_read_as_labels(labels, dtype, axis, options):
    gt, pred = labels
    expected = evaluate_masks(gt, pred, **options)
    hot = [one_hot(side, axis, dtype) for side in labels]
    for sides in (hot, (hot[0], pred), (gt, hot[1])):
        assert_same(evaluate_masks(*sides, **options), expected)
    first = evaluate_masks(gt[0], pred[0], **options)
    for sides in ((hot[0][0], hot[1][0]), (hot[0][0], pred[0]), (gt[0], hot[1][0])):
        assert_same(evaluate_masks(*sides, **options), first)


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("is_volume", [False, True])
def test_the_evaluator_takes_logits(labels, axis, is_volume):
    gt, pred = (side[None] for side in labels) if is_volume else labels
    noise = np.random.default_rng(0).random(one_hot(pred, axis, float).shape)
    logits = 5 * one_hot(pred, axis, float) + noise - 3
    for given in (gt, gt[:, None], one_hot(gt, axis, np.float32)):
        evaluator = MaskEvaluator(num_classes=3)
        evaluator.update(logits, given)
        assert_same(evaluator.compute(), evaluate_masks(gt, pred, num_classes=3))


def test_what_is_not_one_hot_is_not_passed_off(labels):
    gt, pred = (one_hot(side, 1, np.int64) for side in labels)
    for options, words in (({"num_classes": 4}, "3 scores"), ({"threshold": 0.5}, "threshold")):
        with pytest.raises(InputError, match=words):
            evaluate_masks(labels[0], pred * 1.0, **options)
    with pytest.raises(InputError, match="NaN"):
        evaluate_masks(labels[0], pred * np.nan)
    gt[:, 1] |= gt[:, 2]
    with pytest.raises(InputError, match="not one-hot"):
        evaluate_masks(labels[0], gt * 1.0)
    with pytest.raises(InputError, match="too few for the labels"):
        evaluate_masks(labels[0], pred[:, 1:] - 0.5, regions={"a": [1, 2], "b": 2})
    with pytest.raises(InputError, match="--multilabel"):
        evaluate_masks([np.stack([gt, gt])], [np.stack([gt, gt])])


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}, {"surface": True}])
def test_overlapping_planes_are_never_pooled(tmp_path, axis, options):
    nested = np.stack([np.arange(400).reshape(20, 20) < n for n in (300, 200, 90)], axis)
    np.save(path := tmp_path / "a.npy", nested)
    for side in ([nested], nested[None], path):
        with pytest.raises(InputError, match="3 planes could be classes or slices"):
            evaluate_masks(side, side, **options)
        assert evaluate_masks(side, side, multilabel=False, **options).labels.tolist() == [0, 1]
        assert not evaluate_masks(side, side, num_classes=2).warnings
    slices = np.moveaxis(nested, axis, 0).astype(np.uint8)
    tifffile.imwrite(path := tmp_path / "a.tif", slices, imagej=True, metadata={"axes": "ZYX"})
    assert not evaluate_masks(path, path, **options).warnings


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("is_huge", [False, True])
def test_many_planes_are_slices_only_if_their_order_matters(axis, is_huge, monkeypatch):
    if is_huge:
        monkeypatch.setattr("cveval.labels.planes.READ_AT_ONCE", 1000)
        monkeypatch.setattr("cveval.labels.planes._SAMPLED", 15_000)
    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[-24:24, -28:28]
    discs = [np.hypot(rows - y, columns - x) < 16 for y, x in rng.integers(-6, 7, (12, 2))]
    planes = np.stack(discs, axis)
    for side in [[planes], planes[None], planes][: 2 - axis]:
        with pytest.raises(InputError, match=r"12 planes could be classes.*--multilabel"):
            evaluate_masks(side, side)
        assert len(evaluate_masks(side, side, multilabel=True).per_class) == 12
    ball = [np.hypot(np.hypot(rows, columns), 3 * z) < 16 for z in range(-6, 6)]
    tube = [np.hypot(rows - z, columns) < 16 for z in range(-6, 6)]
    for slices in ball, tube, discs[:1] * 12:
        for side in [np.stack(slices, axis)], np.stack(slices, axis):
            result = evaluate_masks(side, side)
            assert result.labels.tolist() == [0, 1] and not result.warnings


def test_a_height_map_is_a_binary_volume():
    surface = np.moveaxis(np.eye(30, dtype=np.uint8)[np.arange(400).reshape(20, 20) % 30], -1, 0)
    assert evaluate_masks([surface], [surface]).labels.tolist() == [0, 1]


@pytest.mark.parametrize("axes", ["TYX", "CYX"])
def test_time_and_channels_are_no_depth(labels, tmp_path, axes):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, labels[0].astype(np.uint8), imagej=True, metadata={"axes": axes})
    for options in ({"surface": True}, {"instances": True, "components": True}):
        with pytest.raises(InputError, match=f"its axes are {axes}"):
            evaluate_masks(path, path, **options)


def test_the_depth_of_a_file_is_no_axis_of_scores(labels, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.float32(labels[1]), metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="has shape"):
        evaluate_masks(labels[0][0], path)


def test_a_spacing_for_each_case(labels):
    evaluator = MaskEvaluator(surface=True, spacing=1)
    evaluator.update(*labels[::-1], spacing=[(1, 2), (3, 0.5)])
    result = evaluator.compute()
    for at, spacing in enumerate([(1, 2), (3, 0.5)]):
        alone = evaluate_masks(labels[0][at], labels[1][at], surface=True, spacing=spacing)
        np.testing.assert_equal(result.per_image_class[str(at)], alone.per_image_class["0"])
    assert result.settings["spacing"] == "per image"
    with pytest.raises(InputError, match="2 images"):
        evaluator.update(*labels, spacing=np.ones((3, 2)))
    with pytest.raises(InputError, match="without surface"):
        MaskEvaluator().update(*labels, spacing=1)


def test_a_threshold_respects_a_void_that_is_given():
    gt, pred = np.uint8([[0, 1, 255, 255]]), np.uint8([[0, 255, 255, 0]])
    assert evaluate_masks(gt, pred, threshold=0).confusion[:, 2].sum() == 4
    result = evaluate_masks(gt, pred, threshold=0.5, ignore_index=255, surface=True)
    assert result.confusion.tolist() == [[0, 0, 1], [1, 1, 1]] and result.summary["HD"] == 0


def test_a_threshold_off_the_scale():
    gt, pred = np.uint8([[0, 255, 255]]), np.uint8([[3, 200, 250]])
    with pytest.warns(InputWarning, match="prediction has values on a scale.*--threshold 127"):
        evaluate_masks(gt, pred, threshold=0.5)
    assert evaluate_masks(gt, pred, threshold=127).summary["mIoU"] == 1
    assert evaluate_masks(gt, [[0, 1, 3]], threshold=0.5).summary["mIoU"] == 1


@pytest.mark.parametrize("options", [{}, {"surface": True}, {"instances": True}])
def test_several_voids_equal_one(labels, tmp_path, cli, options):
    gt, pred = labels
    gt[:, :4], gt[:, :, :4] = 7, 250
    for side, image in (("gt", gt[0]), ("pred", pred[0])):
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / f"{side}.png")
    expected = evaluate_masks(np.where(gt == 7, 250, gt)[0], pred[0], ignore_index=250, **options)
    assert (
        evaluate_masks(gt[0], pred[0], ignore_index=[7, 250], **options).summary == expected.summary
    )
    flags = "--ignore-index", "250,7", *(f"--{name}" for name in options), "--json", "-"
    outcome = cli("masks", tmp_path / "gt.png", tmp_path / "pred.png", *flags)
    assert outcome.json["summary"] == expected.summary


def geotiff(path, samples, nodata):
    tifffile.imwrite(path, samples, tile=(16, 16), extratags=[(42113, "s", 0, str(nodata))])
    return path


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u1", 9), ("u2", 65535), ("i2", -1), ("f4", np.nan), ("f4", -9999)]
)
@pytest.mark.parametrize("pixels", [100, 10**6])
def test_nodata_is_void(labels, tmp_path, monkeypatch, dtype, nodata, pixels):
    monkeypatch.setattr(counting, "STRIP_PIXELS", pixels)
    gt, pred = (side[0].copy() for side in labels)
    gt[:4], pred[-4:] = 255, 255
    paths = [
        geotiff(tmp_path / f"{at}.tif", np.where(side == 255, nodata, side).astype(dtype), nodata)
        for at, side in enumerate((gt, pred))
    ]
    for options in ({}, {"surface": True}):
        with pytest.warns(InputWarning, match="count as misses"):
            found, expected = evaluate_masks(*paths, **options), evaluate_masks(gt, pred, **options)
        assert found.summary == expected.summary


def test_nodata_255_is_no_foreground_and_0_is_a_doubt(tmp_path):
    path = geotiff(tmp_path / "a.tif", np.uint8([[0, 255]]), 255)
    assert evaluate_masks(path, [[0, 0]]).confusion.tolist() == [[0, 0, 1]]
    path = geotiff(tmp_path / "b.tif", np.uint8([[0, 1]]), 0)
    with pytest.warns(InputWarning, match="nodata value is 0"):
        evaluate_masks(path, [[1, 1]])
    for void, accuracy in ((0, 1), (None, 0.5)):
        assert (
            evaluate_masks(path, [[1, 1]], ignore_index=void).summary["pixel_accuracy"] == accuracy
        )


def test_a_label_on_each_side_alone(labels):
    gt, pred = labels
    with pytest.warns(InputWarning, match="--label-map 4:2"):
        evaluate_masks(np.where(gt == 2, 4, gt), pred)
    mapped = evaluate_masks(np.where(gt == 2, 4, gt), pred, label_map={4: 2})
    assert mapped.summary == evaluate_masks(gt, pred).summary


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_classes": 3},
        {"num_classes": 4},
        {"ignore_index": [2, 9]},
        {"threshold": 0.001},
        {"surface": True},
    ],
)
def test_a_device_gives_what_the_host_gives(labels, options):
    pytest.importorskip("torch")
    from tests.far import far

    def outcome(gt, pred):
        evaluator = MaskEvaluator(**options)
        try:
            evaluator.update(pred, gt)
        except InputError as error:
            return str(error)
        return quietly(evaluator.compute).to_dict(), quietly(
            evaluate_masks, gt, pred, **options
        ).to_dict()

    def forms(side):
        hot = [
            one_hot(side, 1, np.float32),
            one_hot(side, -1, np.uint8),
            one_hot(side, 1, int)[:, 1:],
        ]
        return [side, side[:, None], side[None], list(side), side[0], *hot, hot[0][0], list(hot[0])]

    for gt in forms(labels[0]):
        for pred in forms(labels[1]):
            assert outcome(far(gt), far(pred)) == outcome(gt, pred)


def test_logits_stay_on_their_device(labels):
    pytest.importorskip("torch")
    from tests.far import Far, far

    gt, pred = (side.repeat(10, 1) for side in labels)
    Far.forget()
    MaskEvaluator(num_classes=3).update(far(one_hot(pred, 1, np.float32)), far(gt))
    assert 0 < Far.copied < 500


def test_colours_that_share_a_name(tmp_path):
    (palette := tmp_path / "palette.txt").write_text("0 0 9 road\n9 0 0 car\n0 9 0 car\n")
    gt, pred = (
        np.uint8([[[0, 0, 9], [9, 0, 0], [0, 9, 0]]]),
        np.uint8([[[0, 0, 9], [0, 9, 0], [0, 9, 0]]]),
    )
    with pytest.warns(InputWarning, match="'car'.*--label-map 2:1 --pred-label-map 2:1"):
        evaluate_masks(gt, pred, palette=palette)
    maps = {"label_map": {2: 1}, "pred_label_map": {2: 1}}
    assert evaluate_masks(gt, pred, palette=palette, **maps).summary["mIoU"] == 1
