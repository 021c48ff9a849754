"""What became of each prediction at one overlap, by TIDE's error types (Bolya et al., 2020)."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.selection import best_of_each_image
from cveval.arrays.grouping import batches
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.detection.curves import AT_POINTS
from cveval.detection.headline import headline_only
from cveval.detection.matching import MatchTable, in_lane, match_detections
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import Protocol
from cveval.geometry.candidates import candidates, laid_out
from cveval.kernels.cells import Cells
from cveval.kernels.nearest import OTHER_CLASS, OWN_CLASS, Nearest, find_nearest

ERROR_TYPES = {
    "Cls": "right place, wrong class",
    "Loc": "right class, too little overlap",
    "Both": "wrong class and too little overlap",
    "Dupe": "another prediction took the object",
    "Bkg": "no object there",
    "Miss": "nothing came near the object",
    "FalsePos": "all false positives together",
    "FalseNeg": "all missed objects together",
}
CLS, LOC, BOTH, DUPE, BKG, NO_ERROR = range(6)
_PAIRS_A_TASK = 1 << 20
_TIDECV_CAP = 100
BACKGROUND_IOU = 0.1


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What became of each row of a match table that has one lane."""

    table: MatchTable
    protocol: Protocol
    # For each prediction.
    hit: Array
    false: Array
    kind: Array
    # For each ground-truth object.
    counted: Array
    # For each prediction: the missed object that it would take if it were put right, or -1.
    claim: Array
    # For each prediction: the object that it took or that its error is about, or -1, and their
    # overlap. Older pickles have neither.
    partner: Array | None = None
    overlap: Array | None = None

    def missed(self, kept: Array) -> Array:
        """For each object, whether it counts and none of the `kept` predictions hits it."""
        assert self.table.matched_gt is not None
        missed = self.counted.copy()
        missed[self.table.matched_gt[self.hit & kept, 0]] = False
        return missed

    def found_from(self) -> Array:
        """For each object, the score of the prediction that hits it, or minus infinity."""
        assert self.table.matched_gt is not None
        scores = np.full(len(self.counted), -np.inf)
        np.maximum.at(scores, self.table.matched_gt[self.hit, 0], self.table.score[self.hit])
        return scores


def judge(
    inputs: Inputs, hit_iou: float, background_iou: float, threads: int, like_tidecv: bool = False
) -> Verdicts:
    """Match at one overlap, and give each false positive the first type that fits."""
    protocol = replace(headline_only(inputs.protocol), iou_thresholds=(hit_iou,))
    gt, pred = inputs.gt, inputs.pred
    if like_tidecv:
        points = tuple(point / 100 for point in range(101))
        protocol = replace(protocol, recall_points=points, epsilon=0.0, interpolation=AT_POINTS)
        pred = best_of_each_image(pred, _TIDECV_CAP)
    table = match_detections(gt, pred, protocol, threads, with_gt=True)
    assert table.matched_gt is not None
    within_cap, counted = table.rank < protocol.max_dets[-1], ~in_lane(table.gt_ignored, 0)
    scored = within_cap & ~in_lane(table.ignored, 0)
    hit = scored & in_lane(table.hit, 0)

    nearest = _nearest(gt, pred, table, counted, protocol, background_iou, threads)
    own, other = nearest.similarity.T
    tests = {
        LOC: (background_iou <= own) & (own <= hit_iou) & (own > 0),
        CLS: (other >= hit_iou) & (other > 0),
        DUPE: (own >= hit_iou) & (own > 0),
        BKG: np.maximum(own, other) <= background_iou,
    }
    kind = np.select(list(tests.values()), list(tests), BOTH)
    # tidecv types a prediction on a crowd too, and may make a hit of it.
    kind[hit | ~(within_cap if like_tidecv else scored)] = NO_ERROR

    side = np.arange(len(kind)), np.where((kind == LOC) | (kind == DUPE), OWN_CLASS, OTHER_CLASS)
    aimed_at = nearest.gt[side]
    claimants = np.flatnonzero((kind == LOC) | (kind == CLS))
    claimants = claimants[~np.isin(aimed_at[claimants], table.matched_gt[hit, 0])]
    claimants = claimants[np.lexsort((table.rows[claimants], -table.score[claimants]))]
    claimed, first = np.unique(aimed_at[claimants], return_index=True)
    claim = np.full(len(kind), -1)
    claim[claimants[first]] = claimed
    partner = np.where(
        kind == NO_ERROR, table.matched_gt[:, 0], np.where(kind == BKG, -1, aimed_at)
    )
    overlap = np.where(
        kind == NO_ERROR, matched_similarity(inputs, table), nearest.similarity[side]
    )
    overlap[partner < 0] = np.nan
    return Verdicts(table, protocol, hit, scored & ~hit, kind, counted, claim, partner, overlap)


def _nearest(
    gt: Annotations,
    pred: Annotations,
    table: MatchTable,
    counted: Array,
    protocol: Protocol,
    floor: float,
    threads: int,
) -> Nearest:
    """Among the objects that count in each prediction's image, by their place in the table."""
    places = np.flatnonzero(counted)
    places = places[np.lexsort((table.gt_rows[places], table.gt_image[places]))]
    gt_rows, gt_label = table.gt_rows[places], table.gt_label[places]
    edges = np.arange(len(gt.images) + 1)
    starts, gt_starts = (np.searchsorted(i, edges) for i in (table.image, table.gt_image[places]))
    pred_counts, gt_counts = np.diff(starts), np.diff(gt_starts)
    spans = np.column_stack(
        [starts[:-1], pred_counts, gt_starts[:-1], gt_counts, pred_counts * gt_counts]
    )
    spans = spans[spans[:, -1] > 0].astype(np.int64)
    similarity = protocol.similarity(gt, pred, floor)
    out = Nearest(np.zeros((len(table.rows), 2)), np.full((len(table.rows), 2), -1, np.int32))

    def compare(part: tuple[int, int]) -> None:
        cells = laid_out(Cells(spans, table.rows, gt_rows), spans[slice(*part)].copy())
        for pairs in candidates(similarity, cells, sys.float_info.min):
            find_nearest(pairs, table.label, gt_label, out)

    map_tasks(compare, batches(spans[:, -1], _PAIRS_A_TASK), threads)
    return Nearest(out.similarity, np.append(places, -1)[out.gt])


def matched_similarity(inputs: Inputs, table: MatchTable, lane: int = 0) -> Array:
    """The IoU or OKS of each prediction with the object that it took, or 0."""
    assert table.matched_gt is not None
    matched = np.flatnonzero(table.matched_gt[:, lane] >= 0)
    places, ones = np.arange(len(matched), dtype=np.int64), np.ones(len(matched), np.int64)
    spans = np.column_stack([places, ones, places, ones, places])
    pairs, values = np.empty(len(matched)), np.zeros(len(table.rows))
    if len(matched):
        cells = Cells(spans, table.rows[matched], table.gt_rows[table.matched_gt[matched, lane]])
        inputs.protocol.similarity(inputs.gt, inputs.pred)(cells, pairs)
    values[matched] = pairs
    return values
