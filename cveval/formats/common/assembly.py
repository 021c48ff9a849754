"""From what a reader found to `Annotations`: in pixels, and on catalogs."""

from collections import Counter
from dataclasses import replace

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.boxes import to_xywh, to_xyxy
from cveval.annotations.columns import NOMINAL_SIDE, Annotations, Catalog, Id, id_order, renumber
from cveval.annotations.names import find_images, without_extension
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.formats.common.class_numbers import name_predictions
from cveval.formats.common.classes import check_background, check_spelling, class_ids, gt_classes
from cveval.formats.common.context import ReadContext, image_catalog
from cveval.formats.common.raw import RawAnnotations


def assemble(raw: RawAnnotations, context: ReadContext) -> Annotations:
    """Ground truth gets sorted catalogs. Predictions keep their own, to be joined later."""
    if context.gt is not None:
        raw = replace(raw, images=_named_as(context.gt, raw.images, context.source))
    count, sizes = len(raw.image), raw.sizes
    if context.is_gt or raw.normalised:
        sizes = context.sizes_of(raw.images, sizes)
    in_pixels, scale = not _stays_in_fractions(raw, context, sizes), None
    if raw.normalised:
        scale = _scale(raw, context, sizes) if in_pixels else np.full((count, 2), NOMINAL_SIDE)
    written = raw.boxes if scale is None else raw.boxes * np.tile(scale, 2)
    boxes, corners = to_xywh(written, raw.box_format), to_xyxy(written, raw.box_format)

    def flags(column: Array | None) -> Array:
        return column if column is not None and context.is_gt else np.zeros(count, bool)

    ids, codes = class_ids(raw.classes)
    named = any(isinstance(value, str) for value in ids)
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
        area=boxes[:, 2] * boxes[:, 3],
        flagged=flags(raw.difficult),
        sigmas=context.sigmas,
        image_folder=context.image_folder,
        has_visibility=context.keypoint_shape is None or context.keypoint_shape[1] == 3,
        in_pixels=in_pixels,
        states_boxes=raw.states_boxes,
        warnings=raw.warnings,
    )
    annotations = _WITH_SHAPES[context.column](annotations, raw, context, scale)
    if context.gt is not None:
        check_units(context.gt, annotations)
        return name_predictions(context.gt, annotations, context.names, raw.has_category_ids)
    assert sizes is not None
    annotations = annotations.with_images(*_gt_images(raw, context, sizes))
    classes = gt_classes(ids, context.names, context.class_count, context.source)
    annotations = annotations.with_classes(*classes)
    warnings = annotations.warnings + check_spelling(annotations) + check_background(annotations)
    if not in_pixels and not context.scale_free and context.val_rules is None:
        warnings.append(
            f"{context.source}: the sizes of its images are unknown, so there are no metrics by "
            "area. For those, give the folder of the images with images (--images)."
        )
    return replace(annotations, warnings=warnings)


def _named_as(gt: Annotations, images: list[Id], source: str) -> list[Id]:
    """The ground truth's names of images that all differ from those by a prefix or a suffix."""
    own = [name for name in images if isinstance(name, str)]
    if not own or len(own) < len(images) or (find_images(gt.images, own[:1]) >= 0).any():
        return images
    if (image_positions(gt.images, image_catalog(images))[0] >= 0).any():
        return images
    from cveval.io.pair_names import pair_names

    pairs = zip(gt.images.ids, gt.images.names or [None] * len(gt.images), strict=True)
    known = [key if isinstance(key, str) else without_extension(name or "") for key, name in pairs]
    partners = pair_names({*filter(None, known)}, own, (gt.source, source)).partners
    theirs = {name: partner for partner, name in partners.items()}
    return [theirs[name] for name in own] if len(theirs) == len(own) else images


def check_units(gt: Annotations, pred: Annotations) -> None:
    """Refuse predictions in pixels, where the ground truth is in fractions of unknown sizes."""
    if not gt.in_pixels and pred.in_pixels and len(pred):
        raise InputError(
            f"{gt.source}: its coordinates are fractions of images whose sizes are unknown, while "
            f"{pred.source} is in pixels. Give the folder of the images with images (--images)."
        )


def _stays_in_fractions(raw: RawAnnotations, context: ReadContext, sizes: Array | None) -> bool:
    """The IoU of two boxes is the same at any size of their image, so that may be unknown."""
    if not raw.normalised or context.column != "boxes" or sizes is None:
        return False
    if context.gt is not None:
        return not context.gt.in_pixels
    return len(raw.image) > 0 and not context.has_images and not sizes.any()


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
        where = "Give"
        if context.has_images:
            where = "Those images are absent, or in a format that Pillow cannot open. Give"
        raise InputError(
            f"{context.source}: its coordinates are fractions of the image, and the sizes of "
            f"{names} are unknown. {where} the folder of the images with images (--images)."
        )
    return sizes[raw.image]


