"""The ground truth and the results of a drop-in as columns, from a stored file or from dicts."""

import contextlib
import struct
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import repeat, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.annotations.slicing import take_rows
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.compat.shared.stored import Stored, untouched
from cveval.detection.prepare import complete
from cveval.detection.protocols import NO_CAP, Protocol
from cveval.detection.protocols.lvis import FEDERATED
from cveval.errors import InputError, warn
from cveval.formats.coco.shapes import masks_of

Dicts = list[dict[str, Any]]
# Where a pose has no area of its own, this part of its box stands for it.
BOX_SHARE = 0.53
# Below this share of the images, copying their rows costs less than a pass over all.
_FEW = 1 / 8


def catalogs(
    gt: Any, image_ids: Iterable[Any], class_ids: Iterable[Any]
) -> tuple[Catalog, Catalog]:
    """The images that are scored, with their sizes and entries; and the classes."""
    ids = python_ids(image_ids)
    entries = [gt.imgs.get(image, {}) for image in ids]
    sizes = [(entry.get("width") or 0, entry.get("height") or 0) for entry in entries]
    images = Catalog(ids, None, np.array(sizes, np.float64).reshape(-1, 2), entries)
    return images, Catalog(python_ids(class_ids))


def side_columns(
    coco: Any,
    is_gt: bool,
    protocol: Protocol,
    images: Catalog,
    classes: Catalog,
    mend: Callable[[Dicts], Dicts] = list,
) -> Annotations:
    """Boxes or masks, from a file's columns as long as nobody has seen its dicts.

    Of ground truth, "iscrowd" is `crowd` and "ignore" is `flagged`. `mend` may fill in what the
    dicts lack.
    """
    if (stored := untouched(coco)) is not None and stored.is_results != is_gt:
        try:
            side = stored.side(protocol.iou_type, as_filed=True)
            side = on_catalogs(stored, side, images, classes)
            return complete(side, protocol, thread_count(None))
        except InputError:
            pass  # The dicts have the outline of each box, or else they word the error.
    return dict_columns(mend(dicts_of(coco, images)), is_gt, protocol, images, classes)


def dicts_of(coco: Any, images: Catalog) -> Dicts:
    return [row for image in images.ids for row in coco.imgToAnns.get(image, ())]


def dict_columns(
    rows: Dicts, is_gt: bool, protocol: Protocol, images: Catalog, classes: Catalog
) -> Annotations:
    """Make the columns of one side from its dicts, in any geometry, and change none of them."""
    source, column = "The ground truth" if is_gt else "The results", protocol.geometry.column
    rows = [row for row in rows if row["category_id"] in classes.positions]

    def numbers(key: str, *shape: int) -> Array:
        try:
            values = packed(list(map(itemgetter(key), rows)), *shape)
            return np.array(values, np.float64).reshape(len(rows), *shape)
        except (KeyError, ValueError, TypeError):
            wanted = f"{np.prod(shape)} numbers" if shape else "a number"
            remedy = "Give three for each sigma." if key == "keypoints" else "Add or correct it."
            raise InputError(f'{source}: every "{key}" must be {wanted}. {remedy}') from None

    def flags(key: str) -> Array:
        return np.array([row.get(key) for row in rows] if is_gt else np.zeros(len(rows)), bool)

    has_boxes = column == "boxes" or (column == "keypoints" and is_gt)
    boxes = numbers("bbox", 4) if has_boxes else np.zeros((len(rows), 4))
    score, shapes = None if is_gt else numbers("score"), dict[str, Any]()
    if not np.isfinite(boxes).all():
        warn([f"{source}: a box holds NaN or infinity. It is scored as overlapping nothing."])
        boxes[~np.isfinite(boxes).all(axis=1)] = 0
    if score is not None and np.isnan(score).any():
        warn([f"{source}: a score is NaN. It is ranked last."])
        score[np.isnan(score)] = -np.inf
    if column == "masks":
        segmentations = [row.get("segmentation") for row in rows]
        shapes["masks"] = masks_of(segmentations, lambda row: f"{source}, id {rows[row].get('id')}")
    if column == "keypoints":
        shapes["keypoints"] = numbers("keypoints", len(protocol.sigmas), 3)
    ids = np.array([row.get("id") for row in rows])
    side = Annotations(
        source=source,
        images=images,
        classes=classes,
        image=positions_in(images, [row["image_id"] for row in rows]),
        label=positions_in(classes, [row["category_id"] for row in rows]),
        boxes=boxes,
        area=numbers("area"),
        crowd=flags("iscrowd"),
        flagged=flags("ignore"),
        score=score,
        ids=ids if ids.dtype.kind in "iu" else np.arange(1, len(rows) + 1),
        **shapes,
    )
    return complete(side, protocol, thread_count(None))


def federated(gt: Annotations, pred: Annotations) -> Annotations:
    """The predictions under LVIS's lists of checked classes, with none of its other rules."""
    sized: Sides = replace(gt, area=np.ones(len(gt))), replace(pred, area=np.ones(len(pred)))
    checked = FEDERATED.apply(*sized, Protocol(max_dets=(NO_CAP,)))[1]
    return replace(pred, label=checked.label, flagged=checked.flagged)


def on_catalogs(
    stored: Stored, side: Annotations, images: Catalog, classes: Catalog
) -> Annotations:
    """A side of a file on an evaluation's catalogs. A batch pays for its own images alone."""
    if len(images) < _FEW * len(side.images):
        found = positions_in(side.images, images.ids)
        listed, index = np.flatnonzero(found >= 0).astype(np.int32), stored.by_image(side)
        part = take_rows(side, index.rows(found[listed]))
        side = replace(part, images=images, image=listed.repeat(index.counts[found[listed]]))
    else:
        side = side.with_images(images, positions_in(images, side.images.ids))
    return side.with_classes(classes, positions_in(classes, side.classes.ids))


def packed(values: list[Any], *shape: int) -> Any:
    """Boxes as an array, in half of NumPy's time. Anything else is left as it is."""
    if shape == (4,):
        with contextlib.suppress(struct.error, TypeError):
            return np.frombuffer(b"".join(starmap(struct.Struct("4d").pack, values))).reshape(-1, 4)
    return values


def positions_in(catalog: Catalog, ids: list[Any]) -> Array:
    """Unlike `Catalog.find`, this keeps "7" apart from 7, as a dict does."""
    return np.fromiter(map(catalog.positions.get, ids, repeat(-1)), np.int32, len(ids))


def python_ids(ids: Any) -> list[Any]:
    """With NumPy's scalars as Python's own, which compare faster."""
    # `item` takes ten times as long as `int`.
    return [
        int(one) if type(one) is np.int64 else one.item() if isinstance(one, np.generic) else one
        for one in ids
    ]
