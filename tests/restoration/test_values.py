"""PSNR, SSIM and MS-SSIM against the twin, the oracles, and the stored values of other tools."""

import json
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from cveval import InputError, evaluate_restoration
from cveval.base.options import SsimConvention
from cveval.restoration.conventions import CONVENTIONS
from cveval.restoration.similarity import ImagePair, means
from tests.reference.ssim import ssim
from tests.restoration.pairs import noisy_pair

EXACT, FLOAT32, FLAT_FLOAT32 = 1e-9, 2e-5, 4e-4


def test_the_choices_are_the_table():
    assert get_args(SsimConvention) == tuple(CONVENTIONS)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_kernel_equals_its_twin_at_every_edge_of_a_strip_and_a_tile(convention):
    least = CONVENTIONS[convention].window
    shapes = [(height, least) for height in (least, *range(95, 104), 193)]
    for shape in shapes + [(least + 1, width) for width in (*range(127, 141), 270)]:
        gt, pred = noisy_pair(shape)
        found = means(
            ImagePair(gt[..., None], pred[..., None], 255), CONVENTIONS[convention], 2, None
        )
        errors = (gt.astype(float) - pred) / 255
        expected = abs(errors).mean(), (errors**2).mean(), *ssim(gt, pred, 255, convention)
        assert np.ravel(found) == pytest.approx(expected, abs=1e-11), shape


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_equal_images_are_perfect(convention):
    gt = noisy_pair((20, 30, 3))[0]
    summary = evaluate_restoration(gt, gt, convention=convention, luma=True).summary
    assert summary == {"PSNR": np.inf, "SSIM": 1, "MAE": 0, "MSE": 0}


def test_it_equals_scikit_image():
    metrics = pytest.importorskip("skimage.metrics")
    gt, pred = noisy_pair((110, 150, 3))
    gaussian = {"gaussian_weights": True, "use_sample_covariance": False}
    for convention, options in ("wang", gaussian), ("skimage", {}):
        summary = evaluate_restoration(gt, pred, convention=convention).summary
        expected = metrics.structural_similarity(gt, pred, channel_axis=2, **options)
        assert summary["SSIM"] == pytest.approx(expected, abs=1e-12)
    assert summary["PSNR"] == pytest.approx(metrics.peak_signal_noise_ratio(gt, pred), abs=1e-12)
    assert summary["MSE"] * 255**2 == pytest.approx(metrics.mean_squared_error(gt, pred))


def test_it_equals_torchmetrics_on_tensors():
    torch = pytest.importorskip("torch")
    image = pytest.importorskip("torchmetrics.functional.image")
    gt, pred = (
        torch.tensor(side / 255).permute(2, 0, 1)[None] for side in noisy_pair((177, 179, 3))
    )
    options = {"convention": "torchmetrics", "data_range": 1, "ms_ssim": True}
    summary = evaluate_restoration(gt, pred.clone().requires_grad_(), **options).summary
    for key, oracle in (
        ("SSIM", image.structural_similarity_index_measure),
        ("MS_SSIM", image.multiscale_structural_similarity_index_measure),
    ):
        assert summary[key] == pytest.approx(float(oracle(pred, gt, data_range=1.0)), abs=EXACT)


@pytest.fixture(scope="module")
def stored(shared_data):
    return json.loads((shared_data / "restoration/expected.json").read_text())


def stored_pairs(shared_data, stored):
    folder = shared_data / "restoration"
    for group in "set5", "tid2013", "rules":
        for name, tools in stored[group]["per_image"].items():
            paths = [folder / group / side / f"{name}.png" for side in ("gt", "pred")]
            if group == "set5":
                paths = folder / f"set5/HR/{name}_HR_x4.png", folder / f"set5/SR/{name}_RCAN_x4.png"
            yield group, name, paths, tools


