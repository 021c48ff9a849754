"""Single masks, to and from COCO's run-length strings."""

from collections.abc import Callable

import numpy as np

from cveval.annotations.masks import FAULTS, with_room
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.kernels.instance_masks import Masks
from cveval.kernels.mask_codec import decode_bitmap, encode_bitmap, encode_run_ends, merge_masks


def encode(bitmap: Array) -> bytes:
    """The string of a (height, width) array, in which every value but 0 is set."""
    flags = bitmap if bitmap.dtype.itemsize == 1 else bitmap != 0
    pixels = np.ascontiguousarray(flags.T).reshape(-1).view(np.uint8)
    return _written(lambda space, text: encode_bitmap(pixels, space[0], text))


def compress(lengths: Array) -> bytes:
    """The string of exactly these runs."""
    ends, text = np.cumsum(lengths, dtype=np.int64), np.empty(8 * len(lengths) + 8, np.uint8)
    length = encode_run_ends(ends, text) if len(ends) else 0
    return text[:length].tobytes()


def merge(masks: Masks, start: int, stop: int, intersect: bool = False) -> bytes:
    """The string of the union, or the intersection, of one or more masks of one size."""
    return _written(lambda space, text: merge_masks(masks, start, stop, intersect, space, text))


def decode(masks: Masks, row: int) -> Array:
    """One mask as a (height, width) uint8 array, in column order."""
    height, width = masks.size[row]
    bitmap = np.zeros((width, height), np.uint8)
    _checked(lambda space: decode_bitmap(masks, row, space, bitmap.reshape(-1)))
    return bitmap.T


def _written(write: Callable[[Array, Array], int]) -> bytes:
    text = np.empty(0, np.uint8)

    def attempt(space: Array) -> int:
        nonlocal text
        text = np.empty(8 * space.shape[1], np.uint8)
        return write(space, text)

    length = _checked(attempt)
    return text[:length].tobytes()


def _checked(attempt: Callable[[Array], int]) -> int:
    status = with_room(attempt, lambda _: "An object")
    if status < 0:
        raise InputError(f"A mask cannot be read: {FAULTS[status]}")
    return status
