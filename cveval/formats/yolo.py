"""YOLO text, one file an image: boxes, polygons or poses in fractions of the image's size."""

import re
from dataclasses import replace

import numpy as np

from cveval.annotations.boxes import BOX_FORMATS, to_xyxy
from cveval.annotations.columns import Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.box_guessing import (
    RowLayout,
    check_normalised,
    looks_normalised,
    plausible,
)
from cveval.formats.common.classes import class_number
from cveval.formats.common.context import ReadContext
from cveval.formats.common.overlaps import class_pairs
from cveval.formats.common.raw import Outline, RawAnnotations
from cveval.formats.common.text_rows import TextRows
from cveval.formats.plain_text import box_starts, score_unplaced

_YOLO = RowLayout("cxcywh")
# Boxes that must leave the image under a layout, where none does under YOLO's, to rule it out.
_ENOUGH_OUTSIDE = 3
_LEAST_POSES = 5
_NO_OUTLINE: Outline = [[0.0] * 6]


def with_empty_outlines(paths: list[str], contents: list[bytes]) -> list[bytes]:
    """Among polygons, a class and a score with under two points between are an empty mask."""
    if not any(re.search(rb"(?m)^\d+( \S+){7}", content) for content in contents):
        return contents
    stub = re.compile(rb"(?m)^(\d+)(?: [-+.e\d]+ [-+.e\d]+)? ([-+.e\d]+) *(?=\r?$)")
    return [stub.sub(rb"\1 0 0 0 0 \2", content) for content in contents]


def is_yolo(images: list[Id], rows: TextRows, context: ReadContext) -> bool:
    """Whether the classes are numbers, and the rest fits YOLO as well as any other layout."""
    numbered = np.array([class_number(word) is not None for word in rows.words], bool)
    if 2 * numbered[rows.word].sum() <= len(rows) or not looks_normalised(_heads(rows)):
        return False
    width = 4 if context.is_gt else 5
    if (rows.counts != width).any():
        return True
    numbers = rows.numbers.reshape(-1, width)
    starts = box_starts(numbers, rows.file, context)
    layouts = [RowLayout(name, start) for start in starts for name in BOX_FORMATS]
    fitting = plausible(layouts, numbers, np.zeros((len(rows), 2)))
    if _YOLO not in fitting:
        return False
    others = [layout for layout in fitting if layout != _YOLO]
    if context.box_format != "cxcywh" and any(o.box_format == context.box_format for o in others):
        raise InputError(
            f"{context.source}: this could be YOLO text, or plain text with the box_format given. "
            f"Set {context.format_option} to yolo or text."
        )
    rivals = [layout for layout in others if layout.start]
    if rivals and not _outside(_YOLO, numbers):
        rivals = [layout for layout in rivals if _outside(layout, numbers) < _ENOUGH_OUTSIDE]

    def found_as(layout: RowLayout) -> int:
        raw = RawAnnotations(
            format="yolo",
            images=images,
            image=rows.file,
            classes=rows.words,
            label=rows.word,
            boxes=layout.boxes(numbers),
            box_format=layout.box_format,
            normalised=True,
            score=numbers[:, 0 if layout.start else 4],
        )
        return _objects_found(raw, context)

    if rivals:
        found, by_rival = found_as(_YOLO), max(map(found_as, rivals))
        # A caller who names Ultralytics' protocol has named the writer, unless the boxes deny it.
        if found <= 2 * by_rival and not (context.val_rules and found >= by_rival):
            raise score_unplaced(numbers, context)
    return True


def _objects_found(raw: RawAnnotations, context: ReadContext) -> int:
    """How many objects have a box on them, if predictions are read this way."""
    assert context.gt is not None
    return len(class_pairs(context.gt, assemble(raw, replace(context, column="boxes"))).gt)


def _outside(layout: RowLayout, numbers: Array) -> int:
    """The boxes that leave their image by more than rounding. Ultralytics clips what it saves."""
    corners = to_xyxy(layout.boxes(numbers), layout.box_format)
    return int((np.abs(corners - 0.5) > 0.501).any(axis=1).sum())


