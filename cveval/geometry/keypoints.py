"""Keypoints, compared by OKS."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions, coordinate_columns, pieces
from cveval.geometry.boxes import complete_boxes
from cveval.geometry.candidates import Local
from cveval.kernels.cells import Cells
from cveval.kernels.keypoints import oks_exponents

# The share of its box that a person is taken to fill, where no mask gives the area.
_SHARE_OF_BOX = 0.53
# Each pair needs a number for each point, so only about so many numbers are held at once.
_MOST_TERMS = 1 << 21
# COCO's largest sigma is 0.107, and their median 0.072.
_LARGE_SIGMA = 0.3


def oks_similarity(
    pred: Array,
    gt: Array,
    gt_boxes: Array,
    gt_area: Array,
    sigmas: Sequence[float],
    floor: float = 0.0,
    near_box: bool = True,
) -> Similarity:
    """The OKS of (n, points, 3) poses, with a sigma for each point. Below `floor` it may be 0."""
    variances = (np.array(sigmas, np.float64) * 2) ** 2

    most_pairs = max(_MOST_TERMS // (len(variances) + 1), 1)

    def fill(cells: Cells, out: Array) -> None:
        if len(out) <= most_pairs:
            return fill_piece(cells, out)
        for piece, pairs in pieces(cells, most_pairs):
            fill_piece(piece, out[:pairs])
            out = out[pairs:]

    def fill_piece(cells: Cells, out: Array) -> None:
        exponents = np.empty(len(out) * (len(variances) + 1))
        starts, pairs = np.empty((2, len(out) + 1), np.int64)
        space = np.empty((5, len(variances)))
        count = oks_exponents(
            cells,
            pred,
            gt,
            gt_boxes,
            gt_area,
            variances,
            float(floor),
            near_box,
            space,
            exponents,
            starts,
            pairs,
        )
        # NumPy's own exponential and order of summation set the last bit, as they do in COCO.
        # `reduceat` adds the first term to the sum of the rest, so that first term is a zero.
        sums = np.add.reduceat(np.exp(exponents[: starts[count]]), starts[:count])
        out.fill(0)
        out[pairs[:count]] = sums / (np.diff(starts[: count + 1]) - 1)

    def extents(rows: Array, gt_rows: Array) -> tuple[Array, Array]:
        """A mean reaches the floor only if some point does, which bounds that point's distance."""
        points, own, box = gt[gt_rows], pred[rows, :, :2], gt_boxes[gt_rows]
        labelled, scale = points[:, :, 2:] > 0, gt_area[gt_rows, None] + 2.0**-52
        # An area that is not positive bounds nothing.
        scale = np.where(scale > 0, scale, np.inf)
        exponent = 1e-6 - np.log(floor) if floor > 0 else np.inf
        radius = 1.001 * np.sqrt(2 * scale * variances.max() * exponent)
        least = np.where(labelled, points[:, :, :2], np.inf).min(axis=1)
        most = np.where(labelled, points[:, :, :2], -np.inf).max(axis=1)
        bare = ~labelled.any(axis=1)
        least = np.where(bare, box[:, :2] - 2 * np.abs(box[:, 2:]), least)
        most = np.where(bare, box[:, :2] + 2 * np.abs(box[:, 2:]), most)
        around = np.hstack([own.min(axis=1), own.max(axis=1)])
        return around, np.hstack([least - radius, most + radius])

    return Local(fill, extents)


def _similarity(
    gt: Annotations,
    pred: Annotations,
    options: SimilarityOptions,
    floor: float,
    by_box: bool = False,
    near_box: bool = True,
) -> Similarity:
    area = gt.boxes[:, 3] * gt.boxes[:, 2] * _SHARE_OF_BOX if by_box else gt.area
    return oks_similarity(_poses(pred), _poses(gt), gt.boxes, area, options.sigmas, floor, near_box)


def _complete(side: Annotations, options: SimilarityOptions, threads: int) -> Annotations:
    """Refuse a side that lacks keypoints, or has another number of them than there are sigmas."""
    side = complete_boxes(side, options, threads)
    if not len(side):
        return side
    if side.keypoints is None:
        raise InputError(f"{side.source}: it has no keypoints. Score it with iou_type bbox.")
    points, sigmas = side.keypoints.shape[1], len(options.sigmas)
    if points != sigmas:
        raise InputError(
            f"{side.source}: its objects have {points} keypoints, but there are {sigmas} sigmas "
            f"(by default those of COCO's skeleton). Give {points} tolerances with --sigmas."
        )
    return side


def _from_arrays(side: Annotations) -> Annotations:
    """A pose without a box gets the one around its points."""
    assert side.keypoints is not None
    points, visibility = side.keypoints[:, :, :2], side.keypoints[:, :, 2]
    least, most = points.min(axis=1), points.max(axis=1)
    boxes = np.where(np.isnan(side.boxes), np.hstack([least, most - least]), side.boxes)
    flagged = np.asarray((visibility <= 0).all(axis=1)) if side.score is None else side.flagged
    return replace(side, boxes=boxes, flagged=flagged)


def _check_sigmas(options: SimilarityOptions) -> list[str]:
    """Notice sigmas that were copied from pycocotools without its division by 10."""
    sigmas = options.sigmas
    if sorted(sigmas)[len(sigmas) // 2] <= _LARGE_SIGMA:
        return []
    # Ultralytics' default for a skeleton other than COCO's.
    if np.allclose(sigmas, 1 / len(sigmas), atol=0.005):
        return []
    return [
        f"The sigmas reach {max(sigmas):g}, where COCO's reach 0.107, so nearly any pose matches. "
        "If they were copied from pycocotools, divide them by 10, as it does."
    ]


def _poses(side: Annotations) -> Array:
    """Only a side without objects has no keypoints, and then there is no pair to compare."""
    return np.empty((0, 0, 3)) if side.keypoints is None else side.keypoints


def _drawing(side: Annotations, row: int, digits: int) -> object:
    points = _poses(side)[row]
    shown = points[points[:, 2] > 0] if side.score is None else points
    return np.nan_to_num(shown[:, :2]).round(digits).tolist()


KEYPOINTS = Geometry(
    "keypoints",
    _similarity,
    _complete,
    lambda side, rows: coordinate_columns(_poses(side)[rows]),
    cost=100,
    shape=lambda options: (len(options.sigmas), 3),
    from_arrays=_from_arrays,
    gt_keys=("boxes",),
    label="OKS",
    options=("sigmas",),
    needs_variant=True,
    sizeless=lambda side, options: False,
    reads_area=True,
    check_options=_check_sigmas,
    clipped_points=_poses,
    drawn_as="keypoints",
    drawing=_drawing,
)
BY_BOX = KEYPOINTS._replace(
    name="OKS by the box's area", similarity=partial(_similarity, by_box=True)
)
LABELLED_ONLY = KEYPOINTS._replace(
    name="OKS by the box's area, of labelled points only",
    similarity=partial(_similarity, by_box=True, near_box=False),
)
