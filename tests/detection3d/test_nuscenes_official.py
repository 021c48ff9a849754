"""nuScenes against the stored values of its devkit."""

import json

import numpy as np
import pytest

import cveval
from cveval.detection3d.nuscenes.rules import CLASSES, ERRORS


def flat(value, path=()):
    if not isinstance(value, dict):
        return {path: np.nan if value is None else value}
    return {
        key: leaf for name, own in value.items() for key, leaf in flat(own, (*path, name)).items()
    }


@pytest.mark.parametrize(
    "name, file, split",
    [
        ("nuscenes-mini-scene", "results_nusc.json", None),
        ("nuscenes-mini-scene", "results_lidar.json", None),
        *(
            ("nuscenes-rules-synthetic", "results_nusc.json", s)
            for s in ("mini_val", "both", "one")
        ),
    ],
)
@pytest.mark.parametrize("is_loaded", [False, True])
def test_every_value(shared_data, name, file, split, is_loaded):
    folder = shared_data / name
    expected = json.loads((folder / "expected.json").read_text())["runs"][split or file]
    pred = json.loads((folder / file).read_text()) if is_loaded else folder / file
    result = cveval.evaluate_detections_3d(folder, pred, split=split)
    for side, counts in expected.pop("boxes_after_filters").items():
        labels = getattr(result._frames, side).columns["label"]
        assert np.bincount(labels, minlength=10).tolist() == [counts.get(c, 0) for c in CLASSES]
    scores = result._scores
    for label, curves in expected.pop("curves_at_2m", {}).items():
        at = CLASSES.index(label)
        found = dict(zip(ERRORS.values(), scores.arrays["errors"][at], strict=True))
        found |= {"precision": scores.precision[at], "confidence": scores.arrays["confidence"][at]}
        for key, curve in curves.items():
            np.testing.assert_allclose(found[key], curve, 0, 1e-12)
    found = flat({key: result.metrics_summary()[key] for key in expected})
    assert found == pytest.approx(flat(expected), abs=1e-12, nan_ok=True)
    assert result.summary["NDS"] == pytest.approx(expected["nd_score"], abs=1e-12)


def test_an_evaluator_breaks_ties_in_the_order_of_the_table(shared_data):
    folder = shared_data / "nuscenes-rules-synthetic"
    expected = json.loads((folder / "expected.json").read_text())["runs"]["both"]
    evaluator = cveval.Evaluator("detect3d")
    for token, boxes in json.loads((folder / "results_nusc.json").read_text())["results"].items():
        evaluator.update(pred={token: boxes}, gt=folder)
    assert evaluator.compute().summary["NDS"] == pytest.approx(expected["nd_score"], abs=1e-12)
