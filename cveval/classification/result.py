"""The result of scoring a classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import (
    COUNT,
    ERROR,
    ERROR_RATE,
    OUTCOMES,
    SCORE,
    SUCCESSES,
    Metric,
    declare,
)
from cveval.base.ratios import ratio
from cveval.classification.ranking import Ranking
from cveval.confusion import confusion_matrix
from cveval.errors import InputError, brief, some
from cveval.results.result import Result
from cveval.results.tables import Table, confusion_rows

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassificationResult(Result):
    """The scores of a classifier. It keeps no reference to the input.

    Attributes
    ----------
    averages
        For "macro", "micro" and "weighted": precision, recall, specificity and f1.
    labels
        Shape (classes,): the number of each class, in the order of `per_class`.
    gt, pred
        Shape (samples,): the place in `per_class` of each sample's true and predicted class,
        in the order of the ground truth.
    """

    task = "classify"
    _METRICS = (
        declare(SCORE, "accuracy precision recall specificity f1 auroc average_precision TPR TNR")
        | declare(SCORE, "macro_precision macro_recall macro_specificity macro_f1")
        | declare(ERROR_RATE, "FPR FNR")
        | {"log_loss": ERROR, "gt_count": COUNT, "TN": SUCCESSES, **OUTCOMES}
    )

    averages: dict[str, dict[str, float]]
    labels: Array
    gt: Array
    pred: Array
    _ranking: Ranking | None

    @cached_property
    def confusion_matrix(self) -> Array:
        """Shape (classes, classes): [g, p] counts the samples of class g that were called p."""
        return confusion_matrix(self.gt, self.pred, len(self.labels))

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

    def _gt_digests(self) -> Array:
        # A sample has no geometry beside its class.
        return digests.of_rows(digests.of_texts(self.per_class)[self.gt])[:, None].repeat(2, 1)

    def _corners(self, name: str | int) -> tuple[Array, Array, Array]:
        if self._ranking is None:
            raise InputError("Hard labels have no curves. Evaluate the model's scores instead.")
        keys = list(self.per_class) if isinstance(name, str) else self.labels.tolist()
        if name not in keys:
            raise InputError(f"There is no class {brief(name)}. Choose from {some(keys)}.")
        return self._ranking.corners(keys.index(name))

    def _cells(self) -> Array:
        """(true place, predicted place, samples) for each pair that occurs."""
        classes = max(len(self.labels), 1)
        pairs, counts = np.unique(self.gt * classes + self.pred, return_counts=True)
        return np.column_stack([*np.divmod(pairs, classes), counts])

    def _title(self) -> str:
        settings = self.settings
        title = f"Classification: {len(self.gt):,} samples, {len(self.labels):,} classes"
        if settings["threshold"] is not None:
            title += f", {settings['positive_class']} above {settings['threshold']:g}"
        return title + ", from logits" * settings["logits"]

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.classification.charts import curve_charts
        from cveval.drawing.charts import ConfusionChart

        sizes = {name: row["gt_count"] for name, row in self.per_class.items()}
        curves = (
            curve_charts(sizes, self.roc_curve, self.precision_recall_curve)
            if self._ranking
            else {}
        )
        confusion = ConfusionChart("Samples.", list(self.per_class), self._cells())
        return curves | super()._charts() | {"confusion": confusion}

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
        shown = [place for place, key in enumerate(rows[0]) if key not in _RATES]
        return [[row[place] for place in shown] for row in rows]


def _share(counts: Array) -> Array:
    return ratio(counts, np.full_like(counts, counts[-1]))
