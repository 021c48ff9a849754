"""Operating points: the confidence threshold to ship, and what it gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import number
from cveval.detection.headline import counts_by, usual_iou
from cveval.detection.matching import MatchTable, in_lane
from cveval.detection.result import DetectionResult
from cveval.errors import InputError, some
from cveval.grouping import grouped, sort_within
from cveval.result import Result, Table, class_rows

FALSE_RATE = "false_positives_per_image"
_COLUMNS = ("threshold", "precision", "recall", "F1", FALSE_RATE, "hits", "false_positives")


class Target(NamedTuple):
    """A bound on one figure, or ("F1", None) for the best F1."""

    metric: str = "F1"
    bound: float | None = None

    def describe(self) -> str:
        if self.bound is None:
            return "the best F1"
        if self.metric == FALSE_RATE:
            return f"at most {self.bound:g} false positives an image"
        return f"a {self.metric} of at least {self.bound:g}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OperatingPoints(Result):
    """`summary` is for one threshold on all classes, and `per_class` for one on each.

    Each has `threshold`, `precision`, `recall`, `F1`, `false_positives_per_image`, `hits` and
    `false_positives`, for keeping every prediction whose score is at least the threshold. All are
    NaN where no threshold finds an object and meets the target.
    """

    task = "operating_points"

    def _title(self) -> str:
        target = Target(self.settings["target"], self.settings["bound"])
        return f"Thresholds for {target.describe()}, at IoU {self.settings['hit_iou']:g}"

    def _table(self, per_class: bool) -> Table:
        header, *rows = class_rows({"(all)": self.summary})
        rows += class_rows(self.per_class)[1:] if per_class else []
        for row in rows:
            # In full, since a rounded threshold may fall on the other side of a score.
            row[1] = row[1] if math.isnan(row[1]) else repr(row[1])
        header[header.index(FALSE_RATE)] = "FP/image"
        return Table(self._title(), [row[:-2] for row in (header, *rows)])

    def _text(self, per_class: bool) -> str:
        return self._table(per_class).as_text()


def operating_points(
    result: DetectionResult,
    *,
    hit_iou: float | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    target_false_positives: float | None = None,
) -> OperatingPoints:
    """Choose confidence thresholds, overall and for each class. By default, for the best F1.

    Every score that occurs is tried, and equal scores are kept or dropped together. Of equally
    good thresholds, the highest is chosen.

    Parameters
    ----------
    result
        From `evaluate_detections`, `explain` or a `DetectionEvaluator`.
    hit_iou
        The overlap of a true positive: one of the result's thresholds. By default 0.5, or else the
        least.
    target_precision, target_false_positives
        The most recall with at least this precision, or at most so many false positives an image.
    target_recall
        The best precision with at least this recall.

    Examples
    --------
    >>> import cveval
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> pred = [box | {"score": 0.9}, box | {"score": 0.4}]
    >>> operating_points(cveval.evaluate_detections(gt, pred)).summary["threshold"]
    0.9
    """
    if not isinstance(result, DetectionResult):
        raise InputError("operating_points needs the result of scoring detections.")
    target = choose_target(target_precision, target_recall, target_false_positives)
    protocol = result._evidence.protocol
    hit_iou = usual_iou(protocol) if hit_iou is None else number("hit_iou", hit_iou, 0, 1)
    lanes = np.flatnonzero(np.abs(np.array(protocol.iou_thresholds) - hit_iou) < 1e-9)
    if not len(lanes):
        raise InputError(
            f"hit_iou is {hit_iou:g}, but the result was matched at "
            f"{some(protocol.iou_thresholds)}. Evaluate again with it among iou_thresholds."
        )
    return points_in_lane(result, result._evidence.table, int(lanes[0]), hit_iou, target)


def choose_target(precision: object, recall: object, false_positives: object) -> Target:
    """From the three `target_` options, checked."""
    given = [
        Target(metric, number(f"target_{option}", bound, 0, most))
        for metric, option, bound, most in [
            ("precision", "precision", precision, 1),
            ("recall", "recall", recall, 1),
            (FALSE_RATE, "false_positives", false_positives, math.inf),
        ]
        if bound is not None
    ]
    if len(given) > 1:
        raise InputError("A threshold can aim at one target only. Give one, and read the others.")
    return given[0] if given else Target()


def points_in_lane(
    result: DetectionResult, table: MatchTable, lane: int, hit_iou: float, target: Target
) -> OperatingPoints:
    """The operating points of one lane of a table that has the result's images and classes."""
    names, images = list(result.per_class), result.settings["image_count"]
    gt_counts = counts_by(table.gt_label, ~in_lane(table.gt_ignored, lane), len(names))
    hit, cap = in_lane(table.hit, lane), result._evidence.protocol.max_dets[-1]
    rank = np.where(in_lane(table.ignored, lane), np.int32(-1), table.rank)

    def best(group: Array, totals: Array) -> list[dict[str, float]]:
        rows, offsets = grouped(group, len(totals), rank, cap)
        sort_within(rows, offsets, score=table.score)
        ranked = np.split(rows, offsets[1:-1])[: len(totals)]
        return [
            _best_point(table.score[own], hit[own], total, images, target)
            for own, total in zip(ranked, totals.tolist(), strict=True)
        ]

    return OperatingPoints(
        summary=best(np.zeros_like(table.label), gt_counts.sum(keepdims=True))[0],
        per_class=dict(zip(names, best(table.label, gt_counts), strict=True)),
        settings={"hit_iou": hit_iou, "target": target.metric, "bound": target.bound},
    )


def _best_point(
    score: Array, hit: Array, gt_count: int, images: int, target: Target
) -> dict[str, float]:
    """Among the cuts of a ranking that fall between two different scores."""
    last = np.flatnonzero(np.diff(score, append=-np.inf))
    hits = np.cumsum(hit)[last]
    # Only a cut that gains a hit can beat the one before it.
    gains = np.diff(hits, prepend=0) > 0
    last, hits = last[gains], hits[gains]
    false = last + 1 - hits
    precision, recall = hits / (last + 1), hits / max(gt_count, 1)
    figures = (score[last], precision, recall, 2 * hits / (last + 1 + gt_count), false / images)
    columns = dict(zip(_COLUMNS, (*figures, hits, false), strict=True))
    if target.bound is None:
        merit = columns["F1"]
    elif target.metric == FALSE_RATE:
        merit = recall * (columns[FALSE_RATE] <= target.bound)
    else:
        merit = recall if target.metric == "precision" else precision
        merit = merit * (columns[target.metric] >= target.bound)
    if not merit.any():
        return dict.fromkeys(_COLUMNS, math.nan)
    return {name: column[merit.argmax()].item() for name, column in columns.items()}
