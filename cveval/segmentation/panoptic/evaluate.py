"""Scores panoptic segmentation: pairs the images, counts them, and checks PNG against JSON."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.base.threads import thread_count
from cveval.errors import InputError, check_choice, some, warn
from cveval.io.coco.panoptic import ID_LIMIT, Category, Panoptic, read_panoptic
from cveval.io.images.pairing import MISSING
from cveval.segmentation.labels.counting import MaskPair, count_pair
from cveval.segmentation.labels.workers import stream_pairs
from cveval.segmentation.panoptic.quality import (
    Overlaps,
    PanopticResult,
    Segments,
    count_matches,
    panoptic_result,
)
from cveval.segmentation.settings import MaskSettings


def evaluate_panoptic(
    gt: Any,
    pred: Any,
    *,
    gt_folder: PathLike | None = None,
    pred_folder: PathLike | None = None,
    missing: str = "error",
    resize: bool = False,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> PanopticResult:
    """Score panoptic segmentation in the COCO panoptic format, as panopticapi does.

    A class with no counted segment on either side is NaN, and is left out of the means.

    Parameters
    ----------
    gt, pred
        JSON files, or their parsed content. The prediction may be just its list of annotations.
    gt_folder, pred_folder
        The folders of the PNG files. By default, each JSON path without its suffix.
    missing
        For a truth with no prediction: "error", "skip" or "empty".
    resize
        Scale a prediction of another size to its truth, by nearest neighbour.
    threads
        By default, the cores that the process may use. The result does not depend on it.
    progress
        Called with the images done and their total after each one, on any of the threads.

    Returns
    -------
    PanopticResult
        `summary` has `PQ`, `SQ` and `RQ`, and each with `_things` and `_stuff`.

    Examples
    --------
    >>> result = evaluate_panoptic("datasets/panoptic/gt.json", "datasets/panoptic/pred.json")
    >>> result.per_class["sky"]["RQ"]
    1.0
    """
    threads = thread_count(threads)
    check_choice("missing", missing, MISSING)
    truths, categories = read_panoptic(gt, gt_folder, "gt")
    guesses, _ = read_panoptic(pred, pred_folder, "pred")
    pairs, warnings = _pairs(truths, guesses, missing)
    names = [pair.name for pair in pairs]
    truths, guesses = _of_images(truths, names), _of_images(guesses, names)
    gt_labels, pred_labels = _labels(truths, categories), _labels(guesses, categories)

    counted: list[Array] = []
    settings = MaskSettings(ignore_index=None, resize=bool(resize), instances=True, panoptic=True)
    work = partial(count_pair, settings=settings)
    stream_pairs(work, pairs, threads, lambda _, cells: counted.append(cells), progress)
    image = np.repeat(np.arange(len(pairs)), [len(cells) for cells in counted])
    gt_id, pred_id, pixels = np.concatenate(counted).T
    truth, gt_area = _find_segments(truths, image, gt_id, pixels)
    guess, pred_area = _find_segments(guesses, image, pred_id, pixels)
    order = np.lexsort((pred_id, image * ID_LIMIT + gt_id))
    stated_area = np.where(np.isnan(truths.area), gt_area, truths.area)
    class_counts, image_counts = count_matches(
        Segments(truths.image, gt_labels, stated_area, truths.is_crowd),
        Segments(guesses.image, pred_labels, pred_area, guesses.is_crowd),
        Overlaps(truth[order], guess[order], pixels[order]),
        len(categories),
        len(pairs),
    )

    if (odd := np.flatnonzero((stated_area != gt_area) & ~truths.is_crowd)).size:
        warnings.append(
            f"{truths.where(odd[0])}: its area is {stated_area[odd[0]]:g}, but it has "
            f"{gt_area[odd[0]]:g} pixels. Of all segments, {len(odd):,} differ so. The stated "
            "areas are used, as in panopticapi; remove them to use the pixels."
        )
    if unsorted := [category.name for category in categories if category.is_thing is None]:
        warnings.append(
            f'{truths.name}: "isthing" is not 0 or 1 for {some(unsorted)}, so they count as '
            "neither things nor stuff."
        )
    warn(warnings)
    return panoptic_result(
        categories,
        class_counts,
        settings={"missing": missing, "resize": settings.resize},
        warnings=tuple(warnings),
        image_names=tuple(names),
        image_counts=image_counts,
    )


def _pairs(gt: Panoptic, pred: Panoptic, missing: str) -> tuple[list[MaskPair], list[str]]:
    """The images to score, in the order of the ground truth, and the warnings about them."""
    paths, warnings = dict(zip(pred.image_ids, pred.paths, strict=True)), []
    truths = dict(zip(gt.image_ids, gt.paths, strict=True))
    pairs = [MaskPair(name, path, paths.get(name)) for name, path in truths.items()]
    if not pairs:
        raise InputError(f"{gt.name}: it has no annotations. Check that it is the right file.")
    if absent := [pair.name for pair in pairs if pair.pred is None]:
        found = f"{pred.name} lacks {len(absent)} of the {len(pairs)} images: {some(absent)}."
        if len(absent) == len(pairs) and (paths or missing != "empty"):
            raise InputError(f"{found} Give each annotation the image_id of its ground truth.")
        if missing == "error":
            raise InputError(f"{found} Add them, or pass missing (--missing) as skip or empty.")
        if missing == "skip":
            pairs = [pair for pair in pairs if pair.pred is not None]
        outcome = "left out" if missing == "skip" else "scored as empty"
        warnings.append(f"{found} They are {outcome}.")
    if extra := [name for name in paths if name not in truths]:
        warnings.append(f"{pred.name} has images with no ground truth, left out: {some(extra)}.")
    return pairs, warnings


def _of_images(side: Panoptic, names: list[str]) -> Panoptic:
    """The segments of these images alone, which are numbered in this order."""
    places = {name: place for place, name in enumerate(names)}
    image = np.array([places.get(name, -1) for name in side.image_ids], np.int64)[side.image]
    paths = dict(zip(side.image_ids, side.paths, strict=True))
    columns = (image, side.id, side.category_id, side.is_crowd, side.area)
    return Panoptic(
        side.name, names, [paths.get(name, "") for name in names], *(c[image >= 0] for c in columns)
    )


def _places(keys: Array, wanted: Array) -> Array:
    """Where each of `wanted` first is in `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    places = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[places] == wanted, places, -1)


def _labels(side: Panoptic, categories: Sequence[Category]) -> Array:
    ids = np.array([category.id for category in categories])
    labels = _places(ids, side.category_id)
    for bad in np.flatnonzero(labels < 0)[:1]:
        raise InputError(
            f"{side.where(bad)}: its category_id is {side.category_id[bad]}, but the true "
            f"categories are {some(ids)}. Use those ids, not a model's class numbers."
        )
    return labels


def _find_segments(side: Panoptic, image: Array, ids: Array, pixels: Array) -> tuple[Array, Array]:
    """The segment of each cell, or -1 for void; and the pixels of each segment."""
    keys = side.image * ID_LIMIT + side.id
    for bad in np.flatnonzero(_places(keys, keys) != np.arange(len(keys)))[:1]:
        raise InputError(f"{side.where(bad)}: it is listed twice. Give each segment its own id.")
    segments = _places(keys, image * ID_LIMIT + np.where((ids > 0) & (ids < ID_LIMIT), ids, 0))
    for bad in np.flatnonzero((segments < 0) & (ids != 0))[:1]:
        raise InputError(
            f"{side.paths[image[bad]]}: segment {ids[bad]} is in this PNG, but not in {side.name} "
            f'under image {side.image_ids[image[bad]]}. Add it to "segments_info", or paint it 0 '
            "for void. An id is R + 256 G + 65536 B."
        )
    area = np.bincount(segments + 1, pixels, len(keys) + 1)[1:]
    for bad in np.flatnonzero(area == 0)[:1]:
        raise InputError(
            f"{side.where(bad)}: it is in the JSON, but has no pixel in "
            f'{side.paths[side.image[bad]]}. Remove it from "segments_info".'
        )
    return segments, area
