"""KITTI's kernels against their twin, its routes against each other, and its bad input."""

import copy
import gzip
import shutil

import numpy as np
import pytest

import cveval
from cveval import evaluate_detections_3d as evaluate
from cveval.results.tables import plain
from tests.reference import kitti as twin

pytestmark = pytest.mark.filterwarnings("ignore:Fewer than 41")
CAR = "Car 0 0 0 100 100 200 160 1.5 1.6 4 2 1.7 20 0"


@pytest.fixture
def sample(datasets):
    return datasets / "kitti/label_2", datasets / "kitti/pred"


def as_dict(rows, **more):
    numbers = np.array([row for _, row in rows], float).reshape(len(rows), -1 if rows else 15)
    keys = {"truncated": 0, "occluded": 1, "alpha": 2, "bbox": [3, 4, 5, 6], "rotation_y": 13}
    keys |= {"dimensions": [9, 7, 8], "location": [10, 11, 12], "score": -1}
    columns = {key: numbers[:, at] for key, at in keys.items()}
    return {"name": np.array([name for name, _ in rows]), **columns, **more}


def loaded(folder, named=False):
    frames = []
    for path in sorted(folder.iterdir()):
        rows = [(words[0], words[1:]) for words in map(str.split, path.read_text().splitlines())]
        frames.append(as_dict(rows, **({"frame_id": path.stem} if named else {})))
    return frames


def crowded(rng, names):
    """Boxes on one spot, many of them equal, with few scores and with heights at the limits."""
    rows = []
    for name in rng.choice(names, rng.integers(7)).tolist():
        left, height = rng.choice([0, 4, 8, 30]), rng.choice([24, 25, 30, 40, 44, 50])
        flat = [rng.choice([0, 0, 0.3, 0.6]), rng.choice([0, 0, 1, 2]), rng.normal(), left, 0]
        box = [1.5, 1.6, 4, rng.normal(0, 0.3), rng.normal(1.7, 0.1), 20, rng.normal(0, 0.1)]
        box = rows[-1][1][7:14] if rows and rng.random() < 0.3 else box
        rows.append((name, np.array([*flat, left + 50, height, *box, rng.integers(-1, 5)])))
    return rows


@pytest.mark.parametrize("seed, count", [(0, 60), (2, 8), (3, 20)])
def test_the_kernels_equal_their_twin(seed, count):
    rng = np.random.default_rng(seed)
    types = ["Car"] * 4 + ["Van", "DontCare", "Tram"], ["Car"] * 4 + ["Cyclist", "Tram"]
    frames = [[crowded(rng, names) for names in types] for _ in range(count)]
    gt, pred = ([as_dict(frame[side]) for frame in frames] for side in (0, 1))
    found = evaluate(gt, pred, classes=["Car"], iou_thresholds=0.6).to_dict()["precision"]["Car"]
    wanted = twin.curves(frames, "Car", 0.6)
    assert np.nansum(wanted) > 1
    np.testing.assert_allclose(np.array([*found.values()], float), wanted, 0, 1e-12)


def test_dicts_give_what_files_give_and_are_not_changed(sample):
    whole = evaluate(*sample)
    assert not whole.warnings
    gt, pred, named = loaded(sample[0]), loaded(sample[1]), loaded(sample[1], True)
    infos = [
        {"point_cloud": {"lidar_idx": d["frame_id"]}, "annos": d} for d in loaded(sample[0], True)
    ]
    before = copy.deepcopy([gt, pred])
    for sides in (gt, pred), (sample[0], named[::-1]), (infos, named), (gt, sample[1]):
        result = evaluate(*sides)
        assert result.summary == whole.summary
    assert evaluate(gt, pred).gt_digest == whole.gt_digest
    np.testing.assert_equal([gt, pred], before)


def test_an_evaluator_takes_any_batches(sample):
    gt, pred, whole = loaded(sample[0]), loaded(sample[1]), evaluate(*sample)
    unnamed, numbered, named = (cveval.Evaluator("detect3d") for _ in range(3))
    for start in range(0, 16, 7):
        unnamed.update(pred=pred[start : start + 7], gt=gt[start : start + 7])
    for ids in range(8, 16), range(12):
        numbered.update(pred=[pred[i] for i in ids], gt=[gt[i] for i in ids], image_ids=ids)
        named.update(pred=[loaded(sample[1], True)[i] for i in ids], gt=sample[0])
    for evaluator in unnamed, numbered, named:
        result = evaluator.compute()
        assert result.per_class == whole.per_class and result.gt_digest == whole.gt_digest
    assert named.compute().per_image == whole.per_image


def test_a_slice_is_its_frames_alone(sample):
    whole = evaluate(*sample)
    names = list(whole.per_image)[::3]
    part = cveval.slices(whole, {name: str(name in names) for name in whole.per_image})["True"]
    assert part.per_class == evaluate(*sample, image_set=names).per_class


def one_frame(folder, labels, results):
    for name, text in ("gt", labels), ("pred", results):
        (folder / name).mkdir()
        (folder / name / "000007.txt").write_text(text)
    return folder / "gt", folder / "pred"


