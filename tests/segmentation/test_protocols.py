import importlib
import json
import sys
import types
import warnings
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from scipy import ndimage

import cveval
from cveval import InputError, InputWarning, MaskEvaluator, evaluate_masks
from cveval.report import render
from tests.manual import ROOT

CLASSES = 4


def cases(seed=0, one_sided=True, count=7):
    """Blobs of three structures. Some cases lack one on both sides, or on one, and one is empty."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(
        rng.normal(size=(2, CLASSES, count, 6, 9, 11)), (0, 0, 0, 1, 1, 1)
    )
    gt, pred = (np.uint8(field.argmax(0)) for field in (fields[0], fields[0] + 0.6 * fields[1]))
    gt[0] = pred[0] = 0
    gt[1][gt[1] == 2] = pred[1][pred[1] == 2] = 0
    if one_sided:
        gt[2][gt[2] == 1] = pred[3][pred[3] == 3] = gt[4] = 0
    return gt, pred


@pytest.fixture
def nnunet(monkeypatch, tmp_path):
    """nnU-Net's evaluation of two folders, on threads and without its plans of networks."""
    pytest.importorskip("nnunetv2")
    plans = "nnunetv2.utilities.plans_handling.plans_handler"
    monkeypatch.setitem(sys.modules, plans, types.SimpleNamespace(PlansManager=None))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tool = importlib.import_module("nnunetv2.evaluation.evaluate_predictions")
    threads = types.SimpleNamespace(get_context=lambda _: types.SimpleNamespace(Pool=ThreadPool))
    monkeypatch.setattr(tool, "multiprocessing", threads)
    itk, folders = (
        pytest.importorskip("SimpleITK"),
        [str(tmp_path / side) for side in ("gt", "pred")],
    )

    def run(sides, labels, void=None):
        for name, volumes in zip(("gt", "pred"), sides, strict=True):
            (tmp_path / name).mkdir()
            for at, volume in enumerate(volumes):
                itk.WriteImage(itk.GetImageFromArray(volume), tmp_path / name / f"c{at}.nii.gz")
        path = tmp_path / "pred" / "summary.json"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tool.compute_metrics_on_folder(
                *folders, str(path), tool.SimpleITKIO(), ".nii.gz", labels, void, 1
            )
        return folders, path

    return run


@pytest.mark.parametrize(
    ("labels", "flags"),
    [([1, 2, 3], ""), ([(1, 2, 3), (1, 3), 3], "--regions=WT=1,2,3;TC=1,3;ET=3 --ignore-index=4")],
)
def test_equals_nnunet(cli, nnunet, labels, flags):
    gt, pred = cases(count=21)
    if flags:
        gt[:, 0, :3] = 4
    folders, path = nnunet((gt, pred), labels, 4 if flags else None)
    theirs, options = path.read_text(), ["--protocol", "nnunet", "--nnunet-summary", path]
    ours = cli("masks", *folders, *flags.split(), *options, "--json", "-").json
    assert path.read_text() == theirs and ours["headline"] == "Dice" and not ours["warnings"]
    assert ours["summary"]["Dice"] == json.loads(theirs)["foreground_mean"]["Dice"]


def test_two_models_do_not_share_one_summary(cli, tmp_path):
    scans = ROOT / "datasets" / "scans"
    sides = scans / "gt", scans / "pred", scans / "pred"
    refused = cli("compare", *sides, "--nnunet-summary", tmp_path / "summary.json")
    assert refused.status == 2 and "one model" in refused.err


def test_a_class_that_no_case_has(nnunet):
    folders, path = nnunet(cases(), [1, 2, 3, 4])
    with pytest.warns(InputWarning, match="nnU-Net gives NaN"):
        result = evaluate_masks(*folders, protocol="nnunet", num_classes=5)
    np.testing.assert_equal(result.to_nnunet(), json.loads(path.read_text()))
    assert result.summary["Dice"] == evaluate_masks(*folders, protocol="nnunet").summary["Dice"]


def one_hot(labels):
    torch = pytest.importorskip("torch")
    return torch.from_numpy(labels[:, None] == np.arange(CLASSES).reshape(-1, 1, 1, 1))


