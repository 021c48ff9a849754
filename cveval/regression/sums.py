"""Sums of errors, which can be combined without losing digits, and the metrics that they give."""

import math
from itertools import product
from typing import NamedTuple

import deflate
import numpy as np

from cveval.base.aliases import Array
from cveval.base.digests import of_rows
from cveval.base.threads import map_tasks

# Values summed at a time. It is fixed, so that the number of threads changes no bit.
_BLOCK = 1 << 15
# From this length on, a call for each row costs less than NumPy's passes over all.
_LONG_ROW = 256


class ErrorSums(NamedTuple):
    """Arrays with an entry for each group of values, such as an image or an output.

    A group's mean of the ground truth is `pivot + offset`: kept apart, they lose no digits.
    """

    values: Array
    zeros: Array
    absolute: Array
    squared: Array
    relative: Array
    pivot: Array
    offset: Array
    # The squared distances of the ground truth from that mean.
    spread: Array

    def take(self, groups: Array | slice) -> "ErrorSums":
        return ErrorSums._make(column[groups] for column in self)

    def combined(self) -> "ErrorSums":
        """Take the groups of the last axis as one."""
        sizes = self.values
        pivot = np.take_along_axis(self.pivot, (sizes > 0).argmax(axis=-1)[..., None], axis=-1)
        with np.errstate(all="ignore"):
            totals = [column.sum(axis=-1) for column in self[:5]]
            means = np.where(sizes > 0, self.pivot - pivot + self.offset, 0)
            mean = (sizes * means).sum(axis=-1) / np.maximum(totals[0], 1)
            between = (sizes * (means - mean[..., None]) ** 2).sum(axis=-1)
            spread = self.spread.sum(axis=-1) + between
        return ErrorSums._make([*totals, pivot[..., 0], mean, spread])

    def metrics(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            mse = self.squared / self.values
            return {
                "MAE": self.absolute / self.values,
                "MSE": mse,
                "RMSE": np.sqrt(mse),
                "MAPE": self.relative / (self.values - self.zeros),
                "R2": np.where(self.spread != 0, 1 - self.squared / self.spread, math.nan),
            }

    def summary(self, of_outputs: bool) -> dict[str, float]:
        """Pool all groups. If they are outputs, R2 is the mean over those that have values."""
        summary = {key: float(value) for key, value in self.combined().metrics().items()}
        if of_outputs:
            r2 = self.metrics()["R2"]
            # This is scikit-learn's rule for constant outputs.
            counted = np.where(np.isnan(r2), self.squared == 0, r2)[self.values > 0]
            summary["R2"] = math.nan if np.isnan(r2).all() else float(counted.mean())
        return summary


def sums_of_rows(
    gt: Array, pred: Array, valid: Array | None, threads: int = 1, checksums: Array | None = None
) -> ErrorSums:
    """Sum each row of two matrices by itself, and add a digest of its truth to `checksums`."""
    rows, length = gt.shape
    step, pieces = max(1, _BLOCK // max(length, 1)), max(1, -(-length // _BLOCK))
    sums = np.zeros((len(ErrorSums._fields), rows, pieces))
    digests = np.zeros((rows, pieces if checksums is not None else 0), np.uint64)

    def sum_block(job: tuple[int, int]) -> None:
        some, piece = slice(job[0], job[0] + step), job[1]
        block = some, slice(piece * _BLOCK, (piece + 1) * _BLOCK)
        sides, shown = [gt[block], pred[block]], None if valid is None else valid[block]
        if shown is not None and step == 1:
            sides, shown = [side[0][shown[0]][None] for side in sides], None
        if not sides[0].size:
            return
        first, second = (side.astype(np.float64, order="C") for side in sides)
        with np.errstate(all="ignore"):
            if shown is not None:
                _hide(first, second, shown)
            if checksums is not None:
                digests[some, piece] = _digests(first)
            sums[:, some, piece] = _sums(first, second, shown)

    map_tasks(sum_block, list(product(range(0, rows, step), range(pieces))), threads)
    if checksums is not None:
        checksums += digests @ np.arange(1, 2 * pieces, 2, dtype=np.uint64)
    return ErrorSums._make(sums).combined()


def _digests(gt: Array) -> Array | list[int]:
    if gt.shape[1] >= _LONG_ROW:
        return list(map(deflate.crc32, gt))
    bits = gt.view(np.uint64)
    return (bits ^ bits >> np.uint64(32)) @ (of_rows(np.arange(gt.shape[1])) | np.uint64(1))


def _hide(gt: Array, pred: Array, valid: Array) -> None:
    """Put the row's first valid true value where a side is not valid, which adds no error."""
    pivot = np.where(valid.any(axis=1), gt[np.arange(len(gt)), valid.argmax(axis=1)], 0)
    for side in (gt, pred):
        np.copyto(side, pivot[:, None], where=~valid)


def _sums(gt: Array, error: Array, valid: Array | None) -> list[Array]:
    """Take NumPy's pairwise sums of the rows of one block. Both arrays are overwritten."""
    np.abs(np.subtract(error, gt, out=error), out=error)
    zeros, relative = gt == 0, error / np.abs(gt)
    values, zero_counts = np.full(len(gt), gt.shape[1]), np.zeros(len(gt))
    if zeros.any():
        relative[zeros] = 0
        zero_counts = (zeros if valid is None else zeros & valid).sum(axis=1, dtype=np.int32)
    if valid is not None:
        values = valid.sum(axis=1)
    absolute, pivot = error.sum(axis=1), gt[:, 0].copy()
    gt -= pivot[:, None]
    offset = gt.sum(axis=1) / np.maximum(values, 1)
    gt -= offset[:, None]
    if valid is not None:
        gt *= valid
    squared, spread = (np.square(side, out=side).sum(axis=1) for side in (error, gt))
    return [values, zero_counts, absolute, squared, relative.sum(axis=1), pivot, offset, spread]
