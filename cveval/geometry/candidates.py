"""The pairs that can match, which is all that matching sees of a geometry."""

from collections.abc import Callable, Iterator

import numpy as np

from cveval.base.aliases import Array
from cveval.geometry.base import Similarity, pieces
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells
from cveval.kernels.matching import Candidates, list_candidates

# The most pairs whose similarities are held at once, unless the cells have under four times that.
_PIECE = 1 << 19
# A cell with more pairs than a piece is searched by a tree, if it has more objects than this.
_CROWDED = 256


class Local:
    """A similarity that is below its floor for shapes that lie apart.

    `extents` takes rows of the predictions and of the ground truth, and gives for each the xyxy
    boxes that must touch. `search` gives the candidates of some cells at a floor, with no matrix.
    """

    def __init__(
        self,
        fill: Similarity,
        extents: Callable[[Array, Array], tuple[Array, Array]],
        search: Callable[[Cells, float], Iterator[Candidates]] | None = None,
    ) -> None:
        self.fill, self.extents, self.search = fill, extents, search

    def __call__(self, cells: Cells, out: Array) -> None:
        self.fill(cells, out)


def candidates(similarity: Similarity, cells: Cells, floor: float) -> Iterator[Candidates]:
    """Give the pairs that reach `floor`, in parts of bounded size. Each cell's come in order.

    A part is valid only until the next is asked for.
    """
    spans = cells.spans
    if isinstance(similarity, Local) and floor > 0 and _pair_count(cells) > _PIECE:
        gt_counts = spans[:, GT_COUNT]
        crowded = (gt_counts > _CROWDED) & (spans[:, PRED_COUNT] * gt_counts > _PIECE)
        for span in spans[crowded]:
            yield from _among_neighbours(similarity, cells, span, floor)
        cells = laid_out(cells, spans[~crowded]) if crowded.any() else cells
    yield from _among_all(similarity, cells, floor)


def of_matrices(similarity: Similarity, cells: Cells, floor: float) -> Candidates:
    """Find the pairs that reach `floor` from the whole matrix of every cell."""
    similarities = np.empty(_pair_count(cells))
    if len(similarities):
        similarity(cells, similarities)
    return reaching(cells, similarities, floor)


def reaching(cells: Cells, similarities: Array, floor: float) -> Candidates:
    """List the pairs of the cells' matrices that reach `floor`."""
    room = Candidates.of(len(similarities))
    return room.take(slice(list_candidates(cells, similarities, floor, room)))


def _among_all(similarity: Similarity, cells: Cells, floor: float) -> Iterator[Candidates]:
    if isinstance(similarity, Local) and similarity.search and floor > 0:
        yield from similarity.search(cells, floor)
    elif _pair_count(cells) > 4 * _PIECE:
        for piece, _ in pieces(cells, _PIECE):
            yield of_matrices(similarity, piece, floor)
    else:
        yield of_matrices(similarity, cells, floor)


def _among_neighbours(
    similarity: Local, cells: Cells, span: Array, floor: float
) -> Iterator[Candidates]:
    """Make each prediction a cell of its own, with the objects that it touches."""
    from cveval.arrays.neighbours import touching

    rows = cells.pred_rows[span[PRED_START] :][: span[PRED_COUNT]]
    gt_rows = cells.gt_rows[span[GT_START] :][: span[GT_COUNT]]
    for pred, gt in touching(*similarity.extents(rows, gt_rows), _PIECE):
        starts = np.flatnonzero(np.diff(pred, prepend=-1))
        spans = np.ones((len(starts), 5), np.int64)
        spans[:, PRED_START], spans[:, GT_START] = span[PRED_START] + pred[starts], starts
        spans[:, GT_COUNT] = np.diff(starts, append=len(pred))
        near = laid_out(cells._replace(gt_rows=gt_rows[gt]), spans)
        for found in _among_all(similarity, near, floor):
            yield found._replace(gt=gt[found.gt] + np.int32(span[GT_START]))


def laid_out(cells: Cells, spans: Array) -> Cells:
    """Give the cells these spans, whose matrices are first placed one after another."""
    pairs = spans[:, PRED_COUNT] * spans[:, GT_COUNT]
    spans[:, PAIR_START] = np.cumsum(pairs) - pairs
    return cells._replace(spans=spans)


def _pair_count(cells: Cells) -> int:
    if not len(cells.spans):
        return 0
    last = cells.spans[-1].tolist()
    return last[PAIR_START] + last[PRED_COUNT] * last[GT_COUNT]
