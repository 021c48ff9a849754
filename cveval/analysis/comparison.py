"""`compare`: whether one model is better than another on the same images."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from cveval.analysis.bootstrap import Progress, Resampling, doubts
from cveval.analysis.replicates import Scores, replicator
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.detection.result import DetectionResult
from cveval.errors import InputError, some, warn
from cveval.result import Intervals, Result, Table
from cveval.segmentation.result import MaskResult

# Settings that two results may differ in: they describe the predictions, or follow from them.
_OWN_SETTINGS = {"num_classes", "pred_numbering", "pred_label_map", "resize", "missing"}
Outcome: TypeAlias = Literal["better", "worse", "undecided"]
_UNDEFINED = (math.nan, math.nan)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """`summary`, `per_class` and `intervals` are of the differences: B minus A.

    Attributes
    ----------
    a, b
        The two results.
    """

    task = "compare"

    a: Result
    b: Result
    intervals: Intervals

    @property
    def metric(self) -> str:
        """The headline figure, on which `verdict` rests: AP, mAP or mIoU."""
        return next(iter(self.summary))

    @property
    def verdict(self) -> Outcome:
        """B is "better" or "worse" if the interval of `metric` excludes 0, else "undecided"."""
        return _verdict(*self.intervals.summary[self.metric])

    def _conclusion(self) -> str:
        low, high = self.intervals.summary[self.metric]
        change = (
            f"{self.metric} changes by {self.summary[self.metric]:+.4f} "
            f"({100 * self.intervals.confidence:g}% interval {low:+.4f} to {high:+.4f})"
        )
        if self.verdict == "undecided":
            return f"These images do not tell A and B apart: {change}."
        return f"B is {self.verdict} than A: {change}."

    def _gated(self) -> Result:
        return self.b

    def _title(self) -> str:
        return f"B against A: {self.a._title()}"

    def _details(self) -> dict[str, object]:
        sides = {"a": self.a, "b": self.b}
        scores = {key: {"summary": r.summary, "per_class": r.per_class} for key, r in sides.items()}
        return {"verdict": self.verdict, **scores}

    def _tables(self) -> list[Table]:
        return [Table(self._conclusion(), [])]

    def _summary_rows(self) -> list[list[object]]:
        sides = self.a.summary, self.b.summary, self.summary, self.intervals.summary
        return [_header("metric"), *(_row(key, key, *sides) for key in self.summary)]

    def _class_rows(self) -> list[list[object]]:
        metric = next(iter(next(iter(self.per_class.values()), ())), "")
        tables = self.a.per_class, self.b.per_class, self.per_class, self.intervals.per_class
        rows = (_row(name, metric, *(t.get(name, {}) for t in tables)) for name in self.per_class)
        return [_header(f"{metric} of class"), *rows]


def _header(first: str) -> list[object]:
    return [first, "A", "B", "B - A", "low", "high", "B is"]


def _row(name: str, metric: str, *sides: Any) -> list[object]:
    *values, intervals = sides
    ends = intervals.get(metric, _UNDEFINED)
    verdict = _verdict(*ends).replace("undecided", "")
    return [name, *(side.get(metric, math.nan) for side in values), *ends, verdict]


def _verdict(low: float, high: float) -> Outcome:
    return "better" if low > 0 else "worse" if high < 0 else "undecided"


def compare(
    a: Result,
    b: Result,
    *,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> Comparison:
    """The differences between two models, with intervals from a paired bootstrap.

    Each resample scores both models on the same draw of images, so what makes an image hard for
    both does not widen the interval.

    Parameters
    ----------
    a, b
        Results of scoring detections, or semantic masks, on one ground truth by the same rules.
    resamples, confidence, seed, threads, progress
        As for `bootstrap`.

    Returns
    -------
    Comparison
        With B minus A in `summary` and `per_class`, their `intervals`, and a `verdict`.

    Examples
    --------
    >>> import cveval
    >>> gt = [[[0, 1]]] * 40
    >>> a = cveval.evaluate_masks(gt, [[[0, 1]], [[0, 0]]] * 20)
    >>> comparison = compare(a, cveval.evaluate_masks(gt, gt))
    >>> comparison.summary["pixel_accuracy"], comparison.verdict
    (0.25, 'better')
    """
    plan, threads = Resampling(resamples, confidence, seed), thread_count(threads)
    (first, images), (second, _) = replicator(a), replicator(b)
    _check_alike(a, b)
    # With an inferred number of classes, one model may predict a label that the other never does.
    names = list(dict.fromkeys([*a.per_class, *b.per_class]))
    in_a, in_b = (_places(list(side.per_class), names) for side in (a, b))

    def difference(weights: Array) -> Scores:
        (old, old_columns), (new, new_columns) = first(weights), second(weights)
        return {metric: new[metric] - old[metric] for metric in old}, {
            metric: np.append(new_columns[metric], np.nan)[in_b] - np.append(column, np.nan)[in_a]
            for metric, column in old_columns.items()
        }

    intervals = plan.intervals(difference, images, names, threads, progress)
    columns = difference(np.ones(images, np.int32))[1]
    warn(doubts(images))
    return Comparison(
        summary={metric: b.summary[metric] - value for metric, value in a.summary.items()},
        per_class={
            name: {metric: float(column[place]) for metric, column in columns.items()}
            for place, name in enumerate(names)
        },
        settings=dict(a.settings),
        warnings=tuple(dict.fromkeys(a.warnings + b.warnings + doubts(images))),
        intervals=intervals,
        a=a,
        b=b,
    )


def _places(own: list[str], names: list[str]) -> Array:
    places = {name: place for place, name in enumerate(own)}
    return np.array([places.get(name, -1) for name in names], np.intp)


def _check_alike(a: Result, b: Result) -> None:
    """Pairing means nothing unless image i is one image, with one ground truth, for both."""
    if isinstance(a, MaskResult) != isinstance(b, MaskResult):
        raise InputError("One result is of masks and the other of detections. Compare two alike.")
    shared = (a.settings.keys() & b.settings.keys()) - _OWN_SETTINGS
    differing = sorted(key for key in shared if a.settings[key] != b.settings[key])
    if differing or a.summary.keys() != b.summary.keys():
        raise InputError(
            f"A and B were scored with different settings ({some(differing or ['metrics'])}). "
            "Score both by the same rules, on the same images."
        )
    if not all(map(np.array_equal, _gt_of(a), _gt_of(b))):
        raise InputError(
            "A and B were not scored on the same images and ground truth, so they cannot be "
            "paired. If one lacks some predictions, name the images of both with image_set."
        )


def _gt_of(result: Result) -> list[Array]:
    if isinstance(result, MaskResult):
        image, place, _, pixels, _ = result.image_counts[result.image_counts[:, 3] > 0].T
        return [
            np.array([info.name for info in result.images]),
            image,
            result._class_keys()[place],
            pixels,
        ]
    assert isinstance(result, DetectionResult)
    table = result._evidence.table
    return [table.gt_image, table.gt_label, table.gt_ignored]
