"""YOLO text, one file an image: boxes, polygons or poses in fractions of the image's size."""

import numpy as np

from cveval.annotations.boxes import BOX_FORMATS
from cveval.annotations.columns import Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.formats.common.box_guessing import (
    RowLayout,
    check_normalised,
    looks_normalised,
    plausible,
)
from cveval.io.formats.common.classes import class_number
from cveval.io.formats.common.context import ReadContext
from cveval.io.formats.common.raw import Outline, RawAnnotations
from cveval.io.formats.common.text_rows import TextRows
from cveval.io.formats.plain_text import box_starts

_YOLO = RowLayout("cxcywh")


def is_yolo(rows: TextRows, context: ReadContext, warnings: list[str]) -> bool:
    """Whether the classes are numbers, and the rest fits YOLO as well as any other layout."""
    numbered = np.array([class_number(word) is not None for word in rows.words], bool)
    if 2 * numbered[rows.word].sum() <= len(rows) or not looks_normalised(_heads(rows)):
        return False
    width = 4 if context.is_gt else 5
    if (rows.counts != width).any():
        return True
    numbers = rows.numbers.reshape(-1, width)
    layouts = [
        RowLayout(name, start) for start in box_starts(numbers, context) for name in BOX_FORMATS
    ]
    fitting = plausible(layouts, numbers, np.zeros((len(rows), 2)))
    if _YOLO not in fitting:
        return False
    others = [layout for layout in fitting if layout != _YOLO]
    if context.box_format != "cxcywh" and any(o.box_format == context.box_format for o in others):
        raise InputError(
            f"{context.source}: this could be YOLO text, or plain text with the box_format given. "
            f"Set {context.format_option} to yolo or text."
        )
    if any(layout.start for layout in others):
        warnings.append(
            f"{context.source}: it is read as YOLO text, with the score last, but the score could "
            f"stand first. Set {context.format_option} to yolo or text."
        )
    return True


def read_yolo(images: list[Id], rows: TextRows, context: ReadContext) -> RawAnnotations:
    for word, text in enumerate(rows.words):
        if class_number(text) is None:
            raise InputError(
                f"{rows.place(int((rows.word == word).argmax()))}: {brief(text)} is not a class "
                f"number. Correct this line, or set {context.format_option} to text."
            )
    ends = np.cumsum(rows.counts)
    starts, counts = ends - rows.counts, rows.counts - (not context.is_gt)
    boxes, keypoints, outlines = _heads(rows), None, None
    if (shape := _keypoint_shape(rows, counts, context)) is not None:
        keypoints = _keypoints(rows, counts, *shape)
    else:
        _check_counts(rows, counts, context)
        outlines = _outlines(rows.numbers, starts, counts, boxes)
    check_normalised(boxes, rows.place)
    return RawAnnotations(
        format="yolo",
        images=images,
        image=rows.file,
        classes=rows.words,
        label=rows.word,
        boxes=boxes,
        box_format="cxcywh",
        normalised=True,
        score=None if context.is_gt else rows.numbers[ends - 1],
        difficult=rows.difficult,
        outlines=outlines,
        keypoints=keypoints,
    )


def _heads(rows: TextRows) -> Array:
    """The first four numbers of each row."""
    return rows.numbers[(np.cumsum(rows.counts) - rows.counts)[:, None] + np.arange(4)]


def _check_counts(rows: TextRows, counts: Array, context: ReadContext) -> None:
    if (odd := counts % 2 == 1).any():
        row = int(odd.argmax())
        remedy = "Give the ground truth first, with no scores, and the predictions second."
        if not context.is_gt:
            remedy = "Each needs a score as its last number: in Ultralytics, set save_conf=True."
        raise InputError(
            f"{rows.place(row)}: it has {rows.counts[row]} numbers after the class, which make "
            f"neither a box nor a polygon. {remedy}"
        )


def _outlines(numbers: Array, starts: Array, counts: Array, boxes: Array) -> list[Outline] | None:
    """The polygons, if any row is one. Their boxes are written into `boxes`."""
    polygons = np.flatnonzero(counts > 4)
    if not len(polygons):
        return None
    points = counts[polygons] // 2
    firsts = np.cumsum(points) - points
    at = (starts[polygons] - 2 * firsts).repeat(points) + 2 * np.arange(points.sum())
    pairs = np.stack([numbers[at], numbers[at + 1]], axis=1)
    least, most = np.minimum.reduceat(pairs, firsts), np.maximum.reduceat(pairs, firsts)
    boxes[polygons] = np.hstack([(least + most) / 2, most - least])
    spans = zip(starts.tolist(), counts.tolist(), strict=True)
    return [[numbers[start : start + count]] if count > 4 else [] for start, count in spans]


def _keypoint_shape(rows: TextRows, counts: Array, context: ReadContext) -> tuple[int, int] | None:
    """The points of a pose and the numbers of a point; None if these rows are no poses."""
    if context.keypoint_shape is not None:
        return context.keypoint_shape
    gt_points = None if context.gt is None else context.gt.keypoints
    extra = int(counts[0]) - 4 if len(counts) else 0
    if gt_points is not None and (extra > 0 or context.column == "keypoints"):
        return gt_points.shape[1], 2 if extra == 2 * gt_points.shape[1] else 3
    if extra <= 0 or (counts != counts[0]).any():
        return None
    third = rows.numbers.reshape(len(rows), -1)[:, 6 : 4 + extra : 3]
    # No polygon has a visibility of 2 as a coordinate.
    if extra % 3 == 0 and np.isin(third, (0, 1, 2)).all() and (extra % 2 or (third == 2).any()):
        return extra // 3, 3
    return (extra // 2, 2) if context.column == "keypoints" else None


def _keypoints(rows: TextRows, counts: Array, points: int, each: int) -> Array:
    if (odd := counts != 4 + points * each).any():
        row = int(odd.argmax())
        raise InputError(
            f"{rows.place(row)}: it has {rows.counts[row]} numbers after the class, but a pose is "
            f"a box and {points} points of {each} numbers, and then a prediction's score. "
            "Correct or remove this line."
        )
    if not len(rows):
        return np.empty((0, points, 3))
    table = rows.numbers.reshape(len(rows), -1)
    found = table[:, 4 : 4 + points * each].reshape(-1, points, each)
    if each == 3:
        return found
    return np.dstack([found, 2.0 * (found > 0).any(axis=2)])
