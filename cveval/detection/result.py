"""The result of scoring detections."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.detection.accumulation import Accumulated, accumulate
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.detection.summaries import class_scores, summarize
from cveval.result import Result

if TYPE_CHECKING:
    from cveval.detection.prepare import Inputs


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a result was read from, kept for `cveval.analysis` and the report."""

    table: MatchTable
    classes: Catalog
    protocol: Protocol
    # The boxes and masks themselves. An evaluator has let go of those.
    inputs: "Inputs | None" = None

    def __getstate__(self) -> dict[str, object]:
        # A result that goes into a checkpoint should not take the whole data set along.
        return vars(replace(self, inputs=None))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DetectionResult(Result):
    """Scores of detections. Classes lie along their axis in the order of `per_class`.

    It refers to the matches that it was read from. To collect many, keep `to_dict()` of each.

    Attributes
    ----------
    precision
        Shape (IoU threshold, recall point, class, area range, cap): the precision-recall
        curves. NaN where a class has no ground truth that counts.
    recall
        Shape (IoU threshold, class, area range, cap): the recall of all predictions together.
    recall_points
        The recall at each point of a curve. The other axes are in `settings`.
    """

    task: ClassVar[str] = "detect"

    precision: Array
    recall: Array
    recall_points: Array
    _evidence: Evidence

    def _title(self) -> str:
        settings = self.settings
        thresholds = settings["iou_thresholds"]
        span = f"{thresholds[0]:g}" + (f" to {thresholds[-1]:g}" if len(thresholds) > 1 else "")
        pooled = ", class-agnostic" if settings["class_agnostic"] else ""
        return (
            f"{settings['protocol']} protocol, {settings['iou_type']}{pooled}, "
            f"{self._evidence.protocol.geometry.label} {span}, "
            f"{settings['image_count']} images"
        )


def build_result(
    table: MatchTable,
    classes: Catalog,
    protocol: Protocol,
    *,
    settings: dict[str, object],
    warnings: list[str],
    threads: int,
    inputs: "Inputs | None" = None,
) -> DetectionResult:
    """Accumulate a match table and summarise it. `settings` holds at least "image_count"."""
    names = ["object"] if protocol.class_agnostic else classes.labels()
    curves = accumulate(table, len(names), protocol, threads)
    return DetectionResult(
        summary=summarize(curves, classes, protocol),
        per_class=_per_class(curves, names, protocol),
        settings=protocol.settings() | settings,
        warnings=tuple(warnings),
        precision=curves.precision,
        recall=curves.recall,
        recall_points=np.array(protocol.recall_points),
        _evidence=Evidence(table, classes, protocol, inputs),
    )


def _per_class(
    curves: Accumulated, names: list[str], protocol: Protocol
) -> dict[str, dict[str, float]]:
    columns = class_scores(curves, protocol)
    columns |= {"gt_count": curves.gt_counts[:, 0], "pred_count": curves.pred_counts}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return {
        name: dict(zip(columns, row, strict=True)) for name, row in zip(names, rows, strict=True)
    }
