"""The result of an evaluation of instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import SCORE, declare
from cveval.base.ratios import mean_of_defined, precision, quality, ratio
from cveval.base.text import counted
from cveval.drawing.charts import Chart, CurveChart
from cveval.labels.settings import MaskSettings
from cveval.results.result import Rescorer
from cveval.results.tables import Table
from cveval.running.task import UnitInfo
from cveval.segmentation.base import LabelResult

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer

# Those of a result that was stored without any, and so has no files to draw.
_NO_SETTINGS = MaskSettings()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstanceResult(LabelResult):
    """The scores of objects in label images. They have no class, so `per_class` is empty.

    `summary` is the mean over thresholds of the metrics in `per_threshold`, and `AJI`, which is
    a mean over images.

    Attributes
    ----------
    per_threshold
        For each IoU threshold, the metrics and the counts `TP`, `FP` and `FN`, pooled over images.
    image_names
        The name of each image.
    image_counts
        Shape (images, thresholds, 4): TP, FP, FN and the summed IoU of the matches.
    """

    task = "instances"
    _METRICS = declare(SCORE, "precision recall F1 accuracy PQ SQ AJI lesion_Dice")

    per_threshold: dict[float, dict[str, float]]
    image_names: tuple[str, ...]
    image_counts: Array
    _images: tuple[UnitInfo, ...] = ()
    _settings: MaskSettings = _NO_SETTINGS
    # Shape (images, thresholds), for connected components; and shape (images,).
    _dice: Array | None = None
    _aji: Array | None = None

    @property
    def headline(self) -> str:
        """F1, since precision alone rewards a model that finds little."""
        return "F1"

    def _flat(self, per_class: bool) -> dict[str, float]:
        return super()._flat(per_class) | {
            f"{metric}@{threshold:g}": value
            for threshold, row in self.per_threshold.items()
            for metric, value in row.items()
        }

    def _gt_digests(self) -> Array:
        hits, _, missed, _ = self.image_counts[:, 0].T
        counts = digests.of_rows(hits + missed)
        return np.column_stack([counts, super()._gt_digests()[:, 1]])

    def _infos(self) -> Sequence[UnitInfo]:
        return self._images or [*map(UnitInfo, self.image_names)]

    def _rescorer(self) -> Rescorer:
        def rescore(chosen: Array) -> tuple[dict[str, float], dict[str, Array]]:
            dice = None if self._dice is None else self._dice[chosen].sum(0)
            aji = {} if self._aji is None else {"AJI": mean_of_defined(self._aji[chosen])}
            return instance_summary(self.image_counts[chosen].sum(0), dice) | aji, {}

        return rescore

    def _unit_scores(self) -> dict[str, Array]:
        return self._image_scores

    @cached_property
    def _image_scores(self) -> dict[str, Array]:
        return super()._unit_scores()

    def _ranking_metric(self) -> str:
        return "PQ"

    def _explorer(self) -> "Explorer":
        from cveval.segmentation.instances.explorer import ObjectExplorer

        threshold, counts = next(iter(self.per_threshold)), self.image_counts[:, 0, :3]
        own = ObjectExplorer(
            self._settings, threshold, self._infos(), counts.astype(np.int64), self._cells
        )
        return own.added_to(super()._explorer())

    def _charts(self) -> dict[str, Chart]:
        """The scores by threshold, and their spread over images."""
        charts = super()._charts()
        if len(rows := sorted(self.per_threshold.items())) > 1:
            thresholds = np.array([threshold for threshold, _ in rows])
            curves = {
                metric: (thresholds, np.array([row[metric] for _, row in rows]))
                for metric in ("F1", "precision", "recall", "PQ")
            }
            note, axes = "Pooled over images.", ("IoU threshold", "score")
            charts["thresholds"] = CurveChart("Scores by IoU", note, axes, curves, of="metric")
        return charts | self._spread(("F1", "PQ", "lesion_Dice", "AJI"))

    def _title(self) -> str:
        images, thresholds = len(self.image_names), list(self.per_threshold)
        first = self.per_threshold[thresholds[0]]
        rule = f"IoU of {thresholds[0]:g} or more"
        return (
            f"Instances: {counted(images, 'image')}, "
            f"{first['TP'] + first['FN']:,} ground-truth objects, "
            f"{rule if len(thresholds) == 1 else f'mean over {len(thresholds)} IoU thresholds'}"
        )

    def _details(self) -> dict[str, object]:
        return {"per_threshold": self.per_threshold, "per_image": self.per_image}

    def _tables(self) -> list[Table]:
        header = ["IoU", *next(iter(self.per_threshold.values()))]
        rows = [[f"{iou:g}", *row.values()] for iou, row in self.per_threshold.items()]
        return [Table("", [header, *rows]), *self._worst_tables()]


def instance_metrics(counts: Array, dice: Array | None) -> dict[str, Array]:
    """Score each threshold's pooled counts, and its summed Dice if there is one."""
    hits, false, missed, _ = counts.T
    panoptic = quality(counts)
    return {
        "precision": precision(hits, hits + missed, hits + false),
        "recall": ratio(hits, hits + missed),
        "F1": panoptic["RQ"],
        "accuracy": ratio(hits, hits + false + missed),
        "PQ": panoptic["PQ"],
        "SQ": panoptic["SQ"],
    } | ({} if dice is None else {"lesion_Dice": ratio(dice, hits + false + missed)})


def instance_summary(counts: Array, dice: Array | None) -> dict[str, float]:
    """Average those scores over the thresholds."""
    return {key: mean_of_defined(values) for key, values in instance_metrics(counts, dice).items()}
