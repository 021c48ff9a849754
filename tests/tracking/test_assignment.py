import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from cveval.arrays.assignment import heaviest_matching
from tests.reference.assignment import assignment


def matrices(seed, count, largest):
    """Few different weights, so that optima tie, and inexact ones, so that rounding decides."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = rng.integers(0, rng.choice([4, 12, largest]), 2)
        weights = rng.integers(1, rng.choice([2, 3, 6, 999]), shape) / rng.choice([1, 3, 7, 10])
        weights = weights + rng.choice([0, 0, 1000]) * (rng.random(shape) < 0.2)
        weights = weights * rng.choice([1, 1, 1e-17]) ** (rng.random(shape) < 0.3)
        yield weights * (rng.random(shape) < rng.choice([0.05, 0.15, 0.4, 1]))


def chosen_cells(weights, seed=0):
    cells = np.random.default_rng(seed).permutation(np.argwhere(weights))
    chosen = heaviest_matching(*cells.T, weights[tuple(cells.T)], weights.shape)
    return sorted(map(tuple, cells[chosen].tolist()))


def cells_of(weights, rows, columns):
    return [cell for cell in zip(rows.tolist(), columns.tolist(), strict=True) if weights[cell]]


def test_ties_fall_as_in_scipy():
    for weights in matrices(0, 6000, 60):
        assert chosen_cells(weights) == cells_of(weights, *linear_sum_assignment(-weights))


def test_equals_its_twin():
    for weights in matrices(1, 300, 20):
        assert chosen_cells(weights) == cells_of(weights, *assignment(weights))


def test_a_row_that_overlaps_nothing_changes_the_pick():
    assert chosen_cells(np.array([[1.0, 1.0]])) == [(0, 0)]
    assert chosen_cells(np.array([[0.0, 0.0], [1.0, 1.0]])) == [(1, 1)]


def test_a_long_chain_of_ties():
    count = 200_000
    rows = np.arange(count).repeat(2)
    columns = rows + np.tile([0, 1], count)
    chosen = heaviest_matching(rows, columns, np.full(2 * count, 1 / 3), (count, count + 1))
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == count


@pytest.mark.parametrize("edge", [(2, 0, 1), (0, -1, 1), (0, 0, -1), (0, 0, np.nan)])
def test_refuses_an_edge_that_it_cannot_take(edge):
    with pytest.raises(ValueError, match="Each edge needs"):
        heaviest_matching(*np.array(edge)[:, None], (2, 2))
