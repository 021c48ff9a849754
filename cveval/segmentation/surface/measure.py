"""From a pair of files or arrays to the boundary and surface metrics of each of its classes."""

import math
import threading
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import CLASSES, IMAGE_BYTES, LABEL_PAIRS
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.images.image import Image, strip_rows
from cveval.labels.axes import refuse_planes
from cveval.labels.cells import count_cells
from cveval.labels.counting import Counted, GtDigest, open_pair, whole_labels, with_voids_marked
from cveval.labels.decode import NO_LABEL, void_values
from cveval.labels.numbering import LabelNumbering, candidates
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from cveval.segmentation.surface.distances import Surface, band, distances, surfaces
from cveval.segmentation.surface.settings import DISTANCES, ContourSettings
from cveval.segmentation.surface.surfels import surfel_areas

# The kernels take one byte a voxel, so this many classes are measured at a time.
_GROUP = 255
_SLAB_PIXELS = 1 << 18


class Contours(NamedTuple):
    """The metrics of one image. They depend on no other image.

    The whole set decides how each side is numbered, so `tables` has an entry for each pair of
    numberings that this image allows. That is the sorted labels of the classes measured (or the
    indices of regions), and a row of `ContourSettings.metrics` for each. `spacing` is None where
    nothing states it.
    """

    tables: dict[tuple[LabelNumbering, LabelNumbering], tuple[Array, Array]]
    spacing: tuple[float, ...] | None
    unit: str = ""


def measure_pair(
    pair: MaskPair,
    settings: MaskSettings,
    options: ContourSettings,
    threads: int = 1,
    stop: threading.Event | None = None,
    warnings: set[str] | None = None,
) -> tuple[Counted, Contours]:
    """Count one image as `count_pair` does, and measure its contours."""
    warnings = set() if warnings is None else warnings
    images = open_pair(pair, settings, warnings)
    shape, name = images[0].shape, images[0].name
    if len(shape) not in (2, 3):
        raise InputError(
            f"{name} has shape {shape}, but boundary and surface need an image or a volume."
        )
    IMAGE_BYTES.check(math.prod(shape), name)
    spacing, unit = _spacing(images, pair.spacing or options.spacing, options)
    pixels = whole_labels(*images, settings, threads, warnings)
    digest = GtDigest(images[0], settings)
    cells = digest.count(*pixels)
    LABEL_PAIRS.check(len(cells), f"Image {pair.name}")
    measurer = _Measurer(settings, options, shape, spacing or (1.0,) * len(shape), threads, stop)
    values = [np.unique(cells[:, side]) for side in (0, 1)]
    is_void = [np.isin(values[n], void_values(images[n], settings)) for n in (0, 1)]
    tables, known = {}, {}
    for numberings in product(candidates(settings, "gt"), candidates(settings, "pred")):
        if not all(numberings[n].fits(values[n][~is_void[n]]) for n in (0, 1)):
            continue
        labels = [numberings[n].apply(values[n]) for n in (0, 1)]
        for side, unlabelled in enumerate((NO_LABEL, settings.ignore_index or 0)):
            labels[side] = np.where(is_void[side], unlabelled, labels[side])
            labels[side][labels[side] == settings.ignore_index] = NO_LABEL
        if (key := tuple(side.tobytes() for side in labels)) not in known:
            gt, pred = map(_Labelled, pixels, values, labels)
            known[key] = measurer.table(gt, pred, name)
        tables[numberings] = known[key]
    counted = Counted(with_voids_marked(cells, images, settings), digest.value)
    return counted, Contours(tables, spacing, unit)


