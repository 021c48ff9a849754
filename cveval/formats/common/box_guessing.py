"""Tells which of several readings of a row's numbers make sound boxes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.base.aliases import Array
from cveval.errors import InputError, brief

_MEANINGS = {
    "xyxy": "two corners (xyxy)",
    "xywh": "a corner and a size (xywh)",
    "cxcywh": "a centre and a size (cxcywh)",
}
_SAMPLE = 20_000
# What a box with its corners reversed counts for, against one that leaves its image.
_REVERSED = 3


class RowLayout(NamedTuple):
    box_format: str
    # The column of the box's first number. A score is the column that the box leaves.
    start: int = 0

    def boxes(self, numbers: Array) -> Array:
        return numbers[:, self.start : self.start + 4]


def looks_normalised(boxes: Array) -> bool:
    """Whether most rows are fractions of the image. Unclipped boxes pass 1 a little."""
    sample = boxes[:: len(boxes) // _SAMPLE + 1]
    return 2 * int((np.abs(sample) <= 1.5).all(axis=1).sum()) > len(sample)


def check_normalised(boxes: Array, place: Callable[[int], str]) -> None:
    """Refuse a row in pixels among rows of fractions."""
    if (in_pixels := (np.abs(boxes) > 3).any(axis=1)).any():
        row = int(in_pixels.argmax())
        raise InputError(
            f"{place(row)}: its box is {brief(boxes[row])}, but these coordinates must be "
            "fractions of the image's size. Divide them by its width and height."
        )


def plausible(layouts: list[RowLayout], numbers: Array, sizes: Array) -> list[RowLayout]:
    """The layouts that fit about as well as the best. `sizes` is each row's image, or zeros."""
    step = len(numbers) // _SAMPLE + 1
    numbers, sizes = numbers[::step], sizes[::step]
    faults = [_faults(layout, numbers, sizes) for layout in layouts]
    allowed = 3 * min(faults) + max(_REVERSED - 1, len(numbers) // 50)
    return [layout for layout, count in zip(layouts, faults, strict=True) if count <= allowed]


def settle(layouts: list[RowLayout], numbers: Array, source: str) -> RowLayout:
    """The one plausible layout. Several are an error."""
    if len(layouts) == 1 or not len(numbers):
        return layouts[0]
    boxes = layouts[0].boxes(numbers)
    raise InputError(
        f"{source}: boxes such as {brief(boxes[0])} could be "
        f"{' or '.join(_MEANINGS[layout.box_format] for layout in layouts)}. "
        "Say which with box_format (--box-format)."
    )


def _faults(layout: RowLayout, numbers: Array, sizes: Array) -> int:
    boxes = layout.boxes(numbers)
    normalised = looks_normalised(boxes)
    corners = to_xyxy(boxes, layout.box_format)
    least, most = corners[:, :2], corners[:, 2:]
    limits = 1.0 if normalised else np.where(sizes > 0, sizes, np.inf)
    slack = 0.1 * np.abs(most - least) + (0.005 if normalised else 1)
    outside = ((least < -slack) | (most > limits + slack)).any(axis=1)
    return int(np.where((most < least).any(axis=1), _REVERSED, outside).sum())
