"""The ground truth, the prediction and the errors of the worst label images."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.canvas import Colour, Photographs
from cveval.drawing.pictures import Mark, Panel, Photo, Picture, Shape, Shapes
from cveval.errors import InputError
from cveval.images.image import Image
from cveval.labels.counting import open_pair
from cveval.labels.decode import resize_nearest
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from cveval.running.task import UnitInfo

WRONG: Colour = (85, 90, 250)
MISSED: Colour = (40, 170, 245)
VOID: Colour = (128, 128, 128)
# Scoring reads a larger image in pieces, but drawing would read it whole.
_MOST_PIXELS = 1 << 27
_PANELS = ("ground truth", "prediction", "errors")


class Sides(NamedTuple):
    """One image as it was scored. `errors` is 0 wherever the prediction is right."""

    gt: Array
    pred: Array
    errors: Array


@dataclass
class Painter:
    """Draws the images of one result. Each task says how to read and colour its own."""

    settings: MaskSettings

    def draw(self, info: UnitInfo, photographs: Photographs) -> list[Picture]:
        """Draw an image that came from files. Arrays are not kept."""
        name, gt_path, pred_path = info
        if not (gt_path and pred_path):
            return []
        pair, settings, detail = self.shown(MaskPair(name, gt_path, pred_path))
        gt, pred = open_pair(pair, settings)
        check_size(gt)
        sides = self.read(pair, gt, pred)
        extent, where = sides.gt.shape, ""
        if sides.gt.ndim > 2:
            sides, extent, where = _worst_slice(sides, gt.grid.spacing if gt.grid else None)
        size = canvas.fitted(*extent[::-1])
        layers = self.layers(Sides(*(resize_nearest(side, size[::-1]) for side in sides)))
        if (image := photographs.read(name)) is not None:
            ground = canvas.backdrop(image, size)
            layers = [cv2.addWeighted(layer, 0.55, ground, 0.45, 0) for layer in layers]
        marks = (Mark(meaning, canvas.css(colour)) for meaning, colour in self.legend().items())
        legend = Shapes([Shape("points", [], mark) for mark in marks])
        panels = [[Panel(size, [Photo(layer, image is None), legend])] for layer in layers]
        views = dict(zip(_PANELS[::-1], panels[::-1], strict=True))
        return [Picture(views, (detail + where).removeprefix(", "))]

    def shown(self, pair: MaskPair) -> tuple[MaskPair, MaskSettings, str]:
        """Choose what is drawn of an image, the settings that open it, and the end of its note."""
        return pair, self.settings, ""

    def read(self, pair: MaskPair, gt: Image, pred: Image | None) -> Sides:
        raise NotImplementedError

    def layers(self, sides: Sides) -> list[Array]:
        """Give a picture of each of the three sides."""
        raise NotImplementedError

    def legend(self) -> dict[str, Colour]:
        """Give the colours of all that was drawn, by their meaning."""
        raise NotImplementedError

    def colour(self, label: int) -> Colour:
        return VOID if label < 0 else hue(label) if label else canvas.BLANK

    def paint(self, labels: Array) -> Array:
        values, indices = np.unique(labels, return_inverse=True)
        colours = np.array([self.colour(value) for value in values.tolist()], np.uint8)
        return colours[indices.reshape(labels.shape)]


def check_size(image: Image) -> None:
    """Refuse an image that is too large to draw."""
    if np.prod(image.shape) > _MOST_PIXELS:
        raise InputError("it is too large.")


def hue(label: int) -> Colour:
    """Give hues a golden angle apart, so that neighbouring labels differ most."""
    hsv = [int((0.58 + label * 0.381966) % 1 * 180), 150 + 45 * (label % 2), 245 - 30 * (label % 3)]
    return tuple(cv2.cvtColor(np.array([[hsv]], np.uint8), cv2.COLOR_HSV2BGR)[0, 0].tolist())


def shaded(share: Array, colour: Array | int) -> Array:
    """Mix a share of a colour into a blank picture."""
    return (canvas.BLANK + share[..., None] * np.subtract(colour, canvas.BLANK)).astype(np.uint8)


def _worst_slice(
    sides: Sides, spacing: tuple[float, ...] | None
) -> tuple[Sides, tuple[int, ...], str]:
    """The slice with the most errors, cut to what it holds; its extent in space; and its index."""
    shape = sides.gt.shape
    steps = np.array(spacing if spacing and len(spacing) == len(shape) else [1.0] * len(shape))
    # Scanners acquire across the coarsest axis, which is usually the shortest too.
    axis = int(np.lexsort((shape, -steps.round(3)))[0])
    at = int(_cost_of_slices(sides, axis).argmax())
    planes = [side.take(at, axis) for side in sides]
    filled, crop = (planes[0] > 0) | (planes[1] > 0), []
    for line in (np.flatnonzero(filled.any(1)), np.flatnonzero(filled.any(0))):
        margin = 8 + len(line) // 8
        crop.append(slice(max(0, line[0] - margin), line[-1] + 1 + margin) if len(line) else ...)
    planes = [plane[tuple(crop)] if filled.any() else plane for plane in planes]
    extent = tuple((np.delete(steps, axis) * planes[0].shape).tolist())
    return Sides(*planes), extent, f", slice {at} of axis {axis}"


def _cost_of_slices(sides: Sides, axis: int) -> Array:
    if sides.errors.dtype.kind == "f":
        return np.moveaxis(abs(sides.errors), axis, 0).sum((1, 2))
    wrong = np.nonzero(sides.errors > 0)
    # Each class or object weighs alike, as in a mean, so that a missed lesion is what is shown.
    owner = np.where(sides.gt[wrong] != 0, sides.gt[wrong], sides.pred[wrong])
    _, index, pixels = np.unique(owner, return_inverse=True, return_counts=True)
    return np.bincount(wrong[axis], 1 / pixels[index], sides.gt.shape[axis])
