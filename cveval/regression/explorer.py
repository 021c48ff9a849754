"""The values of a regression in the report, with the largest errors first."""

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.explorer import Coded, Column, Items
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark

_DIRECTIONS = {"too low": Mark("", MISSED), "exact": Mark("", RIGHT), "too high": Mark("", WRONG)}


def value_items(gt: Array, pred: Array, outputs: list[str]) -> Items:
    """List arrays of shape (samples, outputs), which are NaN where a value is masked out."""
    is_single = gt.shape[1] == 1
    # A table of the units themselves has a row for each.
    sample, output = np.nonzero(~np.isnan(gt) | is_single)
    gt, pred = gt[sample, output], pred[sample, output]
    with np.errstate(over="ignore"):
        error = pred - gt
    direction = np.nan_to_num(np.sign(error) + 1, nan=-1).astype(np.int64)
    columns: dict[str, Column] = {
        **({} if is_single else {"output": Coded(outputs, output)}),
        "true": gt,
        "predicted": pred,
        "error": error,
        "direction": Coded(list(_DIRECTIONS), direction),
        "absolute error": np.abs(error),
    }
    return Items(
        "sample" if is_single else "value",
        sample,
        columns,
        sort="-absolute error",
        bars=("direction",),
        marks=_DIRECTIONS,
        hidden=("direction", "absolute error") if is_single else ("direction",),
        either={} if is_single else {"class": ("output",)},
    )
