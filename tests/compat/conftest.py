import re

import pycocotools.coco
import pycocotools.cocoeval
import pytest

from cveval import compat
from tests.compat.same import assert_same


@pytest.fixture
def compare(capsys):
    """Check that a habit observes and prints the same on the drop-in and on pycocotools."""

    def run(habit, files, iou_type):
        seen = []
        for api in (compat, pycocotools):
            observed = habit(api, files, iou_type)
            seen.append((observed, re.sub(r"t=[\d.]+s", "", capsys.readouterr().out)))
        assert_same(*seen)

    return run
