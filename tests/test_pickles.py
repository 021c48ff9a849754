"""Results and drop-in objects that a release pickled keep opening, and keep working."""

import gzip
import json
import pickle
from statistics import NormalDist

import pytest

import cveval
from cveval.results.result import Result
from tests.stored.holds import assert_holds
from tests.stored.write_pickles import FOLDER, SAMPLES, observe
from tests.streams import quietly

FILES = {path.name.split(".")[0]: path for path in sorted(FOLDER.glob("*.pickle.gz"))}
# Today the inputs of the first two are refused, and crowds under LVIS are no longer ignored.
OUTDATED = ("detect-openimages-dcf2f57", "detect-ultralytics-segm-dcf2f57", "detect-lvis-dda6abb")
RESAMPLED = [
    name for name in FILES if name.startswith(("detect", "masks")) and name not in OUTDATED
]
# Ultralytics' protocols have gained rules, which a stored result was not scored by.
DETECTIONS = [
    name
    for name in FILES
    if name.startswith("detect") and not name.startswith(("detect-ultra", "detect-openimages"))
]


def opened(name):
    return pickle.loads(gzip.decompress(FILES[name].read_bytes()))


def test_every_kind_has_a_pickle():
    assert {name.rpartition("-")[0] for name in FILES} == SAMPLES.keys()


def series_t(confidence, freedom):
    """Student's t as the releases took it, which is up to 11% too small for 2 images."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


@pytest.mark.parametrize("name", FILES)
def test_it_opens_whole(name, monkeypatch):
    # With their t, the intervals that are drawn today must be theirs.
    monkeypatch.setattr("cveval.analysis.bootstrap.critical_t", series_t)
    value = opened(name)
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    assert_holds(quietly(lambda: observe(value)), stored, name)
    assert_holds(quietly(lambda: observe(pickle.loads(pickle.dumps(value)))), stored, name)


@pytest.mark.parametrize("name", FILES)
def test_a_result_prints_and_reports(name, tmp_path):
    if isinstance(value := opened(name), Result):
        cveval.write_report(value, tmp_path / "report.html")
        metric = next(iter(value.summary))
        assert metric in str(value) and metric in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", DETECTIONS)
def test_it_keeps_its_protocol(name, datasets, monkeypatch):
    monkeypatch.chdir(datasets.parent)
    today = quietly(SAMPLES[name.rpartition("-")[0]])
    assert opened(name)._evidence.protocol == today._evidence.protocol


@pytest.mark.parametrize("name", RESAMPLED)
def test_it_is_resampled_by_its_own_rules(name, datasets, monkeypatch):
    monkeypatch.chdir(datasets.parent)
    results = opened(name), quietly(SAMPLES[name.rpartition("-")[0]])
    stored, today = (
        quietly(lambda one=one: cveval.bootstrap(one, resamples=40)).to_dict()["intervals"]
        for one in results
    )
    assert_holds(today, stored, name)
