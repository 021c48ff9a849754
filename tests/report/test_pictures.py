"""Every kind of table, link and layer, on a result that has them all."""

import numpy as np
import pytest

import cveval
from cveval.compat import mask
from cveval.drawing.explorer import Link
from cveval.drawing.matrix import short
from cveval.drawing.pictures import MISSED, WRONG, hue
from cveval.report import explorer
from cveval.report.joining import joined
from cveval.report.links import Links
from tests.report.drawn import RESULT
from tests.report.reading import (
    cards,
    click,
    count_colour,
    found,
    go_back,
    legend,
    listing,
    point_at,
)


def written(path):
    with pytest.warns(cveval.InputWarning, match="lost is not drawn: its file is gone"):
        cveval.write_report(RESULT, path)
    return path


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return written(tmp_path_factory.mktemp("drawn") / "a.html")


def test_a_class_leads_to_its_rows_worst_first(visit, report):
    page = click(visit(report), "#classes a:text-is('road')")
    assert [row["image"] for row in listing(page)] == ["video", "heat", "bare", "crack"]
    assert cards(page) == ["video", "heat", "crack"]
    assert "pictures for 3 of these 4 images" in page.inner_text("#undrawn")
    click(page, "#classes td:nth-child(2) a")
    assert [row["IoU"] for row in listing(page)] == ["0.9900", "0.8000", "0.7000", "0.6000"]
    click(page, "#tabs >> text=images")
    assert [row["mIoU"] for row in listing(page)] == ["0.6000", "0.7000", "0.8000", "0.1000"]
    assert listing(click(page, "#lists >> text=switches"))[0]["frame"] == "40"


def test_a_confusion_of_pixels_shows_their_count(visit, report):
    page = click(visit(report), "#confusions a:text-is('cell → road')")
    assert page.inner_text("#matching") == "42 pixels in 2 images."
    assert [row["pixels"] for row in listing(page)] == ["30", "12"]
    label = page.locator(".matrix a").first.get_attribute("aria-label")
    assert label == "True road, predicted road: 999,700 (100% of the row)"


def test_a_dot_has_a_name_and_leads_to_its_unit(visit, report):
    page = click(visit(report), ".plot:has-text('Spread') a:has(title:text-is('cells'))")
    assert listing(page) == [{"image": "cells", "class": "cell", "IoU": "0.3000"}]
    click(page, ".plot:has-text('Scatter') a:has(title:text-is('heat'))")
    assert cards(page) == ["heat"]


def test_units_that_are_not_listed_are_still_counted(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_UNITS", 2)
    cveval.write_report(RESULT, tmp_path / "a.html")
    page = click(visit(tmp_path / "a.html"), "#confusions a:text-is('cell → road')")
    assert page.inner_text("#matching") == "42 pixels, of which 30 are listed, in 1 image."
    assert "The 2 worst are listed" in page.inner_text("#explorer")
    assert found(click(page, "#classes a:text-is('road')")) == 4
    click(page, ".plot:has-text('Scatter') a:has(title:text-is('heat'))")
    assert page.inner_text("#matching") == "heat is not among the 2 images that this page lists."


@pytest.mark.parametrize("width", [1280, 375])
def test_a_thin_error_survives_and_the_legend_is_of_the_view(visit, report, width):
    page = visit(report, width)
    assert count_colour(page, WRONG, "#cards canvas") > 100
    click(page, "#cards button")
    assert count_colour(page, WRONG) > 250 and legend(page, "#viewer-legend") == ["wrong"]
    assert point_at(page, 500, 500, (4000, 3000)) == ["ground truth: road", "prediction: road"]
    click(page, "#viewer-views >> text=prediction")
    assert legend(page, "#viewer-legend") == ["road"] and not count_colour(page, WRONG)
    assert count_colour(page, hue(0)) > 10_000


def test_touching_instances_have_outlines(visit, report):
    page = click(visit(report), "#cards figure:has-text('cells') button")
    assert [point_at(page, x, 30, (80, 60)) for x in (5, 20, 40)] == [[], ["cell 1"], ["cell 2"]]
    # In the picture's own pixels, the three have 360 of edge, and their union 200.
    assert 330 < count_colour(page, MISSED) / (page.evaluate("innerWidth - 300") / 80) < 400


def test_an_event_of_a_timeline_opens_its_frames(visit, report):
    page = click(visit(report), "#cards figure:has-text('video') button")
    assert point_at(page, 104 + 596 * 0.395, 20, (720, 76))[0] == "at 40"
    page.mouse.down()
    page.mouse.up()
    assert page.inner_text("#viewer-note").startswith("frame 40")
    go_back(page)


def test_a_scale_of_colours_beside_a_photograph(visit, report):
    page = click(visit(report), "#cards figure:has-text('heat') button")
    assert legend(page, "#viewer-legend") == ["error: -1 1"]
    assert count_colour(page, "#0000c8") > 10_000
    page.keyboard.press("Escape")
    click(page, "#listing button:text-is('bare')")
    assert page.is_visible("#viewer-none") and "0.8000" in page.inner_text("#viewer-metrics")


def test_no_tag_covers_a_small_object_or_another_tag(visit, report):
    boxes = np.c_[np.random.default_rng(0).uniform(0, 580, (80, 2)), np.full((80, 2), 12)]
    script = f"""boxes => {{
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        const wanted = boxes.map(box => ({{ box, tag: "person 0.91 Bkg" }}));
        return {joined("tags")}.placeTags(pen, wanted, boxes, [0, 0, 600, 600], 200);
    }}"""
    tags = np.array([one["place"] for one in visit(report).evaluate(script, boxes.tolist())])
    overlaps = cveval.box_iou(tags, np.vstack([tags, boxes]), box_format="xywh")
    assert len(tags) > 20 and np.count_nonzero(overlaps) == len(tags)


def test_the_outline_of_a_mask_is_its_edge(visit, report):
    script = f"""([height, width, text]) => {{
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        const {{ path }} = {joined("outlines")}.outlineOf("mask", [height, text]);
        pen.lineWidth = 0.2;
        const grid = (rows, columns, dx, dy) => Array.from({{length: rows}}, (_, y) =>
            Array.from({{length: columns}}, (_, x) => pen.isPointInStroke(path, x + dx, y + dy)));
        return [grid(height + 1, width, 0.5, 0), grid(height, width + 1, 0, 0.5)];
    }}"""
    page = visit(report)
    for seed in range(3):
        bitmap = np.random.default_rng(seed).random((50, 9)) < [0.5, 0.02, 1, 1, 0, 0.9, 0.5, 0, 1]
        text = mask.encode(np.asfortranarray(bitmap, np.uint8))["counts"].decode()
        for axis, edges in enumerate(page.evaluate(script, [*bitmap.shape, text])):
            assert edges == np.diff(bitmap, axis=axis, prepend=False, append=False).tolist()


def test_a_count_may_filter_by_another_column_than_its_row():
    counts = {"FP": Link({"true": "cell"}, named_in="predicted")}
    links = Links(RESULT._explorer()._replace(counts=counts), ["night"], "image", {})
    assert links.row("class", "road", "FP") == "#list=pixel&predicted=road&true=cell"
    assert links.row("slice", "night", "FP") == links.row("class", "absent") == ""


def test_a_count_is_shortened_after_it_is_rounded():
    counts = [9999, 10_000, 99_960, 999_400, 999_700, 1_234_567, 999_999_999]
    assert list(map(short, counts)) == ["9999", "10k", "100k", "999k", "1M", "1.23M", "1G"]
