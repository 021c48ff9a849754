"""The forms that labels and scores come in, and what is refused."""

import tracemalloc
import unicodedata

import numpy as np
import pytest

from cveval import InputError, InputWarning, evaluate_classification

GT = [0, 1, 2, 2]
SCORES = np.array([[4, 2, 2], [1, 6, 1], [2, 2, 4], [5, 1, 2]]) / 8
NAMES = ["emu", "cat", "dog"]


def test_forms_of_arrays_agree():
    expected = evaluate_classification(GT, SCORES).summary
    assert expected["accuracy"] == 0.75
    forms = [SCORES.tolist(), np.asfortranarray(SCORES), SCORES.astype(">f8"), SCORES.astype("f2")]
    for scores in forms:
        assert evaluate_classification(GT, scores).summary == expected
    for gt in (np.array(GT, float), np.array(GT, "u1")[:, None], np.eye(3)[GT]):
        assert evaluate_classification(gt, SCORES).summary == expected
    named = np.array(NAMES, object)[GT]
    assert evaluate_classification(named, SCORES, class_names=NAMES).summary == expected
    from_one = evaluate_classification(np.add(GT, 1), SCORES, class_names=dict(enumerate(NAMES, 1)))
    assert from_one.summary == expected
    assert from_one.to_dict()["confusion"] == [[1, 1, 1], [2, 2, 1], [3, 1, 1], [3, 3, 1]]


def test_tensors():
    torch = pytest.importorskip("torch")
    expected = evaluate_classification(GT, SCORES).summary
    scores = torch.tensor(SCORES, requires_grad=True)
    for form in (scores, scores.bfloat16(), list(scores)):
        assert evaluate_classification(torch.tensor(GT), form).summary == expected


def test_the_result_does_not_depend_on_the_callers_arrays():
    gt, scores = np.array(GT), SCORES.copy()
    evaluate_classification(gt, scores - 1, logits=True)
    result = evaluate_classification(gt, scores)
    assert np.array_equal(scores, SCORES)
    gt[:], scores[:] = 0, 0
    assert result.confusion_matrix.trace() == 3
    assert result.roc_curve("2").thresholds.tolist() == [np.inf, 0.5, 0.25, -np.inf]


def test_ties_go_to_the_first_column_but_in_top_k_to_the_last():
    with pytest.warns(InputWarning):
        summary = evaluate_classification([0], [[0.25] * 4], top_k=[3, 4]).summary
    assert (summary["accuracy"], summary["top3_accuracy"], summary["top4_accuracy"]) == (1, 0, 1)


@pytest.mark.parametrize("scores", [SCORES * 2, np.log(SCORES), SCORES * 4 - 1])
def test_no_silent_log_loss(scores):
    with pytest.warns(InputWarning, match="not probabilities.*logits=True"):
        summary = evaluate_classification(GT, scores).summary
    assert np.isnan(summary["log_loss"]) and summary["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("gt", "scores", "options", "words", "accuracy"),
    [
        (GT, SCORES, {"logits": True}, "look like probabilities", 0.75),
        ([0, 1], [-0.5, 0.25], {}, "above 0 count as positive", 1),
        ([0, 1], [10, 70], {"threshold": 50}, "not probabilities", 1),
        (["ok", "bad"], [0.9, 0.2], {}, "those of 'ok'", 1),
        (["a", "b", "c", "c"], SCORES, {}, "in this order", 0.75),
        ([0, 1, 1], [0.1, 0.2, 0.3], {}, "No sample is predicted as class '1'", 1 / 3),
        ([1, 2], [1.0, 2.0], {}, "hard labels", 1),
        (["cat", "dog"], [1, 0], {"class_names": NAMES}, "No sample truly is class 'emu'", 0.5),
    ],
)
def test_warnings(gt, scores, options, words, accuracy):
    with pytest.warns(InputWarning):
        result = evaluate_classification(gt, scores, **options)
    assert words in " ".join(result.warnings)
    assert result.summary["accuracy"] == accuracy


@pytest.mark.parametrize("scores", [[], np.empty((0, 3))])
def test_no_samples(scores):
    with pytest.warns(InputWarning, match="no samples"):
        result = evaluate_classification([], scores)
    assert set(result.to_dict()["summary"].values()) == {None}
    assert "0 samples" in str(result)