def read_yolo(images: list[Id], rows: TextRows, context: ReadContext) -> RawAnnotations:
    for word, text in enumerate(rows.words):
        if class_number(text) is None:
            raise InputError(
                f"{rows.place(int((rows.word == word).argmax()))}: {brief(text)} is not a class "
                f"number. Correct this line, or set {context.format_option} to text."
            )
    shape = keypoint_shape(rows, context)
    # The numbers of each row's shape, without the score and the track id after them.
    counts = rows.counts if context.is_gt else rows.counts - 1 - _tracked(rows, shape)
    raw = RawAnnotations(
        format="yolo",
        images=images,
        image=rows.file,
        classes=rows.words,
        label=rows.word,
        boxes=_heads(rows),
        box_format="cxcywh",
        normalised=True,
        score=None if context.is_gt else rows.numbers[rows.starts + counts],
        difficult=rows.difficult,
    )
    if shape is not None:
        raw.keypoints = _keypoints(rows, counts, *shape, context)
    elif (counts != 4).any():
        raw = _polygons_or_poses(raw, rows, counts, context)
    check_normalised(raw.boxes, rows.place)
    if raw.score is not None:
        raw.warnings += _check_scores(raw.score, raw.image, context.source)
    elif len(repeats := _repeated_rows(rows, raw.boxes)):
        raw.label = raw.label.copy()
        raw.label[repeats] = -1
        raw.warnings.append(
            f"{context.source}: {len(repeats)} lines repeat an earlier line of their file, and "
            f"count once, as in Ultralytics. The first is {rows.place(int(repeats[0]))}."
        )
    return raw


def _heads(rows: TextRows) -> Array:
    """The first four numbers of each row."""
    return rows.numbers[rows.starts[:, None] + np.arange(4)]


def _tracked(rows: TextRows, shape: tuple[int, int] | None) -> Array:
    """Which rows end in a track id, which makes one number too many for a shape and a score."""
    spare = rows.counts % 2 == 0 if shape is None else rows.counts == 6 + shape[0] * shape[1]
    # Poses of COCO's 17 points, whose shape no file need state, have one number more than that.
    spare = (spare & (rows.counts > 4)) | (shape is None and (rows.counts == 6 + 17 * 3).all())
    last = rows.numbers[(rows.starts + rows.counts - 1)[spare]]
    # Polygons without scores have as many numbers, but do not all end in a whole one.
    return spare & bool(((last >= 1) & (last % 1 == 0)).all())


def _polygons_or_poses(
    raw: RawAnnotations, rows: TextRows, counts: Array, context: ReadContext
) -> RawAnnotations:
    """Longer rows of no stated shape. Poses all have one length, and start with their box."""
    extra = int(counts[0]) - 4
    # Four corners are an oriented box, and with one number less, such a box without its score.
    may_be_poses = context.column == "boxes" and extra > 4 and bool((counts == counts[0]).all())
    if may_be_poses and not context.is_gt and extra % 6 == 3:
        return raw
    _check_counts(rows, counts, context)
    boxes = raw.boxes.copy()
    outlines = _outlines(rows, counts, boxes, context.is_gt)
    polygons = replace(raw, boxes=boxes, outlines=outlines, states_boxes=False)
    if context.column == "boxes":
        polygons.warnings = _check_labels(rows, counts, may_be_poses and context.is_gt, context)
    # A model that was trained on polygons predicts no poses.
    if not may_be_poses or context.gt is None or not context.gt.states_boxes:
        return polygons
    as_poses, as_polygons = _objects_found(raw, context), _objects_found(polygons, context)
    if as_polygons > 2 * as_poses:
        return polygons
    remedy = "Score the predictions.json that Ultralytics writes with save_json=True"
    if as_poses <= 2 * as_polygons:
        raise InputError(f"{context.source}: its lines could be poses or polygons. {remedy}.")
    if extra % 3 == 2:
        raise InputError(
            f"{context.source}: its lines are poses, either with two numbers a point and a score, "
            f"or with three a point and no score. {remedy}; or, if the scores are missing, set "
            "save_conf=True."
        )
    return raw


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


def _outlines(rows: TextRows, counts: Array, boxes: Array, is_gt: bool) -> list[Outline]:
    """The polygons, whose boxes are written into `boxes`."""
    numbers, starts, polygons = rows.numbers, rows.starts, np.flatnonzero(counts > 4)
    points = counts[polygons] // 2
    firsts = np.cumsum(points) - points
    at = (starts[polygons] - 2 * firsts).repeat(points) + 2 * np.arange(points.sum())
    pairs = np.stack([numbers[at], numbers[at + 1]], axis=1)
    least, most = np.minimum.reduceat(pairs, firsts), np.maximum.reduceat(pairs, firsts)
    boxes[polygons] = np.hstack([(least + most) / 2, most - least])
    # A predicted mask of under three points is empty, and a false positive.
    bare = [] if is_gt else _NO_OUTLINE
    spans = zip(starts.tolist(), counts.tolist(), strict=True)
    return [[numbers[start : start + count]] if count > 4 else bare for start, count in spans]


