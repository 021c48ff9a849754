"""Scores label images in which each value is an object."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import SCORE, declare
from cveval.base.options import numbers
from cveval.base.ratios import mean_of_defined, quality, ratio
from cveval.errors import InputError, brief
from cveval.labels.decode import SIDES
from cveval.labels.settings import MaskSettings, class_options, refuse_options
from cveval.results.result import Page, Rescorer, Result
from cveval.results.tables import Table
from cveval.running.task import UnitInfo
from cveval.segmentation.object_matching import ObjectMatches
from cveval.segmentation.semantic.pooling import precision

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstanceResult(Result):
    """The scores of objects in label images. They have no class, so `per_class` is empty.

    `summary` is the mean over thresholds of the figures in `per_threshold`, and `AJI`, which is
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
    _settings: MaskSettings | None = None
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

    @cached_property
    def _units(self) -> Catalog:
        return Catalog(list(self.image_names))

    def _has_units(self) -> bool:
        return True

    def _rescorer(self) -> Rescorer:
        def rescore(chosen: Array) -> tuple[dict[str, float], dict[str, Array]]:
            dice = None if self._dice is None else self._dice[chosen].sum(0)
            aji = {} if self._aji is None else {"AJI": mean_of_defined(self._aji[chosen])}
            return _summary(self.image_counts[chosen].sum(0), dice) | aji, {}

        return rescore

    def _ranking_metric(self) -> str:
        return "PQ"

    def _page(self, images: str | None, count: int | None, threads: int) -> Page:
        from cveval.segmentation.gallery import mask_gallery

        gallery = mask_gallery(self, images, 12 if count is None else count)
        return super()._page(images, count, threads)._replace(gallery=gallery)

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.segmentation.charts import instance_charts

        return super()._charts() | instance_charts(self)

    def _title(self) -> str:
        images, thresholds = len(self.image_names), list(self.per_threshold)
        first = self.per_threshold[thresholds[0]]
        rule = f"IoU of {thresholds[0]:g} or more"
        return (
            f"Instances: {images:,} image{'s' * (images != 1)}, "
            f"{first['TP'] + first['FN']:,} ground-truth objects, "
            f"{rule if len(thresholds) == 1 else f'mean over {len(thresholds)} IoU thresholds'}"
        )

    def _details(self) -> dict[str, object]:
        return {"per_threshold": self.per_threshold, "per_image": self.per_image}

    def _tables(self) -> list[Table]:
        header = ["IoU", *next(iter(self.per_threshold.values()))]
        rows = [[f"{iou:g}", *row.values()] for iou, row in self.per_threshold.items()]
        return [Table("", [header, *rows]), *self._worst_tables()]


def instance_settings(
    settings: MaskSettings, voids: tuple[int, ...], connectivity: int | None
) -> MaskSettings:
    """Refuse the options that are about classes. Components may come from any foreground."""
    options = {"an ignore_index of 0, the background": 0 in voids} | class_options(settings)
    if connectivity is None:
        options["threshold, unless with components (--components)"] = settings.threshold is not None
        options["label_map"] = settings.label_map or settings.pred_label_map
    refuse_options("instances makes each value an object", options)
    void = voids[0] if voids and settings.threshold is None else None
    return replace(
        settings,
        labels=None,
        class_names=(),
        ignore_index=void,
        stored_voids=voids[void is not None :],
        void_is_default=False,
        instances=True,
        connectivity=connectivity,
    )


def checked_thresholds(given: object) -> tuple[float, ...]:
    """The value of `iou_thresholds=`."""
    values = numbers("iou_thresholds", 0.5 if given is None else given, 0, 1)
    if 0 in values or len(set(values)) < len(values):
        raise InputError(
            f"iou_thresholds is {brief(given)}, but must be different numbers above 0, up to 1."
        )
    return values


def instance_result(
    images: Sequence[UnitInfo],
    matches: Sequence[ObjectMatches],
    settings: MaskSettings,
    thresholds: tuple[float, ...],
    warnings: Iterable[str] = (),
) -> InstanceResult:
    """Pool the images. The warnings are kept, but not issued."""
    counts = np.reshape([found.counts for found in matches], (len(matches), len(thresholds), 4))
    pooled, dice, pooled_dice = counts.sum(0), None, None
    if settings.connectivity is not None:
        dice = np.reshape([found.dice for found in matches], counts.shape[:2])
        pooled_dice = dice.sum(0)
    shared, union = np.reshape([found.aggregated for found in matches], (-1, 2)).T
    # A mean of just those images that were saved with it would pass for the whole set's.
    aji = ratio(shared, union * (not np.isnan(union).any()))
    table = _metrics(pooled, pooled_dice)
    table |= dict(zip(("TP", "FP", "FN"), pooled.T.astype(int), strict=False))
    return InstanceResult(
        summary=_summary(pooled, pooled_dice) | {"AJI": mean_of_defined(aji)},
        per_class={},
        settings={
            "instances": True,
            "iou_thresholds": thresholds,
            "ignore_index": settings.shown_voids(),
            "resize": settings.resize,
            "extent": settings.extent,
            "components": settings.connectivity is not None,
            "connectivity": settings.connectivity,
            "threshold": settings.threshold,
            "label_map": dict(settings.label_map) or None,
            "pred_label_map": dict(settings.pred_label_map) or None,
        },
        warnings=(*warnings, *_suspicions(matches, settings)),
        per_threshold={
            threshold: {key: column[number].item() for key, column in table.items()}
            for number, threshold in enumerate(thresholds)
        },
        image_names=tuple(image.name for image in images),
        image_counts=counts,
        _images=tuple(images),
        _settings=settings,
        _dice=dice,
        _aji=aji,
    )


def _metrics(counts: Array, dice: Array | None) -> dict[str, Array]:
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


def _summary(counts: Array, dice: Array | None) -> dict[str, float]:
    return {key: mean_of_defined(values) for key, values in _metrics(counts, dice).items()}


def _suspicions(matches: Sequence[ObjectMatches], settings: MaskSettings) -> Iterator[str]:
    for column, side in enumerate(SIDES.values() if settings.connectivity is None else ()):
        largest = [found.largest[column] for found in matches]
        if set(largest) - {()} in ({(1,)}, {(255,)}):
            yield (
                f"No image of the {side} has more than one object, so it seems to be a binary "
                "mask. To take its connected parts for objects, pass components (--components)."
            )
        elif {top[-1] for top in largest if top} == {255} and max(
            top[0] for top in largest if len(top) == 2
        ) < 128:
            yield (
                f"The {side} has 255 far above its other values, and it is scored as an object. "
                "If it marks unlabelled pixels, pass ignore_index (--ignore-index 255)."
            )
    if not any(found.largest[0] for found in matches):
        yield "The ground truth has no object: all of it is 0 or void."
