"""The result of scoring detections."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import COUNT, SCORE, Metric
from cveval.base.threads import thread_count
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.detection.scores import CurvesField, read_scores
from cveval.errors import InputError
from cveval.result import Columns, Result

if TYPE_CHECKING:
    from cveval.detection.prepare import Inputs
    from cveval.detection.verdicts import Verdicts

_OF_OBJECTS = ("objects", "label_errors")


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """What a result was read from, kept for `cveval.analysis` and the report."""

    table: MatchTable
    classes: Catalog
    protocol: Protocol
    # The boxes and masks themselves. An evaluator has let go of those.
    inputs: "Inputs | None" = None
    # Older pickles do not name their images.
    images: Catalog | None = None
    # For each image, where there are no `inputs` to work it out from.
    shape_digests: Array | None = None

    def shapes(self) -> Array | None:
        """The digest of each image's objects. Older pickles and saved state have none."""
        from cveval.detection.digests import shape_digests

        if self.inputs is None:
            return self.shape_digests
        return shape_digests(self.inputs.gt, self.table, self.protocol)

    def __getstate__(self) -> dict[str, object]:
        # A result that goes into a checkpoint should not take the whole data set along.
        images = self.images and Catalog(self.images.ids, self.images.names)
        return vars(replace(self, inputs=None, images=images, shape_digests=self.shapes()))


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

    precision: CurvesField = CurvesField()  # noqa: RUF009
    recall: Array
    recall_points: Array
    _evidence: Evidence

    def _metric(self, key: str) -> Metric:
        return COUNT if key.endswith("_count") else SCORE

    def _gt_digests(self) -> Array:
        from cveval.detection.digests import count_digests

        counts = count_digests(self._evidence.table, self.settings["image_count"])
        shapes = self._evidence.shapes()
        return np.column_stack([counts, np.zeros_like(counts) if shapes is None else shapes])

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

    def table(self, name: str) -> Columns:
        if name in _OF_OBJECTS:
            self._inputs(f"The table {name}")
        return super().table(name)

    def _notes(self) -> tuple[str, ...]:
        return self._evidence.inputs.notes if self._evidence.inputs else ()

    def _inputs(self, purpose: str) -> "Inputs":
        if self._evidence.inputs is None:
            raise InputError(
                f"{purpose} needs the objects themselves, and a result of an evaluator, workers, "
                "a slice or a pickle has let go of them. Score them with evaluate_detections."
            )
        return self._evidence.inputs

    def _lane(self) -> tuple[MatchTable, int, int]:
        """The match table, lane and cap that the tables count in."""
        from cveval.detection.headline import usual_iou

        protocol = self._evidence.protocol
        lane = protocol.iou_thresholds.index(usual_iou(protocol))
        return self._evidence.table, lane, protocol.max_dets[-1]

    def _verdicts(self) -> "Verdicts":
        from cveval.detection.headline import usual_iou
        from cveval.detection.verdicts import BACKGROUND_IOU, judge

        iou = usual_iou(self._evidence.protocol)
        return judge(self._inputs("This"), iou, min(iou, BACKGROUND_IOU), thread_count(None))

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        from cveval.detection import tables

        inputs = self._evidence.inputs
        images = self._evidence.images or Catalog(list(range(self.settings["image_count"])))
        makers = super()._table_makers() | {
            "images": lambda: tables.image_table(*self._lane(), images),
            "thresholds": lambda: tables.threshold_table(*self._lane()),
        }
        if inputs is not None:
            makers["objects"] = lambda: tables.object_table(inputs, self._verdicts())
            makers["label_errors"] = lambda: tables.label_error_table(inputs, self._verdicts())
        return makers


def build_result(
    table: MatchTable,
    classes: Catalog,
    protocol: Protocol,
    *,
    settings: dict[str, object],
    warnings: list[str],
    threads: int,
    inputs: "Inputs | None" = None,
    images: Catalog | None = None,
    shape_digests: Array | None = None,
) -> DetectionResult:
    """Accumulate a match table and summarise it. `settings` holds at least "image_count"."""
    names = ["object"] if protocol.class_agnostic else classes.labels()
    scores = read_scores(table, classes, protocol, threads)
    return DetectionResult(
        summary=scores.summary,
        per_class=_per_class(scores.columns, names),
        settings=protocol.settings() | settings,
        warnings=tuple(warnings),
        precision=scores.precision,
        recall=scores.recall,
        recall_points=np.array(protocol.recall_points),
        _evidence=Evidence(
            table, classes, protocol, inputs, inputs.gt.images if inputs else images, shape_digests
        ),
    )


def _per_class(columns: dict[str, Array], names: list[str]) -> dict[str, dict[str, float]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return {
        name: dict(zip(columns, row, strict=True)) for name, row in zip(names, rows, strict=True)
    }
