"""One side of an evaluation as columns: what every reader gives and the engine takes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import repeat
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.base.aliases import Array
from cveval.errors import brief
from cveval.kernels.sorting import look_up

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks
    from cveval.kernels.mask_tracks import Tracks

Id: TypeAlias = int | str
# The names and the entries of some members of a catalog.
Details: TypeAlias = tuple[list[str | None], list[dict[str, Any]]]
Member = TypeVar("Member")
# The side of images whose sizes are unknown. As a power of two, it rounds no fraction.
NOMINAL_SIDE = 65536.0
# The key, in an image's entry, of the classes that were verified to be present or absent there.
VERIFIED = "verified_category_ids"
# Likewise, of the classes that were verified to be absent together with all their descendants.
ABSENT_BRANCHES = "absent_supercategory_ids"
# The key, in a class's entry, of all the classes above it in a hierarchy.
ANCESTORS = "ancestor_ids"
# The key that marks an image which the protocol's own evaluator would not load.
CORRUPT = "dropped_as_corrupt"


def as_id(value: Any) -> Id | None:
    """An id by its value, so that 7.0 is 7; None if it is neither text nor a whole number."""
    if type(value) is int or isinstance(value, str):
        return value
    try:
        return int(value) if int(value) == value else None
    except (TypeError, ValueError, OverflowError):
        return None


def distinct_names(names: Sequence[str], ids: Sequence[Id]) -> list[str]:
    """Each name, with its id where that is not enough: ImageNet has two classes called crane."""
    uses = Counter(names)
    pairs = zip(names, ids, strict=True)
    return [name if uses[name] == 1 else f"{name} ({value!r})" for name, value in pairs]


def id_order(value: Id) -> tuple[bool, Id]:
    """The sort key of ids: numbers by value, then text."""
    return isinstance(value, str), value


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """The images or the classes that one side knows. The ground truth's are sorted by id."""

    ids: list[Id]
    # File names of images, or names of classes, where the format has them.
    names: list[str | None] | None = field(default_factory=NoneType)
    # For images: (n, 2) float64 widths and heights, zero where unknown.
    sizes: Array | None = None
    # The entries of a COCO file, for the fields that only one protocol reads.
    entries: list[dict[str, Any]] | None = field(default_factory=NoneType)

    @classmethod
    def deferred(
        cls, ids: list[Id], sizes: Array, details: Callable[[Array], Details]
    ) -> "Catalog":
        """Names and entries are asked of `details`, by position, if they are ever used."""
        catalog = cls.__new__(cls)
        vars(catalog).update(ids=ids, sizes=sizes, _details=details)
        return catalog

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # Those two fields have factories, since a plain default would hide their absence.
            if name not in ("names", "entries"):
                raise AttributeError(name)
            details = vars(self).get("_details")
            names, entries = details(np.arange(len(self))) if details else (None, None)
            vars(self).update({"names": names, "entries": entries} | vars(self))
            return vars(self)[name]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positions(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self)), strict=True))

    def find(self, ids: list[Id]) -> Array:
        """The position of each id, or -1. Failing an exact match, "7" and 7 are the same id."""
        found = list(map(self.positions.get, ids, repeat(-1)))
        if -1 in found:
            by_text = {str(value): position for value, position in self.positions.items()}
            pairs = zip(ids, found, strict=True)
            found = [by_text.get(str(value), -1) if at < 0 else at for value, at in pairs]
        return np.array(found, np.int32)

    def labels(self) -> list[str]:
        """A different text for each entry: its name, with its id where that is not enough."""
        given = self.names or [None] * len(self)
        names = [name or str(value) for name, value in zip(given, self.ids, strict=True)]
        return distinct_names(names, self.ids)

    def corrupt(self) -> set[Id]:
        """The ids of the images that a reader marked to be left out."""
        pairs = zip(self.ids, self.entries or (), strict=False)
        return {value for value, entry in pairs if entry.get(CORRUPT)}

    def take(self, positions: Array) -> "Catalog":
        def pick(values: list[Member]) -> list[Member]:
            return [values[at] for at in positions.tolist()]

        sizes = None if self.sizes is None else self.sizes[positions]
        if "entries" not in vars(self) and (details := vars(self).get("_details")):
            own_names, own_entries = details(positions)
            return Catalog(pick(self.ids), own_names, sizes, own_entries)
        names = None if self.names is None else pick(self.names)
        entries = None if self.entries is None else pick(self.entries)
        return Catalog(pick(self.ids), names, sizes, entries)

    def _saved_fields(self) -> dict[str, Any]:
        """Entries may hold any object of a caller's, so they are stored as one JSON text."""
        import json

        entries = json.dumps(self.entries, skipkeys=True, default=_json_value)
        return {"ids": self.ids, "names": self.names, "sizes": self.sizes, "entries": entries}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> "Catalog":
        import json

        return cls(**saved | {"entries": json.loads(saved["entries"])})


