"""The result of an evaluation of soft maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.base.metrics import ERROR_RATE, SCORE, THRESHOLD, declare
from cveval.base.text import counted
from cveval.drawing.charts import Chart, CurveChart, thinned
from cveval.labels.settings import MaskSettings
from cveval.results.result import Rescorer
from cveval.results.tables import Table
from cveval.running.task import UnitInfo
from cveval.segmentation.base import LabelResult
from cveval.segmentation.soft.pool import SoftPool

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SoftResult(LabelResult):
    """The scores of soft maps. There are no classes, so `per_class` is empty.

    `auroc`, `average_precision`, `best_Dice`, `best_threshold` and `aupro` pool the pixels of all
    images. `image_auroc` ranks the images by their highest scores.
    `MAE` and `max_F` are means over images, each stretched to the range 0 to 1.

    Attributes
    ----------
    images
        The `name`, `gt_path` and `pred_path` of each image.
    image_scores
        For `MAE`, `max_F` and `max_score`, an array of shape (images,).
    curve
        For each level that occurs, falling: the `threshold` just below it, and the `precision`,
        `recall`, `false_positive_rate` and `Dice` of the pixels above that. For floats, these are
        about 65,536 of the scores of the foreground at most, with the best among them.
    """

    task = "soft"
    _METRICS = declare(SCORE, "auroc average_precision best_Dice aupro image_auroc max_F") | {
        "max_score": THRESHOLD,
        "best_threshold": THRESHOLD,
        "MAE": ERROR_RATE,
    }

    images: tuple[UnitInfo, ...]
    image_scores: dict[str, Array]
    curve: dict[str, Array]
    _settings: MaskSettings
    _pool: SoftPool | None = None

    def _infos(self) -> Sequence[UnitInfo]:
        return self.images

    def _rescorer(self) -> Rescorer:
        if (pool := self._pool) is None:
            return super()._rescorer()
        return lambda chosen: (pool.scores(chosen)[0], {})

    def _resampler(self) -> Rescorer:
        if self._pool is None:
            return super()._resampler()
        pool = self._pool.for_resamples()
        return lambda chosen: (pool.scores(chosen)[0], {})

    def _unit_scores(self) -> dict[str, Array]:
        return self.image_scores

    def _ranking_metric(self) -> str:
        return "MAE"

    def _explorer(self) -> "Explorer":
        from cveval.segmentation.soft.explorer import MapExplorer

        foreground = None if self._pool is None else self._pool.counts[:, 1]
        own = MapExplorer(self._settings, self.images, self.image_scores, foreground)
        return own.added_to(super()._explorer())

    def _charts(self) -> dict[str, Chart]:
        """The spread over images, and the curves over all thresholds."""
        charts = super()._charts() | self._spread(("MAE", "max_F"))
        if np.isnan(self.summary["auroc"]):
            return charts
        curve = {key: thinned(values) for key, values in self.curve.items()}
        scores = {key: (curve["threshold"], curve[key]) for key in ("Dice", "precision", "recall")}
        precision = {"pixels": (curve["recall"], curve["precision"])}
        roc = {"pixels": (np.r_[0, curve["false_positive_rate"]], np.r_[0, curve["recall"]])}
        note = "Over the pixels of all images."
        return charts | {
            "thresholds": CurveChart("Dice by threshold", note, ("threshold", "score"), scores),
            "precision_recall": CurveChart(
                "Precision and recall", note, ("recall", "precision"), precision, steps=True
            ),
            "roc": CurveChart(
                "ROC curve", note, ("false positive rate", "true positive rate"), roc
            ),
        }

    def _title(self) -> str:
        good = sum(info.gt_path is None and info.pred_path is not None for info in self.images)
        without = f", {good:,} of them good and with no mask" if 0 < good < len(self.images) else ""
        return f"Soft maps: {counted(len(self.images), 'image')}{without}"

    def _details(self) -> dict[str, object]:
        return {"per_image": self.per_image}

    def _tables(self) -> list[Table]:
        return self._worst_tables()
