"""The drop-ins for lvis and xtcocotools, under the habits of their clients."""

import copy
import json

import numpy as np
import pytest

from cveval import InputWarning
from cveval.compat import lvis, xtcocotools
from tests.coco_sets import official, random_set
from tests.compat.clients import write


@pytest.fixture
def real_lvis(monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # It is from before NumPy 1.24.
    return pytest.importorskip("lvis")


def runs_of(folder):
    return json.loads((folder / "expected.json").read_text())["runs"]


def federated_set(seed, iou_type):
    dataset, results = random_set(seed, iou_type)
    rng, ids = np.random.default_rng(seed), [one["id"] for one in dataset["categories"]]
    for image in dataset["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [one for one in ids if rng.random() < 0.4]
    for category, frequency in zip(dataset["categories"], "rcf", strict=False):
        category["frequency"] = frequency
    for annotation in dataset["annotations"][::5]:
        annotation["ignore"] = 1
    return dataset, results


@pytest.mark.filterwarnings("ignore:The 'warn' method")
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("cap", [300, 4, -1])
def test_lvis_to_the_bit(iou_type, cap, real_lvis, tmp_path, capsys):
    for seed in range(4):
        dataset, results = federated_set(seed, iou_type)
        path, seen = write(tmp_path, dataset, results).gt, []
        for api in (lvis, real_lvis):
            gt, given = api.LVIS(path), copy.deepcopy(results)
            if seed % 2:
                seen.append([gt.get_ann_ids(), gt.get_ann_ids(None, gt.get_cat_ids()[:1])])
            pred = api.LVISResults(gt, given, max_dets=cap)
            completed = copy.deepcopy(given)
            evaluator = api.LVISEval(gt, pred, iou_type)
            # mmdetection sets these, which lvis never reads.
            evaluator.params.imgIds, evaluator.params.useCats = [], 0
            evaluator.params.max_dets = cap
            evaluator.run()
            evaluator.print_results()
            curves = [evaluator.eval[key] for key in ("precision", "recall", "counts")]
            figures = list(evaluator.get_results().items())
            views = evaluator.eval_imgs, {k: v for k, v in evaluator.ious.items() if len(v)}
            seen.append([curves, figures, capsys.readouterr().out, completed, views])
        np.testing.assert_equal(seen[: len(seen) // 2], seen[len(seen) // 2 :])


@pytest.mark.filterwarnings("ignore:The 'warn' method")
def test_lvis_reads_edited_entries_and_calls_an_own_summary(real_lvis, tmp_path):
    files, seen = write(tmp_path, *federated_set(3, "bbox")), []
    for api in (lvis, real_lvis):

        class InPercent(api.LVISEval):
            def _summarize(self, *given, **options):
                return 100 * super()._summarize(*given, **options)

        evaluator = InPercent(files.gt, files.pred, "bbox")
        evaluator.run()
        before = dict(evaluator.results)
        for entry in filter(None, evaluator.eval_imgs):
            entry["dt_ignore"][:, ::2] = True
        evaluator.accumulate()
        evaluator.summarize()
        seen.append((before, dict(evaluator.results)))
    assert seen[0] == seen[1] and seen[0][0] != seen[0][1]


@pytest.mark.filterwarnings("ignore:The 'warn' method")
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_lvis_takes_the_last_of_annotations_that_share_an_id(iou_type, real_lvis, tmp_path):
    for step in range(1, 4):
        dataset, results = federated_set(0, iou_type)
        for at, annotation in enumerate(dataset["annotations"]):
            annotation["id"] = at % (2 + step) + 1
            annotation["area"] *= at % 3 > 0
        files = write(tmp_path, dataset, results)
        ours, theirs = (api.LVISEval(files.gt, files.pred, iou_type) for api in (lvis, real_lvis))
        for evaluator in ours, theirs:
            evaluator.params.img_ids = evaluator.params.img_ids[step - 1 :]
            evaluator.params.cat_ids = evaluator.params.cat_ids[step // 3 :]
        theirs.run()
        with pytest.warns(InputWarning, match="share an id"):
            ours.run()
        assert ours.results == theirs.results
        np.testing.assert_equal(ours.eval["precision"], theirs.eval["precision"])


def test_detectron2_gets_the_published_lvis_values(shared_data):
    folder = shared_data / "lvis-val-100"
    for run in runs_of(folder)[:2]:
        gt, results = lvis.LVIS(str(folder / run["gt"])), (folder / run["pred"]).read_text()
        pred = lvis.LVISResults(gt, json.loads(results), max_dets=300)
        for evaluator in (
            lvis.LVISEval(gt, pred, run["iou_type"]),
            lvis.LVISEval(folder / run["gt"], folder / run["pred"], run["iou_type"]),
        ):
            evaluator.run()
            # They were averaged by an older NumPy, which added in another order.
            assert evaluator.get_results() == pytest.approx(run["stats"], rel=1e-15, abs=0)
        assert sum(map(len, gt.img_ann_map.values())) == run["gt_annotations"]
    with pytest.raises(IndexError):
        lvis.LVISResults(gt, [])


def pose_evaluation(gt, pred, *arguments):
    evaluator = xtcocotools.cocoeval.COCOeval(gt, pred, *arguments)
    evaluator.params.useSegm = None
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


@pytest.mark.filterwarnings("ignore:.*use 'score' instead")
@pytest.mark.parametrize("name", ["crowdpose-150", "crowdpose-4", "wholebody-5"])
def test_mmpose_gets_the_stored_values(shared_data, name):
    folder = shared_data / f"keypoints-{name}"
    runs = [run for run in runs_of(folder) if run["evaluator"].startswith("xtcocotools")]
    gt = xtcocotools.coco.COCO(str(folder / runs[0]["gt"]))
    pred = gt.loadRes(str(folder / runs[0]["pred"]))
    for run in runs:
        sigmas, use_area = np.array(run["settings"]["sigmas"]), run["settings"]["use_area"]
        stats = pose_evaluation(gt, pred, run["iou_type"], sigmas, use_area).stats
        assert stats.tolist() == list(run["stats"].values())


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_xtcocotools_scores_id_zero_rightly(iou_type, tmp_path, capsys):
    dataset, results = random_set(3, iou_type)
    expected = official(dataset, results, iou_type)
    for annotation in dataset["annotations"]:
        annotation["id"] -= 1
    gt = xtcocotools.COCO(write(tmp_path, dataset, results).gt)
    evaluator = pose_evaluation(gt, gt.loadRes(results), iou_type)
    assert f"] =  {expected.stats[0]:0.3f}\n" in capsys.readouterr().out
    for entry, theirs in zip(evaluator.evalImgs, expected.evalImgs, strict=True):
        assert entry is theirs or (entry["dtMatches"] == theirs["dtMatches"] - 1).all()
    # Now that `evalImgs` was read, it is what counts.
    for _ in range(2):
        np.testing.assert_array_equal(evaluator.eval["precision"], expected.eval["precision"])
        evaluator.accumulate()


def test_replaced_values_of_anns_count_and_results_may_be_empty(tmp_path):
    dataset, results = random_set(3, "keypoints")
    gt = xtcocotools.COCO(write(tmp_path, dataset, results).gt)
    assert pose_evaluation(gt, gt.loadRes([])).stats[0] == 0
    for one in dataset["annotations"] + results:
        one["keypoints"] = one["keypoints"][:15]
    for one in dataset["annotations"]:
        one["num_keypoints"] = sum(flag > 0 for flag in one["keypoints"][2::3])
        gt.anns[one["id"]] = copy.deepcopy(one)
    sigmas = np.full(5, 0.1)
    expected = official(dataset, results, "keypoints", kpt_oks_sigmas=sigmas).stats
    assert (pose_evaluation(gt, gt.loadRes(results), "keypoints", sigmas).stats == expected).all()
