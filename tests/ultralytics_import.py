"""Imports Ultralytics offline, and so that later tests do not notice."""

import importlib.metadata

import numpy as np
import PIL.Image
import pytest


def import_ultralytics(module, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    # It asks for torchvision's version, and needs none of its code here.
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata,
        "version",
        lambda name: "0.28.0" if name == "torchvision" else version(name),
    )
    # The import replaces `Image.open` and NumPy's print options, which later tests must not see.
    monkeypatch.setattr(PIL.Image, "open", PIL.Image.open)
    with np.printoptions():
        return pytest.importorskip(module)
