"""Every figure and curve against scikit-learn, and the kernels against their twins."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics

from cveval import evaluate_classification
from cveval.classification.ranking import rank_classes
from cveval.kernels.class_scores import RowFacts, count_ranks, describe_rows
from tests.reference import class_scores as twin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeds = st.integers(0, 2**32 - 1)


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


def column(result, key):
    return np.array([row[key] for row in result.per_class.values()])


def tied_problem(seed, samples, classes):
    """Few distinct scores, exact zeros among them, and some classes with no sample."""
    rng = np.random.default_rng(seed)
    gt = rng.choice(rng.choice(classes, rng.integers(1, classes + 1), replace=False), samples)
    weights = rng.integers(0, rng.choice([2, 4, 50]), (samples, classes)).astype(float)
    weights[weights.sum(axis=1) == 0] = 1
    return gt, weights / weights.sum(axis=1, keepdims=True)


def check_decisions(result, gt, pred, classes):
    close(result.summary["accuracy"], metrics.accuracy_score(gt, pred))
    close(result.confusion_matrix, metrics.confusion_matrix(gt, pred, labels=classes))
    cells = metrics.multilabel_confusion_matrix(gt, pred, labels=classes).reshape(-1, 4).T
    close([column(result, key) for key in ("TN", "FP", "FN", "TP")], cells)
    tn, fp, fn, tp = cells
    with np.errstate(invalid="ignore"):
        rates = [tp / (tp + fn), fp / (fp + tn), fn / (tp + fn), tn / (fp + tn)]
        close(result.averages["micro"]["specificity"], tn.sum() / (tn + fp).sum())
    close([column(result, key) for key in ("TPR", "FPR", "FNR", "TNR")], rates)
    close(column(result, "specificity"), rates[3])
    if len(set(gt)) > 1:
        close(result.summary["macro_specificity"], rates[3].mean())
        close(result.averages["weighted"]["specificity"], np.average(rates[3], weights=tp + fn))
    for mean in (None, "macro", "micro", "weighted"):
        theirs = metrics.precision_recall_fscore_support(
            gt, pred, labels=classes, average=mean, zero_division=np.nan
        )
        if mean in ("macro", "weighted"):
            # Their default, over the classes that either side has.
            theirs = metrics.precision_score(gt, pred, average=mean, zero_division=0), *theirs[1:]
        for key, value in zip(("precision", "recall", "f1"), theirs, strict=False):
            close(result.averages[mean][key] if mean else column(result, key), value)
            if mean == "macro":
                close(result.summary[f"macro_{key}"], value)


def check_ranking(result, number, own, scores):
    row = list(result.per_class.values())[number]
    close(row["auroc"], metrics.roc_auc_score(own, scores))
    if not own.any():
        assert np.isnan(row["average_precision"])
        return
    close(row["average_precision"], metrics.average_precision_score(own, scores))
    roc, curve = result.roc_curve(number), result.precision_recall_curve(number)
    fpr, tpr, thresholds = metrics.roc_curve(own, scores, drop_intermediate=False)
    places = np.searchsorted(-thresholds, -roc.thresholds).clip(max=len(thresholds) - 1)
    assert np.array_equal(thresholds[places][:-1], roc.thresholds[:-1])
    close(roc[:2], (fpr[places], tpr[places]))
    precision, recall, _ = metrics.precision_recall_curve(own, scores)
    close(curve[:2], (precision[::-1][places], recall[::-1][places]))
    # The points that are left out lie on the lines between the others.
    close(metrics.auc(roc.fpr, roc.tpr) if not own.all() else np.nan, row["auroc"])
    close(np.diff(curve.recall) @ curve.precision[1:], row["average_precision"])


def check_scores(gt, scores, **options):
    classes = np.arange(scores.shape[1])
    result = evaluate_classification(gt, scores, top_k=[1, 2, 5], **options)
    check_decisions(result, gt, scores.argmax(axis=1), classes)
    for k in (1, 2, 5) if len(classes) > 2 else ():
        theirs = metrics.top_k_accuracy_score(gt, scores, k=k, labels=classes)
        close(result.summary[f"top{k}_accuracy"], theirs)
    close(result.summary["log_loss"], metrics.log_loss(gt, scores, labels=classes))
    for number in classes:
        check_ranking(result, number, gt == number, scores[:, number])
    present = np.unique(gt)
    if len(present) > 1:
        one_hot = gt[:, None] == present
        close(result.summary["auroc"], metrics.roc_auc_score(one_hot, scores[:, present]))
        theirs = metrics.average_precision_score(one_hot, scores[:, present])
        close(result.summary["average_precision"], theirs)
    return result


def test_cifar10(shared_data):
    folder = shared_data / "classification-cifar10"
    gt, scores = np.load(folder / "labels.npy"), np.load(folder / "probabilities.npy")
    result = check_scores(gt, scores)
    close(result.summary["auroc"], metrics.roc_auc_score(gt, scores, multi_class="ovr"))
    expected = json.loads((folder / "expected.json").read_text())
    for key in expected.keys() & result.summary.keys() - {"average_precision"}:
        close(result.summary[key], expected[key])
    close(column(result, "auroc"), expected["roc_auc_one_vs_rest"])
    close(column(result, "average_precision"), expected["average_precision"])
    assert result.confusion_matrix.tolist() == expected["confusion_matrix"]
    assert result.warnings == ()


@settings(max_examples=80)
@given(seeds, st.integers(1, 80), st.integers(2, 8))
def test_tied_scores_and_absent_classes(seed, samples, classes):
    check_scores(*tied_problem(seed, samples, classes))


@settings(max_examples=50)
@given(seeds, st.integers(1, 60))
def test_one_score_a_sample(seed, samples):
    gt, scores = tied_problem(seed, samples, 2)
    scores = scores[:, 1]
    result = evaluate_classification(gt, scores, top_k=1)
    check_decisions(result, gt, (scores > 0.5).astype(int), [0, 1])
    check_ranking(result, 1, gt == 1, scores)
    check_ranking(result, 0, gt == 0, -scores)
    close(result.summary["log_loss"], metrics.log_loss(gt, scores, labels=[0, 1]))
    theirs = metrics.top_k_accuracy_score(gt, scores, k=1, labels=[0, 1])
    close(result.summary["top1_accuracy"], theirs)
    for key in ("auroc", "average_precision"):
        close(result.summary[key], result.per_class["1"][key])


@settings(max_examples=40)
@given(seeds, st.integers(1, 30), st.sampled_from([(-1, 1, 7, 10**12), ("b", "a", "é", "C")]))
def test_hard_labels(seed, samples, labels):
    gt, pred = np.random.default_rng(seed).choice(labels, (2, samples))
    check_decisions(evaluate_classification(gt, pred), gt, pred, np.union1d(gt, pred))


def test_logits():
    rng = np.random.default_rng(0)
    gt, logits = rng.integers(6, size=200), rng.normal(900, 4, (200, 6))
    logits[0, 1] = -np.inf
    ours = evaluate_classification(gt, logits, logits=True).summary
    theirs = check_scores(gt, softmax(logits, axis=1)).summary
    close(list(ours.values()), [theirs[key] for key in ours])
    gt, logits = gt % 2, logits[:, 0] - 900
    result = evaluate_classification(gt, logits, logits=True, threshold=0.8)
    check_decisions(result, gt, (expit(logits) > 0.8).astype(int), [0, 1])
    close(result.summary["log_loss"], metrics.log_loss(gt, expit(logits)))


def test_float32_is_clipped_at_its_own_epsilon():
    gt, scores = tied_problem(3, 300, 6)
    single = scores.astype(np.float32)
    ours = evaluate_classification(gt, single).summary["log_loss"]
    assert ours == pytest.approx(metrics.log_loss(gt, single, labels=range(6)), rel=1e-6)


def test_threads_change_no_bit():
    gt, scores = tied_problem(1, 3000, 300)
    one, many = (evaluate_classification(gt, scores, threads=n).to_dict() for n in (1, 5))
    assert one == many


@given(seeds, st.integers(1, 200), st.integers(2, 40), st.sampled_from([np.float32, np.float64]))
def test_kernels_against_twins(seed, samples, classes, dtype):
    gt, scores = tied_problem(seed, samples, classes)
    # Negative scores, and zeros of both signs.
    scores = (scores * np.random.default_rng(seed).choice([-1, 1], scores.shape)).astype(dtype)
    facts = RowFacts(*(np.empty(samples, kind) for kind in (np.int64, np.int64, float, float)))
    assert describe_rows(scores, gt, facts) == -1
    close(facts, twin.describe_rows(scores, gt))
    ranking = rank_classes(scores, gt, 1)
    levels, some = ranking.levels, np.arange(0, samples, 2)
    counts = np.zeros(2 * len(levels.score), np.int64)
    count_ranks(ranking.ranks, some, levels.offsets, counts)
    rows = list(zip(*levels[1:], strict=True))
    for number in range(classes):
        ours = rows[levels.offsets[number] : levels.offsets[number + 1]]
        assert ours == twin.count_at_levels(scores[:, number].astype(float), gt == number)
        own, column = slice(*levels.offsets[number : number + 2]), scores[:, number]
        assert np.array_equal(ranking.ranks[:, number], twin.ranks(column, gt == number))
        expected = twin.count_ranks(ranking.ranks[some, number], len(ours))
        assert counts.reshape(-1, 2)[own].ravel().tolist() == expected
    gt[-1] = classes
    assert describe_rows(scores, gt, facts) == samples - 1
