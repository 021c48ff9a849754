"""From a pair of files or arrays to the boundary and surface metrics of each of its classes."""

import math
import threading
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import CLASSES, IMAGE_BYTES, LABEL_PAIRS
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.io.images.open import Image, strip_rows
from cveval.segmentation.labels.counting import MaskPair, count_cells, label_strips, open_pair
from cveval.segmentation.labels.numbering import LabelNumbering, candidates
from cveval.segmentation.settings import MaskSettings
from cveval.segmentation.surface.distances import Surface, band, distances, surfaces
from cveval.segmentation.surface.settings import DISTANCES, ContourSettings
from cveval.segmentation.surface.surfels import surfel_areas

# The kernels take one byte a voxel, so this many classes are measured at a time.
_GROUP = 255
_SLAB_PIXELS = 1 << 18


class Contours(NamedTuple):
    """The metrics of one image. They depend on no other image.

    The whole set decides how each side is numbered, so `tables` has an entry for each pair of
    numberings that this image allows. That is the sorted labels of the classes measured, and a
    row of `ContourSettings.metrics` for each. `spacing` is None where nothing states it.
    """

    tables: dict[tuple[LabelNumbering, LabelNumbering], tuple[Array, Array]]
    spacing: tuple[float, ...] | None


def measure_pair(
    pair: MaskPair,
    settings: MaskSettings,
    options: ContourSettings,
    threads: int = 1,
    stop: threading.Event | None = None,
) -> tuple[Array, Contours]:
    """The cells of one image, as from `count_pair`, and its contours."""
    images = open_pair(pair, settings)
    shape, name = images[0].shape, images[0].name
    if len(shape) not in (2, 3):
        raise InputError(
            f"{name} has shape {shape}, but boundary and surface need an image or a volume. "
            "Take the argmax of one-hot labels first."
        )
    IMAGE_BYTES.check(math.prod(shape), name)
    spacing = _spacing(images, options)
    strips = zip(*label_strips(*images, settings, threads), strict=True)
    gt, pred = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in strips)
    cells = count_cells(gt, pred)
    LABEL_PAIRS.check(len(cells), f"Image {pair.name}")
    measurer = _Measurer(options, shape, spacing or (1.0,) * len(shape), threads, stop)
    values = np.unique(cells[:, 0]), np.unique(cells[:, 1])
    tables, known = {}, {}
    for of_gt, of_pred in product(candidates(settings, "gt"), candidates(settings, "pred")):
        if not (of_gt.fits(values[0]) and of_pred.fits(values[1])):
            continue
        labels = of_gt.apply(values[0]), of_pred.apply(values[1])
        if (key := tuple(side.tobytes() for side in labels)) not in known:
            sides = _Labelled(gt, values[0], labels[0]), _Labelled(pred, values[1], labels[1])
            known[key] = measurer.table(*sides, settings.ignore_index, name)
        tables[of_gt, of_pred] = known[key]
    return cells, Contours(tables, spacing)


