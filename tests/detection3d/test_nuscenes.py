"""nuScenes: the matching against its twin, the routes against each other, and bad input."""

import copy
import gzip
import json
import shutil

import numpy as np
import pytest

import cveval
from cveval import evaluate_detections_3d as evaluate
from cveval.detection3d import protocols
from cveval.results.tables import plain
from tests.reference import nuscenes as twin


@pytest.fixture
def root(datasets, tmp_path):
    return shutil.copytree(datasets / "nuscenes", tmp_path / "nuscenes")


@pytest.fixture
def submission(root):
    return json.loads((root / "results_nusc.json").read_text())


def rewrite(root, table, change):
    path = root / "v1.0-mini" / f"{table}.json"
    rows = [change(row) for row in json.loads(path.read_text())]
    path.write_text(json.dumps([row for row in rows if row]))
    return rows


def box(token, x, y, score):
    shape = {"translation": [x, y, 0], "size": [2, 4, 1], "rotation": [1, 0, 0, 0]}
    named = {"detection_name": "car", "detection_score": score, "attribute_name": ""}
    return {"sample_token": token, "velocity": [0, 0], **shape, **named}


@pytest.mark.parametrize("seed", range(3))
def test_the_matching_equals_its_twin(root, submission, seed):
    rng = np.random.default_rng(seed)

    def point():
        return (rng.integers(12, size=2) / 2).tolist()

    rewrite(root, "ego_pose", lambda row: row | {"translation": [0, 0, 0]})
    rewrite(root, "category", lambda row: row | {"name": "vehicle.car"})
    rows = rewrite(
        root,
        "sample_annotation",
        lambda row: row | {"translation": [*point(), 0], "num_lidar_pts": int(rng.random() < 0.2)},
    )
    gt = [(row["sample_token"], *row["translation"][:2]) for row in rows if row["num_lidar_pts"]]
    tokens = rng.permutation([*submission["results"]]).tolist()
    pred = [(t, *point(), int(rng.integers(4))) for t in tokens for _ in range(rng.integers(12))]
    result = evaluate(root, {t: [box(*one) for one in pred if one[0] == t] for t in tokens})
    wanted = {str(d): twin.average_precision(gt, pred, d) for d in (0.5, 1.0, 2.0, 4.0)}
    assert result.metrics_summary()["label_aps"]["car"] == pytest.approx(wanted, abs=1e-15)
    assert wanted["2.0"] > 0 and "no object of truck, bus" in str(result)


def test_every_route_gives_the_same(root, submission, monkeypatch):
    whole = evaluate(root, root / "results_nusc.json")
    assert not whole.warnings
    before = copy.deepcopy(submission)
    arrays = {
        token: [{k: np.array(v) if isinstance(v, list) else v for k, v in b.items()} for b in boxes]
        for token, boxes in submission["results"].items()
    }
    (root / "packed.json.gz").write_bytes(gzip.compress(json.dumps(submission).encode()))
    (root / "wide.json").write_text(json.dumps(submission), "utf-16")
    monkeypatch.setattr(protocols, "_BLOCK_BOXES", 100)
    for pred in (
        submission,
        submission | {"results": arrays},
        root / "packed.json.gz",
        root / "wide.json",
    ):
        result = evaluate(root / "v1.0-mini", pred)
        assert result.to_dict() == whole.to_dict() and result.gt_digest == whole.gt_digest
        assert plain(result.table("objects")) == plain(whole.table("objects"))
    assert submission == before


def test_a_scene_scores_alike_as_a_slice_a_split_and_a_batch(root, submission):
    part = cveval.slices(evaluate(root, submission), "scene")["drive-0000"]
    first = {token: submission["results"][token] for token in part.image_names}
    evaluator = cveval.Evaluator("detect3d", split="first")
    for token, boxes in [*submission["results"].items()] * 2:
        evaluator.update(pred={token: boxes}, gt=root)
    for result in (
        evaluate(root, first),
        evaluate(root, submission, split="first"),
        evaluator.compute(),
    ):
        assert result.summary == part.summary


def test_an_evaluator_sees_tables_that_have_changed(root, submission):
    first, second = cveval.Evaluator("detect3d"), cveval.Evaluator("detect3d")
    first.update(pred=submission, gt=root)
    rewrite(root, "sample_annotation", lambda row: row | {"size": [1, 1, 1]})
    second.update(pred=submission, gt=root)
    assert second.compute().summary == evaluate(root, submission).summary != first.compute().summary


