"""What the report shows of semantic masks, volumes, instances, soft maps and panoptic segments."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

import cveval
from cveval import evaluate_masks, evaluate_panoptic
from cveval.drawing import label_images
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded
from cveval.drawing.pictures import MISSED, Photo, Raster
from cveval.errors import InputError
from cveval.labels import counting
from cveval.segmentation import base
from tests.report.counts import follow_counts
from tests.report.reading import cards, click, count_colour, found, held, legend, listing, point_at

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def scored(folder, gt, pred, suffix=".png", **options):
    """Score lists of arrays as files named 0, 1 and so on. A prediction of None has no file."""
    save = cv2.imwrite if suffix == ".png" else np.save
    for side, images in ("gt", gt), ("pred", pred):
        (folder / side).mkdir()
        for at, image in enumerate(images):
            if image is not None:
                save(f"{folder}/{side}/{at}{suffix}", image)
    return evaluate_masks(folder / "gt", folder / "pred", **options)


def sample(datasets, name, **options):
    return evaluate_masks(datasets / name / "gt", datasets / name / "pred", **options)


def pictures(result, unit=0, folder=None):
    return result._explorer().draw(unit, Photographs(folder))


def areas(picture, view="errors", by="meaning"):
    """The pixels of each entry of a view's legend. Layers that repeat each other count once."""
    found = {}
    for layer in picture.views[view][0].layers:
        for value, mark in layer.key.items() if isinstance(layer, Raster) else ():
            name = getattr(mark, by)
            found[name] = found.get(name, False) | (layer.labels == value)
    return {name: int(where.sum()) for name, where in found.items() if where.any()}


def rows(items):
    columns = {
        name: [[*own.names, ""][at] for at in own.codes] if isinstance(own, Coded) else list(own)
        for name, own in items.columns.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([0, 1, 2, 255], {}),
        ([0, 255], {}),
        ([0, 1, 2, 3], {"ignore_index": 0}),
        ([0, 1, 2, 9, 255], {"ignore_index": [9, 255]}),
        ([0, 1, 2], {"reduce_zero_label": True}),
        ([0, 4, 9], {"label_map": {4: 1, 9: 1}, "pred_label_map": {4: 2, 9: 1}}),
        ([0, 21, 24, 26], {"preset": "cityscapes"}),
        ([0, 100, 200], {"threshold": 127}),
        ([0, 1, 2], {"regions": {"whole": [1, 2], "core": [2]}}),
    ],
)
def test_the_pixels_and_the_pictures_add_up_to_the_matrix(tmp_path, values, options):
    gt, pred = np.random.default_rng(0).choice(np.uint8(values), (2, 3, 20, 30))
    pred[:, :15] = gt[:, :15]
    result = scored(tmp_path, gt, [*pred[:2], None], missing="empty", **options)
    chart, table = result._charts()["confusion"], result._explorer().items[1]
    expected, listed, drawn = {}, {}, 0
    for true, predicted, pixels in chart.cells.tolist():
        pair = chart.names[true], chart.names[predicted]
        expected[pair] = expected.get(pair, 0) + pixels
    for row, pixels in zip(rows(table), table.amounts, strict=True):
        pair = row["true"], row["predicted"]
        listed[pair] = listed.get(pair, 0) + pixels
    assert listed == expected
    for unit in range(3):
        own = areas(pictures(result, unit)[-1])
        drawn += sum(own.get(name, 0) for name in ("missed", "false", "wrong class"))
    assert drawn == sum(pixels for (true, other), pixels in expected.items() if true != other)


