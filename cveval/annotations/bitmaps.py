"""Instance masks as a model gives them, turned into COCO's run lengths."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import Tensor, as_array, bare, cast, framework, host_type, widened
from cveval.errors import InputError

Rle: TypeAlias = Mapping[str, object]
# A device takes about this many pixels at a time, which bounds its work space.
_BLOCK_PIXELS = 1 << 27


class RunEnds(NamedTuple):
    """What is left of a stack of masks that was reduced on its device."""

    shape: tuple[int, int, int]
    # For each block of masks, the places at which a run starts, counted down the columns.
    blocks: list[Tensor]
    # The least and the greatest value of each mask, if its type can hold a wrong one.
    ranges: list[Tensor]


def run_ends(stack: Tensor) -> RunEnds | None:
    """Reduce masks where they lie. None if they are no stack, which `run_lengths` puts in words."""
    dtype, xp, stack = host_type(stack), framework(stack), bare(stack)
    if stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    if dtype is None or stack.ndim != 3 or 0 in stack.shape:
        return None
    count, height, width = stack.shape
    ends, step = RunEnds((count, height, width), [], []), _block_length(height * width)
    for start in range(0, count, step):
        block = widened(stack[start : start + step])
        if dtype.kind in "if":
            ends.ranges.append(xp.stack([xp.amin(block, (1, 2)), xp.amax(block, (1, 2))], 1))
        block = block > 0.5 if dtype.kind == "f" else cast(block, "bool")
        columns = block.swapaxes(1, 2).reshape(len(block), -1)
        changes = xp.concatenate([columns[:, :1], columns[:, 1:] != columns[:, :-1]], 1)
        places = xp.argwhere(changes.reshape(-1))[:, 0]
        ends.blocks.append(cast(places, "int32") if height * width < 2**31 else places)
    return ends


def _block_length(pixels: int) -> int:
    return max(1, _BLOCK_PIXELS // pixels)


def run_lengths(given: object, count: int, name: str) -> list[Rle]:
    """One RLE for each of an image's `count` objects, from a stack of bitmaps or a list of RLEs."""
    if isinstance(given, RunEnds):
        _check_shape(given.shape, count, name)
        return _from_ends(given, name)
    if isinstance(given, list | tuple) and given and all(isinstance(m, Mapping) for m in given):
        if len(given) != count:
            raise InputError(f"{name} has {len(given)} masks, but there are {count} labels.")
        return list(given)
    stack = as_array(given, name)
    if count == stack.size == 0:
        return []
    if stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    _check_shape(stack.shape, count, name)
    return [
        {"size": bitmap.shape, "counts": _runs(_foreground(bitmap, f"{name}[{at}]"))}
        for at, bitmap in enumerate(stack)
    ]


def _check_shape(shape: tuple[int, ...], count: int, name: str) -> None:
    if len(shape) != 3 or shape[0] != count or 0 in shape:
        raise InputError(
            f"{name} has shape {shape}, but must have shape ({count}, height, width), with "
            "one mask for each of the image's labels."
        )


def _check_range(least: float, most: float, kind: str, name: str) -> None:
    if kind == "i" and least < 0:
        raise InputError(
            f"{name} has values from {least:g} to {most:g}, but a mask of whole numbers must be 0 "
            "outside the object, and positive within. For signs or logits, give masks > 0."
        )
    # Resizing probabilities can overshoot a little.
    if kind == "f" and not (least >= -0.25 and most <= 1.25):
        raise InputError(
            f"{name} has values from {least:g} to {most:g}, but a soft mask must hold "
            "probabilities, which are cut at 0.5. For logits, give masks > 0."
        )


def _foreground(bitmap: Array, name: str) -> Array:
    kind = bitmap.dtype.kind
    if kind == "f" or (kind == "i" and bitmap.min() < 0):
        _check_range(float(bitmap.min()), float(bitmap.max()), kind, name)
    if kind == "f":
        return bitmap > 0.5
    # Not the array itself: one from Pillow holds the byte 255 for True.
    return (bitmap.view(np.uint8) if kind == "b" else bitmap) != 0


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


def _from_ends(ends: RunEnds, name: str) -> list[Rle]:
    """The RLEs, once the tensors of `ends` have become arrays."""
    count, height, width = ends.shape
    if ends.ranges:
        ranges = np.concatenate(ends.ranges)
        for at, (least, most) in enumerate(ranges.tolist()):
            _check_range(least, most, ranges.dtype.kind, f"{name}[{at}]")
    rles: list[Rle] = []
    for places in ends.blocks:
        masks = min(_block_length(height * width), count - len(rles))
        # With the first pixel of each mask among them, the gaps are the runs of all masks in turn.
        firsts = np.arange(masks + 1) * (height * width)
        before = np.searchsorted(places, firsts)
        lengths = np.diff(np.insert(places.astype(np.int64), before, firsts))
        bounds = pairwise((before + np.arange(masks + 1)).tolist())
        rles += ({"size": (height, width), "counts": lengths[a:b]} for a, b in bounds)
    return rles
