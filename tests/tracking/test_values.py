import json

import numpy as np
import pytest

from cveval import evaluate_tracking
from cveval.tracking import overlaps
from tests.reference import tracking as reference
from tests.tracking.sets import assert_official, random_sequence, trackeval_scores, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
SETS = ["mot15-4", "mot17-3", "rules-synthetic", "ties-synthetic"]
DISTRACTORS = {"mot15": None, "mot17": (2, 7, 8, 12), "mot20": (2, 6, 7, 8, 12)}


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("name", SETS)
def test_equals_the_official_values(name, threads, shared_data, monkeypatch):
    monkeypatch.setattr(overlaps, "_RUN_BOXES", 4000 // threads)
    folder = shared_data / f"tracking-{name}"
    for run in json.loads((folder / "expected.json").read_text())["runs"]:
        # Without its preprocessing, any benchmark has the rules of MOT15.
        protocol = run["benchmark"].lower() if run["preprocess"] else "mot15"
        options = {"protocol": protocol, "sequences": list(run["sequences"]), "threads": threads}
        result = evaluate_tracking(folder / "gt", folder / run["pred"], **options)
        assert_official(result, run["sequences"] | {"(all)": run["combined"]})
        for key, curve in run["combined"]["per_alpha"].items():
            if key in result.summary:
                assert result.table("thresholds")[key] == pytest.approx(curve, rel=0, abs=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "protocol"), [("mot15-4", "mot15"), ("mot17-3", "mot17")])
def test_real_files_show_their_protocol_and_raise_no_doubt(name, protocol, shared_data):
    folder = shared_data / f"tracking-{name}"
    result = evaluate_tracking(folder / "gt", folder / "pred")
    assert (result.settings["protocol"], result.warnings) == (protocol, ())


@pytest.mark.parametrize("seed", range(10))
def test_equals_trackeval_on_random_sets(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    for number in range(30):
        # Past 128 boxes in a frame, NumPy sums in halves.
        size = (300, 4) if number == 0 else (rng.choice([3, 12, 30]), 12)
        sequences = {f"s{at}": random_sequence(rng, *size) for at in range(rng.integers(1, 4))}
        folders = write_tree(tmp_path / str(number), sequences)
        protocol = str(rng.choice(list(DISTRACTORS)))
        official = trackeval_scores(tmp_path / str(number), 12, protocol.upper())
        for threads, boxes in ((1, 1 << 15), (2, 40), (7, 1)):
            monkeypatch.setattr(overlaps, "_RUN_BOXES", boxes)
            result = evaluate_tracking(*folders, protocol=protocol, threads=threads)
            assert_official(result, official)


def test_equals_its_twin():
    rng = np.random.default_rng(10)
    for _ in range(60):
        (gt, pred), protocol = random_sequence(rng), str(rng.choice(list(DISTRACTORS)))
        result = evaluate_tracking(gt, pred, protocol=protocol)
        frames = list(reference.frames(gt, pred, DISTRACTORS[protocol]))
        for level in (0, 9, 14):
            expected = reference.hota(frames, 0.05 + 0.05 * level)
            found = list(result.per_threshold.values())[level]
            assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)
        counts, switches = reference.clear(frames)
        expected = counts | {"IDTP": reference.identity_hits(frames)}
        (found,) = result.per_class.values()
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)
        assert list(zip(*list(result.table("switches").values())[2:], strict=True)) == switches


def test_each_class_is_scored_as_if_it_were_alone():
    rng = np.random.default_rng(11)
    sides = {label: [random_sequence(rng) for _ in range(3)] for label in (0, 2, 40)}
    gt, pred = {}, {}
    for at, name in enumerate("abc"):
        for label, sequences in sides.items():
            for rows in sequences[at]:
                rows[:, 7] = label
        gt[name] = np.vstack([sequences[at][0] for sequences in sides.values()])
        pred[name] = np.vstack([sequences[at][1] for sequences in sides.values()])
    result = evaluate_tracking(gt, pred)
    assert result.settings["protocol"] == "multiclass"
    for label, sequences in sides.items():
        alone = (dict(zip("abc", side, strict=True)) for side in zip(*sequences, strict=True))
        assert (
            result.per_class[str(label)]
            == evaluate_tracking(*alone, protocol="mot15").per_class["all"]
        )
    rows = result.per_class.values()
    assert result.summary["HOTA"] == pytest.approx(np.mean([row["HOTA"] for row in rows]))
    assert result.summary["MOTA"] == pytest.approx(np.mean([row["MOTA"] for row in rows]))
    assert result.summary["IDSW"] == sum(row["IDSW"] for row in rows) > 0
    assert result.summary["IDSW"] == sum(row["IDSW"] for row in result.per_sequence.values())


def test_a_switch_worked_by_hand():
    gt = [[frame, 4, 0, 0, 10, 10] for frame in range(1, 6)]
    pred = [[frame, track, 0, 0, 10, 8] for frame, track in ((1, 7), (2, 7), (3, 7), (5, 9))]
    result = evaluate_tracking(gt, pred)
    expected = {"MOTA": 3 / 5, "MOTP": 0.8, "IDSW": 1, "Frag": 0, "MT": 0, "IDF1": 6 / 9}
    assert {key: result.summary[key] for key in expected} == pytest.approx(expected)
    # Three matches share 3 of 5 frames, and one shares 1 of 5.
    assert result.per_threshold[0.8]["HOTA"] == pytest.approx((4 / 5 * (9 / 5 + 1 / 5) / 4) ** 0.5)
    assert result.per_threshold[0.85]["HOTA"] == 0
    table = {key: list(column) for key, column in result.table("switches").items()}
    assert table == {
        "sequence": ["sequence"],
        "class": ["all"],
        "frame": [5],
        "gt_id": [4],
        "previous_pred_id": [7],
        "pred_id": [9],
    }
