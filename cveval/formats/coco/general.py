"""The general route: columns from the dicts and lists of `json`, or of a caller."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cveval.annotations.columns import as_id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.coco.records import ID_KEYS, Columns, RaggedField, Records
from cveval.io.json_text import parse_documents
from cveval.io.source import Source
from cveval.kernels.json_records import BOX, FLAG, INTEGER, PLACE

Place = Callable[[int], str]


def load_document(source: Source) -> Any:
    """The content of a COCO file. JSON Lines, even of one line, become a list."""
    values = parse_documents(source.read(0, source.size), source.name)
    first = values[0]
    lone_record = isinstance(first, dict) and "image_id" in first and "annotations" not in first
    return values if len(values) > 1 or lone_record else first


def convert(
    document: object, name: str, fields: dict[str, int], shapes: Sequence[RaggedField]
) -> Records:
    """Columns from a dataset or a list of annotations, neither of which is changed."""
    header, rows = None, document
    if isinstance(document, Mapping):
        header = {key: value for key, value in document.items() if key != "annotations"}
        rows = document.get("annotations")
    if not isinstance(rows, list | tuple):
        found = f"the keys {brief(list(header))}" if header else brief(document)
        raise InputError(
            f'{name}: COCO JSON is a list, or an object with a list named "annotations", but this '
            f"has {found}. Check that it is the right file, and export it as COCO JSON."
        )
    if not set(map(type, rows)) <= {dict}:
        for row, record in enumerate(rows):
            if not isinstance(record, Mapping):
                raise InputError(
                    f"{name}, entry {row}: {brief(record)} is not an object. Write each as "
                    '{"image_id": ..., "category_id": ..., "bbox": [x, y, width, height], ...}.'
                )

    def place(row: int) -> str:
        ids = [f"{key} {brief(rows[row][key])}" for key in ID_KEYS if key in rows[row]]
        return f"{name}, entry {row}" + (f" ({', '.join(ids)})" if ids else "")

    columns: Columns = {"present": np.zeros(len(rows), np.int16)}
    for bit, (key, kind) in enumerate(fields.items()):
        values = [record.get(key) for record in rows]
        if kind == PLACE:
            has = [key in record for record in rows]
        else:
            has = [value is not None for value in values]
            if kind == BOX:
                has = [value is not None and not _is_empty(value) for value in values]
            columns[key] = _column(key, kind, values, has, place)
        columns["present"] |= np.array(has, np.int16) << bit
    for shape in shapes:
        columns |= shape.convert([record.get(shape.key) for record in rows], place)
    return Records(name, fields, columns, header)


def as_numbers(value: object, shape: tuple[int, ...] | None = None) -> Array | None:
    """A float64 array; None unless every number is finite and the shape is the one given."""
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
    return numbers if shape in (None, numbers.shape) and np.isfinite(numbers).all() else None


def _is_empty(value: object) -> bool:
    return isinstance(value, list) and not value


def _column(key: str, kind: int, values: Sequence[object], has: list[bool], place: Place) -> Array:
    shape = (4,) if kind == BOX else ()
    if not any(has):
        return np.zeros((len(values), *shape), np.int64 if kind in (INTEGER, FLAG) else np.float64)
    if not all(has):
        blank = [0] * 4 if kind == BOX else 0
        values = [value if given else blank for value, given in zip(values, has, strict=True)]
    if kind == INTEGER and key != "num_keypoints":
        return _ids(key, values, place)
    column = as_numbers(values, (len(values), *shape))
    if column is None:
        row = next(row for row, value in enumerate(values) if as_numbers(value, shape) is None)
        wanted = "4 finite numbers: x, y, width and height" if shape else "a finite number"
        remedy = "Correct or remove this entry."
        if shape and any(as_numbers(values[row], (count,)) is not None for count in (5, 8)):
            remedy = "If it is an oriented box, set iou_type (--iou-type) to obb."
        raise InputError(
            f"{place(row)}: {key} is {brief(values[row])}, but must be {wanted}. {remedy}"
        )
    return column


def _ids(key: str, values: Sequence[Any], place: Place) -> Array:
    if not set(map(type, values)) <= {int, str}:
        ids = [as_id(value) for value in values]
        if None in ids:
            row = ids.index(None)
            raise InputError(
                f"{place(row)}: {key} is {brief(values[row])}, but an id must be a whole number "
                "or text. Correct this entry."
            )
        values = ids
    fits = set(map(type, values)) == {int} and -(2**63) <= min(values) <= max(values) < 2**63
    return np.array(values, np.int64 if fits else object)
