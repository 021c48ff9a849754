"""Instance masks on bitmaps, and keypoint similarity, straight from their definitions."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cveval.base.aliases import Array


def run_lengths(bitmap: Array) -> list[int]:
    """Runs down each column in turn, starting with background."""
    runs = [len(list(run)) for _, run in itertools.groupby([False, *(bitmap.T.ravel() != 0)])]
    return [runs[0] - 1, *runs[1:]]


def compress(runs: list[int]) -> bytes:
    """COCO's string: signed numbers in as few five-bit digits as hold them, the lowest first."""
    characters = []
    for index, run in enumerate(runs):
        value = run - runs[index - 2] if index > 2 else run
        count = next(n for n in itertools.count(1) if -(32**n) <= 2 * value < 32**n)
        digits = [value // 32**place % 32 for place in range(count)]
        characters += [80 + digit for digit in digits[:-1]] + [48 + digits[-1]]
    return bytes(characters)


def box(bitmap: Array) -> list[int]:
    """The xywh box of the set pixels, or zeros."""
    rows, columns = np.nonzero(bitmap)
    if not len(rows):
        return [0, 0, 0, 0]
    return [columns.min(), rows.min(), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1]


def rasterize(xy: Array, height: int, width: int) -> Array:
    """Walk the outline on the five times finer grid, and flip what lies below each crossing."""
    vertices = np.trunc(np.reshape(xy, (-1, 2)) * 5 + 0.5).astype(int)
    flips = np.zeros((height + 1, width), int)
    for a, b in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        along = int(abs(b[1] - a[1]) > abs(b[0] - a[0]))
        a, b = (a, b) if a[along] <= b[along] else (b, a)
        steps = np.arange(b[along] - a[along] + 1)
        slope = (b[1 - along] - a[1 - along]) / max(len(steps) - 1, 1)
        walk = [a[along] + steps, np.trunc(a[1 - along] + slope * steps + 0.5).astype(int)]
        x, y = walk[::-1] if along else walk
        for i in np.flatnonzero(np.diff(x)):
            column, offset = divmod(min(x[i], x[i + 1]), 5)
            if offset == 2 and 0 <= column < width:
                row = np.ceil(np.clip((min(y[i], y[i + 1]) + 0.5) / 5 - 0.5, 0, height))
                flips[int(row), column] += 1
    return flips.cumsum(axis=0)[:-1] % 2 == 1


def boundary(bitmap: Array, dilation_ratio: float) -> Array:
    """The set pixels that have background, or the outside, in the square around them."""
    reach = max(1, round(dilation_ratio * np.hypot(*bitmap.shape)))
    squares = sliding_window_view(np.pad(bitmap, reach), (2 * reach + 1,) * 2)
    return bitmap & ~squares.all(axis=(2, 3))


def overlap(pred: Array, gt: Array, crowd: bool, dilation_ratio: float | None = None) -> float:
    """Mask IoU; with a ratio, the lesser of that and boundary IoU. A crowd has its own rule."""
    value = (pred & gt).sum() / max((pred if crowd else pred | gt).sum(), 1)
    if crowd or dilation_ratio is None:
        return value
    return min(value, overlap(boundary(pred, dilation_ratio), boundary(gt, dilation_ratio), False))


def oks(pred: Array, gt: Array, gt_box: Array, gt_area: float, sigmas: Array) -> float:
    """The similarity of two (points, 3) poses."""
    labelled = gt[:, 2] > 0
    target = gt[:, :2]
    if not labelled.any():
        target = np.clip(pred[:, :2], gt_box[:2] - gt_box[2:], gt_box[:2] + 2 * gt_box[2:])
        labelled = ~labelled
    squares = ((pred[:, :2] - target) ** 2).sum(axis=1)
    return np.exp(-squares / (8 * sigmas**2 * (gt_area + 2.0**-52)))[labelled].mean()
