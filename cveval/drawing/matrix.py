"""The part of a confusion matrix that is shown, for the page and for the figure."""

from typing import NamedTuple

import numpy as np

from cveval.drawing.charts import ConfusionChart

_MOST_CLASSES = 100


class MatrixCell(NamedTuple):
    row: int
    column: int
    amount: int
    # Of its whole row.
    share: float
    # Its row in the cells of the chart.
    place: int


class ShownMatrix(NamedTuple):
    note: str
    names: list[str]
    cells: list[MatrixCell]


def shown_matrix(chart: ConfusionChart) -> ShownMatrix | None:
    """Of the classes that occur, or of as many as fit with the most errors."""
    if not len(chart.cells):
        return None
    gt, pred, amount = chart.cells.T
    share = amount / np.bincount(gt, amount)[gt]
    shown, note = np.union1d(gt, pred), chart.note + " A shade is a share of its row."
    if len(shown) > _MOST_CLASSES:
        wrong = np.bincount(np.r_[gt, pred], np.tile(amount * (gt != pred), 2))
        note += f" Of {len(shown):,} classes, the {_MOST_CLASSES} with the most errors."
        shown = np.sort(shown[np.argsort(-wrong[shown], kind="stable")[:_MOST_CLASSES]])
    inside = np.flatnonzero(np.isin(gt, shown) & np.isin(pred, shown))
    columns = (
        *np.searchsorted(shown, [gt[inside], pred[inside]]),
        amount[inside],
        share[inside],
        inside,
    )
    cells = sorted(map(MatrixCell, *(column.tolist() for column in columns)))
    return ShownMatrix(note, [chart.names[at] for at in shown], cells)


def short(amount: float) -> str:
    """A count in at most five characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if amount >= size:
            return f"{amount / (1e3 if suffix == 'k' else size):.3g}{suffix}"
    return f"{amount:.0f}"
