"""The one-to-one matching of greatest weight: the Python side of `cveval.kernels.assignment`."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.assignment import EDGE, AssignmentSpace, Matrices, Memory, choose_edges


class Matches(NamedTuple):
    """The numbers of the chosen edges, in order, and where those of each matrix end."""

    edges: Array
    ends: Array


def new_memory(bonus: float, keys: int) -> Memory:
    """A memory in which none of `keys` keys has been chosen. Give it each call's `key`."""
    steps = np.zeros(keys + 1, np.int64)
    steps[-1] = 1
    return Memory(bonus, np.empty(0, np.int32), steps)


def match_each(matrices: Matrices, floor: float = 0.0, memory: Memory | None = None) -> Matches:
    """The heaviest matching of each matrix, among its edges that weigh `floor` or more."""
    sizes = np.diff(matrices.starts, axis=0)
    space = AssignmentSpace.of(sizes[:, :EDGE].max(initial=0), sizes[:, EDGE].max(initial=0))
    chosen, ends = np.empty(len(matrices.weight), np.int64), np.empty(len(sizes), np.int64)
    choose_edges(matrices, floor, memory or new_memory(0.0, 0), space, chosen, ends)
    return Matches(chosen[: ends.max(initial=0)], ends)


def heaviest_matching(rows: Array, columns: Array, weights: Array, shape: tuple[int, int]) -> Array:
    """The sorted numbers of the chosen edges, of which no two may join the same row and column.

    They are those that `scipy.optimize.linear_sum_assignment` takes from the negated matrix of
    this shape, even where several matchings weigh the same. The matrix itself is never made.

    >>> heaviest_matching(np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([3, 2, 2]), (2, 2))
    array([1, 2])
    """
    for values, limit in zip((rows, columns, weights), (*shape, np.inf), strict=True):
        if len(values) != len(rows) or not ((values >= 0) & (values < limit)).all():
            raise ValueError(f"Each edge needs a cell within {shape}, and a weight of 0 or more.")
    starts = np.array([(0, 0, 0), (*shape, len(rows))], np.int64)
    edges = rows.astype(np.int32), columns.astype(np.int32), weights.astype(np.float64)
    return match_each(Matrices(starts, *edges)).edges
