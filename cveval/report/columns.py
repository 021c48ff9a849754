"""Columns as the page holds them: the texts that occur, and an index into those for each row."""

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import printable
from cveval.drawing.explorer import Coded, Column, Items
from cveval.results.tables import format_value


def is_text(column: Column) -> bool:
    """Tell whether a column can be filtered by."""
    return not isinstance(column, np.ndarray) or column.dtype.kind in "OU"


def filters_of(items: Items) -> dict[str, set[str]]:
    """Give all that a table can be filtered by, each with the texts that it accepts."""
    texts = {
        name: set(column.names if isinstance(column, Coded) else map(str, column))
        for name, column in items.columns.items()
        if is_text(column)
    }
    either = items.either.items()
    return texts | {name: set().union(*(texts[one] for one in names)) for name, names in either}


def coded(column: Column) -> Coded:
    """Give a column as text. Numbers are in rising order, and NaN is blank."""
    if isinstance(column, Coded):
        return Coded([printable(name) for name in column.names], column.codes.astype(np.int64))
    if is_text(column):
        texts = ["" if value is None else str(value) for value in column]
        names = sorted(set(texts) - {""}, key=lambda text: (text.isdigit() and len(text), text))
        index = {name: at for at, name in enumerate(names)}
        return coded(Coded(names, np.array([index.get(text, -1) for text in texts])))
    numbers: Array = np.asarray(column)
    is_set = numbers == numbers
    values, codes = np.unique(numbers[is_set], return_inverse=True)
    filled = np.full(len(numbers), -1)
    filled[is_set] = codes
    return Coded([format_value(value) for value in values.tolist()], filled)
