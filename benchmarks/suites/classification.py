"""The whole classification summary of 50,000 by 1,000 synthetic scores, from `.npy` files."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

SAMPLES, CLASSES = 50_000, 1_000
# How far the true class's logit stands out. With none, no score can be skipped: our worst case.
WORKLOADS = {"classify": 4.0, "classify-chance": 0.0}


def write(margin, folder: Path) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    labels = rng.permutation(SAMPLES) % CLASSES
    scores = rng.standard_normal((SAMPLES, CLASSES))
    scores[np.arange(SAMPLES), labels] += margin
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    np.save(folder / "labels.npy", labels)
    np.save(folder / "scores.npy", scores)


def with_cveval(folder: Path) -> float:
    """The sum of the nine figures, so that the comparison covers each."""
    import cveval

    result = cveval.evaluate_classification(folder / "labels.npy", folder / "scores.npy")
    return sum(result.summary.values())


def with_sklearn(folder: Path) -> float:
    import numpy as np
    from sklearn import metrics

    labels, scores = np.load(folder / "labels.npy"), np.load(folder / "scores.npy")
    pred = scores.argmax(axis=1)
    rates = metrics.precision_recall_fscore_support(
        labels, pred, average="macro", zero_division=np.nan
    )
    negatives = metrics.multilabel_confusion_matrix(labels, pred)[:, 0]
    return (
        metrics.accuracy_score(labels, pred)
        + metrics.top_k_accuracy_score(labels, scores, k=5)
        + sum(rates[:3])
        + np.mean(negatives[:, 0] / negatives.sum(axis=1))
        + metrics.roc_auc_score(labels, scores, multi_class="ovr")
        + metrics.average_precision_score(labels, scores)
        + metrics.log_loss(labels, scores)
    )


BENCHMARKS = [
    Benchmark(
        name,
        partial(write, margin),
        {
            "cveval": Entrant("cveval", with_cveval),
            "scikit-learn": Entrant("sklearn", with_sklearn, slow=True),
        },
        tolerance=1e-10,
    )
    for name, margin in WORKLOADS.items()
]
