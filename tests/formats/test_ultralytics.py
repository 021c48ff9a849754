"""Data sets and output in the forms that Ultralytics accepts and writes."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cveval import DetectionEvaluator, InputError, InputWarning, evaluate_detections
from cveval.formats.common.class_numbers import COCO_IDS
from cveval.formats.read import Reading, read_gt, read_pred
from cveval.images.sizes import read_sizes

BOX = "0.5 0.5 0.4 0.4"
NAMES = "\nnames: [dog, cat, bird]"


def photograph(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("1", (200, 100)).save(path)


def ap(*sides, **options):
    return evaluate_detections(*sides, **options).summary["AP"]


@pytest.fixture
def dataset(write):
    """Two folders with one labelled image each. The first also has an image of background."""
    for name in ("val/a", "val/empty", "more/b"):
        photograph(f"ds/images/{name}.png")
    write({"ds/labels/val/a.txt": f"0 {BOX}", "ds/labels/more/b.txt": f"1 {BOX}"})
    write({"ds/data.yaml": "val: images/val\ntest: images/more" + NAMES})
    return write


VAL, BOTH = ["a", "empty"], ["more/b", "val/a"]


@pytest.mark.parametrize(
    ("path", "text", "lines", "images"),
    [
        ("cfg/my.yaml", "path: ds\nval: images/val", "", VAL),
        ("cfg/my.yaml", "path: ../ds\nval: images/val", "", VAL),
        ("ds/data.yaml", "validation: ../images/val", "", VAL),
        ("ds/data.yaml", "path: /content/gone\nval: images/val", "", VAL),
        ("ds/data.yaml", "val: C:\\Users\\me\\ds\\images\\val", "", VAL),
        ("ds/data.yaml", "val: [images/val, images/more, images/val]", "", [*BOTH, "val/empty"]),
        ("ds/data.yaml", "val: images", "", [*BOTH, "val/empty"]),
        ("ds/data.yaml", "val: .", "", [*BOTH, "val/empty"]),
        ("ds/data.yaml", "val: list.txt", "./images/val/a.png\n./images/more/b.png", BOTH),
        ("ds/data.yaml", "val: list.txt", "ds/images/val/a.png", ["a"]),
        ("ds/data.yaml", "val: /gone/list.txt", "D:\\ds\\images\\val\\a.jpg", ["a"]),
        ("ds/data.yaml", "val: [list.txt, images/more]", "data/images/val/a.png", BOTH),
    ],
)
def test_a_split_is_found(path, text, lines, images, dataset):
    dataset({path: text + NAMES, "ds/list.txt": lines})
    if not lines:
        Path("ds/list.txt").unlink()
    gt = read_gt(path, Reading())
    assert gt.images.ids == images
    assert gt.corners.tolist() == [[60, 30, 140, 70]] * (1 + ("more/b" in images))
    assert not gt.warnings
    assert list(Path(gt.image_folder).rglob("a.png"))


@pytest.mark.parametrize(("gone", "other"), [("/gone/valid", "more"), ("site3", "train")])
def test_other_images_are_never_taken_for_a_split_that_is_gone(gone, other, dataset):
    photograph(f"ds/images/{other}/b.png")
    dataset({"ds/data.yaml": f"val: {gone}/images" + NAMES})
    with pytest.raises(InputError, match="/images' is not in"):
        read_gt("ds", Reading())


def test_the_split_is_chosen(dataset, cli):
    dataset({"pred/b.txt": f"1 {BOX} 0.9"})
    outcome = cli("detect", "ds", "pred", "--split", "test", "--json", "-")
    assert outcome.json["summary"]["AP"] == pytest.approx(1)
    assert read_gt("ds", Reading(split="test")).images.ids == ["b"]
    with pytest.raises(InputError, match=r"no split 'train'\. Choose val or test"):
        read_gt("ds", Reading(split="train"))
    with pytest.raises(InputError, match="Check the path"):
        read_gt("absent.yaml", Reading(split="test"))
    for gt in ("ds/labels/val", {}):
        with pytest.raises(InputError, match=r"splits of a data\.yaml"):
            read_gt(gt, Reading(split="test"))


def test_labels_without_an_image_are_left_out(dataset):
    dataset({"ds/labels/val/gone.txt": f"0 {BOX}", "ds/labels/val/classes.txt": "dog\ncat\nbird"})
    gt = read_gt("ds", Reading())
    assert (gt.images.ids, len(gt)) == (VAL, 1)
    assert "1 labels or list entries have no image" in gt.warnings[0]


@pytest.mark.parametrize("gt", ["ds", "ds/labels/val"])
def test_nc_alone_counts_the_classes(gt, dataset):
    dataset({"ds/data.yaml": "val: images/val\nnc: 3"})
    assert read_gt(gt, Reading()).classes.ids == [0, 1, 2]


@pytest.mark.parametrize("key", ["val", "path", "kpt_shape", "nc", "names", "kpt_oks_sigmas"])
def test_nested_anchors_are_refused_unexpanded(key, dataset):
    lines = ["a0: &a0 [x, x]", *(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]" for i in range(1, 50))]
    fields = {"val": "images/val", "kpt_shape": "[2, 3]", key: "*a49"}
    dataset({"ds/data.yaml": "\n".join(lines + [f"{k}: {v}" for k, v in fields.items()])})
    with pytest.raises(InputError, match=r"data\.yaml"):
        read_gt("ds", Reading())


def test_sigmas_come_from_the_description(dataset):
    text = "val: images/val\nkpt_shape: [2, 2]\nkpt_oks_sigmas: [0.05, 0.1]" + NAMES
    dataset({"ds/data.yaml": text, "ds/labels/val/a.txt": f"0 {BOX} 0.4 0.4 -0.001 0.6"})
    dataset({"pred/a.txt": f"0 {BOX} 0.4 0.4 0.9 0.9 0.1 0.8 0.7"})
    result = evaluate_detections("ds", "pred", iou_type="keypoints")
    assert result.settings["sigmas"] == [0.05, 0.1]
    assert result.summary["AP"] == pytest.approx(1)
    given = evaluate_detections("ds", "pred", iou_type="keypoints", sigmas=[0.02, 0.02])
    assert given.settings["sigmas"] == [0.02, 0.02]


def test_folders_are_flattened_into_the_names_of_results(write):
    for label, folder in enumerate(["day", "night"]):
        photograph(f"ds/images/val/{folder}/im0.png")
        write({f"ds/labels/val/{folder}/im0.txt": f"{label} {BOX}"})
        write({f"pred/{folder}_im0.txt": f"{label} {BOX} 0.9"})
    write({"ds/data.yaml": "val: images/val" + NAMES})
    assert ap("ds", "pred") == ap("ds/labels", "pred") == pytest.approx(1)


def test_an_image_named_like_dotas_results_is_an_image(write):
    photograph("gt/task1_a.png")
    write({"gt/task1_a.txt": f"0 {BOX}", "pred/task1_a.txt": f"0 {BOX} 0.9"})
    assert ap("gt", "pred") == pytest.approx(1)


def test_repeated_lines_count_once(dataset):
    dataset({"ds/labels/val/a.txt": f"0 {BOX}\n1 {BOX}\n0 0.50 0.5 0.4 0.4"})
    dataset({"pred/a.txt": f"0 {BOX} 0.9\n1 {BOX} 0.9"})
    with pytest.warns(InputWarning, match=r"1 lines repeat.*a\.txt, line 3"):
        assert ap("ds", "pred") == pytest.approx(1)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize(("orientation", "size"), [(1, [40, 20]), (3, [40, 20]), (6, [20, 40])])
def test_rotation_in_every_format(extension, orientation, size, tmp_path):
    exif, path = Image.Exif(), str(tmp_path / f"a.{extension}")
    exif[274] = orientation
    Image.new("RGB", (40, 20)).save(path, exif=exif)
    assert read_sizes([path]).tolist() == [size]


POLYGON = "0.3 0.3 0.7 0.3 0.7 0.7 0.3 0.7 0.3 0.5"
POINTS = " 0.35 0.35 0.97"


@pytest.mark.parametrize(
    ("line", "score"),
    [
        (f"0 {BOX} 0.9 7", 0.9),
        (f"0 {BOX} 0.9 1\n1 {BOX} 0.9", 0.9),
        (f"0 {POLYGON} 0.9 12", 0.9),
        (f"0 {BOX} 87.5", 87.5),
        (f"0 {BOX} 87\n1 {BOX} 87", 87),
        (f"0 {BOX}{POINTS * 17} 0.9", 0.9),
        (f"0 {BOX}{POINTS * 17} 0.9 3", 0.9),
        (f"0 {BOX}{POINTS * 4} 0.9", 0.9),
        (f"0 {BOX}{' 0.1 0.95' * 3} 0.9", 0.9),
        (f"0 {POLYGON} 0.9\n0 0.01\n0 0.5 0.5 0.01", 0.9),
    ],
)
def test_what_save_txt_writes_after_the_box(line, score, dataset):
    dataset({"pred/a.txt": line})
    pred = read_pred("pred", read_gt("ds", Reading()), Reading())
    assert np.allclose(pred.corners[0], [60, 30, 140, 70])
    assert (pred.score[0], pred.warnings) == (score, [])


def test_poses_with_track_ids(dataset):
    dataset({"ds/labels/val/a.txt": f"0 {BOX} 0.35 0.35 2 0.35 0.35 2"})
    dataset({"pred/a.txt": f"0 {BOX}{POINTS * 2} 0.8 4"})
    pred = read_pred("pred", read_gt("ds", Reading()), Reading())
    assert (pred.score.tolist(), pred.keypoints.shape) == ([0.8], (1, 2, 3))


def test_an_empty_mask_is_a_false_positive(dataset):
    dataset({"ds/labels/val/a.txt": f"0 {POLYGON}", "pred/a.txt": f"0 0.95\n0 {POLYGON} 0.9"})
    assert ap("ds", "pred", iou_type="segm") == pytest.approx(0.5)


@pytest.mark.parametrize(
    "lines", [f"0 {BOX} 0.9\n0 0.5", f"0 {POLYGON}", "0 .1 .2 .2 .1 .9 .8 .8 .9"]
)
def test_lines_that_lack_numbers_are_refused(lines, dataset):
    dataset({"pred/a.txt": lines})
    with pytest.raises(InputError, match=r"a\.txt, line"):
        ap("ds", "pred")


@pytest.mark.parametrize(
    ("label", "line", "message"),
    [
        ("0 0.1 0.2 0.2 0.1 0.9 0.8 0.8 0.9", f"0 {BOX} 0.9", "rotated boxes.*--iou-type"),
        (f"0 {BOX}", f"0 {BOX} 1\n1 {BOX} 2", "track ids"),
        ("\n".join(f"0 {BOX} .4 .4 .6 .6 .5 .5{at}" for at in range(5)), f"0 {BOX} 1", "kpt_shape"),
    ],
)
def test_lines_that_may_be_something_else(label, line, message, dataset):
    dataset({"ds/labels/val/a.txt": label, "pred/a.txt": line})
    with pytest.warns(InputWarning, match=message):
        ap("ds", "pred", pred_format="yolo")


@pytest.mark.parametrize(
    ("label", "line", "message"),
    [
        (f"0 {BOX}", f"0 {BOX}{POINTS * 17}", "save_conf"),
        (f"0 {BOX}", "0 .1 .1 .1 .1 .1 .1 .2 .2 .1 .2 0.9", "poses or polygons.*predictions.json"),
        (f"0 {BOX} .4 .4 .6 .6 .5 .5", f"0 {BOX} 1", "kpt_shape.*--gt-format"),
    ],
)
def test_lines_with_two_readings_are_refused(label, line, message, dataset):
    dataset({"ds/labels/val/a.txt": label, "pred/a.txt": line})
    with pytest.raises(InputError, match=message):
        ap("ds/labels/val", "pred", pred_format="yolo")


def test_fractions_need_no_images_until_pixels_meet_them(write):
    write({"gt/a.txt": f"0 {BOX}", "pred/a.txt": "0 0.5 0.5 0.4 0.29 0.9"})
    with pytest.warns(InputWarning, match="no metrics by area"):
        summary = evaluate_detections("gt", "pred").summary
    assert summary["AP"] == pytest.approx(0.5)
    assert "APs" not in summary
    pixels = [{"image_id": "a", "category_id": 0, "bbox": [60, 30, 80, 40], "score": 1}]
    for attempt in (
        lambda: ap("gt", pixels),
        lambda: DetectionEvaluator(gt="gt"),
        lambda: ap("gt", "pred", protocol="voc12"),
    ):
        with pytest.raises(InputError, match=r"sizes.* are unknown"):
            attempt()


def numbered_set(write, classes, predicted, written, file_names):
    """One object of each `predicted` class in each of four images, and results that hit them."""
    results = []
    for stem in "abcd":
        photograph(f"ds/images/val/{stem}.png")
        lines = [f"{label} {0.1 + 0.2 * at} 0.5 0.1 0.4" for at, label in enumerate(predicted)]
        write({f"ds/labels/val/{stem}.txt": "\n".join(lines)})
        for at, label in enumerate(predicted):
            result = {"image_id": stem, "category_id": written(label), "score": 0.9}
            result |= {"file_name": f"{stem}.png"} if file_names else {}
            results.append(result | {"bbox": [10 + 40 * at, 30, 20, 40]})
    write({"ds/data.yaml": f"val: images/val\nnames: {[f'c{at}' for at in range(classes)]}"})
    write({"predictions.json": json.dumps(results)})
    return results


@pytest.mark.parametrize(
    ("classes", "predicted", "written", "file_names", "doubt"),
    [
        (3, [0, 1, 2], lambda k: k, False, None),
        (3, [1, 2], lambda k: k, False, None),
        (3, [1, 2], lambda k: k, True, None),
        (3, [0, 1, 2], lambda k: k + 1, False, None),
        (3, [0, 1], lambda k: k + 1, True, None),
        (3, [0, 1], lambda k: k + 1, False, "counted from 1.*--pred-names"),
        (1, [0], lambda k: k + 1, False, None),
        (80, [0, 15, 79], COCO_IDS.__getitem__, False, None),
        (80, [0, 2, 15], COCO_IDS.__getitem__, True, None),
        (80, [0, 2, 15], lambda k: k + 1, True, None),
    ],
)
def test_each_numbering_of_predictions_json(classes, predicted, written, file_names, doubt, write):
    numbered_set(write, classes, predicted, written, file_names)
    if doubt is None:
        assert ap("ds", "predictions.json") == pytest.approx(1)
        names = [f"c{at}" for at in range(classes)]
        assert ap("ds", "predictions.json", pred_names=names) == pytest.approx(1)
    else:
        with pytest.raises(InputError, match=doubt):
            ap("ds", "predictions.json")
        assert ap("ds", "predictions.json", pred_names={1: "c0", 2: "c1"}) == pytest.approx(1)


def test_a_numbering_that_nothing_settles_is_refused(write):
    results = numbered_set(write, 3, [1], lambda k: k, False)
    missing = [result | {"bbox": [150, 0, 9, 9]} for result in results]
    with pytest.raises(InputError, match="no id settles"):
        ap("ds", missing)
    assert ap("ds", missing, pred_names=["c0", "c1", "c2"]) == 0


def test_predictions_json_against_coco_ids_from_zero(write):
    results = numbered_set(write, 3, [0, 1], lambda k: k + 1, True)
    gt = {
        "images": [{"id": stem, "file_name": f"{stem}.png"} for stem in "abcd"],
        "categories": [{"id": at} for at in range(3)],
        "annotations": [row | {"category_id": row["category_id"] - 1} for row in results],
    }
    with pytest.warns(InputWarning, match="pycocotools would join them as they are"):
        assert ap(gt, results) == pytest.approx(1)
    assert ap(gt, [row | {"bbox": [150, 0, 9, 9]} for row in results]) == 0


def test_real_text_output_needs_no_option_and_gives_no_warning(shared_data):
    folder = shared_data / "ultralytics-detr-50"
    assert ap(folder, folder / "predictions") == pytest.approx(0.3852, abs=5e-5)


@pytest.mark.parametrize("options", [{}, {"iou_type": "keypoints", "sigmas": [0.25] * 4}])
def test_the_validators_json_scores_as_its_text(options, shared_data):
    folder = shared_data / "ultralytics-pose-synthetic"
    text = ap(folder, folder / "predictions", **options)
    assert ap(folder, folder / "predictions.json", **options) == pytest.approx(text, abs=1e-9)
    assert text > 0.6
