"""A geometry, a protocol or a format is an entry in a table, as docs/architecture.md says."""

import pickle
from typing import get_args

import numpy as np
import pytest

import cveval
from cveval.detection.curves import Interpolation
from cveval.detection.protocols import PROTOCOLS, Protocol
from cveval.detection.protocols.base import Selection
from cveval.detection.protocols.summaries import Summary, defined_mean
from cveval.geometry.boxes import BOXES
from cveval.geometry.registry import GEOMETRIES
from cveval.typing import IouType, ProtocolName
from tests.coco_sets import scene
from tests.streams import as_images, assert_same, feed


def same_centre(gt, pred, options, floor):
    gt_centres, pred_centres = (side.boxes[:, :2] + side.boxes[:, 2:] / 2 for side in (gt, pred))

    def fill(cells, out):
        for start, count, gt_start, gt_count, place in cells.spans:
            rows = pred_centres[cells.pred_rows[start : start + count]]
            columns = gt_centres[cells.gt_rows[gt_start : gt_start + gt_count]]
            out[place : place + count * gt_count] = (rows[:, None] == columns).all(axis=2).ravel()

    return fill


def test_the_choices_for_type_checkers_are_those_of_the_tables():
    assert get_args(IouType) == tuple(GEOMETRIES)
    assert get_args(ProtocolName) == tuple(PROTOCOLS)


def test_a_toy_geometry(monkeypatch):
    monkeypatch.setitem(GEOMETRIES, "centre", BOXES._replace(similarity=same_centre, label="hub"))
    dataset, results = scene([[10, 10, 40, 40]], [[28, 28, 4, 4]])
    assert cveval.evaluate_detections(dataset, results).summary["AP"] == 0
    result = cveval.evaluate_detections(dataset, results, iou_type="centre")
    assert result.summary["AP"] == pytest.approx(1) and "centre, hub 0.5" in str(result)
    assert_same_everywhere(dataset, results, result, iou_type="centre")


def test_a_toy_protocol(monkeypatch):
    def without_specks(gt, pred, protocol):
        return gt, pred.without(pred.area < 2)

    def summarize(curves, classes, images):
        scores, hits = curves.ranked_hits(0, 0)
        false_rate = np.count_nonzero(~hits[scores > 0.75]) / images
        return {"toy": defined_mean(curves.ap_terms[..., 0]), "false_rate": false_rate}, {}

    toy = Protocol(
        name="toy",
        iou_thresholds=(0.3,),
        selection=Selection("toy", without_specks, "specks are left out"),
        interpolation=Interpolation("toy", lambda steps, count: steps.sum() / count),
        epsilon=0.0,
        summary=Summary("toy", summarize, reads_ranking=True),
    )
    monkeypatch.setitem(PROTOCOLS, "toy", toy)
    found = [[70, 70, 1, 1], [90, 5, 9, 9], [10, 10, 40, 15]]
    dataset, results = scene([[10, 10, 40, 40]], found)
    dataset["images"].append({"id": 2})
    result = cveval.evaluate_detections(dataset, results, protocol="toy")
    assert result.summary == {"toy": 0.5, "false_rate": 0.5}
    reopened = pickle.loads(pickle.dumps(result))
    assert reopened._rescore(np.array([0]))[0] == {"toy": 0.5, "false_rate": 1.0}
    assert_same_everywhere(dataset, results, result, protocol="toy")


def assert_same_everywhere(dataset, results, result, **options):
    evaluator = cveval.DetectionEvaluator(box_format="xywh", **options)
    feed(evaluator, as_images(dataset, results))
    assert_same(pickle.loads(pickle.dumps(evaluator)).compute(), result)
    assert cveval.explain(dataset, results, **options).summary == result.summary


@pytest.mark.parametrize("choice", ["best_free", "best_only"])
@pytest.mark.parametrize(("gt_ties", "recall"), [("first", 0.5), ("last", 1.0)])
def test_the_rule_for_ties_is_a_field_of_its_own(choice, gt_ties, recall, monkeypatch):
    toy = Protocol(name="toy", iou_thresholds=(0.3,), choice=choice, gt_ties=gt_ties)
    monkeypatch.setitem(PROTOCOLS, "toy", toy)
    # The first prediction lies between two objects, and the second on the first object.
    sides = scene([[0, 0, 10, 10], [10, 0, 10, 10]], [[5, 0, 10, 10], [0, 0, 10, 10]])
    result = cveval.evaluate_detections(*sides, protocol="toy")
    np.testing.assert_equal(result.summary["AR100"], recall)
