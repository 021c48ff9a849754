"""DOTA: a text file of labels for each image, and a `Task1_` file of results for each class."""

import math
import re
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.quads import areas, extents
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.csv_table import as_float, is_number
from cveval.io.formats.common.assembly import assemble
from cveval.io.formats.common.context import Files, ReadContext
from cveval.io.formats.common.raw import RawAnnotations, distinct
from cveval.io.formats.common.text_rows import TextRows, data_lines, read_rows, with_width
from cveval.io.text import read_bytes

_HEADER = re.compile(r"(?i)[a-z][a-z _]*\s*:")
_TASK = re.compile(r"(?i)\Atask1_")


def read_dota_labels(files: Files, context: ReadContext) -> Annotations:
    """Each line is eight corner numbers, a class and, optionally, whether it is difficult."""
    files = context.select(files)
    numbers: list[float] = []
    names, difficult, counts = [], [], []
    for path in files.values():
        lines = [line for line in data_lines(read_bytes(path), path) if not _HEADER.match(line[1])]
        counts.append(len(lines))
        for line_number, line in lines:
            if (parsed := _parse_label(line)) is None:
                raise InputError(
                    f"{path}, line {line_number}: {brief(line)} is not eight finite corner "
                    "numbers, a class name and an optional 0 or 1 for difficult. Correct or "
                    "remove this line."
                )
            numbers += parsed[0]
            names.append(parsed[1])
            difficult.append(parsed[2])
    quads, (classes, label) = np.array(numbers, np.float64).reshape(-1, 4, 2), distinct(names)
    raw = RawAnnotations(
        format="dota",
        images=list(files),
        image=np.arange(len(files), dtype=np.int32).repeat(counts),
        classes=classes,
        label=label,
        boxes=extents(quads),
        difficult=np.array(difficult, bool),
    )
    return _assemble(raw, quads, context)


def _parse_label(line: str) -> tuple[list[float], str, bool] | None:
    """The corners, the class, and whether the object is difficult."""
    for separator in (";", None, ","):
        fields = [field.strip() for field in line.split(separator)]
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
    classes, paths = [_TASK.sub("", stem.rpartition("/")[2]) for stem in stems], rows.paths
    for at, name in enumerate(classes):
        if (first := classes.index(name)) < at:
            raise InputError(
                f"{paths[first]} and {paths[at]} both hold the class {brief(name)}. Keep the "
                "results of one run in a folder."
            )
    form = "the image, the score, then x and y of each of four corners"
    rows, numbers = with_width(rows, 9, form)
    quads = np.ascontiguousarray(numbers[:, 1:]).reshape(-1, 4, 2)
    raw = RawAnnotations(
        format="dota",
        images=list(rows.words),
        image=rows.word,
        classes=classes,
        label=rows.file,
        boxes=extents(quads),
        score=numbers[:, 0].copy(),
    )
    return _assemble(raw, quads, context)


def _assemble(raw: RawAnnotations, quads: Array, context: ReadContext) -> Annotations:
    """The corners are always kept, since this ground truth brings a protocol that scores them."""
    if context.column not in ("boxes", "quads"):
        raise InputError(
            f"{context.source}: DOTA's files hold oriented boxes only. Score them with iou_type "
            "(--iou-type) obb."
        )
    side = assemble(raw, replace(context, column="boxes"))
    return replace(side, quads=quads, area=areas(quads))
