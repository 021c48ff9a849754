"""What a reader finds in a file, before sizes and class numbers are settled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from cveval.annotations.columns import Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.csv_table import as_float

# The parts of one object, each a flat [x, y, x, y, ...].
Outline = list[list[float] | Array]
T = TypeVar("T")
_FLAG_WORDS = {"": False, "false": False, "no": False, "unspecified": False, "none": False}
_FLAG_WORDS |= {"true": True, "yes": True}


class Patch(NamedTuple):
    """A part of an object that is stored as a bitmap, and where that lies in its image."""

    left: int
    top: int
    bitmap: Array


@dataclass(kw_only=True)
class RawAnnotations:
    """Columns in the file's own terms. `image` and `label` are positions in the two lists."""

    format: str
    images: list[Id]
    image: Array
    # As written: names, or numbers as text.
    classes: list[str]
    label: Array
    boxes: Array
    box_format: str = "xyxy"
    # Whether boxes, outlines and keypoints are fractions of the image's size.
    normalised: bool = False
    score: Array | None = None
    difficult: Array | None = None
    crowd: Array | None = None
    outlines: list[Outline] | None = None
    patches: list[tuple[Patch, ...]] | None = None
    keypoints: Array | None = None
    # The file of each image, where the file names it, and its size or zeros.
    file_names: list[str | None] | None = None
    sizes: Array | None = None
    # Whether the format lists images that have no objects.
    lists_every_image: bool = False
    # False if boxes are only those around the outlines of a writer that had boxes of its own.
    states_boxes: bool = True
    # Whether class numbers are stated to be category ids, and not places in some list of names.
    has_category_ids: bool = False
    warnings: list[str] = field(default_factory=list)


class RawObject(NamedTuple):
    """One object of a format that is read object by object."""

    label: str
    corners: list[float]
    outline: Outline
    difficult: bool = False
    score: float | None = None
    crowd: bool = False
    patches: tuple[Patch, ...] = ()


class RawImage(NamedTuple):
    """One image of such a format."""

    id: str
    file_name: str | None
    size: tuple[float, float]
    shapes: list[RawObject]


def from_images(
    format: str, pages: list[RawImage], warnings: list[str], lists_every_image: bool = False
) -> RawAnnotations:
    """Columns from pages. They have scores only if every shape has one."""
    shapes = [shape for page in pages for shape in page.shapes]
    classes, label = distinct([shape.label for shape in shapes])
    scores = [shape.score for shape in shapes]
    return RawAnnotations(
        format=format,
        images=[page.id for page in pages],
        image=np.arange(len(pages), dtype=np.int32).repeat([len(page.shapes) for page in pages]),
        classes=classes,
        label=label,
        boxes=np.array([shape.corners for shape in shapes], np.float64).reshape(-1, 4),
        score=None if None in scores else np.array(scores, np.float64),
        difficult=np.array([shape.difficult for shape in shapes], bool),
        crowd=np.array([shape.crowd for shape in shapes], bool),
        patches=[shape.patches for shape in shapes],
        outlines=[shape.outline for shape in shapes],
        file_names=[page.file_name for page in pages],
        sizes=np.array([page.size for page in pages], np.float64).reshape(-1, 2),
        lists_every_image=lists_every_image,
        warnings=warnings,
    )


def merged(parts: list[RawObject]) -> RawObject:
    """One object from its parts. Its class, its flags and its score are those of the first."""
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        corners=extents([part.corners for part in parts]),
        outline=[polygon for part in parts for polygon in part.outline],
        patches=tuple(patch for part in parts for patch in part.patches),
    )


def distinct(values: Sequence[T]) -> tuple[list[T], Array]:
    """The different values in order of appearance, and the position of each value among them."""
    positions = {value: at for at, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.int32, len(values))


def number(value: object, place: str, what: str) -> float:
    """A finite number from text or from JSON."""
    if value is None:
        raise InputError(f"{place}: it has no {what}. Add it, or remove the object.")
    if not math.isfinite(found := value if type(value) is float else as_float(str(value))):
        raise InputError(
            f"{place}: {what} is {brief(value)}, but must be a finite number. Correct it."
        )
    return found


def as_flag(value: object) -> bool | None:
    """A yes or no, or None if it is neither. Absent, empty and -1 (Open Images' unknown) are no."""
    text = "" if value is None else str(value).strip().lower()
    if text in _FLAG_WORDS:
        return _FLAG_WORDS[text]
    return None if math.isnan(found := as_float(text)) else found > 0


def flag(value: object, place: str, what: str) -> bool:
    if (found := as_flag(value)) is None:
        raise InputError(f"{place}: {what} is {brief(value)}, but must be 0 or 1. Correct it.")
    return found


def class_name(value: object, place: str) -> str:
    if not isinstance(value, str | int) or not (name := str(value).strip()):
        raise InputError(f"{place}: it has no class name. Add one, or remove the object.")
    return name


def image_size(width: object, height: object) -> tuple[float, float]:
    """Boxes in pixels need no size, so one that is absent or senseless is unknown."""
    size = as_float(str(width)), as_float(str(height))
    return size if 0 < size[0] < math.inf and 0 < size[1] < math.inf else (0.0, 0.0)


def extents(outline: Outline) -> list[float]:
    """The corners of the box around all parts."""
    flat = outline[0] if len(outline) == 1 else [value for part in outline for value in part]
    xs, ys = flat[::2], flat[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def rectangle(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> list[float]:
    """A polygon of 360 sides, which touches each side of the ellipse's box."""
    angles = np.radians(np.arange(360))
    return np.c_[x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)].ravel().tolist()


def skipped_shapes(source: str, kinds: list[str]) -> list[str]:
    """The warning about points, lines and the like, if there are any."""
    if not kinds:
        return []
    listed = ", ".join(sorted(set(kinds)))
    return [f"{source}: {len(kinds)} shapes enclose no area ({listed}), and are not scored."]
