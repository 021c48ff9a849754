"""Confidence intervals from a seeded half-sample bootstrap over images.

The usual bootstrap draws with replacement, and fails on means over many small classes. AP is
biased upwards in a small class, and more so once its predictions are repeated, so the percentiles
lie beside the estimate. It also finds too little spread in a class of one or two objects.

A random half of the images differs from the whole as the whole does from other test sets, and has
no repeats. Only the spread of the halves is used, so their own bias does no harm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeAlias, TypeVar

import numpy as np

from cveval.analysis.replicates import Replicate, replicator
from cveval.base.aliases import Array
from cveval.base.metrics import Metric
from cveval.base.options import number, whole
from cveval.base.threads import stream_tasks, thread_count
from cveval.errors import InputError, warn
from cveval.result import Intervals, Result

R = TypeVar("R", bound=Result)
Progress: TypeAlias = Callable[[int, int], object] | None

FEW_IMAGES = 30
# A figure that rests on one image is defined in half of the replicates, and has no spread to
# measure. One that rests on two is defined in three quarters.
_LEAST_DEFINED = 5 / 8


def draw_half(images: int, seed: int, replicate: int) -> Array:
    """1 for each image that is drawn. A replicate has its own stream, so threads change nothing."""
    order = np.random.default_rng([seed, replicate]).permutation(images)
    return (order < images // 2).astype(np.int32)


def _student_quantile(level: float, freedom: float) -> float:
    """From the first terms of its series in the normal quantile (Abramowitz and Stegun, 26.7.5)."""
    z = NormalDist().inv_cdf(level)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


@dataclass(frozen=True)
class Resampling:
    """The options of a bootstrap, checked."""

    resamples: int = 1000
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        whole("seed", self.seed, 0)
        if number("confidence", self.confidence, 0, 1) in (0, 1):
            raise InputError("confidence must lie between 0 and 1, such as 0.95.")
        # A higher level leans more on the spread being measured well.
        whole("resamples", self.resamples, math.ceil(round(2 / (1 - self.confidence), 6)))

    def intervals(
        self,
        replicate: Replicate,
        images: int,
        names: Sequence[str],
        facts: Callable[[str], Metric],
        threads: int,
        progress: Progress,
    ) -> Intervals:
        """Of each figure that `replicate` gives. `names` are those of its classes."""
        if images < 2:
            raise InputError(f"Resampling needs 2 or more images, and there are {images}.")
        summary, by_class = replicate(np.ones(images, np.int32))
        estimates = np.concatenate([list(summary.values()), *by_class.values()])
        rows: list[Array] = []

        def score(index: int) -> Array:
            overall, columns = replicate(draw_half(images, self.seed, index))
            figures = [overall.get(metric, math.nan) for metric in summary]
            return np.concatenate([figures, *columns.values()])

        def keep(row: Array) -> None:
            rows.append(row)
            if progress is not None:
                progress(len(rows), self.resamples)

        stream_tasks(score, range(self.resamples), threads, keep)
        keys = [*summary, *(key for key in by_class for _ in names)]
        bounds = np.array([facts(key).bounds for key in keys]).T
        clipped = self._ends(estimates, np.array(rows), images).clip(*bounds)
        ends = zip(*clipped.tolist(), strict=True)
        overall = {metric: next(ends) for metric in summary}
        per_class: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in names}
        for metric in by_class:
            for name in names:
                per_class[name][metric] = next(ends)
        drawn = float(self.confidence), int(self.resamples), int(self.seed)
        return Intervals(overall, per_class, *drawn)

    def _ends(self, estimates: Array, halves: Array, images: int) -> Array:
        """The low and the high end for each column of `halves`."""
        defined = np.isfinite(halves)
        usable, spread = defined.mean(axis=0) >= _LEAST_DEFINED, np.full(len(estimates), np.nan)
        spread[usable] = halves[:, usable].std(axis=0, ddof=1, where=defined[:, usable])
        # The spread is uncertain twice over: it comes from so many images, and so many halves.
        freedom = 1 / (1 / (images - 1) + 1 / (self.resamples - 1))
        t = _student_quantile((1 + self.confidence) / 2, freedom)
        # The smaller half of an odd number varies a little more than the whole.
        margin = t * spread * math.sqrt((images // 2) / (images - images // 2))
        return np.array([estimates - margin, estimates + margin])


def doubts(images: int) -> tuple[str, ...]:
    """The warning about a data set that is too small to stand for its kind."""
    if images >= FEW_IMAGES:
        return ()
    return (f"There are only {images} images to resample, so the intervals may be too narrow.",)


def bootstrap(
    result: R,
    *,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> R:
    """A copy of a result with `intervals`: how far its scores depend on the choice of images.

    An interval is for the mean score of test sets of this size from the same source. It is centred
    on the score, and its width comes from scoring random halves of the images.

    Parameters
    ----------
    result
        Of scoring detections or semantic masks.
    resamples, confidence, seed
        The number of halves, the level of the intervals, and the seed of the draws.
    threads
        By default, all the cores that this process may use. The result does not depend on it.
    progress
        Called with the resamples done and their total, on any of the threads.

    Returns
    -------
    Result
        Of the same kind. `intervals.summary` and `intervals.per_class` have the (low, high) ends
        under the keys of `summary` and `per_class`.

    Raises
    ------
    InputError
        If the result is of another task, or has fewer than two images.

    Examples
    --------
    >>> import cveval
    >>> gt = [[[0, 1]]] * 40
    >>> result = bootstrap(cveval.evaluate_masks(gt, [[[0, 1]], [[0, 0]]] * 20))
    >>> low, high = result.intervals.summary["pixel_accuracy"]
    >>> low < 0.75 < high
    True
    """
    plan, threads = Resampling(resamples, confidence, seed), thread_count(threads)
    replicate, images = replicator(result)
    names = list(result.per_class)
    intervals = plan.intervals(replicate, images, names, result._metric, threads, progress)
    warn(doubts(images))
    return replace(result, intervals=intervals, warnings=result.warnings + doubts(images))
