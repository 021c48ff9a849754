"""The one-to-one matching of greatest weight: the Python side of `cveval.kernels.assignment`."""

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.assignment import AssignmentSpace, choose_edges


def heaviest_matching(rows: Array, columns: Array, weights: Array, shape: tuple[int, int]) -> Array:
    """The sorted numbers of the chosen edges, of which no two may join the same row and column.

    They are those that `scipy.optimize.linear_sum_assignment` takes from the negated matrix of
    this shape, even where several matchings weigh the same. Time and memory follow the edges.

    >>> heaviest_matching(np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([3, 2, 2]), (2, 2))
    array([1, 2])
    """
    rows, columns = (np.ascontiguousarray(side, np.int32) for side in (rows, columns))
    weights, chosen = np.ascontiguousarray(weights, np.float64), np.empty(len(rows), bool)
    if not len(rows) == len(columns) == len(weights):
        raise ValueError("Each edge needs a row, a column and a weight.")
    space = AssignmentSpace.of(max(shape), len(rows))
    if (bad := choose_edges(rows, columns, weights, *shape, space, chosen)) >= 0:
        raise ValueError(f"Edge {bad} is outside {shape}, or its weight is negative or not finite.")
    return np.flatnonzero(chosen)
