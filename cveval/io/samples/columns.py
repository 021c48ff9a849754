"""Which columns of a CSV file hold the ids, the truth and the predictions."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.io.csv_table import Table, as_float, column_key, is_number, read_table
from cveval.io.samples.arrays import Samples, array_samples, is_table

_IDS = (
    *("id", "image_id", "sample_id", "file_name", "image_name", "image", "img", "file"),
    *("path", "image_path", "file_path", "sample", "uid"),
)
_ENDS_IN_ID = re.compile(r"[\W_](?i:id)$|[a-z](Id|ID)$")
_CLASS_IDS = ("class_id", "label_id", "category_id")
_TRUTH = ("y_true", "true_label", "true_class", "ground_truth", "gt", "truth", "true", "actual")
# Either file may call its values by one of these.
_NEUTRAL = ("label", "labels", "target", "class", "category", "class_name", *_CLASS_IDS, "y")
_PREDICTED = (
    *("y_pred", "prediction", "predictions", "predicted", "pred", "predicted_label"),
    *("predicted_class", "pred_label", "pred_class"),
)
_SCORE = ("score", "probability", "prob", "proba", "y_score", "y_prob", "logit", "confidence")
_ROW_NUMBERS = ("", "index", "unnamed0")
_MISSING = re.compile(r"|nan|NaN|NA|N/A|n/a|NULL|null|<NA>|#N/A|#[A-Z/0]+[!?]")


@dataclass(frozen=True)
class Role:
    """What a file is read for."""

    # What messages call an array in this role, and the option that picks its column.
    name: str
    option: str | None
    # Whether the values are classes and their scores, and not quantities.
    classes: bool = False
    # Whether a cell may be empty or NaN.
    gaps: bool = False


def read_samples(
    source: Any, role: Role, column: str | None = None, id_column: str | None = None
) -> Samples:
    """One side, from an array, a tensor, a `.npy` file or CSV."""
    if not is_table(source):
        if column is not None:
            raise InputError(f"{role.option} picks a column of CSV, which {role.name} is not.")
        return array_samples(source, role.name)
    chosen = [name for name in (column, id_column) if name is not None]
    known = [*_IDS, *_TRUTH, *_NEUTRAL, *_PREDICTED, *_SCORE, *chosen]
    # "true" is a label more often than it is a header.
    table = read_table(source, known=[name for name in known if name != "true"])
    if not table.header and len(table) and table.row(0) == ["", "0"]:
        # The header that pandas gives to one unnamed column.
        table = replace(table, header=["", "0"], lines=table.lines[1:], records=table.records[1:])
    if id_column is None:
        ids, warnings = _id_columns(table, column)
    else:
        ids, warnings = [_named(table, id_column, "id_column")], []
    keys = [column_key(name) for name in table.header or ()]
    counters = [at for at, key in enumerate(keys[:1]) if key in _ROW_NUMBERS and table.width > 1]
    free = [at for at in range(table.width) if at not in ids and at not in counters]
    if column is None:
        columns = _without_text(table, _value_columns(table, free, role, warnings), role, warnings)
    else:
        columns = [_named(table, column, role.option)]
    if role.classes and len(columns) == 1:
        values = _labels_or_scores(table, columns[0], warnings)
    else:
        values = _numbers(table, columns, role.gaps)
    return Samples(
        table.name,
        values,
        [table.header[at] for at in columns] if table.header and len(columns) > 1 else None,
        table.lines,
        {keys[at] if keys else "": table.texts(at) for at in ids},
        table.texts(0) if counters else None,
        tuple(warnings),
    )


def _named(table: Table, name: str, option: str | None) -> int:
    column = table.find(name)
    if column is None:
        has = f"Its columns are {some(table.header, 10)}" if table.header else "It has no header"
        raise InputError(f"{table.name}: no column is named {name!r}. {has}. Check {option}.")
    return column


def _id_columns(table: Table, value_column: str | None) -> tuple[list[int], list[str]]:
    """The columns that name the samples, the likeliest first, and any doubt about them."""
    header = table.header or []
    values = {table.find(name) for name in (*_TRUTH, *_NEUTRAL, *_PREDICTED, *_SCORE)}
    if value_column is not None:
        values.add(table.find(value_column))
    named = [table.find(name) for name in _IDS]
    named += [at for at, name in enumerate(header) if _ENDS_IN_ID.search(name)]
    ids = [at for at in dict.fromkeys(named) if at is not None and at not in values]
    ids = [at for at in ids if not _has_fractions(table, at)]
    if ids or table.width == 1 or 0 in values:
        return ids, []
    cells = table.texts(0)
    if not any(map(is_number, cells)) and (not header or len(set(cells)) == len(cells)):
        return [0], []
    if not header and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells) > 2:
        return [0], [
            f"{table.name} has no header, and its first column of distinct whole numbers is "
            "taken for ids. Add a header that says what the columns are."
        ]
    return [], []


def _value_columns(table: Table, free: list[int], role: Role, warnings: list[str]) -> list[int]:
    def among(*names: str) -> list[int]:
        return [at for at in map(table.find, names) if at is not None and at in free]

    if not free:
        raise InputError(f"{table.name}: it has ids, but no column of values. Add one.")
    if len(free) == 1 or not table.header:
        return free
    truth, predicted, neutral = among(*_TRUTH), among(*_PREDICTED), among(*_NEUTRAL)
    if not role.classes and among("x"):
        # Beside x, y is a coordinate.
        neutral = [at for at in neutral if at != table.find("y")]
    if role.option != "pred_column":
        return (truth + neutral)[:1] or [at for at in free if at not in predicted] or free
    if role.classes:
        # A class may be called "y" or "True" too.
        truth, neutral = (
            [at for at in group if not _has_fractions(table, at)] for group in (truth, neutral)
        )
    rest = [at for at in free if at not in truth + predicted + neutral]
    if role.classes:
        numeric = [at for at in rest if len(table) == 0 or is_number(table.row(0)[at])]
        scores = [at for at in rest if at not in among(*_SCORE)]
        if len(numeric) > 1 and len(scores) > 1:
            return scores
        if rest and not predicted and not (neutral and among("confidence")):
            if neutral and not truth:
                warnings.append(_choice(table, (among(*_SCORE) or rest)[0], neutral))
            return among(*_SCORE)[:1] or rest
        if numeric:
            warnings.append(_choice(table, (predicted + neutral)[0], numeric))
            return (predicted + neutral)[:1]
    if neutral and not predicted and len(neutral + rest) > 1:
        raise InputError(
            f"{table.name}: any of {some(table.header[at] for at in neutral + rest)} may hold "
            "the predictions. Name the column with pred_column (--pred-column)."
        )
    return (predicted + neutral)[:1] or rest or free


def _has_fractions(table: Table, column: int) -> bool:
    return any(as_float(cell) % 1 > 0 for cell in table.texts(column))


def _choice(table: Table, taken: int, others: list[int]) -> str:
    header = table.header or []
    return (
        f"{table.name}: the column {brief(header[taken])} is scored, and not "
        f"{some(header[at] for at in others)}. Choose with pred_column (--pred-column)."
    )


def _without_text(table: Table, columns: list[int], role: Role, warnings: list[str]) -> list[int]:
    """Several columns are numbers. One of remarks is left out, unless it may be the labels."""
    if len(columns) < 2 or not table.header or not len(table):
        return columns
    first = table.row(0)
    texts = [
        at
        for at in columns
        if math.isnan(as_float(first[at]))
        and all(math.isnan(as_float(cell)) for cell in table.texts(at))
        and not all(map(_MISSING.fullmatch, table.texts(at)))
    ]
    if not texts:
        return columns
    names = some(table.header[at] for at in texts)
    if len(columns) - len(texts) < 1 + role.classes:
        raise InputError(
            f"{table.name}: any of {some(table.header[at] for at in columns)} may hold the "
            "values. Name the column with gt_column or pred_column (--gt-column, --pred-column)."
        )
    warnings.append(
        f"{table.name}: column {names} holds text, and is left out. If it identifies the samples, "
        "pass it as id_column (--id-column)."
    )
    return [at for at in columns if at not in texts]


def _numbers(table: Table, columns: list[int], gaps: bool) -> Array:
    if gaps:
        cell = re.escape(table.separator)
        gap = re.compile(rf"(?<![^{cell}]) *(?:[-+]?inf|nan|NaN|NA|N/A|null) *(?![^{cell}])")
        table = replace(table, records=[gap.sub("", record) for record in table.records])
    return table.numbers(columns, blank=math.nan if gaps else None)


def _labels_or_scores(table: Table, column: int, warnings: list[str]) -> Array:
    """Integers for whole numbers and for true and false, floats for scores, or else names."""
    cells = table.texts(column)
    distinct = set(cells)
    if missing := {cell for cell in distinct if _MISSING.fullmatch(cell)}:
        row = next(row for row, cell in enumerate(cells) if cell in missing)
        raise InputError(
            f"{table.place(row, column)}: the value is missing ({brief(cells[row])}). "
            "Fill it in, or remove this sample from both files."
        )
    if all(re.fullmatch(r"-?[0-9]{1,18}", cell) for cell in distinct):
        return np.array([int(cell) for cell in cells], np.int64)
    if {cell.lower() for cell in distinct} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in cells])
    # A stray word among numbers is a damaged cell, and must not turn the numbers into names.
    if sum(math.isnan(as_float(cell)) for cell in cells) <= len(cells) // 10:
        return table.numbers([column])[:, 0]
    if not table.header and cells.count(cells[0]) == 1 and 2 * len(distinct) <= len(cells):
        warnings.append(
            f"{table.place(0)}: {brief(cells[0])} is read as a class, but occurs only here. "
            "If it is a header, rename it to label."
        )
    return np.array(cells)
