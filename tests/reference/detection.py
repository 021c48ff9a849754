"""Box overlap, greedy matching and precision-recall curves, straight from their definitions."""

from collections.abc import Sequence

import numpy as np

from cveval.base.aliases import Array


def box_overlaps(pred: Array, gt: Array, crowd: Array) -> Array:
    """The IoU of xywh boxes, detections by truths. Against a crowd, the union is the detection."""
    pred, gt = pred[:, None], gt[None]
    ends = np.minimum(pred[..., :2] + pred[..., 2:], gt[..., :2] + gt[..., 2:])
    shared = np.clip(ends - np.maximum(pred[..., :2], gt[..., :2]), 0, None).prod(axis=-1)
    pred_area, gt_area = pred[..., 2:].prod(axis=-1), gt[..., 2:].prod(axis=-1)
    union = np.where(crowd, pred_area, pred_area + gt_area - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def box_survey(boxes: Array, sizes: Array) -> list[int]:
    """The counts of `survey_boxes`, for xywh boxes that each come with their image's size."""
    corner, size, far = boxes[:, :2], boxes[:, 2:], sizes * 1.05 + 1
    sized = sizes[:, 0] > 0
    traits = [
        (size < 0).any(axis=1),
        (np.abs(boxes) <= 1.5).all(axis=1),
        (size >= corner).all(axis=1),
        sized,
        sized & (corner + size > far).any(axis=1),
        sized & (size > far).any(axis=1),
        sized & ((corner + size / 2 > far) | (corner < size * 0.45 - 1)).any(axis=1),
    ]
    return [int(trait.sum()) for trait in traits]


def greedy_match(similarity: Array, threshold: float, ignored: Array, reusable: Array) -> Array:
    """The truth that each row takes, or -1: one that counts, then the best, then the last."""
    taken: list[int] = []
    for row in similarity:
        free = [
            g for g in np.flatnonzero(row >= threshold).tolist() if reusable[g] or g not in taken
        ]
        taken.append(max(((not ignored[g], row[g], g) for g in free), default=(0, 0, -1))[2])
    return np.array(taken, int)


def curve(hits: Array, truths: int, points: Sequence[float], epsilon: float) -> Array:
    """The best precision at each recall point or beyond, for ranked detections that all count."""
    found = np.cumsum(hits)
    precision, recall = found / (np.arange(1, len(hits) + 1) + epsilon), found / truths
    return np.array([precision[recall >= point].max(initial=0) for point in points])


def average_precision(hits: Array, truths: int, method: str) -> float:
    """AP of ranked hits, by the methods of `cveval.average_precision`."""
    if method == "101-point":
        return curve(hits, truths, np.linspace(0, 1, 101).tolist(), 2.0**-52).mean()
    if method == "11-point":
        return curve(hits, truths, np.arange(0, 1.1, 0.1).tolist(), 0).mean()
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    at_hits = [precision[i] if method == "step" else precision[i:].max() for i in hits.nonzero()[0]]
    return sum(at_hits) / truths


def ranked_rows(group: Array, label: Array, score: Array) -> Array:
    """Row numbers by group, then label, then falling score, then position."""
    return np.lexsort((-score, label, group))


def cell_ranks(image: Array, label: Array) -> Array:
    """For sorted rows, how many earlier ones share each row's image and label."""
    same = (image[:, None] == image) & (label[:, None] == label)
    return np.tril(same, -1).sum(axis=1)


def page_counts(text: Array, values: Sequence[int], page: int) -> Array:
    """How often each whole page of a text has each of some byte values."""
    pages = text[: len(text) // page * page].reshape(-1, page)
    return np.stack([(pages == value).sum(axis=1) for value in values], axis=1)


def touching(queries: Array, boxes: Array) -> tuple[Array, ...]:
    """The indices of the pairs of xyxy boxes that share a point."""
    a, b = queries[:, None], boxes[None]
    return ((a[..., :2] <= b[..., 2:]) & (b[..., :2] <= a[..., 2:])).all(axis=-1).nonzero()
