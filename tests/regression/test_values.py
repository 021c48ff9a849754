import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from cveval import InputError, InputWarning, evaluate_regression


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@settings(max_examples=50)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([(40,), (9, 7), (3, 1, 5, 6), (3, 200, 170)]),
    st.sampled_from(["f8", "f4", "f2", "u1", ">i4"]),
    st.booleans(),
)
def test_against_scikit_learn(seed, shape, dtype, masked):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.uniform(0 if dtype == "u1" else -9, 9, (2, *shape)).astype(dtype)
    valid = rng.random(shape) < (0.7 if masked else 1)
    summary = evaluate_regression(truth, predicted, mask=valid if masked else None).summary
    y, guess = truth[valid].astype(float), predicted[valid].astype(float)
    expected = {
        "MAE": metrics.mean_absolute_error(y, guess),
        "MSE": metrics.mean_squared_error(y, guess),
        "RMSE": metrics.root_mean_squared_error(y, guess),
        "MAPE": metrics.mean_absolute_percentage_error(y[y != 0], guess[y != 0]),
        "R2": metrics.r2_score(y, guess),
    }
    if shape == (9, 7) and not masked:
        expected["R2"] = metrics.r2_score(truth.astype(float), predicted.astype(float))
    assert summary == pytest.approx(expected, rel=0, abs=1e-10)


def test_a_large_offset_costs_no_digits_and_threads_change_no_bit():
    rng = np.random.default_rng(0)
    whole, error = np.sort(rng.integers(0, 50, 100_000)), rng.integers(-9, 9, 100_000)
    truth = whole + 1e15
    one, many = (evaluate_regression(truth, truth + error, threads=n).summary for n in (1, 3))
    variation = int(whole @ whole) - Fraction(int(whole.sum()) ** 2, len(whole))
    assert one["R2"] == pytest.approx(float(1 - int(error @ error) / variation), rel=1e-15, abs=0)
    assert one == many


def test_masks_hide_nan_and_leave_the_input_alone():
    truth, predicted = np.array([[1, np.nan], [3, np.inf]]), np.array([[2.0, 0], [6, 0]])
    for mask in ([[1, 0], [1, 0]], [255, 0], [[[True, False], [True, False]]]):
        result = evaluate_regression(truth, predicted, mask=mask)
        assert result.summary["MAE"] == 2
        assert result.settings == {"value_count": 2, "masked_count": 2}
    assert evaluate_regression(np.ma.masked_invalid(truth), predicted).summary["MAE"] == 2
    assert evaluate_regression([1, 2], predicted[:, :1]).summary["MAE"] == 2.5
    assert predicted.tolist() == [[2, 0], [6, 0]]


@pytest.mark.parametrize(
    ("truth", "predicted", "undefined"),
    [
        ([], [], {"MAE", "MSE", "RMSE", "MAPE", "R2"}),
        ([0.1] * 70_000, [1] * 70_000, {"R2"}),
        (2, 3, {"R2"}),
        ([0, 0], [1, 2], {"MAPE", "R2"}),
        ([0, -2], [1, -3], set()),
    ],
    ids=["empty", "constant", "scalar", "zeros", "a zero"],
)
def test_undefined_values_warn(truth, predicted, undefined):
    with pytest.warns(InputWarning):
        summary = evaluate_regression(truth, predicted).summary
    assert {key for key, value in summary.items() if math.isnan(value)} == undefined


@pytest.mark.parametrize(
    ("truth", "predicted", "mask", "words"),
    [
        ([1, 2], [1, 2, 3], None, r"shape \(2,\), but predicted has \(3,\)"),
        (np.ones((2, 3)), np.ones((3, 2)), None, "shape"),
        ([[1, 2], [3, 4]], [[1, 2], [np.nan, 4]], [1, 0], r"predicted\[1, 0\] is nan"),
        ([1, np.inf], [1, np.inf], None, r"truth\[1\] is inf"),
        (["a"], [1], None, "text"),
        ([1, 2], [1, 2], [0.5, 1], "no mask"),
        ([1, 2], [1, 2], [np.nan, 1], "no mask"),
        ([1, 2], [1, 2], [1, 0, 1], "broadcasts"),
    ],
)
def test_errors(truth, predicted, mask, words):
    with pytest.raises(InputError, match=words):
        evaluate_regression(truth, predicted, mask=mask)


def outputs(samples, count):
    """Outputs of very different levels, and a model that knows only those."""
    rng = np.random.default_rng(0)
    gt = rng.normal(1000 * np.arange(count), 1, (samples, count))
    return gt, rng.normal(gt.mean(axis=0), 1, gt.shape)


@pytest.mark.parametrize("shape", [(200, 2), (5, 16), (400, 50)])
def test_r2_of_a_table_is_the_mean_of_its_outputs(shape):
    gt, pred = outputs(*shape)
    result = evaluate_regression(gt, pred)
    assert result.summary["R2"] == pytest.approx(metrics.r2_score(gt, pred), abs=1e-10)
    own = metrics.r2_score(gt, pred, multioutput="raw_values")
    assert [row["R2"] for row in result.per_class.values()] == pytest.approx(own)
    pooled = evaluate_regression(gt, pred, multioutput="pooled")
    assert pooled.summary["R2"] == pytest.approx(metrics.r2_score(gt.ravel(), pred.ravel()))


def test_named_columns_are_outputs_even_with_a_mask():
    pandas = pytest.importorskip("pandas")
    gt, pred = outputs(30, 2)
    valid = np.arange(60).reshape(30, 2) % 7 > 0
    frames = pandas.DataFrame(gt, columns=["x", "z"]), pandas.DataFrame(pred, columns=["x", "z"])
    result = evaluate_regression(frames[0], frames[1][["z", "x"]], mask=valid)
    own = [metrics.r2_score(gt[valid[:, at], at], pred[valid[:, at], at]) for at in (0, 1)]
    assert result.per_class["z"]["R2"] == pytest.approx(own[1])
    assert result.summary["R2"] == pytest.approx(np.mean(own))


def test_a_constant_output_counts_as_in_scikit_learn():
    gt, pred = outputs(30, 3)
    gt[:, 1] = 4
    with pytest.warns(InputWarning, match="output '1'"):
        assert evaluate_regression(gt, pred).summary["R2"] == pytest.approx(
            metrics.r2_score(gt, pred)
        )


def test_an_image_is_pooled_and_what_may_be_either_is_refused():
    rng = np.random.default_rng(0)
    for depth in np.add.outer(np.arange(48.0), np.arange(1, 65) ** 2), rng.uniform(1, 9, (48, 64)):
        pred = depth + rng.normal(0, 3, depth.shape)
        r2 = evaluate_regression(depth, pred).summary["R2"]
        assert r2 == pytest.approx(metrics.r2_score(depth.ravel(), pred.ravel()))
    gt, pred = outputs(100, 40)
    with pytest.raises(InputError, match="--multioutput"):
        evaluate_regression(gt, pred)
    r2 = evaluate_regression(gt, pred, multioutput="mean").summary["R2"]
    assert r2 == pytest.approx(metrics.r2_score(gt, pred))


@pytest.mark.parametrize("order", "CF")
def test_a_wide_table_of_time_series_is_no_image(order):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(200, 41)).cumsum(0)
    gt = np.asarray(walks[:, 1:] + 3 * walks[:, :1] + 50 * np.arange(40), order=order)
    pred = gt + rng.normal(0, 9, gt.shape)
    with pytest.raises(InputError, match=r"200 samples of 40 outputs.*--multioutput mean"):
        evaluate_regression(gt, pred)
