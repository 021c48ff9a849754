"""Overlap of oriented boxes: the IoU of quadrilaterals, and the ProbIoU of their Gaussians."""

import math

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, kernel
from cveval.jit.types import F64_1D, F64_2D, F64_3D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

# A cut adds at most half as many points again, so four cuts leave at most 19.
POINTS_SHAPE = (4, 20)
# A pair is given as 0 only if its bound falls short of the floor by more than any rounding.
_SAFETY = 1 - 1e-9
# What Ultralytics adds to each denominator, and the least and greatest distance that it allows.
_EPSILON, _FARTHEST = 1e-7, 100.0
# Gaussians that are so far apart overlap by less than the last bit.
_APART = 60.0


@helper
def _turn(quads: Array, row: int, a: int, b: int, c: int) -> float:
    """Twice the signed area of the triangle of three corners."""
    x, y = quads[row, a, 0], quads[row, a, 1]
    return (quads[row, b, 0] - x) * (quads[row, c, 1] - y) - (quads[row, b, 1] - y) * (
        quads[row, c, 0] - x
    )


@helper
def _signed_area(quads: Array, row: int) -> float:
    first_x, first_y = quads[row, 2, 0] - quads[row, 0, 0], quads[row, 2, 1] - quads[row, 0, 1]
    other_x, other_y = quads[row, 3, 0] - quads[row, 1, 0], quads[row, 3, 1] - quads[row, 1, 1]
    return (first_x * other_y - first_y * other_x) / 2


@helper
def _span(quads: Array, row: int, axis: int) -> tuple[float, float]:
    a, b = quads[row, 0, axis], quads[row, 1, axis]
    c, d = quads[row, 2, axis], quads[row, 3, axis]
    return min(min(a, b), min(c, d)), max(max(a, b), max(c, d))


@helper
def _area_within(
    pred: Array, row: int, gt: Array, gt_row: int, first: int, count: int, sign: float, work: Array
) -> float:
    """The signed area of a prediction within a convex polygon, by Sutherland and Hodgman's cuts.

    The polygon is `count` corners of an object from `first` on, and winds as `sign` says. The
    prediction may be concave: what the cuts then leave along an edge encloses no area.
    """
    # Far from the origin, the products below would lose their last digits.
    left, top = gt[gt_row, 0, 0], gt[gt_row, 0, 1]
    for point in range(4):
        work[0, point], work[1, point] = pred[row, point, 0] - left, pred[row, point, 1] - top
    points, source = 4, 0
    for edge in range(count):
        start, end = (first + edge) & 3, (first + (edge + 1) % count) & 3
        x, y = gt[gt_row, start, 0] - left, gt[gt_row, start, 1] - top
        dx, dy = (gt[gt_row, end, 0] - left - x) * sign, (gt[gt_row, end, 1] - top - y) * sign
        target, kept = 2 - source, 0
        last_x, last_y = work[source, points - 1], work[source + 1, points - 1]
        last_side = dx * (last_y - y) - dy * (last_x - x)
        for point in range(points):
            u, v = work[source, point], work[source + 1, point]
            side = dx * (v - y) - dy * (u - x)
            if (side < 0 < last_side) or (last_side < 0 < side):
                share = last_side / (last_side - side)
                work[target, kept] = last_x + (u - last_x) * share
                work[target + 1, kept] = last_y + (v - last_y) * share
                kept += 1
            if side >= 0:
                work[target, kept], work[target + 1, kept] = u, v
                kept += 1
            last_x, last_y, last_side = u, v, side
        if kept < 3:
            return 0.0
        points, source = kept, target
    total, x, y = 0.0, work[source, 0], work[source + 1, 0]
    for point in range(2, points):
        total += (work[source, point - 1] - x) * (work[source + 1, point] - y)
        total -= (work[source + 1, point - 1] - y) * (work[source, point] - x)
    return total / 2


@helper
def _shared_area(pred: Array, row: int, gt: Array, gt_row: int, work: Array) -> float:
    """Signed by the winding of both. An object that is not convex is a sum of two triangles."""
    a, b = _turn(gt, gt_row, 0, 1, 2), _turn(gt, gt_row, 2, 3, 0)
    c, d = _turn(gt, gt_row, 1, 2, 3), _turn(gt, gt_row, 3, 0, 1)
    convex = min(min(a, b), min(c, d)) > 0 or max(max(a, b), max(c, d)) < 0
    total, corners = 0.0, 3 + convex
    for half in range(2 - convex):
        turn = b if half else a
        if turn != 0:
            sign = math.copysign(1.0, turn)
            total += sign * _area_within(pred, row, gt, gt_row, 2 * half, corners, sign, work)
    return total


