"""Protocols and detection results as plain data."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cveval
from cveval.detection.protocols import PROTOCOLS, Protocol, build_protocol
from cveval.errors import InputError
from cveval.geometry.registry import GEOMETRIES
from cveval.results.packing import pack_value, unpack_value
from tests.streams import quietly


def reopened(value):
    state = pack_value(value)
    assert all(array.dtype != object for array in state.arrays.values())
    return unpack_value(state)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_every_protocol_keeps_its_rules(name):
    for iou_type in PROTOCOLS[name].iou_types or set(GEOMETRIES) - {"keypoints", "tracks"}:
        protocol = build_protocol(name, iou_type, max_dets=7)
        assert reopened(protocol) == pickle.loads(pickle.dumps(protocol)) == protocol


def test_the_names_that_earlier_releases_stored():
    today, old = build_protocol("ultralytics-8.3", "obb"), object.__new__(Protocol)
    names = {"selection": "ultralytics", "summary": "ultralytics", "measure": "ProbIoU"}
    state = vars(today) | names | {"interpolation": "trapezoid with a ramp"}
    old.__setstate__(state | {"confidence_points": 1000})
    assert vars(old) == vars(today)
    with pytest.raises(InputError, match="stored summary 'later' is unknown"):
        old.__setstate__(state | {"summary": "later"})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iou_type": "segm"},
        {"protocol": "voc12", "error_convention": "tidecv"},
        {"protocol": "ultralytics", "against": "coco", "score_threshold": 0.3},
    ],
)
def test_an_explanation_keeps_its_inputs(datasets, options):
    sides = datasets / "coco/gt.json", datasets / "coco/pred.json"
    before = quietly(cveval.explain, *sides, **options)
    after = reopened(before)
    assert after.to_dict() == before.to_dict() and after.gt_digest == before.gt_digest
    assert after._breakdown.verdicts.protocol == before._breakdown.verdicts.protocol
    for name in before._table_makers():
        np.testing.assert_equal(after.table(name), before.table(name))
    assert cveval.explain(after).errors == cveval.explain(before).errors
    intervals = [cveval.bootstrap(one, resamples=40).to_dict() for one in (before, after)]
    assert intervals[0] == intervals[1]


def test_text_ids_and_a_callers_own_objects():
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    image = {"id": 1, "path": Path("a.png"), "night": np.bool_(True)}
    gt = {"images": [image], "categories": [{"id": 1}], "annotations": [box | {"id": "one"}]}
    after = reopened(cveval.evaluate_detections(gt, [box | {"score": 0.5}]))
    assert after.table("objects")["gt_id"] == ["one"]
    assert after._units.entries == [{"id": 1, "path": "a.png", "night": True}]
