"""The outcomes and the pictures of matched regions: instances, components and panoptic segments."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.explorer import Link
from cveval.drawing.label_images import OfPixels, Plane
from cveval.drawing.pictures import IGNORED, MISSED, RIGHT, WRONG, Mark, Picture, Raster

# In the order of a result's counts.
OUTCOMES = {
    "TP": Mark("matched", RIGHT),
    "FP": Mark("false", WRONG, is_error=True),
    "FN": Mark("missed", MISSED, is_error=True),
}
COUNTS = {name: Link({"outcome": name}) for name in OUTCOMES}
TP, FP, FN, UNCOUNTED = 0, 1, 2, -1
_MARKS = [*OUTCOMES.values(), Mark("not counted", IGNORED)]
_MATCH = Mark("a match's prediction", "#5b8fd9")


class Region(NamedTuple):
    """One object of one side. Its `mark` is for that side's own view."""

    outcome: int
    mark: Mark
    # With its match, or else the best with any region of the other side.
    iou: float = np.nan


def in_errors(gt: Mapping[int, Region], pred: Mapping[int, Region]) -> OfPixels:
    """Tell the pixels of missed and of false regions. Each side has its regions by their ids."""
    missed, false = (
        [id for id, one in side.items() if one.outcome in (FP, FN)] for side in (gt, pred)
    )
    return lambda of_gt, of_pred: np.isin(of_gt, missed) | np.isin(of_pred, false)


def outlined(
    plane: Plane, gt: Mapping[int, Region], pred: Mapping[int, Region], note: str
) -> Picture:
    """Draw each region in an outline of its own."""

    def outcome(region: Region) -> Mark:
        mark = _MARKS[region.outcome]
        text = mark.meaning + ("" if np.isnan(region.iou) else f", IoU {region.iou:.2f}")
        return mark._replace(text=text, row=region.mark.row)

    def of(side: Mapping[int, Region], *outcomes: int) -> dict[int, Mark]:
        return {id: outcome(one) for id, one in side.items() if one.outcome in outcomes}

    matches = {id: _MATCH._replace(row=mark.row) for id, mark in of(pred, TP).items()}
    errors = [
        Raster(plane.pred, matches, opacity=0, has_outlines=True),
        Raster(plane.gt, of(gt, TP, UNCOUNTED), opacity=0.15, has_outlines=True),
        plane.raster(plane.gt, of(gt, FN), has_outlines=True),
        plane.raster(plane.pred, of(pred, FP, UNCOUNTED), has_outlines=True),
    ]
    true, predicted = (
        plane.raster(labels, {id: one.mark for id, one in side.items()}, name, has_outlines=True)
        for labels, side, name in ((plane.gt, gt, "ground truth"), (plane.pred, pred, "prediction"))
    )
    return plane.picture(errors, true, predicted, note)


def worst_first(outcomes: Array, iou: Array, pixels: Array) -> Array:
    """Give a key that is lowest for the largest errors, and then for the poorest matches."""
    return np.where(outcomes == TP, iou.round(3), -pixels.astype(np.float64))


def tally(outcomes: Array) -> str:
    """Count the outcomes of a unit in words."""
    matched, false, missed = np.bincount(outcomes, minlength=3).tolist()
    return f"{missed:,} missed, {false:,} false, {matched:,} matched"


def best_overlaps(region: Array, other: Array, iou: Array, count: int) -> tuple[Array, Array]:
    """Give each of `count` regions the other region of its highest IoU, or -1; and that IoU."""
    order = np.argsort(iou, kind="stable")
    partner, best = np.full(count, -1), np.zeros(count)
    partner[region[order]], best[region[order]] = other[order], iou[order]
    return partner, best
