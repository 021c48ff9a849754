"""The engine's steps on the dicts of one cell, for clients that drive the loop themselves."""

from functools import lru_cache
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.compat.pycocotools.sides import mark_range
from cveval.compat.shared.columns import Dicts
from cveval.detection.matching import lanes_of
from cveval.detection.protocols import Protocol
from cveval.geometry.base import full_matrix, one_cell
from cveval.geometry.candidates import reaching
from cveval.kernels.matching import Lanes, Outcomes, match_candidates


def best_first(preds: Dicts, cap: int) -> Dicts:
    """The highest scores first; of equal ones the earlier."""
    if len(preds) < 2:
        return preds[:cap]
    order = np.array([-pred["score"] for pred in preds]).argsort(kind="stable")
    return [preds[index] for index in order[:cap].tolist()]


def oks_matrix(preds: Dicts, gts: Dicts, sigmas: Any) -> Array:
    """The OKS of each prediction (rows) with each ground-truth pose."""
    from cveval.geometry.keypoints import oks_similarity

    def column(rows: Dicts, key: str, *shape: int) -> Array:
        return np.array([row[key] for row in rows], np.float64).reshape(len(rows), *shape)

    pred_poses, gt_poses = (column(rows, "keypoints", len(sigmas), 3) for rows in (preds, gts))
    similarity = oks_similarity(
        pred_poses, gt_poses, column(gts, "bbox", 4), column(gts, "area"), sigmas
    )
    return full_matrix(similarity, len(preds), len(gts))


def evaluate_cell(
    preds: Dicts, gts: Dicts, ious: Any, thresholds: Any, ends: Any, cap: int
) -> dict[str, Any]:
    """The part of an `evalImgs` entry that matching decides."""
    preds, levels = best_first(preds, cap), len(thresholds)
    dt_ids, dt_matches = [pred["id"] for pred in preds], np.zeros((levels, len(preds)))
    dt_ignore = np.empty(dt_matches.shape, bool)
    dt_ignore[:] = [pred["area"] < ends[0] or pred["area"] > ends[1] for pred in preds]
    # Most cells have no ground truth, and a loop calls this two million times on COCO.
    gt_ids, gt_ignore, gt_matches = [], np.zeros(0), np.zeros((levels, len(gts)))
    if gts:
        mark_range(gts, ends)
        order = sorted(range(len(gts)), key=lambda index: gts[index]["_ignore"])
        gts = [gts[index] for index in order]
        crowd = np.array([int(gt["iscrowd"]) for gt in gts], bool)
        gt_ids, gt_ignore = [gt["id"] for gt in gts], np.array([gt["_ignore"] for gt in gts])
    if gts and preds and len(ious):
        matrix = np.asarray(ious, np.float64).take(order, 1).take(np.arange(len(preds)), 0)
        numbers = np.array(dt_ids, float)
        taken = _match(matrix, numbers > 0, gt_ignore, crowd, thresholds)
        rank, level = (taken >= 0).nonzero()
        gt = taken[rank, level]
        found = np.array(gt_ids, float)[gt]
        # Of the predictions that share a crowd, the last is the one remembered.
        dt_matches[level, rank], gt_matches[level, gt] = found, numbers[rank]
        dt_ignore[level, rank] = (gt_ignore[gt] != 0) | (dt_ignore[level, rank] & (found == 0))
    return {
        "dtIds": dt_ids,
        "gtIds": gt_ids,
        "dtMatches": dt_matches,
        "gtMatches": gt_matches,
        "dtScores": [pred["score"] for pred in preds],
        "gtIgnore": gt_ignore,
        "dtIgnore": dt_ignore,
    }


@lru_cache(maxsize=8)
def _lanes(thresholds: bytes) -> list[Lanes]:
    levels = tuple(np.frombuffer(thresholds).tolist())
    return lanes_of(Protocol(iou_thresholds=levels, area_ranges=(("", 0, 0),)))


def _match(matrix: Array, claims: Array, ignored: Array, crowd: Array, thresholds: Any) -> Array:
    """The ground truth that each prediction takes at each threshold, or -1."""
    words = _lanes(np.asarray(thresholds, np.float64).tobytes())

    def greedy(rows: Array) -> Array:
        count = len(rows)
        taken = np.full((count, len(thresholds)), -1, np.int32)
        out = Outcomes(np.zeros(count, np.int64), np.zeros(count, np.int64), taken)
        for lanes in words:
            pairs = reaching(
                one_cell(count, len(crowd)), rows.ravel(), float(lanes.thresholds.min())
            )
            used = np.zeros(len(crowd), np.int64)
            match_candidates(pairs, lanes, -ignored.astype(np.int64), crowd, used, out)
        return taken

    if claims.all():
        return greedy(matrix)
    taken = np.empty((len(matrix), len(thresholds)), np.int32)
    taken[claims] = greedy(matrix[claims])
    # pycocotools marks an object as taken with the prediction's id, so an id of 0 leaves it free.
    for rank in np.flatnonzero(~claims):
        taken[rank] = greedy(matrix[np.append(np.flatnonzero(claims[:rank]), rank)])[-1]
    return taken
