"""From what a reader found to `Annotations`: in pixels, and on catalogs."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.boxes import to_xywh, to_xyxy
from cveval.annotations.columns import Annotations, Catalog, Id, id_order, renumber
from cveval.annotations.names import find_images, without_extension
from cveval.annotations.selection import select_image_set
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.io.formats.common.classes import (
    check_spelling,
    class_ids,
    gt_classes,
    name_predictions,
)
from cveval.io.formats.common.context import ReadContext, image_catalog
from cveval.io.formats.common.raw import RawAnnotations


def assemble(raw: RawAnnotations, context: ReadContext) -> Annotations:
    """Ground truth gets sorted catalogs. Predictions keep their own, to be joined later."""
    count, sizes = len(raw.image), raw.sizes
    if context.is_gt or raw.normalised:
        sizes = context.sizes_of(raw.images, sizes)
    scale = _scale(raw, context, sizes) if raw.normalised else None
    written = raw.boxes if scale is None else raw.boxes * np.tile(scale, 2)
    boxes, corners = to_xywh(written, raw.box_format), to_xyxy(written, raw.box_format)

    def flags(column: Array | None) -> Array:
        return column if column is not None and context.is_gt else np.zeros(count, bool)

    ids, codes = class_ids(raw.classes)
    named = any(isinstance(value, str) for value in ids)
    columns: dict[str, Any] = {
        "area": boxes[:, 2] * boxes[:, 3],
        "flagged": flags(raw.difficult),
    }
    annotations = Annotations(
        source=context.source,
        format=raw.format,
        images=image_catalog(raw.images),
        classes=Catalog(ids, list(map(str, ids)) if named else None),
        image=np.ascontiguousarray(raw.image),
        label=renumber(raw.label, codes),
        boxes=boxes,
        corners=corners,
        crowd=flags(raw.crowd),
        score=None if context.is_gt else _scores(raw, context),
        warnings=raw.warnings,
        **columns | _geometry(raw, context, scale, columns["flagged"]),
    )
    if context.gt is not None:
        return name_predictions(context.gt, annotations, context.names, raw.has_category_ids)
    assert sizes is not None
    annotations = annotations.with_images(*_gt_images(raw, context, sizes))
    if context.listed is not None:
        annotations, _ = select_image_set(annotations, annotations, context.listed)
    annotations = annotations.with_classes(*gt_classes(ids, context.names, context.source))
    return replace(annotations, warnings=raw.warnings + check_spelling(annotations))


def _scores(raw: RawAnnotations, context: ReadContext) -> Array:
    if raw.score is None:
        raise InputError(
            f"{context.source}: not every object has a score. Give the ground truth first, then "
            "the predictions, each with a score."
        )
    return np.ascontiguousarray(raw.score)


def _scale(raw: RawAnnotations, context: ReadContext, sizes: Array | None) -> Array:
    """The width and height of each row's image."""
    assert sizes is not None
    unknown = (sizes[:, 0] == 0) & (np.bincount(raw.image, minlength=len(sizes)) > 0)
    # An image outside the ground truth or the image set is refused or left out later.
    if context.gt is not None and unknown.any():
        unknown &= image_positions(context.gt.images, image_catalog(raw.images))[0] >= 0
    if context.image_set is not None and unknown.any():
        listed = Catalog(list(context.image_set))
        unknown &= find_images(listed, raw.images) >= 0
    if unknown.any():
        names = some(raw.images[at] for at in np.flatnonzero(unknown))
        where = f"{context.images} lacks them. Give" if context.images else "Give"
        raise InputError(
            f"{context.source}: its coordinates are fractions of the image, and the sizes of "
            f"{names} are unknown. {where} the folder of the images with images (--images)."
        )
    return sizes[raw.image]


def _geometry(
    raw: RawAnnotations, context: ReadContext, scale: Array | None, flagged: Array
) -> dict[str, Any]:
    """The masks or keypoints, with the columns that they change."""
    count, keypoints = len(raw.image), raw.keypoints
    if keypoints is not None and scale is not None:
        keypoints = keypoints * np.c_[scale, np.ones(count)][:, None]
    if context.column == "boxes":
        return {"keypoints": keypoints}
    if context.column == "keypoints":
        if keypoints is None and context.gt is not None and not count:
            return {"keypoints": None if context.gt.keypoints is None else context.gt.keypoints[:0]}
        if keypoints is None:
            raise InputError(
                f"{context.source}: it has no keypoints, which only COCO JSON and YOLO pose labels "
                "hold. Use one of those, or score its boxes with iou_type bbox."
            )
        unlabelled = context.is_gt & ~(keypoints[:, :, 2] > 0).any(axis=1)
        return {"keypoints": keypoints, "flagged": flagged | unlabelled}
    outlines = raw.outlines or [[]] * count
    if bare := [raw.images[raw.image[row]] for row in range(count) if not outlines[row]]:
        raise InputError(
            f"{context.source}: {len(bare)} of {count} objects have no polygon, in the images "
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


def _gt_images(raw: RawAnnotations, context: ReadContext, sizes: Array) -> tuple[Catalog, Array]:
    """The sorted catalog, with the photographs that have no objects, and each image's position."""
    ids: list[Id] = list(raw.images)
    names = list(raw.file_names or image_catalog(ids).names or [None] * len(ids))
    if len(set(ids)) < len(ids):
        repeated = [value for value, uses in Counter(ids).items() if uses > 1]
        raise InputError(
            f"{context.source}: several images are named {some(repeated)}, extensions apart. "
            "Give each image a name of its own."
        )
    if context.images is not None and not raw.lists_every_image:
        known = context.photographs
        labelled = image_positions(known, image_catalog(ids))[0]
        others = known.take(np.setdiff1d(np.arange(len(known)), labelled))
        # Where annotations stand in for the photographs, their ids are not this side's.
        pairs = zip(others.ids, others.names or [None] * len(others), strict=True)
        stems = [without_extension(name) if name and type(at) is int else at for at, name in pairs]
        taken = set(ids)
        added = [stem for stem in dict.fromkeys(stems) if stem not in taken]
        ids, names = ids + added, names + list(map(str, added))
        sizes = np.vstack([sizes, context.sizes_of(added)])
    order = np.array(sorted(range(len(ids)), key=lambda at: id_order(ids[at])), np.intp)
    return Catalog(ids, names, sizes).take(order), np.argsort(order)[: len(raw.images)]
