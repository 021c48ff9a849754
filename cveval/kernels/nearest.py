"""The truths that each detection comes nearest to, in its own class and in any other."""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import kernel
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells

OWN_CLASS, OTHER_CLASS = range(2)


class Nearest(NamedTuple):
    """Each of shape (detection, 2): for OWN_CLASS and for OTHER_CLASS."""

    similarity: Array
    # A position in `Cells.gt_rows`.
    truth: Array


@kernel
def find_nearest(
    cells: Cells, similarities: Array, label: Array, gt_label: Array, out: Nearest
) -> None:
    """Raise `out` wherever a truth of the cell is more similar. Of equals, the first stays.

    The labels run along `cells.pred_rows` and `cells.gt_rows`.
    """
    for span in cells.spans:
        first, truths = span[GT_START], span[GT_COUNT]
        for rank in range(span[PRED_COUNT]):
            start, detection = span[PAIR_START] + rank * truths, span[PRED_START] + rank
            for truth in range(truths):
                value = similarities[start + truth]
                side = OWN_CLASS if gt_label[first + truth] == label[detection] else OTHER_CLASS
                if value > out.similarity[detection, side]:
                    out.similarity[detection, side] = value
                    out.truth[detection, side] = first + truth
