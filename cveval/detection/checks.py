"""Warnings about input that can be scored, but is probably not what its author meant.

They read only counts and the match table, which add up over batches and workers. So files, an
evaluator and an executor all give the same ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.arrays.grouping import group_sizes
from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol, build_protocol
from cveval.errors import InputError, brief, some
from cveval.kernels import boxes as kernels

# Beyond this, doubles no longer tell neighbouring pixels apart.
LARGEST_COORDINATE = 1e15
_PLENTY, _BLOCK = 200, 1 << 14
# Fewer objects, images or predictions than these can show a pattern by chance.
_FEW, _MANY_SCORES = 5, 50
_EXPLAIN = "`cveval explain` scores that reading."


class Survey(NamedTuple):
    """How many objects of one side have each trait. Saved state holds these by name."""

    boxes: int = 0
    negative: int = 0
    tiny: int = 0
    # Their numbers are in the order of two corners.
    ordered: int = 0
    # Their image has a known size; they reach well outside it; they do so if read otherwise.
    sized: int = 0
    outside: int = 0
    outside_as_corners: int = 0
    outside_as_centres: int = 0
    # Of ground truth in any geometry: see `_count_gt_traits`.
    objects: int = 0
    crowds: int = 0
    sizeless: int = 0
    unit_areas: int = 0
    # Oriented boxes in which two sides cross.
    crossed: int = 0
    # Ground truth that is no crowd, and that the protocol ignores for its flag.
    difficult: int = 0

    @classmethod
    def total(cls, surveys: Sequence["Survey"]) -> "Survey":
        return cls(*map(sum, zip(*surveys, strict=True)))


def survey(side: Annotations, protocol: Protocol, threads: int = 1) -> Survey:
    """Refuse boxes that cannot be scored, and count the traits of those that are compared."""
    sizes = np.zeros((0, 2)) if side.images.sizes is None else side.images.sizes

    def count(part: tuple[int, int]) -> Array:
        boxes, image = side.boxes[slice(*part)], side.image[slice(*part)]
        counts = np.zeros(kernels.SURVEY_SIZE, np.int64)
        bad = kernels.survey_boxes(boxes, image, sizes, LARGEST_COORDINATE, counts)
        if bad >= 0:
            raise InputError(
                f"{side.place(part[0] + bad)}: its box is {brief(boxes[bad])}, but coordinates "
                f"must be finite and at most {LARGEST_COORDINATE:g}. Correct or remove this entry."
            )
        return counts

    counts = np.add.reduce(map_tasks(count, even_ranges(len(side), threads), threads))
    traits = _count_gt_traits(side, protocol) | protocol.geometry.count_flaws(side)
    if not protocol.geometry.is_box:
        return Survey(**traits)
    # Where the images are as tiny, so are sound boxes.
    counts[kernels.TINY] *= not protocol.scale_free and (not sizes.any() or sizes.max() > 2)
    return Survey(len(side), *counts.tolist(), **traits)


def check_survey(counts: Survey, source: str, box_format: str | None = None) -> list[str]:
    """Name what is odd about one side. Arrays have a `box_format`, and files their own."""
    total, sized, outside = counts.boxes, counts.sized, counts.outside
    option = f"They are read as {box_format}: check box_format"
    found = []
    if counts.negative:
        found.append(
            f"{counts.negative} boxes have a negative width or height, and can match nothing. "
            f"{option if box_format else 'Check the order of the four numbers'}."
        )
    if counts.crossed:
        found.append(
            f"{counts.crossed} oriented boxes have sides that cross, so their areas and overlaps "
            "are too small. List the four corners in the order of the outline."
        )
    ordered = counts.ordered >= 0.98 * total and box_format in (None, "xywh")
    # With no sizes to go by, only many boxes can make that order more than chance.
    as_corners = outside > 0.1 * sized + counts.outside_as_corners if sized else total >= 30
    if 0 < total == counts.tiny:
        found.append(
            "no box coordinate is much above 1, so the boxes look normalised, but they are scored "
            f"as pixels. Multiply them by the image size; {_EXPLAIN}"
        )
    elif ordered and as_corners:
        found.append(
            "the boxes look like xyxy (two corners), but they are scored as x, y, width and "
            f"height. {option if box_format else 'Convert them'}; {_EXPLAIN}"
        )
    elif outside > 0.1 * sized + 2:
        as_centres = counts.outside_as_centres < outside / 4
        guess = "x and y may be their centres (cxcywh)" if as_centres else "they may be rescaled"
        found.append(
            f"{outside} of {sized} boxes reach well outside their image: {guess}. {_EXPLAIN}"
        )
    return [f"{source}: {text}" for text in found + _check_gt_traits(counts)]


def check_upright(side: Annotations, protocol: Protocol) -> list[str]:
    """Notice oriented boxes that are not scored as such."""
    if side.quads is None or not protocol.geometry.is_box:
        return []
    return [
        f"{side.source}: its boxes are oriented, and each is scored as the upright box around it. "
        "To score them as drawn, set iou_type (--iou-type) to obb."
    ]


def check_annotation_ids(gt: Annotations, protocol: Protocol) -> list[str]:
    """Say where pycocotools would give another value, through a fault of its own."""
    ids, found = gt.ids, []
    if ids is None or not protocol.like_pycocotools:
        return []
    if (ids == 0).any():
        found.append(
            "an annotation has id 0, and pycocotools counts a true positive on it as a miss"
        )
    if ids.dtype == object or not (ids[1:] > ids[:-1]).all():
        values, uses = np.unique(
            ids.astype(str) if ids.dtype == object else ids, return_counts=True
        )
        if (uses > 1).any():
            found.append(
                f"the annotation ids {some(values[uses > 1])} are repeated, and pycocotools scores "
                "the last annotation of each in place of the others"
            )
    ending = "The score here is the right one; number the annotations from 1 to make both agree."
    return [f"{gt.source}: {text}. {ending}" for text in found]


def check_protocol(protocol: Protocol) -> list[str]:
    """Say where the settings are implausible, or meet a fault of pycocotools."""
    expected = build_protocol(protocol.name, protocol.iou_type).max_dets[-1]
    found = protocol.geometry.check_options(protocol.similarity_options)
    found += [protocol.caveat] if protocol.caveat else []
    has_fault = protocol.like_pycocotools and protocol.cap_of == "class"
    if not has_fault or protocol.max_dets[-1] == expected:
        return found
    return [
        *found,
        f"AP is taken at the largest of max_dets, {protocol.max_dets[-1]}. pycocotools differs: it "
        f"takes its headline AP at {expected}, and gives -1 if that is not among the caps.",
    ]


def check_matches(
    table: MatchTable,
    gt_source: str,
    pred_source: str,
    earlier: Sequence[str],
    unseen: int = 0,
    classes: Catalog | None = None,
) -> list[str]:
    """Notice an empty side, predictions for only a part of the images, or next to no matches.

    `earlier` has the warnings so far, and `unseen` counts the images that those call unpredicted.
    """
    if not len(table.gt_rows):
        return [f"{gt_source}: there are no objects to find, so every score is undefined."]
    if not len(table.rows):
        return [f"{pred_source}: there are no predictions to score, so every score is 0."]
    found = _check_lowest_score(table, pred_source)
    found += [] if classes is None else _check_swapped_class(table, classes, pred_source)
    # Both sides are sorted by image.
    edges = np.arange(max(table.gt_image[-1], table.image[-1]) + 2, dtype=np.int32)
    has_gt, has_pred = (np.diff(of.searchsorted(edges)) > 0 for of in (table.gt_image, table.image))
    wanted, missed = has_gt.sum(), (has_gt & ~has_pred).sum()
    if missed < 10 or missed < wanted / 2:
        has_a_suspect = any(_EXPLAIN in warning for warning in earlier)
        return found if has_a_suspect else found + _check_true_positives(table, pred_source)
    if unseen:
        return found
    return [
        *found,
        f"{pred_source}: {missed} of the {wanted} images with objects have no predictions, and "
        f"count as missed. If only a part was predicted, select it with image_ids; {_EXPLAIN}",
    ]


def _check_true_positives(table: MatchTable, source: str) -> list[str]:
    """Notice plenty of predictions that match next to nothing, though no box looks odd."""
    gt_count, matches = len(table.gt_rows), 0
    if min(gt_count, len(table.rows)) < _PLENTY:
        return []
    # Block by block, since for a sound file the first one settles it.
    for start in range(0, len(table.rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        matches += int(np.count_nonzero(table.hit[:, block] & ~table.ignored[:, block]))
        if matches >= gt_count / 100:
            return []
    return [
        f"{source}: its {len(table.rows)} predictions match under 1% of the {gt_count} objects. If "
        "the model is trained, `cveval explain` tries other readings of the boxes and class ids."
    ]


def _count_gt_traits(side: Annotations, protocol: Protocol) -> dict[str, int]:
    """The fields of a `Survey` that `_check_gt_traits` reads. They are of ground truth alone."""
    if side.score is not None:
        return {}
    geometry, by_area = protocol.geometry, len(protocol.area_ranges) > 1
    if by_area and not side.in_pixels:
        raise InputError(
            f"{side.source}: area_ranges are in pixels, but the sizes of its images are unknown. "
            "Give the folder of the images with images (--images)."
        )
    scored = (side.image >= 0) & (side.label >= 0)
    sought = scored & ~side.crowd & ~side.flagged
    rows = {"objects": scored, "crowds": scored & side.crowd}
    if protocol.ignores_flagged:
        rows["difficult"] = scored & ~side.crowd & side.flagged
    rows["sizeless"] = sought & geometry.sizeless(side, protocol.similarity_options)
    if by_area or geometry.reads_area:
        boxes = side.boxes[np.flatnonzero(sought & (side.area <= 1))]
        rows["unit_areas"] = boxes[:, 2] * boxes[:, 3] > 16
    return {name: int(np.count_nonzero(flags)) for name, flags in rows.items()}


def _check_gt_traits(counts: Survey) -> list[str]:
    """Name what a labelling tool or a converter probably left in the ground truth."""
    found = []
    if counts.sizeless:
        found.append(
            f"{counts.sizeless} objects have a width or height of 0, so nothing can match them, "
            "and they count as missed. Draw them again; or, if they pad a batch, remove them."
        )
    if 10 * counts.unit_areas > counts.objects:
        found.append(
            f"{counts.unit_areas} of {counts.objects} objects have an area of 1 or less, though "
            "their boxes are far larger. The area decides the size range and the scale of OKS. "
            "Give it in pixels, or leave it out, so that it is computed."
        )
    if counts.crowds >= max(_FEW, 0.8 * counts.objects):
        found.append(
            f"{counts.crowds} of {counts.objects} objects are crowds, which are not to be found. "
            "Some exports mark every RLE mask so. If they are single objects, set iscrowd to 0."
        )
    elif counts.difficult and counts.difficult + counts.crowds >= 0.9 * counts.objects:
        found.append(
            f"{counts.difficult} of {counts.objects} objects are marked as difficult or ignored, "
            "or are poses with no labelled point, so they are not to be found. Check that the "
            "mark holds no other number, such as a class or a score. It is 0 for ordinary objects."
        )
    return found


def _check_lowest_score(table: MatchTable, source: str) -> list[str]:
    """Notice scores that crowd down to a round number, and stop there."""
    # For a sound file, the first block settles it.
    if len(table.score) < _MANY_SCORES or table.score[:_BLOCK].min() < 0.2:
        return []
    if not 0.2 <= (lowest := table.score.min()) < 0.95:
        return []
    threshold = np.floor(lowest * 20 + 1e-4) / 20
    near = np.unique(table.score[table.score < threshold + 0.05])
    if lowest > threshold + 0.01 or len(near) < _FEW or table.score.max() > 1:
        return []
    return [
        f"{source}: no score is below {threshold:g}, so the predictions were probably cut at that "
        "threshold, which lowers AP and recall. Published figures keep scores down to 0.05 or "
        "0.001: in Ultralytics, set conf=0.001."
    ]


def _check_swapped_class(table: MatchTable, classes: Catalog, source: str) -> list[str]:
    """Notice a class that is never predicted, whose images have one with no objects instead."""
    objects = group_sizes(table.gt_label, len(classes), table.gt_label)
    if objects.all():
        return []
    predictions = np.bincount(table.label, minlength=len(classes))
    missed = np.flatnonzero((objects >= _FEW) & (predictions == 0))
    if not len(missed) or not (stray := (objects == 0) & (predictions >= _FEW)).any():
        return []
    rows = stray[table.label]
    label, image = np.divmod(
        np.unique((table.label[rows].astype(np.int64) << 32) + table.image[rows]), 1 << 32
    )
    spread = np.bincount(label, minlength=len(classes))
    for gt_class in missed[np.argsort(-objects[missed], kind="stable")][:_FEW].tolist():
        images = np.unique(table.gt_image[table.gt_label == gt_class])
        shared = np.bincount(label[np.isin(image, images)], minlength=len(classes))
        overlap = shared / (len(images) + spread - shared)
        if len(images) >= 3 and overlap.max() >= 0.75:
            gt_name, pred_name = (
                brief(classes.labels()[at]) for at in (gt_class, overlap.argmax())
            )
            return [
                f"{source}: {gt_name} is never predicted, while {pred_name}, which has no objects, "
                "is predicted in nearly the same images. If they are one class, give it one id, or "
                "name the model's classes with pred_names (--pred-names)."
            ]
    return []
