"""The building blocks, and so their kernels, against the NumPy twins."""

import numpy as np
import pytest
from pycocotools import mask as official_mask
from sklearn.metrics import average_precision_score

import cveval
from cveval.annotations.columns import renumber
from cveval.arrays.grouping import group_sizes, grouped, numbered, sort_in_bands, sort_within
from cveval.detection.matching import in_lane, match_detections
from cveval.detection.prepare import prepare
from cveval.detection.protocols import Protocol
from cveval.formats.coco.reader import read_coco_gt, read_coco_pred
from cveval.geometry.base import full_matrix
from cveval.geometry.boxes import box_similarity
from cveval.kernels.boxes import SURVEY_SIZE, survey_boxes
from tests.coco_sets import random_box, random_set
from tests.reference import detection as twin


def boxes(rng, most=12):
    return np.array([random_box(rng) for _ in range(rng.integers(most))]).reshape(-1, 4)


def test_box_overlaps_equal_the_twin_and_pycocotools():
    rng = np.random.default_rng(0)
    for most in [12] * 200 + [200] * 30:
        pred, gt = boxes(rng, most), boxes(rng, most)
        crowd = rng.random(len(gt)) < 0.3
        ours = full_matrix(box_similarity(gt, pred, crowd), len(pred), len(gt))
        np.testing.assert_array_equal(ours, twin.box_overlaps(pred, gt, crowd))
        if ours.size:
            np.testing.assert_array_equal(ours, official_mask.iou(pred, gt, crowd.tolist()))


@pytest.mark.parametrize("scale", [0, 1e-12, 0.25, 1, 1e12])
@pytest.mark.parametrize(("corners", "pad"), [(False, 0.0), (True, 0.0), (True, 1.0)])
def test_a_crowded_cell_gives_the_overlaps_of_its_single_objects(scale, corners, pad):
    """With boxes that touch, that are turned inside out, or that lie far from all others."""
    rng = np.random.default_rng(7)
    corner, size = rng.integers(-40, 40, (300, 2)), rng.integers(-2, 12, (300, 2))
    corner[::61] *= 30
    pred, gt = np.split(np.hstack([corner, size + corner * corners]) * float(scale), 2)
    crowd = rng.random(150) < 0.2
    whole = full_matrix(box_similarity(gt, pred, crowd, corners, pad), 150, 150)
    for at in range(150):
        alone = box_similarity(gt[at : at + 1], pred, crowd[at : at + 1], corners, pad)
        np.testing.assert_array_equal(whole[:, [at]], full_matrix(alone, 150, 1))
    assert whole.any() == bool(scale or pad)


def test_box_formats_agree_and_inputs_are_left_alone():
    xywh = boxes(np.random.default_rng(1), 40)
    corner, size = xywh[:, :2], xywh[:, 2:]
    expected = twin.box_overlaps(xywh, xywh, np.zeros(len(xywh), bool))
    forms = {"xyxy": (corner, corner + size), "cxcywh": (corner + size / 2, size)}
    for box_format, halves in (forms | {"xywh": (corner, size)}).items():
        given = np.asfortranarray(np.hstack(halves))
        given.flags.writeable = False
        assert cveval.box_iou(given, given, box_format=box_format) == pytest.approx(expected)
    assert cveval.box_iou([], xywh).shape == (0, len(xywh))


def test_the_survey_equals_the_twin():
    rng = np.random.default_rng(2)
    given = rng.choice([-1, 0, 1, 40, 90, 140.0], (3000, 4))
    sizes = np.array([[0, 0], [100, 100], [150, 60.0]])
    image, counts = rng.integers(0, 3, 3000).astype(np.int32), np.zeros(SURVEY_SIZE, np.int64)
    assert survey_boxes(given, image, sizes, 1e3, counts) == -1
    assert counts.tolist() == twin.box_survey(given, sizes[image])


def test_greedy_match_equals_the_twin():
    rng = np.random.default_rng(3)
    for _ in range(300):
        iou = rng.choice([0, 0.3, 0.5, 0.7, 1], rng.integers(0, 7, 2))
        scores, threshold = rng.integers(0, 3, len(iou)), rng.choice([0, 0.5, 1])
        order, nothing = np.argsort(-scores, kind="stable"), np.zeros(iou.shape[1], bool)
        ours = cveval.greedy_match(iou, iou_threshold=threshold, scores=scores)
        assert (
            ours[order].tolist()
            == twin.greedy_match(iou[order], threshold, nothing, nothing).tolist()
        )


