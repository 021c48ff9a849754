"""Scores label images in which each value is an object."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import numbers
from cveval.base.ratios import mean_of_defined, ratio
from cveval.errors import InputError, brief
from cveval.result import Result, Table
from cveval.segmentation.assignment import heaviest_matching
from cveval.segmentation.labels.counting import MaskPair, count_pair, merge_cells
from cveval.segmentation.panoptic.quality import quality
from cveval.segmentation.settings import MaskSettings


class ObjectMatches(NamedTuple):
    """One image's (TP, FP, FN, summed IoU) at each threshold, and each side's largest values."""

    counts: Array
    largest: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstanceResult(Result):
    """The scores of objects in label images. They have no class, so `per_class` is empty.

    `summary` is the mean over thresholds of the figures in `per_threshold`.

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

    per_threshold: dict[float, dict[str, float]]
    image_names: tuple[str, ...]
    image_counts: Array

    @cached_property
    def per_image(self) -> dict[str, dict[str, float]]:
        """For each image name, the figures of `summary`."""
        return dict(zip(self.image_names, map(_summary, self.image_counts), strict=True))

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
        return [Table("", [header, *rows])]


def instance_settings(settings: MaskSettings, void: int | None) -> MaskSettings:
    """Refuse the options that are about classes."""
    for option, value in (
        ("threshold", settings.threshold),
        ("preset", settings.preset),
        ("palette", settings.palette),
        ("class_names", settings.class_names or None),
        ("num_classes", settings.labels),
        ("reduce_zero_label", settings.reduce_zero_label or None),
        ("label_map", settings.label_map or settings.pred_label_map or None),
        ("empty_score", settings.empty_score),
        ("an ignore_index of 0, the background", 0 if void == 0 else None),
    ):
        if value is not None:
            raise InputError(
                f"instances makes each value an object, so it cannot go with {option}."
            )
    return MaskSettings(ignore_index=void, resize=settings.resize, instances=True)


def checked_thresholds(given: object) -> tuple[float, ...]:
    """The value of `iou_thresholds=`."""
    values = numbers("iou_thresholds", 0.5 if given is None else given, 0, 1)
    if 0 in values or len(set(values)) < len(values):
        raise InputError(
            f"iou_thresholds is {brief(given)}, but must be different numbers above 0, up to 1."
        )
    return values


def match_pair(
    pair: MaskPair,
    settings: MaskSettings,
    thresholds: tuple[float, ...],
    threads: int = 1,
    stop: threading.Event | None = None,
) -> ObjectMatches:
    """Match the objects of one image. The outcome depends on no other image."""
    cells, void = count_pair(pair, settings, threads, stop), settings.ignore_index
    gt, pred, pixels = merge_cells([cells]).T  # Sorted, so that ties fall the same way always.
    pred = pred if void is None else np.where(pred == void, 0, pred)
    on_void = gt == void
    for side, source, values in (("ground truth", pair.gt, gt), ("prediction", pair.pred, pred)):
        if (negative := values[(values < 0) & (values != void)]).size:
            raise InputError(
                f"{source if isinstance(source, str) else f'{side} {pair.name}'}: it holds "
                f"{negative[0]}, but objects are numbered from 1. If that marks unlabelled "
                "pixels, pass it as ignore_index (--ignore-index)."
            )
    gt_ids, row = np.unique(gt, return_inverse=True)
    pred_ids, column = np.unique(pred, return_inverse=True)
    gt_area, pred_area = np.bincount(row, pixels), np.bincount(column, pixels * ~on_void)
    is_blamed = (pred_ids != 0) & (np.bincount(column, pixels * on_void) <= pred_area)
    gt_ids = gt_ids[(gt_ids != 0) & (gt_ids != void)]
    overlap = (gt != 0) & (pred != 0) & ~on_void
    row, column, pixels = row[overlap], column[overlap], pixels[overlap]
    iou = pixels / (gt_area[row] + pred_area[column] - pixels)
    pred_ids = pred_ids[pred_ids != 0]
    counts = []
    for threshold in thresholds:
        hits = _hits(row, column, iou, threshold, min(len(gt_ids), len(pred_ids)))
        false = is_blamed.sum() - is_blamed[column[hits]].sum()
        counts.append((len(hits), false, len(gt_ids) - len(hits), iou[hits].sum()))
    largest = tuple(tuple(side[-2:].tolist()) for side in (gt_ids, pred_ids))
    return ObjectMatches(np.array(counts, np.float64), largest)


def instance_result(
    names: Iterable[str],
    matches: list[ObjectMatches],
    settings: MaskSettings,
    thresholds: tuple[float, ...],
    warnings: Iterable[str] = (),
) -> InstanceResult:
    """Pool the images. The warnings are kept, but not issued."""
    counts = np.array([found.counts for found in matches])
    pooled = counts.sum(0)
    table = _metrics(pooled) | dict(zip(("TP", "FP", "FN"), pooled.T.astype(int), strict=False))
    return InstanceResult(
        summary=_summary(pooled),
        per_class={},
        settings={
            "instances": True,
            "iou_thresholds": thresholds,
            "ignore_index": settings.ignore_index,
            "resize": settings.resize,
        },
        warnings=(*warnings, *_suspicions(matches)),
        per_threshold={
            threshold: {key: column[number].item() for key, column in table.items()}
            for number, threshold in enumerate(thresholds)
        },
        image_names=tuple(names),
        image_counts=counts,
    )


def _hits(row: Array, column: Array, iou: Array, threshold: float, most: int) -> Array:
    """The overlaps that are matches: as many as can be, and then those of the greatest IoU."""
    hits = np.flatnonzero(iou >= threshold)
    if all(np.bincount(side[hits]).max(initial=0) <= 1 for side in (row, column)):
        return hits
    # StarDist's weights, in which overlaps below the threshold break ties too.
    chosen = heaviest_matching(row, column, (iou >= threshold) + iou / (2 * most))
    return chosen[iou[chosen] >= threshold]


def _metrics(counts: Array) -> dict[str, Array]:
    hits, false, missed, _ = counts.T
    panoptic = quality(counts)
    return {
        "precision": ratio(hits, hits + false),
        "recall": ratio(hits, hits + missed),
        "F1": panoptic["RQ"],
        "accuracy": ratio(hits, hits + false + missed),
        "PQ": panoptic["PQ"],
        "SQ": panoptic["SQ"],
    }


def _summary(counts: Array) -> dict[str, float]:
    return {key: mean_of_defined(values) for key, values in _metrics(counts).items()}


def _suspicions(matches: list[ObjectMatches]) -> Iterator[str]:
    for column, side in enumerate(("ground truth", "prediction")):
        largest = [found.largest[column] for found in matches]
        if set(largest) - {()} in ({(1,)}, {(255,)}):
            yield (
                f"No image of the {side} has more than one object, so it seems to be a binary "
                "mask. Give each object its own value first, as scipy.ndimage.label does."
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
