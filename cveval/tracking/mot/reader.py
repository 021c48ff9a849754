"""Reads the rows of one side of a sequence, from a text file, an array or a data frame."""

import codecs
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array, PathLike
from cveval.base.options import ARROW_EXTENSIONS, collected
from cveval.base.tensors import as_array
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError
from cveval.io.column_names import BOXES, LEFT, TRACK, WHOLE_BOX, column_key, find_box
from cveval.io.csv_table import CsvTable, is_missing, is_number, parse_table
from cveval.io.foreign import FOREIGN_TO_TRACKING, YOLO_ROW, foreign_error
from cveval.io.paths import is_folder
from cveval.io.source import Source
from cveval.io.table_files import arrow_table, has_arrow_magic, is_table_of_images
from cveval.io.text import decode
from cveval.kernels.decimals import PADDING
from cveval.kernels.mot_rows import (
    CLASS,
    FLAG,
    FRAME,
    ID,
    KITTI_TYPE,
    KITTI_USED_FIELDS,
    LEAST_FIELDS,
    LINE_FEED,
    count_lines,
    scan_mot_rows,
)
from cveval.tracking.mot import kitti, scalabel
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
# A row that starts with a spreadsheet's error, such as #REF!, is damaged and no comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_SPACE = re.compile(r"(?<![^\W\d]) +| +(?![^\W\d])")
# The formats beside MOTChallenge's: what tells each by the start of a file, and what reads it.
# A reader that gives None leaves the text to the general route.
_FORMATS = ((kitti.shows_rows, kitti.scan_text), (scalabel.shows_frames, scalabel.read_text))
_PLURALS = {f"{name}s": name for name in (*TRACK, "label", "classid", "score")}


def read_tracks(given: object, name: str, is_gt: bool, threads: int) -> RawRows:
    """`name` is what messages call rows that are not in a file."""
    if isinstance(given, RawRows):
        return given
    if isinstance(given, str | os.PathLike):
        if is_folder(given) or os.fspath(given).lower().endswith(ARROW_EXTENSIONS):
            return _of_arrow(given, os.fspath(given), is_gt)
        return _of_file(given, is_gt, threads)
    if scalabel.holds_frames(given):
        return scalabel.of_frames(given, name, is_gt)
    if is_table_of_images(given := collected(given)):
        return _of_arrow(given, name, is_gt)
    return of_array(given, name, is_gt)


def refuse_foreign(path: str) -> None:
    """Refuse a file of a kind that is known, and is not read, by saying what it is."""
    wanted = f"a row for each box, as text, CSV or Parquet: {ROW_FORM}"
    if error := foreign_error(path, wanted, FOREIGN_TO_TRACKING):
        raise error from None


def _of_arrow(given: object, name: str, is_gt: bool) -> RawRows:
    """Read Parquet or Arrow, with a box in each row or with lists of them for each frame."""
    table = arrow_table(given, name).without_structs()
    table = replace(table, header=[_PLURALS.get(column_key(one), one) for one in table.header])
    if (track := table.find(*TRACK)) is not None and table.depth(track):
        table = table.exploded(track, {*WHOLE_BOX, *LEFT})
        table = table.take(np.flatnonzero(~table.is_empty(table.find(*TRACK) or 0)))
    if (whole := table.find(*WHOLE_BOX)) is not None and table.depth(whole):
        box_format = WHOLE_BOX[column_key(table.header[whole])]
        if box_format and not find_box({*map(column_key, table.header)})[0]:
            table = table.spread(whole, [names[0] for names in BOXES[(box_format,)]])
    columns = dict(zip(table.header, map(np.asarray, table.columns), strict=True))
    return of_array(columns, name, is_gt)


def _of_file(path: PathLike, is_gt: bool, threads: int) -> RawRows:
    source = Source.open(path)
    text = np.empty(source.size + 1 + PADDING, np.uint8)
    source.read_into(text[: source.size], 0)
    text[source.size], text[source.size + 1 :] = LINE_FEED, 0
    head = text[: min(source.size, scalabel.HEAD_BYTES)].tobytes()
    if has_arrow_magic(head):
        return _of_arrow(path, source.name, is_gt)
    for shows, read in _FORMATS:
        if shows(head):
            return read(text, source.name, is_gt) or _parsed(text, source.name, is_gt)
    if re.match(YOLO_ROW, head[:200].decode("latin-1")):
        refuse_foreign(source.name)
    try:
        return scan_text(text, source.name, is_gt, threads) or _parsed(text, source.name, is_gt)
    except InputError:
        refuse_foreign(source.name)
        raise


def _parsed(text: Array, name: str, is_gt: bool) -> RawRows:
    return parse_text(text[: -1 - PADDING].tobytes(), name, is_gt)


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
    raw = RawRows(origin, marks[FRAME], marks[ID], boxes, flags, labels, len(cells))

    def cells_of(column: str) -> list[str]:
        return (_parsed(text, name, is_gt).unread or {}).get(column, list)()

    unread = (cells[at].strip() for at in order.unread)
    return raw._replace(unread={column: partial(cells_of, column) for column in unread})


