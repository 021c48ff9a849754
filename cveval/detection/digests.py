"""The digest of each image's ground truth, which `compare` checks."""

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol


def count_digests(table: MatchTable, images: int) -> Array:
    """Digest the class of each object, and the lanes that it counts in."""
    rows = digests.of_rows(table.gt_label, *table.gt_ignored)
    return digests.of_groups(rows, table.gt_image, images)


def shape_digests(gt: Annotations, table: MatchTable, protocol: Protocol) -> Array:
    """Digest where each object lies, and what the protocol reads of its image."""
    rows = table.gt_rows
    labels, label = np.unique(gt.label[rows], return_inverse=True)
    columns = [digests.of_texts(gt.classes.ids[at] for at in labels.tolist())[label]]
    shapes = getattr(gt, protocol.geometry.column)
    if gt.masks is not None and shapes is gt.masks:
        columns.append(digests.of_ragged(shapes.text, shapes.text_offsets)[rows])
        columns.append(digests.of_ragged(_rounded(shapes.numbers), shapes.number_offsets)[rows])
    elif len(rows):
        numbers = gt.as_corners() if shapes is gt.boxes else shapes
        columns += list(_rounded(numbers[rows]).reshape(len(rows), -1).T)
    found = digests.of_groups(digests.of_rows(*columns), table.gt_image, len(gt.images))
    for key in protocol.selection.image_keys if gt.images.entries else ():
        values = (entry.get(key) for entry in gt.images.entries or ())
        found = digests.of_rows(found, digests.of_texts(values))
    return found


def _rounded(coordinates: Array) -> Array:
    """To a thousandth of a pixel, so that a file and its float32 tensors are one ground truth."""
    return np.rint(coordinates * 1000)
