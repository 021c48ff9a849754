"""What the pictures of a unit show, as plain values. The page draws them, with their legends."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from cveval.base.aliases import Array

# Pictures have a dark ground. Each of these colours means the same in every task.
RIGHT, WRONG, MISSED, TRUTH, IGNORED = "#3ccd82", "#fa5a55", "#ffb928", "#dfe4ec", "#808896"
HEAT = ("#000004", "#57106e", "#bc3754", "#f98e09", "#fcffa4")


class Mark(NamedTuple):
    """What a shape or a region stands for."""

    # Its entry in the legend. With none, it has no entry.
    meaning: str
    # As "#rrggbb".
    colour: str
    # What the pointer is told of it, if that is more than `meaning`.
    text: str = ""
    # Its row in the picture's table of items. It then follows the filters and the threshold.
    row: int = -1
    # An error is drawn on top, and stays visible however far a raster is scaled down.
    is_error: bool = False
    is_dashed: bool = False


class Shape(NamedTuple):
    """A figure in the coordinates of its panel, with y downwards.

    `at` is (x, y, width, height) for a "box" or a filled "bar", and rows of (x, y) for a "polygon",
    a "line" or "points". For a "mask" it is (height, COCO's string of run lengths). A "label" is
    its tag as plain lettering, at (x, y, alignment), where 0 is left, 0.5 centred and 1 right.
    """

    kind: Literal["box", "bar", "polygon", "line", "points", "mask", "label"]
    at: Any
    mark: Mark
    # A few words that are written beside it.
    tag: str = ""
    # What it stands for while the threshold does not count its row. With none, it is left out.
    otherwise: Mark | None = None


class Shapes(NamedTuple):
    """A layer of shapes."""

    shapes: Sequence[Shape]


class Photo(NamedTuple):
    """A layer of bytes, of shape (height, width) or (height, width, 3) in OpenCV's order, BGR."""

    image: Array
    # Stored without loss, for an image whose own artefacts matter.
    is_exact: bool = False


class Raster(NamedTuple):
    """A layer of whole numbers, of shape (height, width). A value that `key` lacks is clear."""

    labels: Array
    key: Mapping[int, Mark]
    # With a name, the pointer is told its value in every view of the picture.
    name: str = ""
    opacity: float = 1.0
    # Whether each region has a line along its edge, so that those that touch stay apart.
    has_outlines: bool = False


class Heat(NamedTuple):
    """A layer of numbers, of shape (height, width), on a scale of colours. NaN is clear."""

    values: Array
    name: str
    # The values of the first and of the last colour.
    limits: tuple[float, float] = (0.0, 1.0)
    colours: Sequence[str] = HEAT
    opacity: float = 1.0


# Arrays are given at their full size, and are stretched over their panel.
Layer: TypeAlias = Photo | Raster | Heat | Shapes


class Panel(NamedTuple):
    """Layers on top of each other, the lowest first. `size` is the width and the height."""

    size: tuple[float, float]
    layers: Sequence[Layer]
    title: str = ""


class Picture(NamedTuple):
    """One picture of a unit. The panels of a view lie side by side, and are zoomed together."""

    # By name. The first is shown at the start, and the reader switches to the others.
    views: Mapping[str, Sequence[Panel]]
    # What part of the unit it shows, such as "liver, slice 40".
    title: str = ""
    note: str = ""
    # The rows of the items that it is about, if it is not about the whole unit.
    rows: Sequence[int] | None = None
    # The noun of the table that `rows` and its marks refer to. By default, the first.
    items: str = ""

    def layers(self) -> dict[int, Layer]:
        """Give each layer once, by its `id`."""
        panels = (panel for view in self.views.values() for panel in view)
        return {id(layer): layer for panel in panels for layer in panel.layers}


def hue(number: int) -> str:
    """Give a colour to a class or an identity. Neighbours differ most, and none is `WRONG`."""
    turn = 0.07 + 0.83 * ((0.62 + number * 0.381966) % 1)
    light, strength = (0.58, 0.42, 0.74)[number // 5 % 3], (0.75, 0.45)[number // 15 % 2]
    return "#" + bytes(round(255 * v) for v in colorsys.hls_to_rgb(turn, light, strength)).hex()
