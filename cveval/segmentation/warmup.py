"""Compiles the kernels that mask evaluation usually needs."""

import numpy as np

from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from cveval.segmentation.counting import count_cells


def warm_up() -> None:
    """Run each kernel on a tiny input."""
    unfilter_rows(np.zeros(2, np.uint8), 1, np.zeros((2, 1 + ROW_MARGINS), np.uint8))
    for dtype in (np.uint8, np.int64):
        count_cells(np.zeros(1, dtype), np.zeros(1, dtype))
