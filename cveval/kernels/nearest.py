"""The ground truth that each prediction comes nearest to, in its own class and in any other."""

from typing import NamedTuple

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

OWN_CLASS, OTHER_CLASS = range(2)


class Nearest(NamedTuple):
    """Each of shape (prediction, 2): for OWN_CLASS and for OTHER_CLASS."""

    similarity: F64_2D
    # A position in `Cells.gt_rows`.
    gt: I32_2D


@kernel
def find_nearest(
    cells: Cells, similarities: F64_1D, label: I32_1D, gt_label: I32_1D, out: Out[Nearest]
) -> None:
    """Raise `out` wherever an object of the cell is more similar. Of equals, the first stays.

    The labels run along `cells.pred_rows` and `cells.gt_rows`.
    """
    for span in cells.spans:
        first, gt_count = span[GT_START], span[GT_COUNT]
        for rank in range(span[PRED_COUNT]):
            start, pred = span[PAIR_START] + rank * gt_count, span[PRED_START] + rank
            for gt in range(gt_count):
                value = similarities[start + gt]
                side = OWN_CLASS if gt_label[first + gt] == label[pred] else OTHER_CLASS
                if value > out.similarity[pred, side]:
                    out.similarity[pred, side] = value
                    out.gt[pred, side] = first + gt
