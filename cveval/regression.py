"""Errors of predicted quantities: depth maps, reconstructions, counts."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array, ArraySource
from cveval.base.threads import map_tasks, thread_count
from cveval.errors import InputError, brief, some, warn
from cveval.io.samples.arrays import Samples, paired
from cveval.io.samples.columns import Role
from cveval.io.samples.headings import GT_MARKS, PRED_MARKS, subject, words
from cveval.io.samples.read import read_pair, read_samples
from cveval.result import Result

# Values summed at a time. It is fixed, so that the number of threads changes no bit.
_BLOCK = 1 << 15
_METRICS = ("MAE", "MSE", "RMSE", "MAPE", "R2")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionResult(Result):
    """Errors pooled over all valid values. `settings` counts those, and `per_class` is empty."""

    task = "regress"

    def _title(self) -> str:
        title = f"Regression: {self.settings['value_count']:,} values"
        masked = self.settings["masked_count"]
        return f"{title}, and {masked:,} masked out" if masked else title


class _ErrorSums(NamedTuple):
    """Of one block. Its mean of `gt` is `pivot + offset`: kept apart, they lose no digits."""

    values: int
    zeros: int
    absolute: float
    squared: float
    relative: float
    pivot: float
    offset: float
    # The squared distances of the ground truth from that mean.
    spread: float


def evaluate_regression(
    truth: ArraySource,
    predicted: ArraySource,
    *,
    mask: ArraySource | None = None,
    gt_column: str | None = None,
    pred_column: str | None = None,
    id_column: str | None = None,
    threads: int | None = None,
) -> RegressionResult:
    """MAE, MSE, RMSE, MAPE and R2, each pooled over all values and summed in float64.

    Parameters
    ----------
    truth, predicted
        Arrays, lists or tensors of one shape, with any number of axes, or paths of `.npy` or
        CSV files. Axes of length 1 are ignored; nothing is broadcast.
    mask
        True, or not 0, where a value is scored. It has that shape or broadcasts to it. Other
        values may be NaN, and so may those that a NumPy masked array hides.
    gt_column, pred_column, id_column
        The CSV columns to score and to join by, where their names do not tell.
    threads
        By default, the cores that the process may use.

    Returns
    -------
    RegressionResult
        Its `summary` has MAE, MSE, RMSE, MAPE and R2.

        MAPE is a fraction, and leaves out true zeros. R2 is NaN if the ground truth is constant.
        With no valid value every metric is NaN. Each of these gives a warning.

    Raises
    ------
    InputError
        If a file cannot be read, the shapes differ, or a value that is not masked is not finite.

    References
    ----------
    The figures are those of `sklearn.metrics` on the flattened arrays, but for the cases above.

    Examples
    --------
    >>> evaluate_regression([1, 2, 5, 0], [2, 2, 3, 9], mask=[1, 1, 1, 0]).summary["MAE"]
    1.0
    """
    threads, gaps = thread_count(threads), mask is not None
    hidden = [
        side.mask
        for side in (truth, predicted)
        if isinstance(side, np.ma.MaskedArray) and np.ma.is_masked(side)
    ]
    first, second = (
        side.data if isinstance(side, np.ma.MaskedArray) else side for side in (truth, predicted)
    )
    roles = Role("truth", "gt_column", gaps=gaps), Role("predicted", "pred_column", gaps=gaps)
    gt, pred = map(_numeric, read_pair((first, second), roles, (gt_column, pred_column), id_column))
    if gt.values.squeeze().shape != pred.values.squeeze().shape:
        raise InputError(
            f"{gt.name} has shape {gt.values.shape}, but {pred.name} has {pred.values.shape}. "
            "Give one prediction for each value of the ground truth."
            + " Pick columns with gt_column and pred_column."
            * bool(gt.columns or pred.columns)
        )
    warnings = [*gt.warnings, *pred.warnings]
    pred = _with_columns_of(gt, pred, warnings)
    masks = [~flags.reshape(-1) for flags in hidden]
    if mask is not None:
        masks.append(_read_mask(mask, gt, id_column, warnings))
    blocks = _sum_blocks(gt, pred, masks, threads)
    count = sum(block.values for block in blocks)
    summary = _summary(blocks, warnings)
    result = RegressionResult(
        summary=summary,
        per_class={},
        settings={"value_count": count, "masked_count": gt.values.size - count},
        warnings=tuple(dict.fromkeys(warnings)),
    )
    warn(result.warnings)
    return result


def _numeric(side: Samples) -> Samples:
    if side.names is not None:
        raise InputError(f"{side.name} holds text ({some(side.names, 3)}). Give numbers.")
    return replace(side, values=np.atleast_1d(side.values))


def _with_columns_of(gt: Samples, pred: Samples, warnings: list[str]) -> Samples:
    """Pair several columns by name, if both sides have the same names, as true_x and pred_x do."""
    if not gt.columns or not pred.columns or gt.values.shape != pred.values.shape:
        return pred
    gt_keys = [" ".join(subject(name, GT_MARKS) or words(name)) for name in gt.columns]
    pred_keys = [" ".join(subject(name, PRED_MARKS) or words(name)) for name in pred.columns]
    for wanted, given in ((gt.columns, pred.columns), (gt_keys, pred_keys)):
        places = {key: at for at, key in enumerate(given)}
        if len(places) == len(wanted) and places.keys() == set(wanted):
            pred = replace(pred, values=pred.values[:, [places[key] for key in wanted]])
            break
    same = (np.sort(gt.values, axis=0) == np.sort(pred.values, axis=0)).all(axis=0)
    if len(gt.values) > 1 and same.any():
        warnings.append(
            f"Both sides have the same values in column "
            f"{some(gt.columns[at] for at in np.flatnonzero(same))}, which is scored with the "
            "others. If it is no prediction, set id_column, or gt_column and pred_column."
        )
    return pred


def _read_mask(mask: ArraySource, gt: Samples, id_column: str | None, warnings: list[str]) -> Array:
    """Flat, and True where a value is valid."""
    side = _numeric(paired(gt, read_samples(mask, Role("mask", None), id_column)))
    warnings += side.warnings
    values, shape = side.values, gt.values.shape
    if (
        values.dtype.kind != "b"
        and (odd := (values != 0) & (values != values.max(initial=1))).any()
    ):
        raise InputError(
            f"{side.name} is no mask: it holds {brief(np.unique(values[odd]))} as well as "
            f"{values.max()}. Mark valid values with True or 1, and the others with False or 0."
        )
    valid = values != 0
    if valid.squeeze().shape == gt.values.squeeze().shape:
        return valid.reshape(-1)
    try:
        return np.broadcast_to(valid, shape).reshape(-1)
    except ValueError:
        raise InputError(
            f"{side.name} has shape {values.shape}, but {gt.name} has {shape}. Give the mask "
            "that shape, or one that broadcasts to it."
        ) from None


def _sum_blocks(gt: Samples, pred: Samples, masks: list[Array], threads: int) -> list[_ErrorSums]:
    flat = [side.values.reshape(-1) for side in (gt, pred)]

    def sum_block(start: int) -> _ErrorSums | None:
        part = slice(start, start + _BLOCK)
        valid = np.logical_and.reduce([mask[part] for mask in masks]) if masks else slice(None)
        gt_block, pred_block = (values[part][valid].astype(np.float64) for values in flat)
        if not gt_block.size:
            return None
        with np.errstate(all="ignore"):
            sums = _sums(gt_block, pred_block)
        if not math.isfinite(sums.absolute):
            places = np.arange(start, start + len(flat[0][part]))[valid]
            _check_finite(gt, places)
            _check_finite(pred, places)
        return sums

    blocks = map_tasks(sum_block, range(0, gt.values.size, _BLOCK), threads)
    return [block for block in blocks if block]


def _sums(gt: Array, error: Array) -> _ErrorSums:
    """NumPy's pairwise sums of one block. Both arrays are overwritten."""
    np.abs(np.subtract(error, gt, out=error), out=error)
    zeros = gt == 0
    relative = error / np.abs(gt)
    relative[zeros] = 0
    absolute, pivot = error.sum(), gt[0]
    gt -= pivot
    offset = gt.mean()
    gt -= offset
    squared, spread = (np.square(values, out=values).sum() for values in (error, gt))
    zero_count = int(np.count_nonzero(zeros))
    return _ErrorSums(len(gt), zero_count, absolute, squared, relative.sum(), pivot, offset, spread)


