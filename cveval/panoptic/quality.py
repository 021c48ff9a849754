"""From the overlaps of segments to panoptic quality, by the rules of panopticapi."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog, distinct_names
from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.metrics import OUTCOMES, SCORE, declare
from cveval.base.ratios import quality
from cveval.base.text import counted
from cveval.panoptic.reader import Category
from cveval.results.result import Rescored, Rescorer, Result
from cveval.results.tables import Table, rows_by_name

_COUNTS = ("TP", "FP", "FN")


class Segments(NamedTuple):
    """For each segment of one side: its image, its index among the classes, its area and kind."""

    image: Array
    label: Array
    area: Array
    is_crowd: Array


class Overlaps(NamedTuple):
    """The pixels that two segments share, by image, true id and predicted id. Void is -1."""

    gt: Array
    pred: Array
    pixels: Array


class Outcomes(NamedTuple):
    """Each counted segment, by image: its class, its index in TP, FP and FN, and a match's IoU."""

    image: Array
    label: Array
    kind: Array
    iou: Array

    def totals(self, groups: Array, count: int) -> Array:
        """Give each group of these segments a row of (TP, FP, FN, summed IoU)."""
        counts = np.bincount(3 * groups + self.kind, minlength=3 * count).reshape(-1, 3)
        # bincount adds in order, as the official loop does.
        return np.column_stack([counts, np.bincount(groups, self.iou, count)])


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
    _outcomes: Outcomes | None = None
    # Each image's entry in the ground truth.
    _entries: list[dict[str, Any]] | None = None

    @cached_property
    def _units(self) -> Catalog:
        return Catalog(list(self.image_names), entries=self._entries)

    def _has_units(self) -> bool:
        return True

    def _rescorer(self) -> Rescorer:
        if (outcomes := self._outcomes) is None:
            return super()._rescorer()
        offsets = np.searchsorted(outcomes.image, np.arange(len(self.image_names) + 1))
        kinds = [np.isin(list(self.per_class), names) for names in (self.things, self.stuff)]

        def rescore(chosen: Array) -> Rescored:
            rows = rows_of(offsets, chosen)
            return _scores(Outcomes(*(column[rows] for column in outcomes)), *kinds)

        return rescore

    def _unit_scores(self) -> dict[str, Array]:
        return _columns(self.image_counts)

    def _title(self) -> str:
        images, kinds = len(self.image_names), (self.things, self.stuff)
        things, stuff = (sum(not math.isnan(self.per_class[n]["PQ"]) for n in k) for k in kinds)
        return (
            f"Panoptic: {counted(images, 'image')}, with {things:,} thing and "
            f"{stuff:,} stuff classes"
        )

    def _details(self) -> dict[str, object]:
        return {"things": self.things, "stuff": self.stuff, "per_image": self.per_image}

    def _tables(self) -> list[Table]:
        return self._worst_tables()

    def _class_rows(self) -> list[list[Any]]:
        header, *rows = super()._class_rows()
        return [header, *(row for row in rows if not math.isnan(row[1]))]


def match_segments(gt: Segments, pred: Segments, overlaps: Overlaps, classes: int) -> Outcomes:
    """Find the matches, the false predictions and the missed segments."""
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
    kinds = (gt, of_gt[hits]), (pred, np.flatnonzero(false)), (gt, np.flatnonzero(missed))
    image = np.concatenate([side.image[rows] for side, rows in kinds])
    label = np.concatenate([side.label[rows] for side, rows in kinds])
    kind, ious = np.arange(3).repeat([len(rows) for _, rows in kinds]), np.zeros(len(image))
    ious[kind == 0], order = iou[hits], np.argsort(image, kind="stable")
    return Outcomes(image[order], label[order], kind[order], ious[order])


def panoptic_result(
    categories: Sequence[Category], outcomes: Outcomes, image_names: tuple[str, ...], **fields: Any
) -> PanopticResult:
    """Compute the scores. `fields` go to the result as they are."""
    names = distinct_names([c.name for c in categories], [c.id for c in categories])
    kinds = [np.array([c.is_thing is kind for c in categories], bool) for kind in (True, False)]
    summary, columns = _scores(outcomes, *kinds)
    return PanopticResult(
        summary=summary,
        per_class=rows_by_name(names, columns),
        things=tuple(compress(names, kinds[0])),
        stuff=tuple(compress(names, kinds[1])),
        image_names=image_names,
        image_counts=outcomes.totals(outcomes.image, len(image_names)),
        _outcomes=outcomes,
        **fields,
    )


def _scores(outcomes: Outcomes, is_thing: Array, is_stuff: Array) -> Rescored:
    columns = _columns(outcomes.totals(outcomes.label, len(is_thing)))
    summary = {
        metric + ending: _mean_in_order(columns[metric][members])
        for ending, members in (("", ...), ("_things", is_thing), ("_stuff", is_stuff))
        for metric in ("PQ", "SQ", "RQ")
    }
    return summary, columns


def _columns(counts: Array) -> dict[str, Array]:
    """Give the metrics and the counts of rows of (TP, FP, FN, summed IoU)."""
    return quality(counts) | dict(zip(_COUNTS, counts.T.astype(np.int64), strict=False))


def _mean_in_order(values: Array) -> float:
    """Add one by one. Neither `sum` nor NumPy's mean gives the official last bit."""
    defined = values[~np.isnan(values)]
    return float(defined.cumsum()[-1] / len(defined)) if len(defined) else math.nan
