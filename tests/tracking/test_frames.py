"""An evaluator that takes one frame at a time."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import cveval
from cveval import InputError
from cveval.running import merging
from tests.tracking.sets import oracle, random_sequence, write_tree
from tests.ultralytics_import import import_ultralytics

pytestmark = pytest.mark.filterwarnings("ignore::cveval.InputWarning")
BOX = [0, 0, 9, 9]


def values(result):
    return result.summary, result.per_class, result.per_sequence, result.settings, result._switches


def corners(rows):
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def as_dict(rows):
    return {"tlwh": rows[:, 2:6], "ids": rows[:, 1], "flag": rows[:, 6], "labels": rows[:, 7]}


def as_tensors(rows):
    torch = pytest.importorskip("torch")
    columns = {key: torch.tensor(column) for key, column in as_dict(rows).items()}
    return {"boxes": columns.pop("tlwh"), "box_format": "xywh", "size": (9, 9), **columns}


def as_records(rows):
    keys = "frame", "track_id", "left", "top", "width", "height", "conf", "class"
    return [dict(zip(keys, row, strict=False)) for row in rows.tolist()]


def as_frame(rows):
    return pytest.importorskip("pandas").DataFrame(as_records(rows))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    rng = np.random.default_rng(5)
    sequences = {name: random_sequence(rng) for name in ("10", "9", "c")}
    paths = write_tree(tmp_path_factory.mktemp("clips"), sequences)
    frames = [
        (*(side[side[:, 0] == frame] for side in sides[::-1]), name, frame)
        for name, sides in sequences.items()
        for frame in range(14)
    ]
    shuffled = [frames[at] for at in rng.permutation(len(frames))]
    return shuffled, values(cveval.evaluate_tracking(*paths, protocol="mot17"))


def fed(frames, form=np.copy, evaluator=None):
    evaluator = evaluator or cveval.Evaluator("track", protocol="mot17")
    for pred, gt, name, frame in frames:
        evaluator.update(pred=form(pred), gt=form(gt), sequence=name, frame=frame)
    return evaluator


@pytest.mark.parametrize(
    "form", [np.copy, np.ndarray.tolist, as_dict, as_tensors, as_records, as_frame]
)
def test_frames_in_any_order_and_form_give_the_values_of_the_files(clips, form):
    frames, expected = clips
    assert values(fed(frames, form).compute()) == expected


def test_merging_saving_and_ranks(clips, tmp_path, monkeypatch):
    frames, expected = clips
    first, second = fed(frames[:25]), fed(frames[20:])
    first.save(tmp_path / "state.npz")
    copies = cveval.Evaluator.load(tmp_path / "state.npz"), pickle.loads(pickle.dumps(second))
    assert values(copies[0].merge(copies[1], first).compute()) == expected
    monkeypatch.setattr(merging, "rank_and_count", lambda *_: (0, 2))
    monkeypatch.setattr(merging, "gathered", lambda own, _: [own, copies[1]])
    assert values(first.sync().compute()) == expected


def test_it_is_a_metric_of_torchmetrics(clips):
    pytest.importorskip("torchmetrics")
    from cveval.compat.torchmetrics import EvaluatorMetric

    frames, expected = clips
    metric = EvaluatorMetric(cveval.Evaluator("track", protocol="mot17"), key="HOTA")
    for pred, gt, name, frame in frames:
        metric(as_tensors(pred), as_tensors(gt), sequence=name, frame=frame)
    assert metric.compute().item() == pytest.approx(expected[0]["HOTA"])
    assert values(metric.result()) == expected


def test_no_array_of_the_caller_is_kept():
    evaluator, side = (
        cveval.Evaluator("track"),
        {"xyxy": np.array([BOX], float), "id": np.ones(1, int)},
    )
    evaluator.update(side, side, frame=0)
    side["id"][:], side["xyxy"][:] = 2, 0
    evaluator.update({"xyxy": [BOX], "id": [1]}, {"xyxy": [BOX], "id": [1]}, frame=1)
    assert evaluator.compute().summary["HOTA"] == 1


@pytest.mark.filterwarnings("error")
def test_the_bytetrack_of_supervision(datasets, tmp_path):
    sv, evaluator = oracle("supervision"), cveval.Evaluator("track")
    for name in "square", "station":
        paths = f"gt/{name}/gt/gt.txt", f"pred/{name}.txt"
        gt, found = (np.loadtxt(datasets / "tracks" / path, delimiter=",") for path in paths)
        tracker, lines = sv.ByteTrack(), []
        for frame in range(1, int(gt[:, 0].max()) + 1):
            truths, rows = gt[gt[:, 0] == frame], found[found[:, 0] == frame]
            people = sv.Detections(
                corners(rows), confidence=rows[:, 6], class_id=np.zeros(len(rows), int)
            )
            tracks = tracker.update_with_detections(people)
            ids, classes = truths[:, [1, 7]].astype(int).T
            truth = sv.Detections(corners(truths), None, truths[:, 6], classes, ids)
            evaluator.update(pred=tracks, gt=truth, sequence=name, frame=frame)
            for track, (x1, y1, x2, y2) in zip(
                tracks.tracker_id, tracks.xyxy.tolist(), strict=True
            ):
                lines.append(f"{frame},{track},{x1},{y1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n")
        (tmp_path / f"{name}.txt").write_text("".join(lines))
    expected = cveval.evaluate_tracking(datasets / "tracks/gt", tmp_path)
    assert values(evaluator.compute()) == values(expected) and expected.summary["HOTA"] > 0.5
    evaluator.update(
        sv.Detections(np.array([BOX])), sv.Detections.empty(), sequence="station", frame=99
    )
    assert values(evaluator.compute()) == values(expected)
    with pytest.raises(InputError, match="ids of their tracks"):
        evaluator.update(tracks, sv.Detections(np.array([BOX])), frame=1)


def test_the_results_of_ultralytics(tmp_path, monkeypatch):
    module = import_ultralytics("ultralytics.engine.results", tmp_path, monkeypatch)
    torch, image = pytest.importorskip("torch"), np.zeros((64, 64, 3), np.uint8)
    frames = [[*BOX, 0.9, 2]], [[*BOX, 7, 0.9, 2]], [[*BOX, 8, 0.9, 2]], np.empty((0, 6))
    for label in 2, "car":
        evaluator = cveval.Evaluator("track")
        for frame, rows in enumerate(frames):
            results = module.Results(
                image, "a.mp4", {0: "person", 2: "car"}, boxes=torch.tensor(rows)
            )
            pred = [results] if frame % 2 else results
            evaluator.update(pred, {"xyxy": [BOX], "id": [1], "class": [label]}, frame=frame)
        row = evaluator.compute().per_class[str(label)]
        assert (row["TP"], row["FP"], row["FN"], row["IDSW"]) == (2, 0, 2, 1)


def test_boxes_of_no_track_are_left_out():
    gt, evaluator = {"xyxy": [BOX], "id": [1]}, cveval.Evaluator("track")
    for frame in range(10):
        evaluator.update(
            {"xyxy": [BOX] * 2, "id": [[-1, -1], [None, -1], None][frame % 3]}, gt, frame=frame
        )
    assert "seem to be detections" in evaluator.compute().warnings[0]
    evaluator.update({"xyxy": [BOX] * 3, "id": [-1, 4, None]}, gt, frame=10)
    evaluator.update(None, gt, frame=11)
    evaluator.update({"videoName": "v", "labels": None}, {}, frame=12)
    row = evaluator.compute().per_class["all"]
    assert (row["TP"], row["FP"], row["FN"]) == (1, 0, 11)


@pytest.mark.parametrize("ids", [["a", None], ["a", -1], [4, np.nan], [[4], [-1]]])
def test_an_id_is_missing_in_many_ways(ids):
    evaluator, gt = cveval.Evaluator("track"), {"boxes": [BOX], "ids": [1], "scores": [0.9]}
    evaluator.update({"xyxy": [BOX] * 2, "id": ids}, gt, frame=1)
    assert evaluator.compute().summary["HOTA"] == 1


def test_the_frames_of_kitti_and_bdd100k(datasets):
    root, evaluator = datasets / "road_tracks", cveval.Evaluator("track")
    truths = [
        one
        for name in ("day", "night")
        for one in json.loads((root / f"bdd100k/gt/{name}.json").read_text())
    ]
    for pred, gt in zip(json.loads((root / "bdd100k/pred.json").read_text()), truths, strict=True):
        evaluator.update(pred, gt, sequence=gt["videoName"], frame=gt["frameIndex"])
    expected = cveval.evaluate_tracking(root / "bdd100k/gt", root / "bdd100k/pred.json")
    assert evaluator.compute().to_dict() == expected.to_dict()
    assert evaluator.compute().gt_digest == expected.gt_digest

    def columns(rows):
        ids, truncated, occluded = rows[:, [1, 3, 4]].astype(int).T
        boxes = {"xyxy": rows[:, 6:10].astype(float), "id": ids, "labels": rows[:, 2]}
        return boxes | {"truncated": truncated, "occluded": occluded}

    paths = root / "kitti/pred/0000.txt", root / "kitti/label_02/0000.txt"
    evaluator, sides = (
        cveval.Evaluator("track", protocol="kitti"),
        [np.loadtxt(p, str) for p in paths],
    )
    for frame in range(20):
        evaluator.update(*(columns(rows[rows[:, 0] == str(frame)]) for rows in sides), frame=frame)
    assert evaluator.compute().per_class == cveval.evaluate_tracking(*paths[::-1]).per_class


def test_a_frame_that_comes_twice():
    one, other = ({"xyxy": [BOX], "id": [track]} for track in (1, 2))
    for pred, gt, message in (other, one, "predictions"), (one, other, "ground truths"):
        evaluator = cveval.Evaluator("track")
        for _ in range(2):
            evaluator.update(one, one, sequence="a", frame=3)
        assert evaluator.compute().per_class["all"]["TP"] == 1
        evaluator.update(pred, gt, sequence="a", frame=3)
        with pytest.raises(
            InputError, match=f"Frame 3 of 'a' came twice, with different {message}"
        ):
            evaluator.compute()
    evaluator.reset()
    evaluator.update(one, one, sequence="a", frame=3)
    evaluator.update({"b": [[1, 1, *BOX]]}, {"b": [[1, 1, *BOX]]})
    assert list(evaluator.compute().per_sequence) == ["a", "b"]
    evaluator.update(one, one, sequence="b", frame=3)
    with pytest.raises(InputError, match="both whole and frame by frame"):
        evaluator.compute()


@pytest.mark.parametrize(
    ("pred", "options", "message"),
    [
        ([[*BOX, 1]], {}, "in no known order"),
        ([[*BOX, 1, 0.9, 0]], {}, "a row is of frame 0"),
        ({"xyxy": [BOX]}, {}, "ids of their tracks"),
        ({"xywh": [BOX], "id": [1]}, {}, "needs boxes"),
        ({"bboxes": [BOX], "id": [1]}, {}, "box_format"),
        ({"xyxy": BOX, "id": [1]}, {}, "must be \\(n, 4\\)"),
        ({"xyxy": [BOX], "id": [1, 2]}, {}, "differ in length"),
        ({"xyxy": [BOX] * 2, "id": [1, 1]}, {}, "row 1: the id 1 is also in row 0"),
        ({"xyxy": [[0, 0, np.nan, 1]], "id": [1]}, {"sequence": "a"}, "pred of a, frame 5, row 0"),
        (SimpleNamespace(orig_shape=(9, 9), boxes=None), {}, "no upright boxes"),
        ("pred.txt", {}, "array of numbers"),
        ([], {"frame": 1.5}, "whole number"),
        ([], {"frame": -1}, "its number"),
        ([], {"frame": None, "sequence": "a"}, "needs frame="),
    ],
)
def test_a_bad_frame_is_refused_at_once(pred, options, message):
    evaluator = cveval.Evaluator("track")
    with pytest.raises(InputError, match=message):
        evaluator.update(pred, [], **{"frame": 5} | options)
    assert not evaluator.compute().per_sequence


def test_a_live_result_has_the_digest_of_a_file_that_is_sorted_by_id(tmp_path):
    """MOTChallenge's files list one track after another."""
    rows = [[frame, track, 50 * track, frame, 10, 20] for track in (1, 2) for frame in (1, 2, 3)]
    np.savetxt(tmp_path / "a.txt", rows, "%d", ",")
    evaluator = cveval.Evaluator("track")
    for frame in (3, 1, 2):
        own = np.array([row for row in rows if row[0] == frame])
        side = {"tlwh": own[:, 2:], "ids": own[:, 1]}
        evaluator.update(side, side, sequence="a", frame=frame)
    files = cveval.evaluate_tracking({"a": tmp_path / "a.txt"}, {"a": tmp_path / "a.txt"})
    assert evaluator.compute().gt_digest == files.gt_digest


@pytest.mark.parametrize("key", ["labels", "category_ids", "categories"])
def test_classes_are_read_under_any_plural(key):
    evaluator, boxes = cveval.Evaluator("track"), {"xyxy": [BOX, [20, 0, 29, 9]], "id": [1, 2]}
    evaluator.update(pred=boxes | {key: [2, 0]}, gt=boxes | {key: [0, 2]}, frame=0)
    assert evaluator.compute().summary["IDF1"] == 0


def test_frames_that_come_as_sequences_are_refused():
    evaluator, boxes = cveval.Evaluator("track"), {"xyxy": [BOX], "id": [1]}
    with pytest.raises(InputError, match=r"no frames.*frame="):
        evaluator.update(pred=boxes, gt=boxes)
    for frame in 1, 2, 3:
        evaluator.update(pred=[[frame, frame, *BOX]], gt=[[frame, 1, *BOX]])
    with pytest.raises(InputError, match=r"3 sequences is a single frame.*frame="):
        evaluator.compute()
