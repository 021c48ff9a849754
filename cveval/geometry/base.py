"""What a geometry is. Matching knows nothing of it but its similarities."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.kernels.cells import GT_COUNT, Cells

# Fills a flat array with the matrix of each cell. It is called from several threads at once.
Similarity: TypeAlias = Callable[[Cells, Array], None]


class SimilarityOptions(NamedTuple):
    """The fields of a protocol that a geometry may read, under their names there."""

    sigmas: tuple[float, ...]
    dilation_ratio: float
    on_corners: bool
    pixel_pad: float


class Geometry(NamedTuple):
    """One kind of shape, and how two of them are compared."""

    # What a reader must supply: a column of `Annotations`, and the key of a batch's dicts.
    column: str
    # From ground truth, predictions, options and a floor, below which a pair may be given as 0.
    similarity: Callable[[Annotations, Annotations, SimilarityOptions, float], Similarity]
    # Checks the column, and fills in the boxes and areas that come from it, on some threads.
    complete: Callable[[Annotations, SimilarityOptions, int], Annotations]
    # The work that one prediction makes, in pairs of boxes.
    cost: int
    # The shape of one object in a batch; None for masks, which have that of their image.
    shape: Callable[[SimilarityOptions], tuple[int, ...]] | None = None
    # Derives the other columns of a batch, whose boxes are NaN where none was given.
    from_arrays: Callable[[Annotations], Annotations] = lambda side: side
    # What the ground truth of a batch may hold beside the column, areas and flags.
    gt_keys: tuple[str, ...] = ()
    label: str = "IoU"
    # The options that only this geometry takes, and that its results list.
    options: tuple[str, ...] = ()
    # Whether only the protocols that have a variant for it can score it.
    needs_variant: bool = False


def most_truths(cells: Cells) -> int:
    """The number of ground-truth objects in the cell that has the most."""
    return int(cells.spans[:, GT_COUNT].max(initial=0))


def one_cell(pred_count: int, gt_count: int) -> Cells:
    """The cell that pairs every prediction with every ground-truth object."""
    spans = np.array([[0, pred_count, 0, gt_count, 0]], np.int64)
    return Cells(spans, np.arange(pred_count, dtype=np.int32), np.arange(gt_count, dtype=np.int32))


def full_matrix(similarity: Similarity, pred_count: int, gt_count: int) -> Array:
    """The similarity of every prediction (rows) to every ground-truth object (columns)."""
    matrix = np.empty((pred_count, gt_count))
    if matrix.size:
        similarity(one_cell(pred_count, gt_count), matrix.reshape(-1))
    return matrix
