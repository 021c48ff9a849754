"""A slice is an evaluation of its own images, to the bit."""

import json
import pickle
import shutil

import numpy as np
import pytest

import cveval
from cveval import slices
from tests.coco_sets import random_set, score
from tests.streams import feed, stream_set

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


def assert_equal(one, own):
    np.testing.assert_equal((one.summary, one.per_class), (own.summary, own.per_class))
    np.testing.assert_array_equal(one.precision, own.precision)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iou_type": "segm"},
        {"iou_type": "keypoints"},
        {"protocol": "voc12"},
        {"protocol": "ultralytics-8.3"},
        {"class_agnostic": True},
    ],
    ids=str,
)
def test_a_slice_of_detections(seed, options):
    gt, pred = random_set(seed, options.get("iou_type", "bbox"))
    for place, image in enumerate(gt["images"]):
        image["about"] = {"tags": [place % 2, "all"]}
    for name, one in slices(score(gt, pred, **options), "about.tags").items():
        ids = [image["id"] for image in gt["images"] if name in map(str, image["about"]["tags"])]
        assert_equal(one, score(gt, pred, image_ids=ids, **options))


def test_a_slice_of_lvis(shared_data):
    folder = shared_data / "lvis-val-100"
    files = folder / "gt.json", min(folder.glob("pred*.json"))
    result = score(*files)
    ids = result.table("images")["image_id"][::3]
    assert_equal(slices(result, dict.fromkeys(ids, "x"))["x"], score(*files, image_ids=ids))


def test_a_slice_of_an_evaluator_after_a_pickle():
    gt, pred, batches = stream_set(5, "bbox")
    result = pickle.loads(
        pickle.dumps(feed(cveval.DetectionEvaluator(box_format="xywh"), batches).compute())
    )
    ids = sorted(image["id"] for image in gt["images"])[::2]
    assert (
        slices(result, dict.fromkeys(ids, "x"))["x"].summary["AP"]
        == score(gt, pred, image_ids=ids).summary["AP"]
    )


@pytest.mark.parametrize(
    "options", [{}, {"surface": True, "boundary": True}, {"instances": True}], ids=str
)
def test_a_slice_of_masks(options):
    gt, pred = np.random.default_rng(0).integers(3, size=(2, 7, 6, 6))
    result = cveval.evaluate_masks(gt, pred, **options)
    groups = {name: place % 2 for place, name in enumerate(result.per_image)}
    for name, one in slices(result, groups).items():
        own = cveval.evaluate_masks(gt[int(name) :: 2], pred[int(name) :: 2], **options)
        np.testing.assert_equal(one.summary, own.summary)
        assert cveval.compare(one, one, resamples=40).verdict == "undecided"


def test_masks_by_folder_and_from_an_evaluator(cli, datasets, tmp_path):
    for side in ("gt", "pred"):
        for place, file in enumerate(sorted((datasets / "masks" / side).iterdir())):
            (folder := tmp_path / side / "ab"[place % 2]).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    flags = "--num-classes", 6, "--json", "-"
    sliced = cli("masks", tmp_path / "gt", tmp_path / "pred", "--by", "folder", *flags).json
    own = cli("masks", tmp_path / "gt" / "b", tmp_path / "pred" / "b", *flags).json
    assert sliced["slices"]["b"] == {"images": 4, "summary": own["summary"]}
    gt, pred = np.random.default_rng(0).integers(3, size=(2, 4, 6, 6))
    evaluator = cveval.MaskEvaluator(num_classes=3)
    evaluator.update(gt=gt, pred=pred, image_ids=[1, 2, 3, 4])
    late = slices(evaluator.compute(), {3: "late", 4: "late"})["late"]
    assert late.summary == cveval.evaluate_masks(gt[2:], pred[2:]).summary


@pytest.fixture
def sample(datasets, tmp_path):
    """The files of the sample, with every third image taken at night."""
    gt = json.loads((datasets / "coco" / "gt.json").read_text())
    for image in gt["images"]:
        image["time"] = "day" if image["id"] % 3 else "night"
        image["file_name"] = f"{image['time']}/{image['id']:04}.jpg"
    (tmp_path / "gt.json").write_text(json.dumps(gt))
    return gt["images"], (tmp_path / "gt.json", datasets / "coco" / "pred.json")


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("image,when", "{file_name},{time}", ""),
        ("", "{id};{time}", ""),
        ("", "{id:04}.png,{time}", ""),
        (",Time of day,Image ID", "{id},{time},{id}", ""),
        ("file_name,width,time", "{file_name},{width},{time}", ":time"),
    ],
)
def test_every_way_to_name_the_groups(cli, sample, tmp_path, header, row, column):
    images, files = sample
    (tmp_path / "by.csv").write_text("\n".join([header, *(row.format(**i) for i in images)]))
    by_field, *others = (
        cli("detect", *files, "--by", by, "--json", "-").json["slices"]
        for by in ("time", "folder", f"{tmp_path / 'by.csv'}{column}")
    )
    assert others == [by_field] * 2
    night = score(*files, image_ids=[i["id"] for i in images if i["time"] == "night"]).to_dict()
    assert by_field["night"] == {"images": 13, "summary": night["summary"]}


def test_each_slice_has_its_interval(cli, sample, tmp_path):
    flags = ["--by", "time", "--interval", "--resamples", "40", "--tables", tmp_path / "t"]
    outcome = cli("detect", *sample[1], *flags, "--json", tmp_path / "a.json")
    night = cveval.bootstrap(slices(score(*sample[1]), "time")["night"], resamples=40)
    written = json.loads((tmp_path / "a.json").read_text())["slices"]["night"]["intervals"]
    assert written["summary"] == night.to_dict()["intervals"]["summary"]
    assert "AP_low" in outcome.out and "under 30 images" in outcome.err
    assert (tmp_path / "t" / "slices.csv").read_text().startswith("slice,images,AP,AP_low,AP_high")


def test_what_gives_no_groups_is_refused(datasets, tmp_path):
    result = score(datasets / "coco" / "gt.json", datasets / "coco" / "pred.json")
    (tmp_path / "wide.csv").write_text("image,a,b\n1,x,y\n")
    for by, message in [
        ("weather", "no field 'weather', only 'id'"),
        ("folder", "have no folders"),
        ({"other.jpg": 1}, "none of its images"),
        ({1: None}, "No image has a group"),
        (tmp_path / "wide.csv", "COLUMN"),
        ("absent.csv", "absent.csv"),
        (7, "must be a field"),
    ]:
        with pytest.raises(cveval.InputError, match=message):
            slices(result, by)
    spellings = {1: "Day", 2: "day.", 3: "\u00e9", 4: "e\u0301"} | dict.fromkeys(
        range(5, 41), "day"
    )
    with pytest.warns(cveval.InputWarning, match="'Day', 'day', 'day.' are spelled almost alike"):
        assert len(slices(result, spellings)) == 4
    with pytest.warns(cveval.InputWarning, match="39 images have no group"):
        assert list(slices(result, {1: "a"})) == ["a", "(none)"]
