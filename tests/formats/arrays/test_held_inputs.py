"""What users hold goes straight in, and scores as plain dicts of arrays do."""

import contextlib
import enum
import io
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pycocotools.coco
import pytest

import cveval
from cveval import DetectionEvaluator, InputError, compat
from cveval.annotations import bitmaps
from tests.streams import assert_same, class_names, feed, stream_set

torch = pytest.importorskip("torch")
from tests.far import Far, far  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
NAMES = ["ant", "bee", "cat"]
Format = enum.Enum("Format", "XYXY XYWH CXCYWH XYWHR")


def scenes(images=12):
    """Predictions and ground truth on whole pixels, so that every box format holds them exactly."""
    rng, pred, gt = np.random.default_rng(0), [], []
    for image in range(images):
        corner = rng.integers(0, 200, (image % 5, 2))
        boxes = np.hstack([corner, corner + rng.integers(20, 120, corner.shape)]).astype(float)
        labels = rng.integers(0, 3, len(boxes))
        gt.append({"boxes": boxes, "labels": labels, "image_id": image + 1})
        moved = boxes.repeat(2, 0) + rng.integers(-6, 7, (2 * len(boxes), 4))
        scores = rng.integers(1, 16, len(moved)) / 16
        pred.append({"boxes": moved, "labels": labels.repeat(2), "scores": scores})
    return pred, gt


PRED, GT = scenes()
IDS = [one["image_id"] for one in GT]


def streamed(pred, gt, **options):
    evaluator = DetectionEvaluator(**options)
    evaluator.update(pred, gt)
    return pickle.loads(pickle.dumps(evaluator)).compute()


def supervision(one):
    names = np.array(NAMES)[one["labels"]]
    fields = {"class_id": one["labels"], "confidence": one.get("scores"), "mask": None}
    return SimpleNamespace(xyxy=one["boxes"], data={"class_name": names}, **fields)


def ultralytics(one, path="image0.jpg"):
    boxes, scores, labels = (
        torch.tensor(one[key]).float() for key in ("boxes", "scores", "labels")
    )
    held = SimpleNamespace(xyxy=boxes, conf=scores, cls=labels)
    return SimpleNamespace(
        boxes=held, orig_shape=(400, 400), path=path, names=dict(enumerate(NAMES))
    )


def rows(one):
    return np.column_stack([one["boxes"], one["scores"], one["labels"]])


def torchvision(one, name):
    corner, size = one["boxes"][:, :2], one["boxes"][:, 2:] - one["boxes"][:, :2]
    boxes = torch.tensor(np.hstack([corner + size / 2 * (name == "CXCYWH"), size]))
    boxes.format = Format[name]
    return one | {"boxes": boxes}


def frame(one, **more):
    columns = dict(zip(("xmin", "ymin", "xmax", "ymax"), one["boxes"].T, strict=True))
    scores = {"Confidence": one["scores"]} if "scores" in one else {}
    return pd.DataFrame(columns | scores | {"class": one["labels"]} | more)


def whole_frame(side):
    return pd.concat([frame(one, image_id=key) for one, key in zip(side, IDS, strict=True)])


def as_text(side):
    return [one | {"labels": [NAMES[label] for label in one["labels"]]} for one in side]


FORMS = {
    "supervision": ([*map(supervision, PRED)], [*map(supervision, GT)]),
    "ultralytics": ([*map(ultralytics, PRED)], GT),
    "rows": ([*map(rows, PRED)], GT),
    "rows on a device": (far([*map(rows, PRED)]), far(GT)),
    "by id": (dict(zip(IDS[::-1], PRED[::-1], strict=True)), GT),
    "both by id": (dict(zip(IDS, PRED, strict=True)), {g["image_id"]: g for g in GT[::-1]}),
    "own formats": (
        [torchvision(one, "XYWH") if at % 2 else one for at, one in enumerate(PRED)],
        [torchvision(one, "CXCYWH") for one in GT],
    ),
    "frames": ([*map(frame, PRED)], [*map(frame, GT)]),
    "one frame": (whole_frame(PRED), GT),
    "two frames": (whole_frame(PRED), whole_frame(GT)),
    "text": (as_text(PRED), as_text(GT)),
}


