"""Results whose bytes are not kept."""

import gc
import json
import os
import pickle
import weakref

import numpy as np
import pycocotools.coco
import pytest

from cveval import compat
from cveval.compat.shared.alike import CountedSource
from cveval.compat.shared.stored import untouched
from cveval.io.source import Source
from cveval.kernels.byte_counts import PAGE, count_by_page
from tests.coco_sets import random_set
from tests.compat import clients
from tests.compat.clients import write
from tests.compat.same import assert_same
from tests.reference.detection import page_counts


def with_floats(iou_type, with_boxes=True):
    dataset, results = random_set(3, iou_type)
    for result in results:
        result["score"] = float(result["score"])
        for key in result.keys() & {"bbox", "keypoints"}:
            result[key] = list(map(float, result[key]))
        if not with_boxes:
            result.pop("bbox", None)
    return dataset, results


def assert_as_read_by_pycocotools(files, has_layout):
    theirs = pycocotools.coco.COCO(files.gt).loadRes(files.pred)
    ours = compat.COCO(files.gt).loadRes(files.pred)
    os.remove(files.pred)
    stored = untouched(ours)
    assert (stored.layout is not None, stored.source.size == 0) == (has_layout, has_layout)
    # `repr` tells 1 from 1.0.
    assert repr(pickle.loads(pickle.dumps(ours)).anns) == repr(theirs.anns)
    assert_same(ours.dataset, theirs.dataset)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("with_boxes", [True, False])
def test_the_columns_stand_for_the_file(iou_type, with_boxes, tmp_path, compare):
    files = write(tmp_path, *with_floats(iou_type, with_boxes or iou_type == "bbox"))
    compare(clients.plain, files, iou_type)
    assert_as_read_by_pycocotools(files, has_layout=True)


@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize(
    "change",
    [
        {"note": 1},
        {"note": "a.b"},
        {"score": 1},
        {"score": 1e-05},
        {"bbox": [1.0, 2.0, 3, 4.0]},
        {"category_id": 1.0},
        {"keypoints": [1, 2, 1]},
    ],
)
def test_what_columns_would_lose_keeps_the_bytes(change, row, tmp_path):
    dataset, results = with_floats("bbox")
    results[row] |= change
    if "keypoints" in change:
        for result in results:
            result.setdefault("keypoints", [1.0, 2.0, 1.0])
    assert_as_read_by_pycocotools(write(tmp_path, dataset, results), has_layout=False)


def test_boxes_without_their_bytes_are_scored_as_masks(tmp_path, compare):
    dataset, results = with_floats("segm")
    boxes = [r | {"bbox": [1.0, 2.0, 30.0, 40.0]} for r in results]
    for result in boxes:
        del result["segmentation"]
    compare(clients.plain, write(tmp_path, dataset, boxes), "segm")


def test_each_mark_counts_once_however_it_was_read():
    rng = np.random.default_rng(0)
    for size in (0, 1, 4096, 50_000):
        text = rng.choice(list(b'".a'), size).astype(np.uint8).tobytes()
        source = CountedSource.around(Source.of("text", text))
        for start, stop in np.sort(rng.integers(size + 1, size=(4, 2))).tolist():
            assert source.read(start, stop) == text[start:stop]
        assert source.totals() == [text.count(b'"'), text.count(b".")]
        counts = np.empty((size // PAGE, 2), np.int64)
        count_by_page(source.content, *b'".', counts)
        np.testing.assert_array_equal(counts, page_counts(source.content, b'".', PAGE))


def test_a_file_is_freed_without_the_collector(tmp_path):
    evaluator = clients.load(compat, write(tmp_path, *random_set(3)), "bbox")
    evaluator.evaluate()
    stored = weakref.ref(untouched(evaluator.cocoDt))
    gc.disable()
    try:
        del evaluator
        assert stored() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("options", [{"indent": 2}, {"sort_keys": True}, {"separators": ",:"}])
def test_other_writers_and_numbers(options, tmp_path):
    dataset, results = with_floats("segm")
    bitmaps = np.random.default_rng(0).random((40, 40, 9)) < 0.03
    rle = next(rle for rle in compat.mask.encode(bitmaps) if b"\\" in rle["counts"])
    results[-1]["segmentation"] = rle | {"counts": rle["counts"].decode()}
    for result in results:
        result["bbox"] = [-0.0, 1.5e-7, 0.1 + 0.2, 2.5e22]
    files = write(tmp_path, dataset, results)
    (tmp_path / "pred.json").write_text(json.dumps(results * 200, **options))
    assert_as_read_by_pycocotools(files, has_layout=True)
