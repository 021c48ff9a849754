"""The task of soft maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.errors import InputError
from cveval.io.lists import read_image_set
from cveval.labels.pair import MaskPair
from cveval.labels.pairs import are_outlines, as_folder
from cveval.labels.settings import MaskSettings, class_options, refuse_options
from cveval.running.task import Paired, UnitInfo
from cveval.segmentation.base import Batch, LabelTask, Work, gt_digests, image_warnings, open_planes
from cveval.segmentation.soft.layouts import (
    SoftPair,
    numbers_its_defects,
    soft_pairs,
    with_good_sizes,
)
from cveval.segmentation.soft.levels import read_map
from cveval.segmentation.soft.maps import SoftMap
from cveval.segmentation.soft.pool import SoftPool
from cveval.segmentation.soft.ranks import Ranked
from cveval.segmentation.soft.result import SoftResult

_INVERTED_BELOW = 0.25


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

    def pair(
        self, gt: Any, pred: Any, threads: int, batch: Batch | None = None, **files: Any
    ) -> Paired:
        folders = as_folder(gt), as_folder(pred)
        if folders[0] is None or folders[1] is None or are_outlines(gt, pred):
            return super().pair(gt, pred, threads, batch, **files)
        names = None if (listed := files.get("image_set")) is None else read_image_set(listed)
        chosen = files.get("missing", "error"), files.get("gt_suffix"), files.get("pred_suffix")
        pairs, warnings = soft_pairs(folders[0], folders[1], names, *chosen)
        pairs = with_good_sizes(pairs, self.settings) if self.settings.resize else pairs
        task = self
        if self.settings.threshold is None and numbers_its_defects(pairs):
            task = replace(self, settings=replace(self.settings, threshold=0))
        return Paired(pairs if batch is None else self._of_batch(pairs, batch), warnings, task)

    def _measure(self, pair: MaskPair | SoftPair, work: Work) -> SoftMap:
        if isinstance(pair, SoftPair):
            pair = pair.opened(self.settings)
        return read_map(open_planes(pair, self.settings)[0], self.settings, *work)

    def score(self, units: Sequence[UnitInfo], parts: Sequence[SoftMap]) -> SoftResult:
        return self.score_all(units, parts, 1)

    def score_all(
        self, units: Sequence[UnitInfo], parts: Sequence[SoftMap], threads: int
    ) -> SoftResult:
        _check_scales(units, parts)
        pool, settings = SoftPool.of(parts), self.settings
        summary, curve = pool.scores(np.arange(len(parts)), threads)
        max_f = np.where(np.isnan(pool.errors), math.nan, pool.f_curves.max(1))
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
            warnings=(*image_warnings(units, parts).values(), *_warnings(pool, summary)),
            images=tuple(units),
            image_scores={"MAE": pool.errors, "max_F": max_f, "max_score": pool.peaks},
            curve=curve,
            _settings=settings,
            _digests=gt_digests(parts),
            _pool=pool,
        )


def _check_scales(units: Sequence[UnitInfo], parts: Sequence[SoftMap]) -> None:
    """Refuse to rank probabilities, which levels are, among scores of another range."""
    named = [(unit.name, part) for unit, part in zip(units, parts, strict=True)]
    levels = [(part.peak, name) for name, part in named if not isinstance(part.pixels, Ranked)]
    for name, part in named if levels else ():
        low, high = part.pixels.ends() if isinstance(part.pixels, Ranked) else (0, 0)
        if low < 0 or (high > 1 and max(levels)[0] > 0):
            raise InputError(
                f"The map of {name} has scores from {low:g} to {high:g}, but that of "
                f"{max(levels)[1]} is missing or has 8 or 16 bits, and so is from 0 to 1. "
                "Give every image a map of floats, on one scale."
            )


def _warnings(pool: SoftPool, summary: dict[str, float]) -> Iterator[str]:
    auroc = summary["auroc"]
    if not pool.counts[:, 1].any():
        yield "The ground truth has no foreground, so only MAE means anything. Check its values."
    elif pool.has_two_levels():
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
