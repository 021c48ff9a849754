"""Rows and columns of metrics, and their form as text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import printable

_WIDEST_MATRIX = 12
# Equally long columns by name: arrays of numbers, and lists of text.
Columns: TypeAlias = dict[str, Array | Sequence[object]]


class Table(NamedTuple):
    """A caption, and rows of which the first is the header."""

    caption: str
    rows: Sequence[Sequence[object]]

    def as_text(self) -> str:
        return "\n".join(filter(None, [printable(self.caption), format_table(self.rows)]))


def plain(value: Any, spell_infinity: bool = False) -> Any:
    """Turn arrays, tuples and NumPy scalars into what strict JSON can hold.

    NaN becomes None. So does an infinity, unless it is spelled as "inf" or "-inf".
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(member, spell_infinity) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member, spell_infinity) for member in value]
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return str(value) if spell_infinity and math.isinf(value) else None


def with_ends(
    row: Mapping[str, float], ends: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """A row in which each metric that has an interval is followed by its two ends."""
    widened = {}
    for metric, value in row.items():
        widened[metric] = value
        if metric in ends:
            widened[f"{metric}_low"], widened[f"{metric}_high"] = ends[metric]
    return widened


def class_rows(per_class: Mapping[str, Mapping[str, float]]) -> list[list[Any]]:
    """A header, then one row for each class."""
    metrics = list(dict.fromkeys(metric for row in per_class.values() for metric in row))
    rows = ([name, *(row.get(key, math.nan) for key in metrics)] for name, row in per_class.items())
    return [["class", *metrics], *rows]


def as_columns(key: str, rows: Mapping[str, Mapping[str, float]]) -> Columns:
    """Named rows as columns, with the names first, under `key`."""
    metrics = dict.fromkeys(metric for row in rows.values() for metric in row)
    columns: Columns = {key: list(rows)}
    return columns | {m: np.array([row.get(m, math.nan) for row in rows.values()]) for m in metrics}


def confusion_rows(
    names: Sequence[str], cells: Array, unit: str, background: int = -1
) -> list[list[object]]:
    """A small confusion matrix, or a large one's worst cells, from (true, predicted, count).

    The cells of the `background` are listed apart, since they would crowd out all others.
    """
    if len(names) > _WIDEST_MATRIX:
        errors = sorted((c for c in cells.tolist() if c[0] != c[1]), key=lambda cell: -cell[2])
        worst = [cell for cell in errors if background not in cell[:2]][:5]
        worst += [cell for cell in errors if background in cell[:2]][:5]
        rows = [[names[g], names[p], count] for g, p, count in worst]
        return [["most confused", "predicted as", unit], *rows]
    matrix = np.zeros((len(names),) * 2, np.int64)
    matrix[cells[:, 0], cells[:, 1]] = cells[:, 2]
    rows = [[name, *row] for name, row in zip(names, matrix.tolist(), strict=True)]
    return [["true \\ predicted", *names], *rows]


def format_value(value: object) -> str:
    """A table cell: four decimals, and a dash where undefined."""
    if not isinstance(value, float | np.floating):
        return printable(str(value))
    size = abs(float(value))
    if math.isnan(size):
        return "-"
    # Adding 0 takes the sign from a negative zero.
    return f"{value + 0:.4f}" if size == 0 or 1e-4 <= size < 1e9 else f"{value:.3e}"


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Align rows of equal length: the first column to the left, the others to the right."""
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def rows_by_name(names: Sequence[str], columns: Mapping[str, Array]) -> dict[str, dict[str, float]]:
    """Give each name its entry of every column."""
    lists = [column.tolist() for column in columns.values()]
    return {
        name: {key: values[at] for key, values in zip(columns, lists, strict=True)}
        for at, name in enumerate(names)
    }


def of_one_type(column: Sequence[object]) -> list[object]:
    """Copy a column. Numbers among text, or too large for 64 bits, become text, as Arrow needs."""
    kinds = set(map(type, column)) - {type(None)}
    is_mixed = str in kinds and len(kinds) > 1
    if is_mixed or (kinds == {int} and max(abs(n) for n in column if type(n) is int) >= 2**63):
        return [None if value is None else str(value) for value in column]
    return list(column)
