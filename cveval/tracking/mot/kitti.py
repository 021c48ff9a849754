"""The text files of KITTI's tracking benchmark, and its seqmaps."""

import os
import re

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.paths import is_file
from cveval.io.text import read_lines
from cveval.kernels.decimals import PADDING
from cveval.tracking.mot.rows import EXACT_FLOATS, Origin, RawRows

FOLDER = "label_02"
# A row is the frame, the id, the type, truncation, occlusion, an angle, two corners, and a 3D box.
TYPE, USED_FIELDS = 2, 10
_ROW = re.compile(
    rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?[ \t]+-?\d+(\.0*)?[ \t]+[A-Za-z]\w*"
    rb"([ \t]+([-+]?\.?\d[-+.,\deE]*|-?nan|-?inf)){7,}[ \t]*(\r|\n|\Z)"
)
_SEQMAP_LINE = re.compile(r"(\S+)\s+[A-Za-z]\w*\s+\d+\s+(\d{1,18})")
_MOST_TRUNCATION, _MOST_OCCLUSION = 0, 2


def shows_rows(head: bytes) -> bool:
    """Tell whether a file starts with a frame, an id, a type and the numbers up to a box."""
    return _ROW.match(head) is not None


def scan_text(text: Array, name: str, is_gt: bool) -> RawRows | None:
    """Read rows in their plainest form, or give None. `text` ends in `PADDING` zeros."""
    fields = [("marks", float, 2), ("type", object), ("numbers", float, USED_FIELDS - TYPE - 1)]
    try:
        lines = text[:-PADDING].tobytes().decode("ascii").rstrip().split("\n")
        # The 3D box is not converted, but every row must have it.
        unused = ("unused", "U1", max(len(lines[0].split()) - USED_FIELDS, 0))
        rows = np.loadtxt(lines, np.dtype([*fields, unused]), comments=None, ndmin=1)
    except ValueError:
        return None
    marks, numbers = rows["marks"], rows["numbers"]
    if len(rows) < len(lines) or not (
        (abs(marks) < EXACT_FLOATS).all() and np.isfinite(numbers).all()
    ):
        return None
    frames, ids = marks.T
    return as_rows(Origin(name, "line", 1), frames, ids, rows["type"], numbers, is_gt)


def as_rows(
    origin: Origin, frames: Array, ids: Array, types: Array, numbers: Array, is_gt: bool
) -> RawRows:
    """Make rows of the columns, of which `numbers` are those from truncation to the box."""
    corners = np.ascontiguousarray(numbers[:, 3:])
    raw = RawRows(origin, frames, ids, to_xywh(corners, "xyxy"), None, types, 0, corners=corners)
    if is_gt:
        regions = [name for name in set(types) if name.lower() == "dontcare"]
        flags = ~np.isin(types, regions)
        raw = raw._replace(flags=flags, obscured=is_obscured(numbers[:, 0], numbers[:, 1]))
    return raw._replace(protocol="kitti")


def is_obscured(truncation: Array, occlusion: Array) -> Array:
    """Tell which boxes KITTI does not count. TrackEval cuts off the fractions of both levels."""
    return (truncation >= _MOST_TRUNCATION + 1) | (occlusion >= _MOST_OCCLUSION + 1)


def read_seqmap(given: object) -> dict[str, tuple[int, str]]:
    """Give each sequence's number of frames and this file's name, if it is a seqmap of KITTI."""
    if not isinstance(given, str | os.PathLike) or not is_file(given):
        return {}
    path, lines, lengths = os.fspath(given), read_lines(given), {}
    for number, line in lines:
        if match := _SEQMAP_LINE.fullmatch(line):
            lengths[match[1]] = int(match[2]), path
        elif not lengths:
            break
        else:
            raise InputError(
                f"{path}, line {number}: {brief(line)} is no line of a KITTI seqmap. Write the "
                "name, 'empty', the first frame and the number of frames."
            )
    return lengths
