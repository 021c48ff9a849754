"""Keypoints as a similarity: OKS."""

from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.detection.protocols import Protocol
from cveval.errors import InputError
from cveval.geometry.base import Similarity
from cveval.kernels.cells import Cells
from cveval.kernels.keypoints import oks_exponents


def check_keypoints(side: Annotations, protocol: Protocol) -> None:
    """Refuse a side that lacks keypoints, or has another number of them than there are sigmas."""
    if not len(side):
        return
    if side.keypoints is None:
        raise InputError(f"{side.source}: it has no keypoints. Score it with iou_type bbox.")
    points, sigmas = side.keypoints.shape[1], len(protocol.sigmas)
    if points != sigmas:
        raise InputError(
            f"{side.source}: its objects have {points} keypoints, but there are {sigmas} sigmas "
            f"(by default those of COCO's skeleton). Give {points} tolerances with --sigmas."
        )


def oks_similarity(
    pred: Array, gt: Array, gt_boxes: Array, gt_area: Array, sigmas: Any, floor: float = 0.0
) -> Similarity:
    """The OKS of (n, points, 3) poses, with a sigma for each point. Below `floor` it may be 0."""
    variances = (np.array(sigmas, np.float64) * 2) ** 2

    def fill(cells: Cells, out: Array) -> None:
        exponents = np.empty(len(out) * (len(variances) + 1))
        starts, pairs = np.empty((2, len(out) + 1), np.int64)
        space = np.empty((4, len(variances)))
        found = oks_exponents(
            cells,
            pred,
            gt,
            gt_boxes,
            gt_area,
            variances,
            float(floor),
            space,
            exponents,
            starts,
            pairs,
        )
        # NumPy's own exponential and order of summation set the last bit, as they do in COCO.
        # `reduceat` adds the first term to the sum of the rest, so that first term is a zero.
        sums = np.add.reduceat(np.exp(exponents[: starts[found]]), starts[:found])
        out.fill(0)
        out[pairs[:found]] = sums / (np.diff(starts[: found + 1]) - 1)

    return fill
