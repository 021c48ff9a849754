"""The report, as a browser sees it."""

import json
import math
import sys
from itertools import product

import numpy as np
import pytest

import cveval
from cveval.drawing.confusions import confusion_name
from cveval.report import render
from cveval.results.tables import format_value

HOSTILE = '</td><img src=x onerror="document.title=1"><script>alert(1)</script> $\\frac{$ 猫'
COCO = "coco/gt.json coco/pred.json"
COMMANDS = {
    f"detect {COCO}": {"Precision and recall", "Error types", "Confusion matrix", "Explorer"},
    f"detect {COCO} --iou-type segm --interval --resamples 40": {"Intervals", "Explorer"},
    f"explain {COCO}": {"Error types", "Reliability", "By confidence threshold", "Explorer"},
    f"compare {COCO} coco/pred_b.json --resamples 40": {"Differences", "Both models"},
    f"compare {COCO} coco/pred_b.json coco/pred.json --resamples 40": {"Models"},
    "masks masks/gt masks/pred": {"IoU by class", "Confusion matrix", "Explorer"},
    "classify classification/labels.csv classification/scores.csv": {"ROC curves"},
}
FITS = "all => all.every(one => one.scrollWidth <= one.clientWidth)"


def headings(page):
    return set(page.locator("h2").all_inner_texts())


