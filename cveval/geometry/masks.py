"""Instance masks, compared by IoU, or by the lesser of that and boundary IoU."""

from functools import partial

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.annotations.columns import Annotations
from cveval.annotations.masks import complete_masks, measure, with_room
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions, most_truths, rounded
from cveval.geometry.candidates import Local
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

    return Local(fill, lambda rows, gt_rows: (_extents(pred, rows), _extents(gt, gt_rows)))


def _extents(masks: Masks, rows: Array) -> Array:
    """The boxes around the pixels, which need not be the boxes that a file states."""
    own = masks._replace(reach=np.empty_like(masks.reach))
    area, boxes = np.zeros(len(masks.kind)), np.zeros((len(masks.kind), 4))
    boxes[rows] = np.nan
    measure(own, rows.astype(np.int64), area, boxes, str)
    return to_xyxy(boxes[rows], "xywh")


def _check_equal_sizes(gt: Annotations, pred: Annotations) -> None:
    """Where an image states no size, its masks must at least agree with each other."""
    seen = np.zeros((len(gt.images) + 1, 2), np.int64)
    for side in (pred, gt):
        seen[side.image] = _masks(side).size
    for side in (pred, gt):
        wrong = (_masks(side).size != seen[side.image]).any(axis=1) & (side.image >= 0)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{side.place(row)}: its mask has size {_masks(side).size[row].tolist()}, but "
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
    ratio = options.dilation_ratio if boundary else None
    return overlap_similarity(_masks(gt), _masks(pred), gt.crowd, floor, ratio, gt.source)


def _complete(side: Annotations, _: SimilarityOptions, threads: int) -> Annotations:
    return complete_masks(side, True, threads)


def _masks(side: Annotations) -> Masks:
    assert side.masks is not None
    return side.masks


def _digest(side: Annotations, rows: Array) -> list[Array]:
    masks = _masks(side)
    texts = digests.of_ragged(masks.text, masks.text_offsets)
    return [texts[rows], digests.of_ragged(rounded(masks.numbers), masks.number_offsets)[rows]]


def _drawing(side: Annotations, row: int, digits: int) -> object:
    """A mask stays in runs, so that its cost does not grow with the area of the image."""
    from cveval.annotations import rle

    return [int(_masks(side).size[row, 0]), rle.merge(_masks(side), row, row + 1).decode()]


MASKS = Geometry(
    "masks",
    _similarity,
    _complete,
    _digest,
    cost=100,
    # By their pixels, where those are counted already, and not by the box stated beside them.
    sizeless=lambda side, options: _masks(side).reach[:, 0] == 0,
    drawn_as="masks",
    drawing=_drawing,
)
BOUNDARIES = MASKS._replace(
    similarity=partial(_similarity, boundary=True), cost=1000, options=("dilation_ratio",)
)
