"""The scanner of YouTube-VIS JSON against the `json` module."""

import json
from functools import cache

from cveval.formats.ytvis import GT_FIELDS, GT_SHAPES
from tests.fuzz import damage
from tests.fuzz.coco_json import LAYOUTS, PIECES, routes_agree
from tests.video_sets import random_videos


@cache
def sample(seed):
    dataset = random_videos(seed)[0]
    dataset |= {"videos": dataset["videos"][:1], "annotations": dataset["annotations"][:3]}
    return json.dumps(dataset, **LAYOUTS[seed % 3]).encode()


def trial(rng):
    text, block_size = sample(int(rng.integers(12))), int(rng.choice([100, 700, 1 << 20]))
    return routes_agree(damage(rng, text, PIECES), GT_FIELDS, GT_SHAPES, block_size, threads=1)
