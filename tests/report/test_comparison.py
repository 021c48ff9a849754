"""A comparison shows A and B side by side on what changed."""

import shutil
from collections import Counter

import numpy as np
import pytest

import cveval
from cveval.analysis.changed import _class_changes
from cveval.analysis.side_by_side import side_by_side
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Explorer, Items, Threshold
from cveval.drawing.pictures import MISSED, RIGHT, Mark, Panel, Picture, Raster, Shape, Shapes
from tests.report.reading import cards, click, count_colour, found, legend, listing

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


@pytest.fixture(scope="module")
def comparison(datasets):
    folder = datasets / "coco"
    a, b = (
        cveval.evaluate_detections(folder / "gt.json", folder / name)
        for name in ("pred.json", "pred_b.json")
    )
    return cveval.compare(a, b, resamples=40)


def explorer_of(*items):
    return Explorer("image", ["a", "b"], {}, np.arange(2), items)


def test_the_changes_of_detections_are_those_of_the_table(visit, comparison, tmp_path):
    cveval.write_report(comparison, tmp_path / "a.html")
    page, table = visit(tmp_path / "a.html", 375), comparison.table("changes")
    for row in page.locator("#sources div").all():
        assert row.locator("dt").bounding_box()["x"] < row.locator("dd").bounding_box()["x"]
    for change, count in Counter(table["change"]).items():
        assert found(click(page, f"[data-key='change={change}']")) == count
    assert found(click(page, "#classes a:text-is('bus')")) == table["class"].count("bus")
    click(page, "[data-key='change=broken']")
    rows = zip(table["image"], table["class"], table["change"], strict=True)
    broken = [image for image, *what in rows if what == ["bus", "broken"]]
    assert sorted(row["image"] for row in listing(page)) == sorted(broken) != []
    assert set(cards(page)) == set(broken)
    click(page, "#listing tbody button")
    assert count_colour(page, RIGHT) and count_colour(page, MISSED)
    assert "ground truth, missed" in legend(page, "#viewer-legend")


def test_each_change_is_drawn_as_what_it_is_under_each_model(comparison):
    explorer, drawn = comparison._explorer(), {}
    for image in range(len(explorer.names)):
        for picture in explorer.draw(image, Photographs(None)):
            for panel in picture.views["objects"]:
                for shape in panel.layers[-1].shapes:
                    drawn.setdefault(shape.mark.row, set()).add((panel.title, shape.mark.meaning))
    finds = ("ground truth, found", "true positive")
    expected = {
        "broken": {*(("A", one) for one in finds), ("B", "ground truth, missed")},
        "fixed": {*(("B", one) for one in finds), ("A", "ground truth, missed")},
        "new FP": {("B", "false positive")},
        "removed FP": {("A", "false positive")},
    }
    for row, change in enumerate(comparison.table("changes")["change"]):
        assert drawn[row] == expected[change]


def test_the_largest_losses_come_first_and_unchanged_units_last():
    truth = np.zeros(40)
    a, b = (
        cveval.evaluate_regression(truth, np.r_[one, truth[4:]]) for one in ([1] * 4, [2, 1, 0, 9])
    )
    explorer = cveval.compare(a, b, resamples=40)._explorer()
    assert explorer.order[:4].tolist() == [3, 0, 2, 1]
    assert explorer.items[0].unit.tolist() == [0, 2, 3]


def test_what_both_models_share_is_shown_once():
    gt, key = np.eye(4, dtype=int), {1: Mark("cat", RIGHT)}
    box = Shape("box", (0, 0, 1, 1), Mark("missed", MISSED, row=0), "", Mark("found", RIGHT))

    def side(pred, score):
        threshold = Threshold("score", np.arange(2), 0.5, np.array([True]))
        items = Items("object", np.array([0]), {"score": np.array([score])}, threshold=threshold)
        layers = Raster(gt.copy(), key, "truth"), Raster(pred, key, "model"), Shapes([box])
        panels = [Panel((4, 4), layers[:1], "truth"), Panel((4, 4), layers[1:], "model")]
        return explorer_of(items), [Picture({"pair": panels})]

    (first, of_a), (second, of_b) = side(0 * gt, 0.2), side(1 - gt, 0.9)
    (picture,) = side_by_side(first, second, of_a, of_b)
    truth, a, b = picture.views["pair"]
    assert [truth.title, a.title, b.title] == ["truth", "A, model", "B, model"]
    assert [one.layers[0].name for one in (truth, a, b)] == ["truth", "model A", "model B"]
    assert [one.layers[1].shapes[0].mark.meaning for one in (a, b)] == ["missed", "found"]


def test_a_picture_that_only_one_model_has_is_left_out():
    def titled(*titles):
        return [Picture({"view": [Panel((1, 1), [Shapes([])])]}, title) for title in titles]

    side = explorer_of()
    both = side_by_side(side, side, titled("liver", "frame 3", "lung"), titled("lung", "liver"))
    assert [one.title for one in both] == ["lung", "liver"]
    (one,) = side_by_side(side, side, titled("slice 3"), titled("slice 8"))
    assert [panel.title for panel in one.views["view"]] == ["A, slice 3", "B, slice 8"]


def test_classes_are_compared_by_their_score_or_by_their_errors():
    unit, names = np.array([0, 0, 1]), ["cat", "dog", "cat"]
    scores = (np.array(one) for one in ([0.5, 0.5, 0.5], [0.5, 0.25, 0.75]))
    tables = (Items("organ", unit, {"class": names, "Dice": one}, "Dice") for one in scores)
    (changes,) = _class_changes(*map(explorer_of, tables))
    assert changes.columns["B - A"].tolist() == [-0.25, 0.25]
    assert (changes.unit.tolist(), changes.errors.tolist()) == ([0, 1], [True, False])
    errors = np.ones(3, bool)
    tables = (Items("box", unit, {"class": one}, errors=errors) for one in (names, ["cat"] * 3))
    (changes,) = _class_changes(*map(explorer_of, tables))
    assert [changes.columns[f"errors {side}"].tolist() for side in "AB"] == [[1, 1], [2, 0]]


@pytest.mark.filterwarnings("error:.*no readable photograph")
def test_trackers_scored_on_copies_of_the_ground_truth_need_no_frames(datasets, tmp_path):
    gt = datasets / "tracks/gt"
    shutil.copytree(gt, tmp_path / "gt")
    a = cveval.evaluate_tracking(gt, gt)
    b = cveval.evaluate_tracking(tmp_path / "gt", datasets / "tracks/pred")
    cveval.write_report(cveval.compare(a, b, resamples=40), tmp_path / "a.html", report_images=1)
    assert "no readable photograph" not in (tmp_path / "a.html").read_text("utf-8")


def test_a_count_that_changed_stays_a_whole_number(datasets):
    folder = datasets / "kitti"
    a, b = (
        cveval.evaluate_detections_3d(folder / "label_2", folder / n) for n in ("pred", "pred_b")
    )
    columns = cveval.compare(a, b, resamples=40)._explorer().columns
    assert {name: one.dtype.kind for name, one in columns.items()} == dict.fromkeys(
        ["errors A", "errors B", "B - A"], "i"
    )
