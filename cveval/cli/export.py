"""A result as the text of a JSON or CSV file."""

import csv
import io
import json
from typing import Any

from cveval.result import Result, class_rows, plain, with_ends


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
    rows = plain(class_rows({str(place): row for place, (_, row) in enumerate(named)}))
    for row, (name, _) in zip(rows[1:], named, strict=True):
        row[0] = name
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a class name as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" + cell if risky else cell
