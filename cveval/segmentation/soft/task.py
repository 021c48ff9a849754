"""The task of soft maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.kernels.levels import score_soft_map
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings, class_options, refuse_options
from cveval.running.task import UnitInfo
from cveval.segmentation.base import LabelTask, Work, gt_digests, image_warnings, open_planes
from cveval.segmentation.soft.histograms import Histograms, packed, unpacked
from cveval.segmentation.soft.levels import ROUNDED, count_levels, has_many_ties
from cveval.segmentation.soft.result import SoftResult, soft_summary

_INVERTED_BELOW = 0.25
_THRESHOLDS = 256


class SoftMap(NamedTuple):
    """All that is kept of one map: its packed histogram, its F at each threshold, and its MAE."""

    histogram: Array
    f_curve: Array
    error: float
    digest: int
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Array, digest: int) -> "SoftMap":
        """Reduce what `count_levels` gives."""
        if not len(rows):
            return cls(packed(rows), np.zeros(_THRESHOLDS), math.nan, digest)
        score_soft_map(rows, np.empty((_THRESHOLDS, 2)), scores := np.empty(_THRESHOLDS + 1))
        return cls(packed(rows), scores[:-1], float(scores[-1]), digest)

    def content(self) -> tuple[object, object]:
        rows = unpacked(self.histogram)
        return rows[:, 1:].sum(0).tobytes(), rows.tobytes()


@dataclass(frozen=True)
class SoftTask(LabelTask):
    """The checked options of soft maps."""

    @classmethod
    def of(cls, settings: MaskSettings, voids: tuple[int, ...]) -> "SoftTask":
        """Refuse the options that are about classes."""
        maps = {"label_map": settings.label_map or settings.pred_label_map}
        refuse_options("soft scores one map of probabilities", class_options(settings) | maps)
        kept = "threshold", "resize", "extent", "reads_nodata", "multilabel"
        own = {name: getattr(settings, name) for name in kept}
        return cls(MaskSettings(ignore_index=None, stored_voids=voids, soft=True, **own))

    def _measure(self, pair: MaskPair, work: Work) -> SoftMap:
        return SoftMap.of(*count_levels(open_planes(pair, self.settings)[0], self.settings, *work))

    def score(self, units: Sequence[UnitInfo], parts: Sequence[SoftMap]) -> SoftResult:
        histograms = Histograms.of([part.histogram for part in parts])
        pooled, warnings = histograms.pooled(np.arange(len(parts))), image_warnings(units, parts)
        rounded = warnings.pop(ROUNDED, None)
        if rounded and has_many_ties(pooled.background, pooled.foreground):
            raise InputError(
                f"{rounded} A finer scale could move auroc by over 0.001. Spread all maps by "
                "one rising function, such as the sigmoid of a tenth of the logits."
            )
        errors = np.array([part.error for part in parts])
        f_curves = np.reshape([part.f_curve for part in parts], (-1, _THRESHOLDS))
        summary, settings = soft_summary(pooled, errors, f_curves), self.settings
        max_f = np.where(np.isnan(errors), math.nan, f_curves.max(1))
        return SoftResult(
            summary=summary,
            per_class={},
            settings={
                "soft": True,
                "ignore_index": settings.shown_voids(),
                "threshold": settings.threshold,
                "resize": settings.resize,
                "extent": settings.extent,
            },
            warnings=(*warnings.values(), *_warnings(pooled.foreground, summary["auroc"])),
            images=tuple(units),
            image_scores={"MAE": errors, "max_F": max_f},
            curve=pooled.curve,
            _settings=settings,
            _digests=gt_digests(parts),
            _histograms=histograms,
            _f_curves=f_curves,
        )


def _warnings(foreground: Array, auroc: float) -> Iterator[str]:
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
