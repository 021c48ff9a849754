"""Names settle a join, and no class is shifted in silence."""

import gzip
import json
import unicodedata

import pytest

from cveval import InputError, InputWarning, evaluate_detections

NAMES = ["crate", "pallet", "drum"]


def dataset(names=NAMES, first=None, files=("a.png", "b.png", "c.png", "d.png")):
    """Each image has one object of each class. The ids start at 1, unless there is a `first`."""
    classes = [{"id": at, "name": name, "supercategory": first} for at, name in enumerate(names, 1)]
    return {
        "images": [
            {"id": at, "file_name": name, "width": 400, "height": 100}
            for at, name in enumerate(files, 1)
        ],
        "categories": classes + [{"id": 0, "name": first, "supercategory": "none"}] * bool(first),
        "annotations": [
            {"image_id": at, "category_id": k, "bbox": [100 * k, 10 * at, 40, 40], "score": 0.9}
            for at in range(1, len(files) + 1)
            for k in range(1, len(names) + 1)
        ],
    }


def as_yolo(gt, shift, score=" 0.9", folder="pred"):
    files = {f"{folder}/{image['file_name'][:-4]}.txt": "" for image in gt["images"]}
    for row in gt["annotations"]:
        x, y = (row["bbox"][0] + 20) / 400, (row["bbox"][1] + 20) / 100
        line = f"{row['category_id'] + shift} {x} {y} 0.1 0.4{score}\n"
        files[list(files)[row["image_id"] - 1]] += line
    return files


def ap(*sides, **options):
    return evaluate_detections(*sides, **options).summary["AP"]


@pytest.fixture(params=["list", "file", "lines"])
def given(request, write):
    """Results by the general route and by the scanner's two."""

    def as_given(rows):
        text = json.dumps(rows) if request.param == "file" else "\n".join(map(json.dumps, rows))
        write({"pred.json": text})
        return rows if request.param == "list" else "pred.json"

    return as_given


@pytest.mark.parametrize("files", [("0003.png", "0001.png", "2.png"), ("007.png", "7.png")])
def test_file_names_beat_the_ids_that_ultralytics_makes_of_stems(files, given):
    gt = dataset(files=files)
    named = [(row, files[row["image_id"] - 1]) for row in gt["annotations"]]
    rows = [row | {"image_id": int(name[:-4]), "file_name": name} for row, name in named]
    assert ap(gt, given(rows)) == pytest.approx(1)


def test_a_file_name_without_its_folder_agrees_with_its_id(given):
    gt = dataset(files=("day/1.png", "night/1.png"))
    rows = [row | {"file_name": "1.png"} for row in gt["annotations"]]
    assert ap(gt, given(rows)) == pytest.approx(1)


def test_category_names_beat_the_models_ids(given):
    gt = dataset(names=['5" crate', "palé", "drum"], files=["a.png", "b.png"])
    rows = [
        row | {"category_id": k - 1, "category_name": gt["categories"][k - 1]["name"]}
        for row in gt["annotations"]
        for k in [row["category_id"]]
    ]
    with pytest.warns(InputWarning, match="joined by name"):
        assert ap(gt, given(rows)) == pytest.approx(1)


@pytest.mark.parametrize("first", ["depot", "__background__"])
def test_an_empty_class_0_shifts_nothing_in_silence(first, write):
    gt = dataset(first=first)
    write(as_yolo(gt, -1) | as_yolo(gt, 0, folder="with_parent"))
    with pytest.raises(InputError, match=f"class 0, '{first}', has no objects.*--pred-names"):
        ap(gt, "pred")
    assert ap(gt, "pred", pred_names=NAMES) == ap(gt, "with_parent") == pytest.approx(1)
    results = [row | {"category_id": row["category_id"] - 1} for row in gt["annotations"]]
    with pytest.warns(InputWarning, match="one below"):
        assert ap(gt, results) == 0
    assert ap(gt, results, pred_names=NAMES) == ap(gt, gt["annotations"]) == pytest.approx(1)


