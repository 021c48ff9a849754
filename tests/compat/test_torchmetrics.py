"""`MeanAveragePrecision` against torchmetrics' own."""

import copy
import pickle
import sys
import types
import warnings

import numpy as np
import pytest

from cveval import InputError, InputWarning
from tests.streams import stream_set

torchmetrics = pytest.importorskip("torchmetrics")
import torch  # noqa: E402

from cveval.compat.torchmetrics import MeanAveragePrecision  # noqa: E402
from tests.far import far  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def box_convert(boxes, in_fmt, out_fmt):
    """torchvision's, for the one way that torchmetrics asks for."""
    a, b, c, d = boxes.unbind(-1)
    if in_fmt == "cxcywh":
        a, b, c, d = a - 0.5 * c, b - 0.5 * d, a + 0.5 * c, b + 0.5 * d
    return boxes if in_fmt == out_fmt else torch.stack([a, b, c - a, d - b], -1)


@pytest.fixture
def original(monkeypatch):
    from torchmetrics.detection import mean_ap

    monkeypatch.setattr(mean_ap, "_TORCHVISION_AVAILABLE", True)
    monkeypatch.setitem(sys.modules, "torchvision", types.ModuleType("torchvision"))
    monkeypatch.setitem(
        sys.modules, "torchvision.ops", types.SimpleNamespace(box_convert=box_convert)
    )
    return mean_ap.MeanAveragePrecision


def tensors(seed, box_format="xyxy", dtype=torch.float32):
    """Predictions and targets with both boxes and masks. Some targets state their areas."""
    _, _, images = stream_set(seed, "segm")
    sides = [], []
    for at, image in enumerate(images):
        for side, one in zip(sides, image, strict=True):
            masks = torch.tensor(one["masks"]).reshape(-1, 150, 200).bool()
            boxes = [
                [xs.min(), ys.min(), xs.max() + 1.3, ys.max() + 1.1] if len(xs) else [0.0] * 4
                for ys, xs in map(np.nonzero, masks.numpy())
            ]
            boxes = torch.tensor(boxes).reshape(-1, 4)
            if box_format != "xyxy":
                boxes[:, 2:] -= boxes[:, :2]
                boxes[:, :2] += boxes[:, 2:] / 2 * (box_format == "cxcywh")
            entry = {"masks": masks, "boxes": boxes.to(dtype)}
            entry |= {k: torch.tensor(one[k]).long() for k in ("labels", "iscrowd") if k in one}
            keys = ("scores", "area") if at % 2 else ("scores",)
            side.append(entry | {k: torch.tensor(one[k]).float() for k in keys if k in one})
    return sides


def fed(metric, preds, target):
    for start in range(0, len(preds), 2):
        metric.update(preds[start : start + 2], target[start : start + 2])
    return metric.compute()


def assert_same(result, expected):
    assert list(result) == list(expected)
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same(result[key], value)
        else:
            torch.testing.assert_close(result[key], value, rtol=0, atol=0, msg=str(key))


ALL = {"class_metrics": True, "extended_summary": True}


@pytest.mark.parametrize(
    "options",
    [
        {},
        ALL,
        ALL | {"iou_type": "segm"},
        ALL | {"iou_type": ("bbox", "segm"), "box_format": "cxcywh"},
        ALL | {"iou_type": ("segm", "bbox"), "average": "micro"},
        {"average": "micro", "iou_type": ("bbox", "segm"), "box_format": "xywh"},
        ALL | {"max_detection_thresholds": [2, 300, 5]},
        ALL | {"max_detection_thresholds": [1, 2, 7], "backend": "faster_coco_eval"},
        ALL | {"iou_thresholds": [n / 20 for n in range(20)], "rec_thresholds": [0.5, 0.1, 0.9]},
    ],
    ids=str,
)
def test_every_key_and_bit(options, original):
    for seed in range(1, 4):
        sides = tensors(seed, options.get("box_format", "xyxy"))
        expected = fed(original(**options), *sides)
        assert_same(
            fed(MeanAveragePrecision(**options), *(far(sides) if seed % 2 else sides)), expected
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half, torch.int64, torch.float64])
def test_boxes_are_converted_in_their_own_precision(dtype, original):
    sides = tensors(3, "cxcywh", dtype)
    assert_same(*(fed(kind("cxcywh", **ALL), *sides) for kind in (MeanAveragePrecision, original)))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_empty_sides(iou_type, original):
    preds, target = tensors(3)
    none = [[{key: value[:0] for key, value in one.items()} for one in s] for s in (preds, target)]
    for sides in (none[0], target), (preds, none[1]), none, ([], []):
        kinds = MeanAveragePrecision, original
        assert_same(*(fed(kind(iou_type=iou_type, **ALL), *sides) for kind in kinds))


def test_the_faults_of_the_original_are_named():
    preds, target = tensors(3)
    target[0] = {key: value[:0] for key, value in target[0].items()}
    preds[0] = preds[1]
    with pytest.warns(InputWarning, match="image without objects"):
        fed(MeanAveragePrecision(iou_type="segm"), preds, target)
    with pytest.warns(InputWarning, match="map is -1"):
        fed(MeanAveragePrecision(max_detection_thresholds=[1, 10, 300]), preds, target)


