"""The area of the surface between 2 x 2 x 2 voxels, or its length between 2 x 2 pixels.

A code has a bit for each corner of such a cell, in C order, which is set if the corner is inside
the mask. The surface is that of marching cubes, through the middles of the cell's edges.
"""

import functools
import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from cveval.base.aliases import Array

# Coordinates are doubled, so that the middle of an edge has whole ones.
Point = tuple[int, ...]


def surfel_areas(spacing: tuple[float, ...]) -> Array:
    """The area for each code, with two or three axes."""
    steps = np.array(spacing)
    if len(spacing) == 2:
        cut = math.hypot(*spacing) / 2
        areas = np.array([cut * (0 < code < 15) for code in range(16)])
        areas[[0b0110, 0b1001]] = 2 * cut
        areas[[0b0101, 0b1010]], areas[[0b0011, 0b1100]] = spacing
        return areas
    faces = steps[[1, 0, 0]] * steps[[2, 2, 1]]
    return np.linalg.norm(_normals() * faces, axis=2).sum(axis=1)


@functools.cache
def _normals() -> Array:
    """Shape (256, 4, 3): for each triangle of each code, a normal as long as its area."""
    normals = np.zeros((256, 4, 3))
    corners = list(product((0, 2), repeat=3))
    for code in range(256):
        # Where a cell is ambiguous, the surface cuts off the corners of the rarer kind.
        rare = code.bit_count() <= 4
        inside = {corner for bit, corner in enumerate(corners) if code >> bit & 1 == rare}
        triangles = [normal for loop in _loops(inside) for normal in _triangles(tuple(loop))]
        normals[code, : len(triangles)] = np.reshape(triangles, (-1, 3)) / 8
    return normals


def _loops(inside: set[Point]) -> Iterator[list[Point]]:
    """The closed lines in which the surface meets the faces of the cell."""
    links: dict[Point, list[Point]] = {}
    for axis, side in product(range(3), (0, 2)):
        ring = [(*two[:axis], side, *two[axis:]) for two in ((0, 0), (0, 2), (2, 2), (2, 0))] * 3
        for first in range(4, 8):
            if ring[first] in inside and ring[first - 1] not in inside:
                last = next(n for n in range(first, first + 4) if ring[n + 1] not in inside)
                start, end = (_middle(ring[n], ring[n + 1]) for n in (first - 1, last))
                links.setdefault(start, []).append(end)
                links.setdefault(end, []).append(start)
    while links:
        loop, ahead = [], [next(iter(links))]
        while ahead:
            loop.append(ahead[0])
            ahead = [point for point in links.pop(ahead[0]) if point in links]
        yield loop


def _middle(a: Point, b: Point) -> Point:
    return tuple((p + q) // 2 for p, q in zip(a, b, strict=True))


@functools.cache
def _triangles(loop: tuple[Point, ...]) -> list[Point]:
    """Of the ways to span a loop, the one of the greatest area is that of DeepMind's table."""
    return max(_triangulations(loop), key=_area)


def _triangulations(loop: tuple[Point, ...]) -> Iterator[list[Point]]:
    """The normals of the triangles, for each way to cut up a polygon."""
    if len(loop) < 3:
        yield []
    for apex in range(1, len(loop) - 1):
        u, v = ([p - q for p, q in zip(loop[n], loop[0], strict=True)] for n in (apex, -1))
        normal = tuple(u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3))
        for left, right in product(_triangulations(loop[: apex + 1]), _triangulations(loop[apex:])):
            yield [*left, normal, *right]


def _area(normals: list[Point]) -> float:
    return sum(math.hypot(*normal) for normal in normals)
