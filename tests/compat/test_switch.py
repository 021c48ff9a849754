"""`install`, `uninstall` and `cveval run`."""

import importlib.metadata
import json
import os
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pycocotools.coco
import pytest

from cveval import compat
from cveval.compat import switch


def test_install_can_be_undone():
    original, path = sys.modules["pycocotools"], list(sys.path)
    assert original is not compat
    try:
        compat.install()
        compat.install()
        from pycocotools import mask
        from pycocotools.cocoeval import COCOeval

        assert (mask, COCOeval) == (compat.mask, compat.COCOeval)
        assert "cveval" in importlib.metadata.metadata("pycocotools")["Summary"]
    finally:
        compat.uninstall()
    from pycocotools.coco import COCO

    assert (sys.modules["pycocotools"], COCO, sys.path) == (original, pycocotools.coco.COCO, path)


@pytest.mark.parametrize("name", ["coco", "cocoeval", "mask"])
def test_the_modules_of_pycocotools_have_short_names(name):
    short = importlib.import_module(f"cveval.compat.{name}")
    assert short is getattr(compat, name) is getattr(compat.pycocotools, name)


def run(tmp_path, source, *arguments, switched=True):
    (tmp_path / "script.py").write_text(source)
    command = [
        sys.executable,
        *["-m", "cveval", "run"] * switched,
        tmp_path / "script.py",
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_script_and_its_children_are_switched(tmp_path):
    source = """
import multiprocessing, sys
import pycocotools.mask
from pycocotools.coco import COCO

def home():
    return COCO.__module__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(home(), pool.apply(home), pycocotools.mask.__name__, *sys.argv[1:])
    sys.exit(7)
"""
    outcome = run(tmp_path, source, "--help", "-x")
    homes = [f"cveval.compat.pycocotools.{name}" for name in ("coco", "coco", "mask")]
    assert outcome.stdout.split() == [*homes, "--help", "-x"]
    assert outcome.returncode == 7


@pytest.mark.skipif(os.name != "posix", reason="It starts shell scripts.")
@pytest.mark.parametrize(
    ("name", "first_line", "mode", "status"),
    [
        ("test.sh", "#!/bin/sh", 0o755, 7),
        ("launch", "#!/usr/bin/env sh", 0o755, 7),
        ("test.sh", "#!/bin/sh", 0o644, 2),
        ("test.sh", "", 0o755, 2),
    ],
)
def test_a_launcher_is_not_read_as_python(name, first_line, mode, status, tmp_path):
    code = "import sys, pycocotools.coco as c; print(c.__name__, sys.argv[1]); sys.exit(7)"
    (tmp_path / name).write_text(f"{first_line}\n'{sys.executable}' -c '{code}' \"$@\"\n")
    (tmp_path / name).chmod(mode)
    command = [sys.executable, "-m", "cveval", "run", name, "-x"]
    outcome = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert outcome.returncode == status
    if status == 2:
        assert f"cveval run bash {name}" in outcome.stderr
    else:
        assert outcome.stdout.split() == ["cveval.compat.pycocotools.coco", "-x"]


def test_a_binary_may_be_named_by_its_path():
    code = "import pycocotools.coco as c; print(c.__name__)"
    command = [sys.executable, "-m", "cveval", "run", sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True).strip() == "cveval.compat.pycocotools.coco"


def test_torchmetrics_gives_the_same_numbers(monkeypatch):
    torch = pytest.importorskip("torch")
    module = pytest.importorskip("torchmetrics.detection.mean_ap")
    from torchmetrics.utilities.imports import RequirementCache

    # torchmetrics wants torchvision only to convert boxes, and these are xywh already.
    monkeypatch.setattr(module, "_TORCHVISION_AVAILABLE", True)
    monkeypatch.setitem(sys.modules, "torchvision", ModuleType("torchvision"))
    ops = SimpleNamespace(box_convert=lambda boxes, **_: boxes)
    monkeypatch.setitem(sys.modules, "torchvision.ops", ops)

    def objects(boxes, labels):
        grid, boxes = torch.arange(160.0), torch.tensor(boxes).float()
        x, y, w, h = boxes.T[:, :, None, None]
        masks = (grid >= x) & (grid < x + w) & (grid[:, None] >= y) & (grid[:, None] < y + h)
        return {"boxes": boxes, "labels": torch.tensor(labels), "masks": masks}

    def computed():
        rng, options = np.random.default_rng(0), {"class_metrics": True, "extended_summary": True}
        metric = module.MeanAveragePrecision("xywh", ("bbox", "segm"), **options)
        for _ in range(12):
            boxes, labels = rng.uniform(2, 112, (6, 4)), rng.integers(3, size=6)
            pred = objects(abs(rng.normal(boxes.repeat(2, 0), 3)), labels.repeat(2))
            metric.update(
                [pred | {"scores": torch.tensor(rng.random(12))}], [objects(boxes, labels)]
            )
        values = {k: v.tolist() for k, v in metric.compute().items() if torch.is_tensor(v)}
        return metric._coco_backend.cocoeval.__module__, values

    try:
        compat.install()
        # What torchmetrics asks when it is imported.
        assert RequirementCache("pycocotools") and RequirementCache("pycocotools>=2.0.9")
        ours = computed()
    finally:
        compat.uninstall()
    theirs = computed()
    assert (ours[0], theirs[0]) == ("cveval.compat.pycocotools.cocoeval", "pycocotools.cocoeval")
    assert ours[1] == theirs[1]
    assert 0.2 < ours[1]["segm_map"] < 0.9


def test_the_relatives_are_switched_and_borrow_what_they_lack(tmp_path, datasets):
    pytest.importorskip("faster_coco_eval")
    pytest.importorskip("lvis")
    source = """
import importlib.metadata, sys
import faster_coco_eval.core.mask as mask
from faster_coco_eval import COCO, COCOeval_faster, init_as_pycocotools
from faster_coco_eval.utils.pytorch import FasterCocoEvaluator
from lvis import LVISEval, LVISVis
from lvis.results import LVISResults
from xtcocotools.cocoeval import COCOeval
from pycocotools.coco import *
from pycocotools.cocoeval import *
import xtcocotools.mask, faster_coco_eval

init_as_pycocotools()
from pycocotools.coco import COCO
own = mask.decode, COCO, COCOeval_faster, FasterCocoEvaluator, LVISEval, LVISResults, COCOeval
assert all(one.__module__.startswith("cveval.compat.") for one in own), own
assert importlib.metadata.version("xtcocotools") == "1.14.3" and np and json and maskUtils

gt = COCO(sys.argv[1])
runs = [COCOeval_faster(gt, gt.loadRes(sys.argv[2]), "bbox", extra_calc=x) for x in (False, True)]
for evaluator in runs:
    evaluator.run()
assert runs[0].compute_mIoU() == runs[1].stats_as_dict["mIoU"] > 0.5
assert runs[0].extended_metrics["map"] == runs[0].stats_as_dict["AP_50"]
assert len(gt.to_dict()["images"]) == len(gt.imgs) and not hasattr(gt, "nothing")
print(type(runs[1]).__module__, mask.rleToBoundary.__module__, LVISVis.__module__)
assert sys.modules["faster_coco_eval"] is faster_coco_eval and faster_coco_eval.COCO is COCO
"""
    outcome = run(tmp_path, source, datasets / "coco/gt.json", datasets / "coco/pred.json")
    assert (outcome.stderr, outcome.returncode) == ("", 0)
    real = "faster_coco_eval.core.faster_eval_api faster_coco_eval.core.mask lvis.vis\n"
    assert outcome.stdout == real


def test_a_member_that_nobody_has_names_the_real_package(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(AttributeError, match="The real xtcocotools may have it"):
        switch.real_member("xtcocotools.coco", "COCO", "download")


@pytest.mark.skipif(os.name == "nt", reason="its command starts with #!")
def test_a_command_runs_and_says_if_nothing_used_cveval(tmp_path, cli):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.greeting = 'hello'")
    (command := tmp_path / "train").write_text(
        f"#!{sys.executable}\nimport subprocess, sys\nprint(sys.greeting)\n"
        "subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)\n"
    )
    command.chmod(0o755)
    (temporary := tmp_path / "temporary").mkdir()
    folders = {name: f"{tmp_path}:{os.environ.get(name, '')}" for name in ("PATH", "PYTHONPATH")}
    for code, is_unused in ("pass", True), ("import lvis", False):
        words = [sys.executable, "-m", "cveval", "run", "train", code]
        environment = os.environ | folders | {"TMPDIR": str(temporary)}
        outcome = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert (outcome.stdout, outcome.returncode) == ("hello\n", 0)
        assert outcome.stderr.count("nothing used cveval") == is_unused
        assert not list(temporary.iterdir())
    assert "no such script or command" in cli("run", "no-such-command").err


def test_ultralytics_own_coco_pass(tmp_path, shared_data, monkeypatch):
    if not importlib.util.find_spec("ultralytics"):
        pytest.skip("needs ultralytics")
    # It asks for torchvision's version, and needs none of its code here.
    (tmp_path / "torchvision-0.28.0.dist-info").mkdir()
    (tmp_path / "torchvision-0.28.0.dist-info/METADATA").write_text(
        "Name: torchvision\nVersion: 0.28.0"
    )
    settings = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    source = """
import json, pathlib, sys
from types import SimpleNamespace as Held
import ultralytics
ultralytics.settings.update(sync=False)
from ultralytics.models.yolo.detect import DetectionValidator

def passes():
    for name in ("coco-val2014-100", "lvis-val-100"):
        folder = pathlib.Path(sys.argv[1], name)
        images = json.loads((folder / "gt.json").read_text())["images"]
        self = Held(args=Held(save_json=True), jdict=[1], gdict=None, training=False)
        self.is_coco, self.is_lvis = "coco" in name, "lvis" in name
        self.dataloader = Held(dataset=Held(im_files=[f"{one['id']:012}.jpg" for one in images]))
        files = folder / "pred_segm_synthetic.json", folder / "gt.json"
        kinds = (["bbox", "segm"], ["Box", "Mask"]) if self.is_coco else ("bbox", "Box")
        stats = DetectionValidator.coco_evaluate(self, {}, *files, *kinds)
        yield type(self._coco_api).__module__, stats

switched = list(passes())
from cveval import compat
compat.uninstall()
print(json.dumps([switched, list(passes())]))
"""
    outcome = run(tmp_path, source, shared_data)
    assert outcome.returncode == 0, outcome.stderr
    switched, real = json.loads(outcome.stdout.splitlines()[-1])
    for (home, stats), (real_home, real_stats) in zip(switched, real, strict=True):
        assert home == f"cveval.compat.{real_home}"
        assert stats == real_stats and 0.2 < stats["metrics/mAP50-95(B)"] < 0.9
