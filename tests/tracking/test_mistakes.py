"""Mistakes that are scored as given with a warning, and ground truth whose rules are open."""

import numpy as np
import pandas as pd
import pytest

from cveval import InputError, evaluate_tracking
from cveval.tracking import task
from tests.reference.tracking import read_rows

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
COLUMNS = ["frame", "id", "x", "y", "w", "h"]


def scene(tracks=4, frames=120):
    """Walking people, and a tracker's boxes for them, in eight columns."""
    rng = np.random.default_rng(tracks)
    frame, track = np.divmod(np.arange(tracks * frames), tracks)
    start, speed = rng.uniform(200, [1700, 800], (tracks, 2)), rng.normal(0, 1, (tracks, 2))
    sizes = rng.uniform([35, 100], [60, 150], (tracks, 2))[track]
    corners = start[track] + speed[track] * frame[:, None]
    gt = np.column_stack([frame + 1, track + 1, corners, sizes, np.ones((len(frame), 2))])
    pred = gt.copy()
    pred[:, 2:6] += rng.normal(0, 1.5, (len(gt), 4))
    return gt, pred


def reboxed(rows, change):
    return np.column_stack([rows[:, :2], *change(*rows[:, 2:6].T), rows[:, 6:]])


BOXES = {
    "a centre": lambda x, y, w, h: (x + w / 2, y + h / 2, w, h),
    "top before left, and then": lambda x, y, w, h: (y, x, w, h),
    "top before left, and height": lambda x, y, w, h: (y, x, h, w),
    "then height before width": lambda x, y, w, h: (x, y, h, w),
    "two corners": lambda x, y, w, h: (x, y, x + w, y + h),
    "y first": lambda x, y, w, h: (y, x, y + h, x + w),
    "scale of 0.5 to": lambda *box: np.divide(box, 2),
    "scale of 1.5 to": lambda *box: np.multiply(box, 1.5),
    "scale of 0.25 in x and 0.6 in y": lambda x, y, w, h: (x / 4, y * 0.6, w / 4, h * 0.6),
    "size, and to be at a scale": lambda x, y, w, h: np.divide((x + w / 2, y + h / 2, w, h), 2),
    "of the same video": lambda x, y, w, h: (x / 3, y / 3 + 900, w / 3, h / 3),
}


@pytest.mark.parametrize("tracks", [4, 60])
@pytest.mark.parametrize("message", BOXES)
def test_misread_boxes_in_one_sequence_of_two(message, tracks):
    gt, pred = scene(tracks)
    sides = {"a": gt, "b": gt}, {"a": pred, "b": reboxed(pred, BOXES[message])}
    (warning,) = evaluate_tracking(*sides).warnings
    assert warning.startswith("pred['b']") and message in warning


def test_misread_ground_truth():
    gt, pred = scene()
    (warning,) = evaluate_tracking(reboxed(gt, BOXES["a centre"]), pred).warnings
    assert warning.startswith("gt: its boxes seem to hold a centre")
    (warning,) = evaluate_tracking(*(reboxed(s, BOXES["two corners"]) for s in (gt, pred))).warnings
    assert "convert both" in warning


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("tracks", "kept"),
    [
        (1, lambda frame: frame <= 60),
        (1, lambda frame: frame % 2 == 0),
        (1, lambda frame: frame % 25 == 1),
        (4, lambda frame: frame > 20),
        (4, lambda frame: abs(frame - 60) > 10),
    ],
)
def test_frames_that_one_side_lacks(tracks, kept, side):
    sides = list(scene(tracks))
    sides[side] = sides[side][kept(sides[side][:, 0])]
    (warning,) = evaluate_tracking(*sides).warnings
    assert warning.startswith(("gt", "pred")[side]) and "frames" in warning


@pytest.mark.parametrize("tracks", [1, 2, 4, 60])
def test_a_weak_tracker_is_no_mistake(tracks):
    gt, pred = scene(tracks)
    rng = np.random.default_rng(0)
    pred[:, 2:4] += rng.normal(0, 15, (len(pred), 2))
    result = evaluate_tracking(gt, pred[(rng.random(len(pred)) < 0.5) & (pred[:, 0] > 3)])
    assert result.summary["MOTA"] < 0.1 and not result.warnings


@pytest.mark.parametrize("message", ["a centre", "top before left, and then", "scale of 0.5 to"])
def test_misread_real_files(message, shared_data):
    folder = shared_data / "tracking-mot17-3"
    for path in sorted((folder / "pred").glob("*.txt")):
        pred = reboxed(read_rows(path.read_text()), BOXES[message])
        (warning,) = evaluate_tracking(folder / "gt" / path.stem, pred).warnings
        assert message.replace(".5 to", ".") in warning


def test_classes_that_are_swapped():
    gt, pred = scene()
    gt[:, 7], pred[:, 7] = 2 + gt[:, 1] % 2, 3 - gt[:, 1] % 2
    (warning,) = evaluate_tracking(gt, pred).warnings
    assert "another class" in warning


@pytest.mark.parametrize(
    "columns",
    [
        {"flag": [1, 0], "class": [1, 0]},
        {"flag": [1, 0], "class": [4, 11]},
        {"flag": [1, 0], "class": [4, -1]},
        {"flag": [1, 0], "class": [4, -1], "truncation": 0, "occlusion": 0},
        {"class": ["car", "DontCare"]},
        {"class": "car", "iscrowd": [False, True]},
        {"ignore": [0, 1]},
    ],
    ids=str,
)
def test_ignored_regions_need_a_named_protocol(columns, tmp_path):
    table = pd.DataFrame([[1, 1, 0, 0, 9, 9], [1, 2, 50, 0, 90, 90]], columns=COLUMNS)
    table.assign(**columns).to_csv(tmp_path / "gt.csv", index=False)
    pred = [[1, 1, 0, 0, 9, 9], [1, 2, 60, 9, 9, 9]]
    for gt in (table.assign(**columns), tmp_path / "gt.csv"):
        with pytest.raises(InputError, match=r"(row 1|line 3): .*ignored region.*--protocol"):
            evaluate_tracking(gt, pred)
        assert evaluate_tracking(gt, pred, protocol="mot15").per_class["all"]["FP"] == 1


def test_an_unknown_column_is_refused_only_if_it_could_matter():
    gt = pd.DataFrame([[1, 1, 0, 0, 9, 9], [1, 2, 50, 0, 9, 9]], columns=COLUMNS)
    for columns in ({"valid": [1, 0]}, {"flag": 1, "species": ["cow", "pig"]}):
        with pytest.raises(InputError, match=r"is not known.*--protocol"):
            evaluate_tracking(gt.assign(**columns), gt)
        assert evaluate_tracking(gt.assign(**columns), gt, protocol="mot15").summary["HOTA"] == 1
    result = evaluate_tracking(gt.assign(author="me", speed=[0.5, 2]), gt)
    assert (result.summary["HOTA"], result.warnings) == (1, ())


def test_a_class_costs_nothing_in_a_sequence_without_it(monkeypatch):
    parts, match_parts = [], task.match_parts
    monkeypatch.setattr(
        task, "match_parts", lambda own, threads: parts.extend(own) or match_parts(own, threads)
    )
    videos = {f"clip{at}": [[1, 1, 0, 0, 9, 9, 1, 40 - at]] for at in range(9)} | {"empty": []}
    result = evaluate_tracking(videos, videos)
    assert [len(part.labels) for part in parts] == [1] * 10
    assert list(result.per_class) == list(map(str, range(32, 41)))
    assert [row["HOTA"] for row in result.per_sequence.values()] == [1] * 9 + [0]
