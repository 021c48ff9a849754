"""Each message that names a flag is followed to the letter, and the score is then right."""

import gzip
import json

import pytest
from PIL import Image

from cveval import InputError, evaluate_detections

XML = (
    "<annotation><size><width>100</width><height>200</height></size><object><name>dog</name>"
    "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>"
    "</object></annotation>"
)
YOLO = "0 0.3 0.2 0.4 0.2"
VOC, LABELS = {"gt/a.xml": XML}, {"gt/a.txt": YOLO}
DEVKIT, SCORED = {"pred/dog.txt": "a 0.5 10 20 50 60"}, {"pred/a.txt": YOLO + " 0.9"}
SIZED, NAMED = ["--images", "photographs"], ["--class-names", "dog,cat"]
RESULT = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 40], "score": 0.9}
CLASHING = {
    "images": [{"id": 1, "file_name": "2.jpg"}, {"id": 2, "file_name": "1.jpg"}],
    "categories": [{"id": 1}],
    "annotations": [RESULT | {"image_id": 2}],
}
SHAPE = {"label": "dog", "shape_type": "rectangle", "points": [[10, 20], [50, 60]]}
LATE_SHAPES = json.dumps({"note": " " * 9000, "shapes": [SHAPE]})


@pytest.mark.parametrize(
    ("files", "given", "remedy"),
    [
        (VOC | {"pred/a.txt": "dog 0.5 10 20 40 40"}, [], ["--box-format", "xywh"]),
        (
            {"gt/t.csv": "image,class,x,y,w,h\na,dog,30,40,40,40"} | DEVKIT,
            [],
            ["--box-format", "cxcywh"],
        ),
        (
            VOC | {"pred/a.txt": "dog 95 10 20 50 60"},
            ["--box-format", "xyxy"],
            ["--pred-format", "text"],
        ),
        (
            VOC | {"pred/a.txt": "dog 10 20 50 60 95"},
            ["--box-format", "xyxy"],
            ["--pred-format", "text-score-last"],
        ),
        (
            {"gt/a.txt": "0 .3 .3 .3 .3", "pred/a.txt": "0 .3 .3 .3 .3 .3"},
            SIZED,
            ["--pred-format", "yolo"],
        ),
        (VOC | LABELS | DEVKIT, [], ["--gt-format", "voc"]),
        (
            {"gt/a.json": LATE_SHAPES, "gt/b.json": LATE_SHAPES.replace(json.dumps(SHAPE), "")}
            | DEVKIT,
            [],
            ["--gt-format", "labelme"],
        ),
        (
            {"gt/i.json": json.dumps(CLASHING), "pred": json.dumps([RESULT])},
            [],
            ["--pred-format", "yolo"],
        ),
        (VOC | SCORED, [], ["--pred-names", "dog,cat"]),
        (LABELS | DEVKIT, SIZED, NAMED),
        (LABELS | DEVKIT | {"a.names": "x\ny", "classes.txt": "y\nx"}, SIZED, NAMED),
        (LABELS | DEVKIT, NAMED, SIZED),
        (LABELS | SCORED, [], SIZED),
        (LABELS | SCORED | {"pred/b.txt": YOLO + " 0.1"}, ["--pred-format", "yolo"], SIZED),
        (
            VOC | {"pred/dog.txt": "a 1 10 20 50 60\nb 1 1 2 3 4", "set.txt": "a"},
            [],
            ["--image-set", "set.txt"],
        ),
    ],
)
def test_a_flag_that_is_named_settles_it(files, given, remedy, write, cli):
    write(files | {"photographs/.keep": ""})
    for name in "ab":
        Image.new("1", (100, 200)).save(f"photographs/{name}.png")
    assert remedy[0] in cli("detect", "gt", "pred", *given).err
    outcome = cli("detect", "gt", "pred", *given, *remedy, "--protocol", "coco", "--json", "-")
    assert outcome.json["summary"]["AP"] == pytest.approx(1)
    assert outcome.json["warnings"] == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.json.gz", gzip.compress(json.dumps([RESULT | {"score": "x"}]).encode()), "score is"),
        ("p.json.gz", gzip.compress(json.dumps([RESULT] * 50).encode())[:-20], "damaged gzip"),
        ("p.parquet", b"PAR1\x15\x04\x15\x10", "damaged or cut short"),
        ("p.json", json.dumps([{"label": [{"rectanglelabels": ["dog"]}]}]), "Label Studio.*COCO"),
    ],
)
def test_a_message_names_the_true_cause(name, content, message, write):
    write({name: content})
    with pytest.raises(InputError, match=message):
        evaluate_detections(CLASHING, name)
