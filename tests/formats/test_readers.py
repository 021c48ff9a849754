"""Each reader on tiny files whose right reading is known."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from cveval import InputError, InputWarning, evaluate_detections
from cveval.formats.common.text_rows import scan_files
from cveval.formats.read import Reading, read_gt, read_pred
from cveval.formats.voc_scan import scan_pages

OBJECT = (
    "<object><name>dog</name>"
    "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>60</ymax></bndbox></object>"
)
XML = f"<annotation><size><width>100</width><height>200</height></size>{OBJECT}</annotation>"


def read_objects(path, **options):
    return read_gt(path, Reading.from_options(**options)[0])


def cvat(shapes):
    return (
        f'<annotations><image name="a.jpg" width="100" height="200">{shapes}</image></annotations>'
    )


def labelme(*shapes):
    return json.dumps({"shapes": shapes, "imageWidth": 100, "imageHeight": 200})


def test_usual_files_stay_on_the_fast_routes():
    declared = '<?xml version="1.0" encoding="utf-8"?>\r\n' + XML.replace("><", ">\r\n\t<")
    assert None not in scan_pages(["a", "b"], [XML.encode(), declared.encode()])
    rows = scan_files(["a", "b"], [b"dog 0.5 -1 2e1\t3 4 \r\n\r\n", b"0 1 2 3 4"])
    assert rows.numbers.tolist() == [0.5, -1, 20, 3, 4, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("declared", "encoding", "name"),
    [
        ("GB2312", "gbk", "狗"),
        ("Shift_JIS", "cp932", "犬"),
        ("ISO-8859-2", "iso8859-2", "pies żółty"),
        ("GB2312", "gbk", "鳥"),
        ("utf-8", "cp1252", "chèvre"),
        ("ks_c_5601-1987", "cp949", "개"),
        ("latin_1", "latin-1", "chèvre"),
        ("GBK", "utf-8", "狗"),
        ("UTF-16", "utf-8", "chèvre"),
    ],
)
def test_declared_encodings(declared, encoding, name, write):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + XML.replace("dog", name)
    write({"gt/a.xml": text.encode(encoding)})
    assert read_objects("gt").classes.names == [name]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("body", [XML, cvat("")])
@pytest.mark.parametrize(
    "doctype",
    ['[<!ENTITY a "x"><!ENTITY b "&a;&a;">]', '[<!ENTITY b SYSTEM "b.txt">]', 'SYSTEM "a.dtd"'],
)
def test_entities_are_refused(doctype, body, encoding, write):
    write({"a.xml": f"<!DOCTYPE annotation {doctype}>{body}".encode(encoding), "b.txt": "dog"})
    with pytest.raises(InputError, match=r"a\.xml: it declares XML entities"):
        read_objects("a.xml")


@pytest.mark.parametrize(
    ("shape", "corners"),
    [
        ('<box label="k" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/>', [20, 10, 40, 50]),
        ('<polygon label="k" points="10,20;50,25;30,60"/>', [10, 20, 50, 60]),
        ('<ellipse label="k" cx="30" cy="40" rx="20" ry="10"/>', [10, 30, 50, 50]),
        ('<mask label="k" rle="0, 6" left="1" top="2" width="3" height="2"/>', [1, 2, 4, 4]),
    ],
)
def test_cvat_shapes(shape, corners, write):
    write({"a.xml": cvat(shape + '<tag label="k"/><points label="k" points="1,2"/>')})
    gt = read_objects("a.xml")
    assert np.allclose(gt.corners, [corners])
    assert "1 shapes enclose no area (points)" in gt.warnings[0]


def test_labelme_shapes(write):
    triangle = {"label": "k", "points": [[1, 2], [9, 2], [5, 8]], "group_id": 0}
    shapes = [
        {"label": "k", "points": [[50, 60], [10, 20]], "shape_type": "rectangle"},
        {"label": "k", "points": [[30, 40], [33, 44]], "shape_type": "circle", "difficult": True},
        triangle,
        triangle | {"points": [[21, 2], [29, 2], [25, 18]]},
    ]
    write({"a.json": labelme(*shapes)})
    gt = read_objects("a.json")
    assert gt.corners.tolist() == [[10, 20, 50, 60], [25, 35, 35, 45], [1, 2, 29, 18]]
    assert gt.flagged.tolist() == [False, True, False]


@pytest.mark.parametrize("gt", ["labels", "a.xml", "a.json"])
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_polygons_score_as_in_coco(gt, iou_type, write):
    found = [10, 25, 75, 25, 50, 125]
    write(
        {
            "labels/a.txt": "0 0.1 0.125 0.75 0.125 0.25 0.75",
            "a.xml": cvat('<polygon label="k" points="10,25;75,25;25,150"/>'),
            "a.json": labelme({"label": "k", "points": [[10, 25], [75, 25], [25, 150]]}),
            "pred/a.txt": "0 0.1 0.125 0.75 0.125 0.5 0.625 0.9",
        }
    )
    Image.new("1", (100, 200)).save("a.png")
    ids = {"image_id": 1, "category_id": 1}
    coco = {
        "images": [{"id": 1, "width": 100, "height": 200}],
        "categories": [{"id": 1}],
        "annotations": [ids | {"segmentation": [[10, 25, 75, 25, 25, 150]]}],
    }
    results = [ids | {"segmentation": [found], "score": 0.9}]
    if iou_type == "bbox":
        coco["annotations"][0]["bbox"], results[0]["bbox"] = [10, 25, 65, 125], [10, 25, 65, 100]
    wanted = evaluate_detections(coco, results, iou_type=iou_type).summary
    ours = evaluate_detections(gt, "pred", iou_type=iou_type, images=".", class_names=["k"]).summary
    assert 0 < wanted["AP"] < 1
    assert (ours["AP"], ours["AP75"]) == (wanted["AP"], wanted["AP75"])


def test_yolo_poses(write):
    pose = "0 0.5 0.5 0.5 0.5 0.4 0.4 {} 0.6 0.6 {}"
    write({"gt/a.txt": pose.format(2, 1), "pred/a.txt": pose.format(0.9, 0.8) + " 0.7"})
    Image.new("1", (100, 200)).save("gt/a.png")
    assert read_objects("gt").keypoints.tolist() == [[[40, 80, 2], [60, 120, 1]]]
    for options in ({}, {"iou_type": "keypoints", "sigmas": [0.1, 0.1]}):
        assert evaluate_detections("gt", "pred", **options).summary["AP"] == pytest.approx(1)


def test_photographs_give_turned_sizes_and_background_images(write):
    write({"labels/a.txt": "0 0.5 0.5 0.5 0.5", "images/.keep": ""})
    exif = Image.Exif()
    exif[274] = 6
    Image.new("L", (40, 20)).save("images/a.JPG", exif=exif)
    Image.new("L", (30, 10)).save("images/b.png")
    gt = read_objects("labels")
    assert (gt.images.ids, gt.images.sizes.tolist()) == (["a", "b"], [[20, 40], [30, 10]])
    assert gt.corners.tolist() == [[5, 10, 15, 30]]


@pytest.mark.parametrize(
    "table",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,200,dog,10,20,50,60\nb.jpg,,,,,,,",
        "Image;Label;Left;Top;Width;Height\na.jpg;dog;10;20;40;40\nb.jpg;;;;;",
        "image,class,cx,cy,w,h,image_width,image_height\na,dog,.3,.2,.4,.2,100,200\nb,,,,,,,",
    ],
)
def test_csv_headers(table, write):
    write({"gt.csv": table})
    gt = read_objects("gt.csv")
    assert gt.images.ids == ["a", "b"]
    assert np.allclose(gt.corners, [[10, 20, 50, 60]])


def test_open_images_groups_are_crowds(write):
    rows = "".join(f"a,/m/0bt9lr,0,1,0,1,{value}\n" for value in (1, 0, -1))
    write({"gt.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n" + rows, "a.xml": XML})
    assert read_objects("gt.csv", images="a.xml").crowd.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("hot dog 2 0.5 10 20 50 60", {"box_format": "xyxy", "pred_format": "text"}),
        ("Hot_Dog_2 10 20 40 40 0.5", {"box_format": ["xyxy", "xywh"]}),
        ("0 50 30 40 40 40", {"box_format": "cxcywh", "pred_format": "text"}),
        ("0 0.3 0.2 0.4 0.2 0.5", {"pred_format": "yolo"}),
        ("0.000000000000000000e+00 0.3 0.2 0.4 0.2 0.5", {"pred_format": "yolo"}),
    ],
)
def test_flags_settle_a_layout(line, options, write):
    write({"gt/a b.xml": XML.replace("dog", "hot dog 2"), "pred/a b.txt": line})
    result = evaluate_detections(
        "gt", "pred", pred_names=["hot dog 2"], iou_thresholds=0.99, **options
    )
    assert result.summary["mAP"] == 1


@pytest.mark.parametrize("name", ["comp4_det_val_hot_dog", "hot_dog", "run3_hot_dog"])
def test_devkit_file_names(name, write):
    gt = {"gt/IMG 1.xml": XML.replace("dog", "hot_dog"), "gt/b.xml": XML}
    write(gt | {f"pred/{name}.txt": "IMG 1 0.5 10 20 50 60", "pred/dog.txt": "b 1 1 1 2 2"})
    assert evaluate_detections("gt", "pred").per_class["hot_dog"]["AP"] == 1


def test_a_devkit_image_set_may_hold_underscores(write):
    gt = {"gt/a.xml": XML.replace("dog", "hot_dog"), "gt/b.xml": XML}
    lines = {"hot_dog": "a 1 10 20 50 60", "dog": "b 1 10 20 50 60"}
    write(gt | {f"pred/comp4_det_val_small_{name}.txt": line for name, line in lines.items()})
    assert evaluate_detections("gt", "pred").summary["mAP"] == 1


def test_any_format_with_scores_serves_as_predictions(write):
    score = '<attribute name="score">0.5</attribute>'
    shape = {"label": "dog", "points": [[10, 20], [50, 60]], "shape_type": "rectangle"}
    files = {
        "voc/a.xml": XML.replace("</name>", "</name><score>0.5</score>"),
        "cvat.xml": cvat(f'<box label="dog" xtl="10" ytl="20" xbr="50" ybr="60">{score}</box>'),
        "labelme/a.json": labelme(shape | {"score": 0.5}),
    }
    write(files | {"gt/a.xml": XML})
    for name in files:
        pred = read_pred(name.split("/")[0], read_objects("gt"), Reading())
        assert (pred.score.tolist(), pred.corners.tolist()) == ([0.5], [[10, 20, 50, 60]])


GT, PRED = {"gt/a.xml": XML}, {"pred/comp4_det_test_dog.txt": "a 0.5 10 20 50 60"}
YOLO = "0 0.5 0.5 0.2 0.2"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (GT | {"pred/a.txt": "dog 0.5 10 20 30 40"}, {}, "--box-format"),
        (GT | {"pred/a.txt": "dog 95 10 20 30 40"}, {}, "score could be.*--pred-format"),
        (GT | {"pred/a.txt": "dog .5 .3 .3 .4 .4"}, {}, "score could be.*--pred-format"),
        (GT | {"pred/a.txt": YOLO + " 0.9"}, {}, "--pred-names"),
        (GT | {"pred/a.txt": "1" + YOLO + " 0.9"}, {"pred_names": ["dog"]}, "numbers 10"),
        (GT | {"pred/a.txt": YOLO}, {}, "line 1.*save_conf"),
        (GT | {"pred/a.txt": "\n\ndog 0.5 10 nan 30 40"}, {}, r"a\.txt, line 3"),
        (GT | {"pred/a.txt": "dog .5 1 2 3 4\n\ndog 1 2 3 4"}, {}, "line 3: it has 4 numbers"),
        (GT | {"pred/a.xml": XML}, {}, "not every object has a score"),
        (GT | {"pred/a.jpg": ""}, {}, "no annotation files"),
        (GT | {"pred/dog.txt": "b 0.5 1 2 3 4"}, {}, "does not list: 'b'"),
        (GT | PRED | {"pred/comp4_det_val_dog.txt": ""}, {}, "both hold the class"),
        (GT | PRED | {"gt/a.txt": YOLO}, {}, "several kinds.*--gt-format"),
        (GT | PRED, {"protocol": "lvis"}, "LVIS JSON"),
        (GT | PRED, {"iou_type": "segm"}, "no polygon"),
        (GT | PRED, {"iou_type": "keypoints"}, "no keypoints"),
        (GT | PRED, {"gt_format": "xml"}, "gt_format is 'xml'"),
        (GT | PRED, {"class_names": ["cat"]}, "classes 'dog'"),
        (PRED | {"gt/a.xml": XML[:-5]}, {}, r"a\.xml.*line 1"),
        (PRED | {"gt/a.xml": XML.replace("50", "5O")}, {}, "object 1: xmax is '5O'"),
        (PRED | {"gt/a.xml": "<annotations><track/></annotations>"}, {}, "CVAT for images"),
        (PRED | {"gt/a.txt": "dog 0.5 1 2 3 4"}, {}, "ground truth first"),
        (PRED | {"gt/a.txt": YOLO}, {}, "--images"),
        (PRED | {"gt/a.txt": YOLO, "i/a.psd": ""}, {"images": "i"}, "must be a folder of"),
        (PRED | {"gt/a.txt": YOLO, "i/a.dng": ""}, {"images": "i"}, "Pillow cannot open"),
        (PRED | {"gt/a.txt": YOLO, "a.xml": XML}, {"images": "a.xml"}, "--class-names"),
        (PRED | {"gt/a.txt": f"{YOLO}\n{YOLO}\n0 9 9 4 4"}, {}, "line 3.*fractions"),
        (PRED | {"gt/a.txt": YOLO, "gt/a.jpg": "x"}, {}, r"a\.jpg: the size"),
        (PRED | {"gt/a.txt": YOLO, "a.names": "x", "classes.txt": "y"}, {}, "different classes"),
        (PRED | {"gt/train/a.txt": YOLO, "gt/val/b.txt": YOLO}, {}, "splits"),
        (PRED | {"gt/t.csv": "image,class,x,y,w,h\na,dog,50,50,9,9"}, {}, "--box-format"),
        (PRED | {"gt/t.csv": "a.jpg,1,2,3,4,5"}, {}, "Add a header row"),
        (GT | {"pred/a.txt": "0 .5 .5 .2 .2 .2"}, {"pred_names": ["dog"]}, "first number or the"),
        (PRED | {"gt/a.txt": "dog 1,5 2 9 9\ndog 1 2 1.700 9"}, {}, "line 2: '1.700' has a point"),
        (PRED | {"gt/a.txt": "0 0 9,5 0 1.700 9 0 9 dog 0"}, {}, "line 1: '1.700' has a point"),
        (PRED | {"gt/a.txt": "dog 1 2 30 40\n" * 40}, {}, "two corners.*--box-format"),
    ],
)
def test_refusals_name_the_cause(files, options, message, write):
    write(files)
    with pytest.raises(InputError, match=message):
        evaluate_detections("gt", "pred", **options)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (GT | PRED | {"gt/b.xml": XML.replace("dog", "Dog.")}, {}, "different classes"),
        (GT | PRED | {"pred/comp4_det_test_cat.txt": "a 1 1 2 3 4"}, {}, r"1 predictions.*'cat'"),
        (
            {"gt/a.xml": XML.replace("dog", "x"), "pred/comp4_det_test_X.txt": "a 1 1 2 3 4"},
            {},
            "'X'",
        ),
        (GT | PRED, {"box_format": "xywh"}, "box_format has no effect"),
    ],
)
def test_doubts_are_warnings(files, options, message, write):
    write(files)
    with pytest.warns(InputWarning) as caught:
        evaluate_detections("gt", "pred", **options)
    assert re.search(message, str(caught[0].message))


def test_an_empty_folder_of_predictions_scores_zero(write, tmp_path):
    write(GT)
    (tmp_path / "pred").mkdir()
    with pytest.warns(InputWarning, match="no predictions"):
        assert evaluate_detections("gt", "pred").summary == {"mAP": 0}
