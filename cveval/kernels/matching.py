"""Greedy matching, for up to 64 lanes at once.

A lane is one area range at one threshold. Each is a bit of a word, so a single pass over a
detection's candidates settles every lane.
"""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, I64_2D, Bool_1D, Out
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
    # The one cell goes on from the call before, whose work space says what is taken.
    resumes: bool = False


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


@inline
def _list_candidates(similarities: Array, floor: float, lanes: Lanes, listed: Array) -> int:
    """List the objects that reach `floor`, or only the most similar of them."""
    count = 0
    for start in range(0, similarities.size, 64):
        # In a large cell nearly all pairs are apart, and this rules them out without a branch.
        some, reaching = similarities[start : start + 64], 0
        for place in range(some.size):
            reaching |= int(some[place] >= floor) << place
        while reaching:
            listed[np.uint64(count)] = start + trailing_zeros(reaching)
            count, reaching = count + 1, without_lowest_one(reaching)
    for index in range(1, count if lanes.best_only else 0):
        if _beats(similarities[listed[index]], similarities[listed[0]], lanes.first_of_equals):
            listed[0] = listed[index]
    return min(count, 1) if lanes.best_only else count


@kernel
def match_cells(
    cells: Cells,
    similarities: F64_1D,
    lanes: Lanes,
    gt_ignored: I64_1D,
    reusable: Bool_1D,
    space: Out[I64_2D],
    out: Out[Outcomes],
) -> None:
    """Let each detection in turn take the most similar free truth that reaches the threshold.

    A truth that counts beats any ignored one, and a `reusable` truth is always free. `out.ignored`
    comes in as the lanes where a detection is ignored if it hits nothing, and `out.hit` as zeros.
    `space` has 2 rows as long as the most truths in a cell.
    """
    taken, listed = space[0], space[1]
    floor = np.inf
    for threshold in lanes.thresholds:
        floor = min(floor, threshold)
    for span in cells.spans:
        first, gt_count = span[GT_START], span[GT_COUNT]
        for gt in range(0 if lanes.resumes else gt_count):
            taken[gt] = 0
        for rank in range(span[PRED_COUNT]):
            start, pred = span[PAIR_START] + rank * gt_count, span[PRED_START] + rank
            row = similarities[start : start + gt_count]
            candidates = _list_candidates(row, floor, lanes, listed)
            hit = on_ignored = 0
            # Two rounds: among the objects that count, then among all. A lone candidate needs only
            # the second. Each pass finds the best that still wins a lane, so nothing is sorted.
            rounds = min(candidates, 2)
            while rounds:
                best, won, contenders = -1, 0, 0
                for index in range(candidates):
                    gt = listed[index]
                    ignored = gt_ignored[np.uint64(first + gt)]
                    free = ~hit & ~taken[np.uint64(gt)] & (~ignored if rounds == 2 else -1)
                    contenders += free != 0
                    if free and (best < 0 or _beats(row[gt], row[best], lanes.first_of_equals)):
                        free &= lanes_reached(row[gt], lanes)
                        if free:
                            best, won = gt, free
                rounds -= best < 0 or contenders == 1
                if best < 0:
                    continue
                hit |= won
                on_ignored |= won & gt_ignored[first + best]
                if not reusable[cells.gt_rows[first + best]]:
                    taken[best] |= won
                while won and out.matched_gt.shape[0]:
                    out.matched_gt[pred, lanes.first + trailing_zeros(won)] = first + best
                    won = without_lowest_one(won)
            if hit:
                out.hit[pred] = hit
                out.ignored[pred] = on_ignored | out.ignored[pred] & ~hit
