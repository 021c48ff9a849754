"""The task of classification, whose unit is a sample.

The classes, and whether numbers are labels or scores, follow from all samples together. So an
evaluator keeps its batches as they were read, and scores them as one.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.names import composed
from cveval.base import digests, options
from cveval.base.aliases import Array
from cveval.base.limits import CLASSES
from cveval.base.text import counted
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
    spelled,
    with_scored_class_last,
)
from cveval.classification.result import ClassificationResult, ScoredSamples, build_result
from cveval.classification.scores import (
    Decisions,
    check_scores,
    decide_among_columns,
    decide_by_threshold,
)
from cveval.errors import InputError
from cveval.io.lists import ClassNames, read_class_names
from cveval.io.samples.arrays import Samples
from cveval.io.samples.columns import Role
from cveval.io.samples.names import SampleNames
from cveval.io.samples.read import read_pair
from cveval.running.blocks import BlockTask, Rows, gathered, joined
from cveval.running.task import Paired, Task, Unit, UnitInfo

_ROLES = Role("labels", "gt_column", classes=True), Role("scores", "pred_column", classes=True)


class Batch(NamedTuple):
    """What an evaluator keeps of one batch."""

    names: SampleNames
    gt: Samples
    pred: Samples

    def content(self, rows: slice) -> tuple[object, object]:
        gt, pred = (spelled(side, side.values[rows]) for side in (self.gt, self.pred))
        return tuple(tuple(row) if isinstance(row, list) else row for row in gt), pred


@dataclass(frozen=True)
class ClassificationTask(BlockTask):
    """The checked options of classification."""

    classes: Classes | None
    logits: bool
    threshold: float | None
    top_k: list[int]
    gt_column: str | None = None
    pred_column: str | None = None
    id_column: str | None = None

    @classmethod
    def from_options(
        cls,
        class_names: ClassNames | None = None,
        num_classes: int | None = None,
        logits: bool = False,
        threshold: float | None = None,
        top_k: int | Sequence[int] = 5,
        **columns: str | None,
    ) -> "ClassificationTask":
        ks = sorted({options.whole("top_k", k, 1) for k in options.listed(top_k)})
        threshold = _checked_threshold(threshold, logits)
        classes = _stated_classes(class_names, num_classes)
        return cls(classes, bool(logits), threshold, ks, **columns)

    def pair(self, gt: Any, pred: Any, threads: int) -> Paired:  # type: ignore[override]
        columns = self.gt_column, self.pred_column
        gt, pred = map(_shaped, read_pair((gt, pred), _ROLES, columns, self.id_column))
        if len(gt.values) != len(pred.values):
            raise InputError(
                f"{gt.name} has {len(gt.values):,} samples, but {pred.name} has "
                f"{len(pred.values):,}. Give both one row for each sample."
            )
        return Paired([Unit("", gt, pred)], list(dict.fromkeys([*gt.warnings, *pred.warnings])))

    def measure(self, unit: Unit, threads: int, stop: threading.Event | None) -> Rows:
        """Refuse what no other batch can make right, and copy the rest."""
        _, gt, pred = unit
        labels = as_labels(gt) if gt.values.ndim == 1 else from_one_hot(gt)
        if self.classes and gt.values.ndim == 1:
            self.classes.indices(labels)
        check_scores(pred, self.logits)
        names = SampleNames.of(gt, len(gt.values))
        return Rows(Batch(names, _copied(gt, "labels"), _copied(pred, "scores")))

    def score_all(
        self, units: Sequence[UnitInfo], parts: Sequence[Rows], threads: int
    ) -> ClassificationResult:
        batches, order, names = gathered(units, parts)
        if not batches:
            nothing = np.empty(0, np.int64)
            return self.classify(Samples("labels", nothing), Samples("scores", nothing), names, 1)
        _, gts, preds = zip(*batches, strict=True)
        return self.classify(_joined(gts, order), _joined(preds, order), names, threads)

    def classify(
        self, gt: Samples, pred: Samples, names: SampleNames, threads: int
    ) -> ClassificationResult:
        """Settle the classes, and score all samples. The warnings are not issued."""
        given, stated, legend, warnings = gt, self.classes, dict[int, str](), list[str]()
        if not stated:
            gt, pred, legend = in_one_form(gt, pred)
        if gt.values.ndim == 2:
            given, stated = _one_hot_truth(gt, stated)
            gt = given
        gt = as_labels(gt)
        if _is_hard(gt, pred, stated, self.logits or self.threshold is not None):
            pred = as_labels(pred)
            classes = stated or classes_of_labels(gt, pred)
            CLASSES.check(len(classes), f"{gt.name}, with {pred.name},")
            truth, decisions = classes.indices(gt), Decisions(classes.indices(pred))
        else:
            classes = stated or classes_of_scores(gt, pred, warnings)
            CLASSES.check(len(classes), pred.name)
            pred = _fitted(pred, classes, reorder=stated is not None)
            if pred.values.ndim == 1:
                classes = with_scored_class_last(classes, pred, warnings)
            truth = classes.indices(gt)
            decisions = self._decide(pred, truth, threads, warnings)
        if legend:
            titles = zip(classes.numbers, classes.names, strict=True)
            classes = Classes(classes.numbers, [legend.get(*title) for title in titles])
        # As the ground truth spells its labels, since the predictions may name the classes.
        class_digests = np.zeros(len(classes), np.uint64)
        codes = given.values.astype(np.int64, copy=False)
        class_digests[truth] = digests.of_texts(given.names)[codes] if given.names else codes
        samples = ScoredSamples(names, truth, decisions, class_digests)
        return build_result(samples, classes, self.logits, self.top_k, warnings)

    def _decide(self, pred: Samples, gt: Array, threads: int, warnings: list[str]) -> Decisions:
        if pred.values.ndim == 1:
            return decide_by_threshold(pred, gt, self.logits, self.threshold, threads, warnings)
        if self.threshold is not None:
            raise InputError(
                f"threshold is for one score a sample, but {pred.name} has "
                f"{pred.values.shape[1]:,} columns. Drop it, or pass only the column of the "
                "positive class."
            )
        return decide_among_columns(pred, gt, self.logits, threads, warnings)


@dataclass(frozen=True)
class AtOnce(Task):
    """Scores a whole data set as one unit, so that its scores need not be copied."""

    task: ClassificationTask

    def measure(self, unit: Unit, threads: int, stop: threading.Event | None) -> Any:
        names = SampleNames.of(unit.gt, len(unit.gt.values))
        return self.task.classify(unit.gt, unit.pred, names, threads)

    def score(self, units: Sequence[UnitInfo], parts: Sequence[Any]) -> ClassificationResult:
        return parts[0]


def _copied(side: Samples, name: str) -> Samples:
    """Copy the values and what names them, but not where they came from."""
    synonyms = side.synonyms and _copied(side.synonyms, name)
    return Samples(name, side.values.copy(), side.names, side.columns, side.heading, synonyms)


def _joined(sides: Sequence[Samples], order: Array | None) -> Samples:
    """Join one side of all batches."""
    first = sides[0]
    forms = [(one.values.shape[1:], has_names(one), one.columns, one.heading) for one in sides]
    if any(form != forms[0] for form in forms):
        raise InputError(
            f"The batches differ in the form of their {first.name}. Give all names or all "
            "numbers, with the same columns in the same order."
        )
    names, values = first.names, [side.values for side in sides]
    if names is not None:
        names = sorted({name for side in sides for name in side.names or ()})
        index = {name: at for at, name in enumerate(names)}
        values = [np.array([index[name] for name in s.names or ()])[s.values] for s in sides]
    others = [side.synonyms for side in sides if side.synonyms]
    synonyms = _joined(others, order) if len(others) == len(sides) else None
    return replace(first, values=joined(values, order), names=names, synonyms=synonyms)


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
    indices = from_one_hot(_fitted(gt, classes, reorder=True)).values
    return replace(gt, values=np.array(classes.numbers)[indices]), classes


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
            f"There are {len(classes):,} classes, but {side.name} has "
            f"{counted(columns, 'column')} of numbers. Give one for each class, or check "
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
