"""The drop-ins for the forks of pycocotools that YouTube-VIS and OVIS have."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import cveval
from cveval.compat.pycocotools.ovis import OVIS
from cveval.compat.pycocotools.oviseval import OVISeval
from cveval.compat.pycocotools.ytvos import YTVOS
from cveval.compat.pycocotools.ytvoseval import YTVOSeval
from cveval.errors import InputWarning
from tests.video_sets import RANGES, bitmaps, random_videos, reference

APIS = {"ytvis": (YTVOS, YTVOSeval), "ovis": (OVIS, OVISeval)}


def finished(api, gt, pred, **params):
    gt = APIS[api][0](gt)
    evaluator = APIS[api][1](gt, gt.loadRes(pred))
    vars(evaluator.params).update(params)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


@pytest.mark.parametrize("name", ["davis", "rules"])
def test_the_originals_values_to_the_last_bit(shared_data, name):
    folder = shared_data / "video-instances"
    for run, expected in json.loads((folder / "expected.json").read_text())["runs"][name].items():
        api, _, pooled = run.partition("_")
        files = str(folder / name / "gt.json"), str(folder / name / "results.json")
        evaluator = finished(api, *files, useCats=int(not pooled))
        assert evaluator.stats.tolist() == list(expected["stats"].values())
        for cell, matrix in expected.get("iou", {}).items():
            key = tuple(int(word.split()[-1]) for word in cell.split(","))
            assert evaluator.ious[key].tolist() == matrix


def test_the_originals_faults_are_kept_with_a_warning(shared_data):
    folder = shared_data / "video-instances"
    for name, expected in json.loads((folder / "expected.json").read_text())["faults"].items():
        files = folder / "faults" / name / "gt.json", folder / "faults" / name / "results.json"
        for api in APIS:
            if expected[f"{api}_AP"] == "raises AssertionError":
                with pytest.raises(AssertionError, match="different lengths"):
                    finished(api, *files)
                continue
            with pytest.warns(InputWarning, match="as in pycocotools"):
                assert finished(api, *files).stats[0] == expected[f"{api}_AP"]


@pytest.mark.parametrize("seed", range(4))
def test_seeded_sets_equal_the_twin(seed):
    sides, pooled = random_videos(seed), seed == 3
    # Mask2Former sets `imgIds`, which the originals never read.
    params = {"areaRng": [[0, 1e10], *RANGES.values()], "useCats": int(not pooled), "imgIds": [1]}
    ytvis, ovis = (finished(api, *copy.deepcopy(sides), **params) for api in APIS)
    expected = reference(*sides, pooled=pooled)
    assert ytvis.stats.tolist() == expected.stats.tolist()
    for key in "precision", "recall", "scores":
        np.testing.assert_array_equal(ytvis.eval[key], expected.eval[key])
    for index, ends in enumerate(ovis.params.occRng):
        curves = reference(*sides, ends, pooled).eval["precision"]
        np.testing.assert_array_equal(ovis.eval["precision"][..., index, :], curves)
    for key, matrix in pickle.loads(pickle.dumps(ovis)).ious.items():
        assert np.ravel(matrix).tolist() == np.ravel(expected.ious[key]).tolist()


def test_the_index_and_the_native_function(datasets):
    files = datasets / "videos/gt.json", datasets / "videos/results.json"
    gt = YTVOS(files[0])
    loaded = cveval.evaluate_detections(gt, gt.loadRes(files[1]))
    assert loaded.summary["AP"] == finished("ytvis", *files).stats[0]
    dataset, _ = random_videos(0)
    gt, first = YTVOS(dataset), dataset["annotations"][0]
    video, label = first["video_id"], first["category_id"]
    assert gt.loadAnns(gt.getAnnIds(vidIds=video, catIds=label))[0] is first
    assert video in gt.getVidIds(catIds=label) and gt.loadVids(video)[0]["id"] == video
    assert gt.getCatIds(catNms=["b"]) == [2] and gt.loadCats(2)[0]["name"] == "b"
    frame = next(at for at, mask in enumerate(first["segmentations"]) if mask)
    assert (gt.annToMask(first, frame) == bitmaps(first)[frame]).all()
    assert not OVIS(dataset | {"annotations": None}).anns


def test_ovis_names_a_track_without_occlusion():
    dataset, results = random_videos(0)
    for track in dataset["annotations"]:
        del track["occlusion"]
    with pytest.raises(KeyError, match=r'has no "occlusion"\. Use YTVOSeval'):
        finished("ovis", dataset, results)


def test_an_override_is_not_skipped_in_silence():
    class Own(YTVOSeval):
        def computeIoU(self, vidId, catId):
            return []

    with pytest.raises(NotImplementedError, match="computeIoU"):
        Own().evaluate()


def test_cveval_run_serves_them(datasets, tmp_path):
    (tmp_path / "score.py").write_text(
        "from pycocotools.ovis import OVIS\n"
        "from pycocotools.oviseval import OVISeval\n"
        "from pycocotools.ytvos import YTVOS\n"
        "from pycocotools.ytvoseval import YTVOSeval\n"
        "for api, steps in (YTVOS, YTVOSeval), (OVIS, OVISeval):\n"
        "    gt = api('gt.json')\n"
        "    run = steps(gt, gt.loadRes('results.json'), 'segm')\n"
        "    run.evaluate(), run.accumulate(), run.summarize()\n"
    )
    command = [sys.executable, "-m", "cveval", "run", tmp_path / "score.py"]
    out = subprocess.check_output(command, cwd=datasets / "videos", text=True)
    assert out.count("Average") == 30 and "area=   all | occ= heavy | maxDets=100 ] = 0." in out
