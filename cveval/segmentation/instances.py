"""Scores label images in which each value is an object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import SCORE, declare
from cveval.base.options import numbers
from cveval.base.ratios import mean_of_defined, ratio
from cveval.errors import InputError, brief
from cveval.result import Columns, Result, Table, as_columns
from cveval.segmentation.labels.decode import SIDES
from cveval.segmentation.object_matching import ObjectMatches
from cveval.segmentation.panoptic.quality import quality
from cveval.segmentation.result import lowest, pixel_digests
from cveval.segmentation.semantic.pooling import precision
from cveval.segmentation.semantic.tally import ImageInfo
from cveval.segmentation.settings import MaskSettings, class_options, refuse_options

if TYPE_CHECKING:
    from cveval.base.charts import Chart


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
    _images: tuple[ImageInfo, ...] = ()
    _settings: MaskSettings | None = None
    # Shape (images, thresholds), for connected components; and shape (images,).
    _dice: Array | None = None
    _aji: Array | None = None

    @property
    def headline(self) -> str:
        """F1, since precision alone rewards a model that finds little."""
        return "F1"

    @cached_property
    def per_image(self) -> dict[str, dict[str, float]]:
        """For each image name, the figures of `summary`."""
        dice = [None] * len(self.image_names) if self._dice is None else self._dice
        rows = list(map(_summary, self.image_counts, dice))
        for row, aji in zip(rows, () if self._aji is None else self._aji.tolist(), strict=False):
            row["AJI"] = aji
        return dict(zip(self.image_names, rows, strict=True))

    def worst_images(self, count: int = 5) -> list[tuple[str, float]]:
        """The name and PQ of the lowest-scoring images. Ties keep their order."""
        scores = np.array([row["PQ"] for row in self.per_image.values()])
        return lowest(self.image_names, scores, count)

    def flatten(self, *, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """One flat dict for a logger. It has each threshold's figures too, as in "F1@0.75"."""
        return Result.flatten(self, prefix=prefix, per_class=per_class) | {
            f"{prefix}{metric}@{threshold:g}": float(value)
            for threshold, row in self.per_threshold.items()
            for metric, value in row.items()
        }

    def _gt_digests(self) -> Array:
        hits, _, missed, _ = self.image_counts[:, 0].T
        counts = digests.of_rows(hits + missed)
        pixels = pixel_digests(self._images) if self._images else np.zeros_like(counts)
        return np.column_stack([counts, pixels])

    def _rescore(self, weights: Array) -> tuple[dict[str, float], dict[str, Array]]:
        """The summary of the set in which image i is there `weights[i]` times, and no classes."""
        counts, dice, aji = (
            None if rows is None else rows.repeat(weights, 0)
            for rows in (self.image_counts, self._dice, self._aji)
        )
        assert counts is not None
        summary = _summary(counts.sum(0), None if dice is None else dice.sum(0))
        if aji is not None:
            summary["AJI"] = mean_of_defined(aji)
        return summary, {}

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return Result._table_makers(self) | {"images": lambda: as_columns("image", self.per_image)}

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.segmentation.charts import instance_charts

        return instance_charts(self)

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
        worst = [Table("", [("worst images", "PQ"), *self.worst_images()])]
        return [Table("", [header, *rows]), *worst[: len(self.image_names) > 1]]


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
    images: Sequence[ImageInfo],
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
