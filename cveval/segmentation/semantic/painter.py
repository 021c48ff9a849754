"""The pictures of semantic masks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.canvas import Photographs
from cveval.drawing.confusions import confusion_name
from cveval.drawing.explorer import Items
from cveval.drawing.label_images import (
    CHANGED,
    NO_PREDICTION,
    VOID,
    OfPixels,
    Plane,
    Volume,
    check_size,
    checked,
    drawn_rows,
    noted,
    read_sides,
    with_photograph,
)
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark, Picture, Raster, hue
from cveval.errors import InputError
from cveval.images.image import Image, is_among
from cveval.labels.cells import distinct, sum_by_pair
from cveval.labels.counting import label_strips, open_pair
from cveval.labels.decode import NO_LABEL, void_values
from cveval.labels.pair import MaskPair
from cveval.labels.planes import has_background, plane_settings, read_planes
from cveval.results.tables import format_value
from cveval.running.task import UnitInfo
from cveval.segmentation.base import open_planes
from cveval.segmentation.semantic.explorer import Labels

_RIGHT = Mark("right", RIGHT)
_MISSED, _FALSE = Mark("missed", MISSED, is_error=True), Mark("false", WRONG, is_error=True)
_CONFUSED = Mark("wrong class", "#c77dff", is_error=True)
_BACKGROUND = "#2b3038"
# What a right voxel weighs beside a wrong one, in the choice of a slice.
_LITTLE = 1e-9
_DRAWN_PIXELS = 12_000_000


class _Read(NamedTuple):
    """Both sides as they are stored, and what turns their values into indices of classes."""

    sides: Plane | Volume
    decode: Callable[[Array, Array], tuple[Array, Array]]
    # For one plane of a multi-label image: the index that each of its own stands for.
    classes: Array | None = None

    def cut(self, weigh: OfPixels = np.not_equal) -> Plane:
        """Give the image, or its slice that weighs most, as indices of classes."""
        plane = self.sides.cut(lambda gt, pred: weigh(*self._indices(gt, pred)))
        gt, pred = self._indices(plane.gt, plane.pred)
        return plane._replace(gt=gt, pred=pred)

    def _indices(self, gt: Array, pred: Array) -> tuple[Array, Array]:
        gt, pred = self.decode(gt, pred)
        return (gt, pred) if self.classes is None else (self.classes[gt], self.classes[pred])


@dataclass
class ClassPainter:
    """Draws the images of one result.

    An image has a picture for each table. A volume has a slice for each of its worst rows, and
    classes that overlap are drawn one by one.
    """

    labels: Labels
    infos: Sequence[UnitInfo]
    # The rows of `image_counts` and of `pair_counts`, and the tables that list them.
    counts: Array
    pairs: Array
    tables: Sequence[Items]
    # The name of each row of `per_class`.
    names: list[str]
    # The metric by which images are ranked, and the result's `image_scores`.
    metric: str
    scores: dict[str, Array]

    def draw(self, unit: int, photographs: Photographs) -> list[Picture]:
        """Draw an image that came from files. Arrays are not kept."""
        name, gt_path, pred_path = self.infos[unit]
        rows = np.flatnonzero(self.counts[:, 0] == unit)
        predicted = self.counts[rows, 1][self.counts[rows, 4] > 0]
        has_nothing = not len(predicted) or (not predicted.any() and self._fills_with_0)
        if not (gt_path and len(rows) and (pred_path or has_nothing)):
            return []
        pictures = self._pictures(MaskPair(name, gt_path, pred_path), unit, rows, photographs)
        return [one if pred_path else noted(one, NO_PREDICTION) for one in pictures]

    def _pictures(
        self, pair: MaskPair, unit: int, rows: Array, photographs: Photographs
    ) -> Iterator[Picture]:
        settings, pairs = self.labels.settings, np.flatnonzero(self.pairs[:, 0] == unit)
        if settings.multilabel:
            yield from self._planes(pair, rows, photographs)
            return
        expected = self.pairs[pairs, 1:] if len(pairs) else None
        read, (drawn, more) = (
            self._read(pair, self.labels, photographs, expected),
            self._worst(rows),
        )
        if isinstance(read.sides, Volume) or settings.regions:
            yield from (self._of_class(read, row, more) for row in drawn)
        if isinstance(read.sides, Volume):
            yield from self._confusions(read, pairs)
            return
        plane = read.cut()
        note = f"{self.metric} {format_value(self.scores[self.metric][unit].item())}"
        if not settings.regions:
            yield self._of_image(plane, rows, note)
        if len(pairs):
            yield self._of_pairs(plane, pairs, note)

    def count(self, photographs: Photographs) -> int:
        """Choose how many images are drawn: more of small ones, which cost little."""
        pixels = self.scores["pixels"].sum() // max(1, len(self.infos))
        return int(np.clip(_DRAWN_PIXELS // max(1, pixels), 12, 24 if photographs.folder else 60))

    @cached_property
    def _fills_with_0(self) -> bool:
        """Whether `missing="empty"` predicts the first class."""
        settings = self.labels.settings
        return not (settings.zero_is_a_thing or settings.multilabel or settings.regions)

    @cached_property
    def _background(self) -> int:
        """The index of the background, or -1."""
        settings = self.labels.settings
        is_0 = settings.exclude_background or has_background(settings)
        is_there = self.labels.labels[:1].tolist() == [0] and not settings.zero_is_a_thing
        return 0 if is_0 and is_there and not settings.multilabel else -1

    @cached_property
    def _ranking(self) -> Array:
        return np.asarray(self.tables[0].columns[self.tables[0].sort])

    @cached_property
    def _is_worst_of_class(self) -> Array:
        distances = np.asarray(self.tables[0].columns.get("HD95", -self._ranking))
        return _firsts(self.counts[:, 1], self._ranking) | _firsts(self.counts[:, 1], -distances)

    @cached_property
    def _is_largest_of_pair(self) -> Array:
        _, true, predicted, pixels = self.pairs.T
        return _firsts(true * len(self.labels.names) + predicted, -pixels)

    def _worst(self, rows: Array) -> tuple[list[int], str]:
        is_thing = self.counts[rows, 1] != self._background
        rows = rows[is_thing] if is_thing.any() and not self.labels.settings.regions else rows
        rows = rows[np.argsort(self._ranking[rows], kind="stable")]
        return drawn_rows(rows, self._is_worst_of_class)

    @staticmethod
    def _read(
        pair: MaskPair, labels: Labels, photographs: Photographs, expected: Array | None
    ) -> _Read:
        """`expected` is the image's rows of (true index, predicted index, pixels), if known."""
        settings = labels.settings
        images = open_pair(pair, settings)

        def marked(values: Array, image: Image | None) -> Array:
            is_void = is_among(values, void_values(image, settings))
            return np.where(is_void, NO_LABEL, values.astype(np.int64))

        def indices(gt: Array, pred: Array) -> tuple[Array, Array]:
            return labels.indices(*map(marked, (gt, pred), images))

        def is_wrong(gt: Array, pred: Array) -> Array:
            true, predicted = indices(gt, pred)
            return (true != predicted) & (true != labels.void)

        def is_as_scored(cells: Array) -> bool:
            own = sum_by_pair(*indices(*cells.T[:2]), cells[:, 2])
            return expected is None or np.array_equal(own[own[:, 0] != labels.void], expected)

        strips = checked(label_strips(*images, settings, 1, set()), is_as_scored)
        sides = read_sides(strips, images[0], is_wrong)
        return _Read(with_photograph(sides, photographs, pair.name), indices)

    def _planes(self, pair: MaskPair, rows: Array, photographs: Photographs) -> Iterator[Picture]:
        """Draw the worst classes of a multi-label image."""
        settings, (drawn, more) = self.labels.settings, self._worst(rows)
        opened = open_planes(pair, settings)[1]
        assert opened is not None
        check_size(opened.gt)
        planes = list(read_planes(opened, settings)[0])
        if len(planes) != len(self.names):
            raise InputError(CHANGED)
        labels = Labels(plane_settings(settings), {}, np.arange(2), [])
        for row in drawn:
            index = self.counts[row, 1]
            read = self._read(MaskPair(pair.name, *planes[index]), labels, photographs, None)
            classes = np.array([-1, index, self.labels.void])
            yield self._of_class(read._replace(classes=classes), row, more)

    def _of_class(self, read: _Read, row: int, note: str) -> Picture:
        """Draw the errors of one row of the classes' table, on its worst slice."""
        index, regions, void = self.counts[row, 1], self.labels.settings.regions, self.labels.void
        members = (
            np.flatnonzero(np.isin(self.labels.labels, regions[index][1])) if regions else [index]
        )

        def outcomes(gt: Array, pred: Array) -> Array:
            return (np.isin(gt, members) + 2 * np.isin(pred, members)) * (gt != void)

        weights = np.array([0, 1, 1, _LITTLE])
        plane = read.cut(lambda gt, pred: weights[outcomes(gt, pred)])
        marks = {1: _MISSED, 2: _FALSE, 3: _RIGHT}
        marks = {
            code: mark._replace(text=f"{self.names[index]}: {mark.meaning}")
            for code, mark in marks.items()
        }
        errors = plane.raster(outcomes(plane.gt, plane.pred), marks)
        others = {
            at: Mark("other classes", "#566070") for at in range(void) if at != self._background
        }
        others = {at: mark for at, mark in others.items() if at not in members} | {void: VOID}
        around = plane.raster(plane.gt, others, has_outlines=True)
        picture = plane.picture([around, errors], *self._sides(plane, {}), note)
        name = self.names[index]
        return picture._replace(title=f"class {name}" if name.isdigit() else name, rows=[row])

    def _of_image(self, plane: Plane, rows: Array, note: str) -> Picture:
        """Draw all errors. Each is tied to the row of its true class, and of its predicted one."""
        row_of = dict(zip(self.counts[rows, 1].tolist(), rows.tolist(), strict=True))
        by_class = (lambda gt, _: row_of.get(gt, -1)), (lambda _, pred: row_of.get(pred, -1))
        errors = self._errors(plane, *by_class)
        return plane.picture(errors, *self._sides(plane, row_of), note)._replace(rows=rows.tolist())

    def _of_pairs(self, plane: Plane, rows: Array, note: str) -> Picture:
        """Draw all errors for the table of pairs."""
        row_of = dict(zip(map(tuple, self.pairs[rows, 1:3].tolist()), rows.tolist(), strict=True))
        errors = self._errors(plane, lambda *pair: row_of.get(pair, -1))
        picture = plane.picture(errors, *self._sides(plane, {}), note)
        return picture._replace(rows=rows.tolist(), items=self.tables[1].noun)

    def _confusions(self, read: _Read, rows: Array) -> Iterator[Picture]:
        """Draw a slice through each of the largest confusions of a volume."""
        wrong = rows[self.pairs[rows, 1] != self.pairs[rows, 2]]
        wrong = wrong[np.argsort(-self.pairs[wrong, 3], kind="stable")]
        drawn, note = drawn_rows(wrong, self._is_largest_of_pair)
        for row in drawn:
            pair = self.pairs[row, 1:3]
            plane = read.cut(lambda gt, pred, of=pair: (gt == of[0]) & (pred == of[1]))  # type: ignore[misc]
            title = confusion_name(*(self.labels.names[at] for at in pair))
            yield self._of_pairs(plane, rows, note)._replace(title=title, rows=[row])

    def _errors(self, plane: Plane, *rows_of: Callable[[int, int], int]) -> list[Raster]:
        """Draw what is right, and then the errors once for each way to tie a pair to a row."""
        names, void = self.labels.names, self.labels.void
        codes = plane.gt * len(names) + plane.pred
        pairs = {code: divmod(code, len(names)) for code in distinct(codes).tolist()}
        right = {
            code: _RIGHT._replace(row=rows_of[0](gt, pred))
            for code, (gt, pred) in pairs.items()
            if gt == pred and gt not in (void, self._background)
        }
        layers = [
            Raster(plane.gt, {void: VOID}, opacity=0.35),
            Raster(codes, right, opacity=0.15, has_outlines=True),
        ]
        wrong = {code: pair for code, pair in pairs.items() if pair[0] not in (pair[1], void)}
        for row_of in rows_of:
            key = {
                code: self._error(*pair)._replace(row=row_of(*pair)) for code, pair in wrong.items()
            }
            # Together they are as opaque as one would be.
            opacity = 1 - (1 - min(0.9, plane.opacity + 0.1)) ** (1 / len(rows_of))
            layers.append(Raster(codes, key, opacity=opacity))
        return layers

    def _error(self, gt: int, pred: int) -> Mark:
        is_missed, names = pred in (self._background, self.labels.void), self.labels.names
        mark = _FALSE if gt == self._background else _MISSED if is_missed else _CONFUSED
        return mark._replace(text=f"{mark.meaning}: {confusion_name(names[gt], names[pred])}")

    def _sides(self, plane: Plane, row_of: dict[int, int]) -> tuple[Raster, Raster]:
        """Draw each class in its own colour, which is the same in every picture."""
        key = {
            at: Mark(
                self.labels.names[at],
                _BACKGROUND if at == self._background else hue(at),
                row=row_of.get(at, -1),
            )
            for at in distinct(np.stack([plane.gt, plane.pred])).tolist()
            if at >= 0
        } | {self.labels.void: VOID}
        has_outlines = plane.photo is not None
        return (
            plane.raster(plane.gt, key, "ground truth", has_outlines),
            plane.raster(plane.pred, key, "prediction", has_outlines),
        )


def _firsts(groups: Array, keys: Array) -> Array:
    """Tell which row of each group has its lowest key."""
    order, is_first = np.lexsort((keys, groups)), np.zeros(len(groups), bool)
    is_first[order[np.unique(groups[order], return_index=True)[1]]] = True
    return is_first
