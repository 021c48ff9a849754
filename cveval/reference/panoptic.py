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
    for (gt, truths), (pred, guesses) in images:
        matched = set()
        for truth in sorted((s for s in truths if not s["iscrowd"]), key=lambda s: s["id"]):
            row, inside = counts[truth["category_id"]], gt == truth["id"]
            row[2] += 1
            for guess in guesses:
                claimed = (pred == guess["id"]) & (gt != 0)
                iou = np.sum(inside & claimed) / np.sum(inside | claimed)
                if guess["category_id"] == truth["category_id"] and iou > 0.5:
                    row[0], row[2], row[3] = row[0] + 1, row[2] - 1, row[3] + iou
                    matched.add(guess["id"])
        for guess in guesses:
            category = guess["category_id"]
            crowds = [s["id"] for s in truths if s["iscrowd"] and s["category_id"] == category]
            is_excused = np.isin(gt[pred == guess["id"]], [0, *crowds[-1:]]).mean() > 0.5
            if guess["id"] not in matched and not is_excused:
                counts[category][1] += 1
    return counts


def object_ious(gt: Array, pred: Array) -> Array:
    """Shape (true objects, predicted objects)."""
    truths, guesses = ([side == n for n in np.unique(side) if n] for side in (gt, pred))
    ious = [np.sum(a & b) / np.sum(a | b) for a in truths for b in guesses]
    return np.reshape(ious, (len(truths), len(guesses)))
