"""Sends a folder of text files to the reader of its layout."""

import re

from cveval.annotations.columns import Annotations
from cveval.formats.common.assembly import assemble
from cveval.formats.common.classes import class_number
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.text_rows import data_lines, parse_line, read_rows
from cveval.formats.plain_text import read_plain_text
from cveval.formats.voc_results import DOTA_NAME, is_devkit, read_devkit
from cveval.formats.yolo import is_yolo, read_yolo, with_empty_outlines
from cveval.io.text import read_bytes

_COMPANIONS = re.compile(
    r"(predefined_)?classes|labels?|labelmap|readme.*|licen[cs]e|notes|train|val|valid|test|trainval",
    re.IGNORECASE,
)


def read_labels(files: Files, context: ReadContext) -> Annotations:
    """The files are read once, since their content tells the layout."""
    files, gt = context.select(files), context.gt
    if files and gt is None and context.val_rules and context.format in (None, "yolo"):
        from cveval.formats.yolo_corrupt import read_as_val

        if (checked := read_as_val(files, context)) is not None:
            return checked
    mend = None if gt is None or context.format not in (None, "yolo") else with_empty_outlines
    stems, rows = list(files), read_rows(list(files.values()), context.threads, mend)
    if gt is not None and context.format is None and is_devkit(stems, rows, gt):
        # DOTA's results are VOC's with four corners.
        if any(map(DOTA_NAME.search, stems)) or (len(rows) and rows.counts[0] == 9):
            from cveval.formats.dota import read_task1

            return read_task1(stems, rows, context)
        return read_devkit(stems, rows, context)
    if len(rows) and rows.counts[0] in (8, 9) and context.format in (None, "yolo"):
        from cveval.formats.dota import read_pixel_corners

        if (oriented := read_pixel_corners(files, rows, context)) is not None:
            return oriented
    if files and all(class_number(word) is not None for word in rows.words):
        from cveval.formats.yolo_description import look_around

        context = look_around(rows.paths, context)
    as_yolo = context.format == "yolo"
    as_yolo = as_yolo or (not context.format and is_yolo(list(stems), rows, context))
    raw = (read_yolo if as_yolo else read_plain_text)(list(stems), rows, context)
    return assemble(raw, context)


def is_companion(stem: str, path: str) -> bool:
    """Whether a text file is a list or a note, and not the labels of an image of that name."""
    if not _COMPANIONS.fullmatch(stem.rpartition("/")[2]):
        return False
    first = next(data_lines(read_bytes(path), path), None)
    return first is not None and parse_line(first[1]) is None
