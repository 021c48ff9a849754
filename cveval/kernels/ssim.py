"""SSIM and pixel errors of one channel of a strip of an image.

Every inner loop runs along a row and adds to a total for each column. So no sum is reordered, and
the compiler can use vectors without fast math.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.types import F64_1D, F64_2D, Out

TAPS = 11
# A strip is cut into tiles of this many columns, whose working rows stay in the cache.
_TILE = 128
# A working row holds four moments: x, y, x * x + y * y and x * y. At constant distances, the
# compiler can prove that they do not overlap.
_MOMENT = 144
WORKING_ROW = 4 * _MOMENT
SPARE_ROWS = 2


@inline
def _taps(source: Array, start: int, tap: int, step: int) -> float:
    """Add two taps of one weight. An unsigned index has no test for its sign to block vectors."""
    last = TAPS - 1 - tap
    return source[np.uint64(start + tap * step)] + source[np.uint64(start + last * step)]


@inline
def _blur(source: Array, step: int, weights: Array, target: Array, count: int) -> None:
    w0, w1, w2, w3, w4, w5 = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for i in range(count):
        outer = w0 * _taps(source, i, 0, step) + w1 * _taps(source, i, 1, step)
        inner = w2 * _taps(source, i, 2, step) + w3 * _taps(source, i, 3, step)
        middle = w4 * _taps(source, i, 4, step) + w5 * source[np.uint64(i + 5 * step)]
        target[i] = outer + inner + middle


@inline
def _write_moments(gt: Array, pred: Array, moments: Array, count: int) -> None:
    for i in range(count):
        x, y = gt[i], pred[i]
        moments[i], moments[i + _MOMENT] = x, y
        moments[i + 2 * _MOMENT], moments[i + 3 * _MOMENT] = x * x + y * y, x * y


@inline
def _add_windows(
    means: Array, c1: float, c2: float, ssim: Array, structure: Array, count: int
) -> None:
    for i in range(count):
        x, y = means[i], means[i + _MOMENT]
        product, squares = x * y, x * x + y * y
        covariance, variances = means[i + 3 * _MOMENT] - product, means[i + 2 * _MOMENT] - squares
        alike = (2 * covariance + c2) / (variances + c2)
        structure[i] += alike
        ssim[i] += (2 * product + c1) / (squares + c1) * alike


@kernel
def add_ssim(
    gt: F64_2D,
    pred: F64_2D,
    weights: F64_1D,
    c1: float,
    c2: float,
    working: Out[F64_1D],
    ssim: Out[F64_1D],
    structure: Out[F64_1D],
) -> None:
    """Add the SSIM of each whole window, and its term of contrast and structure, to its column.

    The planes have one shape, and the totals have `TAPS` - 1 fewer columns. `weights` is a
    symmetric window. `working` has a `WORKING_ROW` for each row, and `SPARE_ROWS` more.
    """
    height, width = gt.shape
    moments, means, rows = working, working[WORKING_ROW:], working[SPARE_ROWS * WORKING_ROW :]
    for left in range(0, width - TAPS + 1, _TILE):
        count = min(_TILE, width - TAPS + 1 - left)
        for row in range(height):
            _write_moments(gt[row][left:], pred[row][left:], moments, count + TAPS - 1)
            for at in range(0, WORKING_ROW, _MOMENT):
                _blur(moments[at:], 1, weights, rows[row * WORKING_ROW + at :], count)
            if row >= TAPS - 1:
                top = (row - TAPS + 1) * WORKING_ROW
                for at in range(0, WORKING_ROW, _MOMENT):
                    _blur(rows[top + at :], WORKING_ROW, weights, means[at:], count)
                _add_windows(means, c1, c2, ssim[left:], structure[left:], count)


@kernel
def add_errors(gt: F64_2D, pred: F64_2D, absolute: Out[F64_1D], squared: Out[F64_1D]) -> None:
    """Add the absolute and the squared error of each pixel to its column."""
    for row in range(gt.shape[0]):
        x, y = gt[row], pred[row]
        for i in range(gt.shape[1]):
            error = y[i] - x[i]
            absolute[i] += abs(error)
            squared[i] += error * error
