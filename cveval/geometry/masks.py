"""Instance masks, compared by IoU, or by the lesser of that and boundary IoU."""

from functools import partial

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.masks import complete_masks, with_room
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions, most_truths
from cveval.kernels.cells import Cells
from cveval.kernels.instance_masks import TRUTH_FIELDS, Masks, mask_overlaps


def overlap_similarity(
    gt: Masks, pred: Masks, crowd: Array, floor: float, dilation_ratio: float | None, source: str
) -> Similarity:
    """The similarity of checked masks, where the masks of a cell are of one size."""

    def fill(cells: Cells, out: Array) -> None:
        gt_fields = np.empty((most_truths(cells), TRUTH_FIELDS), np.int64)

        def compare(ratio: float) -> None:
            with_room(
                lambda space: mask_overlaps(
                    cells, pred, gt, crowd, float(floor), ratio, gt_fields, space, out
                ),
                lambda _: f"{source}: one class of an image",
            )

        compare(-1.0)
        if dilation_ratio is not None:
            compare(dilation_ratio)

    return fill


def _check_equal_sizes(gt: Annotations, pred: Annotations) -> None:
    """Where an image states no size, its masks must at least agree with each other."""
    seen = np.zeros((len(gt.images) + 1, 2), np.int64)
    for side in (pred, gt):
        assert side.masks is not None
        seen[side.image] = side.masks.size
    for side in (pred, gt):
        assert side.masks is not None
        wrong = (side.masks.size != seen[side.image]).any(axis=1) & (side.image >= 0)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{side.place(row)}: its mask has size {side.masks.size[row].tolist()}, but "
                f"another there has {seen[side.image[row]].tolist()}. Resize masks to their image."
            )


def _similarity(
    gt: Annotations,
    pred: Annotations,
    options: SimilarityOptions,
    floor: float,
    boundary: bool = False,
) -> Similarity:
    if any(sizes is None or not sizes.all() for sizes in (gt.images.sizes, pred.images.sizes)):
        _check_equal_sizes(gt, pred)
    assert gt.masks is not None and pred.masks is not None
    ratio = options.dilation_ratio if boundary else None
    return overlap_similarity(gt.masks, pred.masks, gt.crowd, floor, ratio, gt.source)


def _complete(side: Annotations, _: SimilarityOptions, threads: int) -> Annotations:
    return complete_masks(side, True, threads)


MASKS = Geometry("masks", _similarity, _complete, cost=100)
BOUNDARIES = MASKS._replace(
    similarity=partial(_similarity, boundary=True), cost=1000, options=("dilation_ratio",)
)