def keypoint_shape(rows: TextRows, context: ReadContext) -> tuple[int, int] | None:
    """The points of a pose and the numbers of a point; None unless these rows are surely poses."""
    scored = context.column == "keypoints"
    extra = int(rows.counts[0]) - 4 - (not context.is_gt) if len(rows) else 0
    # A box, perhaps with a track id, serves beside poses if only boxes are scored.
    if rows.counts.max(initial=0) < 6 + (not context.is_gt) and not scored:
        return None
    if context.keypoint_shape is not None:
        return context.keypoint_shape
    if context.gt is not None and context.gt.keypoints is not None:
        points = context.gt.keypoints.shape[1]
        return points, 2 if 0 <= extra - 2 * points <= 1 and extra < 3 * points else 3
    if extra <= 0 or (rows.counts != rows.counts[0]).any():
        return None
    third = rows.numbers.reshape(len(rows), -1)[:, 6 : 4 + extra : 3]
    # No polygon has a visibility of 2 as a coordinate.
    if extra % 3 == 0 and np.isin(third, (0, 1, 2)).all() and (extra % 2 or (third == 2).any()):
        return extra // 3, 3
    return (extra // 2, 2) if scored else None


def _keypoints(
    rows: TextRows, counts: Array, points: int, each: int, context: ReadContext
) -> Array:
    if (odd := counts != 4 + points * each).any():
        row = int(odd.argmax())
        raise InputError(
            f"{rows.place(row)}: it has {rows.counts[row]} numbers after the class, but a pose is "
            f"a box and {points} points of {each} numbers, and then a prediction's score. "
            "Correct or remove this line."
        )
    at = rows.starts[:, None] + np.arange(4, 4 + points * each)
    found = rows.numbers[at].reshape(len(rows), points, each)
    if each == 3:
        return found
    labelled = (found >= 0).all(axis=2)
    # Converters write 0, 0 for a point that is not labelled, but `val` counts it.
    if context.val_rules is None:
        labelled &= (found > 0).any(axis=2)
    return np.dstack([found, 2.0 * labelled])


def _repeated_rows(rows: TextRows, boxes: Array) -> Array:
    """The rows that equal an earlier one of their file in float32, as Ultralytics compares them."""
    file = rows.file
    keys = (boxes.astype(np.float32) * np.sqrt([2, 3, 5, 7])).sum(axis=1) + 11 * file
    _, codes, uses = np.unique(keys, return_inverse=True, return_counts=True)
    starts, seen, repeats = rows.starts, set(), []
    for row in np.flatnonzero(uses[codes] > 1).tolist():
        numbers = rows.numbers[starts[row] :][: rows.counts[row]].astype(np.float32)
        if (content := (file[row], rows.word[row], numbers.tobytes())) in seen:
            repeats.append(row)
        seen.add(content)
    return np.array(repeats, np.intp)


def _check_scores(scores: Array, files: Array, source: str) -> list[str]:
    """Notice track ids in the place of scores. Unlike percentages, ids never repeat in a file."""
    if not len(scores) or scores.max() <= 1 or scores.min() < 1 or (scores % 1).any():
        return []
    if len(np.unique(files + 1j * scores)) < len(scores):
        return []
    return [
        f"{source}: every line ends in a whole number, up to {scores.max():g}, which is taken as "
        "its score. If those are track ids, the ranking means nothing: in Ultralytics, set "
        "save_conf=True."
    ]


def _check_labels(
    rows: TextRows, counts: Array, may_be_poses: bool, context: ReadContext
) -> list[str]:
    """Notice polygons, scored by their upright boxes, that are probably something else."""
    if not (counts == 8).all() and not may_be_poses:
        return []
    points = rows.numbers[rows.starts[:, None] + np.arange(counts[0])].reshape(len(rows), -1, 2)
    if may_be_poses:
        centres, sizes, rest = points[:, :1], points[:, 1:2], points[:, 2:]
        in_image = (np.abs(centres - 0.5) + sizes / 2 < 0.51).all()
        in_box = (np.abs(rest - centres) <= 0.6 * sizes).all(axis=2) | (rest <= 0).all(axis=2)
        if not in_image or in_box.mean() < 0.9:
            return []
        question = (
            f"{context.source}: its lines could be polygons, or each a box and {rest.shape[1]} "
            f"keypoints. For keypoints, put kpt_shape: [{rest.shape[1]}, 2] in data.yaml."
        )
        if context.format is None:
            raise InputError(f"{question} For polygons, set {context.format_option} to yolo.")
        # A data.yaml without kpt_shape states that there are no poses.
        return (
            [f"{question} As in Ultralytics, they are read as polygons."]
            if len(rows) >= _LEAST_POSES
            else []
        )
    sides = np.diff(points, axis=1)
    parallel = np.abs(sides[:, 0] + sides[:, 2]).max(axis=1) < 0.01
    turned = (np.abs(sides).min(axis=2) > 0.002).any(axis=1)
    if 2 * parallel.sum() <= len(rows) or not (count := (parallel & turned).sum()):
        return []
    return [
        f"{context.source}: {count} of its {len(rows)} lines are rotated boxes, and each is scored "
        "as the upright box around it. To score them as drawn, set iou_type (--iou-type) to obb."
    ]
