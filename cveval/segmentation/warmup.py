"""Compiles the kernels that mask evaluation usually needs."""

import numpy as np

from cveval.kernels.label_runs import SCRATCH_SIZE, count_filtered_rows
from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from cveval.segmentation.counting import count_cells


def warm_up() -> None:
    """Run each kernel on a tiny input."""
    row, working = np.zeros(2, np.uint8), np.zeros((4, 1 + ROW_MARGINS), np.uint8)
    unfilter_rows(row, 1, working[:2])
    count_filtered_rows(row, row, working, np.zeros(SCRATCH_SIZE, np.int64))
    for dtype in (np.uint8, np.int64):
        count_cells(np.zeros(1, dtype), np.zeros(1, dtype))
