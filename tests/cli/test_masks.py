import runpy
import sys

import numpy as np
import pytest
from PIL import Image

from cveval import evaluate_masks
from cveval.cli import progress


@pytest.fixture(autouse=True)
def in_sample(datasets, monkeypatch):
    monkeypatch.chdir(datasets / "masks")


def test_json_is_the_library_result(cli):
    outcome = cli("masks", "gt", "pred", "--class-names=classes.txt", "--json", "-")
    assert outcome.json == evaluate_masks("gt", "pred", class_names="classes.txt").to_dict()
    colour = cli("masks", "gt_colour", "pred", "--palette", "palette.txt", "--json", "-")
    assert colour.json["per_class"] == outcome.json["per_class"]


def test_table(cli):
    flags = "--class-names a,b,c,d,e,f --label-map 255:0 --ignore-index none --image-set val.txt"
    outcome = cli("masks", "gt", "pred", "--per-class", *flags.split())
    assert outcome.out.startswith("Masks: 4 images, 6 classes, ground truth")
    assert "\nf " in outcome.out and "worst images" in outcome.out


def test_progress_bar_on_a_terminal_only(cli, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert "8/8" not in cli("masks", "gt", "pred").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "8/8" in cli("masks", "gt", "pred").err


def test_sample_is_what_its_generator_writes(datasets, tmp_path):
    runpy.run_path(str(datasets / "make_masks.py"))["main"](tmp_path)
    written = list(tmp_path.glob("*/*.png"))
    assert len(written) == 24
    for path in written:
        assert np.array_equal(Image.open(path), Image.open(path.relative_to(tmp_path)))
