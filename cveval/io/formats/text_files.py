"""Sends a folder of text files to the reader of its layout."""

import os

from cveval.io.formats.common.classes import class_number
from cveval.io.formats.common.context import Files, Side
from cveval.io.formats.common.raw import Objects
from cveval.io.formats.common.text_rows import read_rows
from cveval.io.formats.plain_text import read_plain_text
from cveval.io.formats.voc_results import is_devkit, read_devkit
from cveval.io.formats.yolo import is_yolo, read_yolo


def read_text_files(files: Files, side: Side) -> Objects:
    """The files are read once, since their content tells the layout."""
    files = side.select(files)
    stems, rows = list(files), read_rows(list(files.values()), side.threads)
    if side.gt is not None and (
        side.format == "voc" or (side.format is None and is_devkit(stems, rows, side.gt))
    ):
        return read_devkit(stems, rows, side)
    if files and all(class_number(word) is not None for word in rows.words):
        from cveval.io.formats.yolo_project import look_around

        look_around(os.path.commonpath([os.path.dirname(path) for path in rows.paths]), side)
    warnings: list[str] = []
    as_yolo = side.format == "yolo" or (side.format is None and is_yolo(rows, side, warnings))
    objects = (read_yolo if as_yolo else read_plain_text)(list(stems), rows, side)
    objects.warnings += warnings
    return objects
