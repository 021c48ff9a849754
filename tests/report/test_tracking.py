"""What the report shows of a tracker."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import cveval
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import Photo
from cveval.errors import InputWarning
from cveval.report.columns import coded
from cveval.tracking import overlaps, pictures, traces
from tests.report.counts import follow_counts
from tests.report.reading import click, held, legend, listing

SETS = {
    "mot": ("tracks/gt", "tracks/pred"),
    "kitti": ("road_tracks/kitti/label_02", "road_tracks/kitti/pred"),
    "bdd100k": ("road_tracks/bdd100k/gt", "road_tracks/bdd100k/pred.json"),
}
quiet = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
BOX = [20, 30, 10, 20]
# Track 1 is followed by id 7, missed in frames 4 and 5, and then followed by id 8. Id 9 is false.
GT = [[frame, 1, *BOX] for frame in range(1, 10)]
PRED = [[frame, 7 + (frame > 3), *BOX] for frame in (1, 2, 3, 6, 7, 8, 9)]
PRED += [[frame, 9, 70, 70, 10, 10] for frame in (4, 5)]


def rows_of(items):
    texts = {
        name: np.array([*names, ""])[codes]
        for name, column in items.columns.items()
        for names, codes in [coded(column)]
    }
    return [dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True)]


def check_counts(result):
    """The rows of each sequence and of each class add up to its metrics."""
    explorer = result._explorer()
    for name, link in explorer.counts.items():
        having = (one for one in explorer.items if link.where.keys() <= one.columns.keys())
        items = next(one for one in having if link.items in ("", one.noun))
        rows = rows_of(items)
        amounts = np.array([link.where.items() <= row.items() for row in rows], int)
        amounts *= 1 if items.amounts is None else items.amounts
        by_sequence = np.bincount(items.unit, amounts, len(explorer.names))
        assert by_sequence.tolist() == result.table("sequences")[name].tolist(), name
        for label, metrics in result.per_class.items():
            assert amounts[[row["class"] == label for row in rows]].sum() == metrics[name]


@pytest.mark.parametrize("name", SETS)
def test_the_rows_add_up_to_each_count(datasets, name):
    result = cveval.evaluate_tracking(*(datasets / side for side in SETS[name]))
    check_counts(result)
    explorer = result._explorer()
    drawn = [one for at in range(2) for one in explorer.draw(at, Photographs(None))]
    for items in explorer.items[:2]:
        rows = [row for one in drawn if one.items == items.noun for row in one.rows or ()]
        assert sorted(rows) == list(range(len(items.unit)))


@quiet
@pytest.mark.parametrize("seed", range(12))
def test_they_do_so_with_ties_and_empty_frames(seed, monkeypatch):
    monkeypatch.setattr(overlaps, "_RUN_BOXES", 16)
    random = np.random.default_rng(seed)

    def side(share):
        boxes = [
            [frame, id, 3 * random.integers(4), 0, 9, 9] for frame in range(1, 30) for id in (1, 2)
        ]
        return np.array(boxes)[random.random(len(boxes)) < share]

    shares = {"a": (0.7, 0.5), "b": (0.3, 0.8), "c": (0, 0.5), "d": (0.5, 0), "e": (0, 0)}
    gt, pred = ({name: side(own[at]) for name, own in shares.items()} for at in range(2))
    result = cveval.evaluate_tracking(gt, pred)
    check_counts(result)
    drawn = [result._explorer().draw(at, Photographs(None)) for at in range(5)]
    assert list(map(bool, drawn)) == [True] * 4 + [False]


@pytest.mark.parametrize("route", ["call", "frames", "pickle", "stored"])
def test_a_switch_is_named_and_drawn(route):
    sides = [np.array(side, float) for side in (GT, PRED)]
    result = cveval.evaluate_tracking(*sides)
    # The boxes are drawn later, and must not be the caller's.
    for side in sides:
        side[:] = 0
    if route == "stored":
        result = cveval.load_result(Path(__file__).parents[1] / "stored/saved/track-traces-v1.npz")
    if route == "frames":
        evaluator = cveval.Evaluator("track")
        for frame in range(1, 10):
            gt, pred = ([row for row in side if row[0] == frame] for side in (GT, PRED))
            evaluator.update(gt=gt, pred=pred, frame=frame)
        result = evaluator.compute()
    explorer = (pickle.loads(pickle.dumps(result)) if route == "pickle" else result)._explorer()
    _, (switch,), (gap,), boxes = map(rows_of, explorer.items)
    assert [switch[key] for key in ("frame", "track", "from id", "to id")] == ["6", "1", "7", "8"]
    assert (gap["last matched"], gap["matched again"]) == ("3", "6")
    assert [(row["outcome"], row["id"], row["length"]) for row in boxes] == [
        ("TP", "7", "3"),
        ("FN", "", "2"),
        ("TP", "8", "4"),
        ("FP", "9", "2"),
    ]
    _, lanes, close_up, missed, false = explorer.draw(0, Photographs(None))
    shapes = lanes.views["tracks"][0].layers[0].shapes
    assert [shape.mark.text for shape in shapes if shape.mark.text] == [
        "track 1, frames 1 to 3: id 7",
        "track 1, frames 4 to 5: missed",
        "track 1, frames 6 to 9: id 8",
        "track 1, frame 6: from id 7 to id 8",
    ]
    before, after = close_up.views["close-up"]
    assert (before.title, after.title, close_up.note) == ("frame 3", "frame 6", "at x 25, y 40")
    assert [shape.tag for shape in after.layers[0].shapes] == ["track 1", "id 8"]
    assert (missed.rows, false.rows) == ([1], [3])


def write_frames(folder, pattern, count):
    """Each frame is as bright as 10 times its number within `BOX`, and black around it."""
    folder.mkdir(parents=True)
    for number in range(count):
        image = np.zeros((100, 100), np.uint8)
        image[30:50, 20:30] = 10 * number
        cv2.imwrite(str(folder / pattern.format(number)), image)


def numbers_under_the_switch(result, folder):
    explorer, numbers = result._explorer(), []
    for panel in explorer.draw(0, Photographs(folder or explorer.folder))[2].views["close-up"]:
        photo, shapes = panel.layers
        x, y, width, height = shapes.shapes[0].at
        assert isinstance(photo, Photo)
        lit = cv2.boundingRect(np.uint8(photo.image[..., 0] > photo.image.max() / 2))
        assert np.allclose(lit, (x, y, width, height), atol=1)
        numbers.append(photo.image.max() / 10)
    return numbers


@pytest.mark.parametrize(("file", "numbers"), [("gt.txt", [3, 6]), ("gt_val_half.txt", [14, 17])])
def test_the_frames_of_a_tree_need_no_flag(tmp_path, file, numbers):
    write_frames(tmp_path / "gt/walk/img1", "{:06}.png", 21)
    (tmp_path / "gt/walk/img1/000000.png").unlink()
    for path, rows in (
        ("gt/walk/gt/gt.txt", GT),
        (f"gt/walk/gt/{file}", GT),
        ("pred/walk.txt", PRED),
    ):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        np.savetxt(tmp_path / path, rows, "%d", ",")
    result = cveval.evaluate_tracking(tmp_path / "gt", tmp_path / "pred", gt_file=file)
    assert numbers_under_the_switch(result, None) == numbers


@pytest.mark.parametrize(("first_file", "first_frame"), [(0, 0), (0, 1), (1, 0)])
def test_files_and_rows_may_count_from_0_or_1(tmp_path, first_file, first_frame):
    write_frames(tmp_path / "val/walk", "walk-{:07}.png", 11)
    if first_file:
        (tmp_path / "val/walk/walk-0000000.png").unlink()
    gt, pred = ({"walk": np.add(side, [first_frame - 1, *[0] * 5])} for side in (GT, PRED))
    result = cveval.evaluate_tracking(gt, pred)
    assert numbers_under_the_switch(result, str(tmp_path)) == [2 + first_file, 5 + first_file]


@quiet
def test_bdd100k_counts_from_0_even_where_that_frame_is_empty(tmp_path):
    write_frames(tmp_path / "walk", "walk-{:07}.png", 11)
    (tmp_path / "walk/walk-0000000.png").unlink()

    def frames(rows):
        label = {"category": "car", "box2d": {"x1": 20, "y1": 30, "x2": 30, "y2": 50}}
        return [
            {"videoName": "walk", "frameIndex": frame, "labels": [label | {"id": str(id)}]}
            for frame, id, *_ in rows
        ]

    result = cveval.evaluate_tracking(frames(GT), frames(PRED[:7]))
    assert numbers_under_the_switch(result, str(tmp_path)) == [4, 7]


def test_a_sequence_never_gets_the_frames_of_another(tmp_path):
    write_frames(tmp_path / "images/run", "{:06}.png", 10)
    result = cveval.evaluate_tracking({"walk": GT}, {"walk": PRED})
    with pytest.warns(InputWarning, match="no readable .* for 'walk'"):
        cveval.write_report(result, tmp_path / "a.html", images=tmp_path / "images")
    assert "photo" not in json.dumps(held(tmp_path / "a.html")["pictures"])
    shutil.move(tmp_path / "images/run", tmp_path / "images/walk")
    for folder in "images", "images/walk":
        assert numbers_under_the_switch(result, str(tmp_path / folder)) == [2, 5]


def test_what_is_not_drawn_is_said(monkeypatch):
    monkeypatch.setattr(traces, "_MOST_BOXES", 1)
    monkeypatch.setattr(pictures, "_MOST_SPANS", 1)
    gt = [[frame, id, 20 * id, 0, 9, 9] for frame in (1, 2) for id in range(30)]
    result = cveval.evaluate_tracking(gt, [[f, id + 100 * f, *box] for f, id, *box in gt])
    overview, lanes, *close_ups = result._explorer().draw(0, Photographs(None))
    assert overview.note == "2 of 30 switches have close-ups" and len(close_ups) == 2
    assert lanes.title == "by track, 1 to 20 of 30" and "only listed" in lanes.note
    assert "most identity switches: 5 of 30" in str(result)


@quiet
@pytest.mark.parametrize(("start", "tables"), [(17 * 10**17, 4), (10**20, 1)])
def test_frames_may_be_timestamps(tmp_path, start, tables):
    for name, rows in ("gt.txt", GT), ("pred.txt", PRED):
        lines = (",".join(map(str, [start + 10**8 * frame, *rest])) for frame, *rest in rows)
        (tmp_path / name).write_text("\n".join(lines))
    result = cveval.evaluate_tracking(tmp_path / "gt.txt", tmp_path / "pred.txt")
    cveval.write_report(pickle.loads(pickle.dumps(result)), tmp_path / "a.html")
    data = held(tmp_path / "a.html")
    assert len(data["tables"]) == tables and str(start + 6 * 10**8) in json.dumps(data)


def test_a_result_that_was_stored_without_traces_lists_its_switches():
    explorer = replace(cveval.evaluate_tracking(GT, PRED), _history=None)._explorer()
    assert [rows_of(items)[0]["frame"] for items in explorer.items] == ["6"]


def test_a_count_leads_to_its_rows_and_a_switch_to_its_frames(datasets, visit, tmp_path):
    result = cveval.evaluate_tracking(*(datasets / side for side in SETS["kitti"]))
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html", 375)
    assert follow_counts(page, "#classes td:not(:first-child) a") == 6
    for name in "Frag", "ML", "MT", "IDSW":
        assert follow_counts(page, f"#summary dt:text-is('{name}') + dd a") == 1
    frame = listing(page)[0]["frame"]
    click(page, "#listing tbody button")
    assert page.inner_text("#viewer-note").startswith(f"switch at frame {frame} ")
    assert {"id before the switch", "id after the switch"} <= set(legend(page, "#viewer-legend"))
