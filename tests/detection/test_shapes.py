"""Masks, boundaries and keypoints: kernels against their twins and against pycocotools."""

import json

import numpy as np
import pytest
from pycocotools import mask as official_mask

from cveval import InputError
from cveval.annotations import rle
from cveval.annotations.masks import measure, polygon_masks
from cveval.detection.prepare import prepare
from cveval.detection.protocols import COCO_SIGMAS, build_protocol
from cveval.formats.coco.reader import read_coco_gt, read_coco_pred
from cveval.formats.coco.shapes import masks_of
from cveval.geometry.base import full_matrix
from cveval.geometry.masks import overlap_similarity
from cveval.jit.kernel import kernel
from cveval.jit.types import I32_1D, U8_1D, Out
from cveval.kernels.rle_text import read_runs
from tests.coco_sets import assert_identical, official, random_set, score
from tests.fuzz import rle_codec
from tests.reference import instances as twin


def random_polygon(rng, height, width):
    """Concave, self-crossing, partly outside, negative, and with repeated points."""
    xy = rng.uniform(-0.4, 1.4, (rng.integers(3, 12), 2)) * [width, height]
    xy = xy.round(rng.choice([0, 1, 1, 2, 9])) if rng.random() < 0.8 else (xy * 2).round() / 2
    return xy[np.sort(rng.integers(len(xy), size=len(xy)))] if rng.random() < 0.3 else xy


