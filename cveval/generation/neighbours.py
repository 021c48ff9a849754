"""Precision, recall, density and coverage, from blocks of distances.

Each row has a ball that reaches to its k-th nearest other row of the same set.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import stream_tasks
from cveval.generation.features import blocks

# Squared distances come from dot products, whose last bits depend on the block and on the library.
# Those within this share of the squared lengths are equal, so that a tie stays one.
_TIE = 1e-12
# BLAS has threads of its own. A few of ours keep it busy while the distances are sorted.
_MOST_THREADS = 3


class Convention(NamedTuple):
    """A tool's rules for precision and recall."""

    neighbours: int
    # Whether a row on the surface of a ball is inside it.
    is_closed: bool


CONVENTIONS = {"prdc": Convention(5, False), "torch-fidelity": Convention(3, True)}


def block_pairs(real: Array, fake: Array) -> int:
    """Count the blocks of distances that `neighbour_scores` computes."""
    count = len(blocks(real)) + len(blocks(fake))
    return count * (count + 1) // 2


def neighbour_scores(
    real: Array, fake: Array, convention: Convention, threads: int, advance: Callable[[], None]
) -> dict[str, float]:
    """Score two sets that each have more rows than the convention has neighbours."""
    search = _Search(real.mean(axis=0, dtype=np.float64), min(threads, _MOST_THREADS), advance)
    of_real, of_fake = (search.radii(side, convention.neighbours) for side in (real, fake))
    edge = int(convention.is_closed)
    is_precise, is_recalled = np.zeros(len(fake), bool), np.zeros(len(real), bool)
    inside = np.zeros(len(real), np.int64)

    def count(rows: slice, columns: slice) -> tuple[Any, ...]:
        distances = search.distances(real[rows], fake[columns])
        return (
            (distances < of_real[edge, rows, None]).any(axis=0),
            (distances < of_fake[edge, columns]).any(axis=1),
            (distances < of_real[0, rows, None]).sum(axis=1),
        )

    def add(rows: slice, columns: slice, found: tuple[Array, ...]) -> None:
        is_precise[columns] |= found[0]
        is_recalled[rows] |= found[1]
        inside[rows] += found[2]

    search.run(list(product(blocks(real), blocks(fake))), count, add)
    return {
        "precision": float(is_precise.mean()),
        "recall": float(is_recalled.mean()),
        "density": float(inside.sum() / (convention.neighbours * len(fake))),
        "coverage": float((inside > 0).mean()),
    }


class _Search(NamedTuple):
    # Lengths are measured from here, so that a common offset costs no digits.
    centre: Array
    threads: int
    advance: Callable[[], None]

    def distances(self, rows: Array, columns: Array) -> Array:
        """Give the squared distances between two blocks."""
        x, y = rows - self.centre, columns - self.centre
        distances = x @ y.T
        distances *= -2
        distances += _lengths(x)[:, None]
        distances += _lengths(y)
        return distances

    def radii(self, side: Array, neighbours: int) -> Array:
        """Give each ball's squared radius twice: just without its surface, and just with it."""
        nearest = np.full((len(side), neighbours), np.inf)

        def find(rows: slice, columns: slice) -> list[Array]:
            distances = self.distances(side[rows], side[columns])
            if rows == columns:
                np.fill_diagonal(distances, np.inf)
                return [_least(distances, neighbours)]
            return [_least(distances, neighbours), _least(distances.T, neighbours)]

        def add(rows: slice, columns: slice, found: list[Array]) -> None:
            for block, near in zip((rows, columns), found, strict=False):
                nearest[block] = _least(np.hstack([nearest[block], near]), neighbours)

        self.run(list(combinations_with_replacement(blocks(side), 2)), find, add)
        radii = nearest.max(axis=1)
        lengths = np.concatenate([_lengths(side[block] - self.centre) for block in blocks(side)])
        slack = _TIE * (lengths + radii)
        return np.array([radii - slack, np.nextafter(radii + slack, np.inf)])

    def run(
        self, pairs: list[tuple[slice, slice]], work: Callable[..., Any], add: Callable[..., None]
    ) -> None:
        """Call `work` on each pair of blocks, and give `add` the pair and what was found."""

        def consume(done: tuple[Any, ...]) -> None:
            add(*done)
            self.advance()

        stream_tasks(lambda pair: (*pair, work(*pair)), pairs, self.threads, consume)


def _lengths(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _least(values: Array, count: int) -> Array:
    """Give up to `count` of the least values of each row, in any order."""
    return np.partition(values, min(count, values.shape[1]) - 1, axis=1)[:, :count].copy()
