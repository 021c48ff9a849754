"""Mistakes planted in real COCO sets are named, and sound files are left in peace."""

import copy
import json
import pickle

import numpy as np
import pytest

import cveval
from tests.coco_sets import score

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")

SETS = {
    "coco-val2014-100": "pred_bbox_synthetic.json",
    "coco-val2017-yolact": "pred.json",
    "coco-bloodcells": "pred.json",
    "coco-taco": "pred_bbox_synthetic.json",
}
# Each rewrites x, y, w and h, given the image's width and height.
BOXES = {
    "boxes are xyxy": lambda x, y, w, h, *_: [x, y, x + w, y + h],
    "boxes are yxyx": lambda x, y, w, h, *_: [y, x, y + h, x + w],
    "boxes are cxcywh": lambda x, y, w, h, *_: [x + w / 2, y + h / 2, w, h],
    "coordinates are normalised": lambda x, y, w, h, W, H: [x / W, y / H, w / W, h / H],
    "coordinates are rescaled by 0.5": lambda *box: [0.5 * n for n in box[:4]],
    "coordinates are rescaled by 2": lambda *box: [2 * n for n in box[:4]],
    "coordinates are rescaled by 0.625": lambda *box: [0.625 * n for n in box[:4]],
    "boxes are cxcywh; coordinates are normalised": lambda x, y, w, h, W, H: [
        (x + w / 2) / W,
        (y + h / 2) / H,
        w / W,
        h / H,
    ],
}


def load(folder, name):
    return [json.loads((folder / file).read_text()) for file in ("gt.json", name)]


@pytest.fixture(scope="module", params=SETS)
def real(request, shared_data):
    gt, pred = load(shared_data / request.param, SETS[request.param])
    return gt, pred, score(gt, pred).summary["AP"]


@pytest.fixture(scope="module")
def coco(shared_data):
    gt, pred = load(shared_data / "coco-val2014-100", SETS["coco-val2014-100"])
    return gt, pred, score(gt, pred).summary["AP"]


def with_boxes(gt, pred, rewrite):
    sizes = {image["id"]: (image["width"], image["height"]) for image in gt["images"]}
    return [p | {"bbox": rewrite(*p["bbox"], *sizes[p["image_id"]])} for p in pred]


def with_ids(pred, rewrite):
    return [p | {"category_id": rewrite(p["category_id"])} for p in pred]


def assert_named(gt, pred, cause, ap, **options):
    explanation = cveval.explain(gt, pred, **options)
    causes = explanation.likely_causes
    assert causes[0]["cause"] == cause
    # Undoing a division does not give back the last bit, which may decide an overlap's tie.
    assert causes[0]["AP"] == pytest.approx(ap, abs=5e-4)
    assert [c["AP"] for c in causes] == sorted((c["AP"] for c in causes), reverse=True)
    np.testing.assert_equal(explanation.summary, score(gt, pred, **options).summary)


def test_an_untouched_file_has_no_cause(real):
    assert cveval.explain(*real[:2]).likely_causes == []


@pytest.mark.parametrize(
    ("folder", "gt", "pred", "options"),
    [
        ("coco-val2014-100", "gt.json", "pred_segm_synthetic.json", {"iou_type": "segm"}),
        ("coco-val2014-100", "gt.json", "pred_segm_synthetic.json", {}),
        ("coco-val2017-yolact", "gt.json", "pred.json", {"iou_type": "boundary"}),
        ("coco-val2014-100", "gt.json", "pred_bbox_synthetic.json", {"protocol": "voc12"}),
        ("coco-val2014-100", "gt.json", "pred_bbox_synthetic.json", {"class_agnostic": True}),
    ],
)
def test_nor_has_it_under_other_rules(shared_data, folder, gt, pred, options):
    files = shared_data / folder / gt, shared_data / folder / pred
    assert cveval.explain(*files, **options).likely_causes == []


@pytest.mark.parametrize("cause", BOXES)
def test_misread_boxes(real, cause):
    gt, pred, ap = real
    assert_named(gt, with_boxes(gt, pred, BOXES[cause]), cause, ap)


@pytest.mark.parametrize(("shift", "way"), [(-1, "too low"), (1, "too high")])
def test_shifted_class_ids(real, shift, way):
    gt, pred, ap = real
    cause = f"class ids are shifted by one ({way})"
    assert_named(gt, with_ids(pred, lambda n: n + shift), cause, ap)


def test_a_part_of_the_images(real):
    gt, pred, _ = real
    half = sorted({p["image_id"] for p in pred})[::2]
    cause = f"predictions cover only a part of the images ({len(half)} of {len(gt['images'])})"
    part = [p for p in pred if p["image_id"] in half]
    assert_named(gt, part, cause, score(gt, part, image_ids=half).summary["AP"])


