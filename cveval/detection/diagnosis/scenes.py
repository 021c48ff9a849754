"""Draws the objects of one image, for the report of one detector or of two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations import rle
from cveval.annotations.columns import Annotations
from cveval.annotations.tracks import tracks_of
from cveval.base.aliases import Array
from cveval.detection.prepare import Inputs
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import (
    Mark,
    Panel,
    Photo,
    Shape,
    Shapes,
)
from cveval.drawing.videos import frame_names
from cveval.geometry.base import Geometry

_PLAIN_IMAGES, _RICH_IMAGES, _VIDEOS, _MOST_OBJECTS = 500, 100, 24, 40_000


class Scene(NamedTuple):
    """One image, or one frame of a video."""

    geometry: Geometry
    size: tuple[float, float]
    # Its photograph, if it has one.
    ground: list[Photo]
    frame: int | None = None
    title: str = ""

    def shapes(
        self, side: Annotations, row: int, mark: Mark, tag: str, otherwise: Mark | None = None
    ) -> list[Shape]:
        """Draw one object as its geometry has it."""
        digits = 1 if max(self.size) > 100 else 4
        box = Shape("box", side.boxes[row].round(digits), mark, tag, otherwise)
        if self.frame is not None:
            offsets, masks = tracks_of(side)
            at = int(offsets[row]) + self.frame
            if at >= offsets[row + 1] or not masks.reach[at, 0]:
                return []
            runs = [int(masks.size[at, 0]), rle.merge(masks, at, at + 1).decode()]
            return [box._replace(kind="mask", at=runs)]
        own, drawn_as = self.geometry.drawing(side, row, digits), self.geometry.drawn_as
        if not own:
            return [box]
        if drawn_as == "keypoints":
            return [box, Shape("points", own, mark, "", otherwise)]
        return [box._replace(kind="mask" if drawn_as == "masks" else "polygon", at=own)]

    def panel(self, shapes: list[Shape], letter: str = "") -> Panel:
        """Put shapes on the photograph. `letter` is that of a model in a comparison."""
        title = ", ".join(filter(None, [letter, self.title]))
        return Panel(self.size, [*self.ground, Shapes(shapes)], title)


def scenes_of(
    inputs: Inputs, image: int, name: str, photographs: Photographs, boxes: Array, frames: int = 4
) -> list[Scene]:
    """Give an image's scene, or those of evenly spaced frames of a video. `boxes` are its own."""
    geometry, sizes = inputs.protocol.geometry, inputs.gt.images.sizes

    def scene(photograph: Array | None) -> Scene:
        size = np.zeros(2) if sizes is None else sizes[image]
        if not (size > 0).all() and photograph is not None:
            size = np.array(photograph.shape[1::-1])
        elif not (size > 0).all():
            finite = np.nan_to_num(boxes).clip(-1e9, 1e9)
            size = 1.05 * (finite[:, :2] + finite[:, 2:]).max(axis=0, initial=1)
        ground = [] if photograph is None else [Photo(photograph)]
        return Scene(geometry, (float(size[0]), float(size[1])), ground)

    if geometry.drawn_as != "tracks":
        return [scene(photographs.read(name))]
    length = max(
        int(np.diff(tracks_of(side).offsets)[side.image == image].max(initial=1))
        for side in (inputs.gt, inputs.pred)
    )
    # A video is named by the folder of its frames.
    files = frame_names(photographs, name, len(inputs.gt.images) == 1)
    files = files if len(files) == length else [f"{name}/"] * length
    return [
        scene(photographs.read(files[at]))._replace(frame=at, title=f"frame {at + 1} of {length}")
        for at in np.unique((2 * np.arange(frames) + 1) * length // (2 * frames)).tolist()
    ]


def rows_by_image(image: Array, count: int) -> Sequence[Array]:
    """Give the rows of each image, in their order."""
    order = np.argsort(image, kind="stable")
    return np.split(order, np.searchsorted(image[order], np.arange(1, count)))


def images_to_draw(inputs: Inputs, photographs: Photographs, objects: float) -> int:
    """Say how many images a page holds by default, if each has this many objects."""
    drawn_as = inputs.protocol.geometry.drawn_as
    usual = _RICH_IMAGES if photographs.paths or drawn_as == "masks" else _PLAIN_IMAGES
    usual = _VIDEOS if drawn_as == "tracks" else usual
    return max(1, min(usual, int(_MOST_OBJECTS / max(1, objects))))