@pytest.mark.parametrize("seed", range(15))
def test_the_match_table_equals_the_twin(seed):
    dataset, results = random_set(seed)
    inputs = prepare(read_coco_gt(dataset), read_coco_pred(results), Protocol(max_dets=(999,)))
    gt, pred, protocol = inputs.gt, inputs.pred, inputs.protocol
    table = match_detections(gt, pred, protocol, with_gt=True)
    assert table.rows.tolist() == twin.ranked_rows(pred.image, pred.label, pred.score).tolist()
    assert table.rank.tolist() == twin.cell_ranks(table.image, table.label).tolist()
    crowd, area = gt.crowd[table.gt_rows], gt.area[table.gt_rows]
    overlaps = twin.box_overlaps(pred.boxes[table.rows], gt.boxes[table.gt_rows], crowd)
    overlaps[
        (table.image[:, None] != table.gt_image) | (table.label[:, None] != table.gt_label)
    ] = 0
    for lane in range(protocol.lane_count):
        _, least, most = protocol.area_ranges[lane // 10]
        ignored = crowd | (area < least) | (area > most)
        expected = twin.greedy_match(overlaps, protocol.iou_thresholds[lane % 10], ignored, crowd)
        assert table.matched_gt[:, lane].tolist() == expected.tolist()
        assert in_lane(table.hit, lane).tolist() == (expected >= 0).tolist()
        assert in_lane(table.gt_ignored, lane).tolist() == ignored.tolist()


@pytest.mark.parametrize("method", ["101-point", "11-point", "all-point", "step"])
def test_average_precision_equals_the_twin(method):
    rng = np.random.default_rng(4)
    for count in [0, 1, 700, *rng.integers(2, 40, 100)]:
        hits, scores = rng.random(count) < rng.random(), rng.integers(0, 5, count)
        truths = int(hits.sum() + rng.integers(1, 4))
        expected = twin.average_precision(hits[np.argsort(-scores, kind="stable")], truths, method)
        ours = cveval.average_precision(hits, truths, scores=scores, method=method)
        assert ours == pytest.approx(expected, abs=1e-14)
    assert np.isnan(cveval.average_precision([False], 0, method=method))


def test_the_plain_sum_is_that_of_scikit_learn():
    rng = np.random.default_rng(5)
    hits, scores = rng.random(300) < 0.3, rng.random(300)
    ours = cveval.average_precision(hits, hits.sum(), scores=scores, method="step")
    assert ours == pytest.approx(average_precision_score(hits, scores), abs=1e-14)


@pytest.mark.parametrize("size", [0, 1, 21, 500, 60_000])
def test_sorting_is_stable_for_any_spread_of_scores(size):
    rng = np.random.default_rng(size)
    extremes = [-1e308, -1.0, -0.0, 0.0, 5e-324, 0.5, np.nextafter(0.5, 1), 1e308]
    for score in (rng.random(size), rng.choice(extremes, size), rng.normal(size=size) ** 9):
        group, label = rng.integers(0, [[3], [5]], (2, size)).astype(np.int32)
        rows, offsets = grouped(group, 3, label)
        sort_within(rows, offsets, score=score, label=label)
        np.testing.assert_array_equal(rows, twin.ranked_rows(group, label, score))
        for threads in (2, 3, 20) if size else ():
            rows = np.arange(size, dtype=np.int32)
            sort_in_bands(rows, score, threads)
            np.testing.assert_array_equal(rows, np.argsort(-score, kind="stable"))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_grouping_and_renumbering_leave_out_what_is_unknown(threads):
    group, guard = np.random.default_rng(5).integers(-1, 9, (2, 500_000)).astype(np.int32)
    rows, offsets = grouped(group, 8, guard, 5, threads)
    kept = np.flatnonzero((group >= 0) & (group < 8) & (guard >= 0) & (guard < 5))
    np.testing.assert_array_equal(rows, kept[np.argsort(group[kept], kind="stable")])
    assert np.diff(offsets).tolist() == np.bincount(group[kept]).tolist()
    assert np.diff(offsets).tolist() == group_sizes(group, 8, guard, 5).tolist()
    np.testing.assert_array_equal(renumber(group, np.arange(9) * 2), np.maximum(group * 2, -1))


@pytest.mark.parametrize("spread", [5, 2**62])
def test_numbering_keeps_every_value(spread):
    values = np.random.default_rng(6).integers(-spread, spread, 30_000)
    distinct, codes = numbered(values)
    assert distinct == list(dict.fromkeys(values.tolist()))
    np.testing.assert_array_equal(np.array(distinct)[codes], values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cveval.box_iou([[0, 0, 1]], []), r"a has shape \(1, 3\)"),
        (lambda: cveval.box_iou([], [[0, 0, 1, np.nan]]), r"b\[0, 3\] is nan"),
        (lambda: cveval.box_iou([], [], box_format="ltrb"), "one of xyxy"),
        (lambda: cveval.greedy_match([[0.5]], scores=[1, 2]), "scores has shape"),
        (lambda: cveval.average_precision([1, 1], 1), "no less than the 2 true positives"),
        (lambda: cveval.average_precision([0.3], 1), "only True and False"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(cveval.InputError, match=message):
        call()