@pytest.mark.parametrize("protocol", ["coco", "voc12"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_scores_as_dicts_do(form, protocol):
    pred, gt = FORMS[form]
    expected = streamed(PRED, GT, protocol=protocol).summary
    assert 0.2 < next(iter(expected.values())) < 1
    np.testing.assert_equal(streamed(pred, gt, protocol=protocol).summary, expected)
    if protocol == "coco":
        np.testing.assert_equal(cveval.evaluate_detections(gt, pred).summary, expected)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_one_call_takes_the_lists_of_update(iou_type):
    dataset, results, images = stream_set(3, iou_type)
    pred, gt = map(list, zip(*images[::-1], strict=True))
    options = {"iou_type": iou_type, "box_format": "xywh", "class_names": class_names(dataset)}
    expected = streamed(pred, gt, **options)
    assert_same(cveval.evaluate_detections(gt, pred, **options), expected)
    mixed = cveval.evaluate_detections(gt, results, **options)
    np.testing.assert_equal(mixed.summary, expected.summary)
    del options["class_names"]
    mixed = cveval.evaluate_detections(dataset, pred, **options)
    np.testing.assert_equal(mixed.summary, expected.summary)


def test_explain_takes_them_too():
    explained = cveval.explain(GT, PRED).to_dict()
    assert json.dumps(streamed(PRED, GT).summary["AP50"])[:8] in json.dumps(explained)


def test_an_evaluator_is_built_on_arrays():
    evaluator = DetectionEvaluator(GT)
    evaluator.update(dict(zip(IDS, PRED, strict=True)))
    loaded = pickle.loads(pickle.dumps(evaluator))
    np.testing.assert_equal(loaded.compute().summary, streamed(PRED, GT).summary)


def test_names_and_paths_join_a_model_to_a_file_that_numbers_otherwise():
    annotations = [
        {"image_id": one["image_id"], "category_id": 9 - label, "bbox": [x, y, r - x, b - y]}
        for one in GT
        for label, (x, y, r, b) in zip(one["labels"].tolist(), one["boxes"].tolist(), strict=True)
    ]
    dataset = {
        "images": [{"id": key, "file_name": f"frame{key}.jpg"} for key in IDS],
        "categories": [{"id": 9 - at, "name": name} for at, name in enumerate(NAMES)],
        "annotations": annotations,
    }
    pred = [ultralytics(one, f"/val/frame{key}.jpg") for one, key in zip(PRED, IDS, strict=True)]
    expected = pytest.approx(streamed(PRED, GT).summary["AP"], rel=1e-12)
    assert cveval.evaluate_detections(dataset, pred).summary["AP"] == expected
    for given in (pred, dict(zip(IDS, map(supervision, PRED), strict=True))):
        (evaluator := DetectionEvaluator(dataset)).update(given)
        assert evaluator.compute().summary["AP"] == expected


def test_text_meets_numbers_through_class_names():
    result = streamed(as_text(PRED), GT, class_names=["Ant", "bee", "dog"])
    assert result.per_class["Ant"] == streamed(PRED, GT, class_names=NAMES).per_class["ant"]
    assert "'cat' are not scored" in result.warnings[0]


@pytest.mark.parametrize("api", [compat, pycocotools.coco])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_loaded_coco(api, iou_type, tmp_path):
    dataset, results, _ = stream_set(3, iou_type)
    paths = tmp_path / "gt.json", tmp_path / "pred.json"
    for path, content in zip(paths, (dataset, results), strict=True):
        path.write_text(json.dumps(content))
    with contextlib.redirect_stdout(io.StringIO()):
        pred = (gt := api.COCO(str(paths[0]))).loadRes(str(paths[1]))
    scored = [
        cveval.evaluate_detections(*sides, iou_type=iou_type) for sides in ((gt, pred), paths)
    ]
    np.testing.assert_equal(scored[0].precision, scored[1].precision)


@pytest.mark.parametrize(
    ("pred", "gt", "message"),
    [
        (PRED[1], GT[1], "list of one"),
        (rows(PRED[1]), GT[1:2], "list of one"),
        ([np.ones((2, 7))], GT[1:2], r"shape \(n, 6\)"),
        (PRED[1:2], [np.ones((1, 5))], "one dict for each image"),
        (as_text(PRED), GT, "class_names"),
        ([PRED[1] | {"labels": ["ant", 1]}], GT[1:2], "list of names"),
        ({1: PRED[0]}, GT[:2], "pred lacks the images 2"),
        (frame(PRED[1]), GT, "needs a column image_id"),
        (whole_frame(PRED).drop(columns="xmax"), GT, "needs the columns xmin"),
        (whole_frame(PRED).assign(image_id="a"), whole_frame(GT), "none in common"),
        ([torchvision(PRED[1], "XYWHR")], GT[1:2], "Convert it to XYXYXYXY"),
        (GT, PRED, "given as pred, and the ground truth as gt"),
    ],
)
def test_what_is_unclear_is_refused(pred, gt, message):
    for call in (streamed, lambda pred, gt: cveval.evaluate_detections(gt, pred)):
        with pytest.raises(InputError, match=message):
            call(pred, gt)


def test_masks_of_the_model_s_size_are_refused():
    (one := ultralytics(PRED[1])).masks = SimpleNamespace(data=torch.ones(2, 64, 64))
    with pytest.raises(InputError, match="retina_masks"):
        streamed([one], GT[1:2], iou_type="segm")


@pytest.mark.parametrize("shift", [-1, 1])
def test_shifted_labels_warn(shift):
    pred, gt = scenes(40)
    gt = [one | {"labels": one["labels"] + 1} for one in gt]
    pred = [one | {"labels": one["labels"] + 1 + shift} for one in pred]
    for result in (streamed(pred, gt), cveval.evaluate_detections(gt, pred)):
        assert any(f"{-shift:+d} is added" in text for text in result.warnings)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_targets_that_are_padded_with_zeros_warn(iou_type):
    masks = np.zeros((2, 8, 8), bool)
    masks[0, :4, :4] = True
    gt = [{"boxes": [[0, 0, 4, 4], [0, 0, 0, 0]], "masks": masks, "labels": [1, 0]}]
    pred = [{"boxes": [[0, 0, 4, 4]], "masks": masks[:1], "labels": [1], "scores": [1]}]
    for call in (
        streamed,
        lambda pred, gt, **options: cveval.evaluate_detections(gt, pred, **options),
    ):
        assert "pad a batch" in call(pred, gt, iou_type=iou_type).warnings[0]


def test_a_model_that_also_gives_background_or_one_class_is_not_called_shifted():
    pred, gt = scenes(40)
    gt = [one | {"labels": np.maximum(one["labels"], 1)} for one in gt]
    for given in (pred, [one | {"labels": one["labels"] * 0} for one in pred]):
        assert not [text for text in streamed(given, gt).warnings if "shifted" in text]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16])
