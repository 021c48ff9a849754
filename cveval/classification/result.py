"""The result of scoring a classifier."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import (
    COUNT,
    ERROR,
    ERROR_RATE,
    OUTCOMES,
    SCORE,
    SUCCESSES,
    TALLY,
    Metric,
    declare,
)
from cveval.base.ratios import ratio
from cveval.classification.classes import Classes
from cveval.classification.metrics import metrics_of, why_undefined
from cveval.classification.ranking import Ranking
from cveval.classification.scores import Decisions
from cveval.errors import InputError, brief, some
from cveval.io.samples.names import SampleNames
from cveval.results.result import Rescored, Rescorer, Result
from cveval.results.tables import Columns, Table, confusion_rows, rows_by_name

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer

_RATES = ("TPR", "FPR", "FNR", "TNR")


class RocCurve(NamedTuple):
    """The rates of calling positive every score at or above each of the falling thresholds."""

    fpr: Array
    tpr: Array
    thresholds: Array


class PrecisionRecallCurve(NamedTuple):
    """Like `RocCurve`. The first point, which calls nothing positive, has a precision of 1."""

    precision: Array
    recall: Array
    thresholds: Array


@dataclass(frozen=True, eq=False, repr=False)
class ScoredSamples:
    """What a result keeps of its samples, so that any of them can be scored again."""

    names: SampleNames
    # The index of each sample's true class.
    gt: Array
    decisions: Decisions
    # Of each class's label, as the ground truth has it.
    class_digests: Array

    @property
    def units(self) -> Catalog:
        return self.names.catalog()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassificationResult(Result):
    """The scores of a classifier. Its tables are "classes" and "samples". It shares no input array.

    Attributes
    ----------
    averages
        For "macro", "micro" and "weighted": precision, recall, specificity and f1.
    labels
        Shape (classes,): the number of each class, in the order of `per_class`.
    gt, pred
        Shape (samples,): the index in `per_class` of each sample's true and predicted class,
        in the order of the ground truth.
    """

    task = "classify"
    _METRICS = (
        declare(SCORE, "accuracy precision recall specificity f1 auroc average_precision TPR TNR")
        | declare(SCORE, "macro_precision macro_recall macro_specificity macro_f1")
        | declare(ERROR_RATE, "FPR FNR")
        | {"log_loss": ERROR, "gt_count": COUNT, "TN": SUCCESSES, **OUTCOMES}
    )
    _OF_MODEL = frozenset({"num_classes", "logits", "threshold"})

    averages: dict[str, dict[str, float]]
    labels: Array
    gt: Array
    pred: Array
    _ranking: Ranking | None

    @cached_property
    def confusion_matrix(self) -> Array:
        """Shape (classes, classes): [g, p] counts the samples of class g that were called p."""
        classes = len(self.labels)
        counts = np.bincount(self.gt * classes + self.pred, minlength=classes**2)
        return counts.reshape(classes, classes)

    def roc_curve(self, name: str | int) -> RocCurve:
        """The ROC curve of one class, given by name or number, against the rest.

        Points inside a run of negatives are left out, which does not change the curve. The
        thresholds start at infinity. A rate is NaN if the class has no positive or no negative.
        """
        thresholds, hits, misses = self._corners(name)
        return RocCurve(_share(misses), _share(hits), thresholds)

    def precision_recall_curve(self, name: str | int) -> PrecisionRecallCurve:
        """The precision-recall curve of one class, at the thresholds of `roc_curve`."""
        thresholds, hits, misses = self._corners(name)
        precision = np.append(1.0, hits[1:] / (hits + misses)[1:])
        return PrecisionRecallCurve(precision, _share(hits), thresholds)

    def _metric(self, key: str) -> Metric:
        return self._METRICS["accuracy" if key.startswith("top") else key]

    def _unit(self) -> str:
        return "sample"

    def _unit_count(self) -> int:
        return len(self.gt)

    def _samples(self) -> ScoredSamples:
        return cast(ScoredSamples, self._kept())

    def _gt_digests(self) -> Array:
        # A sample has no geometry beside its class.
        labels = self._samples().class_digests if self._parts else digests.of_texts(self.per_class)
        return digests.of_rows(labels)[self.gt, None].repeat(2, 1)

    def _rescorer(self) -> Rescorer:
        decisions, top_k = self._samples().decisions, self.settings["top_k"]

        def rescore(chosen: Array) -> Rescored:
            gt = self.gt[chosen]
            summary, table, _ = metrics_of(gt, decisions.take(chosen, gt), len(self.labels), top_k)
            return summary, {k: v for k, v in table.items() if self._metric(k).unit != TALLY}

        return rescore

    def _unit_scores(self) -> dict[str, Array]:
        decisions, unknown = self._samples().decisions, np.full(len(self.gt), math.nan)
        scores = {"accuracy": (self.gt == self.pred).astype(np.float64)}
        for k in self.settings["top_k"]:
            ahead = decisions.ahead
            scores[f"top{k}_accuracy"] = unknown if ahead is None else (ahead < k).astype(float)
        return scores | {"log_loss": unknown if decisions.losses is None else decisions.losses}

    def _ranking_metric(self) -> str:
        return "accuracy" if math.isnan(self.summary["log_loss"]) else "log_loss"

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return super()._table_makers() | ({"samples": self._sample_table} if self._parts else {})

    def _sample_table(self) -> Columns:
        names, confidence = (
            np.array([*self.per_class], object),
            self._samples().decisions.confidence,
        )
        return {
            "sample": self._units.labels(),
            "true": names[self.gt].tolist(),
            "predicted": names[self.pred].tolist(),
            "confidence": np.full(
                len(self.gt), math.nan if confidence is None else confidence, float
            ),
            "error": (self.gt != self.pred).astype(np.int64),
            **self._unit_scores(),
        }

    def _corners(self, name: str | int) -> tuple[Array, Array, Array]:
        if self._ranking is None:
            raise InputError("Hard labels have no curves. Evaluate the model's scores instead.")
        keys = list(self.per_class) if isinstance(name, str) else self.labels.tolist()
        if name not in keys:
            raise InputError(f"There is no class {brief(name)}. Choose from {some(keys)}.")
        return self._ranking.corners(keys.index(name))

    def _cells(self) -> Array:
        """(true index, predicted index, samples) for each pair that occurs."""
        classes = max(len(self.labels), 1)
        pairs, counts = np.unique(self.gt * classes + self.pred, return_counts=True)
        return np.column_stack([*np.divmod(pairs, classes), counts])

    def _title(self) -> str:
        settings = self.settings
        title = f"Classification: {len(self.gt):,} samples, {len(self.labels):,} classes"
        if settings["threshold"] is not None:
            title += f", {settings['positive_class']} above {settings['threshold']:g}"
        return title + (", from logits" if settings["logits"] else "")

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import ConfusionChart

        confusion = ConfusionChart("Samples.", list(self.per_class), self._cells())
        curves = self._curve_charts() if self._ranking else {}
        return curves | super()._charts() | {"confusion": confusion}

    def _curve_charts(self) -> dict[str, "Chart"]:
        """Chart the curves of the largest classes."""
        from cveval.drawing.charts import CurveChart, largest_first, thinned

        names = largest_first({name: row["gt_count"] for name, row in self.per_class.items()})
        rocs = {n: (thinned(x), thinned(y)) for n in names for x, y, _ in [self.roc_curve(n)]}
        curves = {
            n: (thinned(x), thinned(y))
            for n in names
            for y, x, _ in [self.precision_recall_curve(n)]
        }
        note, rates = "Each class against the rest.", ("false positive rate", "true positive rate")
        return {
            "roc": CurveChart("ROC curves", note, rates, rocs, of="class"),
            "precision_recall": CurveChart(
                "Precision and recall",
                note,
                ("recall", "precision"),
                curves,
                steps=True,
                of="class",
            ),
        }

    def _explorer(self) -> "Explorer":
        from cveval.classification.explorer import with_samples
        from cveval.drawing.samples import with_images

        samples = self._samples()
        explorer = with_images(super()._explorer(), samples.names.distinct_ids())
        confidence = samples.decisions.confidence
        return with_samples(explorer, list(self.per_class), self.gt, self.pred, confidence)

    def _details(self) -> dict[str, Any]:
        cells = self._cells()
        cells[:, :2] = self.labels[cells[:, :2]]
        return {"averages": self.averages, "labels": self.labels, "confusion": cells}

    def _tables(self) -> list[Table]:
        means = [[kind, *row.values()] for kind, row in self.averages.items()]
        confusions = confusion_rows(list(self.per_class), self._cells(), "samples")
        tables: list[list[Any]] = [[["mean", *self.averages["macro"]], *means], confusions]
        return [Table("", rows) for rows in tables if len(rows) > 1]

    def _class_rows(self) -> list[list[Any]]:
        # Recall and specificity tell all four rates, and leave the table narrow enough to read.
        rows = super()._class_rows()
        shown = [index for index, key in enumerate(rows[0]) if key not in _RATES]
        return [[row[index] for index in shown] for row in rows]


def _share(counts: Array) -> Array:
    return ratio(counts, np.full_like(counts, counts[-1]))


def build_result(
    samples: ScoredSamples, classes: Classes, logits: bool, top_k: list[int], warnings: list[str]
) -> ClassificationResult:
    """Compute every metric. The warnings are kept, but not issued."""
    names, gt, decisions = classes.titles(), samples.gt, samples.decisions
    summary, table, averages = metrics_of(gt, decisions, len(names), top_k)
    counts = table["gt_count"], table["TP"] + table["FP"]
    return ClassificationResult(
        summary=summary,
        per_class=rows_by_name(names, table),
        settings={
            "num_classes": len(names),
            "sample_count": len(gt),
            "logits": logits,
            "top_k": list(top_k),
            "threshold": decisions.threshold,
            "positive_class": None if decisions.threshold is None else names[1],
        },
        warnings=(*warnings, *why_undefined(names, *counts, decisions.ranking is not None)),
        averages=averages,
        labels=np.array(classes.numbers, np.int64),
        gt=gt,
        pred=decisions.pred,
        _ranking=decisions.ranking,
        _parts=samples,  # type: ignore[arg-type]
    )