def _spacing(
    images: tuple[Image, Image | None], options: ContourSettings
) -> tuple[float, ...] | None:
    gt, pred = images
    if options.spacing is None:
        same_grid = [gt] if pred is None or pred.shape != gt.shape else [gt, pred]
        stated = (image.geometry.spacing for image in same_grid if image.geometry)
        return next(stated, None)
    if len(options.spacing) not in (1, len(gt.shape)):
        raise InputError(
            f"{gt.name} has shape {gt.shape}, but spacing has {len(options.spacing)} numbers. Give "
            "one for each axis. An array of three axes is a stack of images: pass [volume]."
        )
    return options.spacing * (len(gt.shape) // len(options.spacing))


class _Labelled(NamedTuple):
    """An image, the sorted values that it holds, and the label of each."""

    pixels: Array
    values: Array
    labels: Array

    def box(self, chosen: Array) -> list[tuple[int, int]]:
        """The extent on each axis that holds the chosen values, or more."""
        if (self.values[chosen] == 0).any():
            return [(0, size) for size in self.pixels.shape]
        filled, axes = self.pixels != 0, set(range(self.pixels.ndim))
        lines = (np.flatnonzero(filled.any(tuple(axes - {axis}))) for axis in sorted(axes))
        return [(line[0], line[-1] + 1) if line.size else (2**62, 0) for line in lines]

    def mapped(self, table: Array, crop: tuple[slice, ...]) -> Array:
        """The crop, with each value replaced by its entry of `table`."""
        pixels, is_dense = self.pixels[crop], self.values[0] >= 0 and self.values[-1] < 1 << 16
        if is_dense:
            table, sparse = np.zeros(self.values[-1] + 1, table.dtype), table
            table[self.values] = sparse
        # In slabs, since NumPy widens every index to 8 bytes.
        out, rows = np.empty(pixels.shape, table.dtype), strip_rows(pixels.shape, _SLAB_PIXELS)
        for top in range(0, len(pixels), rows):
            slab = pixels[top : top + rows].astype(np.int64)
            places = slab if is_dense else np.searchsorted(self.values, slab)
            table.take(places, out=out[top : top + rows], mode="clip")
        return out


class _Measurer(NamedTuple):
    options: ContourSettings
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    threads: int
    stop: threading.Event | None

    def table(
        self, gt: _Labelled, pred: _Labelled, void: int | None, name: str
    ) -> tuple[Array, Array]:
        """The labels of the classes to measure, and their rows."""
        classes = np.union1d(gt.labels, pred.labels)
        classes = classes[(classes != void) & ((classes != 0) | self.options.include_background)]
        CLASSES.check(len(classes), name)
        rows = [np.empty((0, len(self.options.metrics)))]
        for start in range(0, len(classes), _GROUP):
            group = classes[start : start + _GROUP]
            images = _numbered_from_1(gt, pred, group, void)
            rows.append(np.column_stack(list(self._columns(images, len(group)))))
        return classes, np.concatenate(rows)

    def _columns(self, images: list[Array], classes: int) -> Iterator[Array]:
        if self.options.boundary:
            yield self._boundary_iou(images, classes)
        if self.options.surface:
            found = map_tasks(lambda image: surfaces(image, classes), images, self.threads)
            areas = surfel_areas(self.spacing)
            yield np.array(
                map_tasks(
                    lambda four: self._surface_row(four[::2], four[1::2], areas),
                    list(zip(*found[0], *found[1], strict=True)),
                    self.threads,
                )
            )

    def _boundary_iou(self, images: list[Array], classes: int) -> Array:
        diagonal = math.sqrt(sum(size**2 for size in self.shape))
        reach = max(1, round(self.options.dilation_ratio * diagonal))
        bands = map_tasks(lambda image: band(image, reach), images, self.threads)
        gt, pred, pixels = count_cells(*bands).T
        shared, gt_area, pred_area = (
            np.bincount(side, weights, classes + 1)[1:]
            for side, weights in ((gt, pixels * (gt == pred)), (gt, pixels), (pred, pixels))
        )
        with np.errstate(invalid="ignore"):  # A class that is predicted only on void has no band.
            return shared / (gt_area + pred_area - shared)

    def _surface_row(
        self, borders: tuple[Surface, ...], surfels: tuple[Surface, ...], areas: Array
    ) -> list[float]:
        if self.stop is not None and self.stop.is_set():
            raise InterruptedError
        if not all(len(border.places) for border in borders):
            diagonal = math.hypot(*np.multiply(self.shape, self.spacing))
            distance = diagonal if self.options.one_sided == "diagonal" else math.nan
            return [distance] * len(DISTANCES) + [0.0]
        gt, pred = borders
        to_gt, to_pred = distances(pred, gt, self.spacing), distances(gt, pred, self.spacing)
        both = np.concatenate([to_gt, to_pred])
        ranked = (both,) if self.options.surface_convention == "medpy" else (to_gt, to_pred)
        near = total = 0.0
        for source, target in (surfels, surfels[::-1]):
            weights = areas[source.codes]
            near += weights[distances(source, target, self.spacing) <= self.options.tolerance].sum()
            total += weights.sum()
        hd95 = max(float(np.percentile(side, 95)) for side in ranked)
        return [both.max(), hd95, both.mean(), to_gt.mean(), to_pred.mean(), near / total]


def _numbered_from_1(gt: _Labelled, pred: _Labelled, group: Array, void: int | None) -> list[Array]:
    """The part of both images that holds these classes. Void truth is no class on either side."""
    tables = [
        np.where(np.isin(side.labels, group), np.searchsorted(group, side.labels) + 1, 0)
        for side in (gt, pred)
    ]
    extents = zip(gt.box(tables[0] > 0), pred.box(tables[1] > 0), strict=True)
    crop = tuple(slice(min(a[0], b[0]), max(a[1], b[1])) for a, b in extents)
    gt_crop = gt.mapped(tables[0].astype(np.uint8), crop)
    pred_crop = pred.mapped(tables[1].astype(np.uint8), crop)
    if void is not None and void in gt.labels:
        pred_crop *= gt.mapped(gt.labels != void, crop)
    return [gt_crop, pred_crop]
