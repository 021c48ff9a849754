"""Estimates the factor by which boxes were rescaled.

Each pair of a detection and a truth of one image proposes the factor that lays one best upon the
other. Pairs that belong together agree, and the others scatter.
"""

import numpy as np

from cveval.analysis.misreadings import Scale
from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array

_BEST_DETECTIONS, _MOST_TRUTHS = 12, 60
# How far a scaled detection's edges may lie from a truth's, as a share of the truth's size.
_FIT = 0.15
# Proposals within this ratio of each other agree, and it takes this many.
_AGREEMENT, _FEWEST_VOTES = 0.04, 3


def image_pairs(gt: Annotations, pred: Annotations) -> tuple[Array, Array]:
    """The rows of each image's best detections, paired with those of its truths."""
    assert pred.score is not None
    pairs = [np.empty((2, 0), np.intp)]
    for image in np.unique(pred.image):
        found = np.flatnonzero(pred.image == image)
        found = found[np.argsort(-pred.score[found], kind="stable")[:_BEST_DETECTIONS]]
        truths = np.flatnonzero((gt.image == image) & ~gt.crowd)[:_MOST_TRUTHS]
        pairs.append(np.reshape(np.meshgrid(found, truths), (2, -1)))
    found, truths = np.hstack(pairs)
    return found, truths


def estimate_scale(unit: str | None, found: Array, truths: Array, sizes: Array) -> Scale | None:
    """The scale on which most of these pairs of xyxy boxes agree, if there is one."""
    found = Scale(unit, 1.0).to_pixels(found, sizes)
    sides = np.tile(truths[:, 2:] - truths[:, :2], 2)
    with np.errstate(all="ignore"):
        factors = (found * truths).sum(axis=1) / (truths * truths).sum(axis=1)
        misfit = np.abs(found / factors[:, None] - truths) / sides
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
    return Scale(unit, _round(float(np.exp(np.median(votes))), doubt, unit is None))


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