@pytest.mark.parametrize("block", [1, 1 << 27])
def test_masks_on_a_device_score_as_on_the_host(dtype, block, monkeypatch):
    monkeypatch.setattr(bitmaps, "_BLOCK_PIXELS", block)
    images = stream_set(3, "segm")[2]
    for one in (one for sides in images for one in sides if len(one["masks"])):
        one["masks"][0, 0, 0] = one["masks"][-1, -1, -1] = 1
    moved = [[o | {"masks": torch.tensor(o["masks"]).to(dtype)} for o in sides] for sides in images]
    results = [
        feed(DetectionEvaluator(iou_type="segm", box_format="xywh"), given).compute()
        for given in (far(moved), images)
    ]
    assert_same(*results)


@pytest.mark.parametrize(
    "masks",
    [torch.eye(4)[None] * 3, torch.eye(4).long()[None] * 2 - 1, torch.ones(2, 4, 4), torch.eye(4)],
)
def test_a_device_gives_the_errors_of_the_host(masks):
    messages = set()
    for given in (masks, far(masks)):
        with pytest.raises(InputError) as caught:
            one = {"masks": given, "labels": [1], "scores": [1]}
            streamed([one], [one], iou_type="segm")
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_batch_is_copied_once_for_each_type_and_masks_as_the_ends_of_their_runs():
    masks = torch.zeros(5, 300, 400, dtype=torch.bool)
    masks[:, 10:200, 20:70] = True
    one = {"masks": masks, "labels": torch.arange(5), "boxes": torch.ones(5, 4)}
    pred, gt = far([one | {"scores": torch.ones(5)}] * 8), far([one] * 8)
    for iou_type, ends, types in ("segm", 2 * 50 * 4, 3), ("bbox", 0, 2):
        Far.forget()
        DetectionEvaluator(iou_type=iou_type).update(pred, gt)
        assert (Far.copies, Far.copied) == (types, 40 * (2 * (ends + 8 + 16) + 4))


@pytest.mark.parametrize(
    "call",
    [
        lambda to: cveval.box_iou(to([[0, 0, 4, 4]]), to([[0, 0, 4, 2]])),
        lambda to: cveval.greedy_match(to([[0.75, 0.5]]), scores=to([1])),
        lambda to: cveval.average_precision(to([1, 0, 1]), 2, scores=to([3, 2, 1])),
        lambda to: cveval.dice(to([[0, 1, 1]]), to([[1, 1, 0]])),
        lambda to: cveval.mask_iou(to([[0, 1, 1]]), to([[1, 1, 0]])),
        lambda to: cveval.evaluate_masks(to([[0, 1, 1]]), to([[1, 1, 0]])).summary,
        lambda to: cveval.evaluate_classification(to([0, 1]), to([[0.75, 0.25], [1, 0]])).summary,
        lambda to: cveval.evaluate_regression(to([1, 2, 4]), to([1, 3, 4])).summary,
    ],
)
def test_every_function_takes_any_tensor(call):
    def awkward(values):
        return far(torch.tensor(values, dtype=torch.bfloat16, requires_grad=True))

    np.testing.assert_equal(call(awkward), call(lambda values: np.array(values, np.float32)))
