"""Confidence intervals from a seeded half-sample bootstrap over images.

The usual bootstrap draws with replacement, and fails on means over many small classes. AP is
biased upwards in a small class, and more so once its predictions are repeated, so the percentiles
lie beside the estimate. It also finds too little spread in a class of one or two objects.

A random half of the images differs from the whole as the whole does from other test sets, and has
no repeats. Only the spread of the halves is used, so their own bias does no harm.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from cveval.base.aliases import Array
from cveval.base.metrics import TALLY
from cveval.base.options import number, whole
from cveval.base.threads import stream_tasks, thread_count
from cveval.errors import InputError, warn
from cveval.results.result import Intervals, Result
from cveval.running.runner import Progress

R = TypeVar("R", bound=Result)

FEW_UNITS = 30
# A figure that rests on one image is defined in half of the replicates, and has no spread to
# measure. One that rests on two is defined in three quarters.
_LEAST_DEFINED = 5 / 8


def draw_half(units: int, seed: int, resample: int) -> Array:
    """Draw rising indices. Each resample has its own stream, so threads change nothing."""
    return np.flatnonzero(np.random.default_rng([seed, resample]).permutation(units) < units // 2)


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
        self, result: Result, threads: int, progress: Progress, per_class: bool = True
    ) -> Intervals:
        """Work out the interval of each metric of a result."""
        units, rescore = result._unit_count(), result._rescore
        if units < 2:
            raise InputError(
                f"Resampling needs 2 or more {result._unit()}s, and there are {units}."
            )
        summary, by_class = rescore(np.arange(units))
        names, columns = (list(result.per_class), list(by_class)) if per_class else ([], [])
        estimates = np.concatenate([list(summary.values()), *map(by_class.get, columns)])
        # What the whole leaves undefined has no interval, and may be most of a long class list.
        defined, rows = np.flatnonzero(np.isfinite(estimates)), list[Array]()

        def score(index: int) -> Array:
            overall, own = rescore(draw_half(units, self.seed, index))
            values = [overall.get(key, math.nan) for key in summary]
            return np.concatenate([values, *map(own.get, columns)])[defined]

        def keep(row: Array) -> None:
            rows.append(row)
            if progress is not None:
                progress(len(rows), self.resamples)

        stream_tasks(score, range(self.resamples), threads, keep)
        metrics = list(map(result._metric, [*summary, *columns]))
        sizes = [1] * len(summary) + [len(names)] * len(columns)
        # A half holds only its share of a count.
        scales = np.repeat([units / (units // 2) if m.unit == TALLY else 1 for m in metrics], sizes)
        found = np.full((2, len(estimates)), np.nan)
        found[:, defined] = self._ends(estimates[defined], np.array(rows) * scales[defined], units)
        bounds = np.repeat([metric.bounds for metric in metrics], sizes, axis=0).T
        ends = zip(*found.clip(*bounds).tolist(), strict=True)
        overall = {key: next(ends) for key in summary}
        of_classes: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in names}
        for key in columns:
            for name in names:
                of_classes[name][key] = next(ends)
        drawn = float(self.confidence), int(self.resamples), int(self.seed), result._unit()
        return Intervals(overall, of_classes, *drawn)

    def _ends(self, estimates: Array, halves: Array, units: int) -> Array:
        """The low and the high end for each column of `halves`."""
        defined = np.isfinite(halves)
        usable, spread = defined.mean(axis=0) >= _LEAST_DEFINED, np.full(len(estimates), np.nan)
        spread[usable] = halves[:, usable].std(axis=0, ddof=1, where=defined[:, usable])
        # The spread is uncertain twice over: it comes from so many units, and so many halves.
        freedom = 1 / (1 / (units - 1) + 1 / (self.resamples - 1))
        t = _student_quantile((1 + self.confidence) / 2, freedom)
        # The smaller half of an odd number varies a little more than the whole.
        margin = t * spread * math.sqrt((units // 2) / (units - units // 2))
        return np.array([estimates - margin, estimates + margin])


def few_units(result: Result) -> tuple[str, ...]:
    """Warn of a data set that is too small to stand for its kind."""
    if (units := result._unit_count()) >= FEW_UNITS:
        return ()
    return (f"There are only {units} {result._unit()}s to resample, so the intervals are rough.",)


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
        Of any task. Those of tracking are resampled by sequence, and tables by sample.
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
        If the result has fewer than two images, sequences or samples.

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
    intervals = plan.intervals(result, threads, progress)
    warn(few_units(result))
    return replace(result, intervals=intervals, warnings=result.warnings + few_units(result))
