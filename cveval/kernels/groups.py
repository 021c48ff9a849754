"""Open Images' groups: one box around many objects, which is found once and absorbs the rest."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, I64_1D, Bool_1D, Out
from cveval.kernels.cells import GT_COUNT, GT_START, PAIR_START, PRED_COUNT, PRED_START, Cells
from cveval.kernels.matching import Lanes, Outcomes, lanes_reached


@kernel
def hide_groups(cells: Cells, is_group: Bool_1D, similarities: Out[F64_1D]) -> None:
    """Give groups a similarity that no threshold lets pass."""
    for span in cells.spans:
        for gt in range(span[GT_COUNT]):
            if is_group[cells.gt_rows[span[GT_START] + gt]]:
                for rank in range(span[PRED_COUNT]):
                    similarities[span[PAIR_START] + rank * span[GT_COUNT] + gt] = -1.0


@kernel
def match_groups(
    cells: Cells,
    covered: F64_1D,
    lanes: Lanes,
    gt_ignored: I64_1D,
    is_group: Bool_1D,
    score: F64_1D,
    taken: Out[I64_1D],
    out: Out[Outcomes],
) -> None:
    """Where a prediction has hit nothing, let it try the first group that covers most of it.

    The first to reach a group is a true positive if its score is above 0. The others are ignored.
    `taken` is as long as the most objects in a cell.
    """
    for span in cells.spans:
        first, gt_count = span[GT_START], span[GT_COUNT]
        for gt in range(0 if lanes.resumes else gt_count):
            taken[gt] = 0
        for rank in range(span[PRED_COUNT]):
            start, pred = span[PAIR_START] + rank * gt_count, span[PRED_START] + rank
            best, most = -1, -1.0
            for gt in range(gt_count):
                if is_group[cells.gt_rows[first + gt]] and covered[start + gt] > most:
                    best, most = gt, covered[start + gt]
            if best < 0:
                continue
            won = lanes_reached(most, lanes) & ~out.hit[pred]
            found = won & ~taken[best] & ~gt_ignored[first + best] if score[pred] > 0 else 0
            taken[best] |= found
            out.hit[pred] |= won
            out.ignored[pred] = out.ignored[pred] & ~won | won & ~found
            while won and out.matched_gt.shape[0]:
                out.matched_gt[pred, lanes.first + trailing_zeros(won)] = first + best
                won = without_lowest_one(won)
