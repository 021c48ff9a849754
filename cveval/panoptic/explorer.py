"""The report's list of panoptic segments, and their pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import segments
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link
from cveval.drawing.label_images import (
    NO_PREDICTION,
    VOID,
    checked,
    noted,
    read_sides,
    with_photograph,
)
from cveval.drawing.pictures import Mark, Picture, hue
from cveval.drawing.segments import FN, FP, OUTCOMES, TP, UNCOUNTED, Region
from cveval.labels.cells import sum_by_pair
from cveval.labels.counting import label_strips, open_pair
from cveval.labels.pair import MaskPair
from cveval.panoptic.matching import Sides, judge
from cveval.panoptic.reader import reading
from cveval.running.task import UnitInfo


class _Fates(NamedTuple):
    """What became of each segment of one side."""

    outcome: Array
    # With its match, or else the best with any segment of the other side; and that one's class.
    iou: Array
    other_label: Array
    # In the table, where a match has one row. It is -1 for a segment that is not counted.
    row: Array


@dataclass
class SegmentExplorer:
    """Lists and draws the segments of one result."""

    sides: Sides
    # For each class's name: "thing", "stuff" or "".
    classes: dict[str, str]
    infos: Sequence[UnitInfo]
    resize: bool

    def added_to(self, explorer: Explorer) -> Explorer:
        """Give an explorer of the images their segments and pictures."""
        first = {name: explorer.columns[name] for name in ("PQ", "FN", "FP")}
        of_kinds = {
            f"{metric}_{ending}": Link({"kind": kind})
            for metric in ("PQ", "SQ", "RQ")
            for ending, kind in (("things", "thing"), ("stuff", "stuff"))
        }
        return explorer._replace(
            columns=first | dict(explorer.columns),
            items=[self._items()],
            draw=partial(self.draw, explorer.names),
            note="Segments of one class match at an IoU above 0.5. The IoU of one that has no "
            "match is its best with any other, whose class is under “overlaps”.",
            counts=segments.COUNTS | of_kinds,
        )

    def draw(self, names: Sequence[str], unit: int, photographs: Photographs) -> list[Picture]:
        """Draw one image. With no file of predictions, it has no predicted segments."""
        _, gt_path, pred_path = self.infos[unit]
        gt, pred = self._regions(0, unit), self._regions(1, unit)
        if not gt_path or (pred and not pred_path):
            return []
        note = segments.tally(np.array(self._counted(gt, pred), np.int64))
        gt[0] = Region(UNCOUNTED, VOID)
        settings = reading(self.resize)
        images = open_pair(MaskPair(names[unit], gt_path, pred_path), settings)
        areas = self.sides.pred.area[self.sides.pred.image == unit].tolist()

        def is_as_scored(cells: Array) -> bool:
            ids, _, pixels = sum_by_pair(cells[:, 1], cells[:, 1], cells[:, 2]).T
            found = dict(zip(ids[ids != 0].tolist(), pixels[ids != 0].tolist(), strict=True))
            return found == dict(zip(pred, areas, strict=True))

        strips = checked(label_strips(*images, settings, 1, set()), is_as_scored)
        sides = read_sides(strips, images[0], segments.in_errors(gt, pred))
        plane = with_photograph(sides, photographs, names[unit]).cut(np.logical_or)
        return [noted(segments.outlined(plane, gt, pred, note), "" if pred_path else NO_PREDICTION)]

    @staticmethod
    def _counted(gt: dict[int, Region], pred: dict[int, Region]) -> list[int]:
        true = [one.outcome for one in gt.values() if one.outcome != UNCOUNTED]
        return true + [one.outcome for one in pred.values() if one.outcome == FP]

    @cached_property
    def _fates(self) -> tuple[_Fates, _Fates]:
        gt, pred, *_ = self.sides
        of_gt, of_pred, iou, hits, false, missed = judge(self.sides, len(self.classes))
        both = []
        for own, other, side, opposite, is_error, error in (
            (of_gt, of_pred, gt, pred, missed, FN),
            (of_pred, of_gt, pred, gt, false, FP),
        ):
            partner, best = segments.best_overlaps(own, other, iou, len(side.label))
            outcome = np.where(is_error, error, UNCOUNTED)
            outcome[own[hits]], best[own[hits]], partner[own[hits]] = TP, iou[hits], -1
            rows = np.full(len(outcome), -1)
            both.append(_Fates(outcome, best, np.r_[opposite.label, -1][partner], rows))
        true, predicted = both
        is_counted = true.outcome != UNCOUNTED
        true.row[is_counted] = np.arange(is_counted.sum())
        predicted.row[false] = is_counted.sum() + np.arange(false.sum())
        predicted.row[of_pred[hits]] = true.row[of_gt[hits]]
        return true, predicted

    def _items(self) -> Items:
        (gt, pred, _, ids), (true, predicted) = self.sides, self._fates
        listed = true.outcome != UNCOUNTED, predicted.outcome == FP
        image, label, area, _, outcome, iou, other, _, id = (
            np.r_[first[listed[0]], second[listed[1]]]
            for first, second in zip((*gt, *true, ids[0]), (*pred, *predicted, ids[1]), strict=True)
        )
        names, kinds = list(self.classes), list(self.classes.values())
        columns: dict[str, Column] = {
            "outcome": Coded(list(OUTCOMES), outcome),
            "class": Coded(names, label),
            "IoU": iou,
            "overlaps": Coded(names, other),
            "kind": [kinds[at] for at in label.tolist()],
            "pixels": area.astype(np.int64),
            "id": id,
            "rank": segments.worst_first(outcome, iou, area),
        }
        errors = outcome != TP
        return Items("segment", image, columns, "rank", errors, ("outcome",), OUTCOMES, ("rank",))

    def _regions(self, side: int, unit: int) -> dict[int, Region]:
        """Give the segments of the ground truth (0) or of the prediction (1), by their ids."""
        own, fates = (self.sides.gt, self.sides.pred)[side], self._fates[side]
        names, regions = list(self.classes), {}
        for at in np.flatnonzero(own.image == unit).tolist():
            id, label, outcome = int(self.sides.ids[side][at]), own.label[at], fates.outcome[at]
            text = f"{names[label]}, {'crowd' if own.is_crowd[at] else 'segment'} {id}"
            mark = Mark(names[label], hue(label), text, int(fates.row[at]))
            regions[id] = Region(outcome, mark, np.nan if outcome == UNCOUNTED else fates.iou[at])
        return regions
