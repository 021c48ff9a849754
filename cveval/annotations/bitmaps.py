"""Instance masks as a model gives them, turned into COCO's run lengths."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.errors import InputError


def run_lengths(given: Any, count: int, name: str) -> list[Mapping[str, Any]]:
    """One RLE for each of an image's `count` objects, from a stack of bitmaps or a list of RLEs."""
    if isinstance(given, list | tuple) and given and all(isinstance(m, Mapping) for m in given):
        if len(given) != count:
            raise InputError(f"{name} has {len(given)} masks, but there are {count} labels.")
        return list(given)
    stack = as_array(given, name)
    if count == stack.size == 0:
        return []
    if stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    if stack.ndim != 3 or len(stack) != count or not stack.size:
        raise InputError(
            f"{name} has shape {stack.shape}, but must have shape ({count}, height, width), with "
            "one mask for each of the image's labels."
        )
    return [
        {"size": bitmap.shape, "counts": _runs(_foreground(bitmap, f"{name}[{at}]"))}
        for at, bitmap in enumerate(stack)
    ]


def _foreground(bitmap: Array, name: str) -> Array:
    if bitmap.dtype.kind != "f":
        # Not the array itself: one from Pillow holds the byte 255 for True.
        return (bitmap.view(np.uint8) if bitmap.dtype == bool else bitmap) != 0
    least, most = float(bitmap.min()), float(bitmap.max())
    # Resizing probabilities can overshoot a little.
    if not (least >= -0.25 and most <= 1.25):
        raise InputError(
            f"{name} has values from {least:g} to {most:g}, but a soft mask must hold "
            "probabilities, which are cut at 0.5. For logits, give masks > 0."
        )
    return bitmap > 0.5


def _runs(bitmap: Array) -> Array:
    """Runs go down the columns. Sorting their few ends is far cheaper than a transposition."""
    height, width = bitmap.shape
    changes = np.empty((height, width), bool)
    np.not_equal(bitmap[1:], bitmap[:-1], out=changes[1:])
    np.not_equal(bitmap[0, 1:], bitmap[-1, :-1], out=changes[0, 1:])
    changes[0, 0] = bitmap[0, 0]
    row, column = np.divmod(np.flatnonzero(changes), width)
    edges = np.empty(len(row) + 2, np.int64)
    edges[0], edges[1:-1], edges[-1] = 0, np.sort(column * height + row), bitmap.size
    return edges[1:] - edges[:-1]
