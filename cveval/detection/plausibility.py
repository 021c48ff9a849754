"""Warnings about values that are legal, but that labellers and models seldom produce."""

from typing import TYPE_CHECKING

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief

if TYPE_CHECKING:
    from cveval.detection.checks import Survey

# Fewer objects, images or predictions than these can show a pattern by chance.
_FEW, _MANY_SCORES = 5, 50
# COCO's largest sigma is 0.107, and their median 0.072.
_LARGE_SIGMA = 0.3


def count_oddities(side: Annotations, protocol: Protocol) -> dict[str, int]:
    """The fields of a `Survey` that `check_oddities` reads. They are of ground truth alone."""
    if side.score is not None:
        return {}
    column, by_area = protocol.geometry.column, len(protocol.area_ranges) > 1
    if by_area and not side.in_pixels:
        raise InputError(
            f"{side.source}: area_ranges are in pixels, but the sizes of its images are unknown. "
            "Give the folder of the images with images (--images)."
        )
    scored = (side.image >= 0) & (side.label >= 0)
    sought = scored & ~side.crowd & ~side.flagged
    extent = side.boxes[:, 2] * side.boxes[:, 3]
    rows = {"objects": scored, "crowds": scored & side.crowd}
    if protocol.ignores_flagged:
        rows["difficult"] = scored & ~side.crowd & side.flagged
    if column == "masks":
        # By their pixels, where those are counted already, and not by the box stated beside them.
        assert side.masks is not None
        rows["sizeless"] = sought & (side.masks.reach[:, 0] == 0)
    elif column != "keypoints" and not protocol.pixel_pad:
        rows["sizeless"] = sought & (extent == 0)
    if by_area or column == "keypoints":
        rows["unit_areas"] = sought & (side.area <= 1) & (extent > 16)
    return {name: int(np.count_nonzero(flags)) for name, flags in rows.items()}


def check_oddities(counts: "Survey") -> list[str]:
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


def check_sigmas(protocol: Protocol) -> list[str]:
    """Notice sigmas that were copied from pycocotools without its division by 10."""
    sigmas = protocol.sigmas
    if protocol.geometry.column != "keypoints" or sorted(sigmas)[len(sigmas) // 2] <= _LARGE_SIGMA:
        return []
    # Ultralytics' default for a skeleton other than COCO's.
    if np.allclose(sigmas, 1 / len(sigmas), atol=0.005):
        return []
    return [
        f"The sigmas reach {max(sigmas):g}, where COCO's reach 0.107, so nearly any pose matches. "
        "If they were copied from pycocotools, divide them by 10, as it does."
    ]


def check_lowest_score(table: MatchTable, source: str) -> list[str]:
    """Notice scores that crowd down to a round number, and stop there."""
    if len(table.score) < _MANY_SCORES or not 0.2 <= (lowest := table.score.min()) < 0.95:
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


def check_swapped_class(table: MatchTable, classes: Catalog, source: str) -> list[str]:
    """Notice a class that is never predicted, whose images have one with no objects instead."""
    objects = np.bincount(table.gt_label, minlength=len(classes))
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
