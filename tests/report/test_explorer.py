"""Every control of the explorer, by mouse and by keyboard, on a wide and a narrow screen."""

import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cveval
from cveval import slices
from cveval.compat import mask

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
WIDTHS = pytest.mark.parametrize("width", [1280, 400])
KINDS = ["TP", "FP", "Cls", "Loc", "Both", "Dupe", "Bkg", "FN"]
TIMES = {image: "day" if image % 3 else "night" for image in range(1, 41)}
READ_COUNTS = """() => $$("#kinds output").map(output => +output.value.replaceAll(",", ""))"""


@pytest.fixture(scope="module")
def result(datasets):
    return cveval.explain(datasets / "coco" / "gt.json", datasets / "coco" / "pred.json")


@pytest.fixture(scope="module")
def report(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.html"
    cveval.write_report(result, path, by=TIMES)
    return path


def counts(page):
    return dict(zip(KINDS, page.evaluate(READ_COUNTS), strict=True))


def library_counts(result, threshold, name=None):
    points = cveval.operating_points(result, score_threshold=threshold)
    point = points.per_class[name] if name else points.summary
    return [point[key] for key in ("hits", "false_positives", "missed")]


def page_counts(page):
    return [counts(page)[kind] for kind in ("TP", "FP", "FN")]


def listed(page):
    """The number of matching objects that the page states, once it has drawn."""
    page.evaluate("new Promise(requestAnimationFrame)")
    return int(re.search(r"(\d+) objects?,", page.inner_text("#matching"))[1])


def pixels(page, selector="#viewer canvas"):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.locator(selector).first.evaluate("canvas => canvas.toDataURL()")


def assert_every_position(page, result):
    seen = page.evaluate(f"""() => {{
        const slider = document.querySelector("#by-threshold"), read = {READ_COUNTS};
        return Array.from({{length: +slider.max + 1}}, (_, at) => {{
            slider.value = at;
            slider.dispatchEvent(new Event("input"));
            return [+document.querySelector("#by-typed").value, ...read()];
        }});
    }}""")
    objects = pd.DataFrame(result.table("objects"))
    kinds = [objects.outcome == kind for kind in KINDS[:2]] + [
        objects.error_type == kind for kind in KINDS[2:-1]
    ]
    scores = [objects.score[chosen].to_numpy() for chosen in kinds]
    assert len(seen) > 100
    for threshold, *shown in seen:
        assert shown[:-1] == [(own >= threshold).sum() for own in scores]
        assert [*shown[:2], shown[-1]] == library_counts(result, threshold)


def test_the_counts_at_every_position_are_those_of_the_library(visit, report, result):
    assert_every_position(visit(report), result)


def test_the_counts_are_of_all_images_whatever_the_scores(visit, datasets, tmp_path):
    pred = json.loads((datasets / "coco" / "pred.json").read_text())
    pred = [one | {"score": round(12 * one["score"] - 5, 1)} for one in pred]
    result = cveval.evaluate_detections(datasets / "coco" / "gt.json", pred, protocol="voc12")
    cveval.write_report(result, tmp_path / "a.html", report_images=5)
    page = visit(tmp_path / "a.html")
    assert "This page holds 5 of them" in page.inner_text("#explorer")
    assert page.locator("#scenes figure").count() == 5
    assert_every_position(page, result)


@WIDTHS
def test_the_slider(visit, report, result, width):
    page, best = visit(report, width), result.operating_points.summary
    assert page_counts(page) == library_counts(result, best["threshold"])
    assert page.inner_text("#count-F1") == f"{best['F1']:.4f}"
    before, start = pixels(page, "#scenes canvas"), float(page.input_value("#by-typed"))
    page.locator("#by-threshold").click(position={"x": 20, "y": 8})
    lower = float(page.input_value("#by-typed"))
    assert lower < start and page_counts(page) == library_counts(result, lower)
    assert pixels(page, "#scenes canvas") != before
    page.keyboard.press("ArrowRight")
    assert float(page.input_value("#by-typed")) == pytest.approx(lower + 0.001)
    page.keyboard.press("End")
    assert page_counts(page) == library_counts(result, 1)
    page.fill("#by-typed", "0,25")
    page.keyboard.press("Enter")
    assert page_counts(page) == library_counts(result, 0.25)
    page.click("#reset")
    assert pixels(page, "#scenes canvas") == before


@WIDTHS
def test_the_filters(visit, report, result, width):
    page, threshold = visit(report, width), result.settings["score_threshold"]
    night = slices(result, TIMES)["night"]
    page.select_option("#by-slice", label="night")
    assert page_counts(page) == library_counts(night, threshold)
    assert all(int(name[-7:-4]) % 3 == 0 for name in page.locator("#scenes b").all_inner_texts())
    page.select_option("#by-class", label="car")
    assert page_counts(page) == library_counts(night, threshold, "car")
    page.select_option("#by-kind", "TP")
    assert listed(page) == counts(page)["TP"]
    page.press("#reset", "Enter")
    for control in ("#by-class", "#by-kind", "#by-slice"):
        page.press(control, "ArrowDown")
    day = slices(result, TIMES)["day"]
    assert listed(page) == library_counts(day, threshold, min(result.per_class))[0]


@WIDTHS
def test_an_error_bar_shows_its_objects(visit, report, width):
    page = visit(report, width)
    everything, expected = listed(page), counts(page)
    page.click("#more")
    page.press("#more", "Enter")
    assert page.locator("#scenes figure").count() == 40 and page.is_hidden("#more")
    for kind in KINDS:
        page.click(f"#kinds [data-kind={kind}]")
        assert (listed(page), page.input_value("#by-kind")) == (expected[kind], kind)
    page.keyboard.press("Space")
    assert listed(page) == everything
    page.click("#cost-Cls")
    assert listed(page) == expected["Cls"]
    notes = page.locator("#scenes figcaption span").all_inner_texts()
    assert sum(int(note.removesuffix(" FP")) for note in notes) == expected["Cls"]


@WIDTHS
def test_a_confusion_cell_shows_its_objects(visit, report, result, width):
    page, names = visit(report, width), [*result.per_class, "(background)"]
    cells = page.locator("#confusion button")
    for place, (gt, pred, count) in list(enumerate(result.to_dict()["confusion"]))[::3]:
        cells.nth(place).hover()
        assert page.inner_text("#tip").startswith(
            f"Ground truth {names[gt]}, predicted {names[pred]}: {count} ("
        )
        page.fill("#by-typed", "0.9")
        cells.nth(place).click()
        assert f": {count} object" in page.inner_text("#matching")
        assert "of which" not in page.inner_text("#matching")
    cells.first.focus()
    for key in ("ArrowRight", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    count = result.confusion_matrix[tuple(result.to_dict()["confusion"][1][:2])]
    assert f": {count} (" in page.inner_text("#tip")
    page.keyboard.press("Enter")
    assert listed(page) == count


def test_the_tip_belongs_to_what_was_used_last(visit, report):
    page = visit(report)
    cells = page.locator("#confusion button")
    cells.last.hover()
    pointed = page.inner_text("#tip")
    cells.first.focus()
    page.keyboard.press("ArrowRight")
    focused = page.inner_text("#tip")
    # What a browser sends, some time after the page has scrolled under the pointer.
    cells.last.dispatch_event("pointerover")
    page.dispatch_event("#confusion .matrix", "pointerleave")
    assert page.is_visible("#tip") and page.inner_text("#tip") == focused != pointed
    cells.last.hover(position={"x": 3, "y": 3})
    cells.nth(1).blur()
    assert page.is_visible("#tip") and page.inner_text("#tip") == pointed
    page.mouse.move(0, 0)
    page.wait_for_selector("#tip", state="hidden")


@WIDTHS
def test_an_image_opens_large(visit, report, result, width):
    page, (first, second) = visit(report, width), page_names(result)
    page.locator("#scenes button").first.click()
    assert page.inner_text("#viewer-name") in first
    assert page.locator("#viewer canvas").bounding_box()["width"] >= 0.75 * width
    whole, name = pixels(page), page.inner_text("#viewer-name")
    for zoom, restore in [
        (lambda: page.click("[data-action=in]"), lambda: page.click("[data-action=out]")),
        (lambda: page.keyboard.press("+"), lambda: page.keyboard.press("-")),
        (
            lambda: (page.mouse.move(200, 350), page.mouse.wheel(0, -100)),
            lambda: page.click("[data-action=fit]"),
        ),
        (page.locator("#viewer-objects button").first.click, lambda: page.keyboard.press("0")),
        (
            lambda: page.locator("#viewer-objects button").last.press("Enter"),
            lambda: page.press("[data-action=fit]", "Enter"),
        ),
    ]:
        zoom()
        page.wait_for_selector("#viewer-zoom:not(:text-is('100%'))")
        assert pixels(page) != whole
        restore()
        assert pixels(page) == whole
    for box in ("#viewer-tags", "#viewer-gt", "#viewer-pred"):
        page.click(box)
        assert pixels(page) != whole
        page.keyboard.press("Space")
        assert pixels(page) == whole
    page.keyboard.press("+")
    views = [pixels(page)]
    page.keyboard.press("ArrowRight")
    views.append(pixels(page))
    page.mouse.move(200, 350)
    page.mouse.down()
    page.mouse.move(150, 300)
    page.mouse.up()
    assert len({*views, pixels(page)}) == 3
    page.click("[data-action=next]")
    assert name != page.inner_text("#viewer-name") in second
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("PageDown")
    page.click("[data-action=previous]")
    assert pixels(page) == whole
    page.keyboard.press("Escape")
    assert page.is_hidden("#viewer")
    page.keyboard.press("Enter")
    assert page.inner_text("#viewer-name") == name
    page.click("[data-action=close]")
    assert page.is_hidden("#viewer")


def page_names(result):
    """The images that tie for the most errors, and those that may come second."""
    worst = [
        (one["false_positives"] + one["missed"], one["name"]) for one in result.worst_images(40)
    ]
    return ([name for errors, name in worst if errors == worst[at][0]] for at in (0, 1))


def test_no_tag_covers_a_small_object_or_another_tag(visit, report):
    boxes = np.c_[np.random.default_rng(0).uniform(0, 580, (80, 2)), np.full((80, 2), 12)]
    marks = [{"box": box, "tag": "person 0.91 Bkg", "strong": True} for box in boxes.tolist()]
    script = """marks => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        return placeTags(pen, marks, [0, 0, 600, 600]).map(([place]) => place);
    }"""
    tags = np.array(visit(report).evaluate(script, marks))
    overlaps = cveval.box_iou(tags, np.vstack([tags, boxes]), box_format="xywh")
    assert len(tags) > 20 and np.count_nonzero(overlaps) == len(tags)


@pytest.mark.parametrize("seed", range(3))
def test_the_outline_of_a_mask_is_its_edge(visit, report, seed):
    bitmap = np.random.default_rng(seed).random((50, 9)) < [0.5, 0.02, 1, 1, 0, 0.9, 0.5, 0, 1]
    text = mask.encode(np.asfortranarray(bitmap, np.uint8))["counts"].decode()
    script = """([height, width, text]) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d"), path = maskOutline([height, text]);
        pen.lineWidth = 0.2;
        const grid = (rows, columns, dx, dy) => Array.from({length: rows}, (_, y) =>
            Array.from({length: columns}, (_, x) => pen.isPointInStroke(path, x + dx, y + dy)));
        return [grid(height + 1, width, 0.5, 0), grid(height, width + 1, 0, 0.5)];
    }"""
    for axis, edges in enumerate(visit(report).evaluate(script, [*bitmap.shape, text])):
        assert edges == np.diff(bitmap, axis=axis, prepend=False, append=False).tolist()


def test_a_small_mask_in_a_large_image_costs_little(tmp_path):
    row = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[0, 0, 900, 0, 900, 900]]}
    gt = {
        "images": [{"id": 1, "width": 20000, "height": 20000}],
        "categories": [{"id": 1}],
        "annotations": [row],
    }
    result = cveval.evaluate_detections(gt, [row | {"score": 1}], iou_type="segm")
    cveval.write_report(result, tmp_path / "a.html", report_images=0)
    tracemalloc.start()
    cveval.write_report(result, tmp_path / "a.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_photographs(cli, visit, result, datasets, tmp_path):
    files, names = (
        [datasets / "coco" / name for name in ("gt.json", "pred.json")],
        result.table("images")["image"],
    )
    (tmp_path / "photos").mkdir()
    for name in names[1:]:
        Image.new("RGB", (640, 480), (0, 0, 200)).save(tmp_path / "photos" / name)
    outcome = cli(
        "detect", *files, "--report", tmp_path / "a.html", "--images", tmp_path / "photos"
    )
    assert f"no readable photograph for {names[0]!r}." in outcome.err
    page = visit(tmp_path / "a.html")
    corner = """canvas => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(canvas, -3, -3);
        return [...pen.getImageData(0, 0, 1, 1).data];
    }"""
    thumbnail = page.locator("#scenes canvas").first
    # It is drawn again once its image has been decoded.
    page.wait_for_function(f"canvas => ({corner})(canvas)[2] > 100", arg=thumbnail.element_handle())
    assert thumbnail.evaluate(corner) == pytest.approx([0, 0, 200, 255], abs=4)


def test_the_photographs_of_a_yolo_data_set_need_no_flag(cli, datasets, tmp_path):
    folder = datasets / "voc" / "yolo"
    cli("detect", folder / "data.yaml", folder / "predictions", "--report", tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text("utf-8").count("data:image/jpeg") == 8


@WIDTHS
def test_masks_toggle_between_ground_truth_prediction_and_errors(
    cli, visit, datasets, tmp_path, width
):
    folders = datasets / "masks" / "gt", datasets / "masks" / "pred"
    cli("masks", *folders, "--report", tmp_path / "a.html", "--report-images", 3)
    page = visit(tmp_path / "a.html", width)

    def panels():
        return page.locator("#worst img:visible").evaluate_all(
            "all => all.map(one => one.dataset.panel)"
        )

    assert panels() == ["errors"] * 3 and "This page holds 3" in page.inner_text("#worst")
    page.click("#worst .toggle >> text=ground truth")
    assert panels() == ["ground truth"] * 3
    page.keyboard.press("ArrowRight")
    assert panels() == ["prediction"] * 3
    page.locator("#worst button").first.click()
    views = [pixels(page)]
    page.click("#viewer .toggle >> text=errors")
    views.append(pixels(page))
    page.keyboard.press("ArrowLeft")
    assert pixels(page) == views[0] != views[1]
