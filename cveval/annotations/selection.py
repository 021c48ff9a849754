"""Which images and classes take part in an evaluation."""

from collections.abc import Sequence

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, as_id
from cveval.annotations.names import composed, find_images
from cveval.arrays.grouping import grouped, sort_within
from cveval.base.aliases import Array
from cveval.base.options import listed
from cveval.errors import InputError, brief, some

Sides = tuple[Annotations, Annotations]


def select_images(gt: Annotations, pred: Annotations, wanted: object) -> Sides:
    """Both sides with only these images, given by id or by file name."""
    catalog, positions = narrow(gt.images, wanted, "image_ids", gt.source)
    return gt.with_images(catalog, positions), pred.with_images(catalog, positions)


def select_image_set(gt: Annotations, pred: Annotations, names: Sequence[str]) -> Sides:
    """Both sides with only the images of a list: stems, file names, paths or ids."""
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


def select_classes(gt: Annotations, pred: Annotations, wanted: object) -> Sides:
    """Both sides with only these classes, given by id or by name."""
    catalog, positions = narrow(gt.classes, wanted, "classes", gt.source)
    return gt.with_classes(catalog, positions), pred.with_classes(catalog, positions)


def narrow(catalog: Catalog, wanted: object, option: str, source: str) -> tuple[Catalog, Array]:
    """The entries with these ids or names, and the new position of every entry, or -1."""
    given = listed(wanted)
    ids = [brief(value) if (known := as_id(value)) is None else known for value in given]
    found = catalog.find(ids)
    names = {ids[at] for at in np.flatnonzero(found < 0)}
    names = {composed(name) if isinstance(name, str) else name for name in names}
    known_names = [name and composed(name) for name in catalog.names or ()] if names else []
    by_name = [at for at, name in enumerate(known_names) if name in names]
    if unknown := names.difference(known_names):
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


def best_of_each_image(pred: Annotations, cap: int) -> Annotations:
    """The predictions with only the best `cap` of each image scored, whatever their class."""
    assert pred.score is not None
    rows, offsets = grouped(pred.image, len(pred.images), pred.image)
    sort_within(rows, offsets, score=pred.score)
    dropped = np.zeros(len(pred), bool)
    dropped[rows] = np.arange(len(rows)) - offsets[:-1].repeat(np.diff(offsets)) >= cap
    return pred.without(dropped)


def is_annotated(gt: Annotations, pred: Annotations) -> Array:
    """For each prediction, whether its image has an object of its class."""
    known = _pair_keys(gt, gt.image, gt.label)[(gt.label >= 0) & (gt.image >= 0)]
    return np.isin(_pair_keys(gt, pred.image, pred.label), known)


def is_listed(gt: Annotations, pred: Annotations, key: str, through: str | None = None) -> Array:
    """For each prediction, whether its image's entry lists its class under this key.

    With `through`, the image must list one of the classes that the class's entry has under that.
    """
    known = _pair_keys(gt, *_listed(gt.images, key, gt.classes))
    if through is None:
        return np.isin(_pair_keys(gt, pred.image, pred.label), known)
    owner, relative = _listed(gt.classes, through, gt.classes)
    starts, stops = (owner.searchsorted(pred.label, side) for side in ("left", "right"))
    found, rows = np.zeros(len(pred), bool), np.arange(len(pred))
    while len(rows := rows[starts[rows] < stops[rows]]):
        found[rows] |= np.isin(_pair_keys(gt, pred.image[rows], relative[starts[rows]]), known)
        starts[rows] += 1
    return found


def _listed(catalog: Catalog, key: str, classes: Catalog) -> tuple[Array, Array]:
    """For each class that an entry lists: the position of the entry, and that of the class."""
    lists = [entry.get(key) or () for entry in catalog.entries or ()]
    ids: list = [as_id(value) for listed in lists for value in listed]
    return np.arange(len(lists)).repeat([len(listed) for listed in lists]), classes.find(ids)


def _pair_keys(gt: Annotations, image: Array, label: Array) -> Array:
    return image.astype(np.int64) * (len(gt.classes) + 1) + label + 1