def _check_finite(side: Samples, places: Array) -> None:
    bad = places[~np.isfinite(side.values.flat[places])]
    if len(bad):
        index = tuple(map(int, np.unravel_index(bad[0], side.values.shape)))
        raise InputError(
            f"{side.place(*index)} is {side.values[index]}, but must be a finite number. "
            "Correct it, or leave it out with mask (--mask)."
        )


def _summary(blocks: list[_ErrorSums], warnings: list[str]) -> dict[str, float]:
    if not blocks:
        warnings.append("There are no valid values, so every metric is NaN.")
        return dict.fromkeys(_METRICS, math.nan)
    sizes, zeros, absolute, squared, relative, pivot, offset, spread = np.array(blocks).T.copy()
    count, zero_count = sizes.sum(), int(zeros.sum())
    with np.errstate(all="ignore"):
        means = pivot - pivot[0] + offset
        variation = spread.sum() + np.sum(sizes * (means - np.sum(sizes * means) / count) ** 2)
        mse = squared.sum() / count
        mape = relative.sum() / (count - zero_count)
        r2 = 1 - squared.sum() / variation if variation else math.nan
        figures = (absolute.sum() / count, mse, np.sqrt(mse), mape, r2)
        overflowed = not np.isfinite([mse, variation, relative.sum()]).all()
    if zero_count == count:
        warnings.append("MAPE is NaN, since every true value is 0.")
    elif zero_count:
        warnings.append(
            f"MAPE leaves out the true values that are 0: {zero_count:,} of {count:,.0f}. The "
            "other metrics count them. If 0 means no measurement, pass mask (--mask)."
        )
    if not variation:
        warnings.append("R2 is NaN, since the true values are all the same.")
    if overflowed:
        warnings.append("A sum overflows float64. Rescale the values, or mask the extreme ones.")
    return dict(zip(_METRICS, map(float, figures), strict=True))
