"""The figures that medicine, remote sensing and Cityscapes publish."""

import json
import pickle
import warnings

import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster
from PIL import Image
from sklearn import metrics

import cveval
from cveval import InputError, InputWarning, MaskEvaluator, evaluate_masks
from cveval.labels import counting
from tests.report.reading import held
from tests.streams import assert_same, label_images, quietly

REGIONS = {"WT": [1, 2, 3], "TC": [1, 3], "ET": [3]}


@pytest.mark.parametrize("seed", range(3))
def test_kappa_equals_scikit_learn(seed):
    gt, pred = label_images(seed)
    pred[0, 0] = 255
    expected = metrics.cohen_kappa_score(gt[gt != 255], pred[gt != 255])
    for options in ({}, {"exclude_background": True}, {"regions": REGIONS}):
        result = quietly(evaluate_masks, gt, pred, **options)
        assert result.summary["kappa"] == pytest.approx(expected, abs=1e-14)
    assert np.isnan(evaluate_masks([0, 0], [0, 0]).summary["kappa"])


def test_the_background_is_left_out_of_every_mean():
    gt, pred = label_images(1)
    result, pixels = (
        evaluate_masks(gt, pred, exclude_background=True),
        (gt[gt != 255], pred[gt != 255]),
    )
    for key, score, average in (
        ("mIoU", metrics.jaccard_score, "macro"),
        ("mDice", metrics.f1_score, "macro"),
        ("frequency_weighted_IoU", metrics.jaccard_score, "weighted"),
    ):
        assert result.summary[key] == pytest.approx(
            score(*pixels, labels=[1, 2, 3, 4], average=average)
        )
    assert result.summary["pixel_accuracy"] == metrics.accuracy_score(*pixels)
    low, high = quietly(cveval.bootstrap, result, resamples=50).intervals.summary["mDice"]
    assert low < result.summary["mDice"] < high


def test_foreground_dice_equals_monai():
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        monai = pytest.importorskip("monai.metrics")
    gt, pred = np.random.default_rng(0).integers(4, size=(2, 5, 6, 7, 8))
    gt[0][gt[0] == 3], pred[0][pred[0] == 3] = 0, 0
    hot = [torch.eye(4)[side].movedim(-1, 1) for side in (pred, gt)]
    for empty_score in (None, 1):
        cases = monai.compute_dice(*hot, include_background=False, ignore_empty=not empty_score)
        evaluator = MaskEvaluator(exclude_background=True, empty_score=empty_score)
        evaluator.update(*hot)
        result = evaluator.compute()
        assert result.flatten()["image_mDice"] == pytest.approx(cases.nanmean(1).mean().item())
        by_class = [result.per_class[name]["image_Dice"] for name in "123"]
        assert by_class == pytest.approx(cases.nanmean(0).tolist())


@pytest.mark.parametrize("seed", range(3))
def test_regions_equal_their_binary_masks(seed):
    gt, pred = label_images(seed)
    tolerance = {"WT": 3, "TC": 1, "ET": 2}
    options = {"surface": True, "boundary": True, "empty_score": 1}
    result = evaluate_masks(gt, pred, regions=REGIONS, tolerance=tolerance, **options)
    assert list(result.per_class) == list(REGIONS)
    for name, labels in REGIONS.items():
        masks = np.where(gt == 255, 9, np.isin(gt, labels)), np.isin(pred, labels)
        alone = evaluate_masks(*masks, ignore_index=9, tolerance=tolerance[name], **options)
        np.testing.assert_equal(result.per_class[name], alone.per_class["1"])
    assert result.summary["mDice"] == np.mean([row["Dice"] for row in result.per_class.values()])
    assert np.array_equal(result.confusion, evaluate_masks(gt, pred).confusion)


@pytest.mark.parametrize(
    "text", ["WT=1,2,3;TC=1,3;ET=3", "WT:1+2+3,TC:3+1,ET:3", "WT=1,2,3 TC=1,3 ET=3"]
)
def test_regions_as_text(text):
    assert evaluate_masks([1, 2], [1, 2], regions=text).settings["regions"] == REGIONS


@pytest.mark.parametrize("text", ["WT: [1, 2, 3]\nTC: 1, 3\nET: 3", "WT=1,2,3\nTC=1,3\nET=3\n"])
def test_regions_in_a_file(tmp_path, text):
    (path := tmp_path / "regions.txt").write_text(text)
    assert evaluate_masks([1, 2], [1, 2], regions=path).settings["regions"] == REGIONS


