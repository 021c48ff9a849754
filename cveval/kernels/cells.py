"""Cells: the detections and the truths that share an image and a class."""

from typing import NamedTuple

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, I32_1D, I64_1D, I64_2D, Out

# The columns of `Cells.spans`.
PRED_START, PRED_COUNT, GT_START, GT_COUNT, PAIR_START = range(5)


class Cells(NamedTuple):
    """Cells that have both sides, each a stretch of `pred_rows` and one of `gt_rows`.

    A cell's similarities are a detections-by-truths matrix, stored from its PAIR_START.
    """

    spans: I64_2D
    pred_rows: I32_1D
    gt_rows: I32_1D


class Ranked(NamedTuple):
    """One side: its rows, sorted by image and then by class, and where each image starts."""

    rows: I32_1D
    offsets: I64_1D
    label: I32_1D


class Sorted(NamedTuple):
    """Columns in the order of the rows."""

    score: F64_1D
    label: I32_1D
    rank: I32_1D
    gt_label: I32_1D


@kernel
def find_cells(
    pred: Ranked, gt: Ranked, score: F64_1D, cap: int, out: Out[Sorted], spans: Out[I64_2D]
) -> int:
    """Fill `out`, with each prediction's rank in its cell; list the cells, and return their number.

    A cell holds its first `cap` detections only. One more row of `spans` gets, as its
    PAIR_START, the number of pairs.
    """
    count = pairs = 0
    for image in range(pred.offsets.size - 1):
        position, stop = pred.offsets[image], pred.offsets[image + 1]
        label, place = -1, 0
        for index in range(position, stop):
            at = np.uint64(index)
            row = np.uint32(pred.rows[at])
            place = place + 1 if pred.label[row] == label else 0
            label = out.label[at] = pred.label[row]
            out.score[at], out.rank[at] = score[row], place
        gt_position, gt_stop = gt.offsets[image], gt.offsets[image + 1]
        while gt_position < gt_stop:
            gt_first, label = gt_position, gt.label[gt.rows[gt_position]]
            while gt_position < gt_stop and gt.label[gt.rows[gt_position]] == label:
                out.gt_label[gt_position] = label
                gt_position += 1
            while position < stop and out.label[np.uint64(position)] < label:
                position += 1
            first = position
            while position < stop and out.label[np.uint64(position)] == label:
                position += 1
            kept = min(position - first, cap)
            if kept:
                spans[count, PRED_START], spans[count, PRED_COUNT] = first, kept
                spans[count, GT_START], spans[count, GT_COUNT] = gt_first, gt_position - gt_first
                spans[count, PAIR_START] = pairs
                count, pairs = count + 1, pairs + kept * (gt_position - gt_first)
    spans[count, PAIR_START] = pairs
    return count
