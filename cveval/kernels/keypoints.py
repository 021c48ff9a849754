"""The exponents of object keypoint similarity (OKS)."""

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, F64_2D, F64_3D, I64_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

_EPSILON = 2.0**-52
# The exponential is left out for a pair whose bound falls short by more than any rounding.
_SAFETY = 1 - 1e-9


@kernel
def oks_exponents(
    cells: Cells,
    pred: F64_3D,
    gt: F64_3D,
    gt_boxes: F64_2D,
    gt_area: F64_1D,
    variances: F64_1D,
    floor: float,
    near_box: bool,
    space: Out[F64_2D],
    exponents: Out[F64_1D],
    starts: Out[I64_1D],
    pairs: Out[I64_1D],
) -> int:
    """List the pairs that may reach `floor`, and return their number.

    Pair `pairs[i]` gets the stretch of `exponents` from `starts[i]` to `starts[i + 1]`: minus
    infinity, then one exponent for each labelled point. The OKS is the mean exponential of those.
    Against a truth with no labelled point, distance is measured to its box grown threefold if
    `near_box`; otherwise its pairs are not listed.
    """
    points = variances.size
    across, down, spread, labelled, reach = space[0], space[1], space[2], space[3], space[4]
    listed = used = 0
    for span in cells.spans:
        for g in range(span[GT_COUNT]):
            row = cells.gt_rows[span[GT_START] + g]
            gt_pose, scale, count = gt[row], gt_area[row] + _EPSILON, 0
            for point in range(points):
                labelled[count] = point
                count += gt_pose[point, 2] > 0
            if count == 0 and not near_box:
                continue
            terms = count if count else points
            for term in range(terms):
                spread[term] = variances[int(labelled[term]) if count else term]
                reach[term] = 2 * scale * spread[term]
            x, y, w, h = gt_boxes[row, 0], gt_boxes[row, 1], gt_boxes[row, 2], gt_boxes[row, 3]
            for d in range(span[PRED_COUNT]):
                pred_pose = pred[cells.pred_rows[span[PRED_START] + d]]
                for term in range(count):
                    at = np.uint32(labelled[term])
                    across[term] = pred_pose[at, 0] - gt_pose[at, 0]
                    down[term] = pred_pose[at, 1] - gt_pose[at, 1]
                for point in range(0 if count else points):
                    u, v = pred_pose[point, 0], pred_pose[point, 1]
                    across[point] = max(0.0, x - w - u) + max(0.0, u - (x + w * 2))
                    down[point] = max(0.0, y - h - v) + max(0.0, v - (y + h * 2))
                bound = 0.0
                for term in range(terms):
                    across[term] = across[term] * across[term] + down[term] * down[term]
                    down[term] = reach[term] / (
                        reach[term] + across[term]
                    )  # No less than the exponential.
                for term in range(terms):
                    bound += down[term]
                if not scale > 0 or not bound < floor * terms * _SAFETY:
                    out = exponents[used + 1 : used + 1 + terms]
                    for term in range(terms):
                        out[term] = -(across[term] / spread[term] / scale / 2)
                    exponents[used], starts[listed] = -np.inf, used
                    pairs[listed] = span[PAIR_START] + d * span[GT_COUNT] + g
                    listed, used = listed + 1, used + 1 + terms
    starts[listed] = used
    return listed