@pytest.mark.parametrize("option", ["regions", "class_names"])
def test_regions_of_nnunet(tmp_path, option):
    labels = {"background": 0, **REGIONS, "ET": 3, "ignore": 4}
    (path := tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    result = evaluate_masks([0, 1, 2, 3, 4], [0, 2, 2, 3, 1], **{option: path})
    assert {n: row["Dice"] for n, row in result.per_class.items()} == {
        "WT": 1,
        "TC": 2 / 3,
        "ET": 1,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"regions": "WT=1,x"}, "names no labels"),
        ({"regions": "a=1;a=2"}, "twice"),
        ({"regions": {"a": []}}, "must be labels"),
        ({"regions": {"a": [1.5]}}, "must be labels"),
        ({"regions": {"a": 255}}, "void"),
        ({"regions": {"a": 3}, "num_classes": 3}, "none of the stated"),
        ({"regions": REGIONS, "instances": True}, "regions"),
        ({"exclude_background": True, "preset": "cityscapes"}, "like any other"),
        ({"exclude_background": True, "include_background": True, "surface": True}, "contradict"),
        ({"instance_weighted": True}, "--preset cityscapes"),
        ({"surface": True, "tolerance": {"liver": 1}}, "no class"),
        ({"surface": True, "tolerance": {2: 1}}, "no value for the class '1'"),
        ({"surface": True, "tolerance": [1, 2, 3], "num_classes": 3}, "2 classes are measured"),
        ({"ignore_index": [0, 255], "reduce_zero_label": True}, "no class, not 0"),
        ({"components": True}, "without instances"),
        ({"soft": True, "num_classes": 2}, "num_classes"),
        ({"ignore_index": [1, "a"]}, "whole number"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks([[0, 1]], [[0, 1]], **options)


def test_a_tolerance_for_each_class(cli, datasets):
    sides = datasets / "scans/gt", datasets / "scans/pred"
    expected = [
        evaluate_masks(*sides, surface=True, tolerance=value).per_class[label]["surface_Dice"]
        for label, value in (("1", 3), ("2", 0.5))
    ]
    for text in ("3,0.5", "lesion=0.5,1=3"):
        flags = "--surface", "--tolerance", text, "--class-names", datasets / "scans/dataset.json"
        rows = cli("masks", *sides, *flags, "--json", "-").json["per_class"]
        assert [rows[name]["surface_Dice"] for name in ("organ", "lesion")] == expected


def test_every_printed_figure_is_a_gate(cli, datasets):
    scans = "masks", datasets / "scans/gt", datasets / "scans/pred", "--surface"
    assert cli(*scans, "--fail-under", "image_mDice=0.5").status == 0
    assert cli(*scans, "--fail-over", "gt_only_images=0").status == 1
    cells = "masks", datasets / "cells/gt", datasets / "cells/pred", "--instances"
    assert cli(*cells, "--iou-thresholds", "0.5,0.9", "--fail-under", "F1@0.9=0.5").status == 1


@pytest.mark.parametrize("run", [0, 1])
def test_cityscapes(shared_data, run):
    folder = shared_data / "cityscapes-synthetic"
    official = json.loads((folder / "expected.json").read_text())["runs"][run]
    options = {"preset": "cityscapes", "instance_weighted": True}
    result = evaluate_masks(folder / "gtFine", folder / official["pred"], **options)
    found = result.to_dict()
    assert {key: found["summary"][key] for key in official["stats"]} == pytest.approx(
        official["stats"], abs=1e-12
    )
    for kind in ("class", "category"):
        for metric in ("IoU", "iIoU"):
            expected = official.get(f"{kind}_{metric}", {})
            scores = {name: found[f"per_{kind}"][name][metric] for name in expected}
            assert scores == pytest.approx(expected, abs=1e-12)
    evaluator = MaskEvaluator(**options)
    for _, gt, pred in result.images:
        evaluator.update(Image.open(pred), Image.open(gt.replace("labelIds", "instanceIds")))
    assert pickle.loads(pickle.dumps(evaluator)).compute().summary == result.summary


def test_ade20k_with_its_own_table(shared_data):
    folder = shared_data / "semantic-ade20k-3"
    sides, names = (folder / "gt", folder / "pred_synthetic"), folder / "objectInfo150.csv"
    expected = evaluate_masks(*sides, preset="ade20k")
    lowered = {label: label - 1 for label in range(1, 151)}
    for options in ({"ignore_index": 0}, {"reduce_zero_label": True, "pred_label_map": lowered}):
        result = evaluate_masks(*sides, class_names=names, **options)
        assert result.summary == expected.summary and len(result.per_class) == 150
        assert result.per_class["wall"] == expected.per_class["wall"]
    with pytest.warns(InputWarning, match="count classes from 1"):
        evaluate_masks(*sides, class_names=names, reduce_zero_label=True)


def test_predictions_that_count_from_1():
    gt, names = [0, 1, 2, 2, 3], {1: "a", 2: "b", 3: "c"}
    with pytest.warns(InputWarning, match="--ignore-index 0"):
        evaluate_masks(gt, [1, 1, 2, 2, 2], reduce_zero_label=True, class_names=names)
    with pytest.raises(InputError, match="--ignore-index 0"):
        evaluate_masks(gt, [1, 1, 2, 2, 3], reduce_zero_label=True, class_names=names)
    assert (
        evaluate_masks(gt, [1, 1, 2, 2, 3], ignore_index=0, class_names=names).summary["mIoU"] == 1
    )


@pytest.mark.parametrize("layout", [{"tile": (32, 48)}, {"rowsperstrip": 7}])
def test_a_tiff_is_counted_piece_by_piece(tmp_path, monkeypatch, layout):
    gt, pred = np.random.default_rng(0).integers(5, size=(2, 2100, 2100), dtype=np.uint8)
    expected = evaluate_masks(gt, pred).confusion
    tifffile.imwrite(tmp_path / "gt.tif", gt, tile=(64, 64))
    tifffile.imwrite(tmp_path / "pred.tif", pred, **layout)
    monkeypatch.setattr(counting, "STRIP_PIXELS", 1000)
    monkeypatch.setenv("CVEVAL_MAX_IMAGE_BYTES", str(gt.size - 1))
    result = evaluate_masks(tmp_path / "gt.tif", tmp_path / "pred.tif", threads=3)
    assert np.array_equal(result.confusion, expected)


KINDS = [
    ("scans", {"regions": "organ=1,2;lesion=2", "surface": True, "tolerance": [2, 1]}),
    ("scans", {"exclude_background": True, "ignore_index": [9, 255]}),
    (
        "scans",
        {"instances": True, "components": True, "label_map": {1: 0}, "pred_label_map": {1: 0}},
    ),
    ("cells", {"instances": True, "iou_thresholds": [0.5, 0.7]}),
    ("saliency", {"soft": True}),
    ("saliency", {"threshold": 0.5}),
]


@pytest.fixture(scope="module")
def dask_client():
    # The scheduler's status page cannot be turned off, so it too gets a free port on loopback.
    where = {"host": "127.0.0.1", "dashboard_address": None}
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **where) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_polygons_on_dask(datasets, dask_client):
    sides = datasets / "saliency/polygons.json", datasets / "saliency/pred"
    remote = evaluate_masks(*sides, threshold=127, executor=dask_client)
    assert_same(remote, evaluate_masks(*sides, threshold=127))


