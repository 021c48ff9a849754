"""The infinite PSNR of equal images, through every shared feature."""

import math
import shutil

import pytest

import cveval
from tests.restoration.pairs import noisy_pair

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def model(noise, equal=()):
    pairs = [noisy_pair((12, 12), seed, noise * (seed not in equal)) for seed in range(30)]
    return cveval.evaluate_restoration(*zip(*pairs, strict=True))


def test_every_output(cli, datasets, tmp_path):
    gt, pred = (
        datasets / "restoration/gt",
        shutil.copytree(datasets / "restoration/pred", tmp_path / "pred"),
    )
    shutil.copy(gt / "scene_1.png", pred)
    flags = ["--interval", "--resamples", 40, "--report-images", 2]
    for name in "json", "csv", "markdown", "report", "save":
        flags += f"--{name}", tmp_path / name
    outcome = cli("restore", gt, pred, *flags, "--fail-under", "PSNR=99", "--fail-over", "PSNR=99")
    assert outcome.status == 1 and outcome.err.count("failed") == 1, outcome.err
    assert "PSNR is inf, which is over 99" in outcome.err and "in 1 of 8 images" in outcome.out
    assert "(all),inf,,," in (tmp_path / "csv").read_text()
    page = (tmp_path / "report").read_text("utf-8")
    assert "2 have pictures" in page and "infinite for 1 more" in page
    for name in "json", "save":
        loaded = cveval.load_result(tmp_path / name)
        assert loaded.summary["PSNR"] == math.inf
        content = loaded.to_dict()
        assert content["summary"]["PSNR"] == content["per_image"]["scene_1"]["PSNR"] == "inf"
        assert content["metrics"]["PSNR"] == ["higher", [None, None], "dB"]
        ends = content["intervals"]["summary"]
        assert ends["PSNR"] == [None, None] and ends["SSIM"][0] < ends["SSIM"][1]


@pytest.mark.parametrize("metric", ["PSNR", "image_PSNR"])
def test_an_image_that_both_get_right_hides_no_regression(metric):
    a, b = model(5, [0]), model(20, [0])
    halves = {str(at): "ab"[at % 2] for at in range(30)}
    with pytest.warns(cveval.InputWarning, match="rough"):
        comparison = cveval.compare(a, b, metric=metric, by=halves, resamples=40)
    changes = comparison.table("changes")["difference"]
    assert comparison.summary[metric] == pytest.approx(changes.sum() / 30)
    assert comparison.verdict == "worse" and len(changes) == 29
    assert len(cveval.failed_gates(comparison, max_drop={metric: 1})) == 3


def test_two_lossless_models_pass():
    comparison = cveval.compare(model(0), model(0), resamples=40)
    assert comparison.summary["PSNR"] == 0 and comparison.models[0].difference["PSNR"] == 0
    assert cveval.failed_gates(comparison, max_drop={"PSNR": 0}, fail_on_regression=True) == []


def test_an_infinite_change(tmp_path):
    lossless, lossy = model(0), model(5)
    worse, better = (
        cveval.compare(*both, resamples=40) for both in ((lossless, lossy), (lossy, lossless))
    )
    assert [one.to_dict()["summary"]["PSNR"] for one in (worse, better)] == ["-inf", "inf"]
    assert "worse by inf" in cveval.failed_gates(worse, max_drop={"PSNR": 1})[0]
    assert "PSNR is infinite" in cveval.failed_gates(worse, fail_on_regression=True)[0]
    assert cveval.failed_gates(better, max_drop={"PSNR": 1}) == []
    assert "has no interval" in str(worse) and "nan" not in str(worse) + worse.to_markdown()
    cveval.write_report(worse, tmp_path / "a.html")
    assert cveval.compare(lossless, lossy, metric="SSIM", resamples=40).verdict == "worse"
    crossed = cveval.compare(model(5, [0]), model(5, [1]), resamples=40)
    assert "infinite for both" in cveval.failed_gates(crossed, max_drop={"PSNR": 1})[0]
