"""Scores panoptic segmentation: pairs the images, counts them, and checks PNG against JSON."""

from collections.abc import Callable, Sequence

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_classes
from cveval.base.aliases import Array, PathLike
from cveval.base.missing import check_missing, missing_warning
from cveval.base.options import Missing
from cveval.base.threads import thread_count
from cveval.errors import InputError, some, warn
from cveval.formats.coco.panoptic import ID_LIMIT, Category, Panoptic, PanopticSource, read_panoptic
from cveval.labels.counting import MaskPair
from cveval.labels.settings import MaskSettings
from cveval.panoptic.quality import (
    Overlaps,
    PanopticResult,
    Segments,
    count_matches,
    panoptic_result,
)
from cveval.panoptic.task import PanopticTask
from cveval.running.runner import Runner


def evaluate_panoptic(
    gt: PanopticSource,
    pred: PanopticSource,
    *,
    gt_folder: PathLike | None = None,
    pred_folder: PathLike | None = None,
    missing: Missing = "error",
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
        For a ground truth with no prediction: "error", "skip" or "empty".
    resize
        Scale a prediction of another size to its ground truth, by nearest neighbour.
    threads
        By default, the cores that the process may use. The result does not depend on it.
    progress
        Called with the images done and their total after each one, on any of the threads.

    Returns
    -------
    PanopticResult
        `summary` has `PQ`, `SQ` and `RQ`, and each with `_things` and `_stuff`.

    Raises
    ------
    InputError
        If a file cannot be read, a category is unknown, or the segments of a PNG and of its JSON
        are not the same.

    References
    ----------
    Kirillov et al., "Panoptic Segmentation" (CVPR 2019), and its evaluator, panopticapi.

    Examples
    --------
    >>> result = evaluate_panoptic("datasets/panoptic/gt.json", "datasets/panoptic/pred.json")
    >>> result.per_class["sky"]["RQ"]
    1.0
    """
    threads = thread_count(threads)
    check_missing(missing)
    gt_side, categories = read_panoptic(gt, gt_folder, "gt")
    pred_side, own_categories = read_panoptic(pred, pred_folder, "pred")
    pairs, warnings = _pairs(gt_side, pred_side, missing)
    names = [pair.name for pair in pairs]
    gt_side, pred_side = _of_images(gt_side, names), _of_images(pred_side, names)
    pred_side = _joined_by_name(pred_side, own_categories, categories, warnings)
    gt_labels, pred_labels = _labels(gt_side, categories), _labels(pred_side, categories)

    counted: list[Array] = []
    settings = MaskSettings(ignore_index=None, resize=bool(resize), instances=True, panoptic=True)
    Runner(threads, None, progress).measure(
        PanopticTask(settings), pairs, lambda _, cells: counted.append(cells)
    )
    image = np.repeat(np.arange(len(pairs)), [len(cells) for cells in counted])
    gt_id, pred_id, pixels = np.concatenate(counted).T
    gt_segment, gt_area = _find_segments(gt_side, image, gt_id, pixels)
    pred_segment, pred_area = _find_segments(pred_side, image, pred_id, pixels)
    order = np.lexsort((pred_id, image * ID_LIMIT + gt_id))
    stated_area = np.where(np.isnan(gt_side.area), gt_area, gt_side.area)
    class_counts, image_counts = count_matches(
        Segments(gt_side.image, gt_labels, stated_area, gt_side.is_crowd),
        Segments(pred_side.image, pred_labels, pred_area, pred_side.is_crowd),
        Overlaps(gt_segment[order], pred_segment[order], pixels[order]),
        len(categories),
        len(pairs),
    )

    if (odd := np.flatnonzero((stated_area != gt_area) & ~gt_side.is_crowd)).size:
        warnings.append(
            f"{gt_side.where(odd[0])}: its area is {stated_area[odd[0]]:g}, but it has "
            f"{gt_area[odd[0]]:g} pixels. Of all segments, {len(odd):,} differ so. The stated "
            "areas are used, as in panopticapi; remove them to use the pixels."
        )
    if unsorted := [category.name for category in categories if category.is_thing is None]:
        warnings.append(
            f'{gt_side.name}: "isthing" is not 0 or 1 for {some(unsorted)}, so they count as '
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
    gt_paths = dict(zip(gt.image_ids, gt.paths, strict=True))
    pairs = [MaskPair(name, path, paths.get(name)) for name, path in gt_paths.items()]
    if not pairs:
        raise InputError(f"{gt.name}: it has no annotations. Check that it is the right file.")
    if absent := [pair.name for pair in pairs if pair.pred is None]:
        if len(absent) == len(pairs) and (paths or missing != "empty"):
            raise InputError(
                f"{pred.name} has none of the {len(pairs)} images: {some(absent)}. Give each "
                "annotation the image_id of its ground truth."
            )
        warnings.append(missing_warning(pred.name, absent, len(pairs), missing))
        if missing == "skip":
            pairs = [pair for pair in pairs if pair.pred is not None]
    if extra := [name for name in paths if name not in gt_paths]:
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


def _joined_by_name(
    pred: Panoptic, own: Sequence[Category], categories: Sequence[Category], warnings: list[str]
) -> Panoptic:
    """Give the ground truth's ids to a prediction whose own categories number them otherwise."""
    catalog = Catalog([c.id for c in categories], [c.name for c in categories])
    used = set(pred.category_id.tolist())
    places = find_classes(catalog, [c.name for c in own]).tolist()
    ids = {c.id: categories[at].id for c, at in zip(own, places, strict=True) if at >= 0}
    moved = [c for c in own if ids.get(c.id, c.id) != c.id and c.id in used]
    if not moved:
        return pred
    names = {c.id: c.name for c in own}
    if unknown := [names.get(n, n) for n in sorted(used - ids.keys())]:
        raise InputError(
            f"{pred.name} numbers its categories its own way, so they are joined by name, but the "
            f"ground truth has none called {some(unknown)}. Give both files the same names."
        )
    warnings.append(
        f"{pred.name} gives {some(c.name for c in moved)} other ids than the ground truth does, so "
        "categories are joined by name. panopticapi joins them by id."
    )
    renumbered = [ids.get(number, number) for number in pred.category_id.tolist()]
    return pred._replace(category_id=np.array(renumbered, np.int64))


def _labels(side: Panoptic, categories: Sequence[Category]) -> Array:
    ids = np.array([category.id for category in categories])
    labels = _places(ids, side.category_id)
    for bad in np.flatnonzero(labels < 0)[:1]:
        raise InputError(
            f"{side.where(bad)}: its category_id is {side.category_id[bad]}, but the ground "
            f"truth's categories are {some(ids)}. Use those ids, not a model's class numbers."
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
