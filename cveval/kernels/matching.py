"""Greedy matching, for up to 64 lanes at once.

A lane is one area range at one threshold. Each is a bit of a word, so a single pass over a
detection's candidates settles every lane.
"""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells


class Lanes(NamedTuple):
    """The lanes of one word: which belong to each threshold, and to each area range."""

    thresholds: F64_1D
    of_threshold: I64_1D
    ranges: F64_2D
    of_range: I64_1D
    # The number of the lane in the lowest bit.
    first: int
    # VOC's rule: a detection tries its best truth only.
    best_only: bool
    # Of equally similar objects, the first is taken and not the last.
    first_of_equals: bool


class Candidates(NamedTuple):
    """Pairs that reach the lowest threshold, as positions in `pred_rows` and `gt_rows` of cells.

    Those of one prediction stand together, in the order of the ground truth.
    """

    pred: I32_1D
    gt: I32_1D
    similarity: F64_1D

    @classmethod
    def of(cls, room: int) -> "Candidates":
        return cls(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))

    def take(self, which: slice | Array) -> "Candidates":
        return Candidates(self.pred[which], self.gt[which], self.similarity[which])


class Outcomes(NamedTuple):
    """For each detection, the lanes where it hit a truth, and those where it does not count."""

    hit: I64_1D
    ignored: I64_1D
    # For each detection and lane, the position in `gt_rows` of what it hit. May have no rows.
    matched_gt: I32_2D


@kernel
def mark_outside(
    rows: I32_1D,
    area: F64_1D,
    always: Bool_1D,
    lanes: Lanes,
    space: Out[F64_1D],
    out: Out[I64_1D],
) -> None:
    """For each row, the lanes whose range it is outside; all lanes if `always[row]`.

    `space` is as long as `rows`. With the areas gathered there, each range is a loop over vectors.
    """
    every = 0
    for mask in lanes.of_range:
        every |= mask
    for index in range(rows.size):
        row = np.uint32(rows[index])
        space[index], out[index] = area[row], every & -np.int64(always[row])
    for number in range(lanes.of_range.size):
        least, most, mask = lanes.ranges[number, 0], lanes.ranges[number, 1], lanes.of_range[number]
        for index in range(rows.size):
            out[index] |= mask & -np.int64((space[index] < least) | (space[index] > most))


def mark_ignored(rows: Array, area: Array, always: Array, lanes: Lanes, out: Array) -> None:
    """`mark_outside`, with its work space."""
    mark_outside(rows, area, always, lanes, np.empty(len(rows)), out)


@inline
def _beats(later: float, earlier: float, first_of_equals: bool) -> bool:
    return later > earlier if first_of_equals else later >= earlier


@inline
def lanes_reached(value: float, lanes: Lanes) -> int:
    reached = 0
    for index in range(lanes.thresholds.size):
        reached |= lanes.of_threshold[index] & -np.int64(value >= lanes.thresholds[index])
    return reached


@kernel
def list_candidates(cells: Cells, similarities: F64_1D, floor: float, out: Out[Candidates]) -> int:
    """List the pairs that reach `floor`, and return their number. `out` has room for all."""
    count = 0
    for span in cells.spans:
        gt_count = span[GT_COUNT]
        for rank in range(span[PRED_COUNT]):
            row = similarities[span[PAIR_START] + rank * gt_count :][:gt_count]
            for start in range(0, gt_count, 64):
                # In a large cell nearly all pairs are apart, and this skips them without a branch.
                some, reaching = row[start : start + 64], 0
                for index in range(some.size):
                    reaching |= int(some[index] >= floor) << index
                while reaching:
                    at, index = np.uint64(count), trailing_zeros(reaching)
                    out.pred[at] = span[PRED_START] + rank
                    out.gt[at], out.similarity[at] = span[GT_START] + start + index, some[index]
                    count, reaching = count + 1, without_lowest_one(reaching)
    return count


@kernel
def match_candidates(
    pairs: Candidates,
    lanes: Lanes,
    gt_ignored: I64_1D,
    reusable: Bool_1D,
    taken: Out[I64_1D],
    out: Out[Outcomes],
) -> None:
    """Let each detection in turn take the most similar free truth that reaches the threshold.

    A truth that counts beats any ignored one, and a `reusable` truth is always free. `taken` has
    the lanes in which each truth is not, so a later call goes on from this one. `out.ignored`
    comes in as the lanes where a detection is ignored if it hits nothing, and `out.hit` as zeros.
    """
    values, following = pairs.similarity, 0
    while following < values.size:
        start, pred = following, np.uint32(pairs.pred[np.uint64(following)])
        following += 1
        while following < values.size and pairs.pred[np.uint64(following)] == pred:
            if lanes.best_only and _beats(values[following], values[start], lanes.first_of_equals):
                start = following
            following += 1
        stop = start + 1 if lanes.best_only else following
        hit = on_ignored = 0
        # Two rounds: among the objects that count, then among all. A lone candidate needs only
        # the second. Each pass finds the best that still wins a lane, so nothing is sorted.
        rounds = min(stop - start, 2)
        while rounds:
            best, most, won, contenders = -1, 0.0, 0, 0
            for pair in range(np.uint64(start), np.uint64(stop)):
                gt = np.uint32(pairs.gt[pair])
                free = ~hit & ~taken[gt] & (~gt_ignored[gt] if rounds == 2 else -1)
                contenders += free != 0
                if free and (best < 0 or _beats(values[pair], most, lanes.first_of_equals)):
                    free &= lanes_reached(values[pair], lanes)
                    if free:
                        best, most, won = int(np.int64(gt)), values[pair], free
            rounds -= best < 0 or contenders == 1
            if best < 0:
                continue
            at = np.uint64(best)
            hit |= won
            on_ignored |= won & gt_ignored[at]
            taken[at] |= 0 if reusable[at] else won
            while won and out.matched_gt.shape[0]:
                out.matched_gt[pred, lanes.first + trailing_zeros(won)] = best
                won = without_lowest_one(won)
        out.hit[pred] = hit
        out.ignored[pred] = on_ignored | out.ignored[pred] & ~hit