@helper
def _iou(
    pred: Array,
    row: int,
    gt: Array,
    gt_row: int,
    is_crowd: bool,
    bound: float,
    floor: float,
    work: Array,
) -> float:
    """Of two quadrilaterals that share an area of `bound` at most."""
    signed, gt_signed = _signed_area(pred, row), _signed_area(gt, gt_row)
    area, gt_area = abs(signed), abs(gt_signed)
    most = min(bound, min(area, gt_area))
    if most == 0 or most < floor * _SAFETY * (area if is_crowd else area + gt_area - most):
        return 0.0
    shared = _shared_area(pred, row, gt, gt_row, work)
    shared = min(max(shared if (signed > 0) == (gt_signed > 0) else -shared, 0.0), most)
    return shared / (area if is_crowd else area + gt_area - shared)


@helper
def _roughly_sort(keys: Array, counts: Array, order: Array) -> None:
    """List the positions of `keys` by a counting sort, into as many even buckets as keys."""
    least = most = keys[0] if keys.size else 0.0
    for at in range(keys.size):
        least, most, counts[at] = min(least, keys[at]), max(most, keys[at]), 0
    last = keys.size - 1
    scale = last / (most - least) if most - least > 1e-200 else 0.0
    for at in range(keys.size):
        counts[min(max(int((keys[at] - least) * scale), 0), last)] += 1
    for bucket in range(last):
        counts[bucket + 1] += counts[bucket]
    for at in range(keys.size):
        bucket = min(max(int((keys[at] - least) * scale), 0), last)
        counts[bucket] -= 1
        order[int(counts[bucket])] = at


@helper
def _first_above(rising: Array, value: float) -> int:
    low, high = 0, rising.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if rising[middle] > value else (middle + 1, high)
    return low


@kernel
def quad_overlaps(
    cells: Cells,
    pred: F64_3D,
    gt: F64_3D,
    crowd: Bool_1D,
    floor: float,
    space: Out[F64_2D],
    work: Out[F64_2D],
    out: Out[F64_1D],
) -> None:
    """The IoU of each pair of each cell, of (n, 4, 2) corners that wind either way.

    Against a crowd the union is the prediction alone. A pair below `floor` may be given as 0.
    `space` has 7 rows as long as the most objects in a cell, and `work` has `POINTS_SHAPE`.
    """
    lefts, tops, rights, bottoms = space[0], space[1], space[2], space[3]
    # From left to right: which object, the farthest right up to it, the farthest left from it on.
    places, reach, nearest = space[4], space[5], space[6]
    for span in cells.spans:
        gt_count, gt_rows = span[GT_COUNT], cells.gt_rows[span[GT_START] :]
        # An aerial image holds thousands of a class, so each prediction sweeps a strip of them.
        for g in range(gt_count):
            lefts[g] = _span(gt, gt_rows[g], 0)[0]
        _roughly_sort(lefts[:gt_count], reach, places)
        for at in range(gt_count):
            lefts[at], rights[at] = _span(gt, gt_rows[int(places[at])], 0)
            tops[at], bottoms[at] = _span(gt, gt_rows[int(places[at])], 1)
            reach[at] = max(rights[at], reach[at - 1]) if at else rights[at]
        for at in range(gt_count - 1, -1, -1):
            nearest[at] = min(lefts[at], nearest[at + 1]) if at < gt_count - 1 else lefts[at]
        for d in range(span[PRED_COUNT]):
            row = cells.pred_rows[span[PRED_START] + d]
            (left, right), (top, bottom) = _span(pred, row, 0), _span(pred, row, 1)
            overlaps = out[span[PAIR_START] + d * gt_count :]
            for g in range(gt_count):
                overlaps[g] = 0.0
            for at in range(_first_above(reach[:gt_count], left), gt_count):
                if nearest[at] >= right:
                    break
                width = min(right, rights[at]) - max(left, lefts[at])
                height = min(bottom, bottoms[at]) - max(top, tops[at])
                if min(width, height) > 0:
                    g = int(places[at])
                    gt_row, bound = gt_rows[g], width * height
                    overlaps[g] = _iou(pred, row, gt, gt_row, crowd[gt_row], bound, floor, work)


