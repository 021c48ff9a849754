"""CSV as people and spreadsheets save it."""

import csv
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, islice

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.errors import InputError, brief
from cveval.io.column_names import column_key
from cveval.io.table import UNIT as _UNIT
from cveval.io.table import Table
from cveval.io.text import read_text

# Rows that decide the delimiter, the width and the header.
_SAMPLE = 60
_SEP_LINE = re.compile(r'\s*"?sep=([,;:|\t ])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_MISSING = re.compile(r"|nan|NaN|NA|N/A|n/a|NULL|null|<NA>|#N/A|#[A-Z/0]+[!?]")
_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
DOUBTFUL = (
    "has a point or a comma that may mark decimals or thousands. Write every number with a "
    "decimal point and no thousands separator."
)


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says so as pandas, R and spreadsheets do."""
    return _MISSING.fullmatch(cell) is not None


def doubtful_number(cells: Sequence[str]) -> int | None:
    """The index of a number such as 1.700 beside decimal commas, or 1,700 beside decimal points."""
    for mark, other in (".,", ",."):
        if _has_decimals(cells, other) and (at := _grouped_by(cells, mark)) is not None:
            return at
    return None


def _has_decimals(cells: Iterable[str], mark: str) -> bool:
    return any(mark in cell and is_number(cell) for cell in cells)


def _grouped_by(cells: Iterable[str], mark: str) -> int | None:
    """The index of the first number with this mark, if in all of them it may mark thousands."""
    first = None
    for at, cell in enumerate(cells):
        if mark in cell and _MAYBE_THOUSANDS.fullmatch(cell):
            first = at if first is None else first
        elif mark in cell and is_number(cell):
            return None
    return first


def _is_gap(cell: str) -> bool:
    return is_missing(cell) or cell.lstrip("+-") == "inf"


@dataclass(frozen=True, eq=False)
class CsvTable(Table):
    """The data rows of a file, all equally wide. They are split only when cells are asked for."""

    name: str
    # The names of the columns as written, if the file has them.
    header: list[str] | None
    width: int
    # The line of the file on which each row starts.
    lines: list[int]
    # Each row as one text, with `_UNIT` between its cells: a million cells as strings of their
    # own would take ten times the memory.
    records: list[str]
    # The delimiter of the file itself.
    delimiter: str

    def __len__(self) -> int:
        return len(self.records)

    def row(self, row: int) -> list[str]:
        """The cells of one row, stripped."""
        return cells_of(self.records[row])

    def cells(self, column: int) -> Iterator[str]:
        return (row.split(_UNIT, column + 1)[column].strip() for row in self.records)

    def take(self, rows: Sequence[int] | Array) -> "CsvTable":
        """The table with only these rows."""
        lines, records = [self.lines[at] for at in rows], [self.records[at] for at in rows]
        return replace(self, lines=lines, records=records)

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or a cell is, for a message."""
        line = f"{self.name}, line {self.lines[row]}"
        if column is None:
            return line
        named = self.header and self.header[column]
        return f"{line}, column {brief(named) if named else column + 1}"

    def numbers(self, columns: Iterable[int], *, blank: float | None = None) -> Array:
        """These columns as (rows, columns) float64, each rounded as `float()` rounds it.

        A cell that is not a finite number is an error. So is an empty one, unless `blank` gives
        its value. If that is NaN, cells such as NA and inf are allowed too.
        """
        columns = list(columns)
        if not self.records or not columns:
            return np.empty((len(self), len(columns)))
        self._check_marks(columns)
        has_gaps = blank is not None and math.isnan(blank)
        try:
            values = np.loadtxt(
                self.records, delimiter=_UNIT, usecols=columns, comments=None, ndmin=2
            )
            if len(values) == len(self) and (has_gaps or np.isfinite(values).all()):
                return np.ascontiguousarray(values)
        except ValueError:
            pass
        return self._numbers_by_cell(columns, blank)

    def _cells_with(self, mark: str) -> Iterator[str]:
        """The cells of the rows that have this character."""
        return (cell for record in self.records if mark in record for cell in cells_of(record))

    @cached_property
    def _decimal_marks(self) -> list[str]:
        """The marks that numbers have anywhere in the table, also in columns that are not used."""
        return [mark for mark in ".," if _has_decimals(self._cells_with(mark), mark)]

    def _check_marks(self, columns: list[int]) -> None:
        """Refuse a point or a comma that may mark thousands, unless the table shows otherwise."""
        marks, has_semicolons = self._decimal_marks, self.delimiter == ";"
        for mark in marks:
            # Semicolons go with decimal commas, and other delimiters with decimal points.
            if len(marks) == 1 and has_semicolons == (mark == ","):
                continue
            if len(marks) == 1 and mark == "." and _grouped_by(self._cells_with("."), ".") is None:
                continue
            cells = (row[at] for row in map(cells_of, self.records) for at in columns)
            if (found := _grouped_by(cells, mark)) is None:
                continue
            row, column = found // len(columns), columns[found % len(columns)]
            # A writer of three decimals gives them to whole numbers too.
            if len(marks) > 1 or mark == "," or any(map(str.isdigit, self.cells(column))):
                cell = self.row(row)[column]
                raise InputError(f"{self.place(row, column)}: {brief(cell)} {DOUBTFUL}")

    def _numbers_by_cell(self, columns: list[int], blank: float | None) -> Array:
        rows = map(self.row, range(len(self)))
        cells = [row[column] for row in rows for column in columns]

        def refuse(at: int, problem: str) -> InputError:
            place = self.place(at // len(columns), columns[at % len(columns)])
            return InputError(f"{place}: {brief(cells[at])} {problem}")

        commas = [at for at, cell in enumerate(cells) if "," in cell]
        if commas and any("." in cell for cell in cells):
            raise refuse(commas[0], DOUBTFUL)
        values = []
        for at, cell in enumerate(cells):
            if blank is not None and (not cell or (math.isnan(blank) and _is_gap(cell))):
                values.append(blank)
                continue
            values.append(as_float(cell))
            if not math.isfinite(values[-1]):
                raise refuse(at, "is not a finite number. Correct or remove this row.")
        return np.array(values, np.float64).reshape(len(self), len(columns))


def as_float(cell: str) -> float:
    """The value of a number with a decimal point or comma; NaN if it is no number."""
    try:
        return math.nan if "_" in cell else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def read_table(
    path: PathLike, *, header: bool | None = None, known: Iterable[str] = ()
) -> CsvTable:
    """Read a file whose cells are separated by commas, semicolons, tabs or bars.

    Numbers alone may also be separated by spaces. Blank rows, empty last columns, title rows and
    repeats of the header are left out. Unless `header` says, the first row is a header if it has
    one of the `known` names, or text above a column of numbers.
    """
    return parse_table(read_text(path), os.fspath(path), header=header, known=known)


def parse_table(
    text: str, name: str, *, header: bool | None = None, known: Iterable[str] = ()
) -> CsvTable:
    """`read_table` for text whose lines end in line feeds."""
    if "\0" in text or _UNIT in text:
        raise InputError(f"{name}: this is not a text table. Save it as CSV, in UTF-8.")
    text = text.rstrip("\x1a").replace("\ufeff", "")
    declared = _SEP_LINE.match(text)
    offset = declared.end() if declared else 0
    head = [*islice(_lines(text, offset), 4 * _SAMPLE)]
    delimiter = declared[1] if declared else _delimiter(head)
    # Rows are made one at a time, so that a wrong one is refused before the rest takes memory.
    rows = _records(text, offset, delimiter, name)
    if not (first_rows := [*islice(rows, _SAMPLE)]):
        raise InputError(f"{name}: the file has no rows. Check that it is the right file.")

    sample = [cells_of(record) for _, record in first_rows]
    start, titled = _first_row(sample, header, {column_key(name) for name in known})
    names, width = sample[start] if titled else None, len(sample[start])
    # Joined files repeat their header. One of numbers or of a single cell may equal real data.
    repeat = first_rows[start][1] if names and width > 1 and not is_number(names[-1]) else None
    named = len(_trimmed(sample[start]))
    lines, records = [], []
    for line, record in chain(first_rows[start + titled :], rows):
        if record == repeat:
            continue
        if (count := record.count(_UNIT) + 1) != width:
            if _filled(record) > width or count < named:
                raise InputError(
                    f"{name}, line {line}: this row has {count} cells, but the first has "
                    f"{width}. Give every row the same columns, and quote cells that hold "
                    f"{delimiter!r}."
                )
            record = record if named < width else _resized(record, width)
        lines.append(line)
        records.append(record.rstrip() if named < width else record)
    if named < width:
        width = max(named, max(map(_filled, records), default=1))
        records = [_resized(record, width) for record in records]
    return CsvTable(name, names and names[:width], width, lines, records, delimiter)


def _filled(record: str) -> int:
    """The number of cells up to the last that is not empty. Python takes `_UNIT` for a space."""
    return record.rstrip().count(_UNIT) + 1


def _resized(record: str, width: int) -> str:
    cells = record.split(_UNIT, width)[:width]
    return _UNIT.join(cells) + _UNIT * (width - len(cells))


def cells_of(record: str) -> list[str]:
    """Split one of a table's records into its cells, stripped."""
    return [cell.strip() for cell in record.split(_UNIT)]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(compress(range(1, len(cells) + 1), cells), default=0)]


def _delimiter(source: Sequence[str]) -> str:
    """The one that splits the most lines equally. A comma comes last: it may mark decimals."""
    # `csv.Sniffer` gives up below a title, and takes decimal commas for delimiters.
    sample = [re.sub('"[^"]*"', "x", line.strip(" ")) for line in source[: 4 * _SAMPLE]]
    sample = [line for line in sample if line.strip()][:_SAMPLE]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in sample if delimiter in line)
        return max(counts.values(), default=0)

    best = max("\t;|,", key=agreement)
    data = sample[1:] or sample
    if 2 * agreement(best) < len(sample):
        spaced = any(" " in line for line in data)
        return " " if spaced and all(map(is_number, " ".join(data).split())) else best
    # One column of decimal commas, under a header of one cell.
    lone = best == "," and sample and "," not in sample[0] and all(map(is_number, data))
    return ";" if lone else best


