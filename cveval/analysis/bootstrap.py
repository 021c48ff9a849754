"""Confidence intervals from a seeded half-sample bootstrap over images.

The usual bootstrap draws with replacement, and fails on means over many small classes. AP is
biased upwards in a small class, and more so once its predictions are repeated, so the percentiles
lie beside the estimate. It also finds too little spread in a class of one or two objects.

A random half of the images differs from the whole as the whole does from other test sets, and has
no repeats. Only the spread of the halves is used, so their own bias does no harm.

That holds if the variance falls as 1 / images. Where classes are rare it falls more slowly, since
more images bring in more classes of one or two. The rate is then measured too: see `_widening`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from cveval.analysis.groups import By, partition
from cveval.analysis.student import critical_t, two_sided_p
from cveval.base.aliases import Array
from cveval.base.metrics import TALLY
from cveval.base.options import number, whole
from cveval.base.threads import stream_tasks, thread_count
from cveval.errors import InputError, warn
from cveval.io.given import takes_files
from cveval.results.records import Intervals
from cveval.results.result import Result
from cveval.running.runner import Progress

R = TypeVar("R", bound=Result)

FEW_UNITS = 30
# A larger t has only rounding for its spread.
_NO_SPREAD = 1e9
# A metric that rests on k units is missing from one half in 2 ** k. With one unit it has no spread
# to measure, and with up to three its class is rare.
_LEAST_DEFINED, _RARELY_DEFINED = 5 / 8, 29 / 32
# A split into quarters costs as much as 8 halves.
_HALVES_PER_SPLIT, _LEAST_SPLITS = 25, 10
# The quarters of one split, and then its halves, each followed by the opposite one.
_SUBSETS = ((0,), (1,), (2,), (3,), (0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2))
# The units that a metric rests on are counted up to this, beyond which t hardly changes.
_MOST_PARTS = 64


def _shuffled(units: int, seed: int, resample: int) -> Array:
    """Each resample has its own stream, so threads change nothing."""
    return np.random.default_rng([seed, resample]).permutation(units)


def draw_half(units: int, seed: int, resample: int) -> Array:
    """Draw the rising indices of half of the units."""
    return np.flatnonzero(_shuffled(units, seed, resample) < units // 2)


class _Scorer:
    """Scores subsets of a result's units or groups, in the metrics that the whole defines."""

    def __init__(self, result: Result, groups: Array | None, threads: int) -> None:
        self.rescore, self.groups, self.threads = result._resample, groups, threads
        self.drawn, self.unit = _drawn(result, groups)
        if self.drawn < 2:
            raise InputError(
                f"Resampling needs 2 or more {self.unit}s, and there are {self.drawn}."
            )
        summary, columns = result._rescore(np.arange(result._unit_count()))
        self.summary, self.columns = list(summary), list(columns)
        self.estimates = np.concatenate([list(summary.values()), *columns.values()])
        # What the whole leaves undefined has no interval, and may be most of a long class list.
        self.defined = np.flatnonzero(np.isfinite(self.estimates))

    def __call__(
        self, draw: Callable[[int], Array], count: int, progress: Progress = None
    ) -> Array:
        """Score `count` subsets, whose indices `draw` gives. The shape is (count, defined)."""
        rows = list[Array]()

        def score(index: int) -> Array:
            chosen = draw(index)
            if self.groups is not None:
                chosen = np.flatnonzero(np.bincount(chosen, minlength=self.drawn)[self.groups])
            overall, own = self.rescore(chosen)
            values = [overall.get(key, math.nan) for key in self.summary]
            return np.concatenate([values, *map(own.get, self.columns)])[self.defined]

        def keep(row: Array) -> None:
            rows.append(row)
            if progress is not None:
                progress(len(rows), count)

        stream_tasks(score, range(count), self.threads, keep)
        return np.array(rows)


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
        score = _Scorer(result, groups, threads)
        drawn, half, summary = score.drawn, score.drawn // 2, score.summary
        halves = score(lambda index: draw_half(drawn, self.seed, index), self.resamples, progress)
        errors = np.full(len(score.estimates), np.nan)
        # The smaller half of an odd number varies a little more than the whole.
        errors[score.defined] = _deviations(halves) * math.sqrt(half / (drawn - half))
        names, columns = (list(result.per_class), score.columns) if per_class else ([], [])
        is_tally = np.repeat(
            np.array([result._metric(key).unit == TALLY for key in (*summary, *columns)], bool),
            [1] * len(summary) + [len(names)] * len(columns),
        )
        errors, overall = errors[: len(is_tally)], score.defined[score.defined < len(summary)]
        shares = np.isfinite(halves[:, len(overall) :]).mean(axis=0)
        if drawn >= FEW_UNITS and (shares < _RARELY_DEFINED).any():
            splits = self._splits(score)[..., : len(overall)]
            errors[overall] *= np.where(is_tally[overall], 1, _widening(splits, drawn))
        # A half holds only its share of a count.
        errors[is_tally] *= drawn / half
        estimates = score.estimates[: len(errors)]
        return Spread(estimates, errors, self._freedom(drawn), summary, columns, names, score.unit)

    def _splits(self, score: _Scorer) -> Array:
        """Score `_SUBSETS` of random splits into quarters, as (splits, subsets, defined)."""
        count, size = max(self.resamples // _HALVES_PER_SPLIT, _LEAST_SPLITS), len(_SUBSETS)

        def draw(index: int) -> Array:
            quarter = _shuffled(score.drawn, self.seed, index // size) // (score.drawn // 4)
            # Up to three units are left over, as a fifth part that is never drawn.
            return np.flatnonzero(np.bincount(_SUBSETS[index % size], minlength=5)[quarter])

        return score(draw, count * size).reshape(count, size, -1)

    def _freedom(self, units: int) -> float:
        """A spread is uncertain twice over: it comes from so many units, and so many halves."""
        return 1 / (1 / (units - 1) + 1 / (self.resamples - 1))

    def p_values(self, result: Result, groups: Array | None, threads: int, spread: Spread) -> Array:
        """Test whether each estimate of a difference is 0, with no correction for their number.

        A class in k units has a spread with k - 1 degrees of freedom, however many others there
        are. Those units all favour one of two equal models with a chance of 2 ** (1 - k), so no
        p-value is lower than that, even where they agree exactly and leave no spread.
        """
        score = _Scorer(result, groups, threads)
        parts = min(score.drawn, _MOST_PARTS)
        part = _shuffled(score.drawn, self.seed, 0) % parts
        # Two units may share a part, which errs on the side of too few.
        units = np.zeros(len(score.estimates), np.int64)
        scores = score(lambda index: np.flatnonzero(part == index), parts)
        units[score.defined] = np.maximum(np.isfinite(scores).sum(axis=0), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = spread.estimates / spread.errors
        t[(spread.estimates == 0) & (spread.errors == 0)] = 0
        found = two_sided_p(t, spread.freedom)
        for count in set(units.tolist()) - {0, parts}:
            own = two_sided_p(t[units == count], self._freedom(max(count, 2)))
            found[units == count] = np.maximum(own, 2.0 ** (1 - count))
        # A few counts may all change alike, and then the t-test has no spread to go by.
        agree = np.abs(t) > _NO_SPREAD
        found[agree] = np.maximum(found[agree], 2.0 ** (1 - units[agree]))
        return found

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


def _widening(splits: Array, units: int) -> Array:
    """Find by what factor the halves understate each standard error, from `Resampling._splits`.

    Disjoint parts are independent test sets, so they give the variance at a quarter and at half of
    the size without bias. That of the whole follows if it goes on falling as the same power of the
    size. For a plain mean the factor is 1 in every split, so a few splits are enough.
    """
    quarters, halves, half = splits[:, :4], splits[:, 4:], units // 4 * 2
    with np.errstate(divide="ignore", invalid="ignore"):
        at_quarter = quarters.var(axis=1, ddof=1).mean(axis=0)
        at_half = np.square(halves[:, ::2] - halves[:, 1::2]).mean(axis=(0, 1)) / 2
        at_whole = at_half * np.minimum(at_half / at_quarter, 1) ** math.log2(units / half)
        by_halves = halves.var(axis=(0, 1)) * half / (units - half)
        # A metric that some quarter lacks, or that never varies, stays as it is.
        return np.sqrt(np.fmax(at_whole / by_halves, 1))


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


@takes_files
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
