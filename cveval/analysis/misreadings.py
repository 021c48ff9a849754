"""Other readings of a file of predictions: what its numbers may have been meant as."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xywh, to_xyxy
from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.base.aliases import Array
from cveval.io.formats.common.class_numbers import COCO_IDS

LAYOUTS = {
    "xywh": "a corner and a size",
    "xyxy": "two corners",
    "cxcywh": "a centre and a size",
    "yxyx": "two corners, y first",
}
# What a coordinate may be a multiple of, apart from a pixel.
SIDES, LONGER, SHORTER, LETTERBOX = "sides", "longer side", "shorter side", "letterbox"


class BoxLayout(NamedTuple):
    """The four numbers of a box mean something else than the format says."""

    name: str

    @property
    def cause(self) -> str:
        return f"boxes are {self.name}"

    @property
    def remedy(self) -> str:
        return f"Each box holds {LAYOUTS[self.name]}. Convert it to what the format expects."


class Rescaling(NamedTuple):
    """A coordinate counts `size` to each `unit`, which is a pixel if None."""

    unit: str | None
    size: float

    @property
    def cause(self) -> str:
        if self.unit is None:
            return f"coordinates are rescaled by {self.size:g}"
        if self.unit == LETTERBOX:
            return f"coordinates are of the image letterboxed to {self.size:g}"
        if self.unit != SIDES:
            return f"coordinates are of the image rescaled to a {self.unit} of {self.size:g}"
        return "coordinates are normalised" + f" to {self.size:g}" * (self.size != 1)

    @property
    def remedy(self) -> str:
        if self.unit is None:
            return f"Divide the coordinates by {self.size:g}."
        if self.unit == SIDES:
            divide = f", and divide both by {self.size:g}" * (self.size != 1)
            return f"Multiply x by the image's width and y by its height{divide}."
        return "Map the boxes back from the model's input to the original image."

    def to_pixels(self, corners: Array, sizes: Array) -> Array:
        """Of xyxy boxes, each with the width and height of its image."""
        if self.unit is None:
            return corners / self.size
        sides = np.hstack([sizes, sizes])
        if self.unit == SIDES:
            return corners * sides / self.size
        side = (np.min if self.unit == SHORTER else np.max)(sizes, axis=1, keepdims=True)
        padding = (side - sides) / 2 if self.unit == LETTERBOX else 0
        return corners * side / self.size - padding


class ClassMapping(NamedTuple):
    """The class ids of the predictions stand for these ids of the ground truth."""

    cause: str
    remedy: str
    ids: tuple[Id, ...]


def own_layout(pred: Annotations) -> BoxLayout:
    """How the reader took the four numbers."""
    return BoxLayout("xywh" if pred.corners is None else "xyxy")


def corners_as(pred: Annotations, layout: BoxLayout) -> Array:
    """The xyxy boxes, if the file's numbers have this layout."""
    numbers = pred.boxes if pred.corners is None else pred.corners
    return numbers[:, [1, 0, 3, 2]] if layout.name == "yxyx" else to_xyxy(numbers, layout.name)


def with_boxes(
    pred: Annotations, layout: BoxLayout | None, scale: Rescaling | None, sizes: Array
) -> Annotations:
    """The predictions with their boxes read anew. `sizes` has that of each row's image."""
    corners = corners_as(pred, layout or own_layout(pred))
    corners = np.ascontiguousarray(scale.to_pixels(corners, sizes) if scale else corners)
    boxes = to_xywh(corners, "xyxy")
    return replace(pred, boxes=boxes, corners=corners, area=boxes[:, 2] * boxes[:, 3])


def numberings(gt: Catalog, pred: Catalog) -> Iterator[ClassMapping]:
    """The different ways to renumber classes that are known by number only, the plainest first."""
    own = [value for value in pred.ids if isinstance(value, int)]
    if len(own) < len(pred) or any(pred.names or ()):
        return
    seen = {gt.find(pred.ids).tobytes(), np.full(len(own), -1, np.int32).tobytes()}
    for cause, remedy, mapping in _mappings(gt, own):
        # No ground truth has an id of this form.
        ids = tuple(mapping.get(value, f"\0{value}") for value in own)
        if (key := gt.find(list(ids)).tobytes()) not in seen:
            seen.add(key)
            yield ClassMapping(cause, remedy, ids)


def _mappings(gt: Catalog, own: list[int]) -> Iterator[tuple[str, str, dict[int, Id]]]:
    shifted = "class ids are shifted by one"
    yield f"{shifted} (too low)", "Add 1 to each class id.", {n: n + 1 for n in own}
    yield f"{shifted} (too high)", "Subtract 1 from each class id.", {n: n - 1 for n in own}
    lists: dict[str, list[Id]] = {"the ground truth's": gt.ids, "COCO's 80": list(COCO_IDS)}
    for whose, ids in lists.items():
        for first in (0, 1):
            yield (
                f"class ids are contiguous from {first}",
                f"Each is a place, counted from {first}, among {whose} class ids in rising order. "
                "Write the id that is at that place.",
                dict(enumerate(ids, first)),
            )
    if len(gt) == len(COCO_IDS):
        yield (
            "class ids are COCO's 1 to 90, and the ground truth's are contiguous",
            "Write the ground truth's id for each of the 80 classes.",
            dict(zip(COCO_IDS, gt.ids, strict=True)),
        )
