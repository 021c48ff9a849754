"""DOTA: a text file of labels for each image, and a `Task1_` file of results for each class."""

import math
import re
from dataclasses import replace
from itertools import chain, dropwhile
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Id
from cveval.annotations.names import find_images
from cveval.annotations.quads import areas, extents
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.box_guessing import looks_normalised
from cveval.formats.common.classes import class_number
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import RawAnnotations, distinct
from cveval.formats.common.text_rows import (
    TextRows,
    check_decimal_marks,
    data_lines,
    read_rows,
)
from cveval.formats.voc_results import DOTA_NAME, class_files
from cveval.io.csv_table import as_float, is_number
from cveval.io.text import read_each

_HEADER = re.compile(r"(?i)[a-z][a-z _]*\s*:")
_TASK = re.compile(r"(?i)\Atask1_")
# The devkit and mmrotate call a tile NAME__SCALE__LEFT___TOP.
_TILE = re.compile(r"(.+)__[\d.]+__\d+___\d+")


class _Labels(NamedTuple):
    corners: list[float]
    names: list[str]
    # What follows the class: whether it is difficult, or a prediction's score. NaN if nothing does.
    lasts: list[float]

    def add(self, corners: list[float], names: list[str], lasts: list[float]) -> None:
        self.corners.extend(corners)
        self.names.extend(names)
        self.lasts.extend(lasts)


