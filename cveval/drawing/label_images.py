"""What the pictures of all tasks of label images share: reading, slicing, and the three views."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import IGNORED, Layer, Mark, Panel, Photo, Picture, Raster
from cveval.errors import InputError
from cveval.images.image import Image
from cveval.labels.cells import count_cells, merge_cells

# It takes the values of both sides, pixel by pixel, and gives a value for each pixel.
OfPixels: TypeAlias = Callable[[Array, Array], Array]

VOID = Mark("void", IGNORED)
NO_PREDICTION = "no prediction"
CHANGED = "its files have changed since it was scored."
# The longer side to which an image is reduced as it is read, so that a mosaic is never held.
SIDE = 1280
_MOST_HELD, _LEAST_MARGIN, _OVER_PHOTO = 1 << 29, 16, 0.55
_FEW_PICTURES, _MANY_PICTURES = 6, 30


class Plane(NamedTuple):
    """Both sides of an image, or of one slice of a volume."""

    gt: Array
    pred: Array
    # The width and the height in space.
    size: tuple[float, float]
    # Which slice it is, and how it was reduced.
    where: str = ""
    note: str = ""
    photo: Photo | None = None

    def cut(self, weigh: OfPixels) -> "Plane":
        """An image is drawn whole."""
        return self

    def raster(
        self, labels: Array, key: Mapping[int, Mark], name: str = "", has_outlines: bool = False
    ) -> Raster:
        """Make a layer through which the photograph shows, if there is one."""
        return Raster(labels, key, name, self.opacity, has_outlines)

    @property
    def opacity(self) -> float:
        return _OVER_PHOTO if self.photo else 1

    def picture(self, errors: Sequence[Layer], gt: Layer, pred: Layer, note: str = "") -> Picture:
        """Lay each view over the photograph."""
        ground = [self.photo] if self.photo else []
        layers = {"errors": errors, "ground truth": [gt], "prediction": [pred]}
        views = {n: [Panel(self.size, [*ground, *own], self.where)] for n, own in layers.items()}
        return noted(Picture(views, note=note), self.note)


@dataclass
class Volume:
    """Both sides of a volume, and the header of its ground truth."""

    gt: Array
    pred: Array
    image: Image

    def cut(self, weigh: OfPixels) -> Plane:
        """Give the slice whose voxels weigh most, cropped to those that weigh anything."""
        if self.pred.dtype.kind == "f":
            weights = [weigh(*self._slice(at)).sum() for at in self._indices]
        else:
            weights = [weigh(*cells.T[:2]) @ cells[:, 2] for cells in self._cells]
        index = self._indices[int(np.argmax(weights))]
        gt, pred = self._slice(index)
        is_wanted, shape = weigh(gt, pred) > 0, gt.shape
        crop = tuple(map(_around, np.nonzero(is_wanted)))
        gt, pred = gt[crop], pred[crop]
        height, width = (self._steps[self._axes[-2:]] * gt.shape).tolist()
        where = [f"slice {at} of axis {axis}" for at, axis in zip(index, self._axes, strict=False)]
        return Plane(
            gt, pred, (width, height), ", ".join(where + ["cropped"] * (gt.shape != shape))
        )

    @cached_property
    def _steps(self) -> Array:
        spacing = self.image.grid and self.image.grid.spacing
        return np.array(spacing if spacing and len(spacing) == self.gt.ndim else [1] * self.gt.ndim)

    @cached_property
    def _axes(self) -> list[int]:
        """The axes that are sliced, and then those of the picture's rows and columns."""
        letters = self.image.letters.ljust(self.gt.ndim, "Q")

        def rank(axis: int) -> tuple[object, ...]:
            # Scanners acquire across the coarsest axis, which is usually the shortest too.
            letter, step = letters[axis], self._steps[axis].round(3)
            return letter != "T", -step, self.gt.shape[axis], letter != "Z"

        *across, first, second = sorted(range(self.gt.ndim), key=rank)
        return [*across, *sorted((first, second), key=lambda axis: (letters[axis] == "X", axis))]

    @cached_property
    def _indices(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(*(self.gt.shape[axis] for axis in self._axes[:-2])))

    @cached_property
    def _cells(self) -> list[Array]:
        return [count_cells(*self._slice(at)) for at in self._indices]

    def _slice(self, index: tuple[int, ...]) -> tuple[Array, Array]:
        return self.gt.transpose(self._axes)[index], self.pred.transpose(self._axes)[index]


