"""The two routes of the reader of YouTube-VIS JSON."""

import numpy as np
import pytest

from cveval.formats.ytvis import GT_FIELDS, GT_SHAPES
from tests.fuzz import ytvis_json
from tests.fuzz.coco_json import routes_agree


@pytest.mark.parametrize("block_size", [64, 500, 1 << 20])
def test_sound_files_are_scanned_to_the_same_columns(block_size):
    for seed in range(6):
        assert routes_agree(ytvis_json.sample(seed), GT_FIELDS, GT_SHAPES, block_size)


def test_damaged_files_are_declined_or_read_alike():
    rng = np.random.default_rng(0)
    assert 0 < sum(ytvis_json.trial(rng) for _ in range(400)) < 400
