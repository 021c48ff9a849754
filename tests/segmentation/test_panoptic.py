import copy
import json
import math
import runpy

import numpy as np
import pytest
from PIL import Image

from cveval import Evaluator, InputError, InputWarning, compare, evaluate_panoptic, slices
from cveval.images.open import open_image
from tests.reference.panoptic import panoptic_counts

CATEGORIES = [{"id": n, "name": f"c{n}", "isthing": int(n < 9)} for n in (9, 2, 5, 40)]


def save(path, ids, mode="RGB"):
    ids = np.atleast_2d(ids).astype("<u4")
    rgb = Image.fromarray(ids.view(np.uint8).reshape(*ids.shape, 4)[..., :3])
    if mode == "P":
        colours, indices = np.unique(np.asarray(rgb).reshape(-1, 3), axis=0, return_inverse=True)
        image = Image.fromarray(indices.reshape(ids.shape).astype(np.uint8))
        image.putpalette(colours.tobytes() + bytes(90))
    else:
        image = Image.fromarray(ids.astype(np.uint16)) if mode == "grey" else rgb.convert(mode)
    path.parent.mkdir(exist_ok=True)
    image.save(path)


def documents(folder, images, mode="RGB"):
    """The keyword arguments for images that are ((ids, segments), (ids, segments))."""
    records = {"gt": [], "pred": []}
    for number, sides in enumerate(images):
        for side, (ids, segments) in zip(records, sides, strict=True):
            save(folder / side / f"{number}.png", ids, mode)
            record = {"image_id": number, "file_name": f"{number}.png", "segments_info": segments}
            records[side].append(record)
    gt = {"annotations": records["gt"], "categories": copy.deepcopy(CATEGORIES)}
    folders = {f"{side}_folder": folder / side for side in records}
    return {"gt": gt, "pred": records["pred"], **folders}


def segment(number, category=2, crowd=0):
    return {"id": number, "category_id": category, "iscrowd": crowd}


def random_image(rng):
    """Few pixels in few segments, so that an IoU or a share of exactly one half is common."""
    gt = rng.integers(5, size=(2, 5))
    pred = np.where(rng.random(gt.shape) < 0.7, gt, rng.integers(5, size=gt.shape))
    categories, sides = rng.choice([9, 2, 2, 5], 5).tolist(), []
    stretch = rng.choice([1, 23])
    for places in (gt, pred):
        ids = [0, *(1 + rng.choice(60_000, 4, replace=False)).tolist()]
        listed = [n for n in rng.permutation(5) if n and n in places]
        segments = [segment(ids[n], categories[n], int(rng.random() < 0.3)) for n in listed]
        sides.append((np.take(ids, places).repeat(stretch, 1), segments))
        categories[rng.integers(5)] = 2
    return sides


@pytest.mark.parametrize("name", ["panoptic-coco-2", "panoptic-voc2012-22"])
def test_equals_panopticapi(shared_data, cli, name):
    folder = shared_data / name
    expected = json.loads((folder / "expected.json").read_text())
    found = cli("panoptic", folder / "gt.json", next(folder.glob("pred*.json")), "--json", "-").json
    for ending, group in (("", "All"), ("_things", "Things"), ("_stuff", "Stuff")):
        for metric in ("PQ", "SQ", "RQ"):
            value = found["summary"][metric + ending]
            assert value == pytest.approx(expected[group][metric.lower()], abs=1e-12)
    counted = [row for row in found["per_class"].values() if row["PQ"] is not None]
    assert len(counted) == expected["All"]["n"]
    for category in json.loads((folder / "gt.json").read_text())["categories"]:
        row = expected["per_class"].get(str(category["id"]), {"pq": 0})
        for metric, value in row.items():
            ours = found["per_class"][category["name"]][metric.upper()] or 0
            assert ours == pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "grey"])
def test_equals_twin(tmp_path, mode):
    rng = np.random.default_rng(len(mode))
    images = [random_image(rng) for _ in range(150)]
    given = documents(tmp_path, images, mode)
    given["pred"].reverse()
    before = copy.deepcopy(given)
    result = evaluate_panoptic(**given, threads=3)
    assert given == before
    for category, (tp, fp, fn, iou) in panoptic_counts(images).items():
        size = tp + fp / 2 + fn / 2
        row = {"PQ": iou / size, "SQ": iou / tp, "RQ": tp / size, "TP": tp, "FP": fp, "FN": fn}
        assert result.per_class[f"c{category}"] == row
    assert math.isnan(result.per_class["c40"]["PQ"])
    assert result.summary["PQ_stuff"] == result.per_class["c9"]["PQ"]
    assert result.to_dict() == evaluate_panoptic(**given, threads=1).to_dict()


