"""Matching by the distance between centres, as nuScenes does it."""

import math
from typing import NamedTuple

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, F64_2D, I8_1D, I32_1D, I64_1D, U8_1D, Out


class Centres(NamedTuple):
    """The boxes of some samples, with x and y in the first two columns of `points`."""

    offsets: I64_1D
    label: I8_1D
    points: F64_2D


class Matches(NamedTuple):
    # A bit for each distance: for each truth, and for each prediction. Zeros at first.
    taken: U8_1D
    hits: U8_1D
    # For each prediction: the row within its sample of the truth that it takes at one distance.
    match: I32_1D


@kernel
def match_centres(gt: Centres, pred: Centres, limits: F64_1D, kept: int, out: Out[Matches]) -> None:
    """Each prediction in turn takes the nearest free truth of its class, the first of equals.

    It must be nearer than the limit. There are up to 8 `limits`, in rising order, and `match` is
    for that of the index `kept`, with -1 for none.
    """
    reach = limits[limits.size - 1]
    for sample in range(gt.offsets.size - 1):
        first, stop = gt.offsets[sample], gt.offsets[sample + 1]
        xs, ys = gt.points[first:stop, 0], gt.points[first:stop, 1]
        labels, taken = gt.label[first:stop], out.taken[first:stop]
        for d in range(pred.offsets[sample], pred.offsets[sample + 1]):
            x, y, label = pred.points[d, 0], pred.points[d, 1], pred.label[d]
            out.match[d], low, high = -1, labels.size, 0
            # Most predictions are near nothing, and the others near few truths.
            for g in range(labels.size):
                if (labels[g] == label) & (abs(xs[g] - x) < reach) & (abs(ys[g] - y) < reach):
                    low, high = min(low, g), g + 1
            for level in range(limits.size if high else 0):
                best, nearest = -1, limits[level]
                for g in range(low, high):
                    if labels[g] == label and not taken[g] >> level & 1:
                        distance = math.sqrt((xs[g] - x) * (xs[g] - x) + (ys[g] - y) * (ys[g] - y))
                        if distance < nearest:
                            best, nearest = g, distance
                if best >= 0:
                    taken[best] |= 1 << level
                    out.hits[d] |= 1 << level
                    if level == kept:
                        out.match[d] = best
