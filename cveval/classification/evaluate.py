"""`evaluate_classification`: from files or arrays to a result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cveval.annotations.names import composed
from cveval.base import options
from cveval.base.aliases import ArraySource
from cveval.base.limits import CLASSES
from cveval.base.threads import thread_count
from cveval.classification.classes import (
    Classes,
    as_labels,
    classes_of_header,
    classes_of_labels,
    classes_of_scores,
    column_order,
    from_one_hot,
    has_names,
    in_one_form,
    with_scored_class_last,
)
from cveval.classification.metrics import build_result
from cveval.classification.result import ClassificationResult
from cveval.classification.scores import Decisions, decide_among_columns, decide_by_threshold
from cveval.errors import InputError, warn
from cveval.io.lists import ClassNames, read_class_names
from cveval.io.samples.arrays import Samples
from cveval.io.samples.columns import Role
from cveval.io.samples.read import read_pair


def evaluate_classification(
    labels: ArraySource,
    scores: ArraySource,
    *,
    class_names: ClassNames | None = None,
    num_classes: int | None = None,
    logits: bool = False,
    threshold: float | None = None,
    top_k: int | Sequence[int] = 5,
    gt_column: str | None = None,
    pred_column: str | None = None,
    id_column: str | None = None,
    threads: int | None = None,
) -> ClassificationResult:
    """Score a classifier that gives each sample one class.

    Parameters
    ----------
    labels
        The ground truth: integers or names of shape (samples,), or one-hot rows. Each side is
        an array, a list, a tensor, or the path of a `.npy` or CSV file.
    scores
        Shape (samples, classes); or floats of shape (samples,), the score of the second of two
        classes unless its CSV column is named for the first; or hard labels of that shape.
    class_names
        The names in the order of the columns, a mapping from numbers to names, or a file.
    num_classes
        The classes are 0 to `num_classes - 1`. By default they are the columns, or the hard
        labels that occur.
    logits
        Apply a softmax first, or a sigmoid to one score a sample. Without this, scores that are
        not probabilities give a log loss of NaN.
    threshold
        For one score a sample: a score above this is positive. By default 0.5, or 0 if a
        score is negative. With `logits` it is still a probability.
    top_k
        The k, or several, of top-k accuracy.
    gt_column, pred_column, id_column
        The CSV columns to score and to join by, where their names do not tell.
    threads
        By default, the cores that the process may use.

    Returns
    -------
    ClassificationResult
        Its `summary` has accuracy, top5_accuracy (one for each k), macro_precision, macro_recall,
        macro_specificity, macro_f1, auroc, average_precision and log_loss.

        Of equal top scores, the first column is the prediction. In top-k accuracy the later
        column ranks first, as in scikit-learn. A ratio of 0/0 is NaN, with a warning, and is
        left out of means; but a class that has samples and is never predicted counts as 0 in those
        of precision. With no samples, every metric is NaN.

    Raises
    ------
    InputError
        If a file cannot be read, the sides differ in their samples, a label is unknown, a score
        is not finite, or an option is out of range.

    References
    ----------
    The metrics are those of `sklearn.metrics`, over the classes that have samples.

    Examples
    --------
    >>> result = evaluate_classification([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.8])
    >>> result.summary["accuracy"], result.summary["auroc"]
    (0.5, 0.75)
    >>> result.confusion_matrix.tolist()
    [[1, 1], [1, 1]]
    """
    threads = thread_count(threads)
    ks = sorted({options.whole("top_k", k, 1) for k in options.listed(top_k)})
    threshold = _checked_threshold(threshold, logits)
    stated = _stated_classes(class_names, num_classes)
    roles = Role("labels", "gt_column", classes=True), Role("scores", "pred_column", classes=True)
    gt, pred = map(_shaped, read_pair((labels, scores), roles, (gt_column, pred_column), id_column))
    legend: dict[int, str] = {}
    if not stated:
        gt, pred, legend = in_one_form(gt, pred)
    if len(gt.values) != len(pred.values):
        raise InputError(
            f"{gt.name} has {len(gt.values):,} samples, but {pred.name} has {len(pred.values):,}. "
            "Give both one row for each sample."
        )
    warnings = list(dict.fromkeys([*gt.warnings, *pred.warnings]))
    if gt.values.ndim == 2:
        gt, stated = _one_hot_truth(gt, stated)
    gt = as_labels(gt)

    if _is_hard(gt, pred, stated, logits or threshold is not None):
        pred = as_labels(pred)
        classes = stated or classes_of_labels(gt, pred)
        CLASSES.check(len(classes), f"{gt.name}, with {pred.name},")
        places, decisions = classes.places(gt), Decisions(classes.places(pred))
    else:
        classes = stated or classes_of_scores(gt, pred, warnings)
        CLASSES.check(len(classes), pred.name)
        pred = _fitted(pred, classes, reorder=stated is not None)
        if pred.values.ndim == 1:
            classes = with_scored_class_last(classes, pred, warnings)
        places = classes.places(gt)
        if pred.values.ndim == 1:
            decisions = decide_by_threshold(pred, places, logits, threshold, threads, warnings)
        elif threshold is None:
            decisions = decide_among_columns(pred, places, logits, threads, warnings)
        else:
            raise InputError(
                f"threshold is for one score a sample, but {pred.name} has {len(classes):,} "
                "columns. Drop it, or pass only the column of the positive class."
            )
    if legend:
        titles = zip(classes.numbers, classes.names, strict=True)
        classes = Classes(classes.numbers, [legend.get(*title) for title in titles])
    result = build_result(places, decisions, classes, bool(logits), ks, warnings)
    warn(result.warnings)
    return result


def _shaped(side: Samples) -> Samples:
    """With shape (samples,), or (samples, two or more columns of numbers)."""
    values = side.values
    if values.ndim == 2 and values.shape[1] == 1:
        return replace(side, values=values[:, 0], columns=None)
    if values.ndim == 1 or (values.ndim == 2 and values.shape[1] and not has_names(side)):
        return side
    raise InputError(
        f"{side.name} holds {'text' if has_names(side) else 'numbers'} of shape {values.shape}. "
        "Give labels of shape (samples,), or numbers of shape (samples, classes). Concatenate "
        "batches first, and score label images with evaluate_masks."
    )


def _one_hot_truth(gt: Samples, stated: Classes | None) -> tuple[Samples, Classes]:
    if gt.columns and not stated:
        stated = classes_of_header(gt.columns, [], named=False)
    classes = stated or Classes.numbered(list(range(gt.values.shape[1])))
    places = from_one_hot(_fitted(gt, classes, reorder=True)).values
    return replace(gt, values=np.array(classes.numbers)[places]), classes


def _is_hard(gt: Samples, pred: Samples, stated: Classes | None, said_scores: bool) -> bool:
    values = pred.values
    if has_names(pred) and said_scores:
        raise InputError(f"{pred.name} holds names, but logits and threshold are for scores.")
    if values.ndim == 2 or said_scores:
        return False
    if values.dtype.kind != "f" or not len(values):
        return True
    if not (values == np.floor(values)).all() or np.isinf(values).any():
        return False
    # Floats that are all 0 or 1 make the same decisions either way, and as scores give more.
    binary = not has_names(gt) and np.isin(gt.values, (0, 1)).all()
    two_classes = stated is None or stated.numbers == [0, 1]
    return not (binary and two_classes and np.isin(values, (0, 1)).all())


def _fitted(side: Samples, classes: Classes, reorder: bool) -> Samples:
    """With one column for each class, in their order."""
    columns = 1 if side.values.ndim == 1 else side.values.shape[1]
    if max(columns, 2) != len(classes):
        raise InputError(
            f"There are {len(classes):,} classes, but {side.name} has {columns:,} "
            f"column{'s' * (columns > 1)} of numbers. Give one for each class, or check "
            "class_names and num_classes."
        )
    order = column_order(classes, side.columns, side.name) if reorder and side.columns else None
    return side if order is None else replace(side, values=side.values[:, order])


def _stated_classes(class_names: ClassNames | None, num_classes: int | None) -> Classes | None:
    if num_classes is not None:
        CLASSES.check(options.whole("num_classes", num_classes, 1), "num_classes")
    if class_names is None:
        return None if num_classes is None else Classes.numbered(list(range(num_classes)))
    names = read_class_names(class_names)
    if num_classes not in (None, len(names)):
        raise InputError(
            f"num_classes is {num_classes}, but class_names has {len(names)} names. Drop one."
        )
    return Classes(list(names), [composed(name) for name in names.values()])


def _checked_threshold(threshold: float | None, logits: bool) -> float | None:
    if threshold is None:
        return None
    value = options.number("threshold", threshold)
    if logits and not 0 <= value <= 1:
        raise InputError(f"threshold is {value:g}, but must be a probability, even with logits.")
    return value
