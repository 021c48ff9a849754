"""Precision and recall along ranked detections, for up to 64 lanes at once."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import count_ones, shift_right, trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, F64_2D, F64_3D, F64_4D, I32_1D, I64_1D, I64_2D, Out

# Rows of a tile: 64 each of true positives, what counts, and ranks.
_COUNTED, _RANKS = 64, 128
# A tile is turned while it is in the processor's nearest cache. Each column holds 64 predictions.
_TILE_SHAPE = 192, 24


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


class CurveSpace(NamedTuple):
    """Room for `trace_curves`."""

    # One class, with a bit for each prediction: a row for what each cap keeps, and then two for
    # each lane of a word, of the true positives and of what counts.
    bits: I64_2D
    tile: I64_2D
    # The precision and the score at each true positive of one lane.
    hits: F64_2D
    # For each recall point, the true positives that reach it.
    needed: I64_1D

    @classmethod
    def around(cls, bits: Array, points: int) -> "CurveSpace":
        """Threads that share a class share its `bits`, and each has its own space around them."""
        hits = np.empty((2, 64 * bits.shape[1]))
        return cls(bits, np.empty(_TILE_SHAPE, np.int64), hits, np.empty(points, np.int64))


def room_for_bits(rows: int, caps: int, lanes: int) -> Array:
    """`CurveSpace.bits` for classes of up to `rows` predictions."""
    return np.empty((caps + 2 * min(lanes, 64), rows // 64 + 1), np.int64)


@kernel
def count_objects(
    label: I32_1D, ignored: I64_2D, lanes: I64_1D, start: int, stop: int, counts: Out[I64_2D]
) -> None:
    """Add the objects of `start:stop` to `counts[class, i]`, unless `lanes[i]` ignores them."""
    for row in range(np.uint64(start), np.uint64(stop)):
        if 0 <= label[row] < counts.shape[0]:
            own = counts[np.uint32(label[row])]
            for index in range(lanes.size):
                own[index] += ~ignored[np.uint64(lanes[index] >> 6), row] >> (lanes[index] & 63) & 1


@inline
def _find_needed(points: Array, total: int, most: int, needed: Array) -> None:
    """The fewest true positives, from 1 to `most + 1`, whose recall reaches each point."""
    for point in range(points.size):
        short = points[point] * total - 1
        hits = int(min(short, most + 1)) if short > 1 else 1
        while hits <= most and total and hits / total < points[point]:
            hits += 1
        needed[point] = hits


@inline
def _transpose(space: Array, blocks: int) -> None:
    """In each column of the first two sets of rows, swap bit i of row j with bit j of row i."""
    width, mask = 32, 0xFFFFFFFF
    while width:
        row = 0
        while row < _RANKS:
            upper, lower = space[row], space[row + width]
            for block in range(blocks):
                moved = (shift_right(upper[block], width) ^ lower[block]) & mask
                upper[block] ^= moved << width
                lower[block] ^= moved
            # The next row without that bit. Over a plain range, LLVM would test all rows for
            # overlap at once, and so never use vectors.
            row = (row | width) + 1 & ~width
        width >>= 1
        mask ^= mask << width


@helper
def _lay_out(
    ranking: RankedHits, group: int, first: int, stop: int, caps: Array, space: CurveSpace
) -> None:
    """Fill the columns of `space.bits` from `first` to `stop`, for one class."""
    bits, tile = space.bits, space.tile
    of_counted, of_ranks = tile[_COUNTED:], tile[_RANKS:]
    members = ranking.rows[ranking.offsets[group] : ranking.offsets[group + 1]]
    for start in range(first, stop, _TILE_SHAPE[1]):
        blocks = min(stop - start, _TILE_SHAPE[1])
        rows = members[64 * start : 64 * (start + blocks)]
        for place in range(_TILE_SHAPE[0] if rows.size & 63 else 0):
            tile[place, blocks - 1] = 0 if place < _RANKS else 1 << 62
        for index in range(rows.size):
            row, at = np.uint32(rows[index]), (np.uint64(index & 63), np.uint64(index >> 6))
            counts = ~ranking.ignored[row]
            tile[at], of_counted[at] = ranking.hit[row] & counts, counts
            of_ranks[at] = ranking.rank[row]
        _transpose(tile, blocks)
        for cap in range(caps.size):
            limit, kept = min(caps[cap], 1 << 62), bits[cap, start:]
            for block in range(blocks):
                kept[block] = 0
            for place in range(64):
                ranks = of_ranks[place]
                for block in range(blocks):
                    kept[block] |= int(ranks[block] < limit) << place
        for place in range(bits.shape[0] - caps.size):
            given, target = (
                tile[(place >> 1) + _COUNTED * (place & 1)],
                bits[caps.size + place, start:],
            )
            for block in range(blocks):
                target[block] = given[block]


@kernel
def lay_out_class(
    ranking: RankedHits, first: int, stop: int, caps: I64_1D, space: Out[CurveSpace]
) -> None:
    """Do a part of the first step of `trace_curves`: the predictions of columns `first:stop`."""
    _lay_out(ranking, 0, first, stop, caps, space)


@kernel
def trace_curves(
    ranking: RankedHits,
    gt_counts: I64_2D,
    lanes: I64_1D,
    caps: I64_1D,
    points: F64_1D,
    epsilon: float,
    is_laid_out: bool,
    space: Out[CurveSpace],
    out: Out[Curves],
) -> None:
    """Fill `out` for some `lanes`, which are all of the ranking's word.

    `gt_counts[class, lane]` is the number of objects that count; without any, the result is NaN.
    `points` rise. Precision is hits / (misses + hits + epsilon).

    A lane's outcomes are first laid out as a row of bits, so that it is followed from one true
    positive to the next, and what lies between is only counted. A lone class may come laid out.
    """
    bits, needed, values, scores = space.bits, space.needed, space.hits[0], space.hits[1]
    with_scores = out.scores.size > 0
    for group in range(ranking.offsets.size - 1):
        start = ranking.offsets[group]
        rows = ranking.rows[start : ranking.offsets[group + 1]]
        blocks = (rows.size + 63) >> 6
        if not is_laid_out:
            _lay_out(ranking, group, 0, blocks, caps, space)
        for cap in range(caps.size):
            kept, best_score = bits[cap], 0.0
            for block in range(blocks if with_scores else 0):
                if kept[block]:
                    best_score = ranking.score[rows[64 * block + trailing_zeros(kept[block])]]
                    break
            with_steps, known_total = out.steps.size > 0 and cap == caps.size - 1, -1
            for lane in lanes:
                total, own = gt_counts[group, lane], caps.size + 2 * (lane & 63)
                scored, counted = bits[own], bits[own + 1]
                if total != known_total:
                    _find_needed(points, total, rows.size, needed)
                    known_total = total
                hits = ranked = 0
                for block in range(blocks):
                    found, counts = scored[block] & kept[block], counted[block] & kept[block]
                    while found and total:
                        place = ranked + count_ones(counts & (found ^ (found - 1)))
                        values[np.uint64(hits)] = value = (hits + 1) / (place + epsilon)
                        if with_steps:
                            out.steps[lane, start + 64 * block + trailing_zeros(found)] = value
                        if with_scores:
                            scores[hits] = ranking.score[rows[64 * block + trailing_zeros(found)]]
                        hits, found = hits + 1, without_lowest_one(found)
                    ranked += count_ones(counts)
                out.recall[group, cap, lane] = hits / total if total else np.nan
                if out.final.size:
                    out.final[group, cap, lane] = hits / max(ranked, 1)
                # The place past the last true positive stands for a recall that is never reached.
                best = values[hits] = scores[hits] = 0.0 if total else np.nan
                for hit in range(hits - 1, -1, -1):
                    value = values[np.uint64(hit)]
                    best = values[np.uint64(hit)] = value if value > best else best
                precision = out.precision[group, cap, lane]
                for point in range(points.size):
                    precision[point] = values[np.uint64(min(needed[point] - 1, hits))]
                for point in range(points.size if with_scores else 0):
                    # The first prediction reaches a recall of zero, whatever it hit.
                    score = scores[min(needed[point] - 1, hits)]
                    out.scores[group, cap, lane, point] = (
                        best_score if total and points[point] <= 0 else score
                    )
