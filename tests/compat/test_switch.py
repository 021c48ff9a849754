"""`install`, `uninstall` and `cveval run`."""

import importlib.metadata
import json
import subprocess
import sys

import pycocotools.coco
import pytest

from cveval import compat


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
    assert outcome.stdout == "cveval.compat.coco cveval.compat.coco cveval.compat.mask --help -x\n"
    assert outcome.returncode == 7


def test_torchmetrics_gives_the_same_numbers(tmp_path):
    if not importlib.util.find_spec("torchmetrics"):
        pytest.skip("needs torch and torchmetrics")
    source = """
import json, sys, types, torch
import torchmetrics.detection.mean_ap as module
import pycocotools.coco

# torchmetrics wants torchvision only to convert boxes, and these are xywh already.
module._TORCHVISION_AVAILABLE = True
sys.modules["torchvision"] = types.ModuleType("torchvision")
sys.modules["torchvision.ops"] = types.SimpleNamespace(box_convert=lambda boxes, **_: boxes)

torch.manual_seed(0)
options = {"class_metrics": True, "extended_summary": True}
metric = module.MeanAveragePrecision("xywh", ("bbox", "segm"), **options)

def objects(boxes, labels):
    grid = torch.arange(160.0)
    x, y, w, h = boxes.T[:, :, None, None]
    masks = (grid >= x) & (grid < x + w) & (grid[:, None] >= y) & (grid[:, None] < y + h)
    return {"boxes": boxes, "labels": labels, "masks": masks}

for _ in range(12):
    boxes, labels = torch.rand(6, 4) * 110 + 2, torch.randint(3, (6,))
    found = objects((boxes.repeat(2, 1) + torch.randn(12, 4) * 3).abs(), labels.repeat(2))
    metric.update([found | {"scores": torch.rand(12)}], [objects(boxes, labels)])
values = {k: v.tolist() for k, v in metric.compute().items() if torch.is_tensor(v)}
print(json.dumps([pycocotools.coco.COCO.__module__, values]))
"""
    outcomes = [run(tmp_path, source, switched=switched) for switched in (True, False)]
    assert [outcome.returncode for outcome in outcomes] == [0, 0], outcomes
    ours, theirs = (json.loads(outcome.stdout) for outcome in outcomes)
    assert (ours[0], theirs[0]) == ("cveval.compat.coco", "pycocotools.coco")
    assert ours[1] == theirs[1]
    assert 0.2 < ours[1]["segm_map"] < 0.9
