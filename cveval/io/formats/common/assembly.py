"""From what a reader found to `Annotations`: in pixels, and on catalogs."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.columns import Annotations, Catalog, Id, id_order, renumber
from cveval.annotations.names import find_images, without_extension
from cveval.annotations.selection import select_image_set
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.io.formats.common.box_guessing import to_corners
from cveval.io.formats.common.classes import (
    check_spelling,
    class_ids,
    name_predictions,
    truth_classes,
)
from cveval.io.formats.common.context import Side, image_catalog
from cveval.io.formats.common.raw import Objects


def assemble(objects: Objects, side: Side) -> Annotations:
    """Ground truth gets sorted catalogs. Predictions keep their own, to be joined later."""
    count, sizes = len(objects.image), objects.sizes
    if side.is_truth or objects.normalised:
        sizes = side.sizes_of(objects.images, sizes)
    scale = _scale(objects, side, sizes) if objects.normalised else None
    written = objects.boxes if scale is None else objects.boxes * np.tile(scale, 2)
    corners = np.ascontiguousarray(to_corners(written, objects.box_format))
    boxes = corners.copy()
    for axis in (0, 1):
        size = corners[:, axis + 2] - corners[:, axis]
        boxes[:, axis + 2] = size if objects.box_format == "xyxy" else written[:, axis + 2]

    def flags(column: Array | None) -> Array:
        return column if column is not None and side.is_truth else np.zeros(count, bool)

    ids, codes = class_ids(objects.classes)
    named = any(isinstance(value, str) for value in ids)
    columns: dict[str, Any] = {
        "area": boxes[:, 2] * boxes[:, 3],
        "flagged": flags(objects.difficult),
    }
    annotations = Annotations(
        source=side.source,
        format=objects.format,
        protocol="voc12" if objects.format == "voc" else "coco",
        images=image_catalog(objects.images),
        classes=Catalog(ids, list(map(str, ids)) if named else None),
        image=np.ascontiguousarray(objects.image),
        label=renumber(objects.label, codes),
        boxes=boxes,
        corners=corners,
        crowd=flags(objects.crowd),
        score=None if side.is_truth else _scores(objects, side),
        warnings=objects.warnings,
        **columns | _geometry(objects, side, scale, columns["flagged"]),
    )
    if side.gt is not None:
        return name_predictions(side.gt, annotations, side.names, objects.has_category_ids)
    assert sizes is not None
    annotations = annotations.with_images(*_truth_images(objects, side, sizes))
    if side.split is not None:
        annotations, _ = select_image_set(annotations, annotations, side.split)
    annotations = annotations.with_classes(*truth_classes(ids, side.names, side.source))
    return replace(annotations, warnings=objects.warnings + check_spelling(annotations))


def _scores(objects: Objects, side: Side) -> Array:
    if objects.score is None:
        raise InputError(
            f"{side.source}: not every object has a score. Give the ground truth first, then the "
            "predictions, each with a score."
        )
    return np.ascontiguousarray(objects.score)


def _scale(objects: Objects, side: Side, sizes: Array | None) -> Array:
    """The width and height of each row's image."""
    assert sizes is not None
    unknown = (sizes[:, 0] == 0) & (np.bincount(objects.image, minlength=len(sizes)) > 0)
    # An image outside the truth or the image set is refused or left out later, whatever its size.
    if side.gt is not None and unknown.any():
        unknown &= image_positions(side.gt.images, image_catalog(objects.images))[0] >= 0
    if side.image_set is not None and unknown.any():
        listed = Catalog(list(side.image_set))
        unknown &= find_images(listed, objects.images) >= 0
    if unknown.any():
        names = some(objects.images[at] for at in np.flatnonzero(unknown))
        where = f"{side.images} lacks them. Give" if side.images else "Give"
        raise InputError(
            f"{side.source}: its coordinates are fractions of the image, and the sizes of {names} "
            f"are unknown. {where} the folder of the images with images (--images)."
        )
    return sizes[objects.image]


def _geometry(objects: Objects, side: Side, scale: Array | None, flagged: Array) -> dict[str, Any]:
    """The masks or keypoints, with the columns that they change."""
    count, keypoints = len(objects.image), objects.keypoints
    if keypoints is not None and scale is not None:
        keypoints = keypoints * np.c_[scale, np.ones(count)][:, None]
    if side.iou_type == "bbox":
        return {"keypoints": keypoints}
    if side.iou_type == "keypoints":
        if keypoints is None and side.gt is not None and not count:
            return {"keypoints": None if side.gt.keypoints is None else side.gt.keypoints[:0]}
        if keypoints is None:
            raise InputError(
                f"{side.source}: it has no keypoints, which only COCO JSON and YOLO pose labels "
                "hold. Use one of those, or score its boxes with iou_type bbox."
            )
        unlabelled = side.is_truth & ~(keypoints[:, :, 2] > 0).any(axis=1)
        return {"keypoints": keypoints, "flagged": flagged | unlabelled}
    outlines = objects.outlines or [[]] * count
    if bare := [objects.images[objects.image[row]] for row in range(count) if not outlines[row]]:
        raise InputError(
            f"{side.source}: {len(bare)} of {count} objects have no polygon, in the images "
            f"{some(dict.fromkeys(bare))}. Draw them as polygons, export masks as COCO JSON, or "
            "score the boxes with iou_type bbox."
        )
    from cveval.annotations.masks import polygon_masks

    if scale is not None:
        outlines = [
            [(np.reshape(part, (-1, 2)) * size).ravel().tolist() for part in outline]
            for outline, size in zip(outlines, scale, strict=True)
        ]
    return {"masks": polygon_masks(outlines), "area": np.full(count, np.nan)}


def _truth_images(objects: Objects, side: Side, sizes: Array) -> tuple[Catalog, Array]:
    """The sorted catalog, with the photographs that have no objects, and each image's position."""
    ids: list[Id] = list(objects.images)
    names = list(objects.file_names or image_catalog(ids).names or [None] * len(ids))
    if len(set(ids)) < len(ids):
        repeated = [value for value, uses in Counter(ids).items() if uses > 1]
        raise InputError(
            f"{side.source}: several images are named {some(repeated)}, extensions apart. "
            "Give each image a name of its own."
        )
    if side.images is not None and not objects.lists_every_image:
        known = side.photographs
        labelled = image_positions(known, image_catalog(ids))[0]
        others = known.take(np.setdiff1d(np.arange(len(known)), labelled))
        # Where annotations stand in for the photographs, their ids are not this side's.
        pairs = zip(others.ids, others.names or [None] * len(others), strict=True)
        stems = [without_extension(name) if name and type(at) is int else at for at, name in pairs]
        taken = set(ids)
        added = [stem for stem in dict.fromkeys(stems) if stem not in taken]
        ids, names = ids + added, names + list(map(str, added))
        sizes = np.vstack([sizes, side.sizes_of(added)])
    order = np.array(sorted(range(len(ids)), key=lambda at: id_order(ids[at])), np.intp)
    return Catalog(ids, names, sizes).take(order), np.argsort(order)[: len(objects.images)]
