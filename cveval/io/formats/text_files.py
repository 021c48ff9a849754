"""Sends a folder of text files to the reader of its layout."""

import os

from cveval.annotations.columns import Annotations
from cveval.io.formats.common.assembly import assemble
from cveval.io.formats.common.classes import class_number
from cveval.io.formats.common.context import Files, ReadContext
from cveval.io.formats.common.text_rows import read_rows
from cveval.io.formats.plain_text import read_plain_text
from cveval.io.formats.voc_results import is_devkit, read_devkit
from cveval.io.formats.yolo import is_yolo, read_yolo


def read_text_files(files: Files, context: ReadContext) -> Annotations:
    """The files are read once, since their content tells the layout."""
    files = context.select(files)
    stems, rows = list(files), read_rows(list(files.values()), context.threads)
    if context.gt is not None and context.format is None and is_devkit(stems, rows, context.gt):
        return read_devkit(stems, rows, context)
    if files and all(class_number(word) is not None for word in rows.words):
        from cveval.io.formats.yolo_dataset import look_around

        context = look_around(os.path.commonpath(list(map(os.path.dirname, rows.paths))), context)
    warnings: list[str] = []
    as_yolo = context.format == "yolo" or (not context.format and is_yolo(rows, context, warnings))
    raw = (read_yolo if as_yolo else read_plain_text)(list(stems), rows, context)
    raw.warnings += warnings
    return assemble(raw, context)
