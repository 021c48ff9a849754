"""`explain`, `compare` and the gates, from the command line."""

import json

import pytest

import cveval

GT, A, B = "coco/gt.json", "coco/pred.json", "coco/pred_b.json"


@pytest.fixture(autouse=True)
def in_the_samples(datasets, monkeypatch):
    monkeypatch.chdir(datasets)


@pytest.mark.parametrize(
    ("command", "metric"),
    [
        (f"detect {GT} {A}", "AP"),
        (f"explain {GT} {A}", "AP50"),
        ("masks masks/gt masks/pred", "mIoU"),
        ("masks scans/gt scans/pred --surface", "HD95"),
        ("panoptic panoptic/gt.json panoptic/pred.json", "PQ"),
        ("classify classification/labels.csv classification/scores.csv", "accuracy"),
        ("regress regression/depth.npy regression/depth_pred.npy", "RMSE"),
    ],
)
def test_a_gate_passes_at_the_score_and_fails_just_past_it(cli, command, metric):
    words = [*command.split(), "--json", "-"]
    value = cli(*words).json["summary"][metric]
    for side, past in (("under", value + 1e-12), ("over", value - 1e-12)):
        assert cli(*words, f"--fail-{side}", f"{metric}={value!r}").status == 0
        failed = cli(*words, f"--fail-{side}", f"{metric}={past!r}")
        assert (failed.status, failed.json["summary"][metric]) == (1, value)
        assert f"failed: {metric} is " in failed.err


def test_every_failed_gate_is_named(cli):
    gates = ["AP=0.1", "AP50=35", "AP/dog=0.99", "AP75=0"]
    flags = [word for gate in gates for word in ("--fail-under", gate)]
    lines = cli("detect", GT, A, "--iou-thresholds", "0.5", *flags).err.splitlines()
    assert [line.split()[1] for line in lines] == ["AP50", "AP/dog", "AP75"]
    assert "not percentages" in lines[0]
    assert "undefined" in lines[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-under mAP=0.3", "Choose from AP, AP50"),
        ("--fail-under 0.3", "METRIC=NUMBER"),
        ("--fail-under AP=nan", "METRIC=NUMBER"),
        ("--seed 1", "without --interval"),
    ],
)
def test_a_mistyped_gate_is_not_a_failed_one(cli, flags, message):
    outcome = cli("detect", GT, A, *flags.split())
    assert outcome.status == 2
    assert message in outcome.err


def test_compare_fails_only_on_a_drop(cli):
    flags = ["--fail-on-regression", "--resamples", "100", "--json", "-"]
    better, same, worse = (cli("compare", GT, *pair, *flags) for pair in [(A, B), (A, A), (B, A)])
    verdicts = [(outcome.status, outcome.json["verdict"]) for outcome in (better, same, worse)]
    assert verdicts == [(0, "better"), (0, "undecided"), (1, "worse")]
    assert "B is worse than A: AP changes by -" in worse.err
    results = (cveval.evaluate_detections(GT, pred) for pred in (A, B))
    assert better.json == cveval.compare(*results, names=[A, B], resamples=100).to_dict()


def test_compare_recognises_masks_and_refuses_the_flags_of_detect(cli):
    words = ["compare", "masks/gt", "masks/pred", "masks/gt", "--resamples", "40", "--json", "-"]
    outcome = cli(*words, "--fail-under", "mIoU=1")
    assert (outcome.status, outcome.json["verdict"]) == (0, "better")
    assert "not a flag of masks" in cli(*words, "--max-dets", "5").err


def test_explain_names_the_cause_and_repairs_nothing(cli, datasets, tmp_path):
    results = json.loads((datasets / A).read_text())
    for result in results:
        result["category_id"] -= 1
    (tmp_path / "pred.json").write_text(json.dumps(results))
    sound, shifted = (
        cli("explain", GT, p, "--json", "-").json for p in (A, tmp_path / "pred.json")
    )
    assert sound["likely_causes"] == []
    assert shifted["likely_causes"][0]["AP"] == sound["summary"]["AP"]
    assert shifted["summary"]["AP"] < 0.05
    assert "Likely cause: class ids are shifted" in cli("explain", GT, tmp_path / "pred.json").out
