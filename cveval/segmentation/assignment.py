"""The one-to-one matching of greatest weight in a sparse graph."""

import heapq
import math

import numpy as np

from cveval.base.aliases import Array


def heaviest_matching(rows: Array, columns: Array, weights: Array) -> Array:
    """The sorted numbers of the chosen edges. Rows and columns are not negative.

    Each row in turn is added along a shortest augmenting path. Objects overlap few others, so a
    search ends after a few steps, where a dense method would visit every pair.
    """
    links: dict[int, list[tuple[int, float, int]]] = {}
    edges = zip(rows.tolist(), columns.tolist(), weights.tolist(), strict=True)
    for edge, (row, column, weight) in enumerate(edges):
        # A column of its own, at no cost, stands for leaving the row unmatched.
        links.setdefault(row, [(~row, 0.0, -1)]).append((column, -weight, edge))
    prices: dict[int, float] = {}
    owners: dict[int, int] = {}
    held: dict[int, tuple[int, float, int]] = {}
    for first in links:
        settled: dict[int, float] = {}
        reached: dict[int, tuple[float, int, tuple[int, float, int]]] = {}
        queue: list[tuple[float, int]] = []
        row, base = first, 0.0
        while True:
            for link in links[row]:
                column, distance = link[0], base + link[1] - prices.get(link[0], 0.0)
                if column not in settled and distance < reached.get(column, (math.inf,))[0]:
                    reached[column] = distance, row, link
                    heapq.heappush(queue, (distance, column))
            distance, column = heapq.heappop(queue)
            while column in settled:
                distance, column = heapq.heappop(queue)
            settled[column] = distance
            if column not in owners:
                break
            row = owners[column]
            base = distance - held[row][1] + prices.get(column, 0.0)
        for passed, nearer in settled.items():
            prices[passed] = prices.get(passed, 0.0) + nearer - distance
        while True:
            _, row, link = reached[column]
            owners[column], given_up, held[row] = row, held.get(row), link
            if given_up is None:
                break
            column = given_up[0]
    return np.array(sorted(edge for *_, edge in held.values() if edge >= 0), np.int64)