def _lines(text: str, start: int) -> Iterator[str]:
    """`text[start:].split("\\n")`, a block at a time."""

    def blocks(start: int) -> Iterator[list[str]]:
        while (stop := text.find("\n", start + (1 << 16))) >= 0:
            yield text[start:stop].split("\n")
            start = stop + 1
        yield text[start:].split("\n")

    return chain.from_iterable(blocks(start))


def _records(text: str, start: int, delimiter: str, name: str) -> Iterator[tuple[int, str]]:
    """The rows that are not blank, each as its line number and its record."""
    source = _lines(text, start)
    if delimiter == " ":
        source = (" ".join(line.split()) for line in source)
    if text.find('"', start) < 0:
        # A matrix of scores has no quotes, and `csv` would more than double the time for it.
        for line, content in enumerate(source, 1):
            if content and not (record := content.replace(delimiter, _UNIT)).isspace():
                yield line, record
        return
    # A quote that is never closed swallows the empty line that is added here.
    reader = csv.reader(chain(source, [""]), delimiter=delimiter, skipinitialspace=True)
    line, last = 1, text.count("\n", start) + 1
    try:
        for cells in reader:
            if cells and reader.line_num > last:
                raise InputError(
                    f"{name}, line {line}: a quoted cell does not end. Close its quote."
                )
            if (record := _UNIT.join(cells)).strip():
                yield line, record
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a quoted cell does not end, or a cell has more than "
            f"{csv.field_size_limit():,} characters. Close its quote, or remove that column."
        ) from None


