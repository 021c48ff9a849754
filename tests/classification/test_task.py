"""Classification through what all tasks share: slices, comparisons and the evaluator."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cveval
from cveval.results.packing import pack_value, unpack_value

pytestmark = pytest.mark.filterwarnings("ignore::cveval.InputWarning")


def problem(form, samples=900):
    rng = np.random.default_rng(samples)
    gt = rng.integers(2 if form == "binary" else 3, size=samples)
    if form == "binary":
        return gt, rng.random(samples).round(5), {}
    if form == "names":
        return np.array(list("cab"))[np.sort(gt)], np.array(list("cab"))[gt // 2], {}
    # Tied scores make few levels, and others more than a byte can number.
    return gt, rng.normal(size=(samples, 3)).round(0 if form == "tied" else 6), {"logits": True}


@pytest.mark.parametrize("form", ["binary", "tied", "logits", "names"])
def test_a_slice_has_the_values_of_its_samples_alone(form):
    gt, pred, options = problem(form)
    given = pred.copy()
    whole = cveval.evaluate_classification(gt, given, **options)
    given[:] = given[0]
    groups = np.minimum(np.arange(len(gt)) % 40, 2)
    for name, one in cveval.slices(
        unpack_value(pack_value(whole)), dict(enumerate(groups))
    ).items():
        rows, names = groups == int(name), list(whole.per_class)
        alone = cveval.evaluate_classification(gt[rows], pred[rows], class_names=names, **options)
        np.testing.assert_equal(one.summary, alone.summary)
        for label, row in one.per_class.items():
            np.testing.assert_equal(row, {key: alone.per_class[label][key] for key in row})


def test_more_levels_than_two_bytes_can_number():
    gt, pred, _ = problem("binary", 120_000)
    whole = cveval.evaluate_classification(gt, pred)
    assert whole._ranking.ranks.dtype == np.int32
    alone = cveval.evaluate_classification(gt[::2], pred[::2])
    assert whole._rescore(np.arange(0, len(gt), 2))[0] == alone.summary


@pytest.mark.parametrize("form", ["binary", "logits", "names"])
@pytest.mark.parametrize("with_ids", [False, True])
def test_batches_change_nothing(form, with_ids):
    gt, pred, options = problem(form, 60)
    evaluator, batches = cveval.Evaluator("classify", **options), np.split(np.arange(60), [1, 1, 9])
    for rows in [*batches[::-1], batches[2]] if with_ids else batches:
        given = pred[rows]
        evaluator.update(given, gt[rows], image_ids=rows if with_ids else None)
        given[:] = pred[0]
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    whole = cveval.evaluate_classification(gt, pred, **options)
    assert (result.to_dict(), result.gt_digest) == (whole.to_dict(), whole.gt_digest)
    np.testing.assert_equal(result.table("samples"), whole.table("samples"))


def test_an_evaluator_refuses_what_cannot_be_joined():
    evaluator = cveval.Evaluator("classify")
    with pytest.raises(cveval.InputError, match=r"scores\[0, 1\] is nan"):
        evaluator.update([[0.5, np.nan]], [0])
    with pytest.raises(cveval.InputError, match="1 image_ids for 2"):
        evaluator.update([0, 1], [0, 1], image_ids=[7])
    assert evaluator.compute().settings["sample_count"] == 0
    evaluator.update([[0.5, 0.5]], [0])
    evaluator.update([1], [1])
    with pytest.raises(cveval.InputError, match="batches differ"):
        evaluator.compute()


def test_samples_have_the_ids_and_the_columns_of_their_file(tmp_path):
    gt, pred, groups = (tmp_path / name for name in ("gt.csv", "pred.csv", "groups.csv"))
    gt.write_text("image,label,site\na.jpg,cat,north\nb.jpg,dog,south\nc.jpg,dog,south\n")
    pred.write_text("image,prob_cat,prob_dog\nc.jpg,0.75,0.25\nb.jpg,0,1\na.jpg,0.5,0.5\n")
    groups.write_text("image,site\nc.jpg,south\nb.jpg,south\na.jpg,north\n")
    evaluator = cveval.Evaluator("classify")
    evaluator.update(pred, gt)
    evaluator.update(pred, gt)
    with ThreadPoolExecutor(1) as pool:
        whole = cveval.evaluate_classification(gt, pred, executor=pool)
    for result in (unpack_value(pack_value(whole)), evaluator.compute()):
        for by in ("site", groups):
            found = {
                name: one.summary["accuracy"] for name, one in cveval.slices(result, by).items()
            }
            assert found == {"north": 1, "south": 0.5}
        last = [column[-1] for column in result.table("samples").values()]
        assert last[:5] == ["c.jpg", "dog", "cat", 0.75, 1]
        assert result.worst_images(1) == [("c.jpg", -np.log(0.25))]


def test_models_may_differ_in_their_form_and_ground_truths_may_not():
    gt, logits, options = problem("logits", 60)
    a = cveval.evaluate_classification(gt, logits, **options)
    b = cveval.evaluate_classification(gt, np.eye(3)[gt], class_names=list("abc"))
    assert cveval.compare(a, b, resamples=40).verdict == "better"
    with pytest.raises(cveval.InputError, match="ground truth"):
        cveval.compare(a, cveval.evaluate_classification(gt[::-1], logits))
