"""Panoptic quality and matched objects from their definitions, one pair of masks at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from cveval.base.aliases import Array

Side = tuple[Array, list[dict[str, Any]]]


def panoptic_counts(images: Iterable[tuple[Side, Side]]) -> dict[int, list[float]]:
    """[TP, FP, FN, summed IoU] by category. A side is its ids and its `segments_info`."""
    counts: dict[int, list[float]] = defaultdict(lambda: [0, 0, 0, 0.0])
    for (gt, gt_segments), (pred, pred_segments) in images:
        matched = set()
        for gt_segment in sorted(
            (s for s in gt_segments if not s["iscrowd"]), key=lambda s: s["id"]
        ):
            row, inside = counts[gt_segment["category_id"]], gt == gt_segment["id"]
            row[2] += 1
            for pred_segment in pred_segments:
                claimed = (pred == pred_segment["id"]) & (gt != 0)
                iou = np.sum(inside & claimed) / np.sum(inside | claimed)
                if pred_segment["category_id"] == gt_segment["category_id"] and iou > 0.5:
                    row[0], row[2], row[3] = row[0] + 1, row[2] - 1, row[3] + iou
                    matched.add(pred_segment["id"])
        for pred_segment in pred_segments:
            category = pred_segment["category_id"]
            crowds = [s["id"] for s in gt_segments if s["iscrowd"] and s["category_id"] == category]
            is_excused = np.isin(gt[pred == pred_segment["id"]], [0, *crowds[-1:]]).mean() > 0.5
            if pred_segment["id"] not in matched and not is_excused:
                counts[category][1] += 1
    return counts


def object_ious(gt: Array, pred: Array) -> Array:
    """Shape (true objects, predicted objects)."""
    gt_segments, pred_segments = ([side == n for n in np.unique(side) if n] for side in (gt, pred))
    ious = [np.sum(a & b) / np.sum(a | b) for a in gt_segments for b in pred_segments]
    return np.reshape(ious, (len(gt_segments), len(pred_segments)))
