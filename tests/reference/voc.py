"""PASCAL VOC's average precision from its files, with ElementTree and NumPy."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cveval.base.aliases import Array

# By image: (n, 4) corners and n difficult flags.
Truths = dict[str, tuple[Array, Array]]


def read_truths(folder: Path) -> dict[str, Truths]:
    """The objects of a folder of XML files, by class."""
    listed: dict[str, dict[str, list[list[float]]]] = {}
    for path in sorted(folder.glob("*.xml")):
        for element in ElementTree.parse(path).getroot().findall("object"):
            tags = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax", "difficult")
            row = [float(element.findtext(tag, "0")) for tag in tags]
            by_image = listed.setdefault(element.findtext("name", "").strip(), {})
            by_image.setdefault(path.stem, []).append(row)
    return {
        name: {
            key: (np.array(rows)[:, :4], np.array(rows)[:, 4] > 0) for key, rows in found.items()
        }
        for name, found in listed.items()
    }


def read_results(path: Path) -> tuple[list[str], Array]:
    """The image of each line of a devkit file, and (n, 5) scores and corners."""
    lines = [line.rsplit(maxsplit=5) for line in path.read_text().splitlines() if line.strip()]
    return [line[0] for line in lines], np.array([line[1:] for line in lines], float).reshape(-1, 5)


def inclusive_iou(boxes: Array, others: Array) -> Array:
    """Rows against columns, where a box from pixel 1 to pixel 1 is one pixel wide."""
    a, b = boxes[:, None], others[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]) + 1
    shared = sides.clip(0).prod(axis=2)
    first, second = ((box[..., 2:] - box[..., :2] + 1).prod(axis=2) for box in (a, b))
    return shared / (first + second - shared)


def average_precision(
    truths: Truths, images: list[str], results: Array, threshold: float, eleven_point: bool
) -> float:
    """The AP of one class; NaN if all its objects are difficult."""
    wanted = sum(int((~difficult).sum()) for _, difficult in truths.values())
    if not wanted:
        return np.nan
    order = np.argsort(-results[:, 0], kind="stable")
    ranks_of: dict[str, list[int]] = {}
    for rank, row in enumerate(order.tolist()):
        ranks_of.setdefault(images[row], []).append(rank)
    hit, counted = np.zeros(len(order), bool), np.ones(len(order), bool)
    for image in ranks_of.keys() & truths.keys():
        ranks, (boxes, difficult) = np.array(ranks_of[image]), truths[image]
        overlaps = inclusive_iou(results[order[ranks], 1:], boxes)
        near = overlaps.max(axis=1) >= threshold
        ranks, best = ranks[near], overlaps.argmax(axis=1)[near]
        counted[ranks[difficult[best]]] = False
        hit[ranks[np.unique(best, return_index=True)[1]]] = True
    hits = np.cumsum(hit[counted])
    recall, precision = hits / wanted, hits / np.arange(1, len(hits) + 1)
    if eleven_point:
        levels = np.arange(0, 1.1, 0.1)
        return float(np.mean([precision[recall >= level].max(initial=0) for level in levels]))
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(np.sum(np.diff(recall, prepend=0) * envelope))


def evaluate(
    annotations: Path, results: Path, threshold: float = 0.5, eleven_point: bool = False
) -> dict[str, float]:
    """The AP of each class of the ground truth, from files named comp4_det_test_<class>.txt."""
    scores = {}
    for name, truths in sorted(read_truths(annotations).items()):
        path = results / f"comp4_det_test_{name}.txt"
        images, found = read_results(path) if path.exists() else ([], np.empty((0, 5)))
        scores[name] = average_precision(truths, images, found, threshold, eleven_point)
    return scores