def test_iiou_on_dask(shared_data, dask_client):
    sides = [shared_data / "cityscapes-synthetic" / side for side in ("gtFine", "pred_pixel")]
    options = {"preset": "cityscapes", "instance_weighted": True}
    remote = evaluate_masks(*sides, executor=dask_client, **options)
    assert_same(remote, evaluate_masks(*sides, **options))


@pytest.mark.parametrize(("sample", "options"), KINDS)
def test_every_route_gives_the_same_result(datasets, dask_client, tmp_path, sample, options):
    folders = datasets / sample / "gt", datasets / sample / "pred"
    expected = quietly(evaluate_masks, *folders, **options)
    assert_same(quietly(evaluate_masks, *folders, executor=dask_client, **options), expected)
    gt, pred = (sorted(folder.iterdir()) for folder in folders)
    first, rest = MaskEvaluator(**options), MaskEvaluator(**options)
    first.update(pred[:1], gt[:1])
    rest.update(pred[1:], gt[1:])
    rest.save(tmp_path / "state.npz")
    assert_same(quietly(first.merge(MaskEvaluator.load(tmp_path / "state.npz")).compute), expected)
    assert expected.table("images")["image"] == list(expected.per_image)
    cveval.write_report(expected, tmp_path / "report.html")
    assert held(tmp_path / "report.html")["pictures"]


@pytest.mark.parametrize(("sample", "options"), KINDS[:4])
def test_weights_of_0_and_1_give_a_slice(datasets, sample, options):
    folders = datasets / sample / "gt", datasets / sample / "pred"
    whole = evaluate_masks(*folders, **options)
    part = evaluate_masks(*folders, image_set=list(whole.per_image)[::2], **options)
    assert whole._rescore(np.array([0, 2]))[0] == part.summary


def test_the_table_of_images_and_classes(datasets):
    result = evaluate_masks(datasets / "scans/gt", datasets / "scans/pred", surface=True)
    table = result.table("image_classes")
    assert table["image"][-1] == "scan_3" and table["class"][-1] == "2" and table["Dice"][-1] == 0
    assert table["HD95"][1] == result.per_image_class["scan_1"]["1"]["HD95"]


def test_the_report_of_volumes_leads_with_dice(datasets, tmp_path):
    result = evaluate_masks(datasets / "scans/gt", datasets / "scans/pred", surface=True)
    cveval.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("mDice") < page.index("HD95 (mm)") < page.index("mIoU")
    assert (
        "of axis 2"
        in held(tmp_path / "report.html")["pictures"][0]["views"][0]["panels"][0]["title"]
    )
    assert "spread_Dice" in result.plots()
