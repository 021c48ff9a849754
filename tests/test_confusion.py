import numpy as np
import pytest
from sklearn import metrics

from cveval import InputError
from cveval.confusion import confusion_matrix
from tests.reference import confusion as reference


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, ">u2"])
def test_equals_twin_and_scikit_learn(dtype):
    gt, pred = np.random.default_rng(0).integers(0, 5, (2, 500)).astype(dtype)
    counts = confusion_matrix(gt, pred, 6)
    assert np.array_equal(counts, reference.confusion_matrix(gt, pred, 6))
    assert np.array_equal(counts, metrics.confusion_matrix(gt, pred, labels=range(6)))


def test_no_labels():
    assert confusion_matrix(np.zeros(0, int), np.zeros(0, int), 2).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_label_out_of_range(label):
    with pytest.raises(InputError, match=f"Position 1.*{label}"):
        confusion_matrix(np.array([0, 1]), np.array([0, label]), 3)