def test_the_stored_values_of_every_tool(shared_data, stored):
    for group, name, paths, tools in stored_pairs(shared_data, stored):

        def check(expected, tolerance, paths=paths, name=name, **options):
            summary = evaluate_restoration(*paths, **options).summary
            for key, value in expected.items():
                assert summary[key.upper()] == pytest.approx(float(value), abs=tolerance), name

        skimage, torchmetrics = tools["skimage"], tools["torchmetrics"]
        check(
            {"psnr": skimage["psnr"], "ssim": skimage["ssim_default"]}, EXACT, convention="skimage"
        )
        if name == "too_small":
            with pytest.raises(InputError, match="needs 11 pixels"):
                evaluate_restoration(*paths)
            continue
        noise = FLAT_FLOAT32 if name == "flat" else FLOAT32
        check({"ssim": skimage["ssim_gaussian"]}, EXACT)
        check({"ssim": tools["pytorch_msssim"]["ssim"], "psnr": torchmetrics["psnr"]}, noise)
        check({"ssim": torchmetrics["ssim_float64"]}, EXACT, convention="torchmetrics")
        check(tools["pytorch_ssim"], noise, convention="3dgs")
        for key, values in tools.get("basicsr", {}).items():
            luma, crop = key.startswith("y"), 4 * key.endswith("crop4")
            check(values, EXACT, luma=luma, crop_border=crop)
        if "y" in tools.get("matlab", {}):
            # This script rounds its Y to float32 at other steps than BasicSR does.
            check(tools["matlab"]["y"], 1e-5, luma=True, crop_border=4 * (group == "set5"))
        if isinstance(torchmetrics["ms_ssim"], str):
            with pytest.raises(InputError, match="MS-SSIM needs 176 pixels"):
                evaluate_restoration(*paths, ms_ssim=True)
            continue
        check({"ms_ssim": torchmetrics["ms_ssim"]}, noise, convention="torchmetrics", ms_ssim=True)
        images = [np.asarray(Image.open(path)) for path in paths]
        # Of an odd side, pytorch-msssim has a rule of its own.
        if not any(side % 16 for side in images[0].shape[:2]) or name == "inverted":
            check({"ms_ssim": tools["pytorch_msssim"]["ms_ssim"]}, noise, ms_ssim=True)
        weights = [0.298936021293775, 0.587043074451121, 0.114020904255103]
        grey = [one if one.ndim == 2 else np.rint(one @ weights) for one in images]
        expected = {k: 0 if v == "complex" else v for k, v in tools["matlab"]["grey"].items()}
        check(expected, EXACT, grey, data_range=255, ms_ssim=True)


def test_the_table_of_conventions_has_each_tools_mean(shared_data, stored, cli):
    folder, mean = shared_data / "restoration/set5", stored["set5"]["mean"]
    flags = "--luma", "--crop-border", 4, "--all-conventions", "--json", "-"
    outcome = cli("restore", folder / "HR", folder / "SR", *flags)
    assert outcome.err == "" and "luma (Y), 4 pixels" in outcome.json["title"]
    rows, paper = outcome.json["conventions"], mean["basicsr"]["y_crop4"]
    assert outcome.json["summary"]["PSNR"] == pytest.approx(paper["psnr"], abs=EXACT)
    assert rows["luma, crop 4"]["wang"] == pytest.approx(paper["ssim"], abs=EXACT)
    assert rows["all channels"] == {
        "PSNR": pytest.approx(mean["skimage"]["psnr"], abs=EXACT),
        "PSNR_pooled": pytest.approx(
            stored["set5"]["torchmetrics_PeakSignalNoiseRatio_over_all_images"], abs=FLOAT32
        ),
        "wang": pytest.approx(mean["basicsr"]["rgb"]["ssim"], abs=EXACT),
        "skimage": pytest.approx(mean["skimage"]["ssim_default"], abs=EXACT),
        "torchmetrics": pytest.approx(mean["torchmetrics"]["ssim_float64"], abs=EXACT),
        "3dgs": pytest.approx(mean["pytorch_ssim"]["ssim"], abs=FLOAT32),
    }
