"""Ultralytics' curves and Open Images' matching, straight from their descriptions."""

import numpy as np

from cveval.base.aliases import Array


def sampled_ap(hits: Array, gt_count: int, ramp: bool) -> float:
    """The trapezoid area of 101 linear samples of the envelope through every rank."""
    if not len(hits):
        return 0.0
    found = np.cumsum(hits)
    recall, precision = list(found / gt_count), list(found / np.arange(1, len(hits) + 1))
    end = [1.0] if ramp else [recall[-1], 1.0]
    recall, precision = [0.0, *recall, *end], [1.0, *precision] + [0.0] * len(end)
    envelope = [max(precision[at:]) for at in range(len(precision))]
    samples = np.interp(np.linspace(0, 1, 101), recall, envelope)
    return (samples.sum() - (samples[0] + samples[-1]) / 2) / 100


def match_with_groups(
    overlaps: Array, is_group: Array, scores: Array, threshold: float
) -> list[bool | None]:
    """For each ranked prediction, whether it is a true positive; None if a group absorbs it."""
    taken: set[int] = set()
    outcomes: list[bool | None] = []
    for row, score in zip(overlaps, scores, strict=True):
        single, group = (np.where(kind, row, -1) for kind in (~is_group, is_group))
        if single.max(initial=-1) >= threshold and single.argmax() not in taken:
            taken.add(int(single.argmax()))
            outcomes.append(True)
        elif group.max(initial=-1) >= threshold:
            outcomes.append(True if score > 0 and group.argmax() not in taken else None)
            taken.add(int(group.argmax()))
        else:
            outcomes.append(False)
    return outcomes
