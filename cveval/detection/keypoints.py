"""Keypoints as a similarity: OKS."""

import numpy as np

from cveval.aliases import Array
from cveval.detection.columns import Annotations
from cveval.detection.protocols import Protocol
from cveval.detection.similarity import Similarity
from cveval.errors import InputError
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


def keypoint_similarity(
    gt: Annotations, pred: Annotations, protocol: Protocol, floor: float
) -> Similarity:
    """OKS, for sides that passed `check_keypoints`. A pair below `floor` may be given as 0."""
    variances = (np.array(protocol.sigmas) * 2) ** 2

    def fill(cells: Cells, out: Array) -> None:
        assert pred.keypoints is not None and gt.keypoints is not None
        exponents = np.empty(len(out) * (len(variances) + 1))
        starts, pairs = np.empty((2, len(out) + 1), np.int64)
        space = np.empty((4, len(variances)))
        truth = gt.keypoints, gt.boxes, gt.area
        found = oks_exponents(
            cells, pred.keypoints, *truth, variances, floor, space, exponents, starts, pairs
        )
        # NumPy's own exponential and order of summation set the last bit, as they do in COCO.
        # `reduceat` adds the first term to the sum of the rest, so that first term is a zero.
        sums = np.add.reduceat(np.exp(exponents[: starts[found]]), starts[:found])
        out.fill(0)
        out[pairs[:found]] = sums / (np.diff(starts[: found + 1]) - 1)

    return fill
