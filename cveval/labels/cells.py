"""Counts the label pairs of two arrays, and digests the ground truth in the same pass.

The counts are cells: an int64 array of rows (gt, pred, pixels), one for each pair of
stored values that occurs. They depend on no other image.
"""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.label_digest import COLUMNS, PLANES, ROWS, SCATTER, TOTAL
from cveval.kernels.label_runs import BYTE_PAIRS, SCRATCH_SIZE, count_byte_runs, count_wide_runs
from cveval.kernels.label_sums import sum_byte_cells

_WIDE_BLOCK = 1 << 20

_of_thread = threading.local()


class Counted(NamedTuple):
    """The cells of one image, and the digest of its ground truth's pixels and shape."""

    cells: Array
    digest: int


def image_digest(weighted_sum: int, shape: Sequence[int]) -> int:
    """The digest of an image from the weighted sum of its labels. It is never 0."""
    digest = len(shape)
    for number in (*shape, weighted_sum):
        digest = digest * SCATTER + number
    return digest % 2**64 or 1


def new_piece(shape: Sequence[int], firsts: Sequence[int] = (PLANES, ROWS, COLUMNS)) -> Array:
    """What a kernel adds the weighted sum to. Its axes begin at `firsts`, as a whole image's do."""
    return np.array([*(1, *shape)[-2:], *firsts, 0], np.int64)


def count_cells(gt: Array, pred: Array) -> Array:
    """The cells of two integer arrays of one shape, in no particular order."""
    return count_piece(gt, pred)[0]


def count_piece(gt: Array, pred: Array, top: int = 0, left: int = 0) -> tuple[Array, int]:
    """The cells and the weighted sum of a piece that begins there in an image's first two axes."""
    if gt.ndim > 3:
        top, shape = top * math.prod(gt.shape[1:-2]), (math.prod(gt.shape[:-2]), *gt.shape[-2:])
        gt, pred = gt.reshape(shape), pred.reshape(shape)
    firsts, spare = [PLANES, ROWS, COLUMNS], 3 - gt.ndim
    firsts[spare] += top
    if left:
        firsts[spare + 1] += left
    if gt.strides[0] < gt.strides[-1] and pred.strides[0] < pred.strides[-1]:
        # NIfTI stores the first axis fastest.
        gt, pred, firsts[spare:] = gt.T, pred.T, firsts[spare:][::-1]
    piece = new_piece(gt.shape, firsts)
    gt, pred = gt.ravel(), pred.ravel()
    if gt.dtype == pred.dtype == np.uint8:
        if not hasattr(_of_thread, "scratch"):
            _of_thread.scratch = np.zeros(SCRATCH_SIZE, np.int64)
        used = count_byte_runs(gt, pred, piece, _of_thread.scratch)
        return _of_thread.scratch[: 3 * used].reshape(-1, 3).copy(), piece.item(TOTAL)
    parts, slots = [np.empty((0, 3), np.int64)], 1 << 10
    for start in range(0, gt.size, _WIDE_BLOCK):
        gt_part, pred_part = (
            side[start : start + _WIDE_BLOCK].astype(np.int64, copy=False) for side in (gt, pred)
        )
        done = 0
        while done < gt_part.size:
            cells = np.zeros((slots, 3), np.int64)
            rest = gt_part[done:], pred_part[done:]
            done += count_wide_runs(*rest, piece, start + done, cells)
            parts.append(cells[cells[:, 2] > 0])
            if done < gt_part.size:
                slots = min(4 * slots, 2 * _WIDE_BLOCK)
    return parts[1] if len(parts) == 2 else merge_cells(parts), piece.item(TOTAL)


def merge_cells(parts: list[Array]) -> Array:
    """Add up the cells that have the same two labels, and sort them."""
    cells = np.concatenate(parts)
    if len(cells) > BYTE_PAIRS // 64:
        summed = np.empty((min(len(cells), BYTE_PAIRS), 3), np.int64)
        if (count := sum_byte_cells(cells, np.zeros(BYTE_PAIRS, np.int64), summed)) >= 0:
            return summed[:count].copy()
    return sum_by_pair(cells[:, 0], cells[:, 1], cells[:, 2])


def sum_by_pair(first: Array, second: Array, *amounts: Array) -> Array:
    """Sorted rows of (first, second, *sums): one for each pair of keys that occurs."""
    first_keys, first = compact(first)
    second_keys, second = compact(second)
    keys, indices = compact(first * len(second_keys) + second)
    occurs = np.flatnonzero(np.bincount(indices, minlength=len(keys)))
    rows = np.empty((len(occurs), 2 + len(amounts)), np.int64)
    high, low = np.divmod(keys[occurs], max(1, len(second_keys)))
    rows[:, 0], rows[:, 1] = first_keys[high], second_keys[low]
    for column, amount in enumerate(amounts, 2):
        # The sums are doubles, which are exact up to 9e15 pixels.
        rows[:, column] = np.bincount(indices, amount, len(keys))[occurs]
    return rows


def compact(values: Array) -> tuple[Array, Array]:
    """Sorted keys that include all `values`, and the index of each value. Sorts only if sparse."""
    if values.size:
        low, high = int(values.min()), int(values.max())
        if high - low < 8 * values.size:
            return low + np.arange(high - low + 1, dtype=np.int64), values - low
    return np.unique(values, return_inverse=True)


def distinct(values: Array) -> Array:
    """The sorted values, each once. A plain `np.unique` would take 10 ms to import `numpy.ma`."""
    keys, indices = compact(values.ravel())
    return keys[np.bincount(indices, minlength=len(keys)) > 0]
