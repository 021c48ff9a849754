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


def best_first(detections: Dicts, cap: int) -> Dicts:
    """The highest scores first; of equal ones the earlier."""
    order = np.argsort([-detection["score"] for detection in detections], kind="stable")
    return [detections[index] for index in order[:cap]]


def oks_matrix(detections: Dicts, truths: Dicts, sigmas: Any) -> Array:
    """The OKS of each detection (rows) with each truth."""
    from cveval.geometry.keypoints import oks_similarity

    def column(rows: Dicts, key: str, *shape: int) -> Array:
        return np.array([row[key] for row in rows], np.float64).reshape(len(rows), *shape)

    found, poses = (column(rows, "keypoints", len(sigmas), 3) for rows in (detections, truths))
    similarity = oks_similarity(
        found, poses, column(truths, "bbox", 4), column(truths, "area"), sigmas
    )
    return full_matrix(similarity, len(detections), len(truths))


def evaluate_cell(
    detections: Dicts, truths: Dicts, ious: Any, thresholds: Any, ends: Any, cap: int
) -> dict[str, Any]:
    """The part of an `evalImgs` entry that matching decides."""
    mark_range(truths, ends)
    order = sorted(range(len(truths)), key=lambda index: truths[index]["_ignore"])
    truths, detections = [truths[index] for index in order], best_first(detections, cap)
    crowd = np.array([int(truth["iscrowd"]) for truth in truths], bool)
    gt_ignore = np.array([truth["_ignore"] for truth in truths])
    gt_ids, dt_ids = [truth["id"] for truth in truths], [found["id"] for found in detections]
    gt_matches, dt_matches = (np.zeros((len(thresholds), len(ids))) for ids in (gt_ids, dt_ids))
    dt_ignore = np.zeros(dt_matches.shape, bool)
    if len(ious) and truths and detections:
        matrix = np.asarray(ious, np.float64)[np.arange(len(detections))][:, order]
        taken = _match(matrix, np.array(dt_ids, float) > 0, gt_ignore, crowd, thresholds)
        for rank, level in zip(*np.nonzero(taken >= 0), strict=True):
            truth = taken[rank, level]
            dt_matches[level, rank], gt_matches[level, truth] = gt_ids[truth], dt_ids[rank]
            dt_ignore[level, rank] = gt_ignore[truth]
    outside = [found["area"] < ends[0] or found["area"] > ends[1] for found in detections]
    return {
        "dtIds": dt_ids,
        "gtIds": gt_ids,
        "dtMatches": dt_matches,
        "gtMatches": gt_matches,
        "dtScores": [found["score"] for found in detections],
        "gtIgnore": gt_ignore,
        "dtIgnore": dt_ignore | (dt_matches == 0) & np.array(outside, bool),
    }


def _match(matrix: Array, claims: Array, ignored: Array, crowd: Array, thresholds: Any) -> Array:
    """The truth that each detection takes at each threshold, or -1."""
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
    # pycocotools marks a truth as taken with the detection's id, so an id of 0 leaves it free.
    for rank in np.flatnonzero(~claims):
        taken[rank] = greedy(np.append(np.flatnonzero(claims[:rank]), rank))[-1]
    return taken
