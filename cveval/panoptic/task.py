"""The task of panoptic segmentation: pairs the images, and checks each PNG against its JSON."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_classes
from cveval.base import digests
from cveval.base.aliases import Array, PathLike
from cveval.base.missing import check_missing, missing_warning
from cveval.base.options import Missing
from cveval.errors import InputError, some
from cveval.images.pairing import FilePair
from cveval.labels.cells import Counted
from cveval.labels.counting import count_files, count_pair
from cveval.labels.pair import MaskPair
from cveval.panoptic.matching import Overlaps, Segments, Sides, match_segments
from cveval.panoptic.quality import PanopticResult, panoptic_result
from cveval.panoptic.reader import (
    ID_LIMIT,
    Category,
    Panoptic,
    holds_segments,
    read_panoptic,
    reading,
)
from cveval.running.task import Paired, Task, UnitInfo


class Classes(NamedTuple):
    """The categories of a ground truth. Its images share this record, so it is saved once."""

    categories: tuple[Category, ...]


class Listed(NamedTuple):
    """What the JSON files say of one image.

    Each side has a row (id, index among the classes, is_crowd, stated area or NaN) for each
    segment. `entry` is that of the ground truth's "images", and `digest` is of its segments.
    """

    classes: Classes
    entry: dict[str, Any]
    gt: Array
    pred: Array
    digest: int


class PanopticImage(NamedTuple):
    """One image to measure. `sources` names the two JSON files."""

    name: str
    gt: str
    pred: str | None
    listed: Listed
    sources: tuple[str, str]


class SegmentCounts(NamedTuple):
    """All that is kept of one image. `cells` has rows of (true id, predicted id, pixels)."""

    listed: Listed
    cells: Array
    digest: int


@dataclass(frozen=True)
class PanopticTask(Task):
    """The checked options of `evaluate_panoptic`."""

    gt_folder: str | None = None
    pred_folder: str | None = None
    missing: Missing = "error"
    resize: bool = False

    @classmethod
    def from_options(cls, **options: Any) -> "PanopticTask":
        given = cls(**options)
        check_missing(given.missing)
        gt, pred = (one and os.fspath(one) for one in (given.gt_folder, given.pred_folder))
        return cls(gt, pred, given.missing, bool(given.resize))

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        return all(map(holds_segments, paths[1:]))

    def pair(  # type: ignore[override]
        self,
        gt: Any,
        pred: Any,
        threads: int,
        gt_folder: PathLike | None = None,
        pred_folder: PathLike | None = None,
    ) -> Paired:
        gt, categories, entries = read_panoptic(gt, gt_folder or self.gt_folder, "gt")
        pred, own_categories, _ = read_panoptic(pred, pred_folder or self.pred_folder, "pred")
        pairs, warnings = _pairs(gt, pred, self.missing)
        names = [name for name, _, _ in pairs]
        gt, pred = _of_images(gt, names), _of_images(pred, names)
        pred = _joined_by_name(pred, own_categories, categories, warnings)
        if unsorted := [category.name for category in categories if category.is_thing is None]:
            warnings.append(
                f'{gt.name}: "isthing" is not 0 or 1 for {some(unsorted)}, so they count as '
                "neither things nor stuff."
            )
        each = digests.of_rows(gt.id, gt.category_id, gt.is_crowd, np.nan_to_num(gt.area))
        of_segments = digests.of_groups(each, gt.image, len(names)).tolist()
        classes, sources = Classes(tuple(categories)), (gt.name, pred.name)
        sides = zip(_rows(gt, categories), _rows(pred, categories), strict=True)
        units = [
            PanopticImage(*pair, Listed(classes, entries.get(pair[0], {}), *rows, digest), sources)
            for pair, rows, digest in zip(pairs, sides, of_segments, strict=True)
        ]
        return Paired(units, warnings)

    def measure(
        self, unit: PanopticImage, threads: int, stop: threading.Event | None
    ) -> SegmentCounts:
        return _checked(unit, count_pair(MaskPair(*unit[:3]), reading(self.resize), threads, stop))

    def measure_together(self, units: Sequence[PanopticImage]) -> list[SegmentCounts | None]:
        counted = count_files([MaskPair(*unit[:3]) for unit in units], reading(self.resize))
        return [one and _checked(unit, one) for unit, one in zip(units, counted, strict=True)]

    def id_of(self, unit: UnitInfo) -> int | str:
        is_number = unit.name.isdecimal() and len(unit.name) < 19
        return int(unit.name) if is_number and str(int(unit.name)) == unit.name else unit.name

    def score(self, units: Sequence[UnitInfo], parts: Sequence[SegmentCounts]) -> PanopticResult:
        listed = [part.listed for part in parts]
        categories = listed[0].classes.categories if listed else ()
        for unit, own in zip(units, listed, strict=True):
            if own.classes.categories != categories:
                raise InputError(
                    f"The images {units[0].name} and {unit.name} came with different categories. "
                    'Give every batch the whole list of "categories", in one order.'
                )
        image, cells = _stacked([part.cells for part in parts], 3)
        gt_id, pred_id, pixels = cells.T
        gt, gt_ids, of_gt = _segments([own.gt for own in listed], image, gt_id)
        pred, pred_ids, of_pred = _segments([own.pred for own in listed], image, pred_id)
        gt_area = np.bincount(of_gt + 1, pixels, len(gt.area) + 1)[1:]
        pred = pred._replace(area=np.bincount(of_pred + 1, pixels, len(pred.area) + 1)[1:])
        gt = gt._replace(area=np.where(np.isnan(gt.area), gt_area, gt.area))
        odd = np.flatnonzero((gt.area != gt_area) & ~gt.is_crowd)
        warnings = tuple(
            f"The ground truth, image {units[gt.image[at]].name}, segment {gt_ids[at]}: its area "
            f"is {gt.area[at]:g}, but it has {gt_area[at]:g} pixels. Of all segments, {len(odd):,} "
            "differ so. The stated areas are used, as in panopticapi; remove them to use the "
            "pixels."
            for at in odd[:1]
        )
        order = np.lexsort((pred_id, image * ID_LIMIT + gt_id))
        overlaps = Overlaps(of_gt[order], of_pred[order], pixels[order])
        sides = Sides(gt, pred, overlaps, (gt_ids, pred_ids))
        return panoptic_result(
            categories,
            match_segments(sides, len(categories)),
            tuple(unit.name for unit in units),
            settings={"missing": self.missing, "resize": self.resize},
            warnings=warnings,
            _sides=sides,
            _images=tuple(units),
            _entries=[own.entry for own in listed],
            _digests=np.array([(part.digest,) * 2 for part in parts], np.uint64).reshape(-1, 2),
        )


def _pairs(gt: Panoptic, pred: Panoptic, missing: str) -> tuple[list[FilePair], list[str]]:
    """The images to score, in the order of the ground truth, and the warnings about them."""
    paths, warnings = dict(zip(pred.image_ids, pred.paths, strict=True)), []
    gt_paths = dict(zip(gt.image_ids, gt.paths, strict=True))
    pairs = [FilePair(name, path, paths.get(name)) for name, path in gt_paths.items()]
    if not pairs:
        raise InputError(f"{gt.name}: it has no annotations. Check that it is the right file.")
    if absent := [pair.name for pair in pairs if pair.pred is None]:
        if len(absent) == len(pairs) and (paths or missing != "empty"):
            raise InputError(
                f"{pred.name} has none of the {len(pairs)} images: {some(absent)}. Give each "
                "annotation the image_id of its ground truth."
            )
        warnings.append(missing_warning(pred.name, absent, len(pairs), missing))
        if missing == "skip":
            pairs = [pair for pair in pairs if pair.pred is not None]
    if extra := [name for name in paths if name not in gt_paths]:
        warnings.append(f"{pred.name} has images with no ground truth, left out: {some(extra)}.")
    return pairs, warnings


def _of_images(side: Panoptic, names: list[str]) -> Panoptic:
    """The segments of these images alone, which are numbered in this order."""
    indices = {name: at for at, name in enumerate(names)}
    image = np.array([indices.get(name, -1) for name in side.image_ids], np.int64)[side.image]
    paths = dict(zip(side.image_ids, side.paths, strict=True))
    columns = (image, side.id, side.category_id, side.is_crowd, side.area)
    return Panoptic(
        side.name, names, [paths.get(name, "") for name in names], *(c[image >= 0] for c in columns)
    )


def _indices(keys: Array, wanted: Array) -> Array:
    """Where each of `wanted` first is in `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    indices = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[indices] == wanted, indices, -1)


def _joined_by_name(
    pred: Panoptic, own: Sequence[Category], categories: Sequence[Category], warnings: list[str]
) -> Panoptic:
    """Give the ground truth's ids to a prediction whose own categories number them otherwise."""
    catalog = Catalog([c.id for c in categories], [c.name for c in categories])
    used = set(pred.category_id.tolist())
    indices = find_classes(catalog, [c.name for c in own]).tolist()
    ids = {c.id: categories[at].id for c, at in zip(own, indices, strict=True) if at >= 0}
    moved = [c for c in own if ids.get(c.id, c.id) != c.id and c.id in used]
    if not moved:
        return pred
    names = {c.id: c.name for c in own}
    if unknown := [names.get(n, n) for n in sorted(used - ids.keys())]:
        raise InputError(
            f"{pred.name} numbers its categories its own way, so they are joined by name, but the "
            f"ground truth has none called {some(unknown)}. Give both files the same names."
        )
    warnings.append(
        f"{pred.name} gives {some(c.name for c in moved)} other ids than the ground truth does, so "
        "categories are joined by name. panopticapi joins them by id."
    )
    renumbered = [ids.get(number, number) for number in pred.category_id.tolist()]
    return pred._replace(category_id=np.array(renumbered, np.int64))


def _rows(side: Panoptic, categories: Sequence[Category]) -> list[Array]:
    """Check the segments of one side, and give each image its rows of `Listed`."""
    ids = np.array([category.id for category in categories])
    labels = _indices(ids, side.category_id)
    for bad in np.flatnonzero(labels < 0)[:1]:
        raise InputError(
            f"{side.where(bad)}: its category_id is {side.category_id[bad]}, but the ground "
            f"truth's categories are {some(ids)}. Use those ids, not a model's class numbers."
        )
    keys = side.image * ID_LIMIT + side.id
    for bad in np.flatnonzero(_indices(keys, keys) != np.arange(len(keys)))[:1]:
        raise InputError(f"{side.where(bad)}: it is listed twice. Give each segment its own id.")
    order = np.argsort(side.image, kind="stable")
    rows = np.column_stack([side.id, labels, side.is_crowd, side.area])[order]
    starts = np.searchsorted(side.image[order], np.arange(len(side.image_ids) + 1))
    return [rows[start:stop] for start, stop in pairwise(starts.tolist())]


def _checked(unit: PanopticImage, counted: Counted) -> SegmentCounts:
    """Refuse an image whose PNG and JSON do not have the same segments."""
    (cells, digest), listed = counted, unit.listed
    sides = unit.sources, (unit.gt, unit.pred), (listed.gt, listed.pred), cells.T[:2].tolist()
    for source, path, rows, ids in zip(*sides, strict=True):
        in_json, in_png = set(rows[:, 0].tolist()), set(ids) - {0}
        if in_png - in_json:
            raise InputError(
                f"{path}: segment {min(in_png - in_json)} is in this PNG, but not in {source} "
                f'under image {unit.name}. Add it to "segments_info", or paint it 0 for void. An '
                "id is R + 256 G + 65536 B."
            )
        if in_json - in_png:
            raise InputError(
                f"{source}, image {unit.name}, segment {min(in_json - in_png):.0f}: it is in the "
                f'JSON, but has no pixel in {path}. Remove it from "segments_info".'
            )
    return SegmentCounts(listed, cells, (digest + listed.digest) % 2**64 or 1)


def _stacked(images: Sequence[Array], width: int) -> tuple[Array, Array]:
    """Join the rows of all images, and give the image of each row first."""
    image = np.arange(len(images)).repeat(np.array([*map(len, images)], np.int64))
    return image, np.concatenate([np.empty((0, width), np.int64), *images])


def _segments(listed: Sequence[Array], image: Array, ids: Array) -> tuple[Segments, Array, Array]:
    """Give one side's segments, their ids, and the segment of each cell: -1 for void."""
    owner, rows = _stacked(listed, 4)
    own_ids, labels = rows.T[:2].astype(np.int64)
    of_cells = _indices(owner * ID_LIMIT + own_ids, image * ID_LIMIT + ids)
    return Segments(owner, labels, rows[:, 3], rows[:, 2] == 1), own_ids, of_cells
