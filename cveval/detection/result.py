"""The result of scoring detections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import COUNT, OUTCOMES, SCORE, Metric
from cveval.base.threads import thread_count
from cveval.detection.checks import check_matches
from cveval.detection.evidence import Evidence, count_digests, shape_digests
from cveval.detection.headline import usual_iou
from cveval.detection.matching import MatchTable, match_detections
from cveval.detection.merging import take_images
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import Protocol
from cveval.detection.scores import SomeCurves, read_scores, spread
from cveval.errors import InputError
from cveval.results.paged import Page
from cveval.results.result import Rescorer, Result
from cveval.results.tables import Columns, rows_by_name

if TYPE_CHECKING:
    from cveval.detection.diagnosis.breakdown import Breakdown
    from cveval.detection.diagnosis.changes import Model
    from cveval.detection.diagnosis.verdicts import Verdicts
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer

_OF_OBJECTS = ("objects", "label_errors")
_MOST_CURVE_BYTES = 1 << 31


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

    recall: Array
    recall_points: Array
    _evidence: Evidence
    _precision: Array | SomeCurves

    @cached_property
    def precision(self) -> Array:
        """The curves. Those of classes that are only listed take memory once this is read."""
        curves = self._precision
        return spread(*curves, axis=2) if isinstance(curves, SomeCurves) else curves

    def _metric(self, key: str) -> Metric:
        return OUTCOMES.get(key, COUNT if key.endswith("_count") else SCORE)

    @cached_property
    def _units(self) -> Catalog:
        if self._evidence.images is None:
            raise InputError("This stored result does not name its images. Score it again.")
        return self._evidence.images

    def _unit(self) -> str:
        return self._evidence.protocol.geometry.unit

    def _unit_count(self) -> int:
        return self.settings["image_count"]

    def _has_units(self) -> bool:
        return True

    def _rescorer(self) -> Rescorer:
        from cveval.detection.resampling import ImageRescorer

        return ImageRescorer(self._evidence, self._unit_count())

    def _unit_scores(self) -> dict[str, Array]:
        columns = self._table_makers()[f"{self._unit()}s"]()
        return {key: values for key, values in columns.items() if isinstance(values, np.ndarray)}

    def _ranking_metric(self) -> str:
        return "F1"

    def _subsets(self, groups: Sequence[Array], threads: int) -> "Iterator[DetectionResult]":
        if len(groups) * self.recall.nbytes * len(self.recall_points) > _MOST_CURVE_BYTES:
            raise InputError(
                f"The curves of {len(groups):,} slices would take over 2 GB. Make fewer groups, or "
                "use --by, which keeps their summaries alone."
            )
        evidence, shapes = self._evidence, self._shapes
        for chosen in groups:
            images = self._units.take(chosen)
            yield build_result(
                take_images(evidence.table, chosen),
                evidence.classes,
                evidence.protocol,
                settings={
                    "image_count": len(images),
                    "image_ids": images.ids,
                    "classes": evidence.classes.ids,
                },
                warnings=[],
                threads=threads,
                images=images,
                shape_digests=shapes[chosen],
            )

    @cached_property
    def _shapes(self) -> Array:
        shapes = self._evidence.shapes()
        return np.zeros(self._unit_count(), np.uint64) if shapes is None else shapes

    def _gt_digests(self) -> Array:
        return np.column_stack(
            [count_digests(self._evidence.table, self._unit_count()), self._shapes]
        )

    def _title(self) -> str:
        settings = self.settings
        thresholds = settings["iou_thresholds"]
        span = f"{thresholds[0]:g}" + (f" to {thresholds[-1]:g}" if len(thresholds) > 1 else "")
        pooled = ", class-agnostic" if settings["class_agnostic"] else ""
        return (
            f"{settings['protocol']} protocol, {settings['iou_type']}{pooled}, "
            f"{self._evidence.protocol.geometry.label} {span}, "
            f"{settings['image_count']} {self._unit()}s"
        )

    def table(self, name: str) -> Columns:
        if name in _OF_OBJECTS:
            self._inputs(f"The table {name}")
        return super().table(name)

    def _notes(self) -> tuple[str, ...]:
        return self._evidence.inputs.notes if self._evidence.inputs else ()

    def _inputs(self, purpose: str) -> Inputs:
        if self._evidence.inputs is None:
            raise InputError(
                f"{purpose} needs the objects themselves, and a result of an evaluator, workers, "
                "a slice or an old pickle has let go of them. Score them with evaluate_detections."
            )
        return self._evidence.inputs

    def _lane(self) -> tuple[MatchTable, int, int]:
        """The match table, lane and cap that the tables count in."""
        protocol = self._evidence.protocol
        lane = protocol.iou_thresholds.index(usual_iou(protocol))
        return self._evidence.table, lane, protocol.max_dets[-1]

    def _verdicts(self) -> "Verdicts":
        from cveval.detection.diagnosis.verdicts import BACKGROUND_IOU, judge

        iou = usual_iou(self._evidence.protocol)
        return judge(self._inputs("This"), iou, min(iou, BACKGROUND_IOU), thread_count(None))

    def _changes(self, other: "DetectionResult", key: str) -> Columns:
        if self._evidence.inputs is None or other._evidence.inputs is None:
            return super()._changes(other, key)
        from cveval.detection.diagnosis.changes import change_table

        models = self._at_threshold(), other._at_threshold()
        return self._headed(change_table(*models, thread_count(None)))

    def _at_threshold(self) -> "Model":
        """This model at the threshold that `explain` used, or else at that of its best F1."""
        from cveval.detection.diagnosis.changes import Model
        from cveval.detection.diagnosis.thresholds import Target, points_in_lane

        verdicts, threshold = self._verdicts(), self.settings.get("score_threshold")
        if threshold is None:
            iou, images = verdicts.protocol.iou_thresholds[0], self._unit_count()
            points = points_in_lane(self._evidence, images, verdicts.table, 0, iou, Target())
            threshold = points.summary["threshold"]
        return Model(self._inputs("This"), verdicts, threshold)

    def _diagnosis(self, threads: int) -> "Breakdown | None":
        """The error analysis, if this result still has its objects."""
        from cveval.detection.diagnosis.breakdown import BreakdownOptions, break_down

        if self._evidence.inputs is None:
            return None
        return break_down(self._evidence, BreakdownOptions(), threads)

    def _charts(self) -> dict[str, "Chart"]:
        return self._charts_with(self._diagnosis(thread_count(None)))

    def _charts_with(self, parts: "Breakdown | None") -> dict[str, "Chart"]:
        from cveval.detection.diagnosis import charts

        protocol = self._evidence.protocol
        iou, label = usual_iou(protocol), protocol.geometry.label
        precision = self.precision[protocol.iou_thresholds.index(iou), :, :, 0, -1].T
        return {
            "precision_recall": charts.precision_chart(
                self.per_class, self.recall_points, precision, f"{label} {iou:g}"
            ),
            "confidence": charts.confidence_chart(
                self.table("thresholds"), f"{label} {self.settings.get('hit_iou', iou):g}"
            ),
            **(charts.error_charts(parts) if parts else {}),
            **super()._charts(),
        }

    def _page(self, threads: int) -> Page:
        from cveval.detection.diagnosis.explorer import explorer

        parts, inputs = self._diagnosis(threads), self._evidence.inputs
        notices = [("plain", note) for note in self._notes()]
        page = Page(self._charts_with(parts), self._slice_tables(), notices)
        if parts is not None:
            points = [one._table(True) for one in (parts.points, parts.given_point) if one]
            page.tables.extend([parts.error_table(), *points])
        if parts is not None and inputs is not None:
            return page._replace(explorer=explorer(inputs, parts))
        return page._replace(explorer=self._explorer() if self._names_units() else None)

    def _names_units(self) -> bool:
        return self._evidence.images is not None

    def _explorer_of_changes(self, other: "DetectionResult") -> "Explorer | None":
        from cveval.detection.diagnosis.compared import changed_objects

        if self._evidence.inputs is None or other._evidence.inputs is None:
            return None
        return changed_objects(self._at_threshold(), other._at_threshold(), thread_count(None))

    def _sources(self) -> dict[str, str]:
        inputs = self._evidence.inputs
        if self._files or inputs is None:
            return super()._sources()
        return {"ground truth": inputs.gt.source, "predictions": inputs.pred.source}

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        from cveval.detection.diagnosis import tables

        inputs = self._evidence.inputs
        images = self._evidence.images or Catalog(list(range(self.settings["image_count"])))
        makers = super()._table_makers() | {
            f"{self._unit()}s": lambda: self._headed(tables.image_table(*self._lane(), images)),
            "thresholds": lambda: tables.threshold_table(*self._lane()),
        }
        if inputs is not None:
            makers["objects"] = lambda: self._headed(tables.object_table(inputs, self._verdicts()))
            makers["label_errors"] = lambda: self._headed(
                tables.label_error_table(inputs, self._verdicts())
            )
        return makers

    def _headed(self, columns: Columns) -> Columns:
        """Call the columns of the image by the word for the unit, which may be "video"."""
        headings = {"image": self._unit(), "image_id": f"{self._unit()}_id"}
        return {headings.get(name, name): column for name, column in columns.items()}


def build_result(
    table: MatchTable,
    classes: Catalog,
    protocol: Protocol,
    *,
    settings: dict[str, Any],
    warnings: list[str],
    threads: int,
    inputs: Inputs | None = None,
    images: Catalog | None = None,
    shape_digests: Array | None = None,
) -> DetectionResult:
    """Accumulate a match table and summarise it. `settings` holds at least "image_count"."""
    images = inputs.gt.images if inputs else images
    evidence = Evidence(table, classes, protocol, inputs, images, shape_digests)
    scores = read_scores(table, classes, settings["image_count"], protocol, threads)
    return DetectionResult(
        summary=scores.summary,
        per_class=rows_by_name(evidence.class_names(), scores.columns),
        settings=protocol.settings() | settings,
        warnings=tuple(warnings),
        _precision=scores.precision,
        recall=scores.recall,
        recall_points=np.array(protocol.recall_points),
        _evidence=evidence,
    )


def score_inputs(inputs: Inputs, threads: int) -> DetectionResult:
    """Match and accumulate. Warnings are kept in the result, not issued."""
    table = match_detections(inputs.gt, inputs.pred, inputs.protocol, threads)
    return score_table(inputs, table, threads)


def score_table(
    inputs: Inputs, table: MatchTable, threads: int, keep_inputs: bool = True
) -> DetectionResult:
    """Accumulate the table that `inputs` gave, wherever that was done."""
    found = check_matches(
        table, inputs.gt.source, inputs.pred.source, inputs.warnings, classes=inputs.gt.classes
    )
    return build_result(
        table,
        inputs.gt.classes,
        inputs.protocol,
        settings=inputs.settings,
        warnings=inputs.warnings + found,
        threads=threads,
        inputs=inputs if keep_inputs else None,
        images=inputs.gt.images,
        shape_digests=None if keep_inputs else shape_digests(inputs.gt, table, inputs.protocol),
    )
