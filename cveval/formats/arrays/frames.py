"""A data frame of pandas, Polars or Arrow, with one box a row, as one dict for each image."""

from typing import Any

import numpy as np

from cveval.annotations.ids import image_id
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.io.column_names import (
    CLASS,
    CLASS_NAME,
    CLASS_NUMBER,
    DIFFICULT,
    IMAGE,
    SCORE,
    WHOLE_BOX,
    column_key,
    find_box,
)

_IMAGE = ("imageid", *IMAGE)
_COLUMNS = {
    "labels": (
        "labels",
        "label",
        "categoryid",
        "classid",
        "class",
        "classname",
        *CLASS,
        *CLASS_NAME,
        *CLASS_NUMBER,
    ),
    "scores": ("scores", *SCORE),
    "area": ("area",),
    "iscrowd": ("iscrowd",),
    "difficult": DIFFICULT,
}
# Columns that hold whole boxes, and their format: None where that is left to `box_format`.
_WHOLE_BOXES = {key: name for key, name in WHOLE_BOX.items() if name} | {"boxes": None}


def is_frame(given: object) -> bool:
    return hasattr(type(given), "columns") and hasattr(given, "__getitem__")


def frame_entry(frame: Any, name: str) -> dict[str, Any]:
    """All rows as one image's."""
    columns, entry = _by_plain_name(frame), dict[str, Any]()
    for key, choices in _COLUMNS.items():
        if chosen := [columns[choice] for choice in choices if choice in columns]:
            entry[key] = _values(frame, chosen[0])
    if "labels" not in entry:
        raise _lacks(columns, name, "a column label, class or category_id. Rename it")
    formats, names = find_box(columns)
    if len(formats) == 1:
        boxes = np.stack([_values(frame, columns[one]) for one in names], axis=1)
        return entry | {"boxes": boxes, "box_format": formats[0]}
    for key, box_format in _WHOLE_BOXES.items():
        if key in columns:
            return entry | {"boxes": _values(frame, columns[key]), "box_format": box_format}
    wanted = "xmin, ymin, xmax and ymax; or left, top, width and height; or cx, cy, w and h"
    reason = ", since x and y may be a corner or a centre" if formats else ""
    raise _lacks(columns, name, f"the columns {wanted}. Rename them{reason}")


def frame_entries(frame: Any, name: str) -> list[dict[str, Any]]:
    """The rows of each image, in the order in which images first appear."""
    columns, whole = _by_plain_name(frame), frame_entry(frame, name)
    if not (chosen := [columns[choice] for choice in _IMAGE if choice in columns]):
        raise _lacks(columns, name, "a column image_id. Add it, or give a list of one frame each")
    values, image = numbered(np.asarray(frame[chosen[0]]).astype(object))
    order, box_format = np.argsort(image, kind="stable"), whole.pop("box_format")
    cuts = np.cumsum(np.bincount(image))[:-1]
    parts = {key: np.split(column[order], cuts) for key, column in whole.items()}
    return [
        {key: column[at] for key, column in parts.items()}
        | {"image_id": image_id(value, f"An image of {name}"), "box_format": box_format}
        for at, value in enumerate(values)
    ]


def _by_plain_name(frame: Any) -> dict[str, object]:
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return {column_key(str(name)): name for name in names}


def _values(frame: Any, column: object) -> Array:
    values = np.asarray(frame[column])
    if values.dtype != object:
        return values
    members = values.tolist()
    try:
        array = np.array(members)
    except ValueError:
        return values
    # NumPy would turn a missing value among texts into the text "nan".
    is_mixed = array.dtype.kind == "U" and not all(isinstance(one, str) for one in members)
    return values if is_mixed else array


def _lacks(columns: dict[str, object], name: str, wanted: str) -> InputError:
    return InputError(f"{name} has the columns {some(columns.values(), 12)}, but needs {wanted}.")
