"""Reads the two sides of a classification or a regression, and pairs their rows."""

import math
import os
import re
from dataclasses import replace

import numpy as np

from cveval.annotations.names import composed
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.io.column_names import CLASS_SCORE, GT, NEUTRAL, PRED, ROW_NUMBERS, SAMPLE, column_key
from cveval.io.csv_table import as_float, is_missing, read_table
from cveval.io.paths import is_same_file
from cveval.io.samples.arrays import (
    Samples,
    array_samples,
    is_table,
    paired,
    text_samples,
    with_class_names,
)
from cveval.io.samples.columns import ColumnChoice, Role
from cveval.io.table import Table
from cveval.io.table_files import arrow_table, is_arrow, is_dataset

# Room for probabilities that were rounded to half precision, or to a few decimals.
SUM_TOLERANCE = 0.02
_TOTAL = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)
_VALUES = re.compile("prob|score|logit|conf|pred|label|target|true|truth|output|^y$|^gt")
_WHOLE = re.compile(r"-?[0-9]{1,18}")


def read_pair(
    sources: tuple[object, object],
    roles: tuple[Role, Role],
    columns: tuple[str | None, str | None],
    id_column: str | None,
) -> tuple[Samples, Samples]:
    """The ground truth, and the predictions in the same order."""
    sides = [_open(*side, id_column) for side in zip(sources, roles, columns, strict=True)]
    warnings = _drop_series_headers(sides)
    choices = [
        ColumnChoice(side, role, column, id_column) if isinstance(side, Table) else side
        for side, role, column in zip(sides, roles, columns, strict=True)
    ]
    _check_two_sides(*choices)
    _check_one_reading(*choices)
    gt, pred = (_samples(side) if isinstance(side, ColumnChoice) else side for side in choices)
    table = sides[0] if isinstance(sides[0], Table) else None
    return replace(gt, warnings=gt.warnings + warnings, table=table), paired(gt, pred)


def read_samples(source: object, role: Role, id_column: str | None) -> Samples:
    """One more column, from an array, a tensor, a `.npy` file or CSV."""
    side = _open(source, role, None, id_column)
    if isinstance(side, Samples):
        return side
    return _samples(ColumnChoice(side, role, None, id_column))


def _open(source: object, role: Role, column: str | None, id_column: str | None) -> Table | Samples:
    if is_dataset(source) or (isinstance(source, str | os.PathLike) and is_arrow(source)):
        return _of_arrow(source, role, column)
    if not (isinstance(source, str | os.PathLike) and is_table(os.fspath(source))):
        if column is not None:
            raise InputError(f"{role.option} picks a column of a table, which {role.name} is not.")
        return array_samples(source, role.name)
    known = [*SAMPLE, *GT, *NEUTRAL, *PRED, *CLASS_SCORE]
    known += ["gt_label", "gt_class", *(name for name in (column, id_column) if name is not None)]
    # "true" is a label more often than it is a header.
    table = read_table(source, known=[name for name in known if name != "true"])
    if not table.header and len(table) and table.row(0) == ["", "0"]:
        # The header that pandas gives to one unnamed column.
        table = replace(table.take(range(1, len(table))), header=["", "0"])
    return table


def _of_arrow(source: object, role: Role, column: str | None) -> Table:
    """A list of numbers in each row, such as the scores of all classes, becomes columns."""
    table = arrow_table(source, role.name).without_structs()
    if not len(table):
        raise InputError(f"{table.name}: it has no rows. Check that it is the right file.")
    lists = [at for at in range(table.width) if table.depth(at)]
    if column is not None:
        wanted = [at for at in lists if at == table.find(column)]
    else:
        wanted = [at for at in lists if _VALUES.search(column_key(table.header[at]))]
    # Others, such as embeddings, are not what is scored, unless nothing else could be.
    others = [one for at, one in enumerate(table.header) if at not in lists]
    if not wanted and {*map(column_key, others)} <= {*SAMPLE, *ROW_NUMBERS}:
        wanted = lists if len(lists) == 1 else []
    for at in reversed(lists):
        named = list(zip(table.header, table.columns, strict=True))
        table = (
            table.spread(at) if at in wanted else table.with_columns(named[:at] + named[at + 1 :])
        )
    return table


