"""From scores to decisions, top-k accuracy and log loss."""

from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.classification.ranking import Ranking, rank_classes
from cveval.errors import InputError
from cveval.io.samples.arrays import Samples
from cveval.io.samples.read import SUM_TOLERANCE
from cveval.kernels.class_scores import RowFacts, describe_rows

_LOGITS = "logits=True (--logits)"


@dataclass(frozen=True, eq=False)
class Decisions:
    """What the model chose for each sample, and what else its scores tell."""

    pred: Array
    # For each sample, the classes ranked ahead of the true one.
    ahead: Array | None = None
    ranking: Ranking | None = None
    # For each sample, its log loss, and the score of the predicted class.
    losses: Array | None = None
    confidence: Array | None = None
    # Set for one score a sample only.
    threshold: float | None = None

    def take(self, rows: Array, gt: Array) -> "Decisions":
        """Keep some samples, whose true classes are `gt`."""
        ahead, losses = (None if one is None else one[rows] for one in (self.ahead, self.losses))
        ranking = self.ranking and self.ranking.take(rows, gt)
        return Decisions(self.pred[rows], ahead, ranking, losses, None, self.threshold)


def check_scores(side: Samples, logits: bool, rows: Array | None = None) -> None:
    """Refuse a score that is not finite. `rows` are those of a matrix that may have one."""
    if side.values.ndim == 1:
        return _check_finite(side, side.values)
    for row in np.flatnonzero(~np.isfinite(side.values).all(axis=1)) if rows is None else rows:
        values = side.values[row]
        # Minus infinity is the logit of a class that is ruled out.
        _check_finite(side, np.where(logits & (values < values.max()), 0, values), int(row))


def decide_among_columns(
    side: Samples, gt: Array, logits: bool, threads: int, warnings: list[str]
) -> Decisions:
    """Score a (samples, classes) matrix."""
    scores = _floats(side.values)
    if logits:
        if len(gt) and _improper_row(_describe(scores, gt, threads)) is None:
            warnings.append(
                f"Every row of {side.name} sums to 1, so these look like probabilities. If they "
                f"are, drop {_LOGITS}, which applies a second softmax."
            )
        scores = _softmax(scores, threads)
    facts = _describe(scores, gt, threads)
    check_scores(side, logits, np.flatnonzero(~np.isfinite(facts.total)))
    rows, loss = np.arange(len(gt)), None
    if (row := _improper_row(facts)) is None:
        loss = _log_loss(scores[rows, gt], scores.dtype)
    else:
        warnings.append(
            f"log_loss is NaN, since the scores are not probabilities: those of {side.place(row)} "
            f"sum to {facts.total[row]:.6g}, and the lowest is {facts.lowest[row]:.6g}. If they "
            f"are logits or log-probabilities, pass {_LOGITS}."
        )
    ranking = rank_classes(scores, gt, threads)
    return Decisions(facts.best, facts.ahead, ranking, loss, scores[rows, facts.best])


def decide_by_threshold(
    side: Samples,
    gt: Array,
    logits: bool,
    threshold: float | None,
    threads: int,
    warnings: list[str],
) -> Decisions:
    """Score the positive class's one score for each sample."""
    scores = _floats(side.values)
    _check_finite(side, scores)
    values, loss = scores.astype(np.float64), None
    outside = (values < 0) | (values > 1)
    if logits:
        threshold = 0.5 if threshold is None else threshold
        with np.errstate(divide="ignore"):
            positive = values > np.log(threshold) - np.log(1 - threshold)
        own = np.exp(-np.logaddexp(0, np.where(gt, -values, values)))
        confidence = np.where(positive == gt, own, 1 - own)
        loss = _log_loss(own, values.dtype)
    else:
        if outside.any():
            row = int(outside.argmax())
            if threshold is None and values.min() >= 0:
                raise InputError(
                    f"{side.place(row)} is {values[row]:.6g}, so the scores are no probabilities, "
                    "and none is negative. Say which count as positive with threshold "
                    f"(--threshold); or, if they are logits, pass {_LOGITS}."
                )
            cut = " Scores above 0 count as positive: set threshold (--threshold) to move that."
            warnings.append(
                f"log_loss is NaN, since the scores are not probabilities: {side.place(row)} is "
                f"{values[row]:.6g}. If they are logits, pass {_LOGITS}."
                + (cut if threshold is None else "")
            )
        else:
            loss = _log_loss(np.where(gt, values, 1 - values), scores.dtype)
        if threshold is None:
            threshold = 0.0 if outside.any() else 0.5
        # In the scores' own precision, so that a float32 0.3 is not above a threshold of 0.3.
        positive = scores > scores.dtype.type(threshold)
        confidence = np.where(positive, values, -values if loss is None else 1 - values)
    pred = positive.astype(np.int64)
    # Not 1 - p, nor the sigmoid: their rounding would tie scores that differ.
    ranking = rank_classes(np.column_stack([-values, values]), gt, threads)
    return Decisions(pred, pred != gt, ranking, loss, confidence, threshold)


def _floats(values: Array) -> Array:
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return np.require(values, np.float32 if single else np.float64, ["C", "A"])


def _describe(scores: Array, gt: Array, threads: int) -> RowFacts:
    facts = RowFacts(*(np.empty(len(gt), dtype) for dtype in (np.int64, np.int64, float, float)))

    def describe(rows: slice) -> None:
        part = RowFacts._make(out[rows] for out in facts)
        if describe_rows(scores[rows], gt[rows], part) >= 0:
            raise IndexError("a label has no column of scores")

    map_tasks(describe, _row_blocks(scores, threads), threads)
    return facts


def _softmax(logits: Array, threads: int) -> Array:
    probabilities = np.empty(logits.shape)

    def convert(rows: slice) -> None:
        block = probabilities[rows]
        block[:] = logits[rows]
        with np.errstate(invalid="ignore", over="ignore", under="ignore"):
            block -= block.max(axis=1, keepdims=True)
            np.exp(block, out=block)
            block /= block.sum(axis=1, keepdims=True)

    map_tasks(convert, _row_blocks(logits, threads), threads)
    return probabilities


def _row_blocks(scores: Array, threads: int) -> list[slice]:
    smallest = max(1, (1 << 17) // scores.shape[1])
    return [slice(*span) for span in even_ranges(len(scores), threads, smallest)]


def _improper_row(facts: RowFacts) -> int | None:
    """The first row that is no probability distribution."""
    proper = (facts.lowest >= 0) & (np.abs(facts.total - 1) <= SUM_TOLERANCE)
    return None if proper.all() else int(proper.argmin())


def _check_finite(side: Samples, values: Array, *row: int) -> None:
    if not (finite := np.isfinite(values)).all():
        index = (*row, int(np.argmax(np.isnan(values)) or finite.argmin()))
        raise InputError(
            f"{side.place(*index)} is {side.values[index]}, but a score must be a finite number. "
            "Check the model's output."
        )


def _log_loss(own: Array, dtype: np.dtype) -> Array:
    """From the probability of each true class, clipped as scikit-learn clips that type."""
    epsilon = float(np.finfo(dtype).eps)
    clipped = np.clip(own.astype(np.float64), epsilon, 1 - epsilon)
    return -np.log(clipped)