@pytest.mark.parametrize(
    ("gt", "scores", "options", "words"),
    [
        ([0, 1], [10, 70.5], {}, "--threshold"),
        (GT[:3], SCORES, {}, "3 samples, but scores has 4"),
        ([1, 2, 3, 3], SCORES, {}, r"labels\[2\]: the label 3 is unknown.*count from 1"),
        ([0, -1, 2, 2], SCORES, {}, "the label -1 is unknown"),
        ([0, 1], [0, 5], {"num_classes": 3}, r"scores\[1\]: the label 5 is unknown"),
        (["emu", "cow"], [0, 1], {"class_names": NAMES}, "'cow' is unknown"),
        (["a", "b"], [0, 1], {}, "has names"),
        ([0, 1], [[0.5, 0.5], [1, np.nan]], {}, r"scores\[1, 1\] is nan"),
        ([0, 1], [[0, 1], [-np.inf, np.nan]], {"logits": True}, r"scores\[1, 1\] is nan"),
        ([0, 1], [[0, 1], [-np.inf, np.inf]], {"logits": True}, r"scores\[1, 1\] is inf"),
        ([0, 1], [0.5, np.nan], {}, r"scores\[1\] is nan"),
        ([0, np.nan], [0, 1], {}, r"labels\[1\]: nan is no label"),
        (np.uint64([0, 2**63]), [0, 1], {}, r"labels\[1\]: 9223372036854775808 is no label"),
        (["a", np.nan], ["a", "b"], {}, "value 1 is nan"),
        ([0, None], [0, 1], {}, "value 1 is None"),
        (SCORES, GT, {}, "one-hot"),
        (GT, [0.1, 0.2, 0.3, 0.4], {}, "serves 2 classes"),
        (GT, np.zeros((4, 3, 2)), {}, "shape"),
        ([0, 1], [[1], [0, 1]], {}, "equally long"),
        (None, [0], {}, "must be an array"),
        (GT, SCORES, {"num_classes": 4}, "4 classes, but scores has 3"),
        (GT, SCORES, {"threshold": 0.5}, "one score a sample"),
        (GT, SCORES, {"top_k": 0}, "top_k"),
        (GT, SCORES, {"gt_column": "a"}, "column of a table"),
        ([0, 1], [0.1, 0.9], {"threshold": 2, "logits": True}, "a probability"),
    ],
)
def test_errors(gt, scores, options, words):
    with pytest.raises(InputError, match=words):
        evaluate_classification(gt, scores, **options)


def test_curves_need_scores_and_a_class():
    with pytest.raises(InputError, match="no class 'x'"):
        evaluate_classification(GT, SCORES).roc_curve("x")
    with pytest.warns(InputWarning), pytest.raises(InputError, match="no curves"):
        evaluate_classification(GT, GT).precision_recall_curve(0)


def test_many_classes_print_their_worst_confusions():
    gt = np.r_[np.arange(20), 3, 3]
    text = str(evaluate_classification(gt, np.eye(20)[np.r_[np.arange(20), 7, 7]]))
    assert text.split("\n")[-1].split() == ["3", "7", "2"]


@pytest.mark.filterwarnings("ignore")
def test_unicode_forms_are_one_class():
    joined, apart = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    for options in ({}, {"class_names": [apart, "tea"]}):
        result = evaluate_classification([joined, "tea"], np.array([apart, "tea"]), **options)
        assert (result.summary["accuracy"], list(result.per_class)) == (1, [joined, "tea"])


@pytest.mark.filterwarnings("ignore")
def test_pandas_columns():
    pandas = pytest.importorskip("pandas")
    names = pandas.Series(np.array(NAMES)[GT])
    frame = pandas.DataFrame(SCORES, columns=NAMES)
    for gt in (names, names.astype("category"), names.astype(object), names.to_frame()):
        for scores in (frame, frame.convert_dtypes()):
            assert evaluate_classification(gt, scores).summary["accuracy"] == 0.75
    for kind in ("Int64", "category", object):
        gt = pandas.Series(GT, dtype=kind)
        assert evaluate_classification(gt, SCORES).summary["accuracy"] == 0.75


@pytest.mark.parametrize("pred", [np.arange(5), np.eye(5)])
def test_the_class_limit(monkeypatch, pred):
    monkeypatch.setenv("CVEVAL_MAX_CLASSES", "4")
    with pytest.raises(InputError, match="CVEVAL_MAX_CLASSES"):
        evaluate_classification(np.arange(5), pred)


@pytest.mark.filterwarnings("ignore")
def test_one_long_name_takes_its_room_once(tmp_path):
    names = ["x" * 100_000] + ["cat", "dog"] * 2000
    (tmp_path / "a.csv").write_text("\n".join(["label", *names]))
    tracemalloc.start()
    try:
        assert evaluate_classification(tmp_path / "a.csv", names).summary["accuracy"] == 1
        assert tracemalloc.get_traced_memory()[1] < 30e6  # Padded to one length: 1.6 GB.
    finally:
        tracemalloc.stop()
