"""Operating points: the confidence threshold to ship, and what it gives."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from typing import NamedTuple

import numpy as np

from cveval.arrays.grouping import grouped, sort_within
from cveval.base.aliases import Array, PathLike
from cveval.base.metrics import ERROR, MISTAKES, SCORE, SUCCESSES, THRESHOLD, declare
from cveval.base.options import number
from cveval.base.ratios import ratio
from cveval.detection.evidence import Evidence
from cveval.detection.headline import counts_by
from cveval.detection.matching import MatchTable, in_lane
from cveval.errors import InputError, some
from cveval.results.result import Result
from cveval.results.tables import Table, class_rows

FALSE_RATE = "false_positives_per_image"
_COLUMNS = (
    "threshold",
    "precision",
    "recall",
    "F1",
    FALSE_RATE,
    "hits",
    "false_positives",
    "missed",
)


class Target(NamedTuple):
    """A bound on one metric, a threshold that is given, or ("F1", None) for the best F1."""

    metric: str = "F1"
    bound: float | None = None
    # With a threshold: the classes that have their own.
    of_classes: Mapping[str, float] | None = None

    def describe(self) -> str:
        if self.bound is None:
            return "the best F1"
        if self.metric == "threshold":
            return f"scores from {self.bound:g}"
        if self.metric == FALSE_RATE:
            return f"at most {self.bound:g} false positives an image"
        return f"a {self.metric} of at least {self.bound:g}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OperatingPoints(Result):
    """`summary` is for one threshold on all classes, and `per_class` for one on each.

    Each has `threshold`, `precision`, `recall`, `F1`, `false_positives_per_image`, `hits` (the
    true positives), `false_positives` and `missed`, for keeping every prediction whose score is at
    least the threshold. All are NaN where no threshold finds an object and meets the target.
    """

    task = "operating_points"
    _METRICS = (
        declare(SCORE, "F1 precision recall")
        | declare(MISTAKES, "false_positives missed")
        | {FALSE_RATE: ERROR, "threshold": THRESHOLD, "hits": SUCCESSES}
    )

    # For the summary and then each class: a threshold of few digits that keeps the same scores.
    _rounded: tuple[float, ...] = ()

    @property
    def headline(self) -> str:
        """F1."""
        return "F1"

    def _title(self) -> str:
        target = Target(self.settings["target"], self.settings["bound"])
        what = "Precision and recall" if target.metric == "threshold" else "Thresholds"
        return f"{what} for {target.describe()}, at IoU {self.settings['hit_iou']:g}"

    def _table(self, per_class: bool) -> Table:
        header, *rows = class_rows({"(all)": self.summary})
        rows += class_rows(self.per_class)[1:] if per_class else []
        for place, row in enumerate(rows):
            # As text, since four decimals may fall on the other side of a score.
            threshold = self._rounded[place] if self._rounded else row[1]
            row[1] = threshold if math.isnan(threshold) else repr(threshold)
        header[last := header.index(FALSE_RATE)] = "FP/image"
        return Table(self._title(), [row[: last + 1] for row in (header, *rows)])

    def _text(self, per_class: bool) -> str:
        return self._table(per_class).as_text()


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


def given_thresholds(
    thresholds: "PathLike | Result | None", score_threshold: float | None, names: list[str]
) -> Target | None:
    """Check the two options that state thresholds. A class with none takes the overall one."""
    if thresholds is None:
        if score_threshold is None:
            return None
        return Target("threshold", number("score_threshold", score_threshold))
    if score_threshold is not None:
        raise InputError("Give thresholds or score_threshold, and not both.")
    source = "thresholds"
    if isinstance(thresholds, str | os.PathLike):
        from cveval.results.loading import load_result

        source, thresholds = os.fspath(thresholds), load_result(thresholds)
    stored = thresholds.to_dict() if isinstance(thresholds, Result) else {}
    if stored.get("task") == OperatingPoints.task:
        stored["operating_points"] = {
            "overall": stored["summary"],
            "per_class": stored["per_class"],
        }
    points = stored.get("operating_points")
    if not points or points["overall"]["threshold"] is None:
        raise InputError(
            f"{source}: it holds no thresholds. Give what explain wrote with --json or --save, for "
            "a target that can be met."
        )
    if points["per_class"].keys().isdisjoint(names):
        raise InputError(
            f"{source}: its classes are {some(points['per_class'])}, but these are {some(names)}. "
            "Choose thresholds on a set with the same classes."
        )
    own = {name: row["threshold"] for name, row in points["per_class"].items()}
    own = {name: value for name, value in own.items() if value is not None}
    return Target("threshold", points["overall"]["threshold"], own)


def points_in_lane(
    evidence: Evidence, images: int, table: MatchTable, lane: int, hit_iou: float, target: Target
) -> OperatingPoints:
    """The operating points of one lane of a table that has the evidence's images and classes."""
    names = evidence.class_names()
    gt_counts = counts_by(table.gt_label, ~in_lane(table.gt_ignored, lane), len(names))
    hit, cap = in_lane(table.hit, lane), evidence.protocol.max_dets[-1]
    rank = np.where(in_lane(table.ignored, lane), np.int32(-1), table.rank)

    def best(
        group: Array, totals: Array, targets: list[Target]
    ) -> list[tuple[dict[str, float], float]]:
        rows, offsets = grouped(group, len(totals), rank, cap)
        sort_within(rows, offsets, score=table.score)
        ranked = np.split(rows, offsets[1:-1])[: len(totals)]
        return [
            _best_point(table.score[own], hit[own], total, images, target)
            for own, total, target in zip(ranked, totals.tolist(), targets, strict=True)
        ]

    overall = best(np.zeros_like(table.label), gt_counts.sum(keepdims=True), [target])
    targets = [target._replace(bound=(target.of_classes or {}).get(n, target.bound)) for n in names]
    points, rounded = zip(*overall, *best(table.label, gt_counts, targets), strict=True)
    return OperatingPoints(
        summary=points[0],
        per_class=dict(zip(names, points[1:], strict=True)),
        _rounded=rounded,
        settings={"hit_iou": hit_iou, "target": target.metric, "bound": target.bound},
    )


