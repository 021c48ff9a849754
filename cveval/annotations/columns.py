"""One side of an evaluation as columns: what every reader gives and the engine takes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import brief

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks

Id: TypeAlias = int | str


def id_order(value: Id) -> tuple[bool, Any]:
    """The sort key of ids: numbers by value, then text."""
    return isinstance(value, str), value


@dataclass(frozen=True, eq=False)
class Catalog:
    """The images or the classes that one side knows. The ground truth's are sorted by id."""

    ids: list[Id]
    # File names of images, or names of classes, where the format has them.
    names: list[str | None] | None = None
    # For images: (n, 2) float64 widths and heights, zero where unknown.
    sizes: Array | None = None
    # The entries of a COCO file, for the fields that only one protocol reads.
    entries: list[dict[str, Any]] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positions(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self)), strict=True))

    def find(self, ids: list[Id]) -> Array:
        """The position of each id, or -1. Failing an exact match, "7" and 7 are the same id."""
        found = [self.positions.get(value, -1) for value in ids]
        if -1 in found:
            by_text = {str(value): position for value, position in self.positions.items()}
            pairs = zip(ids, found, strict=True)
            found = [by_text.get(str(value), -1) if at < 0 else at for value, at in pairs]
        return np.array(found, np.int32)

    def labels(self) -> list[str]:
        """A different text for each entry: its name, with its id where that is not enough."""
        given = self.names or [None] * len(self)
        names = [name or str(value) for name, value in zip(given, self.ids, strict=True)]
        uses = Counter(names)
        pairs = zip(names, self.ids, strict=True)
        return [name if uses[name] == 1 else f"{name} ({value!r})" for name, value in pairs]

    def take(self, positions: Array) -> "Catalog":
        def pick(values: list[Any] | None) -> Any:
            return None if values is None else [values[at] for at in positions.tolist()]

        sizes = None if self.sizes is None else self.sizes[positions]
        return Catalog(pick(self.ids), pick(self.names), sizes, pick(self.entries))


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotations:
    """Objects, true or detected, in the order of their file. Every array is C-contiguous."""

    # What messages call this side: usually its path.
    source: str
    images: Catalog
    classes: Catalog
    # int32 positions in the catalogs. A row with -1 in either is not scored.
    image: Array
    label: Array
    # (n, 4) float64 xywh.
    boxes: Array
    # float64: the size that decides an object's area range.
    area: Array
    # bool. A crowd is ignored, absorbs any number of detections, and has its own overlap rule.
    crowd: Array
    # bool. A flagged truth (VOC's difficult, LVIS's ignore) is ignored where the protocol says so.
    # A flagged detection is ignored unless it hits.
    flagged: Array
    # float64, for detections.
    score: Array | None = None
    # (n, 4) float64 xyxy as the file gave them, since x + w need not round back to the right edge.
    corners: Array | None = None
    # Annotation ids, for messages and the drop-in. They play no part in a score.
    ids: Array | None = None
    masks: "Masks | None" = None
    # (n, points, 3) float64 x, y and visibility.
    keypoints: Array | None = None
    # The protocol that this format is scored by unless the caller names one.
    protocol: str = "coco"
    # The format that it was read from.
    format: str = "coco"
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.image)

    def as_corners(self) -> Array:
        """The boxes as xyxy."""
        if self.corners is not None:
            return self.corners
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])

    def place(self, row: int) -> str:
        """Where an object is, for a message."""
        named = self.ids is not None and self.score is None
        what = f"annotation id {brief(self.ids[row])}" if named else f"entry {row}"  # type: ignore[index]
        image = (
            f" (image {brief(self.images.ids[self.image[row]])})" if self.image[row] >= 0 else ""
        )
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


def renumber(codes: Array, positions: Array) -> Array:
    """`positions[codes]`, where -1 stays -1."""
    return np.append(positions, -1).astype(np.int32).take(codes)
