"""A format is one reader and one entry of the table."""

import json
from pathlib import Path

import pytest

from cveval import InputError, evaluate_detections
from cveval.formats.coco.reader import read_coco_gt, read_coco_pred
from cveval.formats.common.assembly import assemble
from cveval.formats.common.raw import RawImage, RawObject, from_images
from cveval.formats.registry import FORMATS, Format, reader
from cveval.geometry.boxes import BOXES
from cveval.geometry.registry import GEOMETRIES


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
    assert callable(reader(entry.read))


def test_coco_with_words_of_labelme_is_still_coco(write):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "shapes": [], "score": 1}
    images, classes = [{"id": 1, "imagePath": "a.jpg"}], [{"id": 1, "name": "shapes"}]
    write({"gt.json": json.dumps({"images": images, "categories": classes, "annotations": [box]})})
    assert evaluate_detections("gt.json", [box]).summary["AP"] == pytest.approx(1)


def test_a_new_column_is_read_only_by_the_formats_that_give_it(write, monkeypatch):
    def read_one(given, context):
        return (read_coco_gt if context.is_gt else read_coco_pred)(given)

    def read_files(files, context):
        return read_one(*files.values(), context)

    tracks = Format(("tracks",), (".json",), read_files, columns=("tracks",), read_loaded=read_one)
    monkeypatch.setattr("cveval.formats.dispatch.FORMATS", [*FORMATS, tracks])
    monkeypatch.setitem(GEOMETRIES, "video", BOXES._replace(column="tracks"))
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 1}
    gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    write({"gt.json": json.dumps(gt)})
    result = evaluate_detections("gt.json", [box], iou_type="video")
    assert result.summary["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match=r"its format has no tracks.* one of: tracks"):
        evaluate_detections("gt.json", [box], iou_type="video", gt_format="coco")
