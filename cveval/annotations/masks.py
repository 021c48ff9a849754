"""The column of instance masks: building it, checking it and measuring it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cveval.annotations.columns import Annotations
from cveval.base import limits
from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError
from cveval.kernels import runs
from cveval.kernels.instance_masks import (
    IMAGE_UNSIZED,
    MASK_MISSING,
    NO_MASK,
    NO_USABLE_PART,
    OTHER_SIZE,
    POLYGONS,
    SPACE_ROWS,
    Masks,
    measure_masks,
    size_masks,
)

_AGAIN = "Encode the mask again."
FAULTS = {
    runs.BAD_CHARACTER: f"its RLE string is damaged: a character is wrong or missing. {_AGAIN}",
    runs.NEGATIVE_RUN: f"its RLE has a run that is negative or not a whole number. {_AGAIN}",
    runs.WRONG_TOTAL: f"the runs of its RLE do not add up to its height times width. {_AGAIN}",
    NO_USABLE_PART: "its polygon has fewer than three points. Correct or remove this object.",
}
_SIZE_FAULTS = {
    MASK_MISSING: "it has no segmentation. Add one, remove the object, or use iou_type bbox.",
    IMAGE_UNSIZED: 'a polygon needs the size of its image. Give the image a "width" and "height".',
    OTHER_SIZE: "its mask is {} high and {} wide, but the image is {} high and {} wide. Resize "
    "masks to their image before encoding them.",
}


def build_masks(
    kind: Array, size: Array, text_length: Array, text: Array, number_count: Array, numbers: Array
) -> Masks:
    """Masks from the length of each object's stretch of text and of numbers."""
    text_offsets, number_offsets = np.zeros((2, len(kind) + 1), np.int64)
    np.cumsum(text_length, out=text_offsets[1:])
    np.cumsum(number_count, out=number_offsets[1:])
    reach = np.full((len(kind), 3), -1, np.int64)
    return Masks(kind, size, text_offsets, text, number_offsets, numbers, reach)


def polygon_masks(objects: Iterable[Sequence[ArrayLike]]) -> Masks:
    """Masks from each object's parts, each a flat [x, y, ...]. Their sizes are their images'."""
    counts, numbers = [], []
    for parts in objects:
        flat = [np.asarray(part, np.float64).ravel() for part in parts]
        counts.append(sum(len(part) + 1 for part in flat))
        for part in flat:
            numbers += [np.array([len(part)], np.float64), part]
    lengths = np.array(counts, np.int64)
    kind = np.where(lengths, POLYGONS, NO_MASK).astype(np.int8)
    size, text = np.zeros((len(kind), 2), np.int64), np.empty(0, np.uint8)
    pool = np.concatenate([np.empty(0), *numbers])
    return build_masks(kind, size, np.zeros_like(lengths), text, lengths, pool)


def with_room(attempt: Callable[[Array], int], what: Callable[[int], str]) -> int:
    """Call a kernel with ever more work space, until its status is other than NO_ROOM."""
    room = 1 << 13
    while (status := attempt(np.empty((SPACE_ROWS, room), np.int64))) < 0:
        if status % -8 != runs.NO_ROOM:
            break
        limits.MASK_RUNS.check(room + 1, what(status // -8))
        room *= 8 if room < 1 << 22 else 2
    return status


def complete_masks(side: Annotations, scored: bool, threads: int) -> Annotations:
    """Check the masks, give polygons their image's size, and fill in NaN areas and boxes.

    If the masks are not `scored`, only those that stand in for a box or an area are looked at.
    """
    if side.masks is None:
        if len(side):
            raise InputError(f"{side.source}: it has no masks. Score it with iou_type bbox.")
        return replace(side, masks=polygon_masks([]))
    area, boxes = side.area, side.boxes
    unknown = np.isnan(area) | np.isnan(boxes[:, 0])
    if unknown.any():
        area, boxes = area.copy(), boxes.copy()
        area[unknown & (side.image < 0)] = boxes[unknown & (side.image < 0)] = 0
    given, known = side.masks, np.zeros((len(side.images) + 1, 2), np.int64)
    if side.images.sizes is not None:
        known[:-1] = np.minimum(side.images.sizes[:, ::-1], 2**31 - 1)
    masks = given._replace(size=np.empty_like(given.size), reach=np.empty_like(given.reach))

    def complete(ends: tuple[int, int]) -> None:
        part = slice(*ends)
        checked = (side.image[part] >= 0) & (unknown[part] | scored)
        _fill_sizes(side, given, part, checked, known, masks.size[part])
        np.copyto(masks.reach[part], given.reach[part])
        measure(masks, np.flatnonzero(checked) + part.start, area, boxes, side.place)

    map_tasks(complete, even_ranges(len(side), threads, 8192), threads)
    return replace(side, masks=masks, area=area, boxes=boxes)


def measure(
    masks: Masks, rows: Array, area: Array, boxes: Array, place: Callable[[int], str]
) -> None:
    """Check some masks, and fill in their `reach` and each area and box that is NaN."""
    farthest = float(min(limits.POLYGON_COORDINATE.value, 2**31 // 5 - 1))
    status = with_room(
        lambda space: measure_masks(masks, rows, farthest, area, boxes, space), place
    )
    row, fault = divmod(status, -8)
    if fault == runs.FAR_VERTEX:
        limits.POLYGON_COORDINATE.check(2**63, f"{place(row)}: its polygon")
    if fault:
        raise InputError(f"{place(row)}: {FAULTS[fault]}")


def _fill_sizes(
    side: Annotations, masks: Masks, part: slice, checked: Array, known: Array, size: Array
) -> None:
    """Write the height and width of some masks. Those that are `checked` must fit their image."""
    stated, image = masks.size[part], side.image[part]
    status = size_masks(masks.kind[part], stated, image, known, checked, size)
    row, fault = divmod(status, -8) if status < 0 else (status, 0)
    if fault:
        reason = _SIZE_FAULTS[fault].format(*stated[row], *size[row])
        raise InputError(f"{side.place(part.start + row)}: {reason}")
    if checked.any():
        limits.PIXELS.check(int(size[row].prod()), f"{side.place(part.start + row)}: its mask")
