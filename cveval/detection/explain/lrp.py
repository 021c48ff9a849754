"""Optimal LRP (Oksuz et al., 2018): localisation, false positives and misses in one error."""

import math
from dataclasses import replace

import numpy as np

from cveval.arrays.grouping import sort_within
from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined
from cveval.detection.accumulation import count_gt, rows_by_class
from cveval.detection.diagnosis.verdicts import matched_similarity
from cveval.detection.matching import in_lane, match_detections
from cveval.detection.prepare import Inputs

_PARTS = ("oLRP", "oLRP_loc", "oLRP_FP", "oLRP_FN", "threshold")


def optimal_lrp(
    inputs: Inputs, names: list[str], hit_iou: float, threads: int
) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The means over classes, with that of each area range, and the parts of each class."""
    protocol = replace(inputs.protocol, iou_thresholds=(hit_iou,))
    table = match_detections(inputs.gt, inputs.pred, protocol, threads, with_gt=True)
    rows, offsets = rows_by_class(table, len(names), protocol)
    sort_within(rows, offsets, score=table.score)
    gt_counts = count_gt(table, len(names), protocol)

    def by_class(lane: int) -> Array:
        scored = ~in_lane(table.ignored, lane)
        hit = scored & in_lane(table.hit, lane)
        columns = hit, scored & ~hit, hit * matched_similarity(inputs, table, lane), table.score
        ranked = (np.split(column[rows], offsets[1:-1]) for column in columns)
        classes = zip(gt_counts[:, lane].tolist(), *ranked, strict=False)
        return np.reshape([_best_cut(hit_iou, *each) for each in classes], (-1, len(_PARTS)))

    parts = by_class(0)
    summary = {name: mean_of_defined(parts[:, at]) for at, name in enumerate(_PARTS[:-1])}
    for lane, (name, _, _) in enumerate(protocol.area_ranges[1:], 1):
        summary[f"oLRP_{name}"] = mean_of_defined(by_class(lane)[:, 0])
    rows_of = (dict(zip(_PARTS, row, strict=True)) for row in parts.tolist())
    return summary, dict(zip(names, rows_of, strict=True))


def _best_cut(
    hit_iou: float, gt_count: int, hit: Array, false: Array, overlap: Array, score: Array
) -> tuple[float, ...]:
    """The first minimum over every rank, even between equal scores, as the authors take it."""
    if not gt_count:
        return (math.nan,) * len(_PARTS)
    if not hit.any():
        return 1.0, math.nan, math.nan, 1.0, math.nan
    hits, false = np.cumsum(hit), np.cumsum(false)
    misplaced, missed = hits - np.cumsum(overlap), gt_count - hits
    # At a threshold of 1 every true positive is exact.
    errors = (misplaced / ((1 - hit_iou) or 1) + false + missed) / (false + gt_count)
    at = int(errors.argmin())
    if not hits[at]:
        return 1.0, math.nan, math.nan, 1.0, math.nan
    share_false = false[at] / (hits[at] + false[at])
    return errors[at], misplaced[at] / hits[at], share_false, missed[at] / gt_count, score[at]
