"""From a figure to its units, for every task, and for a comparison of two of its models."""

from functools import partial

import pytest

import cveval
from cveval.analysis.slices import with_slices
from tests.report.reading import cards, click, go_back, held, listing
from tests.streams import quietly
from tests.task_samples import SAMPLES, scored

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
NAMES = [name for name in SAMPLES if name != "toy"]


@pytest.fixture(scope="module", params=NAMES)
def models(request, datasets):
    """The sample's result, and that of other predictions."""
    sample = SAMPLES[request.param]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(datasets)
        other = sample.other if sample.other and (datasets / sample.other).exists() else sample.gt
        yield sample, *(quietly(partial(scored, sample, one)) for one in (sample.pred, other))


def test_a_figure_leads_to_its_units(models, visit, tmp_path):
    sample, result, _ = models
    names = result._units.labels()
    groups = {name: ("even", "odd")[at % 2] for at, name in enumerate(names)}
    cveval.write_report(with_slices(result, groups, 1), tmp_path / "a.html", report_images=3)
    page = visit(tmp_path / "a.html", 375)
    assert page.locator("#sources dd").all_inner_texts() == [sample.gt, sample.pred]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    # The count of a slice's units.
    click(page, "section:has(h2:text-is('Slices')) tr:has-text('odd') td:nth-child(2) a")
    rows, odd = listing(page), result._explorer().names[1::2]
    unit = next(iter(rows[0]))
    assert len(rows) == min(10, len(odd)) and {row[unit] for row in rows} <= set(odd)
    assert f"The slice has {len(odd):,} {unit}" in page.inner_text("#matching")
    assert set(cards(page)) <= set(odd)
    click(page, "#listing tbody button")
    assert page.inner_text("#viewer-name") == rows[0][unit]
    assert page.locator("#viewer-metrics dd").count()
    go_back(page)

    # A class, in the tasks that have some.
    click(page, "#chips >> text=Reset")
    if len(result.per_class) > 1:
        name = page.locator("#classes td:first-child a").all_inner_texts()[1]
        page.locator("#classes td:first-child a").nth(1).click()
        assert f"class: {name}" in page.inner_text("#chips") and listing(page)


def test_a_comparison_lists_what_changed_under_both_models(models, tmp_path):
    sample, a, b = models
    comparison = cveval.compare(a, b, resamples=40)
    cveval.write_report(comparison, tmp_path / "a.html", report_images=2)
    data = held(tmp_path / "a.html")
    assert data["tables"][0]["unit"]["array"][1] == len(comparison.table("changes")["change"]) > 0
    assert comparison._sources()["A"] == sample.pred
    for picture in data["pictures"]:
        titles = [panel["title"] for view in picture["views"] for panel in view["panels"]]
        assert {title.partition(",")[0] for title in titles} & {"A", "B"}