def _spacing(
    images: tuple[Image, Image | None], given: tuple[float, ...] | None, options: ContourSettings
) -> tuple[tuple[float, ...] | None, str]:
    """The size of a voxel along each axis, and its unit, as far as they are known."""
    gt, pred = images
    if given is None:
        refuse_planes(gt, "contours")
        for image in [gt] if pred is None or pred.shape != gt.shape else [gt, pred]:
            if image.grid and image.grid.lacks_depth and options.surface:
                raise InputError(
                    f"{image.name} states the size of its pixels, but not the distance between "
                    "its slices. Give all three with spacing (--spacing), the slices' first."
                )
            if image.grid and image.grid.spacing:
                return image.grid.spacing, image.grid.unit
        return None, ""
    if len(given) not in (1, len(gt.shape)):
        raise InputError(
            f"{gt.name} has shape {gt.shape}, but spacing has {len(given)} numbers. Give one for "
            "each axis. An array of three axes is a stack of images: pass [volume]."
        )
    return given * (len(gt.shape) // len(given)), ""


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
            indices = slab if is_dense else np.searchsorted(self.values, slab)
            table.take(indices, out=out[top : top + rows], mode="clip")
        return out


class _Measurer(NamedTuple):
    settings: MaskSettings
    options: ContourSettings
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    threads: int
    stop: threading.Event | None

    def table(self, gt: _Labelled, pred: _Labelled, name: str) -> tuple[Array, Array]:
        """The labels of the classes to measure, or the indices of the regions, and their rows."""
        rows = [np.empty((0, len(self.options.metrics)))]
        if self.settings.regions:
            indices = []
            for index, (region, labels) in enumerate(self.settings.regions):
                tables = [np.isin(side.labels, labels) for side in (gt, pred)]
                if tables[0].any() or tables[1].any():
                    indices.append(index)
                    rows.append(self._rows(_cropped(gt, pred, tables), [(region,)]))
            return np.array(indices, np.int64), np.concatenate(rows)
        classes = np.union1d(gt.labels, pred.labels)
        classes = classes[
            (classes != NO_LABEL) & ((classes != 0) | self.options.include_background)
        ]
        CLASSES.check(len(classes), name)
        names = dict(self.settings.class_names)
        for start in range(0, len(classes), _GROUP):
            group = classes[start : start + _GROUP]
            tables = [
                np.where(np.isin(side.labels, group), np.searchsorted(group, side.labels) + 1, 0)
                for side in (gt, pred)
            ]
            known_as = [(names.get(label, str(label)), str(label)) for label in group.tolist()]
            rows.append(self._rows(_cropped(gt, pred, tables), known_as))
        return classes, np.concatenate(rows)

    def _rows(self, images: list[Array], names: Sequence[tuple[str, ...]]) -> Array:
        """For images whose classes count from 1, and go by these names."""
        classes, columns = len(names), []
        if self.options.boundary:
            columns.append(self._boundary_iou(images, classes))
        if self.options.surface:
            found = map_tasks(lambda image: surfaces(image, classes), images, self.threads)
            areas = surfel_areas(self.spacing)
            rows = map_tasks(
                lambda task: self._surface_row(task[1::2], task[2::2], areas, task[0]),
                list(zip(names, *found[0], *found[1], strict=True)),
                self.threads,
            )
            columns.append(np.array(rows))
        return np.column_stack(columns)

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
        self,
        borders: tuple[Surface, ...],
        surfels: tuple[Surface, ...],
        areas: Array,
        names: tuple[str, ...],
    ) -> list[float]:
        if self.stop is not None and self.stop.is_set():
            raise InterruptedError
        if not all(len(border.indices) for border in borders):
            diagonal = math.hypot(*np.multiply(self.shape, self.spacing))
            distance = {"diagonal": diagonal, "skip": math.nan, "infinity": math.inf}[
                self.options.one_sided
            ]
            return [distance] * len(DISTANCES) + [0.0]
        gt, pred = borders
        to_gt, to_pred = distances(pred, gt, self.spacing), distances(gt, pred, self.spacing)
        both = np.concatenate([to_gt, to_pred])
        ranked = (both,) if self.options.surface_convention == "medpy" else (to_gt, to_pred)
        near = total = 0.0
        tolerance = self.options.tolerance_of(*names)
        if self.options.counts_voxels:
            # MONAI compares in float32, which decides a distance that equals the tolerance.
            near, total = float(np.sum(both.astype(np.float32) <= np.float32(tolerance))), len(both)
        else:
            for source, target in (surfels, surfels[::-1]):
                weights = areas[source.codes]
                near += weights[distances(source, target, self.spacing) <= tolerance].sum()
                total += weights.sum()
        hd95 = max(float(np.percentile(side, 95)) for side in ranked)
        return [both.max(), hd95, both.mean(), to_gt.mean(), to_pred.mean(), near / total]


def _cropped(gt: _Labelled, pred: _Labelled, tables: list[Array]) -> list[Array]:
    """The part of both images in which each side's table is not 0, with the table applied.

    Void ground truth is no class on either side.
    """
    extents = zip(gt.box(tables[0] > 0), pred.box(tables[1] > 0), strict=True)
    crop = tuple(slice(min(a[0], b[0]), max(a[1], b[1])) for a, b in extents)
    gt_crop = gt.mapped(tables[0].astype(np.uint8), crop)
    pred_crop = pred.mapped(tables[1].astype(np.uint8), crop)
    if NO_LABEL in gt.labels:
        pred_crop *= gt.mapped(gt.labels != NO_LABEL, crop)
    return [gt_crop, pred_crop]
