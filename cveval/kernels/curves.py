"""Precision and recall along ranked detections, for up to 64 lanes at once."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import trailing_zeros
from cveval.jit.types import F64_1D, F64_2D, F64_3D, F64_4D, I32_1D, I64_1D, I64_2D, Out

_LOW_BITS = 0x0101010101010101
# Rows of the work space.
_HITS, _MISSES, _REACHED, _RECENT = range(4)
SPACE_SHAPE = (4, 64)


class RankedHits(NamedTuple):
    """Detections class by class, each class by falling score."""

    offsets: I64_1D
    # Read only if `Curves.scores` is wanted.
    score: F64_1D
    # The rank within the detection's own image and class, which the caps apply to.
    rank: I32_1D
    hit: I64_1D
    ignored: I64_1D


class Curves(NamedTuple):
    """Outputs. `scores`, `steps` and `final` are filled only if they are not empty."""

    # (class, cap, lane, recall point): the best precision at that recall or beyond.
    precision: F64_4D
    # (class, cap, lane): the recall that all detections together reach.
    recall: F64_3D
    # Like `precision`: the score at which each recall point is first reached.
    scores: F64_4D
    # (lane, detection): the precision at each hit, under the last cap. Others are left alone.
    steps: F64_2D
    # Like `recall`: the precision of all detections together.
    final: F64_3D


@inline
def _count_misses(missed: int, recent: Array) -> None:
    """Lane l is counted in byte l // 8 of word l % 8, so eight additions serve all lanes."""
    for word in range(8):
        recent[word] += missed >> word & _LOW_BITS


@inline
def _recent_misses(recent: Array, lane: int) -> int:
    return recent[lane & 7] >> (lane & 56) & 255


@kernel
def trace_curves(
    ranking: RankedHits,
    gt_counts: I64_2D,
    first_lane: int,
    caps: I64_1D,
    points: F64_1D,
    epsilon: float,
    space: Out[I64_2D],
    out: Out[Curves],
) -> None:
    """Fill `out` for the 64 lanes from `first_lane`, or as many as there are.

    `gt_counts[class, lane]` is the number of truths that count; without any, the result is NaN.
    `points` rise. Precision is hits / (misses + hits + epsilon).
    """
    lanes = min(64, gt_counts.shape[1] - first_lane)
    hits, misses, reached, recent = space[_HITS], space[_MISSES], space[_REACHED], space[_RECENT]
    with_scores = out.scores.size > 0
    for group in range(ranking.offsets.size - 1):
        start, stop = ranking.offsets[group], ranking.offsets[group + 1]
        totals = gt_counts[group, first_lane:]
        for cap in range(caps.size):
            precision = out.precision[group, cap, first_lane:]
            for lane in range(64):
                hits[lane] = misses[lane] = reached[lane] = recent[lane] = 0
            for lane in range(lanes):
                for point in range(points.size):
                    precision[lane, point] = 0.0 if totals[lane] else np.nan
                for point in range(points.size if with_scores else 0):
                    out.scores[group, cap, first_lane + lane, point] = precision[lane, point]
            seen, best_score = 0, 0.0
            for index in range(start, stop):
                kept = int(ranking.rank[index] < caps[cap])
                if with_scores and seen == 0 and kept:
                    best_score = ranking.score[index]
                counted = ~ranking.ignored[index] & -kept
                scored = ranking.hit[index] & counted
                _count_misses(counted & ~scored, recent)
                seen |= kept
                if index & 127 == 0:
                    for lane in range(lanes):
                        misses[lane] += _recent_misses(recent, lane)
                    for word in range(8):
                        recent[word] = 0
                while scored:
                    lane = trailing_zeros(scored)
                    scored &= scored - 1
                    if lane >= lanes or totals[lane] == 0:
                        continue
                    hits[lane] += 1
                    ranked = misses[lane] + _recent_misses(recent, lane) + hits[lane]
                    value, recall = hits[lane] / (ranked + epsilon), hits[lane] / totals[lane]
                    point = reached[lane]
                    while point < points.size and points[point] <= recall:
                        if with_scores:
                            out.scores[group, cap, first_lane + lane, point] = ranking.score[index]
                        point += 1
                    reached[lane] = point
                    if point:
                        precision[lane, point - 1] = max(precision[lane, point - 1], value)
                    if out.steps.size and cap == caps.size - 1:
                        out.steps[first_lane + lane, index] = value
            for lane in range(lanes):
                recall = hits[lane] / totals[lane] if totals[lane] else np.nan
                out.recall[group, cap, first_lane + lane] = recall
                if out.final.size:
                    ranked = misses[lane] + _recent_misses(recent, lane) + hits[lane]
                    out.final[group, cap, first_lane + lane] = hits[lane] / max(ranked, 1)
                best = 0.0
                for point in range(reached[lane] - 1, -1, -1):
                    best = precision[lane, point] = max(best, precision[lane, point])
                # The first detection reaches a recall of zero, whatever it hit.
                for point in range(points.size if with_scores and totals[lane] else 0):
                    if points[point] <= 0:
                        out.scores[group, cap, first_lane + lane, point] = best_score
