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
from cveval.kernels.mot_rows import KITTI_TYPE, KITTI_USED_FIELDS, count_lines, scan_kitti_rows
from cveval.tracking.mot.rows import EXACT_FLOATS, Origin, RawRows

FOLDER = "label_02"
_ROW = re.compile(
    rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?[ \t]+-?\d+(\.0*)?[ \t]+[A-Za-z]\w*"
    rb"([ \t]+([-+]?\.?\d[-+.,\deE]*|-?nan|-?inf)){7,}[ \t]*(\r|\n|\Z)"
)
_SEQMAP_LINE = re.compile(r"(\S+)\s+[A-Za-z]\w*\s+\d+\s+(\d{1,18})")
_MOST_TRUNCATION, _MOST_OCCLUSION = 0, 2
# A file with more types, or with more white space at its end, is left to the general route.
_MOST_TYPES = _MOST_BLANKS = 256


def shows_rows(head: bytes) -> bool:
    """Tell whether a file starts with a frame, an id, a type and the numbers up to a box."""
    return _ROW.match(head) is not None


def scan_text(text: Array, name: str, is_gt: bool) -> RawRows | None:
    """Read rows in their plainest form, or give None. `text` ends in `PADDING` zeros."""
    from cveval.formats.buffers import new_words

    tail = text[-PADDING - _MOST_BLANKS : -PADDING].tobytes()
    count = count_lines(text, 0, len(text) - PADDING - len(tail) + len(tail.rstrip())) + 1
    if 2 * count * KITTI_USED_FIELDS > len(text):
        return None  # Mostly blank lines, which would each take a row.
    words, types = new_words(_MOST_TYPES), np.empty(count, np.int64)
    numbers = np.empty((count, KITTI_USED_FIELDS - 1))
    if scan_kitti_rows(text, words, types, numbers.view(np.int64)) < 0:
        return None
    frames, ids = marks = numbers[:, :KITTI_TYPE].T.copy()
    if not (abs(marks).max() < EXACT_FLOATS and np.isfinite(numbers).all()):
        return None
    spans = words.spans[: words.used[0]].tolist()
    names = [text[start:stop].tobytes().decode() for start, stop in spans]
    origin = Origin(name, "line", 1)
    return as_rows(origin, frames, ids, (names, types), numbers[:, KITTI_TYPE:], is_gt)


def as_rows(
    origin: Origin,
    frames: Array,
    ids: Array,
    types: tuple[list[str], Array],
    numbers: Array,
    is_gt: bool,
) -> RawRows:
    """Make rows of the columns. `types` is numbered; `numbers` go from truncation to the box."""
    corners, (names, labels) = np.ascontiguousarray(numbers[:, 3:]), types
    raw = RawRows(origin, frames, ids, to_xywh(corners, "xyxy"), None, labels, 0, corners=corners)
    if is_gt:
        flags = np.array([name.lower() != "dontcare" for name in names]).take(labels)
        raw = raw._replace(flags=flags, obscured=is_obscured(numbers[:, 0], numbers[:, 1]))
    return raw._replace(protocol="kitti", label_names=names)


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
