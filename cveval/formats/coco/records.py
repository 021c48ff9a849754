"""The fields of COCO annotations as columns: what the scanner and the general reader both give."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.json_records import BOX, FLAG, INTEGER, NUMBER, PLACE

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks

Columns: TypeAlias = dict[str, Array]
# An object as `json` reads it, which nothing has checked yet.
JsonObject: TypeAlias = dict[str, Any]

# Kinds by key, the commonest keys first.
_SHARED = {"image_id": INTEGER, "category_id": INTEGER, "bbox": BOX}
_SHAPES = {"segmentation": PLACE, "keypoints": PLACE}
PRED_FIELDS = _SHARED | {"score": NUMBER} | _SHAPES
# What names an entry in a message.
ID_KEYS = ("id", "image_id", "video_id")
# What some writers add to each result.
NAME_KEYS = ("file_name", "category_name")
GT_FIELDS = _SHARED | {"id": INTEGER, "area": NUMBER, "iscrowd": FLAG} | _SHAPES
GT_FIELDS |= {"ignore": FLAG, "num_keypoints": INTEGER}
IMAGE_FIELDS = {"id": INTEGER, "width": NUMBER, "height": NUMBER}


class Shapes(TypedDict, total=False):
    """The columns of `Annotations` that were read beside the boxes."""

    masks: "Masks"
    keypoints: Array


class NumberLists(NamedTuple):
    """The columns of a flat list of numbers, which is read in one pass with its record."""

    counts: str
    numbers: str


class RaggedField(NamedTuple):
    """How to turn a field of varying length into columns, by each of the two routes."""

    key: str
    # From padded text and the position of each row's value, or -1. None declines the text.
    scan: Callable[[Array, Array], Columns | None] | NumberLists
    # From each row's value, or None, and a function that names a row for an error.
    convert: Callable[[Sequence[object], Callable[[int], str]], Columns]


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """A COCO file: its annotations as columns, and everything else as `json` reads it."""

    source: str
    fields: dict[str, int]
    # One column for each field, undefined in the rows that lack it, and "present": a bit for each.
    columns: Columns
    # The dataset without its annotations, or None for a bare list.
    header: JsonObject | None

    def __len__(self) -> int:
        return len(self.columns["present"])

    def has(self, key: str) -> Array:
        """Which rows have this field."""
        return self.columns["present"] & (1 << list(self.fields).index(key)) != 0

    def any_has(self, key: str) -> bool:
        """Whether some row has this field."""
        return bool(self._in_any >> list(self.fields).index(key) & 1)

    def all_have(self, key: str) -> bool:
        """Whether every row has this field."""
        return bool(self._in_all >> list(self.fields).index(key) & 1)

    @cached_property
    def _in_all(self) -> int:
        return int(np.bitwise_and.reduce(self.columns["present"], initial=-1))

    @cached_property
    def _in_any(self) -> int:
        return int(np.bitwise_or.reduce(self.columns["present"]))


class ScannedImages(NamedTuple):
    """A sound list of flat objects in `text`, with where each begins and where the list ends."""

    records: Records
    text: bytes
    edges: Array

    def entries(self, rows: Array) -> list[JsonObject]:
        """Some of the objects, as `json` reads them."""
        spans = zip(self.edges[rows].tolist(), self.edges[rows + 1].tolist(), strict=True)
        objects = b",".join(self.text[start:stop].rstrip(b",] \t\n\r") for start, stop in spans)
        return json.loads(b"[%s]" % objects)
