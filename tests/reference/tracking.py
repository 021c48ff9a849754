"""HOTA, CLEAR and IDF1 of one sequence, on a dense matrix for each frame.

A row of either side is frame, id, left, top, width and height. The ground truth then has a flag
and a class.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from tests.reference.assignment import assignment

_EPSILON = np.finfo(np.float64).eps


class Frame(NamedTuple):
    """The boxes that are scored: the id of each, and their IoU."""

    number: int
    gt: Array
    pred: Array
    iou: Array


def read_rows(text: str) -> Array:
    """The numbers of each line that is not blank."""
    lines = (line.replace(",", " ").split() for line in text.splitlines())
    return np.array([list(map(float, cells)) for cells in lines if cells])


def frames(gt: Array, pred: Array, distractors: Collection[int] | None) -> Iterator[Frame]:
    """With `distractors`, only class 1 is scored, and a prediction on one of them is removed."""
    for number in np.union1d(gt[:, 0], pred[:, 0]).astype(int).tolist():
        truths, found = gt[gt[:, 0] == number], pred[pred[:, 0] == number]
        iou = _iou(truths[:, 2:6], found[:, 2:6])
        counted, kept = truths[:, 6] != 0, np.ones(len(found), bool)
        if distractors is not None:
            counted &= truths[:, 7] == 1
            for row, column in _matches(np.where(iou >= 0.5 - _EPSILON, iou, 0)):
                kept[column] = truths[row, 7] not in distractors
        ids = truths[counted, 1].astype(int), found[kept, 1].astype(int)
        yield Frame(number, *ids, np.ascontiguousarray(iou[counted][:, kept]))


def excusable(box: Array, regions: Array, least_height: float) -> bool:
    """Whether an xyxy box is too low, or lies more than half in one of these regions."""
    size = box[2:] - box[:2]
    inner = (np.minimum(box[2:], regions[:, 2:]) - np.maximum(box[:2], regions[:, :2])).clip(0)
    is_inside = size.prod() > _EPSILON and (inner.prod(1) / size.prod() > 0.5 + _EPSILON).any()
    return bool(is_inside or size[1] <= least_height + _EPSILON)


def hota(scored: list[Frame], threshold: float) -> dict[str, float]:
    """HOTA and its parts at one threshold."""
    gt_frames = Counter(track for frame in scored for track in frame.gt)
    pred_frames = Counter(track for frame in scored for track in frame.pred)
    shares: dict[tuple[int, int], float] = {}
    for _, gt, pred, iou in scored:
        union = iou.sum(0) + iou.sum(1)[:, None] - iou
        for row, column in np.argwhere((iou > 0) & (union > _EPSILON)):
            pair = gt[row], pred[column]
            shares[pair] = shares.get(pair, 0.0) + iou[row, column] / union[row, column]
    alignment = {(g, p): s / (gt_frames[g] + pred_frames[p] - s) for (g, p), s in shares.items()}
    hits: list[tuple[int, int, float]] = []
    for _, gt, pred, iou in scored:
        weights = np.reshape([alignment.get((g, p), 0) for g in gt for p in pred], iou.shape) * iou
        matches = ((gt[row], pred[column], iou[row, column]) for row, column in _matches(weights))
        hits += (match for match in matches if match[2] >= threshold - _EPSILON)
    shared = Counter((g, p) for g, p, _ in hits)
    each = [(shared[g, p], gt_frames[g], pred_frames[p], iou) for g, p, iou in hits]
    if not each:
        return {"HOTA": 0, "DetA": 0, "AssA": 0, "AssRe": 0, "AssPr": 0, "LocA": 1}
    both, truths, found, ious = np.transpose(each)
    detection = len(hits) / (gt_frames.total() + pred_frames.total() - len(hits))
    association = np.mean(both / (truths + found - both))
    return {
        "HOTA": np.sqrt(detection * association),
        "DetA": detection,
        "AssA": association,
        "AssRe": np.mean(both / truths),
        "AssPr": np.mean(both / found),
        "LocA": np.mean(ious),
    }


def clear(scored: list[Frame]) -> tuple[dict[str, float], list[tuple[int, int, int, int]]]:
    """The counts and MOTP; and the frame, ground-truth id, old id and new id of each switch."""
    last: dict[int, int] = {}
    previous: dict[int, int] = {}
    switches, ious, matched, runs = [], [], Counter[int](), 0
    for number, gt, pred, iou in (frame for frame in scored if frame.iou.size):
        continues = np.array([[previous.get(g) == p for p in pred] for g in gt])
        matches = _matches(np.where(iou >= 0.5 - _EPSILON, 1000 * continues + iou, 0))
        now = {int(gt[row]): int(pred[column]) for row, column in matches}
        switches += [(number, g, last[g], p) for g, p in now.items() if last.get(g, p) != p]
        ious += [iou[match] for match in matches]
        runs += len(now.keys() - previous.keys())
        matched.update(now.keys())
        last, previous = last | now, now
    lengths = Counter(track for frame in scored for track in frame.gt)
    tracked = np.array([matched[track] / length for track, length in lengths.items()])
    counts = {"TP": len(ious), "IDSW": len(switches), "Frag": runs - len(matched)}
    counts |= {"MT": int(np.sum(tracked > 0.8)), "ML": int(np.sum(tracked < 0.2))}
    return {**counts, "MOTP": sum(ious) / max(1, len(ious))}, switches


def identity_hits(scored: list[Frame]) -> int:
    """IDTP: the most frames that one pairing of the ids explains."""
    pairs = [
        (f.gt[row], f.pred[column]) for f in scored for row, column in np.argwhere(f.iou >= 0.5)
    ]
    if not pairs:
        return 0
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in zip(*pairs, strict=True))
    shared = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(shared, (rows, columns), 1)
    return int(shared[assignment(shared)].sum())


def _matches(weights: Array) -> list[tuple[int, int]]:
    return [cell for cell in zip(*assignment(weights), strict=True) if weights[cell] > 0]


def _iou(gt: Array, pred: Array) -> Array:
    gt_low, pred_low = gt[:, None, :2], pred[None, :, :2]
    gt_high, pred_high = gt_low + gt[:, None, 2:], pred_low + pred[None, :, 2:]
    sides = np.minimum(gt_high, pred_high) - np.maximum(gt_low, pred_low)
    shared = sides.clip(0).prod(2)
    gt_area, pred_area = (gt_high - gt_low).prod(2), (pred_high - pred_low).prod(2)
    union = gt_area + pred_area - shared
    is_sound = (gt_area > _EPSILON) & (pred_area > _EPSILON) & (union > _EPSILON)
    return np.divide(shared, union, out=np.zeros(shared.shape), where=is_sound)