def _drop_series_headers(sides: list[Table | Samples]) -> tuple[str, ...]:
    """pandas writes 0 above a series with no name, and never writes a float or a name so."""
    tables = {
        at: side
        for at, side in enumerate(sides)
        if isinstance(side, Table) and not side.header and side.records[:1] == ["0"]
    }
    likely = [
        t for t in tables.values() if len(t) > 1 and not any(map(_WHOLE.fullmatch, t.records[1:]))
    ]
    rows = [
        len(side) if isinstance(side, Table) else len(np.atleast_1d(side.values)) for side in sides
    ]
    if len(tables) == 2 and likely and rows[0] == rows[1]:
        dropped = tables
    else:
        dropped = {
            at: t for at, t in tables.items() if t in likely and rows[at] == rows[1 - at] + 1
        }
    for at, table in dropped.items():
        sides[at] = table.take(range(1, len(table)))
    if len(dropped) < 2:
        return ()
    return (
        f"The 0 on the first line of {sides[0].name} and of {sides[1].name} is taken for the "
        "header that pandas writes. If it is a sample, add a line 'value' above it.",
    )


def _check_two_sides(gt: ColumnChoice | Samples, pred: ColumnChoice | Samples) -> None:
    """One file may serve as both sides, but a column must not be compared with itself."""
    if not (isinstance(gt, ColumnChoice) and isinstance(pred, ColumnChoice)):
        return
    is_same = is_same_file(gt.table.name, pred.table.name)
    has_two_sides = len(gt.free) > 1 or gt.gt or gt.pred
    if is_same and has_two_sides and (shared := sorted({*gt.values} & {*pred.values})):
        raise InputError(
            f"{gt.table.name} is both sides, and its column "
            f"{some(gt.header[at] if gt.header else at + 1 for at in shared)} would be compared "
            "with itself. Name the two with gt_column and pred_column (--gt-column, --pred-column)."
        )


def _check_one_reading(gt: ColumnChoice | Samples, pred: ColumnChoice | Samples) -> None:
    """Beside a label, a score is a class's if that label is the ground truth, and else its own."""
    if not isinstance(pred, ColumnChoice) or pred.label is None:
        return
    is_same = isinstance(gt, ColumnChoice) and gt.table.records == pred.table.records
    if not is_same:
        raise InputError(
            f"{pred.table.name}: {brief(pred.header[pred.values[0]])} may be the score of a class, "
            f"or the confidence in {brief(pred.header[pred.label])}. Name the column of the "
            "predictions with pred_column (--pred-column)."
        )


def _samples(choice: ColumnChoice) -> Samples:
    table, columns, header = choice.table, choice.values, choice.header
    if choice.role.classes and len(columns) == 1:
        side = _labels_or_scores(table, columns[0])
        side = replace(side, synonyms=_synonyms(side, table, choice.beside(columns[0])))
        if side.synonyms is None and header:
            side = with_class_names(side, getattr(table, "class_names", {}).get(header[columns[0]]))
    else:
        side = Samples(
            table.name, table.numbers(columns, blank=math.nan if choice.role.gaps else None)
        )
        if choice.role.classes and header:
            side, columns = _class_scores(side, choice)
    if choice.ids and len(table) > 1 and _TOTAL.fullmatch(last := table.row(-1)[choice.ids[0]]):
        raise InputError(
            f"{table.place(-1)}: the row {last!r} seems to sum up the others. Remove it; or, if it "
            "is a sample, rename it."
        )
    titles = [composed(header[at]) for at in columns] if header else []
    return replace(
        side,
        columns=titles if len(titles) > 1 else None,
        heading=titles[0] if len(titles) == 1 else None,
        lines=table.lines,
        unit=table.unit,
        ids={column_key(header[at]) if header else "": table.texts(at) for at in choice.ids},
        row_numbers=table.texts(0) if choice.has_row_numbers else None,
        warnings=tuple(choice.warnings),
    )


