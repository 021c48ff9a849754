"""Warnings about input that can be scored, but is probably not what its author meant."""

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, some
from cveval.kernels import boxes as survey

# Beyond this, doubles no longer tell neighbouring pixels apart.
LARGEST_COORDINATE = 1e15
_PLENTY, _BLOCK = 200, 1 << 14
_EXPLAIN = "`cveval explain` scores that reading."


def check_boxes(side: Annotations, protocol: Protocol) -> list[str]:
    """Refuse boxes that cannot be scored, and name what is odd about the others."""
    sizes = np.zeros((0, 2)) if side.images.sizes is None else side.images.sizes
    counts = np.zeros(survey.SURVEY_SIZE, np.int64)
    bad = survey.survey_boxes(side.boxes, side.image, sizes, LARGEST_COORDINATE, counts)
    if bad >= 0:
        raise InputError(
            f"{side.place(bad)}: its box is {brief(side.boxes[bad])}, but coordinates must be "
            f"finite and at most {LARGEST_COORDINATE:g}. Correct or remove this entry."
        )
    if protocol.iou_type != "bbox" or not len(side):
        return []
    total, sized, outside = len(side), counts[survey.SIZED], counts[survey.OUTSIDE]
    found = []
    if counts[survey.NEGATIVE]:
        found.append(
            f"{counts[survey.NEGATIVE]} boxes have a negative width or height, and can match "
            "nothing. Check the order of the four numbers."
        )
    ordered = counts[survey.ORDERED] >= 0.98 * total
    # With no sizes to go by, only many boxes can make that order more than chance.
    as_corners = outside > 0.1 * sized + counts[survey.OUTSIDE_AS_CORNERS] if sized else total >= 30
    if counts[survey.TINY] == total and (not sizes.any() or sizes.max() > 2):
        found.append(
            "no box coordinate is much above 1, so the boxes look normalised, but they are scored "
            f"as pixels. Multiply them by the image size; {_EXPLAIN}"
        )
    elif ordered and as_corners:
        found.append(
            "the boxes look like xyxy (two corners), but they are scored as x, y, width and "
            f"height. Convert them; {_EXPLAIN}"
        )
    elif outside > 0.1 * sized + 2:
        as_centres = counts[survey.OUTSIDE_AS_CENTRES] < outside / 4
        guess = "x and y may be their centres (cxcywh)" if as_centres else "they may be rescaled"
        found.append(
            f"{outside} of {sized} boxes reach well outside their image: {guess}. {_EXPLAIN}"
        )
    return [f"{side.source}: {text}" for text in found]


def check_annotation_ids(gt: Annotations, protocol: Protocol) -> list[str]:
    """Say where pycocotools would give another value, through a fault of its own."""
    ids, found = gt.ids, []
    if ids is None or protocol.voc_rules:
        return []
    if (ids == 0).any():
        found.append("an annotation has id 0, and pycocotools counts a hit on it as a miss")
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
    """Say where the settings meet a fault of pycocotools."""
    expected = 20 if protocol.iou_type == "keypoints" else 100
    if protocol.name != "coco" or protocol.max_dets[-1] == expected:
        return []
    return [
        f"AP is taken at the largest of max_dets, {protocol.max_dets[-1]}. pycocotools differs: it "
        f"takes its headline AP at {expected}, and gives -1 if that is not among the caps."
    ]


def check_coverage(
    gt: Annotations, pred: Annotations, table: MatchTable, earlier: list[str]
) -> list[str]:
    """Notice an empty side, predictions for only a part of the images, or next to no hits."""
    if not len(table.gt_rows):
        return [f"{gt.source}: there are no objects to find, so every score is undefined."]
    if not len(table.rows):
        return [f"{pred.source}: there are no detections to score, so every score is 0."]
    has_truth, has_detection = np.zeros((2, len(gt.images)), bool)
    has_truth[table.gt_image] = has_detection[table.image] = True
    wanted, missed = has_truth.sum(), (has_truth & ~has_detection).sum()
    if missed < 10 or missed < wanted / 2:
        has_a_suspect = any(_EXPLAIN in warning for warning in earlier)
        return [] if has_a_suspect else _check_hits(pred, table)
    return [
        f"{pred.source}: {missed} of the {wanted} images with objects have no detections, and "
        f"count as missed. If only a part was predicted, select it with image_ids; {_EXPLAIN}"
    ]


def _check_hits(pred: Annotations, table: MatchTable) -> list[str]:
    """Notice plenty of detections that hit next to nothing, though no box looks odd by itself."""
    truths, hits = len(table.gt_rows), 0
    if min(truths, len(table.rows)) < _PLENTY:
        return []
    # Block by block, since for a sound file the first one settles it.
    for start in range(0, len(table.rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        hits += int(np.count_nonzero(table.hit[:, block] & ~table.ignored[:, block]))
        if hits >= truths / 100:
            return []
    return [
        f"{pred.source}: its {len(table.rows)} detections hit under 1% of the {truths} objects. If "
        "the model is trained, `cveval explain` tries other readings of the boxes and class ids."
    ]
