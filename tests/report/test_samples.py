"""What the report shows of classification and of regression."""

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cveval
from cveval.cli.commands import COMMANDS
from cveval.drawing.canvas import Photographs
from tests.report.counts import follow_counts
from tests.report.reading import cards, click, count_colour, found, held, listing

quiet = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def test_a_confusion_leads_to_the_images_of_its_samples(datasets, visit, tmp_path):
    sides = [str(datasets / "classification" / name) for name in ("labels.csv", "scores.csv")]
    table = cveval.evaluate_classification(*sides).table("samples")
    wrong = sorted(np.flatnonzero(table["error"]), key=lambda at: -table["confidence"][at])
    names = [table["sample"][at] for at in wrong]
    for name in table["sample"]:
        colour = (255, 0, 0) if name == names[0] else (0, 0, 0)
        cv2.imwrite(str(tmp_path / name), np.full((8, 8, 3), colour, np.uint8))
    flags = ["--images", str(tmp_path), "--report", str(tmp_path / "a.html")]
    assert CliRunner().invoke(COMMANDS["classify"], [*sides, *flags]).exit_code == 0
    page = visit(tmp_path / "a.html")
    assert [row["sample"] for row in listing(page)] == names[:10] and cards(page) == names[:8]
    assert count_colour(page, "#0000ff", "#cards canvas")
    # The terminal's form of the matrix is left out.
    assert "true \\ predicted" not in page.content()
    click(page, "a:text-is('truck → tram')")
    pairs = [(row["true"], row["predicted"]) for row in listing(page)]
    assert pairs == [("truck", "tram")] * 4 and found(page) == len(cards(page)) == 4
    assert follow_counts(page, "#classes tr:has-text('truck') td:not(:first-child) a") == 4


@quiet
def test_hard_labels_are_listed_without_what_they_lack():
    explorer = cveval.evaluate_classification([0, 1, 1], [0, 1, 0])._explorer()
    assert list(explorer.columns) == ["accuracy"] and explorer.order.tolist() == [2, 0, 1]
    assert "confidence" not in explorer.items[0].columns
    # The file 2.png need not be the sample of that index.
    assert explorer.draw is None and "Without ids" in explorer.note


def test_a_dot_leads_to_its_sample(datasets, visit, tmp_path):
    sides = (datasets / "regression" / name for name in ("counts.csv", "counts_pred.csv"))
    result = cveval.evaluate_regression(*sides)
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    worst = [name for name, _ in result.worst_images(10)]
    assert [row["sample"] for row in listing(page)] == worst
    click(page, f"svg a[*|href$='{worst[0]}'] use")
    (row,) = listing(page)
    assert (row["sample"], row["true"], row["error"]) == (worst[0], "159.0000", "-33.6400")
    assert result._explorer().draw(0, Photographs(None)) == []


def test_each_output_has_its_values_and_its_plot():
    gt = np.arange(1.0, 13).reshape(6, 2)
    pred = gt + np.array([1, -2])
    result = cveval.evaluate_regression(gt, pred, mask=gt != 3, multioutput="mean")
    (items,) = result._explorer().items
    assert items.unit.tolist() == [0, 0, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert items.columns["error"].tolist() == [(1, -2)[at] for at in items.columns["output"].codes]
    assert {"values_0", "values_1"} <= result._charts().keys()


@quiet
@pytest.mark.parametrize(
    ("task", "gt", "pred", "options"),
    [
        ("classification", [], [], {}),
        ("classification", [0, 1], [-3.0, 2.5], {}),
        ("regression", [], [], {}),
        ("regression", [1.0, 2.0], [1.0, np.nan], {"mask": [True, False]}),
        ("regression", [1.0, 2.0], [1.0, 3.0], {"mask": [False, False]}),
        ("regression", np.ones((3, 40, 40)), np.zeros((3, 40, 40)), {}),
    ],
)
def test_odd_input_gives_a_page_of_all_samples(tmp_path, task, gt, pred, options):
    result = getattr(cveval, f"evaluate_{task}")(gt, pred, **options)
    cveval.write_report(result, tmp_path / "a.html")
    assert held(tmp_path / "a.html")["total"] == len(gt)
