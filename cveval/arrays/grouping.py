"""Rows in groups: the Python side of `cveval.kernels.sorting`."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.kernels.sorting import SortSpace, group_rows, number_values, rows_in_band, sort_groups

NO_LIMIT = 2**31
# Each band of a sort looks at every row, so more would not pay.
_MOST_BANDS = 8
_NO_SCORES, _NO_LABELS, _NO_ROWS = np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32)


def grouped(
    group: Array, count: int, guard: Array, limit: int = NO_LIMIT, threads: int = 1
) -> tuple[Array, Array]:
    """The rows with `0 <= guard < limit`, group by group, and where each group starts."""
    # Each part has a cursor for each group, so many groups leave room for few parts.
    parts = max(1, min(threads, len(group) // max(8 * count, 1 << 16)))
    cursors, offsets = np.zeros((parts, count), np.int64), np.zeros(count + 1, np.int64)

    def visit(rows: Array, part: int) -> None:
        start, stop = (len(group) * end // parts for end in (part, part + 1))
        group_rows(group, guard, limit, start, stop, cursors[part], rows)

    map_tasks(partial(visit, _NO_ROWS), range(parts), parts)
    ends = cursors.cumsum(axis=0) if parts > 1 else cursors
    ends[-1].cumsum(out=offsets[1:])
    cursors[:] = offsets[:-1] + (ends - cursors) if parts > 1 else offsets[:-1]
    rows = np.empty(offsets[-1], np.int32)
    map_tasks(partial(visit, rows), range(parts), parts)
    return rows, offsets


def group_sizes(group: Array, count: int, guard: Array, limit: int = NO_LIMIT) -> Array:
    """How many rows `grouped` would give each group."""
    sizes = np.zeros(count, np.int64)
    group_rows(group, guard, limit, 0, len(group), sizes, _NO_ROWS)
    return sizes


def rows_of(offsets: Array, chosen: Array) -> Array:
    """List the rows of the chosen groups, where group i has those from `offsets[i]` to the next."""
    sizes = offsets[chosen + 1] - offsets[chosen]
    return np.arange(sizes.sum()) + (offsets[chosen + 1] - sizes.cumsum()).repeat(sizes)


def sort_within(
    rows: Array, offsets: Array, *, score: Array = _NO_SCORES, label: Array = _NO_LABELS
) -> None:
    """Sort each group in place: by label, then by falling score, then in its present order."""
    largest = int((offsets[1:] - offsets[:-1]).max(initial=0))
    sort_groups(rows, offsets, score, label, SortSpace.of(largest))


def sort_in_bands(rows: Array, score: Array, threads: int) -> None:
    """Sort one large group as `sort_within` does, with a band of the scores on each thread."""
    bands, sample = min(threads, _MOST_BANDS), np.sort(score[rows[:: len(rows) // 1000 + 1]])
    edges = sample[len(sample) * np.arange(bands - 1, 0, -1) // bands]

    def sorted_band(band: int) -> Array:
        own = np.empty_like(rows)
        count = rows_in_band(rows, score, edges, band, own)
        sort_within(own, np.array([0, count], np.int64), score=score)
        return own[:count]

    np.concatenate(map_tasks(sorted_band, range(bands), threads), out=rows)


def batches(costs: Array, budget: int) -> list[tuple[int, int]]:
    """Cut groups into consecutive (start, stop) ranges that each cost about `budget`.

    A group that costs more is a range of its own.
    """
    spent = np.cumsum(costs)
    if not len(costs) or spent[-1] <= budget:
        return [(0, len(costs))]
    cuts = np.flatnonzero((np.diff(spent // budget) > 0) | (costs[:-1] > budget)) + 1
    return list(pairwise([0, *cuts.tolist(), len(costs)]))


def numbered(values: Array) -> tuple[list[Any], Array]:
    """The distinct values in order of appearance, and each row's position among them."""
    if values.dtype == object:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values], np.int32)
        return list(seen), codes
    codes, room = np.empty(len(values), np.int32), 1 << 13
    while True:
        distinct = np.empty(room, np.int64)
        count = number_values(values, np.zeros(4 * room, np.int32), distinct, codes)
        if count >= 0:
            return distinct[:count].tolist(), codes
        room *= 8
