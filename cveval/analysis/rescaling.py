"""Estimates the factor by which boxes were rescaled.

Each pair of a prediction and an object of one image proposes the factor that lays one best upon the
other. Pairs that belong together agree, and the others scatter.
"""

import numpy as np

from cveval.analysis.misreadings import Rescaling
from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array

_MOST_PRED, _MOST_GT = 12, 60
# How far a scaled prediction's edges may lie from an object's, as a share of its size.
_FIT = 0.15
# Proposals within this ratio of each other agree, and it takes this many.
_AGREEMENT, _FEWEST_VOTES = 0.04, 3


def image_pairs(gt: Annotations, pred: Annotations) -> tuple[Array, Array]:
    """The rows of each image's best predictions, paired with those of its ground truth."""
    assert pred.score is not None
    pairs = [np.empty((2, 0), np.intp)]
    for image in np.unique(pred.image):
        pred_rows = np.flatnonzero(pred.image == image)
        pred_rows = pred_rows[np.argsort(-pred.score[pred_rows], kind="stable")[:_MOST_PRED]]
        gt_rows = np.flatnonzero((gt.image == image) & ~gt.crowd)[:_MOST_GT]
        pairs.append(np.reshape(np.meshgrid(pred_rows, gt_rows), (2, -1)))
    pred_rows, gt_rows = np.hstack(pairs)
    return pred_rows, gt_rows


def estimate_scale(unit: str | None, pred: Array, gt: Array, sizes: Array) -> Rescaling | None:
    """The scale on which most of these pairs of xyxy boxes agree, if there is one."""
    pred = Rescaling(unit, 1.0).to_pixels(pred, sizes)
    sides = np.tile(gt[:, 2:] - gt[:, :2], 2)
    with np.errstate(all="ignore"):
        factors = (pred * gt).sum(axis=1) / (gt * gt).sum(axis=1)
        misfit = np.abs(pred / factors[:, None] - gt) / sides
        votes = np.sort(np.log(factors[(factors > 0) & (misfit <= _FIT).all(axis=1)]))
    if len(votes) < _FEWEST_VOTES:
        return None
    ends = np.searchsorted(votes, votes + _AGREEMENT, "right")
    start = int(np.argmax(ends - np.arange(len(votes))))
    if ends[start] - start < _FEWEST_VOTES:
        return None
    votes = votes[np.abs(votes - np.median(votes[start : ends[start]])) <= _AGREEMENT]
    # Four standard errors, and room for a detector's own bias.
    doubt = 4 * votes.std() / np.sqrt(len(votes)) + 0.002
    return Rescaling(unit, _round(float(np.exp(np.median(votes))), doubt, unit is None))


def _round(value: float, doubt: float, is_ratio: bool) -> float:
    """The roundest number that the estimate allows: people choose 0.5 or 640, not 0.5003."""

    def digits(number: float, count: int) -> float:
        return float(f"{number:.{count}g}")

    if is_ratio:
        guesses = [round(value * parts) / parts for parts in (1, 2, 4, 3, 5, 10, 8)]
        guesses += [1 / digits(1 / value, 1), digits(value, 2), 1 / digits(1 / value, 2)]
    else:
        guesses = [10.0 ** round(np.log10(value)), *(round(value / n) * n for n in (32, 100, 1))]
    close = (guess for guess in guesses if abs(guess / value - 1) <= doubt)
    return float(next(close, digits(value, 3)))
