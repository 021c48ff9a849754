"""Against `model.val()` of whichever release of Ultralytics is installed, under its protocol."""

import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from packaging.version import Version

from cveval import evaluate_detections
from tests.manual import BLOCK, ROOT
from tests.streams import quietly
from tests.ultralytics_import import import_ultralytics
from tests.yolo_labels import BOX, DROPPED, KEPT

pytestmark = pytest.mark.filterwarnings("ignore")
YAML = "train: images/val\nval: images/val\nnames: [cat, dog]\n"


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    package = import_ultralytics("ultralytics", tmp_path, monkeypatch)
    from ultralytics.data import utils

    # This would download a font.
    monkeypatch.setattr(utils, "check_font", lambda *_: None)
    for folder in ("images/val", "labels/val", "pred"):
        Path(folder).mkdir(parents=True)
    Path("data.yaml").write_text(YAML)
    number = Version(package.__version__).release
    suffix = "-8.3" if number < (8, 4, 37) else "-8.4.175" if number <= (8, 4, 175) else ""
    return SimpleNamespace(package=package, utils=utils, protocol=f"ultralytics{suffix}")


def add_image(name, labels):
    PIL.Image.new("RGB", (128, 96)).save(f"images/val/{name}.png")
    Path(f"labels/val/{name}.txt").write_bytes(labels.encode())


POSES = [f"0 {BOX} .5 .5 2 {point}" for point in (".4 .4 1", "1.02 .4 2", "-1 -1 0", "0 0 0", ".4")]


@pytest.mark.parametrize("points", [0, 2])
def test_the_same_images_are_dropped(release, points):
    files = [*POSES, "0 .5 .5 1.2 .4 .5 .5 2 .4 .4 2", f"0 {BOX}"] if points else DROPPED + KEPT
    Path("data.yaml").write_text(YAML + (f"kpt_shape: [{points}, 3]" if points else ""))
    kept = set()
    for at, labels in enumerate(files):
        add_image(name := f"im{at}", labels)
        paths = f"images/val/{name}.png", f"labels/val/{name}.txt"
        if release.utils.verify_image_label((*paths, "", bool(points), 2, points, 3, False))[0]:
            kept.add(name)
    result = quietly(evaluate_detections, "data.yaml", "pred", protocol=release.protocol)
    assert set(result._evidence.inputs.gt.images.ids) == kept
    assert len(kept) == (3 if points else len(KEPT))


@pytest.mark.parametrize(("tied", "crossing"), [(True, False), (True, True), (False, False)])
def test_tensors_give_vals_number_and_files_nearly(release, tied, crossing, monkeypatch):
    import torch

    # The validator imports it for NMS, which these predictions skip.
    monkeypatch.setitem(sys.modules, "torchvision", ModuleType("torchvision"))
    from ultralytics.models.yolo.detect import DetectionValidator

    rng, printed = np.random.default_rng(0), {}
    for at in range(16):
        # Objects lie in pairs, so that a second choice matters. Some touch the left border.
        # Where a pair is of one size, a box often overlaps both equally.
        sizes = rng.uniform(0.2, 0.3, (3, 2)).repeat(2, axis=0)
        sizes += 0 if tied else rng.normal(0, 0.01, (6, 2))
        centres = rng.uniform(0.35, 0.65, (3, 2)).repeat(2, axis=0) + rng.normal(0, 0.01, (6, 2))
        centres[:2, 0] = sizes[:2, 0] / 2 if crossing else centres[:2, 0]
        rows = np.c_[rng.integers(0, 2, 3).repeat(2), centres, sizes]
        add_image(f"im{at}", "\n".join(" ".join(f"{value:g}" for value in row) for row in rows))
    add_image("corrupt", DROPPED[0])

    class Synthetic(DetectionValidator):
        """In place of the model's output, each object twice, a little moved."""

        def postprocess(self, preds):
            return [{} for _ in preds[0]]

        def update_metrics(self, preds, batch):
            for at, pred in enumerate(preds):
                gt = self._prepare_batch(at, batch)
                boxes = gt["bboxes"].repeat(2, 1)
                pred["bboxes"] = boxes + torch.tensor(rng.normal(0, 2, boxes.shape)).float()
                pred["conf"] = torch.tensor(-np.sort(-rng.random(len(boxes)))).float()
                pred["cls"] = gt["cls"].repeat(2)
            super().update_metrics(preds, batch)

        def get_stats(self):
            printed.update(stats := super().get_stats())
            return stats

    blocks = BLOCK.findall((ROOT / "docs/why-map-differs.md").read_text("utf-8"))
    (code,) = [code for _, _, code in blocks if "def validate(" in code]
    exec(code, names := {})
    model = release.package.YOLO("yolo11n.yaml")
    options = {"imgsz": 128, "plots": False, "save_txt": True, "save_conf": True, "workers": 0}
    options |= {"project": str(Path.cwd()), "name": "run", "device": "cpu"}
    data = str(Path("data.yaml").resolve())
    exact = names["validate"](model, data, release.protocol, Synthetic, **options)
    keys = ("mAP50-95", "mAP50", "precision", "recall")
    wanted = [printed[f"metrics/{key}(B)"] for key in keys]
    gaps = np.abs(np.array([exact.summary[key] for key in keys]) - wanted)
    if tied and release.protocol != "ultralytics":
        # These releases leave overlaps that are equal even in float32 to an unstable sort.
        assert gaps[0] < 0.02 and gaps.max() < 0.06
        return
    assert gaps.max() < 1e-6
    saved = quietly(evaluate_detections, "data.yaml", "run/labels", protocol=release.protocol)
    gaps = np.abs(np.array([saved.summary[key] for key in keys]) - wanted)
    # Files lack the last bits that decide a tie, and the part of a box outside its image.
    assert gaps[0] == pytest.approx(0.013 if crossing else 0.0005 if tied else 0, rel=0.5, abs=1e-5)
    assert gaps[1:].max() < 1e-5
