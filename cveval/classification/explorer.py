"""The samples of a classifier in the report, with the most confident mistakes first."""

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.confusions import confusion_column
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link
from cveval.drawing.pictures import RIGHT, WRONG, Mark

_OUTCOMES = {"wrong": Mark("", WRONG), "right": Mark("", RIGHT)}
_COUNTS = {
    "gt_count": Link(named_in="true"),
    "TP": Link({"outcome": "right"}),
    "FP": Link({"outcome": "wrong"}, named_in="predicted"),
    "FN": Link({"outcome": "wrong"}, named_in="true"),
}


def with_samples(
    explorer: Explorer, classes: list[str], gt: Array, pred: Array, confidence: Array | None
) -> Explorer:
    """List each sample with both of its classes. Hard labels have no confidence."""
    is_wrong = gt != pred
    columns: dict[str, Column] = {
        "true": Coded(classes, gt),
        "predicted": Coded(classes, pred),
        **({} if confidence is None else {"confidence": confidence}),
        "outcome": Coded(list(_OUTCOMES), ~is_wrong),
        "confusion": confusion_column(classes, gt, pred, is_wrong),
    }
    items = Items(
        explorer.unit,
        np.arange(len(gt)),
        columns,
        sort="" if confidence is None else "-confidence",
        errors=is_wrong,
        bars=("outcome", "confusion"),
        marks=_OUTCOMES,
        hidden=("confusion",),
        either={"class": ("true", "predicted")},
    )
    # After the mistakes come the samples that were nearly one.
    sureness = np.zeros(len(gt)) if confidence is None else confidence
    order = np.lexsort((np.where(is_wrong, -sureness, sureness), ~is_wrong))
    known = {key: one for key, one in explorer.columns.items() if not np.isnan(one).all()}
    return explorer._replace(columns=known, order=order, items=[items], counts=_COUNTS)
