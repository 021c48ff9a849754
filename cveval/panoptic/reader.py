"""Reads the JSON of the COCO panoptic format into columns."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.errors import InputError, brief
from cveval.io.json_text import parse_documents
from cveval.io.paths import is_file, is_folder
from cveval.io.source import Source
from cveval.labels.settings import MaskSettings

# A colour has 24 bits, and a grey file may have 32.
ID_LIMIT = 1 << 32
# The annotations may lie between the images and the categories.
_BYTES_SEEN = 1 << 18
# A file, its parsed content, or just its annotations.
PanopticSource: TypeAlias = PathLike | Mapping[str, object] | Sequence[Mapping[str, object]]


class Category(NamedTuple):
    """`is_thing` is None if the file does not say."""

    id: int
    name: str
    is_thing: bool | None


class Panoptic(NamedTuple):
    """One side. `image_ids` are text, so that 7 and "7" are the same image.

    The other arrays have an entry for each segment, in the order of the file. `image` is its
    index in `image_ids` and `paths`. `area` is NaN where none is stated.
    """

    name: str
    image_ids: list[str]
    paths: list[str]
    image: Array
    id: Array
    category_id: Array
    is_crowd: Array
    area: Array

    def where(self, segment: int) -> str:
        """Say where a segment is listed, for a message."""
        image_id = self.image_ids[self.image[segment]]
        return f"{self.name}, image {image_id}, segment {self.id[segment]}"


def read_panoptic(
    source: PanopticSource, folder: PathLike | None, side: str
) -> tuple[Panoptic, list[Category], dict[str, dict[str, Any]]]:
    """Read "gt" or "pred" from a path or a parsed document. "pred" may list no categories.

    The last value is the ground truth's entries of "images", by id.
    """
    name, document = "The ground truth" if side == "gt" else "The prediction", source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        file = Source.open(name)
        documents = parse_documents(file.read(0, file.size), name)
        document = documents[0] if len(documents) == 1 else documents
        folder = os.path.splitext(name.removesuffix(".gz"))[0] if folder is None else folder
    records = document.get("annotations") if isinstance(document, Mapping) else document
    if not isinstance(records, list | tuple):
        raise InputError(f'{name}: it has no list "annotations". Give a COCO panoptic file.')
    for number, record in enumerate(records):
        _check_record(record, name, number)
    if folder is None or not is_folder(folder):
        found = "it is no file, so" if folder is None else f"{os.fspath(folder)} is no folder, so"
        raise InputError(
            f"{name}: {found} its PNG files cannot be found. Name their folder with "
            f"{side}_folder (--{side}-folder)."
        )
    image_ids = [_as_text(record["image_id"]) for record in records]
    if len(set(image_ids)) < len(image_ids):
        raise InputError(
            f"{name}: image {Counter(image_ids).most_common(1)[0][0]} has several annotations. "
            "Keep one for each image, with all of its segments."
        )
    paths = [os.path.join(folder, record["file_name"]) for record in records]
    segments = [segment for record in records for segment in record["segments_info"]]
    image = np.repeat(np.arange(len(records)), [len(record["segments_info"]) for record in records])

    def column(key: str, least: int, limit: int, default: float | None = None) -> Array:
        values = [s.get(key, default) if isinstance(s, dict) else None for s in segments]
        numbers = _numbers(values)
        is_valid = (numbers >= least) & (numbers < limit) & (key == "area" or numbers % 1 == 0)
        for bad in np.flatnonzero(~is_valid):
            if values[bad] is not math.nan or default is not math.nan:
                raise InputError(
                    f"{name}, image {image_ids[image[bad]]}: the segment {brief(segments[bad])} "
                    f'needs "{key}" to be a whole number from {least} to {limit - 1}. Correct it.'
                )
        return numbers

    is_gt = side == "gt"
    columns = Panoptic(
        name,
        image_ids,
        paths,
        image,
        column("id", 1, ID_LIMIT).astype(np.int64),
        column("category_id", -ID_LIMIT, ID_LIMIT).astype(np.int64),
        column("iscrowd", 0, 2, 0) == 1 if is_gt else np.zeros(len(image), bool),
        column("area", 1, 2**53, math.nan) if is_gt else np.full(len(image), math.nan),
    )
    if not is_gt:
        return columns, _own_categories(document, name), {}
    categories, listed = _categories(document, name), cast(Any, document).get("images")
    entries = (one for one in listed if isinstance(one, Mapping)) if type(listed) is list else ()
    return columns, categories, {_as_text(entry.get("id")): dict(entry) for entry in entries}


def reading(resize: bool) -> MaskSettings:
    """Give the settings under which the PNG files are read."""
    return MaskSettings(ignore_index=None, resize=resize, instances=True, panoptic=True)


def holds_segments(path: str) -> bool:
    """Tell whether a file starts or ends as only a COCO panoptic file does."""
    if not is_file(path):
        return False
    try:
        file = Source.open(path)
        ends = (0, min(_BYTES_SEEN, file.size)), (max(0, file.size - _BYTES_SEEN), file.size)
        return any(b'"segments_info"' in bytes(file.read(*end)) for end in ends)
    except InputError:
        return False


def _check_record(record: object, name: str, number: int) -> None:
    for key, kinds, wording in (
        ("segments_info", list | tuple, "a list"),
        ("file_name", str, "text"),
        ("image_id", str | Real, "a number or text"),
    ):
        value = record.get(key) if isinstance(record, Mapping) else None
        if not isinstance(value, kinds) or (key == "file_name" and "\0" in str(value)):
            raise InputError(
                f'{name}, annotation {number}: it needs "{key}" as {wording}. Give a COCO panoptic '
                "file; boxes and instance masks are for evaluate_detections (cveval detect)."
            )


def _as_text(image_id: object) -> str:
    return str(int(image_id) if isinstance(image_id, float) and image_id.is_integer() else image_id)


def _numbers(values: Sequence[Any]) -> Array:
    """Doubles, with NaN for whatever is no number of a sensible size."""
    if set(map(type, values)) <= {int} and max(map(abs, values), default=0) < 2**63:
        return np.array(values, np.float64)
    return np.array([value if _is_number(value) else math.nan for value in values], np.float64)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_) and -(2**63) < cast(int, value) < 2**63


def _own_categories(document: object, name: str) -> list[Category]:
    """panopticapi never reads a prediction's categories, so a flawed list is no error."""
    try:
        return _categories(document, name)
    except InputError:
        return []


def _categories(document: object, name: str) -> list[Category]:
    records = document.get("categories") if isinstance(document, Mapping) else None
    if not records or not isinstance(records, list | tuple):
        raise InputError(
            f'{name}: it has no "categories". Give the ground truth first, then the prediction.'
        )
    found: dict[int, Category] = {}
    ids = _numbers([record.get("id") if isinstance(record, dict) else None for record in records])
    for record, number in zip(records, ids.tolist(), strict=True):
        if not number.is_integer() or abs(number) > ID_LIMIT or number in found:
            raise InputError(
                f'{name}: the category {brief(record)} needs a whole number as its "id", and one '
                "that no other has. Correct it."
            )
        flag = record.get("isthing")
        is_thing = bool(flag) if flag in (0, 1) else None
        found[int(number)] = Category(int(number), str(record.get("name") or int(number)), is_thing)
    return list(found.values())
