"""Draws the objects of one image, for the report of one detector or of two."""

from collections.abc import Sequence

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.detection.prepare import Inputs
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import IGNORED, MISSED, RIGHT, TRUTH, WRONG, Mark, Photo, Shape

TRUE_POSITIVE = Mark("true positive", RIGHT)
FALSE_POSITIVE = Mark("false positive", WRONG, is_error=True)
FOUND = Mark("ground truth, found", TRUTH, is_dashed=True)
NOT_FOUND = Mark("ground truth, missed", MISSED, is_error=True, is_dashed=True)
NOT_COUNTED = Mark("ground truth, ignored", IGNORED, is_dashed=True)
_PLAIN_IMAGES, _RICH_IMAGES, _MOST_OBJECTS = 500, 100, 40_000


class Scene:
    """One image's size and photograph."""

    def __init__(self, inputs: Inputs, image: int, photograph: Array | None, boxes: Array) -> None:
        self.geometry = inputs.protocol.geometry
        sizes = inputs.gt.images.sizes
        size = np.zeros(2) if sizes is None else sizes[image]
        if not (size > 0).all() and photograph is not None:
            size = np.array(photograph.shape[1::-1])
        elif not (size > 0).all():
            boxes = np.nan_to_num(boxes).clip(-1e9, 1e9)
            size = 1.05 * (boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1)
        self.size = float(size[0]), float(size[1])
        self.ground = [] if photograph is None else [Photo(photograph)]
        self._digits = 1 if size.max() > 100 else 4

    def shapes(
        self, side: Annotations, row: int, mark: Mark, tag: str, otherwise: Mark | None = None
    ) -> list[Shape]:
        """Draw one object as its geometry has it."""
        box = Shape("box", side.boxes[row].round(self._digits), mark, tag, otherwise)
        own, drawn_as = self.geometry.drawing(side, row, self._digits), self.geometry.drawn_as
        if not own:
            return [box]
        if drawn_as == "keypoints":
            return [box, Shape("points", own, mark, "", otherwise)]
        return [box._replace(kind="mask" if drawn_as == "masks" else "polygon", at=own)]


def rows_by_image(image: Array, count: int) -> Sequence[Array]:
    """Give the rows of each image, in their order."""
    order = np.argsort(image, kind="stable")
    return np.split(order, np.searchsorted(image[order], np.arange(1, count)))


def images_to_draw(inputs: Inputs, photographs: Photographs, objects: float) -> int:
    """Say how many images a page holds by default, if each has this many objects."""
    is_rich = bool(photographs.paths) or inputs.protocol.geometry.drawn_as == "masks"
    usual = _RICH_IMAGES if is_rich else _PLAIN_IMAGES
    return max(1, min(usual, int(_MOST_OBJECTS / max(1, objects))))
