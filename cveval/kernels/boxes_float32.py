"""Overlap of axis-aligned boxes in float32, whose rounding decides between equal overlaps."""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import inline, kernel
from cveval.jit.types import F64_1D, F64_2D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells


@inline
def _corners(boxes: Array, row: int) -> tuple[np.float32, ...]:
    x, y = boxes[row, 0], boxes[row, 1]
    right, bottom = np.float32(x + boxes[row, 2]), np.float32(y + boxes[row, 3])
    return np.float32(x), np.float32(y), right, bottom


@kernel
def redo_in_float32(
    cells: Cells,
    pred_boxes: F64_2D,
    gt_boxes: F64_2D,
    crowd: Bool_1D,
    pad: float,
    least: float,
    out: Out[F64_1D],
) -> None:
    """Compute each IoU in `out` that is above `least` again, as Ultralytics' `box_iou` does.

    Boxes are xywh. `crowd` and `pad` are as for `box_overlaps`.
    """
    extra, epsilon = np.float32(pad), np.float32(1e-7)
    for span in cells.spans:
        pair = span[PAIR_START]
        for d in range(span[PRED_COUNT]):
            a = _corners(pred_boxes, cells.pred_rows[span[PRED_START] + d])
            area = (a[2] - a[0] + extra) * (a[3] - a[1] + extra)
            for g in range(span[GT_COUNT]):
                if out[pair] > least:
                    row = cells.gt_rows[span[GT_START] + g]
                    b = _corners(gt_boxes, row)
                    width = min(a[2], b[2]) - max(a[0], b[0]) + extra
                    shared = width * (min(a[3], b[3]) - max(a[1], b[1]) + extra)
                    union = (b[2] - b[0] + extra) * (b[3] - b[1] + extra) + area - shared
                    out[pair] = shared / ((area if crowd[row] else union) + epsilon)
                pair += 1
