"""From the overlaps of segments to panoptic quality, by the rules of panopticapi."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog, distinct_names
from cveval.base.aliases import Array
from cveval.base.metrics import OUTCOMES, SCORE, declare
from cveval.base.ratios import quality
from cveval.formats.coco.panoptic import Category
from cveval.results.result import Result
from cveval.results.tables import Table

_COUNTS = ("TP", "FP", "FN")


class Segments(NamedTuple):
    """For each segment of one side: its image, its place among the classes, its area and kind."""

    image: Array
    label: Array
    area: Array
    is_crowd: Array


class Overlaps(NamedTuple):
    """The pixels that two segments share, by image, true id and predicted id. Void is -1."""

    gt: Array
    pred: Array
    pixels: Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PanopticResult(Result):
    """Panoptic quality. `per_class` has `PQ`, `SQ`, `RQ` and the counts `TP`, `FP` and `FN`.

    Attributes
    ----------
    things, stuff
        The names of the classes of each kind.
    image_names
        The id of each image, as text.
    image_counts
        Shape (images, 4): TP, FP, FN and the summed IoU of the matches, over all classes.
    """

    task = "panoptic"
    _METRICS = OUTCOMES | declare(
        SCORE, "PQ SQ RQ PQ_things SQ_things RQ_things PQ_stuff SQ_stuff RQ_stuff"
    )

    things: tuple[str, ...]
    stuff: tuple[str, ...]
    image_names: tuple[str, ...]
    image_counts: Array

    @cached_property
    def _units(self) -> Catalog:
        return Catalog(list(self.image_names))

    def _has_units(self) -> bool:
        return True

    def _unit_scores(self) -> dict[str, Array]:
        counts = zip(_COUNTS, self.image_counts.T.astype(np.int64), strict=False)
        return quality(self.image_counts) | dict(counts)

    def _title(self) -> str:
        images, kinds = len(self.image_names), (self.things, self.stuff)
        things, stuff = (sum(not math.isnan(self.per_class[n]["PQ"]) for n in k) for k in kinds)
        return (
            f"Panoptic: {images:,} image{'s' * (images != 1)}, with {things:,} thing and "
            f"{stuff:,} stuff classes"
        )

    def _details(self) -> dict[str, object]:
        return {"things": self.things, "stuff": self.stuff, "per_image": self.per_image}

    def _tables(self) -> list[Table]:
        return self._worst_tables()

    def _class_rows(self) -> list[list[Any]]:
        header, *rows = super()._class_rows()
        return [header, *(row for row in rows if not math.isnan(row[1]))]


def count_matches(
    gt: Segments, pred: Segments, overlaps: Overlaps, classes: int, images: int
) -> tuple[Array, Array]:
    """(TP, FP, FN, summed IoU) for each class, and for each image."""
    of_gt, of_pred, pixels = (column[overlaps.pred >= 0] for column in overlaps)
    on_void = np.bincount(of_pred, pixels * (of_gt < 0), len(pred.area))
    of_gt, of_pred, pixels = (column[of_gt >= 0] for column in (of_gt, of_pred, pixels))
    alike = gt.label[of_gt] == pred.label[of_pred]
    iou = pixels / (pred.area[of_pred] + gt.area[of_gt] - pixels - on_void[of_pred])
    hits = alike & ~gt.is_crowd[of_gt] & (iou > 0.5)

    # Of an image's crowds of one class, only the last in the file excuses a prediction.
    crowds = np.flatnonzero(gt.is_crowd)[::-1]
    _, last = np.unique(gt.image[crowds] * classes + gt.label[crowds], return_index=True)
    on_crowd = np.bincount(of_pred, pixels * (alike & np.isin(of_gt, crowds[last])), len(pred.area))
    false, missed = (on_void + on_crowd) / pred.area <= 0.5, ~gt.is_crowd
    false[of_pred[hits]] = missed[of_gt[hits]] = False

    def totals(gt_group: Array, pred_group: Array, size: int) -> Array:
        groups = gt_group[of_gt[hits]], pred_group[false], gt_group[missed]
        # bincount adds in order, as the official loop does.
        summed = np.bincount(groups[0], iou[hits], size)
        return np.column_stack([*(np.bincount(g, minlength=size) for g in groups), summed])

    return totals(gt.label, pred.label, classes), totals(gt.image, pred.image, images)


def panoptic_result(
    categories: Sequence[Category], class_counts: Array, **fields: Any
) -> PanopticResult:
    """Compute the scores. `fields` go to the result as they are."""
    names = distinct_names([c.name for c in categories], [c.id for c in categories])
    per_class = dict(zip(names, quality_rows(class_counts), strict=True))
    things, stuff = (
        tuple(name for name, c in zip(names, categories, strict=True) if c.is_thing is kind)
        for kind in (True, False)
    )
    summary = {
        metric + ending: _mean_in_order([per_class[name][metric] for name in members])
        for ending, members in (("", names), ("_things", things), ("_stuff", stuff))
        for metric in ("PQ", "SQ", "RQ")
    }
    return PanopticResult(
        summary=summary, per_class=per_class, things=things, stuff=stuff, **fields
    )


def quality_rows(counts: Array) -> list[dict[str, float]]:
    """The metrics and counts for each row of (TP, FP, FN, summed IoU)."""
    table = quality(counts) | dict(zip(_COUNTS, counts.T.astype(np.int64), strict=False))
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]


def _mean_in_order(values: list[float]) -> float:
    """Added one by one. Neither `sum` nor NumPy's mean gives the official last bit."""
    defined = [value for value in values if not math.isnan(value)]
    return float(np.cumsum(defined)[-1] / len(defined)) if defined else math.nan
