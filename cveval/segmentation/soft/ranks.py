"""Pools maps of floats exactly. Each is kept sorted, and they are merged a range at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.kernels.levels import TOP_LEVEL
from cveval.segmentation.soft.curves import Steps, Sums, Totals
from cveval.segmentation.soft.histograms import Histogram, Histograms, unpacked

# About this many scores are merged at a time.
RANGE_PIXELS = 1 << 20
CURVE_POINTS = 1 << 16
# Resamples tell this many scores of the foreground apart, and the gaps between them.
RESAMPLED_SCORES = 1 << 13


class Ranked(NamedTuple):
    """A map's rising scores on each side, and each foreground pixel's share of its region."""

    background: Array
    foreground: Array
    overlap: Array

    @classmethod
    def of(cls, histogram: Histogram) -> "Ranked":
        """Spell out a map of 8 or 16 bits, as probabilities, for a set that has floats too."""
        levels, false, true = unpacked(histogram.data).T
        scores, sizes = levels / TOP_LEVEL, true[true > 0]
        overlap = (histogram.overlap / sizes).repeat(sizes)
        return cls(scores.repeat(false), scores.repeat(true), overlap)

    def ends(self) -> tuple[float, float]:
        """Give the lowest and the highest score, or NaN for a map that is all void."""
        ends = [side.item(at) for side in self[:2] if len(side) for at in (0, -1)] or [np.nan]
        return float(np.min(ends)), float(np.max(ends))


def merged(maps: Sequence[Ranked], totals: Totals, threads: int) -> tuple[list[Sums], Steps]:
    """Give the sums of each range of scores, falling, and enough of the steps to draw curves."""
    if not totals.positives:
        return [], Steps(*np.empty((len(Steps._fields), 0)))
    sides = [one.background for one in maps], [one.foreground for one in maps]
    every = max(1, RANGE_PIXELS // (4 * len(maps)))
    edges = np.unique(_sample([*sides[0], *sides[1]], every)[:: max(1, RANGE_PIXELS // every)])
    edges = np.concatenate([[-np.inf], edges, [np.inf]], dtype=edges.dtype)
    # For each map and edge, the scores below it. Background at an edge is counted and not copied,
    # since most of all pixels may have one score.
    false, true = (np.array([scores.searchsorted(edges) for scores in side]) for side in sides)
    past = np.array([scores.searchsorted(edges, "right") for scores in sides[0]])
    false_below, true_below, at_edge = false.sum(0), true.sum(0), (past - false).sum(0)
    kept = -(-totals.positives // CURVE_POINTS)

    def merge(at: int) -> tuple[Sums, Array]:
        background = _joined(sides[0], past[:, at], false[:, at + 1])
        background.sort()
        cuts = true[:, at], true[:, at + 1]
        foreground = _joined(sides[1], *cuts).astype(edges.dtype, copy=False)
        foreground = foreground[order := np.argsort(foreground)]
        first = np.flatnonzero(np.r_[True, foreground[1:] != foreground[:-1]])
        scores = foreground[first]
        lower, upper = (np.searchsorted(background, scores, end) for end in ("left", "right"))
        lower, upper = lower + at_edge[at] * (scores > edges[at]), upper + at_edge[at]
        columns = (
            np.nextafter(scores, -np.inf),
            totals.negatives - false_below[at] - lower,
            totals.positives - true_below[at] - first,
            upper - lower,
            np.diff(first, append=len(order)),
            np.add.reduceat(_joined([one.overlap for one in maps], *cuts)[order], first),
        )
        steps = Steps(*(table := np.array([column[::-1] for column in columns], np.float64)))
        is_kept = steps.hits // kept != (steps.hits - steps.foreground) // kept
        is_kept[[0, -1, steps.dice(totals).argmax()]] = True
        return steps.sums(totals), table[:, is_kept]

    ranges = map_tasks(merge, np.flatnonzero(np.diff(true_below))[::-1].tolist(), threads)
    return [sums for sums, _ in ranges], Steps(*np.hstack([table for _, table in ranges]))


def coarse(maps: Sequence[Ranked]) -> Histograms:
    """Count the pixels at and between evenly spread scores of the foreground.

    These histograms pool at a small fixed cost. They are exact if the foreground has no more
    than `RESAMPLED_SCORES` pixels.
    """
    foregrounds = [one.foreground for one in maps]
    every = max(1, -(-sum(map(len, foregrounds)) // RESAMPLED_SCORES))
    edges = np.unique(np.sort(np.concatenate(foregrounds))[::every])
    histograms = []
    for background, foreground, overlap in maps:
        false, true = (_cuts(scores, edges) for scores in (background, foreground))
        rows = np.column_stack([np.arange(len(true) - 1), np.diff(false), np.diff(true)])
        summed = np.add.reduceat(overlap, true[:-1][rows[:, 2] > 0])
        histograms.append(Histogram.of(rows[rows[:, 1:].any(1)], summed))
    thresholds = np.r_[-np.inf, np.column_stack([np.nextafter(edges, -np.inf), edges]).ravel()]
    thresholds[0] = np.nextafter(min(one.ends()[0] for one in maps if len(one.overlap)), -np.inf)
    return Histograms.of(histograms)._replace(thresholds=thresholds)


def _cuts(scores: Array, edges: Array) -> Array:
    both = [np.searchsorted(scores, edges, end) for end in ("left", "right")]
    return np.r_[0, np.column_stack(both).ravel(), len(scores)]


def _sample(arrays: list[Array], every: int) -> Array:
    # Each starts elsewhere, so that short arrays do not all give their lowest scores.
    starts = (at * 0.618034 % 1 * every for at in range(len(arrays)))
    taken = [scores[int(start) :: every] for scores, start in zip(arrays, starts, strict=True)]
    return np.sort(np.concatenate(taken))


def _joined(arrays: list[Array], starts: Array, stops: Array) -> Array:
    cuts = zip(arrays, starts.tolist(), stops.tolist(), strict=True)
    return np.concatenate([array[start:stop] for array, start, stop in cuts])
