"""TIDE's error types (Bolya et al., 2020), and the AP that each costs.

A cost is what AP gains when all errors of one type are put right in the match table, and that
table is accumulated again.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.selection import best_of_each_image
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.detection.headline import class_ap, counts_by, headline_only
from cveval.detection.matching import MatchTable, as_words, in_lane, match_detections
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import Protocol
from cveval.detection.summaries import defined_mean
from cveval.grouping import batches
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
ErrorConvention: TypeAlias = Literal["protocol", "tidecv"]
_PAIRS_A_TASK = 1 << 20
_TIDECV_CAP = 100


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

    def missed(self, kept: Array) -> Array:
        """For each object, whether it counts and none of the `kept` predictions hits it."""
        assert self.table.matched_gt is not None
        missed = self.counted.copy()
        missed[self.table.matched_gt[self.hit & kept, 0]] = False
        return missed


def judge(
    inputs: Inputs, hit_iou: float, background_iou: float, threads: int, like_tidecv: bool = False
) -> Verdicts:
    """Match at one overlap, and give each false positive the first type that fits."""
    protocol = replace(headline_only(inputs.protocol), iou_thresholds=(hit_iou,))
    gt, pred = inputs.gt, inputs.pred
    if like_tidecv:
        points = tuple(point / 100 for point in range(101))
        protocol = replace(protocol, recall_points=points, epsilon=0.0, interpolation="points")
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

    aimed_at = nearest.gt[np.arange(len(kind)), np.where(kind == LOC, OWN_CLASS, OTHER_CLASS)]
    claimants = np.flatnonzero((kind == LOC) | (kind == CLS))
    claimants = claimants[~np.isin(aimed_at[claimants], table.matched_gt[hit, 0])]
    claimants = claimants[np.lexsort((table.rows[claimants], -table.score[claimants]))]
    claimed, first = np.unique(aimed_at[claimants], return_index=True)
    claim = np.full(len(kind), -1)
    claim[claimants[first]] = claimed
    return Verdicts(table, protocol, hit, scored & ~hit, kind, counted, claim)


def error_costs(
    verdicts: Verdicts, classes: int, threads: int, like_tidecv: bool = False
) -> tuple[float, dict[str, dict[str, float]]]:
    """The AP as it is, and the `count` and `cost` of each of `ERROR_TYPES`."""
    table, hit, false, counted = verdicts.table, verdicts.hit, verdicts.false, verdicts.counted
    as_ranked = np.arange(len(hit))
    # Once it has fixed anything, tidecv ranks its errors before hits of an equal score.
    once_fixed = np.argsort(hit, kind="stable") if like_tidecv else as_ranked

    def ap(
        hits: Array = hit,
        misses: Array = false,
        gt_counted: Array = counted,
        label: Array = table.label,
        score: Array = table.score,
        order: Array = once_fixed,
    ) -> float:
        kept = order[(hits | misses)[order]]
        changed = replace(
            table,
            **{key: getattr(table, key)[kept] for key in ("rows", "image", "rank")},
            label=label[kept],
            score=score[kept],
            hit=as_words(hits[kept][None]),
            ignored=np.zeros((1, len(kept)), np.int64),
            gt_ignored=as_words(~gt_counted[None]),
            matched_gt=None,
        )
        scores = class_ap(changed, classes, verdicts.protocol, threads)
        if like_tidecv:
            scores[np.isnan(scores) & (counts_by(label, hits | misses, len(scores)) > 0)] = 0
        return defined_mean(scores)

    missed = verdicts.missed(hit)
    detected, claimed = counted & ~missed, np.isin(np.arange(len(counted)), verdicts.claim)
    fixed = []
    for kind in (CLS, LOC, BOTH, DUPE, BKG):
        errors, label = verdicts.kind == kind, table.label.copy()
        promoted = errors & (verdicts.claim >= 0)
        label[promoted] = table.gt_label[verdicts.claim[promoted]]
        fixed.append((errors, ap(hit | promoted, false & ~errors, label=label)))
    fixed += [
        (missed & ~claimed, ap(gt_counted=detected | claimed)),
        (false, ap(score=hit.astype(float))),
        (missed, ap(gt_counted=detected)),
    ]
    base = ap(order=as_ranked)
    return base, {
        # With all ground truth gone there is no AP, and nothing left to lose.
        name: {"count": int(errors.sum()), "cost": max((1.0 if np.isnan(new) else new) - base, 0.0)}
        for name, (errors, new) in zip(ERROR_TYPES, fixed, strict=True)
    }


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
        some = spans[slice(*part)].copy()
        pairs = np.empty(some[:, -1].sum())
        some[:, -1] = np.cumsum(some[:, -1]) - some[:, -1]
        cells = Cells(some, table.rows, gt_rows)
        if len(pairs):
            similarity(cells, pairs)
            find_nearest(cells, pairs, table.label, gt_label, out)

    map_tasks(compare, batches(spans[:, -1], _PAIRS_A_TASK), threads)
    return Nearest(out.similarity, np.append(places, -1)[out.gt])