def test_the_tables_of_objects_frames_and_distances(tmp_path):
    labels = f"Tram{CAR[3:]}\n{CAR}\n{CAR.replace(' 20 ', ' 35 ')}\n"
    results = f"{CAR.replace(' 20 ', ' 8 ')} 0.9\n{CAR.replace(' 2 ', ' 2.25 ')} 0.8\n"
    result = evaluate(*one_frame(tmp_path, labels, results))
    objects = plain(result.table("objects"))
    assert objects["outcome"] == ["FP", "TP", "FN"] and objects["offset"] == [None, 0.25, None]
    assert objects["gt_index"] == [-1, 1, 2] and objects["pred_index"] == [0, 1, -1]
    assert (objects["x"], objects["y"]) == ([8, 20, 35], [-2, -2.25, -2])
    assert objects["yaw"] == pytest.approx([-np.pi / 2] * 3)
    assert result.per_image == {
        "000007": {"errors": 2, "AP": 0.25, "gt": 2, "TP": 1, "FP": 1, "FN": 1}
    }
    distances = plain(result.table("distances"))
    assert distances["distance"] == ["0-10 m", "20-30 m", "30-40 m"]
    assert distances["AP"] == [None, 1, 0] and result.score_threshold == 0.8
    (picture,) = result._explorer().draw(0, None)
    assert list(picture.views) == ["from above"]


def test_a_class_that_is_never_detected_counts_only_if_named(sample):
    gt, pred = loaded(sample[0]), loaded(sample[1])
    cars = [{key: column[one["name"] == "Car"] for key, column in one.items()} for one in pred]
    result, named = evaluate(gt, cars), evaluate(gt, cars, classes=["Car", "Cyclist"])
    assert result.summary["mAP_3d"] == 2 * named.summary["mAP_3d"] > 0
    assert "never detected: 'Pedestrian', 'Cyclist'" in str(result)
    with pytest.raises(cveval.InputError, match="classes"):
        cveval.compare(result, evaluate(gt, pred))


def test_an_alpha_of_another_class_turns_aos_off(sample):
    gt, pred = loaded(sample[0]), loaded(sample[1])
    pred[0] = as_dict([("Tram", [0, 0, -10, *CAR.split()[4:], 1])])
    assert np.isnan(evaluate(gt, pred).per_class["Car"]["aos_easy"])


def test_warnings(sample, tmp_path):
    pred = [one | {"dimensions": one["dimensions"][:, [1, 2, 0]]} for one in loaded(sample[1])]
    with pytest.warns(cveval.InputWarning, match="wrong order"):
        evaluate(sample[0], pred)
    with pytest.warns(cveval.InputWarning, match=r"Fewer than 41 .* Car \(1, 1, 1\)"):
        evaluate(*one_frame(tmp_path, CAR, f"{CAR} 1"))


def test_frames_without_boxes(tmp_path):
    with pytest.warns(cveval.InputWarning, match="no detection of"):
        result = evaluate(*one_frame(tmp_path, "", ""))
    assert np.isnan(result.summary["mAP_3d"]) and "1 frame, 0 objects" in str(result)
    assert result.table("objects")["class"] == []


def test_files_as_people_save_them(sample, tmp_path):
    shutil.copytree(sample[0], tmp_path / "training/label_2")
    (tmp_path / "out/data").mkdir(parents=True)
    for at, path in enumerate(sorted(sample[1].iterdir())):
        text = "\n" + path.read_text().upper().replace(" ", "\t").replace("\n", " \r\n")
        data = text.encode(("utf-8-sig", "utf-16")[at % 2])
        (tmp_path / "out/data" / path.name).write_bytes(data if at % 3 else gzip.compress(data))
    assert evaluate(tmp_path, tmp_path / "out").to_dict() == evaluate(*sample).to_dict()


@pytest.mark.parametrize(
    "line, options, message",
    [
        (CAR, {}, r"000007.txt, line 2: there are 15 values, .* 16"),
        (f"{CAR} nan", {}, "000007.txt, line 2: score is nan"),
        (f"{CAR} 0,5", {}, "line 2: score is '0,5'"),
        (f"{CAR.replace('1.6', '0')} 1", {}, r"line 2: h, w and l are \[1.5, 0.0, 4.0\]"),
        ("", {"image_set": ["000008"]}, "gt lacks 1 frame: '000008'"),
        ("", {"classes": "Tram"}, "no IoU threshold for 'Tram'"),
        ("", {"classes": ["Car", "car"]}, "each class once"),
        ("", {"iou_thresholds": [0.5, 0.5]}, "one for each"),
        ("", {"recall_points": 41}, "40 or 11"),
    ],
)
def test_bad_files_and_options(tmp_path, line, options, message):
    with pytest.raises(cveval.InputError, match=message):
        evaluate(*one_frame(tmp_path, CAR, f"\n{line}\n"), **options)


def test_bad_sides(sample, tmp_path):
    pred = loaded(sample[1], True)
    for given, message in [
        (pred[1:], "pred lacks 1 frame: '000000'"),
        (pred + pred[:1], "'000000' twice"),
        (loaded(sample[1])[1:], "gt has 16 frames and pred has 15"),
        ([pred[0] | {"score": [1]}, *pred[1:]], r"pred\[0\]: score has the shape"),
        ([{"frame_id": "000000"}, *pred[1:]], r"pred\[0\] lacks 'name'"),
        (tmp_path / "result.pkl", "opens none"),
        (tmp_path, "no .txt files"),
        (7, "a dict for each frame"),
    ]:
        with pytest.raises(cveval.InputError, match=message):
            evaluate(sample[0], given, image_set=sample[0].parent / "val.txt")


def test_compare_recognises_the_labels(sample, cli):
    outcome = cli("compare", *sample, sample[1], "--resamples", 40, "--json", "-")
    assert outcome.json["summary"]["mAP_3d"] == 0
