"""Adds the boundary and surface metrics of each image to a result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cveval.errors import InputError, some
from cveval.segmentation.semantic.counts import LabelCounts
from cveval.segmentation.semantic.result import MaskResult
from cveval.segmentation.surface.measure import Contours
from cveval.segmentation.surface.settings import ContourSettings


def with_contours(
    result: MaskResult, counts: LabelCounts, contours: Sequence[Contours], options: ContourSettings
) -> MaskResult:
    """Average over images, then over classes. `contours` is in the order of `result.images`."""
    result = replace(result, settings=result.settings | options.describe())
    image, index, _, gt, pred = result.image_counts.T
    classes, images = len(result.per_class), len(result.images)
    keys = result._class_keys()[index]
    is_measured = result._pool.has_contours[index]
    scores = np.full((len(index), len(options.metrics)), math.nan)
    starts = np.searchsorted(image, np.arange(images + 1))
    for number, found in enumerate(contours):
        labels, table = found.tables[counts.gt_numbering, counts.pred_numbering]
        rows = starts[number] + np.flatnonzero(is_measured[starts[number] : starts[number + 1]])
        scores[rows] = table[np.searchsorted(labels, keys[rows])]
    result = replace(
        result, contour_scores=dict(zip(options.metrics, scores.T.copy(), strict=True))
    )

    summary, pooled = result._pool.scores(np.arange(images))
    columns = {metric: pooled[metric] for metric in options.metrics}
    for key, lacking in (("gt_only_images", pred == 0), ("pred_only_images", gt == 0)):
        columns[key] = np.bincount(index[is_measured & lacking], minlength=classes)

    settings: dict[str, object] = {}
    warnings = []
    if not is_measured.any():
        warnings.append(
            "No image has a class other than 0, so there is no boundary or surface to score. To "
            "score class 0, pass include_background (--include-background)."
        )
    stated = {found.spacing for found in contours}
    if options.surface:
        units = sorted({found.unit for found in contours} - {""})
        settings["unit"] = units[0] if len(units) == 1 else None
        if len(units) > 1:
            raise InputError(
                f"The headers give spacings in {some(units)}, so the distances of different "
                "images cannot be averaged. Save them all in one unit, or pass spacing (--spacing)."
            )
    is_as_given = options.spacing and all(
        np.array_equal(np.broadcast_to(options.spacing, len(own)), own)
        for own in stated
        if own and len(options.spacing) in (1, len(own))
    )
    if options.surface and not is_as_given:
        settings["spacing"] = "per image" if len(stated) > 1 else next(iter(stated), None)
        if None in stated and len(stated) > 1:
            pairs = zip(result.images, contours, strict=True)
            names = [info.name for info, found in pairs if found.spacing is None]
            raise InputError(
                f"No header states the spacing of {some(names)}, so their distances would be in "
                "pixels, unlike those of the other images. Save them with their spacing, or give "
                "one for all with spacing (--spacing)."
            )
    return replace(
        result,
        summary=summary,
        per_class={
            name: row | {key: column[number].item() for key, column in columns.items()}
            for number, (name, row) in enumerate(result.per_class.items())
        },
        settings=result.settings | settings,
        warnings=(*result.warnings, *warnings),
    )
