"""Open Images' groups: one box around many objects, which is found once and absorbs the rest."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import trailing_zeros, without_lowest_one
from cveval.jit.types import F64_1D, I64_1D, Out
from cveval.kernels.matching import Candidates, Lanes, Outcomes, lanes_reached


@kernel
def match_groups(
    groups: Candidates,
    lanes: Lanes,
    gt_ignored: I64_1D,
    score: F64_1D,
    taken: Out[I64_1D],
    out: Out[Outcomes],
) -> None:
    """Where a prediction has hit nothing, let it try the first group that covers most of it.

    The first to reach a group is a true positive if its score is above 0. The others are ignored.
    """
    stop = 0
    while stop < groups.pred.size:
        pred, best, most = groups.pred[stop], groups.gt[stop], groups.similarity[stop]
        while stop < groups.pred.size and groups.pred[stop] == pred:
            if groups.similarity[stop] > most:
                best, most = groups.gt[stop], groups.similarity[stop]
            stop += 1
        won = lanes_reached(most, lanes) & ~out.hit[pred]
        found = won & ~taken[best] & ~gt_ignored[best] if score[pred] > 0 else 0
        taken[best] |= found
        out.hit[pred] |= won
        out.ignored[pred] = out.ignored[pred] & ~won | won & ~found
        while won and out.matched_gt.shape[0]:
            out.matched_gt[pred, lanes.first + trailing_zeros(won)] = best
            won = without_lowest_one(won)
