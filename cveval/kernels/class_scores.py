"""Passes over a (samples, classes) matrix of scores. Neither sorts it."""

from typing import NamedTuple

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.primitives import bits_of_float
from cveval.jit.types import F32_2D, F64_1D, F64_2D, I32_2D, I64_1D, U8_2D, U16_2D, Out


class RowFacts(NamedTuple):
    """One value of each for every sample."""

    # The first column with the highest score.
    best: I64_1D
    # The columns ahead of the true one. Of equal scores, the later column is ahead.
    ahead: I64_1D
    # Not finite if any score of the row is not.
    total: F64_1D
    lowest: F64_1D


class Levels(NamedTuple):
    """For each class in turn, the distinct scores of its own samples, falling."""

    offsets: I64_1D
    score: F64_1D
    # The samples, of any class, that have just this score in this class's column.
    tied: Out[I64_1D]
    # Those between this level and the one above it, and the lowest of their scores.
    between: Out[I64_1D]
    floor: Out[F64_1D]


@kernel
def describe_rows(scores: F32_2D | F64_2D, gt: I64_1D, out: Out[RowFacts]) -> int:
    """Fill `out`. Returns the first row whose label is not a column, or -1."""
    for sample in range(scores.shape[0]):
        row, label = scores[sample], gt[sample]
        if not 0 <= label < row.size:
            return sample
        own, ahead = row[label], 0
        for column in range(row.size):
            ahead += (row[column] > own) | ((row[column] == own) & (column > label))
        best, highest, lowest, total = 0, row[0], row[0], 0.0
        for column in range(row.size):
            value = row[column]
            total += value
            lowest = value if value < lowest else lowest
            if value > highest:
                best, highest = column, value
        out.best[sample], out.ahead[sample] = best, ahead
        out.total[sample], out.lowest[sample] = total, lowest
    return -1


@kernel
def count_at_levels(
    scores: F32_2D | F64_2D,
    first: int,
    stop: int,
    levels: Levels,
    ranks: Out[U8_2D] | Out[U16_2D] | Out[I32_2D],
) -> None:
    """Add the scores of columns `first` to `stop` into `tied`, `between` and `floor`.

    A score below every level of its class is not counted, and most scores of a good model are.
    Its entry of `ranks` is left alone. The others get 1 at the lowest level, 2 above it, 3 at the
    next level, and so on.
    """
    for sample in range(scores.shape[0]):
        row, ranked = scores[sample], ranks[sample]
        for column in range(max(first, 0), min(stop, row.size, ranked.size)):
            value = np.float64(row[column]) + 0.0  # Never minus zero.
            level, end = levels.offsets[column], levels.offsets[column + 1]
            if level == end or value < levels.score[np.uint64(end - 1)]:
                continue
            # Find the first level that the value reaches. The sign of a difference steers the
            # search, since the compiler turns a comparison into a branch that mispredicts.
            size = end - level
            while size > 1:
                half = size >> 1
                lead = value - levels.score[np.uint64(level + half - 1)]
                level += half & bits_of_float(lead) >> 63
                size -= half
            slot = np.uint64(level)
            if value == levels.score[slot]:
                levels.tied[slot] += 1
                ranked[column] = 2 * (end - level) - 1
            else:
                levels.between[slot] += 1
                ranked[column] = 2 * (end - level)
                levels.floor[slot] = min(levels.floor[slot], value)


@kernel
def count_ranks(
    ranks: U8_2D | U16_2D | I32_2D, rows: I64_1D, offsets: I64_1D, counts: Out[I64_1D]
) -> None:
    """Count what `count_at_levels` ranked in some rows: `between`, then `tied`, for each level."""
    for sample in rows:
        if not 0 <= sample < ranks.shape[0]:
            continue
        row = ranks[sample]
        for column in range(min(row.size, offsets.size - 1)):
            rank = np.int64(row[column])
            # A rank of 0 adds nothing, which is quicker than a branch that mispredicts.
            slot = 2 * offsets[column + 1] - rank
            if 0 <= slot < counts.size:
                counts[slot] += rank != 0
