"""`explain`: why a detector scores what it does."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from cveval.annotations.columns import Annotations, Catalog
from cveval.base.aliases import Array, PathLike
from cveval.base.options import ProtocolName
from cveval.base.text import printable
from cveval.base.threads import thread_count
from cveval.detection.diagnosis.breakdown import Breakdown, BreakdownOptions, WorstImage, break_down
from cveval.detection.diagnosis.calibration import Calibration
from cveval.detection.diagnosis.error_types import ErrorConvention
from cveval.detection.diagnosis.thresholds import OperatingPoints, choose_target, given_thresholds
from cveval.detection.diagnosis.verdicts import Verdicts
from cveval.detection.explain.causes import LikelyCause, likely_causes, misread_shapes
from cveval.detection.explain.lrp import optimal_lrp
from cveval.detection.explain.reconciliation import Step, reconcile, step_table
from cveval.detection.matching import MatchTable
from cveval.detection.prepare import Inputs
from cveval.detection.result import DetectionResult, score_inputs
from cveval.detection.task import DetectionTask
from cveval.errors import InputError, warn
from cveval.formats.read import Given
from cveval.io.given import takes_files
from cveval.results.paged import Page
from cveval.results.result import Result
from cveval.results.tables import Columns, Table, as_columns, confusion_rows, format_table
from cveval.results.tabulated import SLICE_COLUMNS

_IMAGES_IN_JSON = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(DetectionResult):
    """The scores of the input as it was given, and the reasons for them.

    Attributes
    ----------
    likely_causes
        The readings of the input that score far better, best first. Each has a `cause`, the `AP`
        that it gives, and a `remedy`. Empty for a sound file.
    reconciliation
        After `against`: each `rule` in which the other protocol differs, and the `AP` once it is
        changed.
    """

    task = "explain"

    likely_causes: list[LikelyCause]
    reconciliation: list[Step] | None = None
    _breakdown: Breakdown
    # The means, and the parts of each class. Older pickles have none.
    _lrp: tuple[dict[str, float], dict[str, dict[str, float]]] | None = None

    @property
    def errors(self) -> dict[str, dict[str, float]]:
        """For each TIDE error type, its `count` and the AP that it would gain to fix (`cost`)."""
        return self._breakdown.errors

    @property
    def base_ap(self) -> float:
        """The AP that the costs are measured from: that at `hit_iou`."""
        return self._breakdown.base_ap

    @property
    def operating_points(self) -> OperatingPoints:
        """The confidence thresholds that meet the target, overall and for each class."""
        return self._breakdown.points

    @property
    def calibration(self) -> Calibration | None:
        """`D_ECE`, `LaECE` and the reliability `bins`, of the scores from `min_score` up."""
        return self._breakdown.calibration

    @property
    def lrp(self) -> dict[str, float] | None:
        """Optimal LRP: `oLRP`, its parts `oLRP_loc`, `oLRP_FP` and `oLRP_FN`, and it by size."""
        return self._lrp[0] if self._lrp else None

    @property
    def confusion_matrix(self) -> Array:
        """[g, p] counts the objects of class g that were called p. The background comes last."""
        return self._breakdown.matrix()

    def worst_images(self, count: int = 5) -> list[WorstImage]:
        """The `image_id`, `name`, `hits`, `false_positives` and `missed` of the worst images."""
        return self._breakdown.worst_images[: max(count, 0)]

    def _details(self) -> dict[str, object]:
        parts, points = self._breakdown, self.operating_points
        return {
            "likely_causes": self.likely_causes,
            "base_ap": parts.base_ap,
            "errors": parts.errors,
            "operating_points": _point_details(points),
            "confusion": parts.confusion,
            "worst_images": parts.worst_images[:_IMAGES_IN_JSON],
            "calibration": parts.calibration,
            "lrp": self._lrp and {**self._lrp[0], "per_class": self._lrp[1]},
            **({"at_threshold": _point_details(parts.given_point)} if parts.given_point else {}),
            **({"reconciliation": self.reconciliation} if self.reconciliation else {}),
        }

    def _lane(self) -> tuple[MatchTable, int, int]:
        return self._verdicts().table, 0, self._verdicts().protocol.max_dets[-1]

    def _verdicts(self) -> Verdicts:
        return self._breakdown.verdicts

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        points, makers = self.operating_points.per_class, super()._table_makers()
        makers["operating_points"] = lambda: as_columns("class", points)
        if lrp := self._lrp:
            makers["lrp"] = lambda: as_columns("class", lrp[1])
        return makers

    def _diagnosis(self, threads: int) -> Breakdown:
        return self._breakdown

    def _page(self, threads: int) -> Page:
        page, causes = super()._page(threads), self._cause_table()
        readings = Table("Other readings of the input", causes.rows)
        return page._replace(
            tables=[readings, *page.tables, *self._step_tables(), *self._quality_tables()],
            notices=[("bad" if self.likely_causes else "good", causes.caption), *page.notices],
        )

    def _step_tables(self) -> list[Table]:
        steps = self.reconciliation
        return [step_table(steps, self.settings["against"])] if steps else []

    def _quality_tables(self) -> list[Table]:
        """Calibration and LRP."""
        if not (self.calibration and self.lrp):
            return []
        least, iou = self.calibration["min_score"], self.settings["hit_iou"]
        errors = [["D_ECE", self.calibration["D_ECE"]], ["LaECE", self.calibration["LaECE"]]]
        header = ["error", "value"]
        return [
            Table(f"Calibration of scores from {least:.4g}, at IoU {iou:g}", [header, *errors]),
            Table(f"Optimal LRP at IoU {iou:g}", [header, *list(self.lrp.items())[:4]]),
        ]

    def _cause_table(self) -> Table:
        if not self.likely_causes:
            return Table("No other reading of the input scores much better.", [])
        best = self.likely_causes[0]
        rows = [[cause["cause"], cause["AP"]] for cause in self.likely_causes]
        rows.append(["as given", next(iter(self.summary.values()))])
        caption = f"Likely cause: {best['cause']}. {best['remedy']}"
        return Table(caption, [["reading", "AP"], *rows])

    def _tables(self, per_class: bool = True) -> list[Table]:
        parts = self._breakdown
        confusions = confusion_rows(parts.names, parts.confusion, "objects", len(self.per_class))
        tables = [
            parts.error_table(),
            *(points._table(per_class) for points in (parts.points, parts.given_point) if points),
            *self._quality_tables(),
            Table(f"Confusions, for {parts.at()}", confusions),
            parts.image_table(5),
        ]
        return [
            self._cause_table(),
            *self._step_tables(),
            *(table for table in tables if len(table.rows) > 1),
        ]

    def _text(self, per_class: bool) -> str:
        # The verdict on the input comes first, since a misread file voids all the rest.
        causes, *others = (table.as_text() for table in self._tables(per_class))
        blocks = [printable(self._title()), causes]
        blocks += [format_table(self._class_rows())] if per_class else []
        blocks += [format_table(self._summary_rows()[0 if self.intervals else 1 :])]
        blocks += [*(table.as_text() for table in self._slice_tables(SLICE_COLUMNS)), *others]
        blocks += map(printable, self._notes())
        if self.likely_causes:
            blocks.append("These metrics are for the input as given. Nothing was repaired.")
        return "\n\n".join(blocks)


def _point_details(points: OperatingPoints) -> dict[str, object]:
    return {"overall": points.summary, "per_class": points.per_class}


@takes_files
def explain(
    gt: Given | DetectionResult,
    pred: Given | None = None,
    *,
    against: ProtocolName | None = None,
    hit_iou: float | None = None,
    background_iou: float = 0.1,
    error_convention: ErrorConvention = "protocol",
    score_threshold: float | None = None,
    thresholds: PathLike | Result | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    target_false_positives: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> Explanation:
    """Say why detections score what they do: a misread file, or which errors of the model.

    Nothing is repaired. Every metric but the `AP` of a likely cause is for the input as given.

    Parameters
    ----------
    gt, pred, threads, **options
        As for `evaluate_detections`. Or give its result alone, in place of `gt` and `pred`.
    against
        Another protocol: show how the headline metric becomes that one's, one rule at a time.
    hit_iou
        The overlap of a true positive. By default 0.5, or else the least one scored.
    background_iou
        A false positive that overlaps no object by more than this is on the background.
    error_convention
        "protocol" measures error costs by the rules of the score. "tidecv" follows that package.
    score_threshold
        The least score in the confusion matrix, the worst images and the calibration. By default,
        the first two take that of the overall operating point, and the last takes every score.
    thresholds
        Apply those that were chosen on another set, overall and for each class: the result of
        `explain` or `operating_points`, or its saved or JSON file.
    target_precision, target_recall, target_false_positives
        As for `operating_points`.

    Returns
    -------
    Explanation
        A detection result with `likely_causes`, `errors`, `operating_points`, `calibration`,
        `lrp`, `confusion_matrix` and `worst_images()`.

    Raises
    ------
    InputError
        If the input cannot be scored, or if a result no longer has its objects.

    References
    ----------
    Bolya et al., TIDE, ECCV 2020. Oksuz et al., Localization Recall Precision, ECCV 2018. Kuzucu et
    al., On Calibration of Object Detectors, ECCV 2024.

    Examples
    --------
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [30, 30, 20, 20]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> best = explain(gt, [box | {"bbox": [30, 30, 50, 50], "score": 0.9}]).likely_causes[0]
    >>> best["cause"], round(best["AP"], 3)
    ('boxes are xyxy', 1.0)
    """
    threads = thread_count(threads)
    target = choose_target(target_precision, target_recall, target_false_positives)
    rules = BreakdownOptions(hit_iou, background_iou, None, error_convention, target)
    prepare: Callable[[Annotations, Annotations], Inputs]
    steps, warnings = None, list[str]()
    if isinstance(gt, Result):
        result = _given_result(gt, pred, options | ({"against": against} if against else {}))
        inputs = result._inputs("explain")
        # The numbers of the classes may be what is wrong, and their names would rule that out.
        sides = inputs.gt, replace(inputs.pred, classes=Catalog(inputs.gt.classes.ids))
        prepare = partial(_with_sides, inputs)
    elif pred is None:
        raise InputError("explain takes ground truth and predictions, or a result of detections.")
    else:
        task = DetectionTask.from_options(threads=threads, **options)
        sides = task.read(gt, pred)
        if against is not None:
            steps, warnings = reconcile(task, sides, against)
        result = score_inputs(task.prepare(*sides), threads)
        inputs, prepare = result._inputs("explain"), task.prepare
        warn(dict.fromkeys([*result.warnings, *warnings]))
    given = given_thresholds(thresholds, score_threshold, list(result.per_class))
    parts = break_down(result._evidence, replace(rules, given=given), threads)
    inherited = {one.name: vars(result)[one.name] for one in fields(DetectionResult)}
    inherited["warnings"] = tuple(dict.fromkeys([*result.warnings, *warnings]))
    inherited["settings"] = result.settings | parts.settings | parts.points.settings
    inherited["settings"] |= {"against": against} if against else {}
    causes = likely_causes(*sides, partial(prepare, sides[0]), result, threads)
    causes += misread_shapes(sides, prepare, result, threads)
    return Explanation(
        **inherited,
        likely_causes=sorted(causes, key=lambda cause: -cause["AP"]),
        reconciliation=steps,
        _breakdown=parts,
        _lrp=optimal_lrp(inputs, list(result.per_class), parts.points.settings["hit_iou"], threads),
    )


def _given_result(result: Result, pred: object, options: dict[str, object]) -> DetectionResult:
    if not isinstance(result, DetectionResult):
        raise InputError(f"explain needs a result of detections, and this is of {result.task}.")
    if pred is not None or options:
        raise InputError(
            f"The result is scored already, so explain cannot take {next(iter(options), 'pred')} "
            "with it. Give the ground truth and the predictions in its place."
        )
    return result


def _with_sides(inputs: Inputs, gt: Annotations, pred: Annotations) -> Inputs:
    """Sides that were prepared once, and then read in another way."""
    pred = pred.with_classes(gt.classes, gt.classes.find(pred.classes.ids))
    return replace(inputs, gt=gt, pred=pred)