def test_a_confusion_leads_to_its_images_and_the_pointer_names_both_classes(visit, tmp_path):
    gt = np.zeros((3, 60, 80), np.uint8)
    gt[:, 10:50, 10:40], gt[:, 10:50, 50:70] = 1, 2
    pred = gt.copy()
    pred[0, 10:20, 10:40] = pred[2, 10:40, 10:40] = 2
    pred[1, 10:50, 50:70] = 0
    result = scored(tmp_path, gt, pred, class_names=["background", "road", "car"])
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert set(legend(page)) == {"right", "missed", "wrong class"}
    click(page, "a:text-is('road → car')")
    assert found(page) == 1200 == result.confusion_matrix[1, 2] and cards(page) == ["2", "0"]
    click(page, "#cards button")
    tips = point_at(page, 20, 20, (80, 60))
    assert {"wrong class: road → car", "ground truth: road", "prediction: car"} == set(tips)
    click(page, "#viewer-views >> text=prediction")
    assert set(legend(page, "#viewer-legend")) == {"background", "road", "car"}
    page.go_back()
    page.wait_for_selector("#viewer", state="hidden")
    click(page, "#classes a:text-is('car')")
    assert [row["image"] for row in listing(page)] == cards(page) == ["1", "2", "0"]


def test_each_of_150_classes_has_its_own_key(tmp_path):
    gt = np.arange(150, dtype=np.uint8).reshape(10, 15)
    picture = pictures(scored(tmp_path, [gt], [gt[::-1]]))[0]
    assert areas(picture, "prediction") == dict.fromkeys(map(str, range(150)), 1)
    assert len(areas(picture, "ground truth", by="colour")) == 150


def test_a_thin_crack_in_a_mosaic_is_drawn_from_strips(visit, tmp_path, monkeypatch):
    gt = np.zeros((3000, 4000), np.uint8)
    gt[:, 1001:1003] = 1
    result = scored(tmp_path, [gt], [gt * 0])
    monkeypatch.setattr(label_images, "_MOST_HELD", 1000)
    monkeypatch.setattr(counting, "STRIP_PIXELS", 1_003_000)
    picture = pictures(result)[0]
    assert areas(picture)["missed"] == areas(picture, "ground truth")["1"] == 960
    assert "reduced from 4,000 by 3,000" in picture.note
    cveval.write_report(result, tmp_path / "a.html")
    assert count_colour(visit(tmp_path / "a.html", 375), MISSED, "#cards canvas", within=30) > 50


@pytest.mark.parametrize("options", [{}, {"instances": True}, {"soft": True}])
def test_an_image_with_no_prediction_comes_first(tmp_path, options):
    gt = np.pad(np.ones((8, 8), np.uint8), 4)
    result = scored(
        tmp_path,
        [gt] * 2,
        [gt * (255 if "soft" in options else 1), None],
        missing="empty",
        **options,
    )
    assert result._explorer().order[0] == 1 and result.worst_images(1)[0][0] == "1"
    assert "no prediction" in pictures(result, 1)[0].note
    # An array is not kept either, but it must not be drawn as if it were empty.
    assert pictures(evaluate_masks([tmp_path / "gt/0.png"], [gt], **options)) == []


def test_a_prediction_that_was_overwritten_is_not_drawn(tmp_path):
    gt = np.eye(8, dtype=np.uint8)
    result = scored(tmp_path, [gt], [gt[::-1]])
    shutil.copy(tmp_path / "gt/0.png", tmp_path / "pred")
    with pytest.warns(cveval.InputWarning, match="0 is not drawn: its files have changed"):
        cveval.write_report(result, tmp_path / "a.html")


def test_files_that_are_gone_give_one_warning_and_no_path_in_the_page(tmp_path):
    gt = [np.eye(8, dtype=np.uint8)] * 9
    result = scored(tmp_path, gt, gt)
    for at in range(8):
        (tmp_path / f"pred/{at}.png").unlink()
    (tmp_path / "photographs").mkdir()
    with pytest.warns(cveval.InputWarning) as caught:
        cveval.write_report(result, tmp_path / "a.html", images=tmp_path / "photographs")
    gone, lacking = (str(one.message) for one in caught)
    assert "0.png" in gone and gone.endswith("7 other images could not be drawn either.")
    assert str(tmp_path / "photographs") in lacking
    text = (tmp_path / "a.html").read_text("utf-8")
    assert "and 3 more could not be drawn" in text and "no readable photograph for" in text
    assert "0.png" not in text and str(tmp_path / "photographs") not in text


