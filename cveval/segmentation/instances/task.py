"""The task of label images in which each value is an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.base.options import Missing, numbers, whole
from cveval.base.ratios import mean_of_defined, ratio
from cveval.errors import InputError, brief
from cveval.labels.decode import SIDES
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings, class_options, refuse_options
from cveval.running.task import UnitInfo
from cveval.segmentation.base import (
    CellCollector,
    LabelTask,
    Work,
    gt_digests,
    image_warnings,
    open_planes,
)
from cveval.segmentation.device_batches import reduced
from cveval.segmentation.instances.matching import ObjectMatches, match_pair
from cveval.segmentation.instances.result import InstanceResult, instance_metrics, instance_summary


@dataclass(frozen=True)
class InstanceTask(LabelTask):
    """The checked options of instances."""

    iou_thresholds: tuple[float, ...]

    @classmethod
    def of(
        cls,
        settings: MaskSettings,
        voids: tuple[int, ...],
        iou_thresholds: object,
        components: bool,
        connectivity: int | None,
    ) -> "InstanceTask":
        """Refuse the options that are about classes. Components may come from any foreground."""
        if components:
            connectivity = 3 if connectivity is None else whole("connectivity", connectivity, 1)
            if connectivity > 3:
                raise InputError(
                    f"connectivity is {connectivity}, but must be 1 (faces: 4 or 6 neighbours), "
                    "2 (edges too: 8 or 18) or 3 (corners too: 26)."
                )
        given = 0.5 if iou_thresholds is None else iou_thresholds
        thresholds = numbers("iou_thresholds", given, 0, 1)
        if 0 in thresholds or len(set(thresholds)) < len(thresholds):
            raise InputError(
                f"iou_thresholds is {brief(given)}, but must be different numbers above 0, up to 1."
            )
        options = {"an ignore_index of 0, the background": 0 in voids} | class_options(settings)
        if connectivity is None:
            options["threshold, unless with components (--components)"] = (
                settings.threshold is not None
            )
            options["label_map"] = settings.label_map or settings.pred_label_map
        refuse_options("instances makes each value an object", options)
        void = voids[0] if voids and settings.threshold is None else None
        settings = replace(
            settings,
            labels=None,
            class_names=(),
            ignore_index=void,
            stored_voids=voids[void is not None :],
            void_is_default=False,
            instances=True,
            connectivity=connectivity,
        )
        return cls(settings, thresholds)

    def collector(self) -> CellCollector:
        return CellCollector(self)

    def _pair_images(self, gt: Any, pred: Any, missing: Missing) -> tuple[list[Any], list[str]]:
        gt, pred, _ = reduced(gt, pred, self.settings)
        return super()._pair_images(gt, pred, missing)

    def _measure(self, pair: MaskPair, work: Work) -> ObjectMatches:
        pair, _ = open_planes(pair, self.settings)
        return match_pair(pair, self.settings, self.iou_thresholds, *work)

    def score(self, units: Sequence[UnitInfo], parts: Sequence[ObjectMatches]) -> InstanceResult:
        settings, thresholds = self.settings, self.iou_thresholds
        counts = np.reshape([found.counts for found in parts], (len(parts), len(thresholds), 4))
        pooled, dice, pooled_dice = counts.sum(0), None, None
        if settings.connectivity is not None:
            dice = np.reshape([found.dice for found in parts], counts.shape[:2])
            pooled_dice = dice.sum(0)
        shared, union = np.reshape([found.aggregated for found in parts], (-1, 2)).T
        # A mean of just those images that were saved with it would pass for the whole set's.
        aji = ratio(shared, union * (not np.isnan(union).any()))
        table = instance_metrics(pooled, pooled_dice)
        table |= dict(zip(("TP", "FP", "FN"), pooled.T.astype(int), strict=False))
        return InstanceResult(
            summary=instance_summary(pooled, pooled_dice) | {"AJI": mean_of_defined(aji)},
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
            warnings=(*image_warnings(units, parts).values(), *_warnings(parts, settings)),
            per_threshold={
                threshold: {key: column[number].item() for key, column in table.items()}
                for number, threshold in enumerate(thresholds)
            },
            image_names=tuple(image.name for image in units),
            image_counts=counts,
            _images=tuple(units),
            _settings=settings,
            _dice=dice,
            _aji=aji,
            _digests=gt_digests(parts),
        )


def _warnings(matches: Sequence[ObjectMatches], settings: MaskSettings) -> Iterator[str]:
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
