"""What detection shares with the other tasks: progress, and resampling at its own cost."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import cveval

BOXES = [{"id": n + 1, "image_id": n, "category_id": 1, "bbox": [20, 20, 9, 9]} for n in range(40)]
PRED = [box | {"score": 0.5} for box in BOXES[:30]]


def dataset(classes=1):
    categories = [{"id": n + 1} for n in range(classes)]
    return {
        "images": [{"id": n} for n in range(40)],
        "categories": categories,
        "annotations": BOXES,
    }


@pytest.mark.parametrize("route", ["threads", "images", "files"])
def test_progress_rises_to_its_total(route, tmp_path, monkeypatch):
    monkeypatch.setattr("cveval.detection.matching._BUDGET", 100)
    calls, files = [], [tmp_path / f"{at}.json" for at in range(3)]
    for at, file in enumerate(files):
        file.write_text(json.dumps(PRED[at::3]))
    with ThreadPoolExecutor(2) as pool:
        result = cveval.evaluate_detections(
            dataset(),
            files if route == "files" else PRED,
            threads=2,
            executor=None if route == "threads" else pool,
            progress=lambda *call: calls.append(call),
        )
    total = 3 if route == "files" else 40
    assert len(calls) > 2 and calls == sorted(set(calls)) and calls[-1] == (total, total)
    assert result.summary["AR100"] == 0.75


def test_intervals_cost_nothing_for_classes_that_are_only_listed():
    # Kernels are loaded before memory is counted.
    cveval.bootstrap(cveval.evaluate_detections(dataset(), PRED), resamples=4, confidence=0.5)
    result = cveval.evaluate_detections(dataset(13_000), PRED)
    tracemalloc.start()
    try:
        cveval.bootstrap(result, resamples=4, confidence=0.5, threads=4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The curves of all listed classes would take 420 MB on each thread.
    assert peak < 100 << 20
