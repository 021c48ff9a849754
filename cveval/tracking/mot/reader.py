"""Reads the rows of one side of a sequence, from a text file, an array or a data frame."""

import codecs
import os
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.base.aliases import Array, PathLike
from cveval.base.tensors import as_array
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError
from cveval.io.column_names import column_key
from cveval.io.csv_table import CsvTable, is_missing, is_number, parse_table
from cveval.io.source import Source
from cveval.io.text import decode
from cveval.kernels.decimals import PADDING
from cveval.kernels.mot_rows import (
    CLASS,
    FLAG,
    FRAME,
    ID,
    LEAST_FIELDS,
    LINE_FEED,
    count_lines,
    scan_mot_rows,
)
from cveval.tracking.mot.headers import (
    INDEX_NAMES,
    KNOWN_NAMES,
    ROW_FORM,
    ColumnOrder,
    column_order,
)
from cveval.tracking.mot.named_columns import with_named_columns
from cveval.tracking.mot.rows import EXACT_FLOATS, Origin, RawRows

_LONGEST_LINE, _SMALLEST_BLOCK = 1 << 12, 1 << 20
_PLAIN_LINE = re.compile(rb"[-+.,\w \t]*\r*")


def read_tracks(given: object, name: str, is_gt: bool, threads: int) -> RawRows:
    """`name` is what messages call rows that are not in a file."""
    if isinstance(given, RawRows):
        return given
    if isinstance(given, str | os.PathLike):
        return _of_file(given, is_gt, threads)
    return _of_array(given, name, is_gt)


def _of_file(path: PathLike, is_gt: bool, threads: int) -> RawRows:
    source = Source.open(path)
    text = np.empty(source.size + 1 + PADDING, np.uint8)
    source.read_into(text[: source.size], 0)
    text[source.size], text[source.size + 1 :] = LINE_FEED, 0
    scanned = scan_text(text, source.name, is_gt, threads)
    return scanned or parse_text(text[: source.size].tobytes(), source.name, is_gt)


def scan_text(text: Array, name: str, is_gt: bool, threads: int) -> RawRows | None:
    """The fast route: plain numbers in MOTChallenge's order, perhaps below a header, or None.

    `text` ends in a line feed, and then `PADDING` zeros.
    """
    stop, head = len(text) - PADDING, text[:_LONGEST_LINE].tobytes()
    start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    line, ended, _ = head[start:].partition(b"\n")
    commas = b"," in line
    cells = line.decode("ascii", "replace").strip().rstrip(",").split("," if commas else None)
    is_titled = all(_is_name(cell.strip()) for cell in cells) or _is_numbering(cells)
    if not ended or len(cells) < LEAST_FIELDS or not _PLAIN_LINE.fullmatch(line):
        return None
    order = column_order(cells if is_titled else None, len(cells), name, is_gt)
    if not order.is_standard:
        return None
    start += (len(line) + 1) * is_titled
    # A last line that is blank would make every column be copied.
    stop -= stop - start > 1 and int(text[stop - 2]) == LINE_FEED
    cuts = [start]
    for _, end in even_ranges(stop - start, threads, _SMALLEST_BLOCK)[:-1]:
        if (step := text[start + end : stop][:_LONGEST_LINE].tobytes().find(b"\n")) >= 0:
            cuts.append(start + end + step + 1)
    blocks = list(pairwise([*cuts, stop]))
    firsts = np.cumsum([0] + [count_lines(text, *block) for block in blocks]).tolist()
    if firsts[-1] * LEAST_FIELDS > stop:
        return None  # Mostly blank lines, which would each take a row.
    boxes, marks = np.empty((firsts[-1], 4)), np.empty((4, firsts[-1]))
    bits = boxes.view(np.int64), marks.view(np.int64)
    blanks = map_tasks(
        lambda at: scan_mot_rows(text, *blocks[at], len(cells), commas, firsts[at], *bits),
        range(len(blocks)),
        threads,
    )
    if min(blanks) < 0:
        return None
    origin = Origin(name, "line", 1 + is_titled)
    if any(blanks):
        rows = np.flatnonzero(~np.isnan(marks[FRAME]))
        origin, boxes, marks = origin.take(rows), boxes[rows], marks[:, rows]
    if _is_rounded(marks[FRAME]) or _is_rounded(marks[ID]):
        return None
    flags = None if order.flag is None else marks[FLAG]
    labels = None if order.label is None else marks[CLASS]
    return RawRows(origin, marks[FRAME], marks[ID], boxes, flags, labels, len(cells))


