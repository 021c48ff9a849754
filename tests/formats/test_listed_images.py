"""A YOLO split that is a list of images."""

import os

from cveval import evaluate_detections
from tests.fuzz.data_sets import PHOTO


def test_nothing_below_a_listed_folder_is_searched(tmp_path):
    files = {
        "data.yaml": b"val: val.txt\nnames: [ship]\n",
        "val.txt": b"./a.png\n",
        "a.png": PHOTO,
        "a.txt": b"0 0.5 0.5 0.2 0.2\n",
        "pred/a.txt": b"0 0.5 0.5 0.2 0.2 0.9\n",
    }
    for folder in ("pred", "other"):
        (tmp_path / folder).mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    # A search would stop at this link to itself.
    os.symlink("loop", tmp_path / "other" / "loop")
    assert evaluate_detections(tmp_path / "data.yaml", tmp_path / "pred").summary["AP50"] > 0.99
