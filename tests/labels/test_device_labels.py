"""Label tensors that are counted on their device, against the same arrays on the host."""

import sys
import types

import numpy as np
import pytest

from cveval import MaskEvaluator
from cveval.base.tensors import as_array
from cveval.labels import device
from cveval.labels.cells import merge_cells
from cveval.labels.counting import count_pair
from cveval.labels.pairs import mask_pairs
from cveval.labels.settings import mask_settings
from tests.streams import label_images

torch = pytest.importorskip("torch")
from tests.far import Far, far  # noqa: E402

GT, PRED = (torch.from_numpy(side) for side in label_images(0))
SOFT = torch.from_numpy(np.random.default_rng(0).integers(0, 11, GT.shape) / 10)


def assert_counted_alike(gt, pred, moved=far, **options):
    settings = mask_settings(**options)
    cells = device.count_on_device(moved(gt), moved(pred), settings)
    expected = [count_pair(pair, settings) for pair in mask_pairs(gt, pred, settings)[0]]
    assert [(a.tolist(), b) for a, b in cells] == [
        (merge_cells([a]).tolist(), b) for a, b in expected
    ]


@pytest.mark.parametrize(
    ("gt", "pred"),
    [
        (GT, PRED),
        (GT.long(), PRED.int()),
        (GT.to(torch.uint16), PRED.half()),
        (GT.bfloat16(), PRED.float().requires_grad_()),
        (GT > 1, PRED > 1),
        (GT.long().masked_fill(GT == 255, -100), PRED),
        (GT.long() * 70_001 - 9, PRED.long() * 1_000_003),
        (GT[:, None], PRED),
        (GT[0], PRED[0]),
        (GT[0, :, :, None], PRED[0]),
        (GT[None], PRED[None]),
        (GT.transpose(1, 2), PRED.transpose(1, 2).contiguous()),
        ([GT[0], GT[1, :5]], [PRED[0], PRED[1, :5]]),
        (GT, list(PRED)),
    ],
)
def test_the_cells_are_those_of_the_host(gt, pred):
    assert_counted_alike(gt, pred)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.half, torch.bfloat16])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5, 0.7, 300])
def test_a_threshold_cuts_as_on_the_host(dtype, threshold):
    assert_counted_alike(GT, SOFT.to(dtype), threshold=threshold)


@pytest.mark.parametrize(
    ("gt", "pred", "options"),
    [
        (GT, SOFT, {}),
        (GT, SOFT / 0, {"threshold": 0.5}),
        (GT, PRED[:, :5], {"resize": True}),
        (GT, PRED[:3], {}),
        (GT.long() << 54, PRED.long() << 54, {}),
        (GT[:0], PRED[:0], {}),
        (torch.zeros(20, 20, 3).byte(), torch.zeros(20, 20, 3).byte(), {}),
    ],
)
def test_what_is_odd_is_left_to_the_host(gt, pred, options):
    assert device.count_on_device(far(gt), far(pred), mask_settings(**options)) is None


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
@pytest.mark.parametrize(
    "options", [{"num_classes": 3}, {"threshold": 1.5, "multilabel": False}, {"instances": True}]
)
def test_unsigned_labels_score_as_on_the_host(dtype, options):
    for shape in (2, 4, 20, 20), (2, 3, 20, 20), (2, 20, 20):
        labels = np.random.default_rng(0).integers(3, size=(2, *shape))
        sides, summaries = list(torch.from_numpy(labels).to(dtype)), []
        for given in sides, far(sides):
            evaluator = MaskEvaluator(**options)
            evaluator.update(*given)
            summaries.append(dict(evaluator.compute().summary))
        np.testing.assert_equal(*summaries)


def test_a_side_on_the_host_is_left_there():
    assert device.count_on_device(GT, far(PRED), mask_settings()) is None


def test_only_counts_are_copied():
    gt, pred = (far(side.long().repeat(1, 40, 40)) for side in (GT, PRED))
    Far.forget()
    cells = device.count_on_device(gt, pred, mask_settings())
    assert (Far.copies, Far.copied) == (2, 48 + sum(8 + 16 * len(one.cells) for one in cells))


def test_scores_become_labels_where_they_lie():
    scores = torch.randint(3, (2, 4, 5, 6), generator=torch.Generator().manual_seed(0)).bfloat16()
    labels = device.labels_on_device(far(scores), 1)
    assert (as_array(labels, "") == scores.float().numpy().argmax(1)).all()
    one_hot = torch.nn.functional.one_hot(PRED.long())
    for given in (one_hot, one_hot.bool(), one_hot.float()):
        assert (as_array(device.labels_on_device(far(given), -1, True), "") == PRED.numpy()).all()
    for given in (one_hot * 0, one_hot * 2, one_hot * 0 + 1, one_hot * 2 - 1):
        assert device.labels_on_device(far(given), -1, True) is None
    scores[1, 2, 3, 4] = torch.nan
    assert device.labels_on_device(far(scores), 1) is None


def test_cupy_is_asked_only_for_what_numpy_has(monkeypatch):
    class OnGpu(np.ndarray):
        __cuda_array_interface__, device = {}, "cuda:0"

        def get(self):
            return np.asarray(self)

    cupy = types.ModuleType("cupy")
    cupy.ndarray = OnGpu
    for name in ("arange", "argwhere", "bincount", "concatenate", "stack"):
        setattr(cupy, name, lambda *given, name=name: getattr(np, name)(*given).view(OnGpu))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert_counted_alike(GT.numpy(), PRED.numpy(), moved=lambda array: array.view(OnGpu))


def test_tensors_are_found_anywhere_in_lists():
    one = far(torch.tensor(1.0, requires_grad=True).bfloat16())
    assert as_array([[0, one], [one, one]], "").tolist() == [[0, 1], [1, 1]]
