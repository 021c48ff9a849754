"""Percentile intervals from a seeded bootstrap over images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from cveval.analysis.replicates import Replicate, replicator
from cveval.base.aliases import Array
from cveval.base.options import number, whole
from cveval.base.threads import stream_tasks, thread_count
from cveval.errors import InputError, warn
from cveval.result import Intervals, Result

R = TypeVar("R", bound=Result)
Progress: TypeAlias = Callable[[int, int], object] | None

_FEW_IMAGES = 30


def draw_weights(images: int, seed: int, replicate: int) -> Array:
    """How often each image is drawn. A replicate has its own stream, so threads change nothing."""
    drawn = np.random.default_rng([seed, replicate]).integers(images, size=images)
    return np.bincount(drawn, minlength=images).astype(np.int32)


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
        # With fewer, an end of the interval would lie beyond every replicate.
        whole("resamples", self.resamples, math.ceil(round(2 / (1 - self.confidence), 6)))

    def intervals(
        self,
        replicate: Replicate,
        images: int,
        names: Sequence[str],
        threads: int,
        progress: Progress,
    ) -> Intervals:
        """Of each figure that `replicate` gives. `names` are those of its classes."""
        if images < 2:
            raise InputError(f"Resampling needs 2 or more images, and there are {images}.")
        summary, by_class = replicate(np.ones(images, np.int32))
        rows: list[Array] = []

        def score(index: int) -> Array:
            overall, columns = replicate(draw_weights(images, self.seed, index))
            return np.concatenate([list(overall.values()), *columns.values()])

        def keep(row: Array) -> None:
            rows.append(row)
            if progress is not None:
                progress(len(rows), self.resamples)

        stream_tasks(score, range(self.resamples), threads, keep)
        ends = iter(_percentiles(np.array(rows), self.confidence))
        overall = {metric: next(ends) for metric in summary}
        per_class: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in names}
        for metric in by_class:
            for name in names:
                per_class[name][metric] = next(ends)
        drawn = float(self.confidence), int(self.resamples), int(self.seed)
        return Intervals(overall, per_class, *drawn)


def _percentiles(samples: Array, confidence: float) -> list[tuple[float, float]]:
    """Of each column, over the replicates in which it is defined."""
    ends, tail = np.full((2, samples.shape[1]), np.nan), (1 - confidence) / 2
    if (defined := ~np.isnan(samples).all(axis=0)).any():
        ends[:, defined] = np.nanquantile(samples[:, defined], [tail, 1 - tail], axis=0)
    return list(zip(*ends.tolist(), strict=True))


def doubts(images: int) -> tuple[str, ...]:
    """The warning about a data set that is too small to stand for its kind."""
    if images >= _FEW_IMAGES:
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

    Each resample draws as many images as there are, with replacement, and scores them as a plain
    evaluation would. An image that is drawn twice counts twice.

    Parameters
    ----------
    result
        Of scoring detections or semantic masks.
    resamples, confidence, seed
        The intervals hold the middle `confidence` of so many resamples.
    threads
        By default, all the cores that this process may use. The result does not depend on it.
    progress
        Called with the resamples done and their total, on any of the threads.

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
    intervals = plan.intervals(replicate, images, list(result.per_class), threads, progress)
    warn(doubts(images))
    return replace(result, intervals=intervals, warnings=result.warnings + doubts(images))
