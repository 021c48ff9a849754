"""The same client code on pycocotools and on the drop-in."""

import copy
import os
from types import SimpleNamespace

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest

from cveval import InputWarning, compat
from cveval.compat.shared.stored import untouched
from tests.coco_sets import random_set
from tests.compat import clients
from tests.compat.clients import write


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("habit", clients.HABITS)
def test_habit(habit, iou_type, tmp_path, compare):
    for seed in range(12 if habit is clients.plain else 3):
        compare(habit, write(tmp_path, *random_set(seed, iou_type)), iou_type)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("habit", [clients.sliced_image_ids, clients.torchvision_loop])
def test_a_few_images_of_a_file(habit, iou_type, tmp_path, compare, monkeypatch):
    monkeypatch.setattr("cveval.compat.shared.columns._FEW", 2)
    for seed in range(3):
        compare(habit, write(tmp_path, *random_set(seed, iou_type)), iou_type)


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize(
    ("name", "pred", "iou_type"),
    [
        ("coco-bloodcells", "pred.json", "bbox"),
        ("coco-bloodcells", "pred.json", "segm"),
        ("coco-val2014-100", "pred_segm_synthetic.json", "segm"),
        ("coco-val2014-100", "pred_segm_synthetic.json", "bbox"),
        ("coco-val2014-100", "pred_bbox_synthetic.json", "segm"),
        ("keypoints-coco-4", "pred_keypoints.json", "keypoints"),
    ],
)
def test_public_sets(shared_data, name, pred, iou_type, compare):
    files = SimpleNamespace(
        gt=str(shared_data / name / "gt.json"), pred=str(shared_data / name / pred)
    )
    compare(clients.plain, files, iou_type)


@pytest.mark.parametrize("habit", [clients.plain, clients.torchvision_loop, clients.edits_in_place])
@pytest.mark.parametrize(
    ("renumber", "message"), [(lambda i: i - 1, "id 0"), (lambda i: i // 2 + 1, "one id")]
)
def test_faults_with_ids_are_kept_and_named(habit, renumber, message, tmp_path, compare):
    for seed in (0, 3, 4, 5, 7):
        dataset, results = random_set(seed)
        for annotation in dataset["annotations"]:
            annotation["id"] = renumber(annotation["id"])
        with pytest.warns(InputWarning, match=message):
            compare(habit, write(tmp_path, dataset, results), "bbox")


def test_caps_without_100_give_minus_one_and_a_warning(tmp_path):
    evaluator = clients.load(compat, write(tmp_path, *random_set(3)), "bbox")
    evaluator.params.maxDets = [1, 10, 300]
    with pytest.warns(InputWarning, match="lacks 100"):
        assert clients.run(evaluator)["stats"][0] == -1


def test_masks_of_the_wrong_size_score_as_in_pycocotools_with_a_warning(tmp_path, compare):
    dataset, results = random_set(3, "segm")
    for result in results[::2]:
        result["segmentation"] = {"size": [100, 100], "counts": "0`h9"}
    with pytest.warns(InputWarning, match="different sizes"):
        compare(clients.plain, write(tmp_path, dataset, results), "segm")


@pytest.mark.parametrize("api", [compat, pycocotools])
def test_exception_types(api, tmp_path):
    dataset, results = random_set(3)
    del dataset["annotations"][0]["iscrowd"]
    files = write(tmp_path, dataset, [])
    truth = api.coco.COCO(files.gt)
    for error, call in [
        (IndexError, lambda: truth.loadRes([])),
        (IndexError, lambda: truth.loadRes(files.pred)),
        (AssertionError, lambda: truth.loadRes([results[0] | {"image_id": -5}])),
        (AssertionError, lambda: truth.loadRes(files.gt)),
        (AssertionError, lambda: api.coco.COCO(files.pred)),
        (FileNotFoundError, lambda: api.coco.COCO(files.gt + ".absent")),
        (KeyError, lambda: api.cocoeval.COCOeval(truth, truth.loadRes(results), "bbox").evaluate()),
        (Exception, lambda: api.cocoeval.COCOeval(truth, iouType="bbox").summarize()),
        (Exception, lambda: api.cocoeval.Params("boxes")),
    ]:
        with pytest.raises(error) as caught:
            call()
        assert caught.type is error


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_plain_run_makes_no_dicts_and_outlives_its_files(iou_type, tmp_path):
    dataset, results = random_set(3, iou_type)
    files = write(tmp_path, dataset, results)
    evaluator = clients.load(compat, files, iou_type)
    os.remove(files.gt)
    (tmp_path / "pred.json").write_text("[]")
    evaluator.evaluate()
    clients.finish(evaluator)
    assert untouched(evaluator.cocoGt) and untouched(evaluator.cocoDt)
    assert [ann["score"] for ann in evaluator.cocoDt.anns.values()] == [r["score"] for r in results]


def test_an_edit_through_a_shallow_copy_counts(tmp_path, compare):
    def habit(api, files, iou_type):
        evaluator = clients.load(api, files, iou_type)
        for annotation in copy.copy(evaluator.cocoGt).anns.values():
            annotation["bbox"][0] += 8
        return clients.run(evaluator)

    compare(habit, write(tmp_path, *random_set(3)), "bbox")


def test_annotations_are_drawn(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    dataset, results = random_set(3, "segm")
    annotations = dataset["annotations"]
    annotations[0]["keypoints"] = [1, 1, 2, 9, 9, 1]
    for category in dataset["categories"]:
        category["skeleton"] = [[1, 2]]
    compat.COCO(write(tmp_path, dataset, results).gt).showAnns(annotations, draw_bbox=True)
    polygons = [a["segmentation"] for a in annotations if isinstance(a["segmentation"], list)]
    axes = pyplot.gca()
    assert len(axes.patches) == len(annotations) + sum(map(len, polygons))
    assert (len(axes.images), len(axes.lines)) == (len(annotations) - len(polygons), 1)
    assert np.ravel(axes.lines[0].get_xydata()).tolist() == [1, 1, 9, 9]
    pyplot.close()
