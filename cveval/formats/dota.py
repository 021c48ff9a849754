"""DOTA: a text file of labels for each image, and a `Task1_` file of results for each class."""

import math
import re
from dataclasses import replace
from itertools import chain, dropwhile
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.quads import areas, extents
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import RawAnnotations, distinct
from cveval.formats.common.text_rows import (
    TextRows,
    check_decimal_marks,
    data_lines,
    read_rows,
)
from cveval.formats.voc_results import class_files
from cveval.io.csv_table import as_float, is_number
from cveval.io.text import read_each

_HEADER = re.compile(r"(?i)[a-z][a-z _]*\s*:")
_TASK = re.compile(r"(?i)\Atask1_")


class _Labels(NamedTuple):
    corners: list[float]
    names: list[str]
    difficult: list[bool]

    def add(self, corners: list[float], names: list[str], difficult: list[bool]) -> None:
        self.corners.extend(corners)
        self.names.extend(names)
        self.difficult.extend(difficult)


def read_dota_labels(files: Files, context: ReadContext) -> Annotations:
    """Each line is eight corner numbers, a class and, optionally, whether it is difficult."""
    files = context.select(files)
    labels, counts = _Labels([], [], []), []
    for path, content in read_each(files.values()):
        found = _plain_labels(content) or _any_labels(content, path)
        counts.append(len(found.names))
        labels.add(*found)
    quads = np.array(labels.corners, np.float64).reshape(-1, 4, 2)
    classes, label = distinct(labels.names)
    raw = RawAnnotations(
        format="dota",
        images=list(files),
        image=np.arange(len(files), dtype=np.int32).repeat(counts),
        classes=classes,
        label=label,
        boxes=extents(quads),
        difficult=np.array(labels.difficult, bool),
    )
    return _assemble(raw, quads, context)


def _plain_labels(content: bytes) -> _Labels | None:
    """The fast route, for a file as DOTA has it: ten words a line. None declines."""
    if not content.isascii() or b"#" in content:
        return None
    rows = list(map(str.split, dropwhile(_HEADER.match, content.decode().splitlines())))
    words = list(chain.from_iterable(rows))
    names, flags = words[8::10], words[9::10]
    if set(map(len, rows)) - {10} or not set(flags) <= {"0", "1", "2"}:
        return None
    del words[9::10], words[8::9]
    try:
        corners = list(map(float, words))
    except ValueError:
        return None
    if not math.isfinite(sum(corners)) or not all(map(_is_plain_name, set(names))):
        return None
    return _Labels(corners, names, [flag != "0" for flag in flags])


def _is_plain_name(name: str) -> bool:
    return name[0].isalpha() and name[-1].isalnum() and not is_number(name)


def _any_labels(content: bytes, path: str) -> _Labels:
    labels, lines = _Labels([], [], []), list(data_lines(content, path))
    check_decimal_marks(lines, path)
    for number, line in lines:
        if _HEADER.match(line):
            continue
        if (parsed := _parse_label(line)) is None:
            raise InputError(
                f"{path}, line {number}: {brief(line)} is not eight finite corner numbers, a class "
                "name and an optional 0 or 1 for difficult. Correct or remove this line."
            )
        labels.add(parsed[0], [parsed[1]], [parsed[2]])
    return labels


def _parse_label(line: str) -> tuple[list[float], str, bool] | None:
    """The corners, the class, and whether the object is difficult."""
    for separator in (None, ";", ","):
        fields = line.split(separator)
        fields = fields if separator is None else [field.strip() for field in fields]
        if len(fields) < 9 or is_number(fields[8]):
            continue
        try:
            corners = list(map(float, fields[:8]))
        except ValueError:
            corners = list(map(as_float, fields[:8]))
        if all(map(math.isfinite, corners)):
            difficult = is_number(fields[-1]) and as_float(fields.pop()) != 0
            return corners, " ".join(fields[8:]).strip("\"'"), difficult
    return None


def read_dota_results(files: Files, context: ReadContext) -> Annotations:
    """Each line is an image, a score and eight corner numbers. The file names the class."""
    return read_task1(list(files), read_rows(list(files.values()), context.threads), context)


def read_task1(stems: list[str], rows: TextRows, context: ReadContext) -> Annotations:
    classes = [_TASK.sub("", stem.rpartition("/")[2]) for stem in stems]
    form = "the image, the score, then x and y of each of four corners"
    raw = class_files("dota", classes, rows, 8, form)
    quads = np.ascontiguousarray(raw.boxes).reshape(-1, 4, 2)
    return _assemble(replace(raw, boxes=extents(quads)), quads, context)


def _assemble(raw: RawAnnotations, quads: Array, context: ReadContext) -> Annotations:
    """The corners are always kept, since this ground truth brings a protocol that scores them."""
    if context.column not in ("boxes", "quads"):
        raise InputError(
            f"{context.source}: DOTA's files hold oriented boxes only. Score them with iou_type "
            "(--iou-type) obb."
        )
    side = assemble(raw, replace(context, column="boxes"))
    return replace(side, quads=quads, area=areas(quads))
