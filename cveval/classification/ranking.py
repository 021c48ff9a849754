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
from cveval.kernels.class_scores import Levels, count_at_levels, count_ranks

# The levels of this many classes stay in the processor's cache.
_BLOCK = 128
_FEW = 16


@dataclass(frozen=True, eq=False)
class Ranking:
    """All that the curves need, and what it takes to rank some of the samples again."""

    levels: Levels
    # The class's own samples at each level.
    own: Array
    samples: int
    # Shape (samples, classes): where each score stands among its class's levels. The areas need no
    # more, and this is mostly a byte a score, so the scores themselves are neither kept nor copied.
    ranks: Array | None = None

    def take(self, rows: Array, gt: Array) -> "Ranking":
        """Rank some samples, whose true classes are `gt`, well enough for `areas`."""
        assert self.ranks is not None
        offsets, count = self.levels.offsets, len(self.own)
        # Counting walks over all levels, and sorting over only those of these samples.
        if _FEW * len(rows) < count:
            return rank_classes(self.ranks[rows].astype(np.float64), gt, 1)
        counts = np.zeros(2 * count, np.int64)
        count_ranks(self.ranks, rows.astype(np.int64, copy=False), offsets, counts)
        own = np.bincount(offsets[gt + 1] - 1 - self.ranks[rows, gt] // 2, minlength=count)
        return Ranking(self.levels._replace(between=counts[::2], tied=counts[1::2]), own, len(rows))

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
            ratio(np.bincount(owner, own * (hits / np.maximum(accepted, 1)), classes), positives),
        )

    def corners(self, index: int) -> tuple[Array, Array, Array]:
        """Falling thresholds from +inf, with the true and false positives at or above each."""
        part = slice(*self.levels.offsets[index : index + 2])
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
    highest = 2 * np.diff(levels.offsets).max()
    dtype = np.uint8 if highest < 1 << 8 else np.uint16 if highest < 1 << 16 else np.int32
    ranks: Array = np.zeros(scores.shape, dtype)
    width = min(_BLOCK, -(-classes // threads))
    map_tasks(
        lambda first: count_at_levels(scores, first, first + width, levels, ranks),
        range(0, classes, width),
        threads if scores.size > 1 << 16 else 1,
    )
    return Ranking(levels, np.diff(starts, append=samples), samples, ranks)
