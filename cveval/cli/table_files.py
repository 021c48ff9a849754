"""A result's table as the text of a CSV file."""

import csv
import io

import numpy as np

from cveval.cli.export import as_text
from cveval.result import Columns, plain


def columns_as_csv(columns: Columns) -> str:
    """Numbers at full precision, and an empty cell where one is undefined."""
    cells = []
    for column in columns.values():
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            cells.append(np.where(np.isnan(column), None, column).tolist())  # type: ignore[call-overload]
        else:
            cells.append(list(map(as_text, plain(column))))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text, columns))
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()