def read_dota_labels(files: Files, context: ReadContext) -> Annotations:
    """Each line is eight corner numbers, a class, and whether it is difficult or else a score."""
    files = context.select(files)
    labels, counts = _Labels([], [], []), []
    for path, content in read_each(files.values()):
        found = _plain_labels(content) or _any_labels(content, path, context.is_gt)
        counts.append(len(found.names))
        labels.add(*found)
    quads, lasts = np.array(labels.corners, np.float64).reshape(-1, 4, 2), np.array(labels.lasts)
    classes, label = distinct(labels.names)
    image = np.arange(len(files), dtype=np.int32).repeat(counts)
    is_numbered = np.array([class_number(name) is not None for name in classes], bool)
    if not is_numbered.all() and (bare := is_numbered[label] & np.isnan(lasts)).any():
        raise InputError(
            f"{[*files.values()][image[bare.argmax()]]}: a line has one number after its corners, "
            "where others have a class name. Add its class, or remove the line."
        )
    are_flags = np.isin(lasts, (0, 1, 2)).all() and (lasts != 1).any()
    has_scores = not np.isnan(lasts).any() and not are_flags
    raw = RawAnnotations(
        format="dota",
        images=list(files),
        image=image,
        classes=classes,
        label=label,
        boxes=extents(quads),
        difficult=np.nan_to_num(lasts) != 0,
        score=lasts if has_scores else None,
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
    return _Labels(corners, names, list(map(float, flags)))


def _is_plain_name(name: str) -> bool:
    return name[0].isalpha() and name[-1].isalnum() and not is_number(name)


def _any_labels(content: bytes, path: str, is_gt: bool = True) -> _Labels:
    labels, lines = _Labels([], [], []), list(data_lines(content, path))
    check_decimal_marks(lines, path)
    last = "an optional 0 or 1 for difficult" if is_gt else "a score"
    for number, line in lines:
        if _HEADER.match(line):
            continue
        if (parsed := _parse_label(line, is_gt)) is None:
            raise InputError(
                f"{path}, line {number}: {brief(line)} is not eight finite corner numbers, a class "
                f"name and {last}. Correct or remove this line."
            )
        labels.add(parsed[0], [parsed[1]], [parsed[2]])
    return labels


def _parse_label(line: str, is_gt: bool) -> tuple[list[float], str, float] | None:
    """The corners, the class, and the number beside the class."""
    for separator in (None, ";", ","):
        fields = line.split(separator)
        fields = fields if separator is None else [field.strip() for field in fields]
        if len(fields) < 9:
            continue
        if is_number(fields[8]) and not is_gt and not is_number(fields[-1]):
            fields.append(fields.pop(8))  # The score comes before the name.
        # A class that is a number is whole, and only one number may follow it.
        is_numbered = class_number(fields[8]) is not None and is_number(fields[-1])
        if is_number(fields[8]) and not (is_numbered and len(fields) <= 10):
            continue
        try:
            corners = list(map(float, fields[:8]))
        except ValueError:
            corners = list(map(as_float, fields[:8]))
        if all(map(math.isfinite, corners)):
            last = as_float(fields.pop()) if len(fields) > 9 and is_number(fields[-1]) else math.nan
            return corners, " ".join(fields[8:]).strip("\"'"), last
    return None


def read_dota_results(files: Files, context: ReadContext) -> Annotations:
    """Each line is an image, a score and eight corner numbers. The file names the class.

    Files that are named after images are laid out as labels, with a score for the difficulty.
    """
    assert context.gt is not None
    is_by_class = any(map(DOTA_NAME.search, files)) or {*files} <= {*context.gt.classes.labels()}
    if not is_by_class and (find_images(context.gt.images, list(files)) >= 0).any():
        return read_dota_labels(files, context)
    return read_task1(list(files), read_rows(list(files.values()), context.threads), context)


def read_task1(stems: list[str], rows: TextRows, context: ReadContext) -> Annotations:
    classes = [_TASK.sub("", stem.rpartition("/")[2]) for stem in stems]
    form = "the image, the score, then x and y of each of four corners"
    raw = class_files("dota", classes, rows, 8, form)
    quads = np.ascontiguousarray(raw.boxes).reshape(-1, 4, 2)
    return _assemble(replace(raw, boxes=extents(quads)), quads, context)


def read_pixel_corners(files: Files, rows: TextRows, context: ReadContext) -> Annotations | None:
    """Read lines of numbers alone, if they are four corners in pixels and a class.

    DOTA has the class after the corners, and yolov5_obb before them. A score or the difficulty is
    last. None means that the lines are of another form.
    """
    width = int(rows.counts[0]) if len(rows) else 0
    if width not in (8, 9) or (rows.counts != width).any() or not all(map(is_number, rows.words)):
        return None
    first = np.array(list(map(as_float, rows.words)))[rows.word]
    numbers = rows.numbers.reshape(-1, width)
    if looks_normalised(numbers[:, :4]):
        return None
    names = context.names or (context.gt and context.gt.classes.ids) or ()
    known = [one for one in names if isinstance(one, int)]

    def may_be_class(column: Array) -> bool:
        is_known = not known or bool(np.isin(column, known).any())
        return is_known and bool(((column >= 0) & (column % 1 == 0)).all())

    is_yolo = context.format == "yolo" or may_be_class(first)
    is_dota = context.format != "yolo" and may_be_class(numbers[:, 7])
    if context.is_gt and width == 9:
        is_yolo, is_dota = False, is_dota and bool(np.isin(numbers[:, 8], (0, 1, 2)).all())
    if is_yolo and is_dota:
        raise InputError(
            f"{rows.place(0)}: the class could be the number before the corners, or the one after "
            f"them. Set {context.format_option} to yolo (before) or dota (after)."
        )
    if not is_yolo:
        return replace(read_dota_labels(files, context), protocol="dota") if is_dota else None
    quads = np.ascontiguousarray(numbers[:, :8]).reshape(-1, 4, 2)
    raw = RawAnnotations(
        format="dota",
        images=list(files),
        image=rows.file,
        classes=rows.words,
        label=rows.word,
        boxes=extents(quads),
        score=numbers[:, 8] if width == 9 else None,
    )
    return replace(_assemble(raw, quads, context), protocol="dota")


def _check_merged(images: list[Id], gt: Annotations, source: str) -> None:
    tiles = {name: found[1] for name in images if (found := _TILE.fullmatch(str(name)))}
    if not tiles or (find_images(gt.images, list(tiles)) >= 0).any():
        return
    if (find_images(gt.images, list(tiles.values())) >= 0).any():
        raise InputError(
            f"{source}: its results are of tiles, such as {brief(next(iter(tiles)))}, but "
            f"{gt.source} has whole images. First merge them, with the devkit's ResultMerge or "
            "mmrotate's merge_patches=True; or give the labels of the tiles."
        )


def _assemble(raw: RawAnnotations, quads: Array, context: ReadContext) -> Annotations:
    """The corners are always kept, since this ground truth brings a protocol that scores them."""
    if context.column not in ("boxes", "quads"):
        raise InputError(
            f"{context.source}: DOTA's files hold oriented boxes only. Score them with iou_type "
            "(--iou-type) obb."
        )
    if context.gt is not None:
        _check_merged(raw.images, context.gt, context.source)
    side = assemble(raw, replace(context, column="boxes"))
    return replace(side, quads=quads, area=areas(quads))