@kernel
def count_crossed(quads: F64_3D) -> int:
    """The number of quadrilaterals in which two sides cross each other."""
    count = 0
    for row in range(quads.shape[0]):
        (left, right), (top, bottom) = _span(quads, row, 0), _span(quads, row, 1)
        # Rounded corners can twist a box that is as thin as a line.
        least = 1e-3 * ((right - left) ** 2 + (bottom - top) ** 2)
        forward = backward = 0
        for corner in range(4):
            turn = _turn(quads, row, corner, (corner + 1) & 3, (corner + 2) & 3)
            forward += turn > least
            backward += turn < -least
        count += forward == 2 and backward == 2
    return count


@kernel
def enclosing_gaussians(quads: F64_3D, out: Out[F64_2D]) -> None:
    """The smallest rectangle around each quadrilateral, as a Gaussian of its mean and variances.

    A row of `out` gets x and y, their variances, their covariance, and the root of the determinant.
    """
    for row in range(quads.shape[0]):
        x, y, least = quads[row, 0, 0], quads[row, 0, 1], math.inf
        out[row, 0], out[row, 1] = x, y
        out[row, 2] = out[row, 3] = out[row, 4] = out[row, 5] = 0.0
        # Such a rectangle lies along a side of the convex hull: an edge, or else a diagonal.
        for line in range(6):
            start, end = line & 3, (line + 1 + line // 4) & 3
            cos = quads[row, end, 0] - quads[row, start, 0]
            sin = quads[row, end, 1] - quads[row, start, 1]
            length = math.sqrt(cos * cos + sin * sin)
            if length == 0:
                continue
            cos, sin = cos / length, sin / length
            near = far = low = high = 0.0
            for corner in range(1, 4):
                u, v = quads[row, corner, 0] - x, quads[row, corner, 1] - y
                along, across = u * cos + v * sin, v * cos - u * sin
                near, far = min(near, along), max(far, along)
                low, high = min(low, across), max(high, across)
            width, height = far - near, high - low
            if width * height < least:
                least, along, across = width * height, (near + far) / 2, (low + high) / 2
                out[row, 0] = x + along * cos - across * sin
                out[row, 1] = y + along * sin + across * cos
                a, b = width * width / 12, height * height / 12
                out[row, 2] = a * cos * cos + b * sin * sin
                out[row, 3] = a * sin * sin + b * cos * cos
                out[row, 4], out[row, 5] = (a - b) * cos * sin, least / 12


@kernel
def gaussian_overlaps(cells: Cells, pred: F64_2D, gt: F64_2D, out: Out[F64_1D]) -> None:
    """The ProbIoU of each pair of each cell: one less the Hellinger distance of two Gaussians."""
    for span in cells.spans:
        for d in range(span[PRED_COUNT]):
            row = cells.pred_rows[span[PRED_START] + d]
            overlaps = out[span[PAIR_START] + d * span[GT_COUNT] :]
            for g in range(span[GT_COUNT]):
                gt_row = cells.gt_rows[span[GT_START] + g]
                dx, dy = pred[row, 0] - gt[gt_row, 0], pred[row, 1] - gt[gt_row, 1]
                a, b = pred[row, 2] + gt[gt_row, 2], pred[row, 3] + gt[gt_row, 3]
                c = pred[row, 4] + gt[gt_row, 4]
                determinant = max(a * b - c * c, 0.0)
                offset = (a * dy * dy + b * dx * dx) / 4 - c * dx * dy / 2
                overlaps[g] = 0.0
                if offset < _APART * (determinant + _EPSILON):
                    sizes = 4 * pred[row, 5] * gt[gt_row, 5] + _EPSILON
                    distance = offset / (determinant + _EPSILON)
                    distance += math.log(determinant / sizes + _EPSILON) / 2
                    distance = min(max(distance, _EPSILON), _FARTHEST)
                    overlaps[g] = max(1 - math.sqrt(1 - math.exp(-distance) + _EPSILON), 0.0)
