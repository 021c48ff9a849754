"""A format is one reader and one entry of the table."""

import json
from pathlib import Path

import pytest

from cveval import evaluate_detections
from cveval.formats.common.assembly import assemble
from cveval.formats.common.raw import RawImage, RawObject, from_images
from cveval.formats.registry import FORMATS, Format


def read_toy(files, context):
    images = []
    for name, path in files.items():
        rows = [line.split("|") for line in Path(path).read_text().splitlines()[1:]]
        objects = [RawObject(row[0], list(map(float, row[1:5])), [], score=1.0) for row in rows]
        images.append(RawImage(name, None, (0, 0), objects))
    return assemble(from_images("toy", images, []), context)


@pytest.fixture
def toy():
    FORMATS.insert(0, Format(("toy",), (".toy",), read_toy, r"\ATOY", protocol="voc07"))
    yield
    del FORMATS[0]


@pytest.mark.parametrize(
    ("gt", "options"), [("gt", {}), ("gt/a.toy", {}), ("a.dat", {}), ("gt", {"gt_format": "toy"})]
)
def test_a_format_is_added_through_the_table_alone(gt, options, toy, write):
    objects = "TOY\ndog|1|2|30|40\ncat|50|50|90|90"
    write({"gt/a.toy": objects, "a.dat": objects, "pred/a.toy": "TOY\ndog|1|2|30|40"})
    result = evaluate_detections(gt, "pred", **options)
    assert result.summary == {"mAP": pytest.approx(0.5)}
    assert result.settings["protocol"] == "voc07"


@pytest.mark.parametrize("entry", FORMATS, ids=lambda entry: entry.read)
def test_every_entry_has_its_reader(entry):
    assert callable(entry.reader())


def test_coco_with_words_of_labelme_is_still_coco(write):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "shapes": [], "score": 1}
    images, classes = [{"id": 1, "imagePath": "a.jpg"}], [{"id": 1, "name": "shapes"}]
    write({"gt.json": json.dumps({"images": images, "categories": classes, "annotations": [box]})})
    assert evaluate_detections("gt.json", [box]).summary["AP"] == pytest.approx(1)
