"""`EvaluatorMetric` against the evaluators that it wraps."""

import io
import json
import pickle

import numpy as np
import pytest

import cveval
from cveval import DetectionEvaluator, InputError, InputWarning, MaskEvaluator

torchmetrics = pytest.importorskip("torchmetrics")
import torch  # noqa: E402

from cveval.compat.torchmetrics import EvaluatorMetric  # noqa: E402
from tests.far import far  # noqa: E402

GENERATOR = torch.Generator().manual_seed(0)
GT = torch.randint(3, (6, 20, 24), generator=GENERATOR)
LOGITS = torch.randn(6, 3, 20, 24, generator=GENERATOR).scatter_add(
    1, GT[:, None], torch.ones(6, 1, 20, 24)
)
PLANES = torch.rand(6, 3, 20, 24, generator=GENERATOR) > 0.6
BOX = {"boxes": [[10, 10, 50, 50]], "labels": [1]}


def fed(metric, *sides):
    for start in range(0, len(sides[0]), 2):
        metric.update(*(side[start : start + 2] for side in sides))
    return metric.compute()


def masks(**options):
    return EvaluatorMetric(MaskEvaluator(num_classes=3), **options)


def mean_iou(images=slice(None)):
    return np.float32(cveval.evaluate_masks(GT[images], LOGITS[images].argmax(1)).summary["mIoU"])


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize(
    ("task", "options", "pred", "gt"),
    [
        ("masks", {"num_classes": 3}, far(LOGITS), far(GT)),
        ("masks", {"num_classes": 3, "surface": True, "boundary": True}, LOGITS, GT),
        ("masks", {"num_classes": 3, "multilabel": True}, LOGITS > 0, PLANES),
        ("masks", {"multilabel": True, "threshold": 0.5}, far(LOGITS.sigmoid()), far(PLANES)),
        ("masks", {"soft": True}, LOGITS[:, 1].sigmoid(), GT == 1),
        ("classify", {}, LOGITS[:, :, 0, 0].softmax(1), GT[:, 0, 0]),
        ("regress", {}, LOGITS[:, 0, 0, 0], LOGITS[:, 1, 0, 0]),
        ("detect", {"class_names": {1: "dog"}}, [BOX | {"scores": [0.5]}] * 5, [BOX] * 5),
    ],
)
def test_it_gives_what_its_evaluator_gives(task, options, pred, gt):
    evaluator = cveval.Evaluator(task, **options)
    metric = EvaluatorMetric(evaluator, per_class=True)
    values, result = fed(metric, pred, gt), fed(evaluator, pred, gt)
    np.testing.assert_equal(metric.result().to_dict(), result.to_dict())
    np.testing.assert_equal(
        {key: value.item() for key, value in values.items()},
        {key: np.float32(value) for key, value in result.flatten(per_class=True).items()},
    )


def test_it_is_a_metric():
    metric = masks(key="mIoU")
    assert metric(LOGITS[:2], GT[:2]) == mean_iou(slice(2))
    assert metric(preds=LOGITS[2:], target=GT[2:]) == mean_iou(slice(2, None))
    metric.set_dtype(torch.half).persistent(True)
    torch.save(metric.state_dict(), checkpoint := io.BytesIO())
    loaded = masks(key="mIoU")
    loaded.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True))
    loaded.update(LOGITS[:0], GT[:0])
    for one in pickle.loads(pickle.dumps(metric)), metric.clone(), loaded, metric:
        assert one.compute() == mean_iou()
    metric.reset()
    assert fed(metric, LOGITS[:2], GT[:2]) == mean_iou(slice(2))
    running = torchmetrics.wrappers.Running(masks(key="mIoU"), window=2)
    assert fed(running, LOGITS, GT) == mean_iou(slice(2, None))


@pytest.mark.filterwarnings("ignore:.*the void label")
def test_a_collection_shares_only_the_state_of_equal_evaluators():
    voided = MaskEvaluator(num_classes=3, ignore_index=2)
    members = {"a": masks(key="mIoU"), "b": masks(), "c": EvaluatorMetric(voided, key="mIoU")}
    jaccard = torchmetrics.JaccardIndex("multiclass", num_classes=3)
    collection = torchmetrics.MetricCollection(members | {"d": jaccard})
    # The first batch decides the groups, and this one would count alike for all.
    collection.update(preds=GT[:1] % 2, target=GT[:1] % 2, image_ids=[0])
    assert list(collection.compute_groups.values()) == [["a", "b"], ["c"], ["d"]]
    collection.reset()
    values = fed(collection, LOGITS, GT)
    assert values["a"] == values["mIoU"] == mean_iou() == pytest.approx(values["d"].item())
    assert values["c"] == np.float32(fed(voided, LOGITS, GT).summary["mIoU"]) != values["a"]
    with pytest.raises(InputError, match="other settings"):
        fed(torchmetrics.MetricCollection(members, compute_groups=[["a", "c"]]), LOGITS, GT)


def test_a_ground_truth_is_held_once_and_tells_evaluators_apart(datasets):
    dataset = json.loads((datasets / "coco/gt.json").read_text())
    pred = [BOX | {"image_id": 1, "scores": [0.9]}]
    metric = EvaluatorMetric(DetectionEvaluator(dataset))
    # One batch alone lacks no images.
    assert metric(pred).keys() >= {"AP", "AP50"}
    assert len(metric.batches[0]) < 4000
    with pytest.warns(InputWarning, match="no update brought") as caught:
        metric.result()
    assert caught[0].filename == __file__
    dataset["annotations"][-1]["bbox"][0] += 1
    (other := EvaluatorMetric(DetectionEvaluator(dataset))).merge_state(metric)
    with pytest.raises(InputError, match="other settings"):
        other.result()


def test_mistakes_are_named_and_change_nothing():
    metric, used = masks(key="miou"), MaskEvaluator(num_classes=3)
    with pytest.raises(InputError):
        metric.update(GT + 5, GT)
    assert metric.batches == []
    with pytest.raises(InputError, match="'mIoU'"):
        fed(metric, LOGITS, GT)
    used.update(GT, GT)
    for given, text in (used, "reset"), (MaskEvaluator, "one of cveval's"):
        with pytest.raises(InputError, match=text):
            EvaluatorMetric(given)


def test_a_batch_that_is_refused_in_forward_loses_no_earlier_one():
    metric = masks(key="mIoU")
    metric(LOGITS, GT)
    with pytest.raises(InputError):
        metric(GT + 5, GT)
    assert metric.compute() == mean_iou()


def test_compiled_code_may_call_evaluators_and_their_metrics():
    metric, own, boxes = masks(key="mIoU"), MaskEvaluator(num_classes=3), DetectionEvaluator()

    @torch.compile(backend="eager")
    def step(logits, gt):
        own.update(logits * 2, gt)
        boxes.update([BOX | {"scores": logits[0, 0, 0, :1].sigmoid()}], [BOX])
        return metric(logits * 2, gt), own.compute()

    value, result = step(LOGITS, GT)
    assert value == np.float32(result.summary["mIoU"]) == mean_iou()
    assert boxes.compute().summary["AP"] == pytest.approx(1)