def test_a_background_that_the_labels_do_not_count(write):
    write(as_yolo(dataset(), -1, "", "gt") | as_yolo(dataset(), -1))
    write({"gt.json": json.dumps(dataset())})
    with pytest.warns(InputWarning, match="objects of the class 'background'"):
        ap("gt", "pred", class_names=["background", *NAMES], images="gt.json")


def test_the_order_is_checked_when_names_are_given(write):
    gt, turned = dataset(), NAMES[1:] + NAMES[:1]
    write(as_yolo(gt, -1) | as_yolo(gt, -1, "", "gt") | {"gt.json": json.dumps(gt)})
    with pytest.warns(InputWarning, match="different orders.*--pred-names"):
        ap(gt, "pred", pred_names=turned)
    with pytest.warns(InputWarning, match="joined by name|different orders") as caught:
        ap("gt", gt, class_names=turned, images="gt.json")
    assert "--class-names" in str(caught[0].message)


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_unicode_forms_of_a_name_are_one_name(forms, write):
    ours, theirs = (
        [unicodedata.normalize(form, name) for name in ("É", "é", "café", "été.png")]
        for form in forms
    )
    gt = dataset(names=ours[:3], files=ours[3:])
    rows = [f"{theirs[3]},{theirs[k - 1]},{100 * k},10,40,40,0.9" for k in (1, 2, 3)]
    write({"pred.csv": "\n".join(["image,class,left,top,width,height,score", *rows])})
    write(as_yolo(dataset(files=theirs[3:]), -1))
    assert ap(gt, "pred.csv") == ap(gt, "pred", pred_names=theirs[:3]) == pytest.approx(1)
    assert ap(gt, "pred.csv", classes=theirs[2:3]) == pytest.approx(1)
    assert ap(gt, dataset(names=theirs[:3], files=theirs[3:])) == pytest.approx(1)


CORNERS = "xmin,ymin,xmax,ymax"
GT = f"image,class,{CORNERS}\na.jpg,dog,10,20,50,60"
PRED = f"image,class,{CORNERS},score\na.jpg,dog,10,20,50,60,0.9"


@pytest.mark.parametrize(
    ("gt", "pred"),
    [
        (GT, f"image,{CORNERS},score\na.jpg,10,20,50,60,0.9"),
        (f"image,{CORNERS}\na.jpg,10,20,50,60\nb.jpg,,,,", PRED),
        (GT, f"image,class,name,{CORNERS},score\na.jpg,16,dog,10,20,50,60,0.9"),
        (f"image,class,name,{CORNERS}\na.jpg,16,dog,10,20,50,60", PRED),
        (GT.replace("dog", "16"), f"image,class,name,{CORNERS},conf\na.jpg,16,dog,10,20,50,60,1"),
        ("b.jpg,,,,,\nimages/a.jpg,10,20,50,60,dog", PRED),
        ("Export,,,,,\nb.jpg,,,,,\na.jpg,10,20,50,60,dog", PRED),
        (GT, "a.jpg,10,20,50,60,dog,0.9"),
        (GT, "a.jpg,10,20,50,60,0.9,dog"),
    ],
)
@pytest.mark.parametrize("ending", [".csv", ".csv.gz"])
def test_tables_of_boxes(gt, pred, ending, write):
    pack = gzip.compress if ending.endswith("gz") else bytes
    write({"gt" + ending: pack(gt.encode()), "pred" + ending: pack(pred.encode())})
    assert ap("gt" + ending, "pred" + ending) == pytest.approx(1)


@pytest.mark.parametrize(
    ("gt", "pred", "message"),
    [
        (GT.replace("class", "species"), PRED, "must name the class"),
        (GT + "\na.jpg,cat,1,2,3,4", f"image,{CORNERS},score\na.jpg,1,2,3,4,1", "of 2 classes"),
    ],
)
def test_classes_are_not_pooled_in_silence(gt, pred, message, write):
    write({"gt.csv": gt, "pred.csv": pred})
    with pytest.raises(InputError, match=message):
        ap("gt.csv", "pred.csv")