def _first_row(sample: list[list[str]], header: bool | None, known: set[str]) -> tuple[int, bool]:
    """Where the table starts below any title, and whether that row is a header."""
    filled = [len(_trimmed(cells)) for cells in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    # A title is narrower than the table. Only one with no number may be left out with no header.
    start = next(at for at, count in enumerate(filled) if count >= usual)
    if header is not False:
        for at, cells in enumerate(sample[: start + 1 if usual > 1 else 5]):
            if known.intersection(map(column_key, cells)) and len(cells) >= usual <= 2 * filled[at]:
                return at, True
        if usual == 1:
            texts = next((at for at, cells in enumerate(sample) if is_number(cells[0])), 0)
            if texts and all(is_number(cells[0]) for cells in sample[texts:]):
                return texts - 1, True
        if header or _is_header(sample[start], sample[start + 1 :]):
            return start, True
    titles = [_is_title(cells, sample[start]) for cells in sample[:start]]
    return [*titles, False].index(False), False


def _is_title(cells: list[str], full: list[str]) -> bool:
    """A title that a spreadsheet padded looks like a row with gaps, unless it is above a number."""
    under = [below for cell, below in zip(cells, full, strict=False) if not is_missing(cell)]
    stands_out = len(cells) < len(full) or any(map(is_number, under))
    return stands_out and not any(map(is_number, cells))


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    below = [[row[at] for row in rest if at < len(row) and row[at]] for at in range(len(first))]
    numeric = [bool(cells) and 2 * sum(map(is_number, cells)) > len(cells) for cells in below]
    if not any(is_number(cell) for cell in first):
        return any(numeric) or (not first[0] and bool(below[0]))
    # pandas numbers the columns that have no names, after an unnamed index.
    names = first[0 if is_number(first[0]) else 1 :]
    if len(names) > 1 and names in (
        [str(at + base) for at in range(len(names))] for base in (0, 1)
    ):
        whole = all(cell.isdigit() for cells in below[-len(names) :] for cell in cells)
        return not first[0] or not whole
    # Text among numbers may be a damaged data row, which must not vanish as a header.
    return False
