"""Which images, classes and detections take part in an evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, as_id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.grouping import grouped, sort_within

Sides = tuple[Annotations, Annotations]
# What `federate` reads of each image.
LVIS_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


def select_images(gt: Annotations, pred: Annotations, wanted: Iterable[Any]) -> Sides:
    """Both sides with only these images, given by id or by file name."""
    catalog, positions = narrow(gt.images, wanted, "image_ids", gt.source)
    return gt.with_images(catalog, positions), pred.with_images(catalog, positions)


def select_image_set(gt: Annotations, pred: Annotations, names: Sequence[str]) -> Sides:
    """Both sides with only the images of a list: stems, file names, paths or ids."""
    from cveval.annotations.names import find_images

    found = find_images(gt.images, names, strict=True)
    if (found < 0).all():
        found = gt.images.find(list(names))
    if (found < 0).any():
        raise InputError(
            f"{gt.source} has no ground truth for {(found < 0).sum()} names of the image set: "
            f"{some(np.array(names)[found < 0])}. Check that the list belongs "
            "to it. If those images have no objects, add them with images (--images)."
        )
    return select_images(gt, pred, [gt.images.ids[at] for at in found])


def select_classes(gt: Annotations, pred: Annotations, wanted: Iterable[Any]) -> Sides:
    """Both sides with only these classes, given by id or by name."""
    catalog, positions = narrow(gt.classes, wanted, "classes", gt.source)
    return gt.with_classes(catalog, positions), pred.with_classes(catalog, positions)


def narrow(catalog: Catalog, wanted: Any, option: str, source: str) -> tuple[Catalog, Array]:
    """The entries with these ids or names, and the new position of every entry, or -1."""
    given = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    ids = [brief(value) if (known := as_id(value)) is None else known for value in given]
    found = catalog.find(ids)
    names = {ids[at] for at in np.flatnonzero(found < 0)}
    by_name = [at for at, name in enumerate(catalog.names or ()) if name in names]
    if unknown := names.difference(catalog.names or ()):
        raise InputError(
            f"{option}: {source} has no {some(sorted(unknown, key=str))}. Use its ids or names, "
            f"such as {some(catalog.ids, 3)}."
        )
    if not given:
        raise InputError(f"{option} is empty, which leaves nothing to score. Leave it out for all.")
    kept = np.union1d(found[found >= 0], by_name).astype(np.intp)
    positions = np.full(len(catalog), -1, np.int32)
    positions[kept] = np.arange(len(kept))
    return catalog.take(kept), positions


def federate(gt: Annotations, pred: Annotations, cap: int) -> Sides:
    """Apply LVIS's rules on which objects count.

    An image keeps its best `cap` detections, whatever their class. Objects of no area are dropped.
    A detection counts only if its class is annotated in the image or known to be absent, and
    cannot be a false positive where that class is not annotated exhaustively.
    """
    assert pred.score is not None
    rows, offsets = grouped(pred.image, len(pred.images), pred.image)
    sort_within(rows, offsets, score=pred.score)
    rank = np.arange(len(rows)) - offsets[:-1].repeat(np.diff(offsets))
    dropped = pred.area <= 0
    dropped[rows[rank >= cap]] = True

    gt = gt.without(gt.area <= 0)
    pairs = _pair_keys(gt, pred.image, pred.label)
    annotated = _pair_keys(gt, gt.image, gt.label)[(gt.label >= 0) & (gt.image >= 0)]
    checked = np.isin(pairs, np.concatenate([annotated, _listed_pairs(gt, "neg_category_ids")]))
    excused = np.isin(pairs, _listed_pairs(gt, "not_exhaustive_category_ids"))
    return gt, replace(pred.without(dropped | ~checked), flagged=excused)


def _pair_keys(gt: Annotations, image: Array, label: Array) -> Array:
    return image.astype(np.int64) * (len(gt.classes) + 1) + label + 1


def _listed_pairs(gt: Annotations, key: str) -> Array:
    entries = gt.images.entries or [{}] * len(gt.images)
    lists = [entry.get(key) for entry in entries]
    for image_id, listed in zip(gt.images.ids, lists, strict=True):
        if not isinstance(listed, list):
            raise InputError(
                f'{gt.source}, image {brief(image_id)}: the LVIS protocol needs a list "{key}". '
                "For ground truth that is not federated, use protocol coco."
            )
    ids: list[Any] = [as_id(value) for listed in lists for value in listed or ()]
    image = np.arange(len(lists)).repeat([len(listed or ()) for listed in lists])
    return _pair_keys(gt, image, gt.classes.find(ids))
