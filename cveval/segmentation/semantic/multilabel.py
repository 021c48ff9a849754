"""The counts of a set of multi-label images, and what its images must agree on."""

from collections.abc import Sequence

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.labels import planes
from cveval.labels.numbering import AS_STORED
from cveval.running.task import UnitInfo
from cveval.segmentation.semantic.counts import LabelCounts

_CLASHES = {
    (planes.LOGITS, planes.PROBABILITIES): (
        "The prediction of {} holds logits, but that of {} lies between 0 and 1. Pass threshold "
        "(--threshold): 0 for logits, or 0.5 for probabilities."
    ),
    (planes.GT_1, planes.GT_255): (
        "The ground truth of {} has 1 for a class, but that of {} has only 0 and 255. If 255 is "
        "void, pass --ignore-index 255; if it marks a class, --ignore-index none."
    ),
}


def plane_counts(cells: Array, labels: Sequence[int], void: int | None = None) -> Array:
    """A row for each label: its hits, true pixels and predicted pixels, and all scored pixels."""
    gt, pred, pixels = cells[cells[:, 0] != void].T
    in_gt, in_pred = (side == np.array(labels)[:, None] for side in (gt, pred))
    return np.stack([in_gt & in_pred, in_gt, in_pred, np.ones_like(in_gt)], 1) @ pixels


def check_readings(names: dict[str, str], is_asked: bool) -> None:
    """Refuse a set that was read in two ways. `names` has the first image of each reading."""
    for (one, other), message in _CLASHES.items():
        if one in names and other in names:
            raise InputError(message.format(names[one], names[other]))
    has_scores = names.keys() & {planes.LOGITS, planes.PROBABILITIES}
    if has_scores and not is_asked and planes.OVERLAPPING not in names:
        raise InputError(
            "No two planes of the ground truth overlap, and some pixels are in none. If each "
            "plane is predicted by itself, pass multilabel (--multilabel). If the highest score "
            "wins, give the ground truth as labels."
        )


def multilabel_counts(images: list[UnitInfo], tables: Sequence[Array]) -> LabelCounts:
    """From the `plane_counts` of each image."""
    for image, table in zip(images, tables, strict=True):
        if len(table) != len(tables[0]):
            raise InputError(
                f"Image {image.name} has {len(table)} planes, but {images[0].name} has "
                f"{len(tables[0])}. Give every image one plane for each class."
            )
    counts = np.array(tables, np.int64) if tables else np.empty((0, 0, 4), np.int64)
    is_present = counts[..., 1:3].any(2)
    rows = np.column_stack([*np.nonzero(is_present), counts[is_present][:, :3]])
    hits, gt, pred, total = counts.sum((0, 1)).tolist()
    cells = [[0, 0, total - gt - pred + hits], [0, 1, pred - hits], [1, 0, gt - hits], [1, 1, hits]]
    pooled = np.array([cell for cell in cells if cell[2]], np.int64).reshape(-1, 3)
    return LabelCounts(images, AS_STORED, AS_STORED, pooled, pooled, rows, rows[:0], counts[..., 3])
