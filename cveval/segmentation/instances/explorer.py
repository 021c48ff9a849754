"""The report's list of instances or components, and their pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import segments
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link
from cveval.drawing.label_images import (
    CHANGED,
    NO_PREDICTION,
    VOID,
    Volume,
    drawn_rows,
    noted,
    read_sides,
    with_photograph,
)
from cveval.drawing.pictures import Mark, Picture, hue
from cveval.drawing.segments import FN, FP, OUTCOMES, TP, UNCOUNTED, Region
from cveval.errors import InputError
from cveval.images.image import Image
from cveval.labels.counting import count_pair, label_strips, open_pair
from cveval.labels.decode import void_values
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from cveval.running.task import UnitInfo
from cveval.segmentation.base import ImageCells
from cveval.segmentation.instances.components import component_images
from cveval.segmentation.instances.matching import ObjectOverlaps, foreground_cells, void_ids


class _Objects(NamedTuple):
    """The true objects of an image and its false ones. An id of 0 stands for none."""

    outcome: Array
    gt_id: Array
    pred_id: Array
    # With the match, or else the best with any object of the other side.
    iou: Array
    pixels: Array


@dataclass
class ObjectExplorer:
    """Lists and draws the objects of one result, as they are matched at one threshold."""

    settings: MaskSettings
    threshold: float
    infos: Sequence[UnitInfo]
    # Shape (images, 3): TP, FP and FN.
    counts: Array
    # Without them, a row stands for all objects of an image that have one outcome.
    cells: ImageCells | None

    def added_to(self, explorer: Explorer) -> Explorer:
        """Give an explorer of the images their objects, counts and pictures."""
        counts = {name: self.counts[:, at] for name, at in (("FN", FN), ("FP", FP), ("TP", TP))}
        note = f"Objects match at an IoU of {self.threshold:g} or more. " + (
            "The IoU of one that has no match is its best with any other."
            if self.cells
            else "Single objects were not kept, so a row counts those of one outcome in an image."
        )
        return explorer._replace(
            columns=dict(list(explorer.columns.items())[:1]) | counts | dict(explorer.columns),
            items=[self._items],
            draw=self.draw,
            note=note,
            links={("IoU", f"{self.threshold:g}"): Link(items="object")},
            counts=segments.COUNTS,
        )

    def draw(self, unit: int, photographs: Photographs) -> list[Picture]:
        """Draw an image whole, and of a volume a slice through each of its worst objects."""
        (name, gt_path, pred_path), (hits, false, _) = self.infos[unit], self.counts[unit]
        # Arrays are not kept.
        if not gt_path or not (pred_path or hits + false == 0):
            return []
        image, cells, strips = self._open(MaskPair(name, gt_path, pred_path))
        found = ObjectOverlaps(cells, void_ids(self.settings))
        objects = self._objects(found)
        if (np.bincount(objects.outcome, minlength=3) != self.counts[unit]).any():
            raise InputError(CHANGED)
        rows = np.searchsorted(self._items.unit, unit) + (
            np.arange(len(objects.outcome)) if self.cells else objects.outcome
        )
        gt, pred = _regions(objects, rows, found.pred_ids)
        stored = void_values(image, self.settings) if self.settings.connectivity is None else []
        gt |= dict.fromkeys([*void_ids(self.settings), *stored], Region(UNCOUNTED, VOID))
        sides = read_sides(strips, image, segments.in_errors(gt, pred))
        lacking = "" if pred_path else NO_PREDICTION
        if not (isinstance(sides, Volume) and len(rows)):
            plane = with_photograph(sides, photographs, name).cut(np.logical_or)
            return [
                noted(segments.outlined(plane, gt, pred, segments.tally(objects.outcome)), lacking)
            ]
        rank = segments.worst_first(objects.outcome, objects.iou, objects.pixels)
        drawn, more = drawn_rows(np.argsort(rank, kind="stable"))
        pictures = []
        for at in drawn:
            outcome, gt_id, pred_id, *_ = (column[at] for column in objects)
            side, id = (1, pred_id) if outcome == FP else (0, gt_id)
            plane = sides.cut(lambda *both, side=side, id=id: both[side] == id)
            picture = noted(segments.outlined(plane, gt, pred, more), lacking)
            title = f"{'prediction' if side else 'object'} {id}"
            pictures.append(picture._replace(title=title, rows=[rows[at]]))
        return pictures

    def _open(self, pair: MaskPair) -> tuple[Image, Array, Iterable[tuple[Array, Array]]]:
        """Give a pair's ground truth, its cells, and the ids of both sides from the top down."""
        settings = self.settings
        image, other = open_pair(pair, settings)
        if settings.connectivity is None:
            strips = label_strips(image, other, settings, 1, set())
            return image, count_pair(pair, settings).cells, strips
        gt, pred, _ = component_images(pair, settings, 1, set())
        return image, foreground_cells(gt, pred), [(gt, pred)]

    @cached_property
    def _items(self) -> Items:
        names, images = list(OUTCOMES), np.arange(len(self.counts))
        if self.cells is None:
            outcome = np.tile(np.arange(3), len(images))
            columns: dict[str, Column] = {"outcome": Coded(names, outcome)}
            items = Items("object", images.repeat(3), columns, amounts=self.counts.ravel())
        else:
            voids = void_ids(self.settings)
            each = np.split(self.cells.cells, self.cells.lengths.cumsum()[:-1])
            objects = [self._objects(ObjectOverlaps(cells, voids)) for cells in each]
            outcome, gt_id, pred_id, iou, pixels = map(np.concatenate, zip(*objects, strict=True))
            columns = {"outcome": Coded(names, outcome), "IoU": iou, "pixels": pixels}
            columns["id"] = np.where(outcome == FP, pred_id, gt_id)
            columns["rank"] = segments.worst_first(outcome, iou, pixels)
            unit = images.repeat([len(own.outcome) for own in objects])
            items = Items("object", unit, columns, "rank", hidden=("rank",))
        return items._replace(errors=outcome != TP, bars=("outcome",), marks=OUTCOMES)

    def _objects(self, found: ObjectOverlaps) -> _Objects:
        hits, true = found.hits(self.threshold), len(found.gt_ids)
        false = np.searchsorted(found.pred_ids, found.false_ids(hits))
        _, gt_iou = segments.best_overlaps(found.row, found.column, found.iou, true)
        _, pred_iou = segments.best_overlaps(
            found.column, found.row, found.iou, len(found.pred_ids)
        )
        objects = _Objects(
            np.repeat([FN, FP], [true, len(false)]),
            np.r_[found.gt_ids, np.zeros_like(false)],
            np.r_[np.zeros(true, np.int64), found.pred_ids[false]],
            np.r_[gt_iou, pred_iou[false]],
            np.r_[found.gt_area, found.pred_area[false]].astype(np.int64),
        )
        matched = found.row[hits]
        objects.outcome[matched], objects.iou[matched] = TP, found.iou[hits]
        objects.pred_id[matched] = found.pred_ids[found.column[hits]]
        return objects


def _regions(
    objects: _Objects, rows: Array, pred_ids: Array
) -> tuple[dict[int, Region], dict[int, Region]]:
    """Give the regions of each side by their ids. A match has one colour on both sides."""
    gt: dict[int, Region] = {}
    pred = {
        id: Region(UNCOUNTED, Mark("", VOID.colour, f"object {id}, mostly on void"))
        for id in pred_ids.tolist()
    }
    columns = (column.tolist() for column in (rows, *objects))
    for at, (row, outcome, gt_id, pred_id, iou, _) in enumerate(zip(*columns, strict=True)):
        for side, id in (gt, gt_id), (pred, pred_id):
            if id:
                side[id] = Region(outcome, Mark("", hue(at), f"object {id}", row), iou)
    return gt, pred
