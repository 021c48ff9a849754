"""Polygons to edges, pixel for pixel as COCO rasterises them.

COCO snaps the vertices to a grid five times finer than the pixels, and walks each side one fine
step at a time along its longer axis. Wherever the walk crosses the centre of a pixel column, the
pixels below change value. Here each crossing is computed directly, with the walk's own rounding.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import as_branch
from cveval.kernels.runs import NO_ROOM

_FINE = 5
# The centre of column c lies between the fine positions 5c + 2 and 5c + 3.
_CENTRE = 2


@inline
def _snap(coordinate: float) -> int:
    return int(_FINE * coordinate + 0.5)


@inline
def _first_column(fine: int, width: int) -> int:
    """The first column whose centre lies beyond a fine position."""
    return min(int(np.int64(np.uint64(max(fine + _CENTRE, 0)) // np.uint64(_FINE))), width)


@inline
def _walked(start: int, slope: float, steps: int) -> float:
    """The lesser coordinate of the walk after some steps along the greater, before truncation."""
    return start + slope * steps + 0.5


@inline
def _steep_crossing(x: int, slope: float, inverse: float, length: int, centre: int) -> int:
    """The last step of a steep walk from `x` that has not yet crossed the centre."""
    steps = min(max(int((centre + 0.5 - x) * inverse), 0), length - 1)
    rightwards = slope > 0
    while (_walked(x, slope, steps) >= centre + 1.0) == rightwards and steps > 0:
        steps -= 1
    while (_walked(x, slope, steps + 1) >= centre + 1.0) != rightwards and steps < length - 1:
        steps += 1
    return steps


@inline
def _insert_edge(edges: Array, count: int, edge: int) -> int:
    """Add an edge to rising ones. Two at one position cancel."""
    place = count
    while place and edges[place - 1] > edge:
        edges[place] = edges[place - 1]
        place -= 1
    if place == 0 or edges[place - 1] != edge:
        edges[place] = edge
        return count + 1
    for later in range(place + 1, count + 1):
        edges[later - 2] = edges[later]
    return count - 1


@helper
def rasterize(xy: Array, height: int, width: int, edges: Array, columns: Array) -> int:
    """The edges of one polygon, by the even-odd rule. `columns` is work space."""
    vertices = xy.size >> 1
    left, right = width, 0
    for vertex in range(vertices):
        column = _first_column(_snap(xy[2 * vertex]), width)
        left, right = min(left, column), max(right, column)
    if right <= left:
        return 0
    if right - left + 1 > columns.size:
        return NO_ROOM

    # Count the crossings of each column, so that each can be written where it belongs.
    for column in range(right - left + 1):
        columns[column] = 0
    previous = _first_column(_snap(xy[2 * vertices - 2]), width)
    for vertex in range(vertices):
        column = _first_column(_snap(xy[2 * vertex]), width)
        columns[min(previous, column) - left] += 1
        columns[max(previous, column) - left] -= 1
        previous = column
    total = crossings = 0
    for column in range(right - left):
        crossings += columns[column]
        columns[column], total = total, total + crossings
    if total > edges.size:
        return NO_ROOM

    last_x, last_y = _snap(xy[2 * vertices - 2]), _snap(xy[2 * vertices - 1])
    for vertex in range(vertices):
        x, y, end_x, end_y = last_x, last_y, _snap(xy[2 * vertex]), _snap(xy[2 * vertex + 1])
        last_x, last_y = end_x, end_y
        steep = abs(end_y - y) > abs(end_x - x)
        # The walk is always computed from its lower end, whichever way the side runs.
        if y > end_y if steep else x > end_x:
            x, y, end_x, end_y = end_x, end_y, x, y
        across, down = (end_x - x) / (end_y - y), (end_y - y) / (end_x - x)
        for column in range(
            _first_column(min(x, end_x), width), _first_column(max(x, end_x), width)
        ):
            centre = _FINE * column + _CENTRE
            if steep:
                fine = y + _steep_crossing(x, across, down, end_y - y, centre)
            else:
                fine = int(_walked(y, down, centre - x + (down < 0)))
            slot = columns[np.uint64(column - left)]
            columns[np.uint64(column - left)] = slot + 1
            edges[np.uint64(slot)] = column * height + _first_column(fine, height)

    # A column has an even number of crossings, and only those within it can be out of order.
    count, highest = 0, -1
    for index in range(0, total, 2):
        one, other = edges[np.uint64(index)], edges[np.uint64(index + 1)]
        if as_branch(highest < min(one, other) and one != other):
            highest = max(one, other)
            edges[np.uint64(count)], edges[np.uint64(count + 1)] = min(one, other), highest
            count += 2
        else:
            count = _insert_edge(edges, _insert_edge(edges, count, one), other)
            highest = edges[count - 1] if count else -1
    return count
