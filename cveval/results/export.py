"""A result as the text of a JSON or CSV file."""

import csv
import io
import json
import re
from collections.abc import Sequence

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import printable
from cveval.results.result import Result
from cveval.results.tables import Columns, class_rows, with_ends

# Control characters, but for a tab and a line feed.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
# A spreadsheet that is set to another delimiter starts a cell after a semicolon or a tab too.
_FORMULA = re.compile(r"""(?:^|[;\t\n])(?=[ "\xa0]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_QUOTED = re.compile(r'[",\n]')


def as_json(result: Result) -> str:
    """Strict JSON at full precision."""
    return json.dumps(result.to_dict(), allow_nan=False, indent=2) + "\n"


def as_csv(result: Result) -> str:
    """A first row for the summary, named "(all)", then a row for each class."""
    text = io.StringIO()
    overall, by_class = result.intervals[:2] if result.intervals else ({}, {})
    named = [("(all)", with_ends(result.summary, overall))]
    named += [(k, with_ends(row, by_class.get(k, {}))) for k, row in result.per_class.items()]
    # By place, since a class may be called "(all)" too.
    rows = class_rows({str(place): row for place, (_, row) in enumerate(named)})
    # An infinity stays a number, since text that begins with a minus would be quoted.
    rows = [[None if cell != cell else cell for cell in row] for row in rows]
    for row, (name, _) in zip(rows[1:], named, strict=True):
        row[0] = name
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def as_text(cell: object) -> object:
    """Keep a name from steering a terminal, or from running as a formula in a spreadsheet."""
    if not isinstance(cell, str):
        return cell
    return _FORMULA.sub(r"\g<0>'", _CONTROL.sub(lambda found: printable(found[0]), cell))


def columns_as_csv(columns: Columns) -> str:
    """Write numbers at full precision, and an empty cell where one is undefined."""
    header = ",".join(map(_as_cell, columns))
    rows = map(",".join, zip(*map(_as_cells, columns.values()), strict=True))
    return "\r\n".join([header, *rows, ""])


def _as_cells(column: Array | Sequence[object]) -> list[str]:
    """Spell each different value once: columns repeat few names, and a float is slow to spell."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        values, index = np.unique(column, return_inverse=True)
        texts = np.array(list(map(str, values.tolist())), object)
        texts[np.isnan(values)] = ""
        return texts[index].tolist()
    spelled = {value: _as_cell(value) for value in set(column)}
    return list(map(spelled.__getitem__, column))


def _as_cell(value: object) -> str:
    text = "" if value is None or value != value else str(as_text(value))
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