@pytest.mark.parametrize("name", ["coco-val2014-100", "coco-val2017-yolact"])
@pytest.mark.parametrize("first", [0, 1])
def test_80_classes_against_91(shared_data, name, first):
    gt, pred = load(shared_data / name, SETS[name])
    ids = sorted(category["id"] for category in gt["categories"])
    planted = with_ids(pred, lambda n: ids.index(n) + first)
    assert_named(
        gt, planted, f"class ids are contiguous from {first}", score(gt, pred).summary["AP"]
    )


def test_91_classes_against_80(coco):
    gt, pred, ap = copy.deepcopy(coco)
    ids = sorted(category["id"] for category in gt["categories"])
    gt["annotations"] = with_ids(gt["annotations"], ids.index)
    gt["categories"] = [c | {"id": ids.index(c["id"])} for c in gt["categories"]]
    assert_named(
        gt, pred, "class ids are COCO's 1 to 90, and the ground truth's are contiguous", ap
    )


def letterboxed(x, y, w, h, width, height):
    side = max(width, height)
    return [n * 416 / side for n in (x + (side - width) / 2, y + (side - height) / 2, w, h)]


@pytest.mark.parametrize(
    ("cause", "rewrite"),
    [
        ("normalised to 1000", lambda *b: [1000 * n / b[4 + i % 2] for i, n in enumerate(b[:4])]),
        ("of the image letterboxed to 416", letterboxed),
        (
            "of the image rescaled to a shorter side of 800",
            lambda *b: [800 * n / min(b[4:]) for n in b[:4]],
        ),
    ],
)
def test_boxes_in_the_models_input(coco, cause, rewrite):
    gt, pred, ap = coco
    assert_named(gt, with_boxes(gt, pred, rewrite), f"coordinates are {cause}", ap)


def test_mistakes_that_hide_each_other(coco):
    gt, pred, ap = coco
    ids = sorted(category["id"] for category in gt["categories"])
    planted = with_ids(with_boxes(gt, pred, BOXES["boxes are xyxy"]), ids.index)
    assert_named(gt, planted, "boxes are xyxy; class ids are contiguous from 0", ap)


def test_class_ids_of_masks(shared_data):
    gt, pred = load(shared_data / "coco-val2014-100", "pred_segm_synthetic.json")
    ap, cause = score(gt, pred, iou_type="segm").summary["AP"], "class ids are shifted by one"
    assert_named(gt, with_ids(pred, lambda n: n - 1), f"{cause} (too low)", ap, iou_type="segm")


def test_a_selection_holds_for_every_reading(coco):
    gt, pred, _ = coco
    ids = sorted(category["id"] for category in gt["categories"])
    chosen = {"classes": ["cat", "bottle"], "image_ids": [i["id"] for i in gt["images"][:60]]}
    ap = score(gt, pred, **chosen).summary["AP"]
    assert_named(gt, with_ids(pred, ids.index), "class ids are contiguous from 0", ap, **chosen)


def test_a_format_of_corners_that_holds_sizes(datasets, tmp_path):
    gt, results = datasets / "voc" / "Annotations", datasets / "voc" / "results"
    for file in results.iterdir():
        rows = [line.split() for line in file.read_text().splitlines()]
        sizes = [[str(float(r[i + 2]) - float(r[i])) for i in (2, 3)] for r in rows]
        lines = (" ".join(r[:4] + size) for r, size in zip(rows, sizes, strict=True))
        (tmp_path / file.name).write_text("\n".join(lines))
    assert cveval.explain(gt, results).likely_causes == []
    assert_named(gt, tmp_path, "boxes are xywh", score(gt, results).summary["mAP"])


def test_a_model_that_guesses_has_no_excuse(coco):
    gt, pred, _ = coco
    rng = np.random.default_rng(0)
    guesses = with_boxes(gt, pred, lambda *b: (rng.random(4) * b[4] / 2).tolist())
    assert cveval.explain(gt, guesses).likely_causes == []


def test_detect_points_here_when_nothing_hits(coco):
    gt, pred, _ = coco
    shrunk = with_boxes(gt, pred, lambda *box: [n / 4 for n in box[:4]])
    assert any("cveval explain" in text for text in score(gt, shrunk).warnings)
    assert score(gt, pred).warnings == ()


def test_the_input_is_unchanged_and_the_explanation_pickles(coco):
    gt, pred, _ = coco
    planted = with_boxes(gt, pred, BOXES["boxes are xyxy"])
    before = copy.deepcopy((gt, planted))
    explanation = cveval.explain(gt, planted)
    assert (gt, planted) == before
    restored = pickle.loads(pickle.dumps(explanation))
    assert restored.table("objects")["gt_id"] == explanation.table("objects")["gt_id"]
    assert restored.to_dict() == explanation.to_dict()
