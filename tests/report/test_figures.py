"""Curves, groups and tables of metrics lead to their units, and say the same as the tables."""

import json

import numpy as np
import pytest

import cveval
from tests.report.counts import follow_counts
from tests.report.reading import cards, click, found, listing, settled

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def plot(title):
    return f".plot:has(h2:text-is('{title}'))"


@pytest.fixture
def show(visit, tmp_path):
    def shown(result, width=1280):
        cveval.write_report(result, tmp_path / "a.html")
        return visit(tmp_path / "a.html", width)

    return shown


def test_curves_lead_to_a_class_and_to_a_threshold(show, datasets):
    result = cveval.evaluate_detections(datasets / "coco/gt.json", datasets / "coco/pred.json")
    page, curves = show(result), plot("Precision and recall")
    click(page, f"{curves} a text:text-is('bus')")
    assert page.url.endswith("#class=bus&from=0.0")
    # The curve ends where all scores are kept.
    recall = result.recall[0, list(result.per_class).index("bus"), 0, -1]
    assert page.inner_text("#ratios [name=recall]") == f"{recall:.4f}"

    # A line is a link, and the area that it encloses is none.
    page.locator(curves).scroll_into_view_if_needed()
    script = """path => {
        const on = path.getPointAtLength(0.8 * path.getTotalLength());
        const { x, y } = on.matrixTransform(path.getScreenCTM());
        const box = path.getBoundingClientRect();
        const at = (x, y) => document.elementsFromPoint(x, y).includes(path);
        return [at(x, y), at(box.x + 0.6 * box.width, box.y + 0.3 * box.height)];
    }"""
    assert page.locator(f"{curves} a[href*=person] path").evaluate(script) == [True, False]

    click(page, f"{plot('By confidence threshold')} a[href='#from=0.5']")
    table = result.table("thresholds")
    at = table["threshold"].tolist().index(0.5)
    expected = [f"{table[key][at]:.4f}" for key in ("precision", "recall", "F1")]
    assert page.locator("#ratios output").all_inner_texts() == expected


def test_the_ap_of_a_size_leads_to_its_objects(show, tmp_path):
    # One is on the edge of two ranges, and a medium prediction finds a small one.
    truths = [[0, 0, 30, 30], [100, 0, 32, 32], [200, 0, 100, 100]]
    guesses = [[0, 0, 33, 33], [0, 200, 10, 10]]
    both = {"image_id": 1, "category_id": 1}
    gt = {
        "images": [{"id": 1, "width": 400, "height": 400}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            both | {"id": at, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for at, box in enumerate(truths, 1)
        ],
    }
    pred = [both | {"bbox": box, "score": 0.9 - at / 2} for at, box in enumerate(guesses)]
    for name, content in ("gt", gt), ("pred", pred):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    page = show(cveval.evaluate_detections(tmp_path / "gt.json", tmp_path / "pred.json"))
    for key, outcomes in {"APs": ["FP", "FN", "TP"], "ARm": ["FN"], "APl": ["FN"]}.items():
        click(page, f"#summary div:has(dt:text-is('{key}')) a")
        assert [row["outcome"] for row in listing(page)] == outcomes
        ratios = ["0.5000"] * 3 if key == "APs" else ["-", "0.0000", "0.0000"]
        assert page.locator("#ratios output").all_inner_texts() == ratios


def test_the_objects_of_each_range_have_its_recall(datasets):
    folder = datasets / "videos"
    result = cveval.evaluate_detections(folder / "gt.json", folder / "results.json")
    explorer = result._page(1).explorer
    (items,) = explorer.items
    ranges = items.either["range"]
    named = [explorer.links["metric", key].where["range"] for key in ("APm", "AP_medium", "ARl")]
    assert len(ranges) == 6 and named == ["medium", "medium_occlusion", "large"]
    label, outcome = (items.columns[name].codes for name in ("class", "outcome"))
    for lane, name in enumerate(ranges, 1):
        own = (items.columns[name].codes == 0) & (outcome == 2)
        hits = own & np.isfinite(items.columns["score"])
        for at, recall in enumerate(result.recall[0, :, lane, -1]):
            count = (own & (label == at)).sum()
            assert (hits & (label == at)).sum() / count == recall if count else np.isnan(recall)


def test_a_group_of_classes_leads_to_its_counts(show, datasets):
    folder = datasets / "road_tracks/bdd100k"
    page = show(cveval.evaluate_tracking(folder / "gt", folder / "pred.json"))
    groups = "section:has(h2:text-is('Groups of classes'))"
    assert follow_counts(page, f"{groups} td:not(:first-child) a") == 12
    click(page, f"{groups} a:text-is('bike')")
    assert {row["class"] for row in listing(page)} == {"motorcycle", "bicycle"}
    click(page, f"{plot('HOTA by threshold')} a text:text-is('LocA')")
    values = [row["LocA"] for row in listing(page)]
    assert values == sorted(values) and f"LocA {values[0]}" in page.inner_text("#cards figure")


def test_a_difference_leads_to_the_units_that_lost_most_by_it(show, datasets):
    folder = datasets / "restoration"
    a, b = (cveval.evaluate_restoration(folder / "gt", folder / n) for n in ("pred", "pred_b"))
    page = show(cveval.compare(a, b, resamples=40), 375)
    for key, sign in ("SSIM", 1), ("MAE", -1):
        click(page, f"td a:text-is('{key}')")
        change = b._unit_scores()[key] - a._unit_scores()[key]
        names = np.take(a._units.labels(), np.argsort(sign * change)).tolist()
        assert [row["image"] for row in listing(page)] == names
        assert cards(page) == names[:4]
        assert f"{key}, B - A" in page.inner_text("#cards figure")
        box = page.locator("#listing [aria-sort]").bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] <= 375


