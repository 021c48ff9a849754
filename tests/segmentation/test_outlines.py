"""Polygons as the ground truth of label images."""

import json

import numpy as np
import pytest
from PIL import Image

from cveval import InputError, InputWarning, evaluate_masks

WIDTH, HEIGHT = 40, 20
# The small dog comes first in its file, and lies inside the cat.
OBJECTS = [("dog", 4, 4, 8, 8), ("cat", 2, 2, 20, 16), ("dog", 25, 5, 35, 15)]
NAMES = ["cat", "dog"]


def corners(x0, y0, x1, y1):
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def painted(cat=1, dog=2):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    labels[2:16, 2:20], labels[4:8, 4:8], labels[5:15, 25:35] = cat, dog, dog
    return labels


def predicted(folder, labels):
    (folder / "pred").mkdir(exist_ok=True)
    Image.fromarray(labels).save(folder / "pred/a.png")
    Image.fromarray(labels * 0).save(folder / "pred/b.png")
    return folder / "pred"


def coco(folder, ids=(1, 2), extra=()):
    images = [
        {"id": n, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT}
        for n, name in enumerate("ab")
    ]
    rows = [
        {"id": n, "image_id": 0, "category_id": ids[NAMES.index(name)], "iscrowd": 0}
        | {"segmentation": [np.ravel(corners(*box)).tolist()]}
        for n, (name, *box) in enumerate(OBJECTS, 1)
    ]
    categories = [*extra, *({"id": n, "name": name} for n, name in zip(ids, NAMES, strict=True))]
    document = {"images": images, "annotations": rows, "categories": categories}
    (folder / "gt.json").write_text(json.dumps(document))
    return folder / "gt.json"


def yolo(folder):
    (folder / "labels").mkdir()
    rows = [
        [NAMES.index(name), *(np.divide(corners(*box), (WIDTH, HEIGHT)).ravel().tolist())]
        for name, *box in OBJECTS
    ]
    (folder / "labels/a.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    (folder / "labels/b.txt").write_text("")
    return folder / "labels"


def yolo_dataset(folder):
    yolo(folder)
    (folder / "images").mkdir()
    for name in "ab":
        Image.new("RGB", (WIDTH, HEIGHT)).save(folder / f"images/{name}.jpg")
    (folder / "data.yaml").write_text("val: images\nnames: [cat, dog]\n")
    return folder / "data.yaml"


def cvat(folder):
    shapes = "".join(
        f'<polygon label="{name}" points="{";".join(f"{x},{y}" for x, y in corners(*box))}"/>'
        for name, *box in OBJECTS
    )
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    (folder / "gt.xml").write_text(
        f"<annotations><version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
        f'<image id="0" name="a.jpg" {size}>{shapes}</image><image id="1" name="b.jpg" {size}/>'
        "</annotations>"
    )
    return folder / "gt.xml"


def labelme(folder):
    (folder / "gt").mkdir()
    for image, objects in (("a", OBJECTS), ("b", [])):
        shapes = [
            {"label": name, "points": corners(*box), "shape_type": "polygon"}
            for name, *box in objects
        ]
        document = {"version": "5.4.1", "shapes": shapes, "imagePath": f"{image}.png"}
        document |= {"imageHeight": HEIGHT, "imageWidth": WIDTH}
        (folder / f"gt/{image}.json").write_text(json.dumps(document))
        Image.new("RGB", (WIDTH, HEIGHT)).save(folder / f"gt/{image}.png")
    return folder / "gt"


@pytest.mark.parametrize("write", [coco, yolo, yolo_dataset, cvat, labelme])
def test_each_format_paints_the_same_labels(tmp_path, write):
    gt, pred = write(tmp_path), predicted(tmp_path, painted())
    result = evaluate_masks(gt, pred)
    assert result.summary["mIoU"] == 1 and list(result.per_image) == ["a", "b"]
    assert list(result.per_class)[1:] == (["1", "2"] if write is yolo else NAMES)
    objects = painted()
    objects[:, 22:] *= 4
    found = evaluate_masks(gt, predicted(tmp_path, objects), instances=True)
    assert found.per_threshold[0.5]["TP"] == 3 and found.summary["AJI"] == 1


@pytest.mark.parametrize(
    ("ids", "extra", "labels"),
    [((3, 90), (), (3, 90)), ((0, 1), (), (1, 2)), ((1, 2), [{"id": 0, "name": "pets"}], (1, 2))],
)
def test_the_label_of_a_category(tmp_path, ids, extra, labels):
    result = evaluate_masks(coco(tmp_path, ids, extra), predicted(tmp_path, painted(*labels)))
    assert result.summary["mIoU"] == 1 and list(result.per_class) == ["background", *NAMES]


def test_class_names_settle_the_labels(tmp_path):
    gt, pred = coco(tmp_path), predicted(tmp_path, painted(2, 1))
    assert evaluate_masks(gt, pred, class_names=["none", "Dog", "cat"]).summary["mIoU"] == 1
    with pytest.raises(InputError, match="'dog', which the class names lack"):
        evaluate_masks(gt, pred, class_names=["none", "wolf", "cat"])


def test_a_threshold_makes_all_objects_foreground(tmp_path):
    gt, pred = coco(tmp_path), predicted(tmp_path, painted(200, 180))
    assert evaluate_masks(gt, pred, threshold=127).summary["mIoU"] == 1
    assert evaluate_masks(gt, pred, soft=True).summary["auroc"] == 1


def test_missing_predictions(tmp_path):
    gt, pred = coco(tmp_path), predicted(tmp_path, painted())
    (pred / "a.png").unlink()
    with pytest.raises(InputError, match="no prediction for 1 of 2"):
        evaluate_masks(gt, pred)
    with pytest.warns(InputWarning, match="scored as empty"):
        assert evaluate_masks(gt, pred, missing="empty").per_class["cat"]["IoU"] == 0
    assert list(evaluate_masks(gt, pred, image_set=["b"]).per_image) == ["b"]
    with pytest.raises(InputError, match="cveval detect"):
        evaluate_masks(gt, gt)


def test_real_polygons_equal_pycocotools(shared_data, tmp_path):
    from pycocotools.coco import COCO

    path = shared_data / "coco-val2014-100/gt.json"
    official = COCO(path)
    images = list(official.imgs.values())[:15]
    for image in images:
        labels = np.zeros((image["height"], image["width"]), np.uint8)
        for one in sorted(official.imgToAnns[image["id"]], key=lambda one: -one["area"]):
            labels[official.annToMask(one) > 0] = one["category_id"]
        Image.fromarray(labels).save(tmp_path / image["file_name"].replace(".jpg", ".png"))
    result = evaluate_masks(path, tmp_path, image_set=[image["file_name"] for image in images])
    assert result.summary["mIoU"] == 1 and result.per_class["person"]["gt_pixels"] > 0
