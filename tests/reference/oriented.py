"""The overlap of oriented boxes, by other routes than the kernels take."""

from itertools import combinations, pairwise

import numpy as np

from cveval.base.aliases import Array


def _crossings(quad: Array, x: float) -> Array:
    """The heights at which a vertical line enters and leaves a polygon, as (n, 2)."""
    edges = zip(quad, np.roll(quad, -1, axis=0), strict=True)
    heights = [
        a[1] + (b[1] - a[1]) * (x - a[0]) / (b[0] - a[0])
        for a, b in edges
        if (a[0] <= x) != (b[0] <= x)
    ]
    return np.sort(heights).reshape(-1, 2)


def shared_area(a: Array, b: Array) -> float:
    """Of two (4, 2) polygons, in vertical slabs within which no two edges cross."""
    a, b = a - b[0], b - b[0]
    cuts = [*a[:, 0], *b[:, 0]]
    for p, r in zip(a, np.roll(a, -1, axis=0) - a, strict=True):
        for q, s in zip(b, np.roll(b, -1, axis=0) - b, strict=True):
            if cross := r[0] * s[1] - r[1] * s[0]:
                share = ((q - p)[0] * s[1] - (q - p)[1] * s[0]) / cross
                cuts.append(p[0] + r[0] * min(max(share, 0), 1))
    total = 0.0
    for left, right in pairwise(sorted(set(cuts))):
        first, second = (_crossings(quad, (left + right) / 2) for quad in (a, b))
        ends = np.minimum(first[:, None, 1], second[:, 1])
        starts = np.maximum(first[:, None, 0], second[:, 0])
        total += (right - left) * (ends - starts).clip(0).sum()
    return total


def quad_overlaps(pred: Array, gt: Array, crowd: Array) -> Array:
    """The IoU, predictions by objects. Against a crowd, the union is the prediction."""
    overlaps = np.zeros((len(pred), len(gt)))
    for row, column in np.ndindex(overlaps.shape):
        a, b = pred[row], gt[column]
        if (shared := shared_area(a, b)) > 1e-12:
            rest = 0 if crowd[column] else shared_area(b, b) - shared
            overlaps[row, column] = shared / (shared_area(a, a) + rest)
    return overlaps


def is_crossed(quad: Array) -> bool:
    """Whether a side has the ends of its opposite side on both hands, and so has that one."""

    def parts(a: int, b: int, c: int, d: int) -> bool:
        hands = [np.linalg.det(quad[[b, end]] - quad[a]) for end in (c, d)]
        return bool(hands[0] * hands[1] < -1e-9)

    return (parts(0, 1, 2, 3) and parts(2, 3, 0, 1)) or (parts(1, 2, 3, 0) and parts(3, 0, 1, 2))


def enclosing_gaussian(quad: Array) -> tuple[Array, Array]:
    """The mean and the covariance of the smallest rectangle around four points."""
    rectangles = []
    for a, b in combinations(quad, 2):
        angle = np.arctan2(*(b - a)[::-1])
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        turned = quad @ axes.T
        sides, centre = np.ptp(turned, axis=0), (turned.min(axis=0) + turned.max(axis=0)) / 2
        rectangles.append((sides.prod(), centre @ axes, axes.T @ np.diag(sides**2 / 12) @ axes))
    return min(rectangles, key=lambda rectangle: rectangle[0])[1:]


def prob_iou(a: Array, b: Array) -> float:
    """One less the Hellinger distance, from the Bhattacharyya distance of two Gaussians."""
    (first_mean, first), (second_mean, second) = map(enclosing_gaussian, (a, b))
    mean, offset = (first + second) / 2, first_mean - second_mean
    distance = offset @ np.linalg.solve(mean, offset) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(np.linalg.det(first @ second))) / 2
    return max(1 - np.sqrt(1 - np.exp(-np.clip(distance, 1e-7, 100)) + 1e-7), 0.0)