def test_it_is_a_metric(original):
    preds, target = tensors(3)
    metric, expected = MeanAveragePrecision(), fed(original(), preds, target)
    assert_same(metric(preds[:2], target[:2]), fed(original(), preds[:2], target[:2]))
    metric(preds[2:], target[2:])
    metric.set_dtype(torch.half).persistent(True)
    (loaded := MeanAveragePrecision()).load_state_dict(metric.state_dict())
    for one in (pickle.loads(pickle.dumps(metric)), copy.deepcopy(metric), loaded, metric):
        assert_same(one.compute(), expected)
    assert metric["map"].compute() == expected["map"]
    (other := MeanAveragePrecision(iou_thresholds=[0.3])).load_state_dict(metric.state_dict())
    with pytest.raises(InputError, match="other arguments"):
        other.compute()
    metric.reset()
    assert metric.compute()["map"] == -1


def test_a_collection_shares_only_equal_matches(original):
    def collection(kind):
        own = {"a": kind(), "b": kind(class_metrics=True), "c": kind(iou_thresholds=[0.2] * 10)}
        return torchmetrics.MetricCollection(own, prefix="val/")

    preds, target = ([{key: value[:0] for key, value in s[0].items()}] * 2 + s for s in tensors(3))
    own = collection(MeanAveragePrecision)
    assert_same(fed(own, preds, target), fed(collection(original), preds, target))
    assert list(own.compute_groups.values()) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_the_members_of_a_stated_group_keep_their_own_settings(iou_type, original):
    settings = {
        "a": {"iou_thresholds": [0.5]},
        "b": {"iou_thresholds": [0.75], "class_metrics": True},
        "c": {"average": "micro", "max_detection_thresholds": [1, 2, 100]},
        "d": {"iou_thresholds": [0.75]},
    }
    (preds, target), seen = tensors(3), []
    for kind, groups in (MeanAveragePrecision, [list(settings)]), (original, False):
        members = {name: kind(iou_type=iou_type, **own) for name, own in settings.items()}
        collection = torchmetrics.MetricCollection(members, compute_groups=groups)
        steps = {"first": fed(collection, preds[:3], target[:3])}
        steps["member"] = collection["b"].compute()
        steps["copy"] = fed(collection := pickle.loads(pickle.dumps(collection)), preds, target)
        collection.reset()
        steps["forward"] = collection(preds[:2], target[:2])
        seen.append(steps | {"second": fed(collection, preds[2:], target[2:])})
    assert_same(*seen)


def test_matches_under_other_settings_are_never_scored():
    members = {"a": MeanAveragePrecision(), "b": MeanAveragePrecision(iou_type="segm")}
    with pytest.raises(InputError, match="same iou_type"):
        fed(torchmetrics.MetricCollection(members, compute_groups=[["a", "b"]]), *tensors(3))
    fed(metric := MeanAveragePrecision(), *tensors(3))
    metric.iou_thresholds = [0.3]
    with pytest.raises(InputError, match="other arguments"):
        fed(metric, *tensors(3))


def test_running_scores_its_window(original):
    preds, target = tensors(3)
    running = torchmetrics.wrappers.Running(MeanAveragePrecision(), window=2)
    for at in range(4):
        (running if at % 2 else running.update)([preds[at]], [target[at]])
    # Running adds each batch in front of those before it.
    expected = fed(original(), preds[3:1:-1], target[3:1:-1])
    assert expected["map"] > 0
    assert_same(running.compute(), expected)
    assert_same(running.compute(), expected)


def test_update_may_be_called_by_compiled_code(original):
    (preds, target), metric = tensors(3), MeanAveragePrecision()
    assert_same(
        torch.compile(fed, backend="eager")(metric, preds[:2], target[:2]),
        fed(original(), preds[:2], target[:2]),
    )


def test_ranks_are_gathered_where_they_can_talk(monkeypatch):
    class Elsewhere(torch.Tensor):
        device = torch.device("meta")

    def gather(tensor, group):
        raise LookupError(tensor.device.type)

    preds, target = tensors(3)
    preds[0]["scores"] = preds[0]["scores"].as_subclass(Elsewhere)
    metric = MeanAveragePrecision(dist_sync_fn=gather, distributed_available_fn=lambda: True)
    with pytest.raises(LookupError, match="meta"):
        fed(metric, preds, target)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_backend", lambda group: "nccl")
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    assert MeanAveragePrecision()._gathering_device(None) == torch.device("cuda", 3)


def test_keys_that_a_transform_left_unfiltered(original):
    preds, target = tensors(3)
    for pred, gt in zip(preds, target, strict=True):
        gt["iscrowd"] = torch.zeros(len(gt["labels"]) + 2).long()
        gt["difficult"] = pred["area"] = torch.zeros(99)
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        assert_same(fed(MeanAveragePrecision(), preds, target), fed(original(), preds, target))
    for gt in target:
        gt["area"] = torch.arange(len(gt["labels"]) + 2) * 700.0
    with pytest.warns(InputWarning, match="labels_getter"):
        assert_same(
            fed(MeanAveragePrecision(), far(preds), far(target)), fed(original(), preds, target)
        )


def test_the_state_does_not_grow_with_the_masks():
    sizes = set()
    for scale in (1, 3):
        preds, target = tensors(3)
        for one in preds + target:
            one["masks"] = one["masks"].repeat(1, scale, scale)
        fed(metric := MeanAveragePrecision(iou_type="segm"), preds, target)
        sizes.add(sum(tensor.numel() for tensor in metric.matches))
    assert len(sizes) == 1