def test_photographs_lie_under_every_view(tmp_path):
    gt = np.eye(8, dtype=np.uint8)
    picture = pictures(scored(tmp_path, [gt], [gt.T]), folder=str(tmp_path / "gt"))[0]
    assert all(isinstance(view[0].layers[0], Photo) for view in picture.views.values())


def test_classes_that_overlap_are_drawn_one_by_one(tmp_path):
    gt = np.zeros((2, 20, 30), np.uint8)
    gt[0, :10], gt[1, 5:15] = 1, 1
    pred = gt.copy()
    pred[1, 5:8], pred[1, 19] = 0, 1
    result = scored(tmp_path, [gt], [pred], ".npy", multilabel=True, class_names=["cup", "disc"])
    assert [(one.title, areas(one)) for one in pictures(result)] == [
        ("disc", {"missed": 90, "false": 30, "right": 210}),
        ("cup", {"right": 300}),
    ]


def test_too_many_cells_are_not_kept(datasets, monkeypatch):
    monkeypatch.setattr(base, "_MOST_KEPT_CELLS", 10)
    explorer = sample(datasets, "masks")._explorer()
    assert len(explorer.items) == 1 and "not kept" in explorer.note
    result = sample(datasets, "cells", instances=True)
    explorer = result._explorer()
    assert explorer.items[0].amounts.sum() == result.image_counts[:, 0, :3].sum()
    assert "not kept" in explorer.note and areas(pictures(result)[0])["matched"]


def volume(*boxes):
    labels = np.zeros((12, 90, 80), np.uint8)
    for label, box in boxes:
        labels[box] = label
    return labels


def test_a_structure_is_drawn_through_its_error(tmp_path):
    liver, lesion = (1, np.s_[1:9, 10:40, 10:40]), (2, np.s_[10, 70:73, 60:62])
    pred = volume(liver, (0, np.s_[6, 10:15, 10:40]))
    result = scored(tmp_path, [volume(liver, lesion)], [pred], ".npy", multilabel=False)
    drawn = {one.title: (one.views["errors"][0].title, areas(one)) for one in pictures(result)}
    assert drawn["class 2"] == ("slice 10 of axis 0, cropped", {"missed": 6})
    assert drawn["class 1"] == ("slice 6 of axis 0, cropped", {"missed": 150, "right": 750})
    assert drawn["2 → 0"] == drawn["class 2"]


def test_what_has_no_picture_is_counted():
    drawn, note = label_images.drawn_rows(np.arange(10), np.arange(10) == 8)
    assert drawn == [0, 1, 2, 3, 4, 5, 8] and note == "7 of 10 drawn"


def test_a_dot_leads_to_a_case_with_its_dice_and_hd95(visit, datasets, tmp_path):
    result = sample(datasets, "scans", surface=True)
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    click(page, "tr:has-text('only in the ground truth') a")
    assert found(page) == result.flatten()["gt_only_images"] == 1
    dot = page.locator("svg a[href='#class=1&only=scan_2']").last
    assert "scan_2" in dot.text_content()
    dot.dispatch_event("click")
    page.wait_for_selector("#chips >> text=scan_2")
    (row,), own = listing(page), result.per_image_class["scan_2"]["1"]
    assert (row["Dice"], row["HD95"]) == (f"{own['Dice']:.4f}", f"{own['HD95']:.4f}")
    assert cards(page) == ["scan_2"]


