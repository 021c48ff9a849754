"""Confidence intervals from a seeded half-sample bootstrap over images.

The usual bootstrap draws with replacement, and fails on means over many small classes. AP is
biased upwards in a small class, and more so once its predictions are repeated, so the percentiles
lie beside the estimate. It also finds too little spread in a class of one or two objects.

A random half of the images differs from the whole as the whole does from other test sets, and has
no repeats. Only the spread of the halves is used, so their own bias does no harm.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from cveval.analysis.groups import By, partition
from cveval.analysis.student import critical_t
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


class Spread(NamedTuple):
    """The estimate and the standard error of each metric, and what the latter rests on."""

    # The keys of the summary, and then METRIC/CLASS for each column and each class.
    estimates: Array
    errors: Array
    freedom: float
    summary: list[str]
    columns: list[str]
    names: list[str]
    unit: str


@dataclass(frozen=True)
class Resampling:
    """The options of a bootstrap, checked."""

    resamples: int = 1000
    confidence: float = 0.95
    seed: int = 0
    resample_by: By | None = None

    def __post_init__(self) -> None:
        whole("seed", self.seed, 0)
        if number("confidence", self.confidence, 0, 1) in (0, 1):
            raise InputError("confidence must lie between 0 and 1, such as 0.95.")
        # A higher level leans more on the spread being measured well.
        whole("resamples", self.resamples, math.ceil(round(2 / (1 - self.confidence), 6)))

    def groups(self, result: Result) -> Array | None:
        """Number the group of each unit, if whole groups are drawn."""
        return None if self.resample_by is None else partition(result._units, self.resample_by)

    def spread(
        self,
        result: Result,
        groups: Array | None,
        threads: int,
        progress: Progress = None,
        per_class: bool = True,
    ) -> Spread:
        """Measure how much each metric varies over random halves of the units, or of `groups`."""
        units, rescore = result._unit_count(), result._rescore
        drawn, unit = _drawn(result, groups)
        if drawn < 2:
            raise InputError(f"Resampling needs 2 or more {unit}s, and there are {drawn}.")
        summary, by_class = rescore(np.arange(units))
        names, columns = (list(result.per_class), list(by_class)) if per_class else ([], [])
        estimates = np.concatenate([list(summary.values()), *map(by_class.get, columns)])
        # What the whole leaves undefined has no interval, and may be most of a long class list.
        defined, rows = np.flatnonzero(np.isfinite(estimates)), list[Array]()

        def score(index: int) -> Array:
            chosen = draw_half(drawn, self.seed, index)
            if groups is not None:
                chosen = np.flatnonzero(np.bincount(chosen, minlength=drawn)[groups])
            overall, own = rescore(chosen)
            values = [overall.get(key, math.nan) for key in summary]
            return np.concatenate([values, *map(own.get, columns)])[defined]

        def keep(row: Array) -> None:
            rows.append(row)
            if progress is not None:
                progress(len(rows), self.resamples)

        stream_tasks(score, range(self.resamples), threads, keep)
        errors, half = np.full(len(estimates), np.nan), drawn // 2
        # The smaller half of an odd number varies a little more than the whole.
        errors[defined] = _deviations(np.array(rows)) * math.sqrt(half / (drawn - half))
        # A half holds only its share of a count.
        is_tally = [result._metric(key).unit == TALLY for key in (*summary, *columns)]
        errors[np.repeat(is_tally, [1] * len(summary) + [len(names)] * len(columns))] *= (
            drawn / half
        )
        # The spread is uncertain twice over: it comes from so many units, and so many halves.
        freedom = 1 / (1 / (drawn - 1) + 1 / (self.resamples - 1))
        return Spread(estimates, errors, freedom, list(summary), columns, names, unit)

    def intervals(self, result: Result, spread: Spread) -> Intervals:
        """Centre an interval on each estimate, within the bounds of its metric."""
        estimates, errors, freedom, summary, columns, names, unit = spread
        margins = critical_t(self.confidence, freedom) * errors
        bounds = [result._metric(key).bounds for key in (*summary, *columns)]
        limits = np.repeat(bounds, [1] * len(summary) + [len(names)] * len(columns), axis=0).T
        found = np.clip([estimates - margins, estimates + margins], *limits)
        ends = zip(*found.tolist(), strict=True)
        overall = {key: next(ends) for key in summary}
        of_classes: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in names}
        for key in columns:
            for name in names:
                of_classes[name][key] = next(ends)
        drawn = float(self.confidence), int(self.resamples), int(self.seed), unit
        return Intervals(overall, of_classes, *drawn)


def _deviations(halves: Array) -> Array:
    defined = np.isfinite(halves)
    usable, deviations = defined.mean(axis=0) >= _LEAST_DEFINED, np.full(halves.shape[1], np.nan)
    deviations[usable] = halves[:, usable].std(axis=0, ddof=1, where=defined[:, usable])
    return deviations


def _drawn(result: Result, groups: Array | None) -> tuple[int, str]:
    """The number of what is drawn, and the word for it."""
    if groups is None:
        return result._unit_count(), result._unit()
    return int(groups.max()) + 1, "group"


def few_units(result: Result, groups: Array | None) -> tuple[str, ...]:
    """Warn of a data set that is too small to stand for its kind."""
    count, unit = _drawn(result, groups)
    if count >= FEW_UNITS:
        return ()
    return (f"There are only {count} {unit}s to resample, so the intervals are rough.",)


def bootstrap(
    result: R,
    *,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    resample_by: By | None = None,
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
    resample_by
        Draw whole groups, such as the frames of a video or the scans of a patient, which are not
        independent. It takes what `by` of `slices` takes, and each image must be in one group.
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
    plan, threads = Resampling(resamples, confidence, seed, resample_by), thread_count(threads)
    groups = plan.groups(result)
    intervals = plan.intervals(result, plan.spread(result, groups, threads, progress))
    warn(warnings := few_units(result, groups))
    warnings = tuple(dict.fromkeys(result.warnings + warnings))
    return replace(result, intervals=intervals, warnings=warnings)