def _json_value(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Column(NamedTuple):
    """A field of `Annotations` that is an array with one row for each object."""

    dtype: type | None
    # The shape of a row, with None for a length that varies from one data set to another.
    shape: tuple[int | None, ...]
    # Its name in saved state, which is a promise; None if it is not saved.
    saved_as: str | None


def _column(saved_as: str | None, dtype: type | None, *shape: int | None) -> dict[str, Column]:
    return {"column": Column(dtype, shape, saved_as)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Annotations:
    """Ground truth or predictions, in the order of their file. Every array is C-contiguous."""

    # What messages call this side: usually its path.
    source: str
    images: Catalog
    classes: Catalog
    # Positions in the catalogs. A row with -1 in either is not scored.
    image: Array = field(metadata=_column("image", np.int32))
    label: Array = field(metadata=_column("class", np.int32))
    # xywh.
    boxes: Array = field(metadata=_column("xywh", np.float64, 4))
    # The size that decides an object's area range.
    area: Array = field(metadata=_column("area", np.float64))
    # A crowd is ignored, absorbs any number of predictions, and has its own overlap rule.
    crowd: Array = field(metadata=_column("crowd", bool))
    # Flagged ground truth (VOC's difficult, LVIS's ignore, a pose without visible points) is
    # ignored where the protocol says so. A flagged prediction is ignored unless it matches.
    flagged: Array = field(metadata=_column("flagged", bool))
    # Of predictions.
    score: Array | None = field(default=None, metadata=_column(None, np.float64))
    # xyxy as the file gave them, since x + w need not round back to the right edge.
    corners: Array | None = field(default=None, metadata=_column("xyxy", np.float64, 4))
    # Annotation ids, for messages and the drop-in. They play no part in a score.
    ids: Array | None = field(default=None, metadata=_column(None, None))
    # x, y and visibility of each point.
    keypoints: Array | None = field(
        default=None, metadata=_column("keypoints", np.float64, None, 3)
    )
    # The corners of oriented boxes, in the order of their outline. `boxes` lie around them.
    quads: Array | None = field(default=None, metadata=_column("quads", np.float64, 4, 2))
    # The angle as written, where the caller had to say what it means; otherwise NaN.
    angle: Array | None = field(default=None, metadata=_column(None, np.float64))
    # Of OVIS's ground truth: how occluded a track is, from 0 to 1; NaN where that is not stated.
    occlusion: Array | None = field(default=None, metadata=_column("occlusion", np.float64))
    # The ragged columns. With tracks, each "image" is a video, and `boxes` lie around all frames.
    masks: "Masks | None" = None
    tracks: "Tracks | None" = None
    # The protocol that this format is scored by unless the caller names one.
    protocol: str = "coco"
    # The format that it was read from.
    format: str = "coco"
    # The keypoint tolerances that the data set states, for a caller who gives none.
    sigmas: tuple[float, ...] | None = None
    # False if the data set gives two numbers a keypoint, and the third is the reader's.
    has_visibility: bool = True
    # False if the image sizes are unknown, so that coordinates are fractions of `NOMINAL_SIDE`.
    in_pixels: bool = True
    # False if the file has only shapes for some objects, and their boxes are those around them.
    states_boxes: bool = True
    # The folder of the images, where a reader was given it or found it.
    image_folder: str | None = None
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.image)

    @property
    def unit(self) -> str:
        """What each of its `images` is."""
        return "image" if self.tracks is None else "video"

    def as_corners(self) -> Array:
        """The boxes as xyxy."""
        if self.corners is not None:
            return self.corners
        return to_xyxy(self.boxes, "xywh")

    def place(self, row: int) -> str:
        """Where an object is, for a message."""
        named = self.ids is not None and self.score is None
        what = f"annotation id {brief(self.ids[row])}" if named else f"entry {row}"  # type: ignore[index]
        index = self.image[row]
        image = f" ({self.unit} {brief(self.images.ids[index])})" if index >= 0 else ""
        return f"{self.source}, {what}{image}"

    def with_images(self, images: Catalog, positions: Array) -> "Annotations":
        """Move to another catalog, where image i of the present one is at `positions[i]`."""
        return replace(self, images=images, image=renumber(self.image, positions))

    def with_classes(self, classes: Catalog, positions: Array) -> "Annotations":
        """Move to another catalog, where class i of the present one is at `positions[i]`."""
        return replace(self, classes=classes, label=renumber(self.label, positions))

    def without(self, dropped: Array) -> "Annotations":
        """Leave the rows of a boolean array unscored. No column is copied or renumbered."""
        return replace(self, label=np.where(dropped, np.int32(-1), self.label))

    def _saved_fields(self) -> dict[str, Any]:
        """An array of text ids could be stored only by pickle, so it becomes a list."""
        ids: Any = self.ids
        return vars(self) | ({"ids": ids.tolist()} if getattr(ids, "dtype", "") == "O" else {})

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> "Annotations":
        ids: Any = saved.pop("ids")
        return cls(**saved, ids=np.array(ids, object) if isinstance(ids, list) else ids)


# Slicing, joining and saving walk these, so a new column is declared in `Annotations` alone.
COLUMNS: dict[str, Column] = {
    one.name: one.metadata["column"] for one in fields(Annotations) if one.metadata
}


def renumber(codes: Array, positions: Array) -> Array:
    """`positions[codes]`, where -1 stays -1."""
    found = np.empty(len(codes), np.int32)
    look_up(np.ascontiguousarray(codes, np.int32), np.ascontiguousarray(positions, np.int32), found)
    return found
