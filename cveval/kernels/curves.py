"""Precision and recall along ranked detections, for up to 64 lanes at once."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import count_ones, shift_right, trailing_zeros
from cveval.jit.types import F64_1D, F64_2D, F64_3D, F64_4D, I32_1D, I64_1D, I64_2D, Out

# Rows of the work space: 64 each of true positives, what counts, and ranks; then what a cap keeps.
_COUNTED, _RANKS, _KEPT = 64, 128, 192
SPACE_ROWS = 193


class RankedHits(NamedTuple):
    """Predictions class by class, each class by falling score."""

    offsets: I64_1D
    # The places of those predictions in the arrays below.
    rows: I32_1D
    # Read only if `Curves.scores` is wanted.
    score: F64_1D
    # The rank within the prediction's own image and class, which the caps apply to.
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
def _transpose(space: Array, blocks: int) -> None:
    """In each column of the first two sets of rows, swap bit i of row j with bit j of row i."""
    width, mask = 32, 0xFFFFFFFF
    while width:
        for row in range(_RANKS):
            if row & width == 0:
                upper, lower = space[row], space[row + width]
                for block in range(blocks):
                    moved = (shift_right(upper[block], width) ^ lower[block]) & mask
                    upper[block] ^= moved << width
                    lower[block] ^= moved
        width >>= 1
        mask ^= mask << width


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

    `gt_counts[class, lane]` is the number of objects that count; without any, the result is NaN.
    `points` rise. Precision is hits / (misses + hits + epsilon).

    A lane's outcomes are first laid out as a row of bits, so that it is followed from one true
    positive to the next, and what lies between is only counted. `space` has `SPACE_ROWS` rows
    with a word for every 64 predictions of the largest class.
    """
    with_scores, kept = out.scores.size > 0, space[_KEPT]
    for group in range(ranking.offsets.size - 1):
        start = ranking.offsets[group]
        rows = ranking.rows[start : ranking.offsets[group + 1]]
        blocks = (rows.size + 63) >> 6
        for place in range(_KEPT if blocks else 0):
            space[place, blocks - 1] = 0 if place < _RANKS else 1 << 62
        for index in range(rows.size):
            row, place, block = np.uint32(rows[index]), np.uint64(index & 63), np.uint64(index >> 6)
            space[place, block] = ranking.hit[row] & ~ranking.ignored[row]
            space[_COUNTED:][place, block] = ~ranking.ignored[row]
            space[_RANKS:][place, block] = ranking.rank[row]
        _transpose(space, blocks)
        for cap in range(caps.size):
            limit, best_score = min(caps[cap], 1 << 62), 0.0
            for block in range(blocks):
                kept[block] = 0
            for place in range(64):
                ranks = space[_RANKS + place]
                for block in range(blocks):
                    kept[block] |= int(ranks[block] < limit) << place
            for block in range(blocks if with_scores else 0):
                if kept[block]:
                    best_score = ranking.score[rows[64 * block + trailing_zeros(kept[block])]]
                    break
            with_steps = out.steps.size > 0 and cap == caps.size - 1
            for lane in range(first_lane, min(first_lane + 64, gt_counts.shape[1])):
                total, precision = gt_counts[group, lane], out.precision[group, cap, lane]
                scored, counted = space[lane - first_lane], space[_COUNTED + lane - first_lane]
                # Without scores to fill in, this is written to harmlessly.
                scores = out.scores[group, cap, lane] if with_scores else precision
                for point in range(points.size):
                    precision[point] = scores[point] = 0.0 if total else np.nan
                hits = ranked = reached = 0
                best, due = 0.0, 0.0 if points.size else np.inf
                for block in range(blocks):
                    found, counts = scored[block] & kept[block], counted[block] & kept[block]
                    while found and total:
                        hits += 1
                        place = ranked + count_ones(counts & (found ^ (found - 1)))
                        value, index = hits / (place + epsilon), 64 * block + trailing_zeros(found)
                        found &= found - 1
                        if with_steps:
                            out.steps[lane, start + index] = value
                        # `due` only spares most divisions, so it errs on the early side.
                        while hits >= due and points[reached] <= hits / total:
                            if reached:
                                precision[reached - 1] = best
                            if with_scores:
                                scores[reached] = ranking.score[rows[index]]
                            reached, best = reached + 1, 0.0
                            due = points[reached] * total - 0.5 if reached < points.size else np.inf
                        best = value if value > best else best
                    ranked += count_ones(counts)
                out.recall[group, cap, lane] = hits / total if total else np.nan
                if out.final.size:
                    out.final[group, cap, lane] = hits / max(ranked, 1)
                for point in range(reached - 1, -1, -1):
                    best = precision[point] = max(best, precision[point])
                # The first prediction reaches a recall of zero, whatever it hit.
                for point in range(points.size if with_scores and total else 0):
                    if points[point] <= 0:
                        scores[point] = best_score
