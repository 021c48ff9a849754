"""Gates on change, the metric that decides, p-values, and resampling by group."""

import numpy as np
import pytest
from scipy import stats

import cveval
from cveval.analysis.student import critical_t, holm, two_sided_p

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
TIME = {str(at): "day" if at < 36 else "night" for at in range(40)}


@pytest.fixture(scope="module")
def models():
    """B is better on class 1, and loses class 2 at night."""
    gt = np.zeros((40, 8, 12), int)
    gt[:, 1:7, 1:7], gt[:, 2:5, 9:11] = 1, 2
    a, b = gt.copy(), gt.copy()
    a[:, 1:3, 1:7] = 0
    a[::2, 3, 1:7] = 0
    b[36:, :, 8:] = 0
    names = ["road", "car", "person"]
    return [cveval.evaluate_masks(gt, pred, class_names=names, surface=True) for pred in (a, b)]


def failed(comparison, **drops):
    return [text.split()[0] for text in cveval.failed_gates(comparison, max_drop=drops)]


def test_max_drop_bounds_a_metric_a_class_and_every_class(models):
    change = cveval.compare(*models, resamples=40)
    assert change.verdict == "better" and failed(change, mIoU=0) == []
    assert (
        failed(change, **{"IoU/*": 0.05})
        == failed(change, **{"IoU/person": 0.05})
        == ["IoU/person"]
    )
    assert failed(change, **{"IoU/*": 0.05, "IoU/person": 0.1}) == []
    # A distance gets worse as it grows.
    assert failed(change, **{"HD95/*": 0.5}) == ["HD95/person"]
    assert failed(cveval.compare(*models[::-1], resamples=40), **{"HD95/*": 0.5}) == ["HD95/car"]


def test_max_drop_holds_in_each_slice(models):
    change = cveval.compare(*models, by=TIME, resamples=40)
    failures = cveval.failed_gates(change, max_drop={"mIoU": 0.05, "IoU/*": 0.2})
    assert [text.split()[0] for text in failures] == ["mIoU", "IoU/person"]
    assert all("slice 'night'" in text for text in failures) and "from 1 to 0" in failures[1]
    a, b = (cveval.slices(model, TIME)["night"].summary["mIoU"] for model in models)
    assert change.table("slices")["mIoU"][1] == b - a


@pytest.mark.parametrize(
    ("drops", "words"),
    [
        ({"AP": 0.1}, "no metric 'AP'"),
        ({"mIoU/*": 0.1}, "'IoU/road'"),
        ({"IoU/bus": 0.1}, "no metric"),
        ({"gt_pixels/*": 1}, "neither more nor less"),
        ({"mIoU": -1}, "0 or more"),
    ],
)
def test_a_gate_that_cannot_be_checked_is_an_error(models, drops, words):
    with pytest.raises(cveval.InputError, match=words):
        failed(cveval.compare(*models, resamples=40), **drops)


@pytest.mark.parametrize(
    ("metric", "verdict"),
    [("image_mDice", "better"), ("recall/person", "worse"), ("HD95/car", "better")],
)
def test_another_metric_can_decide(models, metric, verdict):
    change = cveval.compare(*models, metric=metric, resamples=400)
    a, b = (model.flatten(per_class=True)[metric] for model in models)
    assert (change.metric, change.verdict, change.summary[metric]) == (metric, verdict, b - a)
    assert metric in str(change).splitlines()[-1] and change.models[0].verdict in (None, "better")


def test_the_units_that_moved_most_come_first(models):
    table = cveval.compare(*models, resamples=40).table("changes")
    assert (np.diff(np.abs(table["difference"])) <= 0).all()
    worse = {
        name
        for name, change in zip(table["image"], table["change"], strict=True)
        if change == "worse"
    }
    assert worse == {"36", "37", "38", "39"}


@pytest.mark.parametrize("freedom", [1, 1.5, 2.7, 30, 999])
def test_students_t_is_scipys(freedom):
    t = np.array([0, 0.1, -1, 2, 4, 12, np.inf])
    assert two_sided_p(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-5)
    assert critical_t(0.95, freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-5)


def test_holm():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5]))
    assert corrected == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.5], nan_ok=True)


def test_p_values_are_corrected_over_classes_and_models(models):
    pair = cveval.compare(*models, resamples=100)
    alone = cveval.compare(*models, metric="precision/road", resamples=100).p_values
    assert pair.p_values["precision/road"] == pytest.approx(3 * alone["precision/road"])
    low, high = pair.intervals.summary["mIoU"]
    exact = cveval.compare(*models, resamples=100, confidence=0.9).p_values["mIoU"]
    assert exact == pair.p_values["mIoU"] < 0.05 and 0 < low < high
    assert cveval.compare(*models, models[0], resamples=100).p_values["mIoU"] == 2 * exact
    assert cveval.compare(models[0], models[0], resamples=40).p_values["mIoU"] == 1


def test_copies_of_a_frame_add_nothing_when_videos_are_drawn():
    gt, pred = np.random.default_rng(0).integers(0, 2, (2, 30, 4, 4))
    frames = cveval.evaluate_masks(gt.repeat(9, 0), pred.repeat(9, 0))
    videos = {str(at): at // 9 for at in range(270)}
    whole = cveval.bootstrap(frames, resample_by=videos, resamples=60).intervals
    stills = cveval.bootstrap(cveval.evaluate_masks(gt, pred), resamples=60).intervals
    assert whole.summary["mIoU"] == pytest.approx(stills.summary["mIoU"]) and whole.unit == "group"
    with pytest.raises(cveval.InputError, match="exactly one group"):
        cveval.bootstrap(frames, resample_by={"0": "a", "1": "b"})


def test_the_command_line_from_saved_results(cli, datasets, tmp_path):
    gt, *preds = (datasets / "coco" / f"{name}.json" for name in ("gt", "pred_b", "pred"))
    saved = tmp_path / "a.npz", tmp_path / "b.npz"
    for pred, path in zip(preds, saved, strict=True):
        assert cli("detect", gt, pred, "--save", path).status == 0
    flags = "--by", "width", "--resamples", 40, "--max-drop", "AP/*=0.1", "--json", "-"
    outcomes = [
        cli("compare", *files, *flags) for files in ([gt, *preds], saved, [gt, saved[0], preds[1]])
    ]
    for outcome in outcomes:
        assert outcome.status == 1 and "in the slice" in outcome.err
        assert outcome.json | {"models": 0} == outcomes[0].json | {"models": 0}
    assert "scored already" in cli("compare", *saved, "--iou-type", "segm").err
    assert "none.csv" in cli("compare", "x", "y", "z", "--by", "none.csv").err
