"""Regression through what all tasks share: slices, comparisons and the evaluator."""

import pickle

import numpy as np
import pytest

import cveval
from cveval.results.packing import pack_value, unpack_value

SHAPES = [(12,), (12, 3), (12, 5, 4), (12, 300, 300)]


def problem(shape, masked):
    rng = np.random.default_rng(0)
    gt = rng.normal(9, 1, shape)
    pred, mask = gt + rng.normal(size=shape), rng.random(shape) < 0.8
    mask[2] = False
    return (np.where(mask, gt, np.nan), pred, mask) if masked else (gt, pred, None)


def cut(sides, rows):
    return [None if side is None else side[rows] for side in sides]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("masked", [False, True])
def test_a_slice_has_the_values_of_its_units_alone(shape, masked):
    sides = problem(shape, masked)
    whole = unpack_value(pack_value(cveval.evaluate_regression(*sides[:2], mask=sides[2])))
    gt, pred, mask = cut(sides, slice(0, 12, 2))
    one = cveval.slices(whole, {at: at % 2 for at in range(12)})["0"]
    alone = cveval.evaluate_regression(gt, pred, mask=mask)
    assert (one.summary, one.per_class) == (alone.summary, alone.per_class)
    errors = np.abs(sides[0] - sides[1])
    assert whole.summary["MAE"] == pytest.approx(np.nanmean(errors), rel=1e-13)
    if not whole.per_class:
        r2 = 1 - np.nanmean(errors**2) / np.nanvar(sides[0])
        assert whole.summary["R2"] == pytest.approx(r2, rel=1e-10)
    table = whole.table("images" if len(shape) > 2 else "samples")
    assert table["MAE"][0] == pytest.approx(np.nanmean(errors[0]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("with_ids", [False, True])
def test_batches_change_no_bit(shape, masked, with_ids):
    sides, evaluator = problem(shape, masked), cveval.Evaluator("regress")
    batches = np.split(np.arange(12), [1, 1, 5])
    for rows in [*batches[::-1], batches[2]] if with_ids else batches:
        gt, pred, mask = cut(sides, rows)
        evaluator.update(pred, gt, mask=mask, image_ids=rows if with_ids else None)
        gt[:] = pred[:] = 0
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    whole = cveval.evaluate_regression(*sides[:2], mask=sides[2])
    assert (result.to_dict(), result.gt_digest) == (whole.to_dict(), whole.gt_digest)


def test_a_batch_that_may_be_an_image_or_a_table_is_refused():
    with pytest.raises(cveval.InputError, match="multioutput"):
        cveval.Evaluator("regress").update(np.ones((4, 40)), np.ones((4, 40)))


@pytest.mark.parametrize("shape", [(40, 40), (40, 40, 3)])
def test_one_image_has_no_interval(shape):
    gt, pred, _ = problem(shape, masked=False)
    with pytest.raises(cveval.InputError, match="2 or more images"):
        cveval.bootstrap(cveval.evaluate_regression(gt, pred, multioutput="pooled"))


def test_a_bad_value_is_located_in_the_whole_stack():
    gt = np.ones((3, 1024, 1024), np.float32)
    gt[2, 5, 7] = np.inf
    with pytest.raises(cveval.InputError, match=r"truth\[2, 5, 7\] is inf"):
        cveval.evaluate_regression(gt, np.ones_like(gt))


def test_a_file_is_sliced_by_its_own_column(tmp_path):
    path = tmp_path / "both.csv"
    path.write_text("id,y_true,y_pred,site\na,1,2,x\nb,4,1,y\nc,2,2,x\n")
    result = cveval.evaluate_regression(path, path)
    assert {n: s.summary["MAE"] for n, s in cveval.slices(result, "site").items()} == {
        "x": 0.5,
        "y": 3,
    }
    assert [column[1] for column in result.table("samples").values()][:4] == ["b", 4, 1, -3]
    assert result.worst_images(1) == [("b", 3)]


@pytest.mark.parametrize("shape", [(40,), (40, 5, 5)])
def test_compare_checks_the_ground_truth(shape):
    gt, pred, _ = problem(shape, masked=False)
    a = cveval.evaluate_regression(gt, pred)
    assert cveval.compare(a, cveval.evaluate_regression(gt, gt), resamples=40).verdict == "better"
    gt[7] += 1
    with pytest.raises(cveval.InputError, match="differs in '7'"):
        cveval.compare(a, cveval.evaluate_regression(gt, pred))