def parse_text(content: bytes, name: str, is_gt: bool) -> RawRows:
    """The general route: any table that a spreadsheet or a script writes."""
    text = decode(content, name).replace("\r\n", "\n").replace("\r", "\n")
    lines = ["" if line.lstrip().startswith("#") else line for line in text.split("\n")]
    if not any(line.strip(",; \t\x1a\ufeff") for line in lines):
        return _of_array([], name, is_gt)
    # NumPy writes a header as a comment.
    if text.startswith("#") and "frame" in (title := text[1:].partition("\n")[0]).lower():
        below = next(line for line in lines if line.strip())
        lines[0] = title if 0 < title.count(",") == below.count(",") else ""
    header = _is_numbering(lines[0].lstrip("\ufeff,").split(",")) or None
    table = parse_table("\n".join(lines), name, header=header, known=KNOWN_NAMES)
    order = column_order(table.header, table.width, name, is_gt)
    origin = Origin(name, "line", np.array(table.lines, np.int64))

    def column(at: int) -> Array:
        if at == order.label:
            return _labels(table, at)
        return _exact(table, at) if at in (order.frame, order.id) else table.numbers([at])[:, 0]

    raw = _in_order(origin, order, table.width, column, table.numbers(order.box), is_gt)
    return with_named_columns(raw, order, table.header or (), table.texts)


def _is_rounded(values: Array) -> bool:
    return bool(len(values)) and max(values.max(), -values.min()) >= EXACT_FLOATS


def _exact(table: CsvTable, column: int) -> Array:
    """Ids may be 64-bit hashes, of which a float would make two into one."""
    values = table.numbers([column])[:, 0]
    if not _is_rounded(values):
        return values
    from decimal import Decimal

    cells = (cell.replace(",", ".").replace("\u2212", "-") for cell in table.cells(column))
    return np.array([int(Decimal(cell)) for cell in cells], object)


def _labels(table: CsvTable, column: int) -> Array:
    """Numbers, or else names."""
    if all(map(_is_name, table.cells(column))):
        return np.array(table.texts(column), object)
    return table.numbers([column], blank=-1)[:, 0]


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell) and not is_missing(cell)


def _is_numbering(cells: list[str]) -> bool:
    """Whether a line is the header that pandas gives columns without names."""
    return len(cells) >= LEAST_FIELDS and cells == list(map(str, range(len(cells))))


def _of_array(given: Any, name: str, is_gt: bool) -> RawRows:
    header = None
    if named := _named_columns(given, name):
        header, columns = named
    else:
        table = as_array(given, name)
        if table.ndim != 2 and table.size:
            raise InputError(
                f"{name} has the shape {table.shape}, but must have a row for each box: {ROW_FORM}."
            )
        columns = list(table.T if table.size else np.empty((LEAST_FIELDS, 0)))
    if not columns or not len(columns[0]):
        header, columns = None, list(np.empty((LEAST_FIELDS, 0)))
    order = column_order(header, len(columns), name, is_gt)

    def column(at: int) -> Array:
        values = columns[at]
        if values.dtype.kind in "buif" and values.ndim == 1:
            return values.astype(np.float64) if values.dtype.kind in "bf" else values
        if at == order.label and all(isinstance(value, str) for value in values):
            return values.astype(object)
        raise InputError(f"{name}, column {header[at] if header else at}: it must hold numbers.")

    boxes = np.column_stack([column(at) for at in order.box]).astype(np.float64, order="C")
    raw = _in_order(Origin(name, "row", 0), order, len(columns), column, boxes, is_gt)
    return with_named_columns(raw, order, header or (), lambda at: _as_texts(columns[at]))


def _named_columns(given: Any, name: str) -> tuple[list[str], list[Array]] | None:
    """Those of a data frame, an Arrow table, a dict of columns or a list of dicts."""
    if isinstance(given, list | tuple) and given and all(isinstance(r, Mapping) for r in given):
        keys = dict.fromkeys(key for row in given for key in row)
        given = {key: [row.get(key) for row in given] for key in keys}
    # py-motmetrics keeps the frame and the id in the index, as a group by video keeps the video.
    levels = (
        getattr(getattr(given, "index", None), "names", ()) if hasattr(given, "columns") else ()
    )
    known = [one for one in levels if column_key(str(one)) in INDEX_NAMES]
    if levels := [one for one in known if one not in given.columns]:
        given = given.reset_index(levels)
    names = given if isinstance(given, Mapping) else getattr(given, "column_names", None)
    if (names := getattr(given, "columns", None) if names is None else names) is None:
        return None
    columns = [_as_column(given[key], name) for key in names]
    if len({column.shape[:1] for column in columns}) > 1 or any(not c.ndim for c in columns):
        raise InputError(f"{name}: its columns differ in length. Give each a value for every box.")
    return list(map(str, names)), columns


def _as_column(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):
        return as_array(values, name)
    try:
        return np.asarray(values)
    except ValueError:
        return np.fromiter(values, object)


def _as_texts(column: Array) -> list[str]:
    """The cells that a file would have. A missing value is empty, and 7.0 is 7."""
    values = (
        int(one) if isinstance(one, float) and one.is_integer() else one for one in column.tolist()
    )
    return ["" if value is None else str(value).strip() for value in values]


def _in_order(
    origin: Origin,
    order: ColumnOrder,
    width: int,
    column: Callable[[int], Array],
    boxes: Array,
    is_gt: bool,
) -> RawRows:
    """A prediction's seventh column is its score, which no metric uses."""
    flags = column(order.flag) if is_gt and order.flag is not None else None
    labels = None if order.label is None else column(order.label)
    frames, ids, boxes = column(order.frame), column(order.id), to_xywh(boxes, order.box_format)
    return RawRows(origin, frames, ids, boxes, flags, labels, width)
