"""`explain`: why a detector scores what it does."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from cveval.analysis.breakdown import Breakdown, BreakdownOptions, WorstImage, break_down
from cveval.analysis.causes import LikelyCause, likely_causes
from cveval.analysis.error_types import ErrorConvention
from cveval.analysis.thresholds import OperatingPoints, choose_target
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.detection.evaluate import Job, score_inputs
from cveval.detection.result import DetectionResult
from cveval.errors import warn
from cveval.io.formats.read import Given
from cveval.result import Table, confusion_rows, format_table, printable


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(DetectionResult):
    """The scores of the input as it was given, and the reasons for them.

    Attributes
    ----------
    likely_causes
        The readings of the input that score far better, best first. Each has a `cause`, the `AP`
        that it gives, and a `remedy`. Empty for a sound file.
    """

    task = "explain"

    likely_causes: list[LikelyCause]
    _breakdown: Breakdown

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
    def confusion_matrix(self) -> Array:
        """[g, p] counts the objects of class g that were called p. The background comes last."""
        return self._breakdown.matrix()

    def worst_images(self, count: int = 5) -> list[WorstImage]:
        """The `image_id`, `name`, `hits`, `false_positives` and `missed` of up to 20 images."""
        return self._breakdown.worst_images[: max(count, 0)]

    def _details(self) -> dict[str, object]:
        parts, points = self._breakdown, self.operating_points
        return {
            "likely_causes": self.likely_causes,
            "base_ap": parts.base_ap,
            "errors": parts.errors,
            "operating_points": {"overall": points.summary, "per_class": points.per_class},
            "confusion": parts.confusion,
            "worst_images": parts.worst_images,
        }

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
        confusions = confusion_rows(parts.names, parts.confusion, "objects")
        tables = [
            parts.error_table(),
            self.operating_points._table(per_class),
            Table(f"Confusions, for {parts.at()}", confusions),
            parts.image_table(5),
        ]
        return [self._cause_table(), *(table for table in tables if len(table.rows) > 1)]

    def _text(self, per_class: bool) -> str:
        # The verdict on the input comes first, since a misread file voids all the rest.
        causes, *others = (table.as_text() for table in self._tables(per_class))
        blocks = [printable(self._title()), causes]
        blocks += [format_table(self._class_rows())] if per_class else []
        blocks += [format_table(self._summary_rows()[1:]), *others]
        if self.likely_causes:
            blocks.append("These figures are for the input as given. Nothing was repaired.")
        return "\n\n".join(blocks)


def explain(
    gt: Given,
    pred: Given,
    *,
    hit_iou: float | None = None,
    background_iou: float = 0.1,
    error_convention: ErrorConvention = "protocol",
    score_threshold: float | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    target_false_positives: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> Explanation:
    """Say why detections score what they do: a misread file, or which errors of the model.

    Nothing is repaired. Every figure but the `AP` of a likely cause is for the input as given.

    Parameters
    ----------
    gt, pred, threads, **options
        As for `evaluate_detections`.
    hit_iou
        The overlap of a true positive. By default 0.5, or else the least one scored.
    background_iou
        A false positive that overlaps no object by more than this is on the background.
    error_convention
        "protocol" measures error costs by the rules of the score. "tidecv" follows that package.
    score_threshold
        The least score in the confusion matrix and the worst images. By default, that of the
        overall operating point.
    target_precision, target_recall, target_false_positives
        As for `operating_points`.

    Returns
    -------
    Explanation
        A detection result with `likely_causes`, `errors`, `operating_points`,
        `confusion_matrix` and `worst_images()`.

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
    rules = BreakdownOptions(hit_iou, background_iou, score_threshold, error_convention, target)
    job = Job.from_options(threads=threads, **options)
    sides = job.read(gt, pred)
    result = score_inputs(job.prepare(*sides), threads)
    parts = break_down(result, rules, threads)
    inherited = {field.name: getattr(result, field.name) for field in fields(result)}
    inherited["settings"] = result.settings | parts.settings | parts.points.settings
    causes = likely_causes(*sides, partial(job.prepare, sides[0]), result, threads)
    warn(result.warnings)
    return Explanation(**inherited, likely_causes=causes, _breakdown=parts)
