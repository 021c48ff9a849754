"""TIDE's error types (Bolya et al., 2020), and the AP that each costs.

A cost is what AP gains when all errors of one type are put right in the match table, and that
table is accumulated again.
"""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.detection.diagnosis.verdicts import BKG, BOTH, CLS, DUPE, ERROR_TYPES, LOC, Verdicts
from cveval.detection.headline import class_ap, counts_by
from cveval.detection.matching import as_words
from cveval.detection.protocols.summaries import defined_mean

ErrorConvention: TypeAlias = Literal["protocol", "tidecv"]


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
