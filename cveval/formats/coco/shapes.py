"""The "segmentation" and "keypoints" of COCO annotations, by both routes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cveval.annotations.masks import build_masks
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.coco.general import as_numbers
from cveval.formats.coco.records import Columns, NumberLists, RaggedField, Shapes
from cveval.kernels.instance_masks import LENGTHS, NO_MASK, POLYGONS, TEXT, Masks
from cveval.kernels.json_numbers import number_space
from cveval.kernels.json_shapes import LONGEST_SIDE, MaskColumns, scan_masks

Place = Callable[[int], str]
_MASK_COLUMNS = [f"mask_{name}" for name in MaskColumns._fields]
_NO_NUMBERS = np.empty(0)


def masks_of(segmentations: Sequence[object], place: Place) -> Masks:
    """Unchecked masks from COCO segmentations of any form."""
    return build_masks(*convert_mask_columns(segmentations, place).values())


def assemble_shapes(columns: Columns, place: Place, may_lack_points: Array | None = None) -> Shapes:
    """The `masks` and `keypoints` of an `Annotations`, as far as they were read."""
    shapes: Shapes = {}
    if "mask_kind" in columns:
        shapes["masks"] = build_masks(*(columns[name] for name in _MASK_COLUMNS))
    if "keypoint_count" in columns:
        counts = columns["keypoint_count"]
        usual = int(counts[(counts > 0).argmax()]) if len(counts) else 0
        wrong = (counts != usual) | (counts == 0) | (counts % 3 != 0)
        if may_lack_points is not None and usual:
            wrong &= (counts > 0) | ~may_lack_points
        if wrong.any():
            row = int(wrong.argmax())
            wanted = (
                f"another has {usual}" if counts[row] != usual else "it needs three for each point"
            )
            raise InputError(
                f'{place(row)}: "keypoints" has {counts[row]} numbers, but {wanted}. Give every '
                "object x, y and visibility for each point, or use another iou_type."
            )
        points = columns["keypoint_numbers"].reshape(np.count_nonzero(counts), usual // 3, 3)
        if len(points) < len(counts):
            written, points = points, np.zeros((len(counts), usual // 3, 3))
            points[counts > 0] = written
        shapes["keypoints"] = points
    return shapes


def scan_mask_columns(text: Array, starts: Array) -> Columns | None:
    rows = len(starts)
    lengths, counts = np.empty((2, rows), np.int64)
    kind, size = np.empty(rows, np.int8), np.empty((rows, 2), np.int64)
    out = MaskColumns(kind, size, lengths, np.empty_like(text), counts, np.empty(len(text) // 2))
    if scan_masks(text, starts, out, number_space()) < 0:
        return None
    out = out._replace(text=out.text[: lengths.sum()], numbers=out.numbers[: counts.sum()])
    return dict(zip(_MASK_COLUMNS, out, strict=True))


def convert_mask_columns(values: Sequence[object], place: Place) -> Columns:
    parsed = []
    for row, value in enumerate(values):
        if (mask := _parse_mask(value)) is None:
            raise InputError(
                f"{place(row)}: its segmentation is {brief(value)}, but must be polygons, "
                '[[x, y, ...], ...], or an RLE, {"size": [height, width], "counts": ...}, '
                "with finite numbers. Correct or remove this entry."
            )
        parsed.append(mask)
    kinds, sizes, texts, numbers = zip(*parsed, strict=True) if parsed else ((), (), (), ())
    out = MaskColumns(
        np.array(kinds, np.int8),
        np.array(sizes, np.int64).reshape(-1, 2),
        np.array(list(map(len, texts)), np.int64),
        np.frombuffer(b"".join(texts), np.uint8),
        np.array(list(map(len, numbers)), np.int64),
        np.concatenate([_NO_NUMBERS, *filter(len, numbers)]),
    )
    return dict(zip(_MASK_COLUMNS, out, strict=True))


def _parse_mask(value: object) -> tuple[int, tuple[int, int], bytes, Array] | None:
    """Kind, size, text and numbers; None if this is no segmentation."""
    if isinstance(value, dict | Mapping):
        size, counts = _size(value.get("size")), value.get("counts")
        if size is None:
            return None
        if isinstance(counts, str | bytes):
            text = counts.encode(errors="replace") if isinstance(counts, str) else counts
            return TEXT, size, text, _NO_NUMBERS
        lengths = as_numbers(counts)
        return None if lengths is None or lengths.ndim != 1 else (LENGTHS, size, b"", lengths)
    if not isinstance(value, list | tuple | np.ndarray) or not len(value):
        absent = value is None or isinstance(value, list | tuple | np.ndarray)
        return (NO_MASK, (0, 0), b"", _NO_NUMBERS) if absent else None
    pieces = []
    # A lone polygon is sometimes written without the outer list.
    for part in [value] if isinstance(value[0], int | float) else value:
        xy = as_numbers(part)
        if xy is None or not (xy.ndim == 1 or xy.shape[1:] == (2,)):
            return None
        pieces += [np.array([xy.size], np.float64), xy.ravel()]
    return POLYGONS, (0, 0), b"", np.concatenate(pieces)


def _size(size: Any) -> tuple[int, int] | None:
    try:
        height, width = size
        sound = 1 <= height <= LONGEST_SIDE and 1 <= width <= LONGEST_SIDE
        return (int(height), int(width)) if sound and height % 1 == width % 1 == 0 else None
    except (TypeError, ValueError):
        return None


def _convert_keypoints(values: Sequence[object], place: Place) -> Columns:
    lists = []
    for row, value in enumerate(values):
        if (numbers := _NO_NUMBERS if value is None else as_numbers(value)) is None:
            raise InputError(
                f"{place(row)}: its keypoints are {brief(value)}, but must be finite numbers, "
                "[x, y, visibility, ...]. Write a point that is not known as 0, 0, 0."
            )
        lists.append(numbers.ravel())
    counts = np.array(list(map(len, lists)), np.int64)
    return {"keypoint_count": counts, "keypoint_numbers": np.concatenate([_NO_NUMBERS, *lists])}


SHAPES = (
    RaggedField("segmentation", scan_mask_columns, convert_mask_columns),
    RaggedField("keypoints", NumberLists("keypoint_count", "keypoint_numbers"), _convert_keypoints),
)
