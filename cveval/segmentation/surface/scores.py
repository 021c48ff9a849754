"""Adds the boundary and surface metrics of each image to a result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cveval.base.ratios import mean_of_defined
from cveval.errors import some
from cveval.segmentation.result import MaskResult
from cveval.segmentation.semantic.scores import group_means
from cveval.segmentation.semantic.tally import LabelCounts
from cveval.segmentation.surface.measure import Contours
from cveval.segmentation.surface.settings import DISTANCES, ContourSettings


def with_contours(
    result: MaskResult, counts: LabelCounts, contours: Sequence[Contours], options: ContourSettings
) -> MaskResult:
    """Average over images, then over classes. `contours` is in the order of `result.images`."""
    image, place, _, gt, pred = result.image_counts.T
    classes, images = len(result.labels), len(result.images)
    is_measured = (result.labels[place] != 0) | options.include_background
    scores = np.full((len(place), len(options.metrics)), math.nan)
    starts = np.searchsorted(image, np.arange(images + 1))
    for number, found in enumerate(contours):
        labels, table = found.tables[counts.gt_numbering, counts.pred_numbering]
        rows = starts[number] + np.flatnonzero(is_measured[starts[number] : starts[number + 1]])
        scores[rows] = table[np.searchsorted(labels, result.labels[place[rows]])]

    columns, occurs = {}, np.bincount(place[is_measured], minlength=classes) > 0
    for metric, values in zip(options.metrics, scores.T, strict=True):
        kept = ~np.isnan(values)
        empty_score = None if metric in DISTANCES else result.settings["empty_score"]
        means = group_means(place[kept], values[kept], classes, images, empty_score)
        columns[metric] = np.where(occurs, means, math.nan)
    summary = {key: mean_of_defined(means) for key, means in columns.items() if "_to_" not in key}
    for key, lacking in (("gt_only_images", pred == 0), ("pred_only_images", gt == 0)):
        columns[key] = np.bincount(place[is_measured & lacking], minlength=classes)

    settings, warnings = options.describe(), []
    if not is_measured.any():
        warnings.append(
            "No image has a class other than 0, so there is no boundary or surface to score. To "
            "score class 0, pass include_background (--include-background)."
        )
    if options.surface and options.spacing is None:
        stated = {found.spacing for found in contours}
        settings["spacing"] = "per image" if len(stated) > 1 else next(iter(stated), None)
        if None in stated and len(stated) > 1:
            pairs = zip(result.images, contours, strict=True)
            names = [info.name for info, found in pairs if found.spacing is None]
            warnings.append(
                f"No header states the spacing of {some(names)}, so their distances are in "
                "pixels, but those of the other images are not. Save them with their spacing."
            )
    return replace(
        result,
        summary=result.summary | summary,
        per_class={
            name: row | {key: column[number].item() for key, column in columns.items()}
            for number, (name, row) in enumerate(result.per_class.items())
        },
        settings=result.settings | settings,
        warnings=(*result.warnings, *warnings),
        contour_scores=dict(zip(options.metrics, scores.T.copy(), strict=True)),
    )