def _class_scores(side: Samples, choice: ColumnChoice) -> tuple[Samples, list[int]]:
    """Keep the columns with which each row makes sense as the scores of classes."""
    values, columns = side.values, np.array(choice.values)
    has_fractions = (values % 1).any(axis=0)
    if not has_fractions.any() or _are_probabilities(values):
        return side, choice.values
    # A class that is ruled out has one score throughout, which may be whole.
    kept = np.flatnonzero(has_fractions | (values == values[0]).all(axis=0))
    if len(kept) < 2:
        return side, choice.values
    kept = kept[_probability_run(values[:, kept])]
    if len(kept) < len(columns):
        others = np.delete(columns, kept)
        choice.warnings.append(
            f"{side.name}: column {some(choice.header[at] for at in others)} does not fit the "
            "scores of the classes, and is left out. If it identifies the samples, pass it as "
            "id_column (--id-column)."
        )
    return replace(side, values=values[:, kept]), columns[kept].tolist()


def _are_probabilities(values: Array) -> bool:
    return bool((values >= 0).all() and (np.abs(values.sum(axis=1) - 1) <= SUM_TOLERANCE).all())


def _probability_run(values: Array) -> slice:
    """The first run of columns that sums to 1 in every row, or else all columns."""
    is_share = ((values >= 0) & (values <= 1)).all(axis=0)
    sums = np.append(0, np.where(is_share, values.mean(axis=0), 2).cumsum())
    for start, stop in enumerate(sums.searchsorted(sums + 1 + SUM_TOLERANCE) - 1):
        is_near = stop > start + 1 and sums[stop] - sums[start] >= 1 - SUM_TOLERANCE
        if is_near and _are_probabilities(values[:, start:stop]):
            return slice(start, stop)
    return slice(None)


def _labels_or_scores(table: Table, column: int) -> Samples:
    """Integers for whole numbers and for true and false, floats for scores, or else names."""
    if (values := table.stored(column)) is not None:
        return Samples(
            table.name, values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
        )
    cells = table.texts(column)
    distinct = set(cells)
    if missing := set(filter(is_missing, distinct)):
        row = next(row for row, cell in enumerate(cells) if cell in missing)
        raise InputError(
            f"{table.place(row, column)}: the value is missing ({brief(cells[row])}). "
            "Fill it in, or remove this sample from both files."
        )
    if all(map(_WHOLE.fullmatch, distinct)):
        return Samples(table.name, np.array([int(cell) for cell in cells], np.int64))
    if {cell.lower() for cell in distinct} <= {"true", "false"}:
        return Samples(table.name, np.array([cell.lower() == "true" for cell in cells]))
    # A stray word among numbers is a damaged cell, and must not turn the numbers into names.
    if sum(math.isnan(as_float(cell)) for cell in cells) <= len(cells) // 10:
        return Samples(table.name, table.numbers([column])[:, 0])
    if not table.header and cells.count(cells[0]) == 1 and 2 * len(distinct) <= len(cells):
        raise InputError(
            f"{table.place(0)}: {brief(cells[0])} occurs only here, so it may be a header or a "
            "class. Make the first line the header 'label'."
        )
    return text_samples(table.name, cells)


def _synonyms(side: Samples, table: Table, others: list[int]) -> Samples | None:
    """A column with a name for each of the side's numbers, or a number for each of its names."""
    for column in others if side.values.dtype.kind == "i" else ():
        try:
            other = _labels_or_scores(table, column)
        except InputError:
            continue  # Gaps in a column that is not scored do no harm.
        if other.values.dtype.kind == "i" and (other.names is None) != (side.names is None):
            pairs = np.unique(np.column_stack([side.values, other.values]), axis=0)
            if len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])):
                return other
    return None
