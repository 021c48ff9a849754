"""Reads both sides of a regression, and tells whether they are a table or images."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import distinct_names
from cveval.base.aliases import Array, ArraySource
from cveval.errors import InputError, brief, some
from cveval.io.samples.arrays import Samples, paired
from cveval.io.samples.columns import Role
from cveval.io.samples.headings import GT_MARKS, PRED_MARKS, subject, words
from cveval.io.samples.read import read_pair, read_samples
from cveval.regression.sums import sums_of_rows

# No image is as narrow as this, or so many times as tall as it is wide.
_NARROW, _TALL = 16, 8
_CHANNELS = (3, 4)
_ROUNDING = 1e-9


class Layout(NamedTuple):
    """How the values fall into samples or images."""

    # Their number, and the values of each.
    shape: tuple[int, int]
    are_images: bool
    # The names of the columns, if R2 is the mean of theirs.
    outputs: list[str]


def read_sides(
    truth: ArraySource,
    predicted: ArraySource,
    mask: ArraySource | None,
    columns: tuple[str | None, str | None],
    id_column: str | None,
) -> tuple[Samples, Samples, Array | None, list[str]]:
    """Give both sides, a new flat array that is True where a value is valid, and any warnings."""
    gaps, given = mask is not None, (truth, predicted)
    first, second = (side.data if isinstance(side, np.ma.MaskedArray) else side for side in given)
    roles = Role("truth", "gt_column", gaps=gaps), Role("predicted", "pred_column", gaps=gaps)
    gt, pred = map(_numeric, read_pair((first, second), roles, columns, id_column))
    if gt.values.squeeze().shape != pred.values.squeeze().shape:
        pick = " Pick columns with gt_column and pred_column." if gt.columns or pred.columns else ""
        raise InputError(
            f"{gt.name} has shape {gt.values.shape}, but {pred.name} has {pred.values.shape}. "
            f"Give one prediction for each value of the ground truth.{pick}"
        )
    warnings = [*gt.warnings, *pred.warnings]
    hidden = (side.mask for side in given if isinstance(side, np.ma.MaskedArray))
    masks = [~flags.reshape(-1) for flags in hidden if flags.any()]
    if mask is not None:
        masks.append(_read_mask(mask, gt, id_column, warnings))
    valid = reduce(np.logical_and, masks) if masks else None
    return gt, _with_columns_of(gt, pred), valid, list(dict.fromkeys(warnings))


def layout_of(
    gt: Samples, pred: Samples, is_masked: bool, multioutput: str | None, is_batch: bool
) -> Layout:
    """Axes of length 1 are ignored, except the first of a batch, which may hold one sample."""
    if multioutput is None:
        _check_predicted(gt, pred)
    shape = [n for axis, n in enumerate(gt.values.shape) if n != 1 or (is_batch and not axis)]
    rows, length = shape[0] if shape else 1, math.prod(shape[1:])
    one_image = Layout((1, rows * length), True, [])
    if len(shape) < 2:
        return Layout((rows, 1), False, [])
    if len(shape) > 2:
        if multioutput == "mean":
            raise InputError(
                f"{gt.name} has shape {gt.values.shape}, but multioutput is for samples by "
                "outputs. Reshape it to two axes."
            )
        has_channels = len(shape) == 3 and shape[2] in _CHANNELS
        is_picture = has_channels and min(shape[:2]) >= 2 * _NARROW and rows < _TALL * shape[1]
        return one_image if is_picture else Layout((rows, length), True, [])
    is_table = bool(multioutput == "mean" or gt.columns or pred.columns) or gt.lines is not None
    is_pooled = multioutput == "pooled" or (is_masked and not is_table)
    if not is_table and length > _NARROW and (is_pooled or _is_image(gt, pred, is_batch)):
        return one_image
    names = gt.columns or pred.columns or list(map(str, range(length)))
    return Layout((rows, length), False, [] if is_pooled else distinct_names(names, range(length)))


def _is_image(gt: Samples, pred: Samples, is_batch: bool) -> bool:
    """Tell whether a wide array of two axes holds pixels, and not samples by outputs."""
    if is_batch:
        raise InputError(
            f"{gt.name} has shape {gt.values.shape}, and may be one image or samples by outputs. "
            "Say which with multioutput='pooled' or 'mean', or give images a first axis."
        )
    values = gt.values.squeeze()
    rows, columns = values.shape
    if not rows or rows >= _TALL * columns:
        return False
    if _has_unrelated_neighbours(values):
        sums = sums_of_rows(values.T, pred.values.squeeze().T, None)
        pooled_r2, mean_r2 = (sums.summary(of_outputs)["R2"] for of_outputs in (False, True))
        # By chance alone, the means of columns explain about one part in `rows`.
        if abs(mean_r2 - pooled_r2) > 0.01 + 4 * (1 - pooled_r2) / rows:
            raise InputError(
                f"{gt.name} may be one image, with an R2 of {pooled_r2:.4g}, or {rows:,} samples "
                f"of {columns:,} outputs, with {mean_r2:.4g}. Say which with multioutput "
                "(--multioutput pooled or --multioutput mean)."
            )
    return True


@np.errstate(all="ignore")
def _has_unrelated_neighbours(values: Array) -> bool:
    """An image goes on down and across. The outputs of a table do not, even if its samples do."""
    centred = np.subtract(values, values.mean(axis=0, dtype=np.float64), order="C")
    variation = np.vdot(centred, centred)
    if np.vdot(centred[1:], centred[:-1]) < variation / 4:
        return True
    # A trend that all outputs share says nothing about their order.
    centred -= centred.mean(axis=1, keepdims=True)
    flat = centred.ravel()
    return bool(flat[1:] @ flat[:-1] < flat @ flat / 4 - _ROUNDING * variation)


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
        index = {key: at for at, key in enumerate(given)}
        if len(index) == len(wanted) and index.keys() == set(wanted):
            return replace(pred, values=pred.values[:, [index[key] for key in wanted]])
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


def _read_mask(mask: ArraySource, gt: Samples, id_column: str | None, warnings: list[str]) -> Array:
    """Flat, and True where a value is valid."""
    side = _numeric(paired(gt, read_samples(mask, Role("mask", None), id_column)))
    warnings += side.warnings
    values, shape = side.values, gt.values.shape
    if (
        values.dtype.kind != "b"
        and (others := (values != 0) & (values != values.max(initial=1))).any()
    ):
        raise InputError(
            f"{side.name} is no mask: it holds {brief(np.unique(values[others]))} as well as "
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