def test_three_cells_as_one_are_counted_and_outlined(visit, tmp_path):
    gt = np.pad(np.uint8([[1, 2, 3, 0, 4]]).repeat(20, 0).repeat(20, 1), 10)
    result = scored(tmp_path, [gt] * 2, [gt, np.uint8([0, 7, 7, 7, 9])[gt]], instances=True)
    (picture,) = pictures(result, 1)
    assert picture.note == "3 missed, 1 false, 1 matched"
    assert all(layer.has_outlines for layer in picture.views["errors"][0].layers)
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    click(page, "a[href*='outcome=FN']:text-is('3')")
    assert found(page) == 3 and cards(page) == ["1"]
    assert [(row["IoU"], row["id"]) for row in listing(page)] == [("0.3333", id) for id in "123"]
    click(page, "#cards button")
    tips = {"missed, IoU 0.33", "false, IoU 0.33", "ground truth: object 2", "prediction: object 7"}
    assert set(point_at(page, 40, 20, (120, 40))) == tips


@pytest.mark.parametrize("options", [{}, {"iou_thresholds": [0.1, 0.7]}, {"ignore_index": 2}])
def test_the_objects_are_those_that_were_counted(datasets, options):
    result = sample(datasets, "cells", instances=True, **options)
    table = result._explorer().items[0]
    outcome, iou = table.columns["outcome"].codes, table.columns["IoU"]
    for unit, (*counts, summed) in enumerate(result.image_counts[:, 0]):
        assert np.bincount(outcome[table.unit == unit], minlength=3).tolist() == counts
        assert iou[(table.unit == unit) & (outcome == 0)].sum() == pytest.approx(summed)
        key = pictures(result, unit)[0].views["ground truth"][0].layers[0].key
        listed = {id: mark.row for id, mark in key.items() if mark.row >= 0}
        assert table.columns["id"][list(listed.values())].tolist() == list(listed)


def test_a_component_is_drawn_through_itself(datasets, tmp_path):
    perfect = sample(datasets, "scans", instances=True, components=True)
    assert all(areas(pictures(perfect, unit)[0])["matched"] for unit in range(3))
    gt = volume((1, np.s_[2:5, 10:30, 10:30]), (1, np.s_[9, 70:72, 60:62]))
    pred = volume((1, np.s_[2:5, 10:30, 10:30]), (1, np.s_[7, 50:53, 5:8]))
    options = {"instances": True, "components": True, "multilabel": False}
    result = scored(tmp_path, [gt], [pred], ".npy", **options)
    false, missed, _ = pictures(result)
    assert areas(false) == {"false": 9} and areas(missed) == {"missed": 4}
    assert rows(result._explorer().items[0])[missed.rows[0]]["pixels"] == 4
    np.save(tmp_path / "pred/0.npy", gt)
    with pytest.raises(InputError, match="changed"):
        pictures(result)


