"""The angles in CVAT's COCO export, by the scanner and by the general reader."""

import json

import pytest

from cveval.formats.coco.reader import read_coco_gt

ATTRIBUTES = [
    {"rotation": 0.0},
    {"occluded": False, "rotation": 30.5},
    {"rotation": 180},
    {"other": {"rotation": 9}},
    {"rotation": "steep"},
    None,
    {"note": "é", "rotation": -90},
]


@pytest.mark.parametrize("indent", [None, 2, "as a dict"])
def test_only_boxes_that_their_turn_moves_are_counted(indent, tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 40, 20]}
    rows = [box | {"attributes": one} for one in ATTRIBUTES] + [box | {"rotation": 5}]
    gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": rows}
    if indent != "as a dict":
        (tmp_path / "gt.json").write_text(json.dumps(gt, indent=indent))
        gt = tmp_path / "gt.json"
    (warning,) = read_coco_gt(gt).warnings
    assert '2 boxes have a "rotation"' in warning
    turned = read_coco_gt(gt, "quads")
    assert (turned.boxes[6].tolist(), turned.warnings) == ([10, -10, 20, 40], [])