def test_the_colours_of_a_comparison_are_its_verdicts(show, datasets):
    folder = datasets / "coco"
    a, b = (
        cveval.evaluate_detections(folder / "gt.json", folder / name)
        for name in ("pred.json", "pred_b.json")
    )
    comparison = cveval.compare(a, b, resamples=40)
    charts, rows = comparison._charts(), comparison._class_rows()[1:]
    # Among five classes, an interval above 0 is not enough.
    assert any(low > 0 and not verdict for *_, low, _, _, verdict in rows)
    for name, own in ("classes", rows), ("differences", comparison._summary_rows()[1:]):
        colours = {row[0]: {"better": "green", "": "grey"}[row[-1]] for row in own}
        assert charts[name].colours == colours

    # The images that did not change are not missing from the pictures.
    page = show(comparison)
    assert found(page) and page.text_content("#undrawn") == ""
    click(page, "#cards button")
    page.reload()
    settled(page).keyboard.press("Escape")
    page.wait_for_selector("#matching:focus")


def test_a_comparison_says_at_which_threshold_each_model_is_judged(datasets):
    folder = datasets / "kitti"
    a, b = (
        cveval.evaluate_detections_3d(folder / "label_2", folder / n) for n in ("pred", "pred_b")
    )
    notes = cveval.compare(a, b, resamples=40)._explorer().note.split(" B: ")
    assert "Matched by" in notes[0] and "Matched by" not in notes[1]
    for side, note in zip((a, b), notes, strict=True):
        assert f"scores from {side._objects.threshold:g}" in note


def test_the_curves_that_are_named_are_of_the_largest_classes(datasets):
    folder = datasets / "nuscenes"
    result = cveval.evaluate_detections_3d(folder, folder / "results_nusc.json")
    table = result.table("distances")
    sizes = [
        sum(count for own, count in zip(table["class"], table["gt"], strict=True) if own == name)
        for name in result._charts()["precision_recall"].curves
    ]
    assert len(sizes) == 10 and sizes == sorted(sizes, reverse=True)


def test_a_legend_tells_a_line_from_an_area_of_its_colour(show, datasets):
    page = show(cveval.evaluate_tracking(datasets / "tracks/gt", datasets / "tracks/pred"), 375)
    looks = (page.locator(f"#legend li:has-text('{one}') i") for one in ("recall", "missed"))
    assert [one.get_attribute("class") or "" for one in looks] == ["thin", ""]
    # The lettering of a small timeline, in pixels of the screen.
    script = """canvas => {
        const pen = canvas.getContext("2d"), sizes = [];
        pen.fillText = text => text && sizes.push(parseFloat(pen.font) * pen.getTransform().a);
        canvas.draw();
        return Math.min(...sizes);
    }"""
    assert page.locator("#cards canvas").nth(1).evaluate(script) >= 7