def test_slices_by_a_field_equal_twin(tmp_path):
    rng = np.random.default_rng(0)
    images = [random_image(rng) for _ in range(90)]
    given = documents(tmp_path, images)
    given["gt"]["images"] = [{"id": n, "city": n % 2} for n in reversed(range(90))]
    for name, one in slices(evaluate_panoptic(**given), "city").items():
        for category, (tp, fp, fn, iou) in panoptic_counts(images[int(name) :: 2]).items():
            row = one.per_class[f"c{category}"]
            assert (row["PQ"], row["TP"]) == (iou / (tp + fp / 2 + fn / 2), tp)


def test_an_evaluator_equals_one_call(tmp_path):
    rng = np.random.default_rng(0)
    given = documents(tmp_path, [random_image(rng) for _ in range(30)])
    whole, gt, pred = evaluate_panoptic(**given), given.pop("gt"), given.pop("pred")
    evaluator = Evaluator("panoptic", **given)
    for batch in (slice(12, 30), slice(0, 15)):
        evaluator.update(pred[batch], gt | {"annotations": gt["annotations"][batch]})
    evaluator.save(tmp_path / "state.npz")
    result = Evaluator.load(tmp_path / "state.npz").compute()
    assert (result.to_dict(), result.gt_digest) == (whole.to_dict(), whole.gt_digest)
    extra = [side[0] | {"image_id": "new"} for side in (pred, gt["annotations"])]
    evaluator.update(extra[:1], {"annotations": extra[1:], "categories": CATEGORIES[::-1]})
    with pytest.raises(InputError, match="different categories"):
        evaluator.compute()


@pytest.mark.parametrize(
    "other", [([3, 1, 1], [segment(1), segment(3)]), ([1, 1, 3], [segment(1), segment(3, 5)])]
)
def test_another_ground_truth_is_refused(tmp_path, other):
    side = [1, 1, 3], [segment(1), segment(3)]
    evaluator, results = Evaluator("panoptic"), []
    for name, gt in (("a", side), ("b", other)):
        (tmp_path / name).mkdir()
        given = documents(tmp_path / name, [(side, side), (gt, side)])
        results.append(evaluate_panoptic(**given))
        evaluator.update(**given)
    with pytest.raises(InputError, match=r"it differs in '?1"):
        compare(*results)
    with pytest.raises(InputError, match="id 1 came with different ground truths"):
        evaluator.compute()


@pytest.mark.parametrize(
    ("gt", "truths", "pred", "counts"),
    [
        ([1, 1], [segment(1)], [7, 0], (0, 1, 1)),  # An IoU of one half is no match.
        ([1, 0, 0, 0], [segment(1)], [7, 7, 7, 7], (1, 0, 0)),  # Void is not in the union.
        ([0, 0, 1], [segment(1, 5)], [7, 7, 7], (0, 0, 0)),
        ([0, 1], [segment(1, 5)], [7, 7], (0, 1, 0)),
        ([1, 1], [segment(1, 2, 1)], [7, 7], (0, 0, 0)),
        ([1, 1], [segment(1, 5, 1)], [7, 7], (0, 1, 0)),
        ([1, 3], [segment(1, 2, 1), segment(3, 2, 1)], [7, 0], (0, 1, 0)),  # The last crowd only.
    ],
)
def test_rules(tmp_path, gt, truths, pred, counts):
    result = evaluate_panoptic(**documents(tmp_path, [((gt, truths), (pred, [segment(7)]))]))
    assert tuple(result.per_class["c2"][key] for key in ("TP", "FP", "FN")) == counts
    assert math.isnan(result.summary["PQ_stuff"])


@pytest.mark.parametrize("mode", ["RGB", "grey"])
def test_more_segments_than_the_first_table_holds(tmp_path, mode):
    ids = np.arange(1, 3001).reshape(30, 100)
    side = ids, [segment(n) for n in range(1, 3001)]
    assert evaluate_panoptic(**documents(tmp_path, [(side, side)], mode)).summary["PQ"] == 1


@pytest.fixture
def pair(tmp_path):
    sides = (([1, 1, 300], [segment(1), segment(300, 9)]), ([4, 4, 4], [segment(4)]))
    return documents(tmp_path, copy.deepcopy([sides, copy.deepcopy(sides)]))


def truths(given):
    return given["gt"]["annotations"][1]["segments_info"]


