"""The one conversion between the formats of axis-aligned boxes."""

from typing import get_args

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import BoxFormat

BOX_FORMATS: tuple[BoxFormat, ...] = get_args(BoxFormat)


def to_xywh(boxes: Array, box_format: str) -> Array:
    """(n, 4) float boxes as a corner and a size, in a new C-contiguous array."""
    xywh = np.array(boxes, order="C")
    # Column by column, since NumPy is slow along an axis of two.
    for axis in (0, 1):
        if box_format == "xyxy":
            xywh[:, axis + 2] -= xywh[:, axis]
        elif box_format == "cxcywh":
            xywh[:, axis] -= xywh[:, axis + 2] / 2
    return xywh


def to_xyxy(boxes: Array, box_format: str) -> Array:
    """(n, 4) float boxes as two corners, in a new C-contiguous array."""
    if box_format == "xyxy":
        return np.array(boxes, order="C")
    xyxy = to_xywh(boxes, box_format)
    for axis in (0, 1):
        xyxy[:, axis + 2] += xyxy[:, axis]
    return xyxy