def parse_text(content: bytes, name: str, is_gt: bool) -> RawRows:
    """The general route: any table that a spreadsheet or a script writes."""
    text = decode(content, name).replace("\r\n", "\n").replace("\r", "\n")
    lines = ["" if _COMMENT.match(line) else line for line in text.split("\n")]
    if not any(line.strip(",; \t\x1a\ufeff") for line in lines):
        return of_array([], name, is_gt)
    # NumPy writes a header as a comment.
    if text.startswith("#") and "frame" in (title := text[1:].partition("\n")[0]).lower():
        below = next(line for line in lines if line.strip())
        lines[0] = title if 0 < title.count(",") == below.count(",") else ""
    if not re.search("[,;|\t]", text):
        # A space inside a class's name separates nothing, where one in a header does.
        lines = [
            re.sub(_SPACE if line.lstrip()[:1].isdigit() else " +", ",", line.strip())
            if len(line.split()) >= LEAST_FIELDS
            else line
            for line in lines
        ]
    header = _is_numbering(lines[0].lstrip("\ufeff,").split(",")) or None
    table = parse_table("\n".join(lines), name, header=header, known=KNOWN_NAMES)
    origin = Origin(name, "line", np.array(table.lines, np.int64))
    is_wide = table.width >= KITTI_USED_FIELDS
    if is_wide and table.header is None and kitti.shows_rows(" ".join(table.row(0)).encode()):
        labels = numbered(np.array(table.texts(KITTI_TYPE), object))
        numbers = table.numbers(range(KITTI_TYPE + 1, KITTI_USED_FIELDS))
        return kitti.as_rows(origin, _exact(table, 0), _exact(table, 1), labels, numbers, is_gt)
    order = column_order(table.header, table.width, name, is_gt)

    def column(at: int) -> Array:
        if at == order.label:
            return _labels(table, at)
        if at == order.id and _are_text_ids(table.coded(at)[0]):
            return np.array(table.texts(at), object)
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


def _are_text_ids(distinct: list[str]) -> bool:
    """A stray word among numbers is a damaged cell, and does not make names of them."""
    return not any(map(is_missing, distinct)) and 2 * sum(map(is_number, distinct)) < len(distinct)


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell) and not is_missing(cell)


def _is_numbering(cells: list[str]) -> bool:
    """Whether a line is the header that pandas gives columns without names."""
    return len(cells) >= LEAST_FIELDS and cells == list(map(str, range(len(cells))))


def of_array(given: Any, name: str, is_gt: bool) -> RawRows:
    header = None
    if named := columns_of(given, name):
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
    if header is not None:
        header, columns = _with_box_columns(header, columns, name)
    order = column_order(header, len(columns), name, is_gt)

    def column(at: int) -> Array:
        values = columns[at]
        if values.dtype.kind in "buif" and values.ndim == 1:
            return values.astype(np.float64) if values.dtype.kind in "bf" else values
        if at in (order.label, order.id) and all(isinstance(value, str) for value in values):
            return values.astype(object)
        raise InputError(f"{name}, column {header[at] if header else at}: it must hold numbers.")

    boxes = np.column_stack([column(at) for at in order.box]).astype(np.float64, order="C")
    raw = _in_order(Origin(name, "row", 0), order, len(columns), column, boxes, is_gt)
    return with_named_columns(raw, order, header or (), lambda at: _as_texts(columns[at]))


def _with_box_columns(
    header: list[str], columns: list[Array], name: str
) -> tuple[list[str], list[Array]]:
    """Split a column of whole boxes in four, if its name says what the numbers are."""
    keys = list(map(column_key, header))
    key = next((key for key in WHOLE_BOX if key in keys), None)
    if key is None or find_box(keys)[0]:
        return header, columns
    at = keys.index(key)
    boxes = as_array(list(columns[at]), f"{name}, column {header[at]}")
    if boxes.shape[1:] != (4,) or WHOLE_BOX[key] is None:
        raise InputError(
            f"{name}, column {header[at]}: it must hold four numbers in each row, and be named for "
            "what they are: tlwh (left, top, width, height) or xyxy (two corners)."
        )
    sides = [names[0] for names in BOXES[(str(WHOLE_BOX[key]),)]]
    return [*header[:at], *sides, *header[at + 1 :]], [*columns[:at], *boxes.T, *columns[at + 1 :]]


def columns_of(given: Any, name: str) -> tuple[list[str], list[Array]] | None:
    """Those of a data frame, an Arrow table, a dict of columns or a list of dicts."""
    if isinstance(given, list | tuple) and given and all(isinstance(r, Mapping) for r in given):
        keys = dict.fromkeys(key for row in given for key in row)
        given = {key: [row.get(key) for row in given] for key in keys}
    if getattr(getattr(given, "dtype", None), "names", None):
        given = {key: given[key] for key in given.dtype.names}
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
    columns = [as_column(given[key], name) for key in names]
    if len({column.shape[:1] for column in columns}) > 1 or any(not c.ndim for c in columns):
        raise InputError(f"{name}: its columns differ in length. Give each a value for every box.")
    return list(map(str, names)), columns


def as_column(values: Any, name: str) -> Array:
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
    frames, ids, xywh = column(order.frame), column(order.id), to_xywh(boxes, order.box_format)
    corners = boxes if order.box_format == "xyxy" else None
    return RawRows(origin, frames, ids, xywh, flags, labels, width, corners=corners)
