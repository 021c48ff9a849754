"""COCO JSON whose boxes are oriented, in whichever field their writer put them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cveval.annotations.boxes import to_xywh, to_xyxy
from cveval.annotations.columns import Annotations
from cveval.annotations.quads import (
    areas,
    extents,
    from_angles,
    from_upright,
    needs_angles,
    only_upright,
)
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.coco.general import as_numbers
from cveval.formats.coco.records import Columns, RaggedField, Records
from cveval.kernels.json_numbers import number_space
from cveval.kernels.json_records import PLACE
from cveval.kernels.json_shapes import scan_number_lists

# The counts of numbers that each field may hold. An entry is read from the first that it has:
# Ultralytics writes both "poly" and "rbox", and rounds the angle more coarsely than the corners.
_LENGTHS = {"poly": (8,), "rbox": (5,), "obb": (5,), "bbox": (4, 5, 8)}
# Ultralytics fixes the angle of "rbox", and hotcoco that of "obb".
_FIXED_ANGLES = {"rbox": "cw-radians", "obb": "cw-radians"}
_FORMS = {4: "an upright box", 5: "a centre, a size and an angle", 8: "four corners"}
_BLOCK = 1 << 15


def is_upright(records: Records) -> bool:
    """Whether no entry states an angle or corners in a field for boxes."""
    columns = records.columns
    if "turn" in columns and columns["turn"].any():
        return False
    return all(np.isin(columns[f"{key}_count"], (0, 4)).all() for key in _LENGTHS)


def with_polygons(records: Records) -> Records:
    """PaddleDetection has the corners in "segmentation". If all have four, they become "poly"."""
    from cveval.kernels.instance_masks import NO_MASK, POLYGONS

    columns = records.columns
    masks = {key: columns.pop(key) for key in list(columns) if key.startswith("mask_")}
    kind, counts = masks["mask_kind"], masks["mask_number_count"]
    # A polygon is stored as the count of its coordinates, and then those.
    is_quad = (kind == POLYGONS) & (counts == 9)
    if (is_quad | (kind == NO_MASK)).all():
        polygons = masks["mask_numbers"].reshape(-1, 9)
        if (polygons[:, 0] == 8).all():
            columns |= {"poly_count": 8 * is_quad, "poly_numbers": polygons[:, 1:].ravel()}
    return records


def with_boxes(records: Records, angles: str | None, place: Callable[[int], str]) -> Records:
    """Turn the columns of `SHAPES` into corners, and into the upright boxes around those."""
    count, columns = len(records), records.columns
    quads, area, angle = np.empty((count, 4, 2)), np.empty(count), np.full(count, np.nan)
    waiting, upright, turn = np.ones(count, bool), 0, columns.get("turn", np.zeros(count))
    for key, lengths in _LENGTHS.items():
        counts, numbers = columns.pop(f"{key}_count"), columns.pop(f"{key}_numbers")
        starts, chosen = np.cumsum(counts) - counts, waiting & (counts > 0)
        waiting &= ~chosen
        if (odd := chosen & ~np.isin(counts, lengths)).any():
            forms = " or ".join(f"{length} ({_FORMS[length]})" for length in lengths)
            raise InputError(
                f'{place(int(odd.argmax()))}: its "{key}" has {counts[odd.argmax()]} '
                f"numbers, but must have {forms}. Correct or remove this entry."
            )
        for length in lengths:
            found = np.flatnonzero(chosen & (counts == length))
            convention = _FIXED_ANGLES.get(key, angles)
            if length == 5 and len(found) and convention is None:
                raise needs_angles(place(int(found[0])))
            upright += int(np.count_nonzero(turn[found] == 0)) if length == 4 else 0
            # Block by block, so that no temporary array is as large as the columns.
            for rows in np.split(found, range(_BLOCK, len(found), _BLOCK)) if len(found) else ():
                values = numbers[starts[rows, None] + np.arange(length)]
                quads[rows], area[rows] = _quads(values, str(convention))
                if length == 4 and (turned := turn[rows] != 0).any():
                    corner, size = values[turned, :2], values[turned, 2:]
                    boxes = np.column_stack([corner + size / 2, size, turn[rows[turned]]])
                    quads[rows[turned]] = from_angles(boxes, "cw-degrees")
                angle[rows] = values[:, 4] if length == 5 and key == "bbox" else np.nan
    if waiting.any():
        raise InputError(
            f'{place(int(waiting.argmax()))}: it has no "bbox", "rbox", "obb" or "poly". '
            "Add its oriented box, or remove the entry."
        )
    columns["bbox"] = to_xywh(extents(quads), "xyxy")
    columns["present"] |= 1 << list(records.fields).index("bbox")
    if "area" in records.fields:
        area = np.where(records.has("area"), columns["area"], area)
    columns |= {"quads": quads, "quad_area": area, "upright": np.array([0 < count == upright])}
    columns |= {} if np.isnan(angle).all() else {"angle": angle}
    return records


def with_quads(side: Annotations, records: Records) -> Annotations:
    """Add what `with_boxes` found to the side that was made of its records."""
    columns = records.columns
    warnings = side.warnings + ([only_upright(side.source)] if columns["upright"][0] else [])
    return replace(
        side,
        quads=columns["quads"],
        area=columns["quad_area"],
        angle=columns.get("angle"),
        warnings=warnings,
    )


def _quads(values: Array, angles: str) -> tuple[Array, Array]:
    """The corners and the areas of boxes that have equally many numbers."""
    with np.errstate(all="ignore"):
        if values.shape[1] == 8:
            return values.reshape(-1, 4, 2), areas(values.reshape(-1, 4, 2))
        area = np.abs(values[:, 2] * values[:, 3])
        if values.shape[1] == 5:
            return from_angles(values, angles), area
        return from_upright(to_xyxy(values, "xywh")), area


def _scan(key: str, text: Array, starts: Array) -> Columns | None:
    counts, numbers = np.empty(len(starts), np.int64), np.empty(len(text) // 2)
    total = scan_number_lists(text, starts, counts, numbers, number_space())
    return None if total < 0 else {f"{key}_count": counts, f"{key}_numbers": numbers[:total]}


def _convert(key: str, values: Sequence[object], place: Callable[[int], str]) -> Columns:
    rows = [row for row, value in enumerate(values) if value is not None]
    counts, given = np.zeros(len(values), np.int64), [values[row] for row in rows]
    if (numbers := as_numbers(given)) is not None:
        counts[rows] = numbers.size // max(len(rows), 1)
        return {f"{key}_count": counts, f"{key}_numbers": numbers.ravel()}
    lists = []
    for row, value in zip(rows, given, strict=True):
        if (numbers := as_numbers(value)) is None:
            raise InputError(
                f"{place(row)}: {key} is {brief(value)}, but must be finite numbers. Correct "
                "or remove this entry."
            )
        lists.append(numbers.ravel())
        counts[row] = numbers.size
    return {f"{key}_count": counts, f"{key}_numbers": np.concatenate(lists)}


FIELDS = dict.fromkeys(_LENGTHS, PLACE)
SHAPES = [RaggedField(key, partial(_scan, key), partial(_convert, key)) for key in _LENGTHS]