def _best_point(
    score: Array, hit: Array, gt_count: int, images: int, target: Target
) -> tuple[dict[str, float], float]:
    """The best cut of a ranking between two different scores, and its rounded threshold."""
    if target.metric == "threshold":
        kept, thresholds = (score >= target.bound).sum(keepdims=True), np.array([target.bound])
        hits = hit[: kept[0]].sum(keepdims=True)
    else:
        kept = np.flatnonzero(np.diff(score, append=-np.inf)) + 1
        hits = np.cumsum(hit)[kept - 1]
        # Only a cut that gains a true positive can beat the one before it.
        gains = np.diff(hits, prepend=0) > 0
        kept, hits = kept[gains], hits[gains]
        thresholds = score[kept - 1]
    false, total = kept - hits, np.full(len(kept), gt_count)
    precision, recall, f1 = ratio(hits, kept), ratio(hits, total), ratio(2 * hits, kept + total)
    metrics = (thresholds, precision, recall, f1, false / max(images, 1), hits, false, total - hits)
    columns = dict(zip(_COLUMNS, metrics, strict=True))
    if target.metric == "threshold":
        return {name: column.item() for name, column in columns.items()}, thresholds.item()
    if target.bound is None:
        merit = f1
    elif target.metric == FALSE_RATE:
        merit = recall * (columns[FALSE_RATE] <= target.bound)
    else:
        merit = recall if target.metric == "precision" else precision
        merit = merit * (columns[target.metric] >= target.bound)
    if not merit.any():
        return dict.fromkeys(_COLUMNS, math.nan), math.nan
    at = merit.argmax()
    dropped = score[kept[at]] if kept[at] < len(score) else -math.inf
    point = {name: column[at].item() for name, column in columns.items()}
    return point, _round_down(point["threshold"], dropped)


def _round_down(threshold: float, dropped: float) -> float:
    """With the fewest digits, from three, that stay above the best score that is dropped."""
    exact = Decimal(repr(threshold))
    shorter = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(3, 17))
    return next((value for value in shorter if value > dropped), threshold)
