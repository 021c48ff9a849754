"""Errors of predicted quantities: depth maps, reconstructions, counts."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import deflate
import numpy as np

from cveval.annotations.columns import distinct_names
from cveval.base import digests
from cveval.base.aliases import Array, ArraySource
from cveval.base.metrics import ERROR, OPEN_SCORE, declare
from cveval.base.threads import map_tasks, thread_count
from cveval.errors import InputError, brief, check_choice, some, warn
from cveval.io.samples.arrays import Samples, paired
from cveval.io.samples.columns import Role
from cveval.io.samples.headings import GT_MARKS, PRED_MARKS, subject, words
from cveval.io.samples.read import read_pair, read_samples
from cveval.results.result import Result

# Values summed at a time. It is fixed, so that the number of threads changes no bit.
_BLOCK = 1 << 15
_METRICS = declare(ERROR, "MAE MSE RMSE MAPE") | {"R2": OPEN_SCORE}
# No image is as narrow as this, or so many times as tall as it is wide.
_NARROW, _TALL = 16, 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionResult(Result):
    """Errors pooled over all valid values, which `settings` counts.

    For a table of several outputs, `per_class` has a row for each, and R2 is the mean of theirs.
    """

    task = "regress"
    _METRICS = _METRICS

    def _title(self) -> str:
        title = f"Regression: {self.settings['value_count']:,} values"
        if self.per_class:
            title += f" of {len(self.per_class):,} outputs"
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
    # Of the ground truth.
    checksum: int


def evaluate_regression(
    truth: ArraySource,
    predicted: ArraySource,
    *,
    mask: ArraySource | None = None,
    multioutput: Literal["mean", "pooled"] | None = None,
    gt_column: str | None = None,
    pred_column: str | None = None,
    id_column: str | None = None,
    threads: int | None = None,
) -> RegressionResult:
    """MAE, MSE, RMSE, MAPE and R2, summed in float64.

    Parameters
    ----------
    truth, predicted
        Arrays, lists or tensors of one shape, with any number of axes, or paths of `.npy` or
        CSV files. Axes of length 1 are ignored; nothing is broadcast.
    mask
        True, or not 0, where a value is scored. It has that shape or broadcasts to it. Other
        values may be NaN, and so may those that a NumPy masked array hides.
    multioutput
        For two axes: R2 is the "mean" of the columns' own, or is "pooled" over all values. By
        default a table has the mean, and an image or a masked array is pooled.
    gt_column, pred_column, id_column
        The CSV columns to score and to join by, where their names do not tell.
    threads
        By default, the cores that the process may use.

    Returns
    -------
    RegressionResult
        Its `summary` has MAE, MSE, RMSE, MAPE and R2, and so has `per_class` for each output.

        MAPE is a fraction, and leaves out true zeros. R2 is NaN if the ground truth is constant.
        With no valid value every metric is NaN. Each of these gives a warning.

    Raises
    ------
    InputError
        If a file cannot be read, the shapes differ, or a value that is not masked is not finite.

    References
    ----------
    The metrics are those of `sklearn.metrics`, but for the cases above. RMSE is the root of MSE.

    Examples
    --------
    >>> evaluate_regression([1, 2, 5, 0], [2, 2, 3, 9], mask=[1, 1, 1, 0]).summary["MAE"]
    1.0
    """
    if multioutput is not None:
        check_choice("multioutput", multioutput, ("mean", "pooled"))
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
    pred = _with_columns_of(gt, pred)
    if multioutput is None:
        _check_predicted(gt, pred)
    masks = [~flags.reshape(-1) for flags in hidden]
    if mask is not None:
        masks.append(_read_mask(mask, gt, id_column, warnings))
    blocks = _sum_blocks(gt, pred, masks, threads)
    count = sum(block.values for block in blocks)
    summary = _summary(blocks, warnings)
    per_output: dict[str, dict[str, float]] = {}
    if count and _is_table(gt, pred, bool(masks), multioutput, summary["R2"]):
        per_output = _per_output(gt, pred, masks, warnings)
        summary["R2"] = _mean_r2(list(per_output.values()))
    checksums = np.array([block.checksum for block in blocks], np.uint64)
    result = RegressionResult(
        _digests=digests.of_ragged(checksums, np.array([0, len(blocks)]))[:, None].repeat(2, 1),
        summary=summary,
        per_class=per_output,
        settings={"value_count": count, "masked_count": gt.values.size - count},
        warnings=tuple(dict.fromkeys(warnings)),
    )
    warn(result.warnings)
    return result


def _numeric(side: Samples) -> Samples:
    if side.names is not None:
        raise InputError(f"{side.name} holds text ({some(side.names, 3)}). Give numbers.")
    return replace(side, values=np.atleast_1d(side.values))


def _with_columns_of(gt: Samples, pred: Samples) -> Samples:
    """Pair several columns by name, if both sides have the same names, as true_x and pred_x do."""
    if not gt.columns or not pred.columns or gt.values.shape != pred.values.shape:
        return pred
    gt_keys = [" ".join(subject(name, GT_MARKS) or words(name)) for name in gt.columns]
    pred_keys = [" ".join(subject(name, PRED_MARKS) or words(name)) for name in pred.columns]
    for wanted, given in ((gt.columns, pred.columns), (gt_keys, pred_keys)):
        places = {key: at for at, key in enumerate(given)}
        if len(places) == len(wanted) and places.keys() == set(wanted):
            return replace(pred, values=pred.values[:, [places[key] for key in wanted]])
    return pred


def _check_predicted(gt: Samples, pred: Samples) -> None:
    """A column of ids or of inputs would pass for an output that is predicted perfectly."""
    if not gt.columns or gt.values.shape != pred.values.shape or len(gt.values) < 2:
        return
    same = (np.sort(gt.values, axis=0) == np.sort(pred.values, axis=0)).all(axis=0)
    if same.any() and not np.array_equal(gt.values, pred.values, equal_nan=True):
        raise InputError(
            f"{gt.name} and {pred.name} have the same values in column "
            f"{some(gt.columns[at] for at in np.flatnonzero(same))}. If it is no prediction, set "
            "id_column, or gt_column and pred_column (--id-column, --gt-column, --pred-column). "
            "If it is one, pass multioutput (--multioutput mean)."
        )


def _is_table(
    gt: Samples, pred: Samples, is_masked: bool, multioutput: str | None, pooled_r2: float
) -> bool:
    """Whether the values are samples by outputs, and not the pixels of an image."""
    values = gt.values.squeeze()
    if multioutput == "mean" and values.ndim > 2:
        raise InputError(
            f"{gt.name} has shape {gt.values.shape}, but multioutput is for samples by outputs. "
            "Reshape it to two axes."
        )
    if values.ndim != 2 or multioutput == "pooled":
        return False
    if multioutput or gt.columns or pred.columns or gt.lines is not None:
        return True
    if is_masked:
        return False
    rows, columns = values.shape
    if columns <= _NARROW or rows >= _TALL * columns:
        return True
    # Neighbouring rows of an image are alike, and independent samples are not.
    centred = values - values.mean(axis=0, dtype=np.float64)
    if np.vdot(centred[1:], centred[:-1]) < np.vdot(centred, centred) / 4:
        mean_r2 = _mean_r2(list(_per_output(gt, pred, [], []).values()))
        # By chance alone, the means of columns explain about one part in `rows`.
        if abs(mean_r2 - pooled_r2) > 0.01 + 4 * (1 - pooled_r2) / rows:
            raise InputError(
                f"{gt.name} may be one image, with an R2 of {pooled_r2:.4g}, or {rows:,} samples "
                f"of {columns:,} outputs, with {mean_r2:.4g}. Say which with multioutput "
                "(--multioutput pooled or --multioutput mean)."
            )
    return False


def _per_output(
    gt: Samples, pred: Samples, masks: list[Array], warnings: list[str]
) -> dict[str, dict[str, float]]:
    """The metrics of each column of a table."""
    tables = [side.values.squeeze() for side in (gt, pred)]
    count = tables[0].shape[1]
    names = gt.columns or pred.columns or list(map(str, range(count)))
    rows = {}
    for at, name in enumerate(distinct_names(names, range(count))):
        sides = (Samples(name, table[:, at]) for table in tables)
        blocks = _sum_blocks(next(sides), next(sides), [mask[at::count] for mask in masks], 1)
        rows[name] = _summary(blocks, [])
    if constant := [
        name for name, row in rows.items() if math.isnan(row["R2"]) and row["MSE"] >= 0
    ]:
        warnings.append(
            f"The true values of the output {some(constant)} are all the same, so its R2 is NaN. "
            "In the mean it counts as 1 if it is predicted exactly, and else as 0."
        )
    return rows


def _mean_r2(rows: list[dict[str, float]]) -> float:
    """The mean over the outputs that have values, with scikit-learn's rule for constant ones."""
    r2, mse = np.array([(row["R2"], row["MSE"]) for row in rows]).T
    if np.isnan(r2).all():
        return math.nan
    return float(np.where(np.isnan(r2), mse == 0, r2)[~np.isnan(mse)].mean())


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
    checksum = deflate.crc32(gt)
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
    return _ErrorSums(
        len(gt), zero_count, absolute, squared, relative.sum(), pivot, offset, spread, checksum
    )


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
    sizes, zeros, absolute, squared, relative, pivot, offset, spread, _ = np.array(blocks).T.copy()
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