def guesses(given):
    return given["pred"][1]["segments_info"]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda g: guesses(g).clear(), r"1\.png: segment 4 is in this PNG, but not in"),
        (lambda g: truths(g).pop(), r"1\.png: segment 300 is in this PNG, but not in"),
        (lambda g: guesses(g).append(segment(8)), "image 1, segment 8: it is in the JSON, but"),
        (lambda g: truths(g).append(segment(8)), "image 1, segment 8: it is in the JSON, but"),
        (lambda g: guesses(g).append(segment(4)), "listed twice"),
        (lambda g: guesses(g)[0].update(category_id=3), "category_id is 3"),
        (lambda g: guesses(g)[0].update(id="4"), 'needs "id"'),
        (lambda g: guesses(g)[0].update(id=10**400), 'needs "id"'),
        (lambda g: guesses(g).append(None), 'needs "id"'),
        (lambda g: truths(g)[0].update(area=0), 'needs "area"'),
        (lambda g: truths(g)[0].update(iscrowd=2), 'needs "iscrowd"'),
        (lambda g: g["pred"][1].pop("segments_info"), "annotation 1.*cveval detect"),
        (lambda g: g["pred"][1].update(image_id="0"), "image 0 has several"),
        (lambda g: g["pred"][1].update(file_name="x.png"), r"x\.png: No such file"),
        (lambda g: g["pred"].pop(), "no prediction for 1 of 2 images"),
        (lambda g: g["gt"].pop("categories"), "ground truth first"),
        (lambda g: g["gt"]["categories"].append({"id": 2}), "no other has"),
        (lambda g: g["gt"]["annotations"].clear(), "no annotations"),
        (lambda g: g.update(pred=3), 'no list "annotations"'),
        (lambda g: g.pop("pred_folder"), "--pred-folder"),
        (lambda g: save(g["pred_folder"] / "1.png", [4, 4]), "--resize"),
    ],
)
def test_bad_input(pair, edit, words):
    edit(pair)
    with pytest.raises(InputError, match=words):
        evaluate_panoptic(**pair)


@pytest.mark.parametrize(
    ("edit", "words", "quality"),
    [
        (lambda g: g.update(missing="skip", pred=g["pred"][:1]), "left out", 2 / 3),
        (lambda g: g.update(missing="empty", pred=g["pred"][:1]), "as empty", 2 / 3 / 1.5),
        (lambda g: g["gt"]["annotations"].pop(), "no ground truth", 2 / 3),
        (lambda g: truths(g)[0].update(area=3), "area is 3, but it has 2", 2 / 3 / 2),
        (lambda g: g["gt"]["categories"][0].pop("isthing"), "neither", 2 / 3),
    ],
)
def test_warnings(pair, edit, words, quality):
    edit(pair)
    with pytest.warns(InputWarning, match=words):
        assert evaluate_panoptic(**pair).per_class["c2"]["PQ"] == pytest.approx(quality)


def test_table(cli, datasets):
    folder = datasets / "panoptic"
    out = cli("panoptic", folder / "gt.json", folder / "pred.json", "--per-class").out
    assert all(words in out for words in ("6 images", "person", "PQ_things", "worst images"))


def test_samples_come_from_their_generator(datasets, tmp_path):
    runpy.run_path(str(datasets / "make_segments.py"))["main"](tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 38
    for path in files:
        kept = datasets / path.relative_to(tmp_path)
        if path.suffix == ".json":
            assert path.read_text() == kept.read_text()
        else:
            assert np.array_equal(open_image(str(path)).read(), open_image(str(kept)).read())


def test_the_predictions_own_categories_settle_the_join(datasets):
    gt, pred = (json.loads((datasets / f"panoptic/{s}.json").read_text()) for s in ("gt", "pred"))
    folders = {f"{side}_folder": datasets / "panoptic" / side for side in ("gt", "pred")}
    expected = evaluate_panoptic(gt, pred | {"categories": gt["categories"]}, **folders)
    pred["categories"] = [one | {"id": 5 - one["id"]} for one in gt["categories"]]
    for record in pred["annotations"]:
        for segment in record["segments_info"]:
            segment["category_id"] = 5 - segment["category_id"]
    with pytest.warns(InputWarning, match="joined by name"):
        assert evaluate_panoptic(gt, pred, **folders).per_class == expected.per_class
    pred["categories"][0]["name"] = "heaven"
    with pytest.raises(InputError, match="none called 'heaven'"):
        evaluate_panoptic(gt, pred, **folders)
