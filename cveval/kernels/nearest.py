"""The ground truth that each prediction comes nearest to, in its own class and in any other."""

from typing import NamedTuple

from cveval.jit.kernel import kernel
from cveval.jit.types import F64_2D, I32_1D, I32_2D, Out
from cveval.kernels.matching import Candidates

OWN_CLASS, OTHER_CLASS = range(2)


class Nearest(NamedTuple):
    """Each of shape (prediction, 2): for OWN_CLASS and for OTHER_CLASS."""

    similarity: F64_2D
    # A position in `Cells.gt_rows`.
    gt: I32_2D


@kernel
def find_nearest(pairs: Candidates, label: I32_1D, gt_label: I32_1D, out: Out[Nearest]) -> None:
    """Raise `out` wherever an object is more similar. Of equals, the first stays.

    The labels run along `pred_rows` and `gt_rows` of the cells that the pairs are from.
    """
    for pair in range(pairs.pred.size):
        pred, gt, value = pairs.pred[pair], pairs.gt[pair], pairs.similarity[pair]
        side = OWN_CLASS if gt_label[gt] == label[pred] else OTHER_CLASS
        if value > out.similarity[pred, side]:
            out.similarity[pred, side], out.gt[pred, side] = value, gt
