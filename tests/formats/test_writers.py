"""One oriented box as each tool writes it, names with affixes, and files that are only named."""

import json
import pickle

import numpy as np
import pytest
import tifffile

import cveval
from cveval import InputError
from cveval.images.sizes import read_sizes

pytestmark = pytest.mark.filterwarnings("error")

# 100 by 20 about (100, 100), turned clockwise by the angle whose tangent is 3 / 4.
CORNERS = [66, 62, 146, 122, 134, 138, 54, 78]
TEXT = " ".join(map(str, CORNERS))
RADIANS = float(np.arctan2(3, 4))
FOUND = {"boxes": [[50, 90, 150, 110]], "scores": [0.9]}
RESULT = {"pred/Task1_ship.txt": f"a 0.9 {TEXT}"}


def tags(names, values):
    return "".join(f"<{n}>{v}</{n}>" for n, v in zip(names.split(), values, strict=True))


UPRIGHT = f"<bndbox>{tags('xmin ymin xmax ymax', [50, 90, 150, 110])}</bndbox>"
VOC = {
    "roLabelImg": f"<robndbox>{tags('cx cy w h angle', [100, 100, 100, 20, RADIANS])}</robndbox>",
    "CVAT": f"{UPRIGHT}<attributes><attribute>"
    f"{tags('name value', ['rotation', np.degrees(RADIANS)])}</attribute></attributes>",
    "both": f"{UPRIGHT}<robndbox>{tags('x0 y0 x1 y1 x2 y2 x3 y3', CORNERS)}</robndbox>",
    "polygon": f"<polygon>{tags('x1 y1 x2 y2 x3 y3 x4 y4', CORNERS)}</polygon>",
    "in bndbox": f"<bndbox>{tags('x0 y0 x1 y1 x2 y2 x3 y3', CORNERS)}</bndbox>",
}


def exact_map(**options):
    options |= {"iou_type": "obb", "protocol": "dota", "iou_thresholds": 0.999}
    return cveval.evaluate_detections("gt", "pred", **options).summary["mAP"]


@pytest.mark.parametrize("writer", VOC)
def test_oriented_boxes_in_voc_xml(write, writer):
    page = f"<annotation><object><name>ship</name>{VOC[writer]}</object></annotation>"
    write({"gt/a.xml": page, **RESULT})
    assert exact_map() == pytest.approx(1)
    with pytest.warns(cveval.InputWarning, match="1 boxes are rotated"):
        cveval.evaluate_detections("gt", [{"image_id": "a", "labels": ["ship"], **FOUND}])


def test_an_angle_in_degrees_is_refused(write):
    box = VOC["roLabelImg"].replace(str(RADIANS), "36.87")
    write(
        {"gt/a.xml": f"<annotation><object><name>ship</name>{box}</object></annotation>", **RESULT}
    )
    with pytest.raises(InputError, match="clockwise radians"):
        exact_map()


@pytest.mark.parametrize(
    ("gt", "pred", "options"),
    [
        (f"{TEXT} ship 0", f"{TEXT} ship 0.9", {}),
        (f"{TEXT} ship", f"{TEXT} 0.9 ship", {}),
        (f"{TEXT} ship 0", f"1 {TEXT} 0.9", {"pred_names": ["car", "ship"]}),
        (f"{TEXT} 1 0", f"{TEXT} 1 0.9", {}),
        (f"gsd:0.5\n{TEXT} 1", f"1 {TEXT} 0.9", {"pred_format": "yolo"}),
        (f"{TEXT} 1 0", f"{TEXT} ship 0.9", {"class_names": {1: "ship"}}),
    ],
)
def test_a_file_of_corners_for_each_image(write, gt, pred, options):
    write({"gt/a.txt": gt, "pred/a.txt": pred})
    assert exact_map(**options) == pytest.approx(1)


@pytest.mark.parametrize(
    ("gt", "pred", "message"),
    [
        (f"{TEXT} ship 0", f"{TEXT} ship 0", "not every object has a score"),
        (f"{TEXT} ship 0\n{TEXT} 0", f"{TEXT} ship 0.9", "one number after its corners"),
        (f"{TEXT} 1", f"{TEXT} 1 0.9", r"--gt-format\) to yolo \(before\) or dota"),
    ],
)
def test_corners_that_are_refused(write, gt, pred, message):
    write({"gt/a.txt": gt, "pred/a.txt": pred})
    with pytest.raises(InputError, match=message):
        exact_map()


def test_names_with_a_prefix_and_a_suffix(write):
    gt = {f"gt/gt_img_{at}.txt": f"{TEXT} ship 0" for at in (1, 2)}
    write(gt | {f"pred/res_img_{at}.txt": f"{TEXT} ship 0.9" for at in (1, 2)})
    assert exact_map() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("results.pkl", pickle.dumps([1]), "a pickle"),
        ("a.odgt", '{"ID": "a", "gtboxes": []}\n' * 2, "CrowdHuman"),
        ("a.json", '[{"name": "a", "labels": [{"box2d": {}}]}]', "BDD100K"),
        ("a.json", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.xml", "<HRSC_Image></HRSC_Image>", "HRSC2016"),
    ],
)
def test_a_file_that_is_not_read_is_named(write, name, content, kind):
    write({name: content, "gt.txt": "1,1,5,5,20,40"})
    with pytest.raises(InputError, match=f"this is .*{kind}"):
        cveval.evaluate_detections(name, [])
    with pytest.raises(InputError, match=f"this is .*{kind}"):
        cveval.evaluate_tracking("gt.txt", name)


@pytest.mark.parametrize(
    ("shape", "kind", "options", "size"),
    [
        ((8, 10, 6), "uint16", {"planarconfig": "contig"}, [10, 8]),
        ((6, 8, 10), "float64", {"planarconfig": "separate", "bigtiff": True}, [10, 8]),
        ((8, 10), "int16", {"extratags": [(274, "H", 1, 6)]}, [8, 10]),
    ],
)
def test_the_size_of_any_tiff(tmp_path, shape, kind, options, size):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, kind), photometric="minisblack", **options)
    assert read_sizes([str(tmp_path / "a.tif")]).tolist() == [size]


def test_the_half_of_a_sequence_and_classes_with_spaces(write):
    def rows(frames, left):
        return "".join(f"{n} a{n % 2} {left} 5 20 40 1 traffic light 1\n" for n in frames)

    write({"train/yard/gt/gt.txt": rows(range(1, 7), 5), "pred/yard.txt": rows((1, 2, 3), 90)})
    write({"train/yard/gt/gt_val_half.txt": rows((1, 2, 3), 90)})
    assert cveval.evaluate_tracking("train", "pred", gt_file="gt_val_half.txt").summary["HOTA"] == 1
    assert cveval.evaluate_tracking("train/yard/gt/gt_val_half.txt", "pred").summary["HOTA"] == 1


def test_a_rotation_that_is_text(write):
    own = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [50, 90, 100, 20]}
    own["attributes"] = {"rotation": str(np.degrees(RADIANS))}
    gt = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "ship"}]}
    write({"gt": json.dumps(gt | {"annotations": [own]}), **RESULT})
    assert exact_map() == pytest.approx(1)


def test_a_row_of_tracks_that_starts_with_an_error_is_no_comment(write):
    write({"gt.txt": "# note\n1,1,5,5,20,40\n2,1,5,5,20,40\n#REF!,1,5,5,20,40"})
    with pytest.raises(InputError, match="line 4, column 1: '#REF!'"):
        cveval.evaluate_tracking("gt.txt", "gt.txt")