def read_sides(
    strips: Iterable[tuple[Array, Array]], image: Image, is_wrong: OfPixels
) -> Plane | Volume:
    """Take in both sides from the top down. `image` is the ground truth."""
    if len(image.shape) != 2:
        check_size(image)
        gt, pred = (np.atleast_2d(np.concatenate(side)) for side in zip(*strips, strict=True))
        if gt.ndim > 2:
            return Volume(gt, pred, image)
        strips = [(gt, pred)]
    height, width = (1, *image.shape)[-2:]
    scale = min(1, SIDE / max(height, width))
    rows, columns = (np.arange(n) * max(1, round(n * scale)) // n for n in (height, width))
    starts_row, starts_column = (np.diff(own, prepend=-1) > 0 for own in (rows, columns))
    small: list[Array] = []
    top = 0
    for gt, pred in strips:
        own, is_first = rows[top : top + len(gt)], starts_row[top : top + len(gt)]
        top += len(gt)
        # A block takes both values from one pixel, which is a wrong one if it has any.
        y, x = np.nonzero(_by_runs(is_wrong, gt, pred)) if scale < 1 else np.empty((2, 0), int)
        small = small or [np.zeros((rows[-1] + 1, columns[-1] + 1), s.dtype) for s in (gt, pred)]
        for side, values in zip(small, (gt, pred), strict=True):
            side[own[is_first]] = values[is_first][:, starts_column]
            side[own[y], columns[x]] = values[y, x]
    note = f"reduced from {width:,} by {height:,}" if scale < 1 else ""
    return Plane(small[0], small[1], (width, height), note=note)


def checked(
    strips: Iterable[tuple[Array, Array]], is_as_scored: Callable[[Array], bool]
) -> Iterator[tuple[Array, Array]]:
    """Pass strips on, and refuse them at the end if their cells are not those that were scored."""
    cells = np.empty((0, 3), np.int64)
    for strip in strips:
        cells = merge_cells([cells, count_cells(*strip)])
        yield strip
    if not is_as_scored(cells):
        raise InputError(CHANGED)


def with_photograph(sides: Plane | Volume, photographs: Photographs, name: str) -> Plane | Volume:
    """Put an image's photograph under it. A volume has none."""
    if isinstance(sides, Volume) or (photograph := photographs.read(name)) is None:
        return sides
    return sides._replace(photo=Photo(photograph))


def noted(picture: Picture, note: str) -> Picture:
    """Add to the note of a picture."""
    return picture._replace(note=" · ".join(filter(None, [picture.note, note])))


def check_size(image: Image) -> None:
    """Refuse an image that must be held whole to be drawn, and is too large for that."""
    if math.prod(image.shape) > _MOST_HELD:
        raise InputError(f"it has more than {_MOST_HELD:,} pixels or voxels.")


def drawn_rows(rows: Array, is_leading: Array | None = None) -> tuple[list[int], str]:
    """Choose which of a unit's rows, worst first, get a picture, and say what is left out.

    Those are the first few, and those that are the worst of their class in the whole set.
    """
    is_drawn = np.arange(len(rows)) < _FEW_PICTURES
    drawn = rows[is_drawn if is_leading is None else is_drawn | is_leading[rows]][:_MANY_PICTURES]
    return drawn.tolist(), f"{len(drawn)} of {len(rows):,} drawn" if len(drawn) < len(rows) else ""


def _by_runs(test: OfPixels, gt: Array, pred: Array) -> Array:
    """Test only the first pixel of each run of equal pairs, since a mosaic has billions."""
    first, second = gt.ravel(), pred.ravel()
    starts = np.flatnonzero(np.r_[True, (first[1:] != first[:-1]) | (second[1:] != second[:-1])])
    lengths = np.diff(starts, append=len(first))
    return test(first[starts], second[starts]).repeat(lengths).reshape(gt.shape)


def _around(found: Array) -> slice:
    if not len(found):
        return slice(None)
    first, last = int(found.min()), int(found.max())
    margin = max(_LEAST_MARGIN, (last - first) // 2)
    return slice(max(0, first - margin), last + 1 + margin)
