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
    )
    cells = sorted(map(MatrixCell, *(column.tolist() for column in columns)))
    return ShownMatrix(note, [chart.names[at] for at in shown], cells)


def short(amount: float) -> str:
    """A count in at most five characters."""
    if amount < 1e4:
        return f"{amount:.0f}"
    # Rounded first, since that may reach the next unit.
    amount = float(f"{amount:.3g}")
    power = min(len(str(int(amount))) - 1, 14) // 3
    return f"{amount / 1000**power:g}{' kMGT'[power]}"
