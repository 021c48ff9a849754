"""`slices`: the scores of groups of images, from the matches or counts of the whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar, overload

import numpy as np

from cveval.analysis.bootstrap import FEW_IMAGES, Progress, Resampling
from cveval.analysis.groups import By, image_groups
from cveval.analysis.replicates import Replicate, Scores, image_catalog, replicator
from cveval.base.aliases import Array
from cveval.base.metrics import Metric
from cveval.base.threads import thread_count
from cveval.detection.merging import repeat_images
from cveval.detection.result import DetectionResult, build_result
from cveval.errors import InputError, some, warn
from cveval.result import Result, SliceScores

R = TypeVar("R", bound=Result)
_MOST_BYTES = 1 << 31


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MaskSlice(Result):
    """The scores of some of the label images of a result."""

    task = "slice"

    _whole: Result
    _positions: Array

    @property
    def image_names(self) -> list[str]:
        """The images of this slice."""
        return list(map(str, image_catalog(self._whole).take(self._positions).ids))

    @property
    def headline(self) -> str:
        """That of the whole."""
        return self._whole.headline

    def _metric(self, key: str) -> Metric:
        return self._whole._metric(key)

    def _gt_digests(self) -> Array:
        return self._whole._gt_digests()[self._positions]

    def _title(self) -> str:
        return f"{len(self._positions):,} images of: {self._whole._title()}"

    def _rescore(self, weights: Array) -> Scores:
        replicate, images = replicator(self._whole)
        return replicate(_spread(weights, self._positions, images))


def _spread(weights: Array | int, positions: Array, images: int) -> Array:
    every = np.zeros(images, np.int32)
    every[positions] = weights
    return every


@overload
def slices(
    result: DetectionResult, by: By, *, threads: int | None = None
) -> dict[str, DetectionResult]: ...
@overload
def slices(result: Result, by: By, *, threads: int | None = None) -> dict[str, Result]: ...
def slices(result: Result, by: By, *, threads: int | None = None) -> object:
    """A result for each group of images, equal to an evaluation of those images alone.

    Nothing is read or matched again. `bootstrap` and `compare` take each slice.

    Parameters
    ----------
    result
        Of scoring detections or masks, in one call or with an evaluator.
    by
        A field of the ground truth's images, "folder", a CSV file of image and group, or a
        mapping from image to group. An image with a list of groups is in each of them.
    threads
        By default, all the cores that this process may use.

    Returns
    -------
    dict
        For each group, by its name, a result with the `summary` and `per_class` keys of the whole.

    Raises
    ------
    InputError
        If `by` gives no image a group. Images without one make the slice "(none)", with a warning.

    Examples
    --------
    >>> import cveval
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> images = [{"id": 1, "time": "day"}, {"id": 2, "time": "night"}]
    >>> boxes = [box, box | {"image_id": 2}]
    >>> gt = {"images": images, "categories": [{"id": 1}], "annotations": boxes}
    >>> result = cveval.evaluate_detections(gt, [box | {"score": 0.9}])
    >>> {name: round(one.summary["AP"], 3) for name, one in slices(result, "time").items()}
    {'day': 1.0, 'night': 0.0}
    """
    groups, warnings = image_groups(image_catalog(result), by)
    warn(warnings)
    if (
        isinstance(result, DetectionResult)
        and len(groups) * result.recall.nbytes * len(result.recall_points) > _MOST_BYTES
    ):
        raise InputError(
            f"The curves of {len(groups):,} slices would take over 2 GB. Make fewer groups, or use "
            "--by, which keeps their summaries alone."
        )
    return dict(zip(groups, _scored(result, groups, thread_count(threads)), strict=True))


def with_slices(
    result: R,
    by: By,
    threads: int | None,
    plan: Resampling | None = None,
    progress: Progress = None,
) -> R:
    """A copy that shows its slices, with their intervals if there is a `plan`."""
    (groups, warnings), threads, kept = (
        image_groups(image_catalog(result), by),
        thread_count(threads),
        {},
    )
    for (name, images), one in zip(groups.items(), _scored(result, groups, threads), strict=True):
        intervals = None
        if plan and len(images) > 1:
            intervals = plan.intervals(
                *replicator(one), list(one.per_class), one._metric, threads, None
            )
            intervals = intervals._replace(per_class={})
        kept[name] = SliceScores(images, one.summary, intervals)
        if progress is not None:
            progress(len(kept), len(groups))
    if plan and (small := [name for name, images in groups.items() if len(images) < FEW_IMAGES]):
        warnings.append(
            f"The slices {some(small)} have under {FEW_IMAGES} images, so their intervals may be "
            "too narrow."
        )
    warn(warnings)
    return replace(result, _slices=kept, warnings=(*result.warnings, *warnings))


def _scored(result: Result, groups: dict[str, Array], threads: int) -> Iterator[Result]:
    if isinstance(result, DetectionResult):
        shapes = result._gt_digests()[:, 1]
        return (_of_detections(result, at, shapes[at], threads) for at in groups.values())
    replicate, count = replicator(result)
    return (_of_masks(result, replicate, images, count) for images in groups.values())


def _of_detections(
    result: DetectionResult, positions: Array, shapes: Array, threads: int
) -> DetectionResult:
    evidence, images = result._evidence, image_catalog(result).take(positions)
    return build_result(
        repeat_images(evidence.table, _spread(1, positions, result.settings["image_count"])),
        evidence.classes,
        evidence.protocol,
        settings={
            "image_count": len(images),
            "image_ids": images.ids,
            "classes": evidence.classes.ids,
        },
        warnings=[],
        threads=threads,
        images=images,
        shape_digests=shapes,
    )


def _of_masks(result: Result, replicate: Replicate, positions: Array, count: int) -> MaskSlice:
    summary, columns = replicate(_spread(1, positions, count))
    return MaskSlice(
        summary=summary,
        per_class={
            name: {metric: column[place].item() for metric, column in columns.items()}
            for place, name in enumerate(result.per_class)
        },
        settings=dict(result.settings),
        _whole=result,
        _positions=positions,
    )
