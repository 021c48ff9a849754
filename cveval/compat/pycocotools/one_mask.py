"""Quick routes for data loaders, which ask about one mask at a time.

Making arrays for a kernel takes longer than pycocotools takes for its whole answer. So requests are
written into buffers that are kept. Each function gives None for anything unusual, large or wrong,
and the general route then answers, or words the error.
"""

import struct
from itertools import chain
from typing import Any

import numpy as np

from cveval.base import limits
from cveval.base.aliases import Array
from cveval.kernels import one_mask as kernels
from cveval.kernels.one_mask import AREA, BOX, HEADER, INTERSECTION, RASTER, UNION

_ROOM, _MOST_PARTS, _FEW = 1 << 14, 64, 32
_ONE_PART = struct.Struct(f"{HEADER + 1}q").pack_into
# What a value of another type raises on its way into a buffer, or one that does not fit there.
_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError, struct.error)


class _Desk:
    """Holds the buffers of one request."""

    def __init__(self) -> None:
        self.buffers = buffers = kernels.Buffers(
            np.zeros(HEADER + _MOST_PARTS, np.int64),
            np.zeros(_ROOM, np.uint8),
            np.empty(_ROOM),
            np.empty((4, _ROOM), np.int64),
            np.empty(4),
            np.empty(8 * _ROOM, np.uint8),
        )
        self.request, self.text = buffers.request.data, buffers.text.data
        self.numbers, self.written = buffers.numbers.data, buffers.written.data
        self.answer = kernels.answer.bound(buffers)


# A call takes one out while it runs, so threads and signal handlers never share one.
_free: list[_Desk] = []


def measured(given: Any, task: int) -> Any:
    """Give the area, the box or the bitmap of one compressed RLE."""
    if type(given) is not dict:
        return None
    try:
        desk = _free.pop()
    except IndexError:
        desk = _Desk()
    try:
        text, (height, width) = given["counts"], given["size"]
        if type(text) is not bytes:
            text = str.encode(text)
        desk.text[: len(text)] = text
        _ONE_PART(desk.request, 0, task, height, width, 1, len(text))
    except _UNUSUAL:
        return None
    else:
        if (found := desk.answer()) < 0:
            return None
        if task == AREA:
            return np.uint32(found)
        return desk.buffers.box.copy() if task == BOX else _bitmap(desk, found)
    finally:
        _free.append(desk)


def of_few(given: Any, task: int) -> Array | None:
    """Give the areas or the boxes of a short list of compressed RLEs."""
    if type(given) is not list or not 0 < len(given) <= _FEW:
        return None
    found = [answer for one in given if (answer := measured(one, task)) is not None]
    return np.array(found) if len(found) == len(given) else None


def merged(given: Any, intersect: Any) -> dict[str, Any] | None:
    """Give the union or the intersection of a list of compressed RLEs of one size."""
    try:
        size = given[0]["size"]
        height, width = size
        texts = [one["counts"] for one in given if type(one) is dict and one["size"] == size]
        texts = [text if type(text) is bytes else str.encode(text) for text in texts]
    except (*_UNUSUAL, IndexError):
        return None
    if len(texts) < len(given):
        return None
    if (
        len(texts) == 1
        and type(height) is type(width) is int
        and 0 < min(size) <= max(size) < _ROOM
    ):
        return {"size": [height, width], "counts": texts[0]}
    return _string(INTERSECTION if intersect else UNION, texts, height, width)


def rasterized(parts: Any, size: tuple[Any, Any]) -> dict[str, Any] | None:
    """Give the RLE of the union of some polygons, each a list of coordinates."""
    return _string(RASTER, parts, *size) if {*map(type, parts)} == {list} else None


def _string(task: int, parts: list[Any], height: Any, width: Any) -> dict[str, Any] | None:
    try:
        desk = _free.pop()
    except IndexError:
        desk = _Desk()
    try:
        lengths = [*map(len, parts)]
        words = task, height, width, len(parts), *lengths
        struct.pack_into(f"{len(words)}q", desk.request, 0, *words)
        if task == RASTER:
            struct.pack_into(f"{sum(lengths)}d", desk.numbers, 0, *chain.from_iterable(parts))
        else:
            desk.text[: sum(lengths)] = b"".join(parts)
    except _UNUSUAL:
        return None
    else:
        if (length := desk.answer()) < 0:
            return None
        return {"size": [int(height), int(width)], "counts": desk.written[:length].tobytes()}
    finally:
        _free.append(desk)


def _bitmap(desk: _Desk, count: int) -> Array:
    _, height, width = desk.request[:3]
    limits.PIXELS.check(height * width, "A mask")
    pixels = np.zeros(height * width, np.uint8)
    kernels.set_runs(desk.buffers.space[0, :count], pixels)
    return pixels.reshape(width, height).T
