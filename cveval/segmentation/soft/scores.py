"""From the histograms of soft maps to their scores."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import ERROR_RATE, SCORE, THRESHOLD, declare
from cveval.base.ratios import mean_of_defined, ratio
from cveval.errors import InputError
from cveval.kernels.levels import BYTE_STEP, TOP_LEVEL, add_soft_map
from cveval.labels.settings import MaskSettings
from cveval.results.result import Page, Result
from cveval.results.tables import Table
from cveval.running.task import UnitInfo
from cveval.segmentation.soft.levels import ROUNDED, has_many_ties

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

_INVERTED_BELOW = 0.25


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SoftResult(Result):
    """The scores of soft maps. There are no classes, so `per_class` is empty.

    `auroc`, `average_precision`, `best_Dice` and `best_threshold` pool the pixels of all images.
    `MAE` and `max_F` are means over images, each stretched to the range 0 to 1.

    Attributes
    ----------
    images
        The `name`, `gt_path` and `pred_path` of each image.
    image_scores
        For `MAE` and `max_F`, an array of shape (images,).
    curve
        For each level that occurs, falling: the `threshold` just below it, and the `precision`,
        `recall`, `false_positive_rate` and `Dice` of the pixels above that.
    """

    task = "soft"
    _METRICS = declare(SCORE, "auroc average_precision best_Dice max_F") | {
        "best_threshold": THRESHOLD,
        "MAE": ERROR_RATE,
    }

    images: tuple[UnitInfo, ...]
    image_scores: dict[str, Array]
    curve: dict[str, Array]
    _settings: MaskSettings

    @cached_property
    def _units(self) -> Catalog:
        return Catalog([image.name for image in self.images])

    def _has_units(self) -> bool:
        return True

    def _unit_scores(self) -> dict[str, Array]:
        return self.image_scores

    def _ranking_metric(self) -> str:
        return "MAE"

    def _page(self, images: str | None, count: int | None, threads: int) -> Page:
        from cveval.segmentation.gallery import mask_gallery

        gallery = mask_gallery(self, images, 12 if count is None else count)
        return super()._page(images, count, threads)._replace(gallery=gallery)

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.segmentation.charts import soft_charts

        return super()._charts() | soft_charts(self)

    def _title(self) -> str:
        images = len(self.images)
        return f"Soft maps: {images:,} image{'s' * (images != 1)}, as probabilities from 0 to 1"

    def _details(self) -> dict[str, object]:
        return {"per_image": self.per_image}

    def _tables(self) -> list[Table]:
        return self._worst_tables()


class SoftTally:
    """The pooled histogram, the summed F curves, and two figures for each image."""

    def __init__(self) -> None:
        self.pixels = np.zeros((TOP_LEVEL + 1, 2), np.int64)
        self.summed_f = np.zeros(256)
        self.image_scores: list[Array] = []
        self._steps = np.empty((256, 2))

    def add(self, rows: Array) -> None:
        """Take in the rows that `count_levels` gave for one more image."""
        self.image_scores.append(own := np.full(2, math.nan))
        if len(rows):
            add_soft_map(rows, self.pixels, self.summed_f, self._steps, own)

    def result(
        self, images: Iterable[UnitInfo], settings: MaskSettings, warnings: Iterable[str]
    ) -> SoftResult:
        """The warnings are kept, but not issued."""
        errors, max_f = np.reshape(self.image_scores, (-1, 2)).T
        levels = np.flatnonzero(self.pixels.any(1))[::-1]
        background, foreground = self.pixels[levels].T.astype(np.float64)
        warnings = list(warnings)
        if rounded := next((text for text in warnings if text.endswith(ROUNDED)), None):
            warnings.remove(rounded)
            if has_many_ties(background, foreground):
                raise InputError(
                    f"{rounded} A finer scale could move auroc by over 0.001. Spread all maps by "
                    "one rising function, such as the sigmoid of a tenth of the logits."
                )
        negatives, positives = background.sum(), foreground.sum()
        false, hits = background.cumsum(), foreground.cumsum()
        step = 1 if (levels % BYTE_STEP).any() else BYTE_STEP
        curve = {
            "threshold": (levels - step / 2) / TOP_LEVEL,
            "precision": hits / (hits + false),
            "recall": ratio(hits, np.full(len(hits), positives)),
            "false_positive_rate": ratio(false, np.full(len(hits), negatives)),
            "Dice": 2 * hits / (hits + false + positives),
        }
        summary = dict.fromkeys(
            ("auroc", "average_precision", "best_Dice", "best_threshold", "MAE", "max_F"), math.nan
        )
        if positives and negatives:
            summary["auroc"] = (background * (hits - foreground / 2)).sum() / positives / negatives
        if positives:
            summary["average_precision"] = (foreground * curve["precision"]).sum() / positives
            best = curve["Dice"].argmax()
            summary["best_Dice"] = curve["Dice"][best]
            summary["best_threshold"] = curve["threshold"][best]
        if scored := np.count_nonzero(~np.isnan(errors)):
            summary["MAE"], summary["max_F"] = mean_of_defined(errors), self.summed_f.max() / scored
        return SoftResult(
            summary={name: float(value) for name, value in summary.items()},
            per_class={},
            settings={
                "soft": True,
                "ignore_index": settings.shown_voids(),
                "threshold": settings.threshold,
                "resize": settings.resize,
                "extent": settings.extent,
            },
            warnings=(*warnings, *_suspicions(foreground, summary["auroc"])),
            images=tuple(images),
            image_scores={"MAE": errors, "max_F": max_f},
            curve=curve,
            _settings=settings,
        )


def _suspicions(foreground: Array, auroc: float) -> Iterator[str]:
    if not foreground.any():
        yield "The ground truth has no foreground, so only MAE means anything. Check its values."
    elif len(foreground) <= 2:
        yield (
            "The predictions have no more than two levels, so they are masks and not soft maps. "
            "Give the probabilities before any threshold, or leave out soft (--soft)."
        )
    if auroc < _INVERTED_BELOW:
        yield (
            f"The maps seem to be inverted: auroc is {auroc:.4f}, where chance gives 0.5. Check "
            "that both sides are high on the foreground, and that the maps are not the "
            "background's channel."
        )
