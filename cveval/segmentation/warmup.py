"""Compiles the kernels that mask and panoptic evaluation usually need."""

import numpy as np

from cveval.io.images.png import libdeflate
from cveval.kernels.label_runs import SCRATCH_SIZE, count_filtered_pixels, count_filtered_rows
from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from cveval.kernels.png_files import count_png_files
from cveval.segmentation.labels.counting import count_cells
from cveval.segmentation.surface.distances import band, distances, surfaces


def warm_up(task: str = "masks") -> None:
    """Run each kernel of "masks" or of "contours" on a tiny input."""
    if task == "contours":
        image = np.ones((1, 1), np.uint8)
        (border,), _ = surfaces(image, 1)
        distances(border, border, (1.0, 1.0))
        band(image, 1)
        return
    row, working = np.zeros(2, np.uint8), np.zeros((4, 1 + ROW_MARGINS), np.uint8)
    unfilter_rows(row, 1, working[:2])
    count_filtered_rows(row, row, working, np.zeros(SCRATCH_SIZE, np.int64))
    if library := libdeflate():
        count_png_files(row, row, library, row, working, working, np.zeros(SCRATCH_SIZE, np.int64))
    count_filtered_pixels(row[:0], row[:0], 3, working, np.zeros((2, 3), np.int64))
    for dtype in (np.uint8, np.int64):
        count_cells(np.zeros(1, dtype), np.zeros(1, dtype))