def column(page, number):
    return page.locator(f"#classes tbody td:nth-child({number})").all_inner_texts()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_a_page(command, cli, visit, datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(datasets)
    outcome = cli(*command.split(), "--report", tmp_path / "a.html", "--json", "-")
    assert outcome.status == 0, outcome.err
    page = visit(tmp_path / "a.html")
    assert COMMANDS[command] <= headings(page)
    # A task may show its figures in another order.
    cards = [text.lstrip("+") for text in page.locator("#summary dt + dd").all_inner_texts()]
    values = (math.nan if value is None else value for value in outcome.json["summary"].values())
    assert sorted(cards) == sorted(map(format_value, values))
    named = page.locator("#sources dd").all_inner_texts()
    assert len(named) > 1 and {name.split()[0] for name in named} <= set(command.split())
    assert not page.locator("th:has-text('true \\\\ predicted')").count()
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("#summary > div").evaluate_all(FITS)


def test_sorting_80_classes(visit, shared_data, tmp_path):
    folder = shared_data / "coco-val2014-100"
    result = cveval.evaluate_detections(folder / "gt.json", folder / "pred_bbox_synthetic.json")
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert column(page, 1) == list(result.per_class)
    scores = np.array([row["AP"] for row in result.per_class.values()])
    rising, undefined = np.sort(scores[~np.isnan(scores)]), ["-"] * np.isnan(scores).sum()
    assert undefined
    for expected in (rising[::-1], rising):
        page.locator("#classes th").nth(1).click()
        assert column(page, 2) == [f"{score:.4f}" for score in expected] + undefined
    page.locator("#classes th").first.click()
    assert column(page, 1)[:2] == ["airplane", "apple"]


def test_a_cut_table_says_so_and_keeps_its_names_in_sight(visit, tmp_path):
    labels = np.arange(400) % 40
    cveval.write_report(
        cveval.evaluate_classification(labels, np.eye(40)[labels]), tmp_path / "a.html"
    )
    page = visit(tmp_path / "a.html", 375)
    page.wait_for_selector("#classes :text-is('Scroll for more rows below ↓ and more columns →')")
    page.wait_for_selector("#confusion :text-is('Scroll for more columns →')")
    name = page.locator("#classes td").first
    left = name.bounding_box()["x"]
    page.locator("#classes .scroll").evaluate("box => box.scrollTo(1e4, 1e4)")
    page.wait_for_selector("#classes :text-is('End of the table')")
    assert name.bounding_box()["x"] == left
    assert page.locator(".matrix a[aria-label^='True ']").count() == 40


def test_a_url_is_named_without_its_secrets():
    result = cveval.evaluate_regression([1, 2], [1, 3])
    result._read_from({"predictions": "https://me:secret@example.org/a.csv?token=secret"})
    page = render(result, None, 1)
    assert "https://***@example.org/a.csv?***<" in page and "secret" not in page


def test_zero_has_no_sign():
    assert (format_value(-0.0), format_value(-1e-5)) == ("0.0000", "-1.000e-05")


def test_names_stay_text(visit, datasets, tmp_path):
    dataset = json.loads((datasets / "coco" / "gt.json").read_text())
    dataset["categories"][0]["name"] = HOSTILE
    for image in dataset["images"]:
        image["file_name"] = f"{HOSTILE}{image['id']}"
    result = cveval.explain(dataset, datasets / "coco" / "pred.json")
    cveval.write_report(result, tmp_path / "a.html", by=dict.fromkeys(range(1, 41), HOSTILE))
    (tmp_path / "cell.html").write_text(f'<meta charset="utf-8">{result._repr_html_()}', "utf-8")
    for name, scripts in (("cell.html", 0), ("a.html", 3)):
        page = visit(tmp_path / name)
        assert HOSTILE in page.locator("td").all_inner_texts()
        assert (page.locator("script").count(), page.locator("[onerror]").count()) == (scripts, 0)
    for name in ("slice", "class"):
        page.select_option(f"select[name={name}]", HOSTILE)
    page.locator(".matrix a").first.hover()
    assert HOSTILE in page.inner_text("#tip")
    page.locator("#cards button").first.click()
    assert HOSTILE in page.inner_text("#viewer-name") and HOSTILE in page.inner_text(
        "#viewer-items"
    )
    assert page.locator("[onerror]").count() == 0


def test_a_failed_gate_and_a_model_without_detections(cli, visit, datasets, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    files = datasets / "coco" / "gt.json", tmp_path / "none.json"
    assert cli("detect", *files, "--report", tmp_path / "a.html", "--fail-under", "AP=0.1").status
    assert "AP is 0, which is under 0.1" in visit(tmp_path / "a.html").inner_text(".notice.bad")


def test_plots_are_figures_of_the_result(datasets):
    result = cveval.evaluate_detections(*(datasets / name for name in COCO.split()))
    plots = result.plots()
    assert list(plots) == [
        "precision_recall",
        "confidence",
        "error_types",
        "reliability",
        "classes",
        "confusion",
    ]
    widths = [bar.get_width() for bar in plots["classes"].axes[0].patches]
    assert widths == sorted((row["AP"] for row in result.per_class.values()), reverse=True)


def test_without_the_extra_the_work_is_not_begun(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    outcome = cli("detect", "absent.json", "absent.json", "--report", tmp_path / "a.html")
    assert outcome.status == 2
    assert "cveval[report]" in outcome.err


def test_the_worst_units_show_a_count_as_a_whole_number(datasets):
    result = cveval.evaluate_detections_3d(datasets / "kitti/label_2", datasets / "kitti/pred")
    ((_, (header, *rows)),) = result._worst_tables()
    assert header[1] == "errors" and all(format_value(count).isdigit() for _, count in rows)


def test_the_arrow_of_a_confusion_points_at_the_prediction_in_any_script(browser):
    script = """([text, at]) => {
        document.body.textContent = text;
        const range = new Range(), left = index => {
            range.setStart(document.body.firstChild, index);
            range.setEnd(document.body.firstChild, index + 1);
            return range.getBoundingClientRect().left;
        };
        return left(at + 2) > left(at) ? "→" : "←";
    }"""
    page, names = browser.new_page(), ["cat", "חתול", "كلب 2", "7", "(background)"]
    for true, predicted in product(names, names):
        text, at = confusion_name(true, predicted), len(true) + 1
        assert text[at] == page.evaluate(script, [text, at]), text
    page.close()
