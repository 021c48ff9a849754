"""Counts how often each pair of labels occurs."""

from cveval.jit.kernel import kernel
from cveval.jit.types import I64_1D, I64_2D, Out


@kernel
def count_label_pairs(gt: I64_1D, pred: I64_1D, counts: Out[I64_2D]) -> int:
    """Add flat, equally long label arrays into counts[gt, pred].

    Returns the first position whose labels lie outside `counts`, or -1.
    """
    rows, columns = counts.shape
    for i in range(min(gt.size, pred.size)):
        if not (0 <= gt[i] < rows and 0 <= pred[i] < columns):
            return i
        counts[gt[i], pred[i]] += 1
    return -1