def _with_keypoints(
    side: Annotations, raw: RawAnnotations, context: ReadContext, scale: Array | None
) -> Annotations:
    keypoints = raw.keypoints
    if keypoints is not None and scale is not None:
        keypoints = keypoints * np.c_[scale, np.ones(len(side))][:, None]
    if context.column != "keypoints":
        return replace(side, keypoints=keypoints)
    if keypoints is None and context.gt is not None and not len(side):
        known = context.gt.keypoints
        return replace(side, keypoints=None if known is None else known[:0])
    if keypoints is None:
        raise InputError(
            f"{context.source}: it has no keypoints, which only COCO JSON and YOLO pose labels "
            "hold. Use one of those, or score its boxes with iou_type bbox."
        )
    unlabelled = context.is_gt & ~(keypoints[:, :, 2] > 0).any(axis=1)
    return replace(side, keypoints=keypoints, flagged=side.flagged | unlabelled)


def _with_masks(
    side: Annotations, raw: RawAnnotations, context: ReadContext, scale: Array | None
) -> Annotations:
    count = len(side)
    outlines, patches = raw.outlines or [[]] * count, raw.patches or [()] * count
    if bare := [row for row in range(count) if not outlines[row] and not patches[row]]:
        images = dict.fromkeys(raw.images[at] for at in raw.image[bare])
        raise InputError(
            f"{context.source}: {len(bare)} of {count} objects have no polygon or mask, in the "
            f"images {some(images)}. Draw them as polygons, export masks as COCO JSON, or score "
            "the boxes with iou_type bbox."
        )
    if scale is not None:
        outlines = [
            [(np.reshape(part, (-1, 2)) * size).ravel().tolist() for part in outline]
            for outline, size in zip(outlines, scale, strict=True)
        ]
    if any(patches):
        from cveval.formats.coco.shapes import masks_of
        from cveval.formats.common.patches import united

        sizes = context.sizes_of(raw.images, raw.sizes)[raw.image].tolist()
        parts = zip(outlines, patches, sizes, map(side.place, range(count)), strict=True)
        masks = masks_of([united(*one) for one in parts], side.place)
    else:
        from cveval.annotations.masks import polygon_masks

        masks = polygon_masks(outlines)
    return replace(side, masks=masks, area=np.full(count, np.nan))


def _with_quads(
    side: Annotations, raw: RawAnnotations, context: ReadContext, scale: Array | None
) -> Annotations:
    from cveval.annotations.quads import with_outlines

    return with_outlines(side, raw.outlines, scale)


# By the column that is scored. Boxes keep any keypoints, which tell how to read the other side.
_WITH_SHAPES = {
    "boxes": _with_keypoints,
    "keypoints": _with_keypoints,
    "masks": _with_masks,
    "quads": _with_quads,
}


def _without_objects(ids: list[Id], context: ReadContext) -> list[Id]:
    """The images of the data set that are not among these."""
    stems: list[Id] = [*(context.listed or ())]
    if context.listed is None and context.has_images:
        known = context.sized_images
        labelled = image_positions(known, image_catalog(ids))[0]
        others = known.take(np.setdiff1d(np.arange(len(known)), labelled))
        # Where annotations stand in for the images, their ids are not this side's.
        pairs = zip(others.ids, others.names or [None] * len(others), strict=True)
        stems = [without_extension(name) if name and type(at) is int else at for at, name in pairs]
    taken = set(ids)
    return [stem for stem in dict.fromkeys(stems) if stem not in taken]


def _gt_images(raw: RawAnnotations, context: ReadContext, sizes: Array) -> tuple[Catalog, Array]:
    """The sorted catalog, with the images that have no objects, and each image's position."""
    ids: list[Id] = list(raw.images)
    names = list(raw.file_names or image_catalog(ids).names or [None] * len(ids))
    if len(set(ids)) < len(ids):
        repeated = [value for value, uses in Counter(ids).items() if uses > 1]
        raise InputError(
            f"{context.source}: several images are named {some(repeated)}, extensions apart. "
            "Give each image a name of its own."
        )
    added = [] if raw.lists_every_image else _without_objects(ids, context)
    if added:
        ids, names = ids + added, names + list(map(str, added))
        sizes = np.vstack([sizes, context.sizes_of(added)])
    order = np.array(sorted(range(len(ids)), key=lambda at: id_order(ids[at])), np.intp)
    return Catalog(ids, names, sizes).take(order), np.argsort(order)[: len(raw.images)]