def random_bitmap(rng, shape):
    cell = rng.choice([1, 3, 9])
    coarse = rng.random((shape[0] // cell + 1, shape[1] // cell + 1)) < rng.choice([0, 0.2, 0.8, 1])
    return coarse.repeat(cell, 0).repeat(cell, 1)[: shape[0], : shape[1]]


def as_masks(bitmaps):
    return masks_of([{"size": b.shape, "counts": rle.encode(b)} for b in bitmaps], str)


def measured(masks):
    area, boxes = np.full(len(masks.kind), np.nan), np.full((len(masks.kind), 4), np.nan)
    measure(masks, np.arange(len(area)), area, boxes, str)
    return area, boxes


def test_ten_thousand_polygons_give_the_rle_of_pycocotools():
    rng = np.random.default_rng(0)
    for trial in range(10_000):
        height, width = rng.integers(1, rng.choice([8, 60, 700]), 2).tolist()
        parts = [random_polygon(rng, height, width) for _ in range(rng.choice([1, 1, 1, 3]))]
        masks = polygon_masks([parts])._replace(size=np.array([[height, width]]))
        theirs = official_mask.frPyObjects([xy.ravel().tolist() for xy in parts], height, width)
        assert rle.merge(masks, 0, 1) == official_mask.merge(theirs)["counts"]
        if trial < 300:
            drawn = np.any([twin.rasterize(xy, height, width) for xy in parts], axis=0)
            np.testing.assert_array_equal(rle.decode(masks, 0), drawn)


def test_codec_measures_and_merging_equal_the_twin_and_pycocotools():
    rng = np.random.default_rng(1)
    for shape in [(1, 1), (300, 200), *rng.integers(1, 40, (150, 2)).tolist()]:
        bitmaps = [random_bitmap(rng, shape) for _ in range(3)]
        masks = as_masks(bitmaps)
        area, boxes = measured(masks)
        for row, bitmap in enumerate(bitmaps):
            theirs = official_mask.encode(np.asfortranarray(bitmap, np.uint8))
            assert rle.encode(bitmap) == twin.compress(twin.run_lengths(bitmap)) == theirs["counts"]
            np.testing.assert_array_equal(rle.decode(masks, row), bitmap)
            assert area[row] == bitmap.sum()
            assert boxes[row].tolist() == twin.box(bitmap) == official_mask.toBbox(theirs).tolist()
        assert rle.merge(masks, 0, 3) == rle.encode(np.any(bitmaps, axis=0))
        assert rle.merge(masks, 0, 3, intersect=True) == rle.encode(np.all(bitmaps, axis=0))


@pytest.mark.parametrize("ratio", [None, 0.0, 0.05, 0.1])
def test_overlaps_equal_the_twin(ratio):
    rng = np.random.default_rng(2)
    for shape in rng.integers(1, 45, (40, 2)).tolist():
        # Among many objects, boxes rule pairs out first.
        gt, pred = (
            [random_bitmap(rng, shape) for _ in range(n)] for n in (rng.choice([3, 3, 10]), 3)
        )
        pred.append(gt[0] | pred[0] & pred[1])
        crowd, sides = rng.random(len(gt)) < 0.3, (as_masks(gt), as_masks(pred))
        measured(sides[1])
        expected = np.array(
            [[twin.overlap(d, g, c, ratio) for g, c in zip(gt, crowd, strict=True)] for d in pred]
        )
        for floor in (0, 0.5):
            ours = full_matrix(overlap_similarity(*sides, crowd, floor, ratio, "gt"), 4, len(gt))
            np.testing.assert_array_equal(ours * (ours >= floor), expected * (expected >= floor))


def test_damaged_strings_are_refused_or_read_as_the_twin_reads_them():
    rng = np.random.default_rng(3)
    assert 300 < sum(rle_codec.trial(rng) for _ in range(2000)) < 1700


def test_usual_strings_are_read_in_vectors():
    @kernel
    def count_runs(text: U8_1D, size: int, pixels: int, runs: Out[I32_1D]) -> int:
        return read_runs(text, size, pixels, runs)[0]

    rng = np.random.default_rng(4)
    for count in range(1, 200):
        runs = rng.integers(1, 2 ** rng.integers(1, 23, count) + 1).tolist()
        runs[0] *= count % 3 > 0
        text, out = twin.compress(runs), np.empty(2000, np.int32)
        padded = np.frombuffer(text + bytes(72), np.uint8)
        assert out[: count_runs(padded, len(text), sum(runs), out)].tolist() == runs


@pytest.mark.parametrize("seed", range(10))
def test_oks_equals_the_twin(seed):
    dataset, results = random_set(seed, "keypoints")
    sides = read_coco_gt(dataset, "keypoints"), read_coco_pred(results, "keypoints")
    inputs = prepare(*sides, build_protocol("coco", "keypoints"))
    gt, pred = inputs.gt, inputs.pred
    ours = full_matrix(inputs.protocol.similarity(gt, pred), len(pred), len(gt))
    for d, g in np.ndindex(ours.shape):
        truth = gt.keypoints[g], gt.boxes[g], gt.area[g], np.array(COCO_SIGMAS)
        assert ours[d, g] == pytest.approx(twin.oks(pred.keypoints[d], *truth), abs=1e-12)


def test_other_skeletons_take_their_sigmas(shared_data):
    folder = shared_data / "keypoints-crowdpose-4"
    (run,) = json.loads((folder / "expected.json").read_text())["runs"]
    dataset, results = (json.loads((folder / run[side]).read_text()) for side in ("gt", "pred"))
    for annotation in dataset["annotations"]:
        annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3] * 0.53
    sigmas = run["settings"]["sigmas"]
    result = score(dataset, results, iou_type="keypoints", sigmas=sigmas)
    assert_identical(
        result, official(dataset, results, "keypoints", kpt_oks_sigmas=np.array(sigmas))
    )
    assert result.summary["AP"] == pytest.approx(run["stats"]["AP"], abs=1e-12)


@pytest.mark.parametrize("name", ["coco-val2014-100", "lvis-val-100"])
def test_boundary_ap_and_lvis_equal_their_official_values(shared_data, name):
    runs = json.loads((shared_data / name / "expected.json").read_text())["runs"]
    runs = [run for run in runs if "pycocotools" not in run["evaluator"]]
    assert runs
    for run in runs:
        files = (shared_data / name / run[side] for side in ("gt", "pred"))
        result = score(*files, iou_type=run["iou_type"])
        stats = run["stats"].items()
        expected = {key.replace("AR@", "AR").removesuffix("@300"): value for key, value in stats}
        assert result.summary == pytest.approx(expected, abs=1e-12)
        assert str(result).startswith(name[:4] + " protocol")


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"size": [150, 200], "counts": "1 1"}, "damaged"),
        ({"size": [150, 200], "counts": "1`"}, "damaged"),
        ({"size": [150, 200], "counts": "11"}, "do not add up"),
        ({"size": [150, 200], "counts": [30001, -1]}, "do not add up"),
        ({"size": [150, 200], "counts": [5, -1, 29996]}, "negative"),
        ({"size": [200, 150], "counts": [30000]}, "200 high and 150 wide"),
        ({"size": [150], "counts": [30000]}, "must be polygons"),
        ([[0, 0, 9, 9]], "fewer than three points"),
        ([[0, 0, 9, 9, 1e12, 5]], "CVEVAL_MAX_POLYGON_COORDINATE"),
        (None, "no segmentation"),
    ],
)
def test_a_bad_mask_is_named(segmentation, message, tmp_path):
    dataset, results = random_set(3, "segm")
    results[1]["segmentation"] = segmentation
    (tmp_path / "pred.json").write_text(json.dumps(results))
    with pytest.raises(
        InputError, match=rf"pred.json, entry 1 \(image.* {results[1]['image_id']}\).*{message}"
    ):
        score(dataset, tmp_path / "pred.json", iou_type="segm")
