"""Answers a question about one small mask, from buffers that are the same in every call."""

from typing import NamedTuple

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.polygons import rasterize
from cveval.kernels.runs import (
    BOTH,
    EITHER,
    bounds,
    combine,
    copy_edges,
    covered,
    decode_text,
    encode_text,
)

# What is asked. The last three are the string of some parts: RLEs, RLEs and polygons.
AREA, BOX, EDGES, UNION, INTERSECTION, RASTER = range(6)
# The words of a request. After these comes the length of each part.
_TASK, _HEIGHT, _WIDTH, _PARTS, HEADER = range(5)
_MOST_PIXELS, _FARTHEST = 2**31 - 1, 1e7


class Buffers(NamedTuple):
    request: I64_1D
    # The parts one after another: the strings of RLEs, or the coordinates of polygons.
    text: U8_1D
    numbers: F64_1D
    # Four rows, of which the first gets the edges.
    space: I64_2D
    box: F64_1D
    written: U8_1D


@kernel
def answer(buffers: Out[Buffers]) -> int:
    """Return the area, the number of edges or the length of the string; or fill the xywh box.

    A negative number declines a mask that is damaged, or too large for the buffers.
    """
    request, space = buffers.request, buffers.space
    task, height, width = request[_TASK], request[_HEIGHT], request[_WIDTH]
    if not (0 < height <= _MOST_PIXELS and 0 < width <= _MOST_PIXELS // height):
        return -1
    edges, count, start = space[0], 0, 0
    for part in range(request[_PARTS]):
        length, target = request[HEADER + part], space[min(part, 1)]
        if task == RASTER:
            xy = buffers.numbers[start : start + length]
            for coordinate in xy:
                if not abs(coordinate) <= _FARTHEST:
                    return -1
            added = rasterize(xy, height, width, target, space[2])
        else:
            added = decode_text(buffers.text[start:], length, height * width, target)
        if part and added >= 0:
            table = BOTH if task == INTERSECTION else EITHER
            added = combine(edges[:count], target[:added], 0, table, space[3])
            added = copy_edges(space[3], added, edges)
        if added < 0:
            return -1
        count, start = added, start + length
    if task == AREA:
        return covered(edges[:count])
    if task == BOX:
        left, top, right, bottom = bounds(edges[:count], height)
        box = buffers.box
        box[0], box[1], box[2], box[3] = left, top, right - left, bottom - top
    if task < UNION:
        return count
    return encode_text(edges[:count], height * width, buffers.written)


@kernel
def set_runs(edges: I64_1D, pixels: Out[U8_1D]) -> None:
    """Set the pixels from each even edge to the next."""
    for pair in range(edges.size >> 1):
        run = pixels[edges[2 * pair] : edges[2 * pair + 1]]
        for index in range(run.size):
            run[index] = 1