@pytest.mark.parametrize(("one_sided", "background"), [(True, False), (False, False), (True, True)])
def test_equals_monai(one_sided, background):
    gt, pred = cases(1, one_sided)
    spacing, tolerances = (0.3, 0.1, 0.1), [0.1, 0.3, 0.2, 0.1][not background :]
    options = {"include_background": background}
    result = evaluate_masks(
        gt, pred, protocol="monai", surface=True, spacing=spacing, tolerance=tolerances, **options
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        monai = pytest.importorskip("monai.metrics")
        metrics = {
            "HD": monai.HausdorffDistanceMetric(**options),
            "HD95": monai.HausdorffDistanceMetric(percentile=95, **options),
            "ASD_pred_to_gt": monai.SurfaceDistanceMetric(**options),
            "ASSD": monai.SurfaceDistanceMetric(symmetric=True, **options),
            "surface_Dice": monai.SurfaceDiceMetric(tolerances, **options),
            "Dice": monai.DiceMetric(**options),
        }
        for key, metric in metrics.items():
            metric(one_hot(pred), one_hot(gt), **({} if key == "Dice" else {"spacing": spacing}))
            assert result.summary[key] == pytest.approx(metric.aggregate().item(), rel=1e-6), key
            rows = list(result.per_class.values())[not background :]
            own = [row["image_Dice" if key == "Dice" else key] for row in rows]
            assert own == pytest.approx(metric.aggregate("mean_batch").tolist(), rel=1e-6), key
    assert np.isinf(result.summary["HD95"]) == one_sided and result.headline == "Dice"


def test_every_plane_of_a_multi_label_mask_counts():
    gt, pred = cases()
    planes = [side[:, None] >= np.arange(1, 4).reshape(-1, 1, 1, 1) for side in (gt, pred)]
    options = {"protocol": "monai", "surface": True}
    ours = evaluate_masks(*planes, multilabel=True, **options).summary
    regions = evaluate_masks(gt, pred, regions="a=1,2,3;b=2,3;c=3", **options).summary
    assert (ours["Dice"], ours["surface_Dice"]) == (regions["Dice"], regions["surface_Dice"])


@pytest.mark.filterwarnings("ignore:There are only 7")
@pytest.mark.parametrize("protocol", ["nnunet", "monai"])
def test_every_route_gives_the_same(tmp_path, protocol):
    (gt, pred), options = cases(), {"protocol": protocol, "surface": True}
    result, evaluator = evaluate_masks(gt, pred, **options), MaskEvaluator(**options)
    evaluator.update(pred, gt)
    evaluator.save(tmp_path / "state.npz")
    assert MaskEvaluator.load(tmp_path / "state.npz").compute().summary == result.summary
    result.save(tmp_path / "result.npz")
    some = cveval.slices(cveval.load_result(tmp_path / "result.npz"), dict(enumerate("abababa")))
    assert some["a"].summary == evaluate_masks(gt[::2], pred[::2], **options).summary
    rival = evaluate_masks(gt, np.roll(pred, 1, -1), **options)
    comparison = cveval.compare(rival, result, resamples=40)
    assert comparison.metric == "Dice" and comparison.summary["Dice"] > 0
    for shown in (cveval.bootstrap(result, resamples=40), comparison):
        assert "Dice" in render(shown, None, 1) and json.dumps(shown.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "options", [{"empty_score": 1}, {"include_background": True}, {"soft": True}, {"protocol": "x"}]
)
def test_refusals(options):
    with pytest.raises(InputError, match=next(iter(options))):
        evaluate_masks(*cases(), **{"protocol": "nnunet"} | options)


@pytest.mark.parametrize(
    ("name", "options", "key"),
    [
        ("JaccardIndex", {}, "mIoU"),
        ("JaccardIndex", {"average": "weighted"}, "frequency_weighted_IoU"),
        ("JaccardIndex", {"average": "none"}, "IoU/"),
        ("MeanIoU", {}, "image_class_IoU"),
        ("MeanIoU", {"per_class": True}, "image_IoU/"),
        ("DiceScore", {}, "image_mDice"),
        ("DiceScore", {"average": "none"}, "image_Dice/"),
        ("DiceScore", {"aggregation_level": "global"}, "mDice"),
        ("DiceScore", {"average": "micro"}, "per_image"),
    ],
)
@pytest.mark.filterwarnings("ignore:DiceScore metric currently")
def test_the_names_of_torchmetrics(name, options, key):
    torch, torchmetrics = pytest.importorskip("torch"), pytest.importorskip("torchmetrics")
    gt, pred = cases()
    for background in (True,) if name == "JaccardIndex" or key == "per_image" else (True, False):
        if name == "JaccardIndex":
            metric = torchmetrics.JaccardIndex("multiclass", num_classes=CLASSES, **options)
        else:
            kind = getattr(importlib.import_module("torchmetrics.segmentation"), name)
            metric = kind(CLASSES, background, input_format="index", **options)
        metric.update(torch.from_numpy(pred).long(), torch.from_numpy(gt).long())
        result = evaluate_masks(gt, pred, exclude_background=not background)
        flat = result.flatten(per_class=True)
        flat["per_image"] = result.image_scores["pixel_accuracy"].mean()
        keys = [f"{key}{at}" for at in range(not background, CLASSES)] if "/" in key else [key]
        assert [flat[one] for one in keys] == pytest.approx(
            metric.compute().ravel().tolist(), rel=1e-6
        )
