"""Plain text, one file an image: a class, perhaps a score, and four numbers on each line."""

import numpy as np

from cveval.annotations.boxes import BOX_FORMATS
from cveval.annotations.columns import Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.common.box_guessing import (
    RowLayout,
    check_normalised,
    looks_normalised,
    plausible,
    settle,
)
from cveval.formats.common.context import ReadContext
from cveval.formats.common.raw import RawAnnotations
from cveval.formats.common.text_rows import TextRows, with_width

# A column that falls this often, and never rises, does not do so by chance.
_MANY_STEPS = 12


def read_plain_text(images: list[Id], rows: TextRows, context: ReadContext) -> RawAnnotations:
    width = 4 if context.is_gt else 5
    if context.format is None and len(rows) and (rows.counts > width).all():
        raise InputError(
            f"{rows.place(0)}: every line has more than {width} numbers after its class. Give the "
            "ground truth first, with no scores, and the predictions second. If the class names "
            f"end in numbers, set {context.format_option} to text."
        )
    form = "the class, then the box" if context.is_gt else "the class, the score, then the box"
    rows, numbers = with_width(rows, width, form)
    file = rows.file
    formats = [context.box_format] if context.box_format else BOX_FORMATS
    layouts = [
        RowLayout(name, start) for start in box_starts(numbers, file, context) for name in formats
    ]
    if len(layouts) > 1:
        layouts = plausible(layouts, numbers, context.sizes_of(images)[file])
    if len(numbers) and len({layout.start for layout in layouts}) > 1:
        raise score_unplaced(numbers, context)
    layout = settle(layouts, numbers, context.source)
    boxes = layout.boxes(numbers)
    if normalised := looks_normalised(boxes):
        check_normalised(boxes, rows.place)
    return RawAnnotations(
        format="text",
        images=images,
        image=file,
        classes=rows.words,
        label=rows.word,
        boxes=boxes,
        box_format=layout.box_format,
        normalised=normalised,
        score=None if context.is_gt else numbers[:, 0 if layout.start else 4],
        difficult=rows.difficult,
    )


def box_starts(numbers: Array, files: Array, context: ReadContext) -> list[int]:
    """The columns in which the box may start: after the score, or before it."""
    if context.is_gt or context.format == "text-score-last":
        return [0]
    if context.format == "text":
        return [1]
    scores = {1: numbers[:, 0], 0: numbers[:, 4]}
    starts = [start for start, score in scores.items() if ((score >= 0) & (score <= 1)).all()]
    # Beside four fractions, a number far above 1 is no coordinate: a percentage, or a track id.
    if len(large := np.flatnonzero(np.abs(numbers).max(axis=0, initial=0) > 1.5)) == 1:
        starts = {0: [1], 4: [0]}.get(int(large[0]), starts)
    if not starts:
        raise score_unplaced(numbers, context)
    if len(starts) > 1:
        # Detectors write an image's boxes by falling score, and YOLOv5 by rising score.
        first, last = np.diff(numbers[:, ::4], axis=0)[files[1:] == files[:-1]].T
        ranked = {1: _falls(first), 0: _falls(last) or _falls(-last)}
        return [start for start in starts if ranked[start]] or starts
    return starts


def _falls(steps: Array) -> bool:
    return bool((steps <= 0).all() and (steps < 0).sum() >= _MANY_STEPS)


def score_unplaced(numbers: Array, context: ReadContext) -> InputError:
    return InputError(
        f"{context.source}: in lines such as {brief(numbers[0])}, the score could be the first "
        f"number or the last. Set {context.format_option} to text (first), text-score-last or yolo "
        "(last)."
    )
