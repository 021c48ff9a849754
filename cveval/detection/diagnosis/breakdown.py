"""Where a detector loses AP: error types, the confusion matrix and the worst images."""

import math
from dataclasses import dataclass, replace
from typing import TypedDict, get_args

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.base.options import number
from cveval.detection.diagnosis.calibration import Calibration, calibration
from cveval.detection.diagnosis.error_types import ErrorConvention, error_costs
from cveval.detection.diagnosis.tables import image_names
from cveval.detection.diagnosis.thresholds import OperatingPoints, Target, points_in_lane
from cveval.detection.diagnosis.verdicts import BACKGROUND_IOU, ERROR_TYPES, Verdicts, judge
from cveval.detection.evidence import Evidence
from cveval.detection.headline import counts_by, usual_iou
from cveval.detection.matching import match_detections
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import NO_CAP
from cveval.errors import InputError, check_choice
from cveval.results.tables import Table

BACKGROUND = "(background)"


class WorstImage(TypedDict):
    image_id: int | str
    name: str
    hits: int
    false_positives: int
    missed: int


@dataclass(frozen=True)
class BreakdownOptions:
    """The options of a breakdown, checked. None is settled by the data."""

    hit_iou: float | None = None
    background_iou: float = BACKGROUND_IOU
    # The thresholds that the caller gave.
    given: Target | None = None
    error_convention: ErrorConvention = "protocol"
    target: Target = Target()  # noqa: RUF009

    def __post_init__(self) -> None:
        check_choice("error_convention", self.error_convention, get_args(ErrorConvention))
        number("background_iou", self.background_iou, 0, 1)
        if self.hit_iou is not None:
            number("hit_iou", self.hit_iou, 0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Breakdown:
    """All of it at one overlap. The last three parts are for the detections that are `kept`."""

    settings: dict[str, object]
    base_ap: float
    errors: dict[str, dict[str, float]]
    points: OperatingPoints
    # The classes, then the background.
    names: list[str]
    # (true place, predicted place, objects) for each pair that occurs.
    confusion: Array
    worst_images: list[WorstImage]
    # For the pictures of the report.
    verdicts: Verdicts
    kept: Array
    # Older pickles have none of these.
    calibration: Calibration | None = None
    # The metrics at a threshold that the caller gave.
    given_point: OperatingPoints | None = None
    # The cell of `confusion` that each prediction and each object is counted in, or -1.
    cells: tuple[Array, Array] | None = None

    def shown_threshold(self) -> float | None:
        """A number of few digits that keeps the same predictions as the threshold in use."""
        least = self.settings["score_threshold"]
        if not isinstance(least, float):
            return None
        return self.points._rounded[0] if self.points._rounded and not self.given_point else least

    def at(self) -> str:
        """Which detections are kept, and what a true positive is."""
        least = self.shown_threshold()
        scores = "all scores" if least is None else f"scores from {least!r}"
        return f"{scores}, at IoU {self.settings['hit_iou']:g}"

    def error_table(self) -> Table:
        rows = [
            [f"{name}: {ERROR_TYPES[name]}", error["count"], error["cost"]]
            for name, error in self.errors.items()
        ]
        caption = f"Error types at IoU {self.settings['hit_iou']:g}, where AP is {self.base_ap:.4f}"
        return Table(caption, [["error", "count", "AP lost"], *rows])

    def image_table(self, count: int) -> Table:
        rows = [
            [image["name"], image["hits"], image["false_positives"], image["missed"]]
            for image in self.worst_images[:count]
        ]
        unit = self.verdicts.protocol.geometry.unit
        header = [unit, "true positives", "false positives", "missed"]
        return Table(f"Worst {unit}s, for {self.at()}", [header, *rows])

    def matrix(self) -> Array:
        matrix = np.zeros((len(self.names),) * 2, np.int64)
        matrix[self.confusion[:, 0], self.confusion[:, 1]] = self.confusion[:, 2]
        return matrix


def break_down(evidence: Evidence, options: BreakdownOptions, threads: int) -> Breakdown:
    """Analyse a result that still has its inputs."""
    inputs, names = evidence.inputs, evidence.class_names()
    assert inputs is not None
    classes, images = len(names), len(inputs.gt.images)
    hit_iou = usual_iou(inputs.protocol) if options.hit_iou is None else float(options.hit_iou)
    # The default gives way to a low hit_iou, but a caller's own value is never changed.
    if BreakdownOptions.background_iou != options.background_iou > hit_iou:
        raise InputError(
            f"background_iou is {options.background_iou:g}, but must not be above hit_iou, which "
            f"is {hit_iou:g}."
        )
    overlaps = hit_iou, min(float(options.background_iou), hit_iou)
    verdicts = typed = judge(inputs, *overlaps, threads)
    like_tidecv = options.error_convention == "tidecv"
    if like_tidecv:
        typed = judge(inputs, *overlaps, threads, like_tidecv)
    base_ap, errors = error_costs(typed, classes, threads, like_tidecv)

    points = points_in_lane(evidence, images, verdicts.table, 0, hit_iou, options.target)
    given = None if options.given is None else options.given.bound
    least = points.summary["threshold"] if given is None else given
    # A threshold of NaN, where none meets the target, drops nothing.
    kept = (verdicts.hit | verdicts.false) & ~(verdicts.table.score < least)
    given_point = None
    if options.given is not None:
        given_point = points_in_lane(evidence, images, verdicts.table, 0, hit_iou, options.given)
    confusion, *cells = _confusion(inputs, verdicts, kept, classes, threads)
    return Breakdown(
        settings={
            "hit_iou": hit_iou,
            "background_iou": overlaps[1],
            "score_threshold": None if math.isnan(least) else float(least),
            "error_convention": options.error_convention,
        },
        base_ap=base_ap,
        errors=errors,
        points=points,
        names=[*names, BACKGROUND],
        confusion=confusion,
        worst_images=_worst_images(inputs, verdicts, kept),
        verdicts=verdicts,
        kept=kept,
        calibration=calibration(verdicts, classes, given),
        given_point=given_point,
        cells=(cells[0], cells[1]),
    )


def _confusion(
    inputs: Inputs, verdicts: Verdicts, kept: Array, background: int, threads: int
) -> tuple[Array, Array, Array]:
    """The cells, and the one that each prediction and each unmatched object is counted in.

    True positives make the diagonal. What they leave is matched again, with all classes pooled.
    """
    table, gt, pred = verdicts.table, inputs.gt, inputs.pred
    missed, false = verdicts.missed(kept), kept & verdicts.false
    pooled = replace(verdicts.protocol, class_agnostic=True, max_dets=(NO_CAP,))
    sides = _only(gt, table.gt_rows[missed]), _only(pred, table.rows[false])
    again = match_detections(*sides, pooled, threads, with_gt=True)
    assert again.matched_gt is not None
    places, gt_places = _places(table.rows)[again.rows], _places(table.gt_rows)[again.gt_rows]
    taken = np.append(gt_places, -1)[again.matched_gt[:, 0]]
    actual = np.append(table.gt_label, background)[taken]
    # By VOC's rules a false positive may lie on a free object of its class, and is still false.
    actual[actual == table.label[places]] = background
    rows, side = table.label.astype(np.int64), background + 1
    rows[places] = actual
    missed[taken[actual != background]] = False
    codes = (rows * side + table.label)[kept], table.gt_label[missed] * np.int64(side) + background
    pairs, counts = np.unique(np.concatenate(codes), return_counts=True)
    cells, gt_cells = np.full(len(kept), -1, np.int32), np.full(len(missed), -1, np.int32)
    cells[kept], gt_cells[missed] = (np.searchsorted(pairs, each) for each in codes)
    return np.column_stack([*np.divmod(pairs, side), counts]), cells, gt_cells


def _places(rows: Array) -> Array:
    """The place in the table of each row of the annotations that it has."""
    places = np.empty(rows.max(initial=-1) + 1, np.intp)
    places[rows] = np.arange(len(rows))
    return places


def _only(side: Annotations, rows: Array) -> Annotations:
    dropped = np.ones(len(side), bool)
    dropped[rows] = False
    return side.without(dropped)


def _worst_images(inputs: Inputs, verdicts: Verdicts, kept: Array) -> list[WorstImage]:
    """Those with the most false positives and missed objects; of equals, the fewest hits."""
    table, images = verdicts.table, inputs.gt.images
    hits = counts_by(table.image, kept & verdicts.hit, len(images))
    false = counts_by(table.image, kept & verdicts.false, len(images))
    missed = counts_by(table.gt_image, verdicts.missed(kept), len(images))
    order, names = np.lexsort((hits, -(false + missed))), image_names(images)
    return [
        {
            "image_id": images.ids[at],
            "name": names[at],
            "hits": int(hits[at]),
            "false_positives": int(false[at]),
            "missed": int(missed[at]),
        }
        for at in order.tolist()
        if false[at] + missed[at]
    ]
