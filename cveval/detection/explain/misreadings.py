"""Other readings of a file of predictions: what its numbers may have been meant as."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.base.aliases import Array
from cveval.formats.common.class_numbers import COCO_IDS
from cveval.geometry.misreadings import BoxLayout, Rescaling

_MOST_PRED, _MOST_GT = 12, 60


class ClassMapping(NamedTuple):
    """The class ids of the predictions stand for these ids of the ground truth."""

    cause: str
    remedy: str
    ids: tuple[Id, ...]


def own_layout(pred: Annotations) -> BoxLayout:
    """How the reader took the four numbers."""
    return BoxLayout("xywh" if pred.corners is None else "xyxy")


def corners_as(pred: Annotations, layout: BoxLayout) -> Array:
    """The xyxy boxes, if the file's numbers have this layout."""
    return layout.to_corners(pred.boxes if pred.corners is None else pred.corners)


def image_pairs(gt: Annotations, pred: Annotations) -> tuple[Array, Array]:
    """The rows of each image's best predictions, paired with those of its ground truth."""
    assert pred.score is not None
    pairs = [np.empty((2, 0), np.intp)]
    for image in np.unique(pred.image):
        pred_rows = np.flatnonzero(pred.image == image)
        pred_rows = pred_rows[np.argsort(-pred.score[pred_rows], kind="stable")[:_MOST_PRED]]
        gt_rows = np.flatnonzero((gt.image == image) & ~gt.crowd)[:_MOST_GT]
        pairs.append(np.reshape(np.meshgrid(pred_rows, gt_rows), (2, -1)))
    pred_rows, gt_rows = np.hstack(pairs)
    return pred_rows, gt_rows


def with_boxes(
    pred: Annotations, layout: BoxLayout | None, scale: Rescaling | None, sizes: Array
) -> Annotations:
    """The predictions with their boxes read anew. `sizes` has that of each row's image."""
    corners = corners_as(pred, layout or own_layout(pred))
    corners = np.ascontiguousarray(scale.to_pixels(corners, sizes) if scale else corners)
    boxes = to_xywh(corners, "xyxy")
    return replace(pred, boxes=boxes, corners=corners, area=boxes[:, 2] * boxes[:, 3])


def numberings(gt: Catalog, pred: Catalog) -> Iterator[ClassMapping]:
    """The different ways to renumber classes that are known by number only, the plainest first."""
    own = [value for value in pred.ids if isinstance(value, int)]
    if len(own) < len(pred) or any(pred.names or ()):
        return
    seen = {gt.find(pred.ids).tobytes(), np.full(len(own), -1, np.int32).tobytes()}
    for cause, remedy, mapping in _mappings(gt, own):
        # No ground truth has an id of this form.
        ids = tuple(mapping.get(value, f"\0{value}") for value in own)
        if (key := gt.find(list(ids)).tobytes()) not in seen:
            seen.add(key)
            yield ClassMapping(cause, remedy, ids)


def _mappings(gt: Catalog, own: list[int]) -> Iterator[tuple[str, str, dict[int, Id]]]:
    shifted = "class ids are shifted by one"
    yield f"{shifted} (too low)", "Add 1 to each class id.", {n: n + 1 for n in own}
    yield f"{shifted} (too high)", "Subtract 1 from each class id.", {n: n - 1 for n in own}
    lists: dict[str, list[Id]] = {"the ground truth's": gt.ids, "COCO's 80": list(COCO_IDS)}
    for whose, ids in lists.items():
        for first in (0, 1):
            yield (
                f"class ids are contiguous from {first}",
                f"Each is a place, counted from {first}, among {whose} class ids in rising order. "
                "Write the id that is at that place.",
                dict(enumerate(ids, first)),
            )
    if len(gt) == len(COCO_IDS):
        yield (
            "class ids are COCO's 1 to 90, and the ground truth's are contiguous",
            "Write the ground truth's id for each of the 80 classes.",
            dict(zip(COCO_IDS, gt.ids, strict=True)),
        )
