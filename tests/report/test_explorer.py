"""The explorer of detections, by mouse and by keyboard, on a wide and a narrow screen."""

import json
import tracemalloc

import pandas as pd
import pytest
from PIL import Image

import cveval
from cveval import slices
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import TRUTH
from tests.report.reading import (
    cards,
    click,
    count_colour,
    found,
    go_back,
    legend,
    listing,
    pixels,
    point_at,
    settled,
)

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
TYPES = ["Cls", "Loc", "Both", "Dupe", "Bkg"]
TIMES = {image: "day" if image % 3 else "night" for image in range(1, 41)}
READ_COUNTS = """() => Object.fromEntries([...document.querySelectorAll(".bars button")].map(bar =>
    [bar.querySelector("b").textContent, +bar.querySelector("output").value.replace(",", "")]))"""


@pytest.fixture(scope="module")
def result(datasets):
    return cveval.explain(datasets / "coco" / "gt.json", datasets / "coco" / "pred.json")


@pytest.fixture(scope="module")
def report(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.html"
    cveval.write_report(result, path, by=TIMES)
    return path


def library_counts(result, threshold):
    point = cveval.operating_points(result, score_threshold=threshold).summary
    return [point[key] for key in ("hits", "false_positives", "missed")]


def page_counts(page):
    counts = page.evaluate(READ_COUNTS)
    return [counts[kind] for kind in ("TP", "FP", "FN")]


def ratios(page):
    return page.locator("#ratios output").all_inner_texts()


def type_threshold(page, text):
    page.fill("#by-typed", text)
    page.keyboard.press("Enter")


def assert_positions(page, result):
    seen = page.evaluate(f"""() => {{
        const slider = document.querySelector("#by-threshold"), read = {READ_COUNTS};
        return Array.from({{length: 41}}, (_, at) => {{
            slider.value = Math.round(slider.max * at / 40);
            slider.dispatchEvent(new Event("input"));
            return [+document.querySelector("#by-typed").value, read()];
        }});
    }}""")
    objects = pd.DataFrame(result.table("objects"))
    for threshold, shown in seen:
        kept = objects.error_type[objects.score >= threshold]
        assert [shown[kind] for kind in TYPES] == [(kept == kind).sum() for kind in TYPES]
        assert [shown[kind] for kind in ("TP", "FP", "FN")] == library_counts(result, threshold)
        assert shown["Miss"] + shown["Near"] + shown["Low"] == shown["FN"]


def test_the_counts_along_the_slider_are_those_of_the_library(visit, report, result):
    assert_positions(visit(report), result)


def test_a_large_set_is_counted_whole_whatever_its_scores(visit, datasets, tmp_path, monkeypatch):
    monkeypatch.setattr("cveval.drawing.objects._MOST_EXACT", 10)
    monkeypatch.setattr("cveval.report.explorer.MOST_ITEMS", 100)
    pred = json.loads((datasets / "coco" / "pred.json").read_text())
    pred = [one | {"score": 12.01 * one["score"] - 5} for one in pred]
    result = cveval.evaluate_detections(datasets / "coco" / "gt.json", pred, protocol="voc12")
    cveval.write_report(result, tmp_path / "a.html", report_images=5, by=TIMES)
    page = visit(tmp_path / "a.html")
    assert "5 have pictures" in page.inner_text("#explorer") and len(cards(page)) == 5
    assert_positions(page, result)
    type_threshold(page, "1.234")
    assert 1.234 < (step := float(page.input_value("#by-typed"))) <= 1.3
    assert f"{step} is the next" in page.inner_text("#by-message")
    page.select_option("select[name=slice]", "night")
    assert page_counts(page) == library_counts(slices(result, TIMES)["night"], step)


def test_the_slider(visit, report, result):
    page, best = visit(report), result.operating_points.summary
    assert page_counts(page) == library_counts(result, best["threshold"])
    assert ratios(page)[2] == f"{best['F1']:.4f}"
    before, start = pixels(page, "#cards canvas"), float(page.input_value("#by-typed"))
    page.locator("#by-threshold").click(position={"x": 20, "y": 8})
    lower = float(page.input_value("#by-typed"))
    assert lower < start and page_counts(page) == library_counts(result, lower)
    assert pixels(page, "#cards canvas") != before
    page.keyboard.press("ArrowRight")
    assert float(page.input_value("#by-typed")) == pytest.approx(lower + 0.001)
    page.keyboard.press("End")
    assert page_counts(page) == library_counts(result, 1)
    type_threshold(page, "0,2504")
    assert page_counts(page) == library_counts(result, 0.2504)
    type_threshold(page, "90")
    assert "Give a number from 0 to 1" in page.inner_text("#by-message")
    assert page_counts(page) == library_counts(result, 0.2504)
    click(page, "#chips >> text=Reset")
    assert pixels(page, "#cards canvas") == before


def test_a_class_at_its_own_threshold_has_the_metrics_of_the_table(visit, report, result):
    page = visit(report)
    for name, row in result.operating_points.per_class.items():
        click(page, f"section:has(h2:has-text('Thresholds for')) a:text-is('{name}')")
        assert ratios(page) == [f"{row[key]:.4f}" for key in ("precision", "recall", "F1")]


def test_an_error_type_shows_as_many_objects_as_it_counts(visit, report, result):
    page = visit(report, 375)
    for name, error in result.errors.items():
        assert found(click(page, f".plot a:has(text:text-is('{name}'))")) == error["count"]
    assert found(click(page, "td a:has-text('Miss:')")) == result.errors["Miss"]["count"]
    assert {row["error"] for row in listing(page)} == {"Miss"}
    assert found(click(page, "td:has-text('Dupe:') + td a")) == result.errors["Dupe"]["count"]
    # An image's own metrics do not follow the slider, and say so.
    click(page, "#cards button")
    assert page.locator("#viewer-metrics dt").first.inner_text() == "for score from"
    go_back(page)
    # Another table has the heading "error" too.
    assert page.locator("td:has-text('D_ECE'):not(:has(a))").count() == 1
    assert 0 <= page.locator("#cards").bounding_box()["y"] < 400


def test_a_class_has_the_errors_on_its_objects(visit, report, result):
    page, objects = visit(report), pd.DataFrame(result.table("objects"))
    click(click(page, "#classes a:text-is('car')"), "[data-key='error=Cls']")
    wrong = objects[(objects.error_type == "Cls") & (objects.gt_class == "car")]
    wrong = wrong[wrong.score >= result.settings["score_threshold"]]
    assert [row["true class"] for row in listing(page)] == ["car"] * len(wrong) != []
    assert page.evaluate(READ_COUNTS)["car → bus"] == len(wrong)


def test_the_most_confident_false_positives_come_first(visit, report, result):
    page, objects = visit(report), pd.DataFrame(result.table("objects"))
    page.press("[data-key='outcome=FP']", "Enter")
    false = objects[objects.outcome == "FP"].sort_values("score", ascending=False)
    assert [row["score"] for row in listing(page)] == [f"{one:.4f}" for one in false.score[:10]]
    assert cards(page)[:4] == list(dict.fromkeys(false.image))[:4]
    assert f"class {false['class'].iloc[0]}" in page.inner_text("#cards figcaption")
    page.press("#more-rows", "Enter")
    assert len(listing(page)) == found(page) and page.is_hidden("#more-rows")


def test_a_confusion_shows_its_objects(visit, report, result):
    page, names = visit(report, 375), [*result.per_class, "(background)"]
    cells, confusion = page.locator(".matrix a"), result.to_dict()["confusion"]
    for index, (gt, pred, count) in list(enumerate(confusion))[::4]:
        type_threshold(page, "0.9")
        page.mouse.move(0, 0)
        cells.nth(index).hover()
        tip = page.inner_text("#tip")
        assert tip.startswith(f"True {names[gt]}, predicted {names[pred]}: {count} (")
        cells.nth(index).click()
        assert found(page) == count
    cells.first.focus()
    for key in ("ArrowRight", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert found(page) == confusion[1][2]
    ranked = [int(text) for text in page.locator("#confusions td + td").all_inner_texts()]
    assert ranked == sorted((count for gt, pred, count in confusion if gt != pred), reverse=True)
    assert found(click(page, "#confusions a")) == ranked[0]


def test_a_slice_and_a_confusion_combine_in_either_order(visit, report, result):
    page, counts = visit(report), {}
    for name in ("day", "night"):
        links = [f"td a:text-is('{name}')", "#confusions a"]
        for link in links if name == "day" else links[::-1]:
            click(page, link)
        counts[name] = found(page)
        assert {TIMES[int(row["image"][-7:-4])] for row in listing(page)} == {name}
        text = page.inner_text("#matching")
        click(page, "#chips >> text=Reset")
    whole = found(click(page, "#confusions a"))
    assert sum(counts.values()) == whole
    assert text.endswith(f"The slice has 13 images; without it, {whole} objects.")


def test_the_tip_belongs_to_what_was_used_last(visit, report):
    page = visit(report)
    cells = page.locator(".matrix a")
    cells.last.hover()
    pointed = page.inner_text("#tip")
    cells.first.focus()
    page.keyboard.press("ArrowRight")
    focused = page.inner_text("#tip")
    # What a browser sends, some time after the page has scrolled under the pointer.
    cells.last.dispatch_event("pointerover")
    page.dispatch_event(".matrix", "pointerleave")
    assert page.is_visible("#tip") and page.inner_text("#tip") == focused != pointed
    cells.last.hover(position={"x": 3, "y": 3})
    cells.nth(1).blur()
    assert page.is_visible("#tip") and page.inner_text("#tip") == pointed
    page.mouse.move(0, 0)
    page.wait_for_selector("#tip", state="hidden")


def test_back_and_reload_keep_the_filters_and_back_closes_a_picture(visit, report):
    page = visit(report, 375)
    everything = found(page)
    page.evaluate("history.replaceState(null, '', '#slice=gone')")
    page.reload()
    assert (found(settled(page)), page.inner_text("#chips")) == (everything, "")
    page.evaluate("history.replaceState(null, '', '#all')")
    click(click(page, "#classes a:text-is('car')"), "[data-key='outcome=FN']")
    missed, names = found(page), cards(page)
    click(click(page, "#cards button"), "[data-action=next]")
    page.reload()
    assert settled(page).inner_text("#viewer-name") == names[1]
    go_back(page)
    assert (found(page), cards(page)) == (missed, names)
    # Closing a picture leaves no step behind.
    click(click(page, "#cards button"), "[data-action=close]")
    page.wait_for_selector("#viewer", state="hidden")
    for key in ("outcome", "class"):
        go_back(page, f"[data-key='chip {key}']")
    assert found(page) == everything


@pytest.mark.parametrize("width", [1280, 375])
def test_an_image_opens_large(visit, report, result, width):
    page, names = visit(report, width), [one["name"] for one in result.worst_images(3)]
    assert cards(page)[:3] == names
    click(page, "#cards button")
    assert page.locator("#viewer canvas").bounding_box()["width"] >= 0.75 * width
    whole = pixels(page)
    for zoom, restore in [
        (lambda: page.click("[data-action=in]"), lambda: page.click("[data-action=out]")),
        (lambda: page.keyboard.press("+"), lambda: page.keyboard.press("-")),
        (
            lambda: (page.mouse.move(200, 350), page.mouse.wheel(0, -100)),
            lambda: page.click("[data-action=fit]"),
        ),
    ]:
        zoom()
        page.wait_for_selector("#viewer-zoom:not(:text-is('100%'))")
        assert pixels(page) != whole
        restore()
        assert pixels(page) == whole
    for switch in ("#viewer-tags", "#viewer-legend button"):
        assert pixels(click(page, switch)) != whole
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
    # The keys go on after a click on an object, and what was hidden comes back.
    click(click(page, "#viewer-legend button"), "#viewer-items button")
    for key in ("PageDown", "PageDown"):
        page.keyboard.press(key)
    assert page.inner_text("#viewer-name") == names[2]
    page.keyboard.press("ArrowLeft")
    assert pixels(click(page, "[data-action=previous]")) == whole
    page.keyboard.press("Escape")
    page.wait_for_selector("#viewer", state="hidden")
    page.keyboard.press("Enter")
    assert page.inner_text("#viewer-name") == names[0]


def test_a_picture_explains_itself(visit, tmp_path):
    truth = [[100, 100, 200, 200], [600, 100, 200, 200], [500, 500, 2, 2]]
    gt = {
        "images": [{"id": 1, "width": 1000, "height": 750}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in truth],
    }
    row = {"image_id": 1, "score": 0.9}
    pred = [row | {"category_id": at + 1, "bbox": truth[at]} for at in (0, 1)]
    cveval.write_report(cveval.evaluate_detections(gt, pred), tmp_path / "a.html")
    page = click(visit(tmp_path / "a.html"), "#cards button")
    assert len(legend(page, "#viewer-legend")) == 4
    assert (
        point_at(page, 700, 200, (1000, 750))
        == [
            "dog: ground truth, missed",
            "cat 0.90 Cls, is dog: false positive",
        ][::-1]
    )
    # The tag of the object that was found.
    tagged = count_colour(page, TRUTH)
    assert tagged > count_colour(click(page, "#viewer-tags"), TRUTH) + 200
    click(page, "#viewer-items button:has-text('Miss')")
    assert page.inner_text("#viewer-zoom") == "625%"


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
    files = [datasets / "coco" / name for name in ("gt.json", "pred.json")]
    names = result.table("images")["image"]
    (tmp_path / "photos").mkdir()
    for name in names[1:]:
        Image.new("RGB", (640, 480), (0, 0, 200)).save(tmp_path / "photos" / name)
    outcome = cli(
        "detect", *files, "--report", tmp_path / "a.html", "--images", tmp_path / "photos"
    )
    assert f"no readable photograph for {names[0]!r}." in outcome.err
    assert count_colour(visit(tmp_path / "a.html"), "#0000c8", "#cards canvas") > 10_000


def test_the_photographs_of_a_yolo_data_set_need_no_flag(cli, datasets, tmp_path):
    folder = datasets / "voc" / "yolo"
    cli("detect", folder / "data.yaml", folder / "predictions", "--report", tmp_path / "a.html")
    assert "data:image/jpeg" in (tmp_path / "a.html").read_text("utf-8")


def test_a_video_shows_each_track_in_the_frames_that_have_it(datasets, tmp_path):
    gt = json.loads((datasets / "videos/gt.json").read_text())
    video = gt["videos"][0]
    for at, name in enumerate(video["file_names"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), 40 * at).save(tmp_path / name)
    tracks = [one["segmentations"] for one in gt["annotations"] if one["video_id"] == video["id"]]
    tracks[0][1] = None
    result = cveval.evaluate_detections(gt, datasets / "videos/results.json")
    (picture,) = result._page(1).explorer.draw(0, Photographs(str(tmp_path)))
    for frame, panel in zip([0, 1, 3, 4], picture.views["objects"], strict=True):
        photo, drawn = panel.layers
        assert (panel.title, photo.image[0, 0, 0]) == (f"frame {frame + 1} of 5", 40 * frame)
        truth = [one for one in drawn.shapes if one.mark.meaning.startswith("ground truth")]
        assert len(truth) == sum(bool(track[frame]) for track in tracks)
