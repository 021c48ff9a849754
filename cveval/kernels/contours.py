"""Finds the surfaces and bands of all classes of a label image, and the distances between them.

Labels are uint8, and 0 is no class. A surface is a list of keys that sort by class, then place:
(label * labels.size + place) * 256 + code.
"""

import math
from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.primitives import (
    byte_at,
    bytes_differ,
    bytes_equal,
    trailing_zeros,
    without_lowest_one,
)
from cveval.jit.types import F64_1D, I64_1D, I64_2D, U8_1D, U8_3D, Out


@kernel
def find_border_voxels(labels: U8_1D, steps: I64_1D, keys: Out[I64_1D]) -> int:
    """List the voxels that have another label `steps` before or after them, and count them.

    `labels` is flat. The image in it has a frame of zeros, and 64 more zeros follow. The first
    step is the longest. Keys that do not fit are only counted.
    """
    found = 0
    for block in range(steps[0], labels.size - 64 - steps[0], 64):
        border = 0
        for step in steps:
            border |= bytes_differ(labels, block, labels, block - step)
            border |= bytes_differ(labels, block, labels, block + step)
        border &= ~bytes_equal(labels, block, 0)
        while border:
            place = block + trailing_zeros(border)
            if found < keys.size:
                keys[found] = (byte_at(labels, place) * labels.size + place) * 256
            found += 1
            border = without_lowest_one(border)
    return found


@kernel
def find_surfels(labels: U8_1D, corners: I64_1D, keys: Out[I64_1D]) -> int:
    """Like `find_border_voxels`, for each label that has some but not all corners of a cell.

    `corners` is the rising distances of a cell's corners from its first, which is its place.
    """
    found, end = 0, labels.size - 64 - corners[corners.size - 1]
    for block in range(0, end, 64):
        mixed = 0
        for corner in corners:
            mixed |= bytes_differ(labels, block, labels, block + corner)
        while mixed:
            place, seen = block + trailing_zeros(mixed), 0
            for first in range(corners.size):
                label = byte_at(labels, place + corners[first])
                if label == 0 or seen >> first & 1:
                    continue
                code = 0
                for other in range(first, corners.size):
                    code |= int(byte_at(labels, place + corners[other]) == label) << other
                seen |= code
                if found < keys.size:
                    keys[found] = (label * labels.size + place) * 256 + code
                found += 1
            mixed = without_lowest_one(mixed)
    return found


@kernel
def erode_axis(labels: U8_3D, reach: int, runs: Out[I64_1D], kept: Out[U8_3D]) -> None:
    """Copy into `kept`, zeros, each label that goes on for `reach` both ways along the middle axis.

    The arrays have three axes, and `reach` is 1 or more. `runs` is as long as the last axis.
    """
    for outer in range(labels.shape[0]):
        if runs.size == 1:
            run = 0
            for along in range(1, labels.shape[1]):
                label = labels[outer, along, 0]
                run = run + 1 if label == labels[outer, along - 1, 0] else 0
                if run >= 2 * reach:
                    kept[outer, along - reach, 0] = label
            continue
        for i in range(runs.size):
            runs[i] = 0
        for along in range(1, labels.shape[1]):
            here, before = labels[outer, along], labels[outer, along - 1]
            centre = kept[outer, max(along - reach, 0)]
            for i in range(runs.size):
                runs[i] = runs[i] + 1 if here[i] == before[i] else 0
                centre[i] = here[i] if runs[i] >= 2 * reach else 0


class Targets(NamedTuple):
    """Points (a, b, c), sorted by c, then b, then a, with room to search them.

    A column is the points of one b and c, and a sheet is the columns of one c. `columns` and
    `sheets` hold where each begins in the level below, and then the end of the last.
    """

    a: I64_1D
    b: I64_1D  # For each column.
    c: I64_1D  # For each sheet.
    columns: I64_1D
    sheets: I64_1D
    nearest: Out[
        I64_1D
    ]  # For each column, the point nearest to the current plane. Starts at its first.
    hull_b: Out[
        I64_1D
    ]  # In each sheet's range of columns, those that are the nearest to something,
    hull_height: Out[F64_1D]  # and their squared distances from the plane.
    state: Out[
        I64_2D
    ]  # For each sheet: the plane of its hull (at first -1), its end, and a cursor.


@inline
def _square(steps: int, spacing: float) -> float:
    length = steps * spacing
    return length * length


@inline
def _build_hull(to: Targets, sheet: int, a: int, spacing: Array) -> None:
    """The lower envelope of the parabolas that a sheet's columns make along b, in plane `a`."""
    start = top = to.sheets[sheet]
    for column in range(start, to.sheets[sheet + 1]):
        point, last = to.nearest[column], to.columns[column + 1] - 1
        while point < last and to.a[point + 1] - a <= a - to.a[point]:
            point += 1
        to.nearest[column] = point
        b, height = to.b[column], _square(to.a[point] - a, spacing[0])
        while top - start >= 2:
            left = (to.hull_b[top - 1] - to.hull_b[top - 2]) * spacing[1]
            right = (b - to.hull_b[top - 1]) * spacing[1]
            middle = to.hull_height[top - 1]
            rise = right * (middle - to.hull_height[top - 2]) + left * (middle - height)
            if rise <= left * right * (left + right):
                break
            top -= 1
        to.hull_b[top], to.hull_height[top] = b, height
        top += 1
    to.state[sheet, 0], to.state[sheet, 1], to.state[sheet, 2] = a, top, start


@inline
def _to_sheet(to: Targets, sheet: int, a: int, b: int, spacing: Array) -> float:
    """The squared distance from (a, b) to a sheet's nearest point. Calls come in rising order."""
    if to.state[sheet, 0] != a:
        _build_hull(to, sheet, a, spacing)
    at = to.state[sheet, 2]
    best = to.hull_height[at] + _square(to.hull_b[at] - b, spacing[1])
    while at + 1 < to.state[sheet, 1]:
        following = to.hull_height[at + 1] + _square(to.hull_b[at + 1] - b, spacing[1])
        if following > best:
            break
        at, best = at + 1, following
    to.state[sheet, 2] = at
    return best


@kernel
def nearest_distances(
    a: I64_1D,
    b: I64_1D,
    c: I64_1D,
    sheet: I64_1D,
    to: Targets,
    spacing: F64_1D,
    distances: Out[F64_1D],
) -> None:
    """The exact Euclidean distance from each point (a, b, c) to the nearest of `to`.

    This is a separable distance transform that is computed only where it is asked for, so its
    memory is that of the points. They are sorted by a, then b, and are not negative. `sheet` is
    where each one's c would be inserted into `to.c`.
    """
    for point in range(distances.size):
        best = math.inf
        below, above = sheet[point] - 1, sheet[point]
        while below >= 0 or above < to.c.size:
            if below < 0 or (above < to.c.size and to.c[above] + to.c[below] <= 2 * c[point]):
                closest, above = above, above + 1
            else:
                closest, below = below, below - 1
            across = _square(to.c[closest] - c[point], spacing[2])
            if across >= best:
                break
            best = min(best, _to_sheet(to, closest, a[point], b[point], spacing) + across)
        distances[point] = math.sqrt(best)
