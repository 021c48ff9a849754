"""Facts about a matrix of class scores, straight from their definitions."""

import numpy as np

from cveval.base.aliases import Array


def describe_rows(scores: Array, gt: Array) -> tuple[Array, Array, Array, Array]:
    """For each row: its best column, the true column's place, its sum and its minimum."""
    ranking = np.argsort(scores, axis=1, kind="stable")[:, ::-1]
    places = (ranking == gt[:, None]).argmax(axis=1)
    return scores.argmax(axis=1), places, scores.sum(axis=1, dtype=np.float64), scores.min(axis=1)


def count_at_levels(column: Array, own: Array) -> list[tuple[float, int, int, float]]:
    """For each distinct score of the `own` samples: (score, tied, between, floor)."""
    rows, ceiling = [], np.inf
    for level in np.unique(column[own])[::-1]:
        between = column[(level < column) & (column < ceiling)]
        rows.append(
            (level, int(np.sum(column == level)), len(between), between.min(initial=np.inf))
        )
        ceiling = level
    return rows


def ranks(column: Array, own: Array) -> Array:
    """For each score: the distinct `own` scores that it reaches, plus those that it passes."""
    levels = np.unique(column[own])
    return (column[:, None] >= levels).sum(axis=1) + (column[:, None] > levels).sum(axis=1)


def count_ranks(column: Array, levels: int) -> list[int]:
    """How often each rank above 0 occurs, the highest first."""
    return [int(np.sum(column == rank)) for rank in range(2 * levels, 0, -1)]
