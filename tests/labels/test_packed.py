from pathlib import Path

import numpy as np
import pytest

import cveval
from cveval.labels.packed import Packer, unpacked

EDGES = [sign * 2**bit + step for bit in range(63) for sign in (1, -1) for step in (-1, 0)]


@pytest.mark.parametrize("pieces", [1, 7, 400])
def test_every_int64_comes_back(pieces):
    numbers = np.random.default_rng(0).permutation([*EDGES, 2**63 - 1, -(2**63)])
    packer = Packer()
    for piece in np.array_split(numbers, pieces):
        packer.add(piece)
    assert unpacked(packer.planes()).tolist() == numbers.tolist()


def test_the_stored_layout():
    packer = Packer()
    assert unpacked(packer.planes()).tolist() == []
    packer.add(np.array([[1, 128], [300, 127]], np.int32).T)
    assert [plane.tolist() for plane in packer.planes()] == [[1, 128 + 44, 128, 127], [2, 1]]


@pytest.mark.parametrize("task", ["masks", "instances"])
def test_a_result_that_was_saved_with_plain_cells_keeps_them(task):
    stored = cveval.load_result(Path(__file__).parents[1] / f"stored/results/{task}-cells-v1.npz")
    first = [[0, 0, 1], [1, 0, 1], [1, 1, 1], [300, 300, 1]]
    cells, lengths = stored._cells
    assert (sorted(cells[:4].tolist()), lengths.tolist()) == (first, [4, 3])
    assert sorted(cells[4:].tolist()) == [[0, 0, 2], [2, 1, 1], [2, 2, 1]]