def test_a_soft_map_tells_its_value_and_its_error(visit, tmp_path):
    gt = np.pad(np.full((20, 40), 255, np.uint8), 10)
    faint = gt // 255 * 64
    faint[10, 10] = 255
    result = scored(tmp_path, [gt, gt, gt * 0], [gt, faint, faint], soft=True)
    cveval.write_report(result, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    click(page, "a[href='#sort=-MAE&rows=units']")
    assert cards(page) == [name for name, _ in result.worst_images()] == ["1", "2", "0"]
    click(page, "#cards button")
    tips = {"error: about -0.75", "ground truth: foreground", "prediction: about 0.25"}
    assert tips <= set(point_at(page, 30, 20, (60, 40)))
    page.go_back()
    page.wait_for_selector("#viewer", state="hidden")
    click(page, "#explorer button:has-text('none')")
    assert found(page) == 1 and cards(page) == ["2"]


def test_float_maps_share_one_scale(tmp_path):
    gt = np.eye(6, dtype=np.uint8)
    result = scored(tmp_path, [gt, gt * 0], [gt * 40.0, gt * 2.0], ".npy", soft=True)
    assert pictures(result, 1)[0].views["prediction"][0].layers[0].limits == (0, 40)


@pytest.fixture
def panoptic(datasets):
    return evaluate_panoptic(datasets / "panoptic/gt.json", datasets / "panoptic/pred.json")


def test_a_panoptic_class_leads_to_its_segments(visit, panoptic, tmp_path):
    cveval.write_report(panoptic, tmp_path / "a.html", report_images=2)
    assert len(held(tmp_path / "a.html")["pictures"]) == 2
    page = visit(tmp_path / "a.html", 375)
    for outcome in "TP", "FP", "FN":
        click(page, f"#classes tr:has-text('person') a[href*='outcome={outcome}']")
        assert found(page) == panoptic.per_class["person"][outcome]
    (row,) = listing(page)
    assert row["image"].startswith("street_") and cards(page) == [row["image"]]
    click(page, "table:has-text('worst images') td a")
    assert f"street_{panoptic.worst_images(1)[0][0]}" in page.inner_text("#chips")


def test_panoptic_segments_are_those_that_were_counted(datasets, tmp_path):
    shutil.copytree(datasets / "panoptic", tmp_path, dirs_exist_ok=True)
    gt, pred = (json.loads((tmp_path / f"{side}.json").read_text()) for side in ("gt", "pred"))
    gt["images"] = [{"id": 1, "file_name": "first.jpg"}]
    gt["annotations"][0]["segments_info"][2]["iscrowd"] = 1
    pred["annotations"][0]["segments_info"][0]["category_id"] = 4
    del pred["annotations"][-1]
    folders = {"gt_folder": tmp_path / "gt", "pred_folder": tmp_path / "pred"}
    result = evaluate_panoptic(gt, pred, missing="empty", **folders)
    explorer = result._explorer()
    assert explorer.names[:2] == ["first.jpg", "street_2"] and explorer.order[0] == 5
    listed = rows(explorer.items[0])
    for name, own in result.per_class.items():
        outcomes = [row["outcome"] for row in listed if row["class"] == name]
        assert all(outcomes.count(key) == own[key] for key in ("TP", "FP", "FN"))
    assert [listed[0][key] for key in ("outcome", "class", "overlaps")] == ["FN", "sky", "person"]
    assert (
        areas(pictures(result)[0])["not counted"] and "no prediction" in pictures(result, 5)[0].note
    )
    shutil.copy(tmp_path / "pred/street_1.png", tmp_path / "pred/street_2.png")
    with pytest.raises(InputError, match="changed"):
        pictures(result, 1)
    assert replace(result, _sides=None)._explorer().draw is None


def test_a_comparison_draws_an_image_once(datasets, tmp_path):
    perfect = evaluate_masks(datasets / "masks/gt", datasets / "masks/gt")
    comparison = cveval.compare(perfect, sample(datasets, "masks"), resamples=40)
    cveval.write_report(comparison, tmp_path / "a.html", report_images=2)
    assert len(held(tmp_path / "a.html")["pictures"]) == 2


def test_a_count_of_pixels_leads_to_that_many(visit, tmp_path):
    gt, pred = np.uint8([[0, 1, 1, 255, 255, 1]]), np.uint8([[1, 1, 0, 1, 0, 255]])
    cveval.write_report(scored(tmp_path, [gt], [pred]), tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert follow_counts(page, "#classes td:not(:first-child) a") == 4
    assert follow_counts(page, "#confusions td:last-child a") == 3


def test_the_largest_errors_come_first_and_then_the_poorest_matches(datasets):
    files = (datasets / "panoptic" / name for name in ("gt.json", "pred.json"))
    for result in evaluate_panoptic(*files), sample(datasets, "cells", instances=True):
        (items,) = result._explorer().items
        order = np.argsort(items.columns[items.sort], kind="stable")
        errors, matches = np.split(order, [items.errors.sum()])
        assert len(errors) > 1 and items.errors[errors].all()
        assert (np.diff(items.columns["pixels"][errors]) <= 0).all()
        assert (np.diff(items.columns["IoU"][matches].round(3)) >= 0).all()
