"""The engine's steps on the dicts of one cell, for clients that drive the loop themselves."""

from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.compat.sides import mark_range
from cveval.detection.matching import lanes_of
from cveval.detection.protocols import Protocol
from cveval.geometry.base import full_matrix, one_cell
from cveval.kernels.matching import Outcomes, match_cells

Dicts = list[dict[str, Any]]


def best_first(preds: Dicts, cap: int) -> Dicts:
    """The highest scores first; of equal ones the earlier."""
    order = np.argsort([-pred["score"] for pred in preds], kind="stable")
    return [preds[index] for index in order[:cap]]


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
    mark_range(gts, ends)
    order = sorted(range(len(gts)), key=lambda index: gts[index]["_ignore"])
    gts, preds = [gts[index] for index in order], best_first(preds, cap)
    crowd = np.array([int(gt["iscrowd"]) for gt in gts], bool)
    gt_ignore = np.array([gt["_ignore"] for gt in gts])
    gt_ids, dt_ids = [gt["id"] for gt in gts], [pred["id"] for pred in preds]
    gt_matches, dt_matches = (np.zeros((len(thresholds), len(ids))) for ids in (gt_ids, dt_ids))
    dt_ignore = np.zeros(dt_matches.shape, bool)
    if len(ious) and gts and preds:
        matrix = np.asarray(ious, np.float64)[np.arange(len(preds))][:, order]
        taken = _match(matrix, np.array(dt_ids, float) > 0, gt_ignore, crowd, thresholds)
        for rank, level in zip(*np.nonzero(taken >= 0), strict=True):
            gt = taken[rank, level]
            dt_matches[level, rank], gt_matches[level, gt] = gt_ids[gt], dt_ids[rank]
            dt_ignore[level, rank] = gt_ignore[gt]
    outside = [pred["area"] < ends[0] or pred["area"] > ends[1] for pred in preds]
    return {
        "dtIds": dt_ids,
        "gtIds": gt_ids,
        "dtMatches": dt_matches,
        "gtMatches": gt_matches,
        "dtScores": [pred["score"] for pred in preds],
        "gtIgnore": gt_ignore,
        "dtIgnore": dt_ignore | (dt_matches == 0) & np.array(outside, bool),
    }


def _match(matrix: Array, claims: Array, ignored: Array, crowd: Array, thresholds: Any) -> Array:
    """The ground truth that each prediction takes at each threshold, or -1."""
    protocol = Protocol(iou_thresholds=tuple(map(float, thresholds)), area_ranges=(("", 0, 0),))

    def greedy(rows: Array) -> Array:
        hit, unused = np.zeros((2, len(rows)), np.int64)
        out = Outcomes(hit, unused, np.full((len(rows), len(thresholds)), -1, np.int32))
        cell, flat = one_cell(len(rows), len(crowd)), np.ascontiguousarray(matrix[rows]).reshape(-1)
        space = np.empty((2, len(crowd)), np.int64)
        for lanes in lanes_of(protocol):
            match_cells(cell, flat, lanes, -ignored.astype(np.int64), crowd, space, out)
        return out.matched_gt

    taken = np.empty((len(matrix), len(thresholds)), np.int32)
    taken[claims] = greedy(np.flatnonzero(claims))
    # pycocotools marks an object as taken with the prediction's id, so an id of 0 leaves it free.
    for rank in np.flatnonzero(~claims):
        taken[rank] = greedy(np.append(np.flatnonzero(claims[:rank]), rank))[-1]
    return taken
