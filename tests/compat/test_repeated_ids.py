"""A file that repeats annotation ids is scored from its columns, as pycocotools scores it."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cveval import InputWarning, compat
from cveval.compat.shared.stored import untouched
from tests.coco_sets import random_set
from tests.compat.same import assert_same


def evaluated(dataset, evaluator, folder, iou_type, use_classes, step):
    gt = dataset(str(folder / "gt.json"))
    run = evaluator(gt, gt.loadRes(str(folder / "pred.json")), iou_type)
    run.params.useCats = use_classes
    run.params.imgIds, run.params.catIds = run.params.imgIds[::step], run.params.catIds[::step]
    run.evaluate()
    run.accumulate()
    return run


@pytest.mark.filterwarnings("ignore::cveval.InputWarning")
@pytest.mark.parametrize("seed", range(16))
def test_the_last_annotation_with_an_id_stands_for_all(seed, tmp_path):
    iou_type = ["bbox", "segm"][seed % 2]
    dataset, results = random_set(seed, iou_type)
    for row in dataset["annotations"]:
        row["id"] = row["id"] % 5 + 1
    (tmp_path / "gt.json").write_text(json.dumps(dataset))
    (tmp_path / "pred.json").write_text(json.dumps(results))
    options = tmp_path, iou_type, seed >> 1 & 1, 1 + (seed >> 2 & 1)
    ours, theirs = (
        evaluated(compat.COCO, compat.COCOeval, *options),
        evaluated(COCO, COCOeval, *options),
    )
    assert untouched(ours.cocoGt) or not dataset["annotations"]
    np.testing.assert_array_equal(ours.eval["precision"], theirs.eval["precision"])
    assert_same(ours.evalImgs, theirs.evalImgs)
    ids = [
        {key: [gt["id"] for gt in cell] for key, cell in run._gts.items() if cell}
        for run in (ours, theirs)
    ]
    assert ids[0] == ids[1]


def test_it_warns(tmp_path):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "area": 81, "iscrowd": 0}
    dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box, box]}
    (tmp_path / "gt.json").write_text(json.dumps(dataset))
    (tmp_path / "pred.json").write_text(json.dumps([box | {"score": 1}]))
    with pytest.warns(InputWarning, match="the last stands for all"):
        evaluated(compat.COCO, compat.COCOeval, tmp_path, "bbox", 1, 1)