def test_objects_are_placed_as_the_vehicle_sees_them(root, submission):
    pose = {"translation": [1500, 1200, 0], "rotation": [1, 0, 0, 1]}
    rewrite(root, "ego_pose", lambda row: row | pose)
    token, *others = submission["results"]
    pred = {token: [box(token, 0, 0, 1), box(token, 1503, 1204, 1)]} | dict.fromkeys(others, ())
    row = {key: column[0] for key, column in evaluate(root, pred).table("objects").items()}
    found = [row[key] for key in ("pred_index", "x", "y", "distance", "length", "yaw")]
    assert found == pytest.approx([1, 4, -3, 5, 4, -np.pi / 2])


def test_boxes_in_the_frame_of_the_vehicle_give_a_warning(root, submission):
    with pytest.warns(cveval.InputWarning, match="global frame"):
        result = evaluate(root, {token: [box(token, 3, 4, 1)] for token in submission["results"]})
    assert result.summary["NDS"] == 0 and "mATE" in str(result)


def test_the_metrics_summary_is_written(root, cli):
    words = "detect3d", root, root / "results_nusc.json", "--metrics-summary"
    for _ in range(2):
        outcome = cli(*words, root / "metrics_summary.json", "--json", "-")
    written = json.loads((root / "metrics_summary.json").read_text())
    assert written["nd_score"] == outcome.json["summary"]["NDS"]
    assert np.isnan(written["label_tp_errors"]["barrier"]["vel_err"])
    assert written["meta"] == {"use_lidar": True}
    assert "an input too" in cli(*words, root / "results_nusc.json").err


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("size", [1, 0, 1], r"\[1, 0, 1\], but must be finite and above 0"),
        ("size", [1, 1], "a list of 3 numbers"),
        ("translation", [0, float("nan"), 0], "nan"),
        ("rotation", [0, 0, 0, 0], "not all zeros"),
        ("velocity", [float("inf"), 0], "inf"),
        ("detection_score", -0.5, "0 or more"),
        ("detection_score", "high", "a number"),
        ("detection_score", None, "missing"),
        ("detection_name", "Car", "'Car', but must be one of car, truck"),
        ("attribute_name", "moving", "'moving'"),
        ("sample_token", "other", "the sample that lists it"),
    ],
)
def test_a_bad_box(root, submission, key, value, cause):
    token = [*submission["results"]][5]
    submission["results"][token][3][key] = value
    if value is None:
        del submission["results"][token][3][key]
    (root / "bad.json").write_text(json.dumps(submission))
    for pred, name in (root / "bad.json", "bad.json"), (submission, "pred"):
        with pytest.raises(
            cveval.InputError, match=f"{name}, sample '{token}', box 3: {key} is .*{cause}"
        ):
            evaluate(root, pred)


def test_bad_samples_and_options(root, submission):
    results = submission["results"]
    token, *others = results
    for pred, options, message in [
        (results | {token: results[token][:1] * 501}, {}, "501 boxes, but nuScenes allows 500"),
        (results | {"unheard": []}, {}, "does not know: 'unheard'"),
        ({one: results[one] for one in others}, {}, "3 of the 4 samples of drive-0000"),
        ({one: results[one] for one in others[3:]}, {"split": "first"}, "0 of the 4 samples"),
        (results, {"split": "val"}, "4 scenes, but the split val has 150"),
        (results, {"split": "mini_val"}, "outside the split mini_val"),
        (results, {"split": "night"}, "must be one of val, .* first"),
        (results, {"recall_points": 11}, "--recall-points .* is not for nuscenes"),
        (results, {"protocol": "kitti"}, "no .txt files"),
        ({"results": {}}, {}, "no sample"),
        ({token: 3}, {}, "a list of boxes"),
        (root / "v1.0-mini/scene.json", {}, 'no "results"'),
    ]:
        with pytest.raises(cveval.InputError, match=message):
            evaluate(root, pred, **options)


@pytest.mark.parametrize(
    "table, change, message",
    [
        ("instance", lambda row: None, "instance.json lacks the entry"),
        ("sample_data", lambda row: row | {"is_key_frame": False}, "no key frame of LIDAR_TOP"),
        ("sample", lambda row: row | {"timestamp": "noon"}, "sample.json, entry 0: timestamp"),
        ("sample_annotation", lambda row: row | {"size": [0, 1, 1]}, "annotation '[0-9a-f]{32}'"),
    ],
)
def test_bad_tables(root, submission, table, change, message):
    rewrite(root, table, change)
    with pytest.raises(cveval.InputError, match=message):
        evaluate(root, submission)


def test_the_version_must_be_plain(root, submission):
    shutil.copytree(root / "v1.0-mini", root / "v1.0-test")
    assert evaluate(root, submission).summary["NDS"] > 0
    shutil.copytree(root / "v1.0-mini", root / "v1.0-trainval")
    with pytest.raises(cveval.InputError, match="several versions"):
        evaluate(root, submission)
