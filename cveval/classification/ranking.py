"""How each class's column ranks that class's samples against the rest: areas and curves.

A curve turns only at the score of a positive sample. So only those scores are sorted, and the
rest of the column is counted into the gaps between them. (The curve kernel of detection does not
serve: it orders equal scores, which here make one step together.)
"""

from dataclasses import dataclass

import numpy as np

from cveval.arrays.grouping import sort_within
from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.base.threads import map_tasks
from cveval.kernels.class_scores import Levels, count_at_levels

# The levels of this many classes stay in the processor's cache.
_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Ranking:
    """All that the curves need, in memory that grows with the samples but not the classes."""

    levels: Levels
    # The class's own samples at each level.
    own: Array
    samples: int

    def areas(self) -> tuple[Array, Array]:
        """The AUROC and the average precision of each class."""
        levels, own = self.levels, self.own
        classes = len(levels.offsets) - 1
        owner = np.repeat(np.arange(classes), np.diff(levels.offsets))

        def running(counts: Array) -> Array:
            sums = np.concatenate([[0], np.cumsum(counts)])
            return sums[1:] - sums[levels.offsets[owner]]

        positives = np.bincount(owner, own, classes)
        negatives = self.samples - positives
        hits, accepted = running(own), running(levels.between + levels.tied)
        beaten = negatives[owner] - (accepted - hits) + (levels.tied - own) / 2
        return (
            ratio(np.bincount(owner, own * beaten, classes), positives * negatives),
            ratio(np.bincount(owner, own * (hits / accepted), classes), positives),
        )

    def corners(self, place: int) -> tuple[Array, Array, Array]:
        """Falling thresholds from +inf, with the true and false positives at or above each."""
        part = slice(*self.levels.offsets[place : place + 2])
        score, tied, between, floor = (column[part] for column in self.levels[1:])
        below = self.samples - tied.sum() - between.sum()
        steps = np.append(np.column_stack([between, tied]), below)
        gains = np.append(np.column_stack([np.zeros_like(tied), self.own[part]]), 0)
        thresholds = np.append(np.column_stack([floor, score]), -np.inf)
        kept = steps > 0
        hits, accepted = (np.append(0, np.cumsum(counts[kept])) for counts in (gains, steps))
        return np.append(np.inf, thresholds[kept]), hits, accepted - hits


def rank_classes(scores: Array, gt: Array, threads: int) -> Ranking:
    """Rank finite (samples, classes) scores. `gt` is the column of each sample's class."""
    samples, classes = scores.shape
    order = np.arange(samples, dtype=np.int32)
    own = scores[order, gt].astype(np.float64)
    sort_within(order, np.array([0, samples], np.int64), score=own, label=gt.astype(np.int32))
    own, owner = own[order], gt[order]
    is_new = np.ones(samples, bool)
    is_new[1:] = (own[1:] != own[:-1]) | (owner[1:] != owner[:-1])
    starts = np.flatnonzero(is_new)
    levels = Levels(
        np.searchsorted(owner[starts], np.arange(classes + 1)).astype(np.int64),
        own[starts],
        np.zeros(len(starts), np.int64),
        np.zeros(len(starts), np.int64),
        np.full(len(starts), np.inf),
    )
    width = min(_BLOCK, -(-classes // threads))
    map_tasks(
        lambda first: count_at_levels(scores, first, first + width, levels),
        range(0, classes, width),
        threads if scores.size > 1 << 16 else 1,
    )
    return Ranking(levels, np.diff(starts, append=samples), samples)
