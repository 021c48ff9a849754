"""Joins the match tables of several sets of images."""

from collections.abc import Sequence

import numpy as np

from cveval.annotations.slicing import offsets_of, stretches
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.detection.matching import MatchTable

# Fewer rows are not worth a thread.
_THREADED_ROWS = 1 << 16


def join_tables(
    tables: Sequence[MatchTable], places: Sequence[Array], words: int, threads: int = 1
) -> MatchTable:
    """One table from several, in which image i of table t is at `places[t][i]`.

    An image whose place is -1 is left out, and no two have the same place. Labels and rows are
    copied as they are. `words` is the number of words that the lanes fill.
    """
    shared: dict[str, type | None] = {"rows": np.int32, "label": np.int32}
    pred = shared | {"score": np.float64, "rank": np.int32, "hit": None, "ignored": None}
    gt = shared | {"ignored": None}
    return MatchTable(
        **_join_columns(tables, places, "", pred, words, threads),
        **_join_columns(tables, places, "gt_", gt, words, threads),
    )


def take_images(table: MatchTable, images: Array) -> MatchTable:
    """Cut out the table of some images, at a cost that grows with their rows alone."""

    def taken(prefix: str, names: Sequence[str]) -> dict[str, Array]:
        image = getattr(table, prefix + "image")
        starts, stops = (image.searchsorted((images + end).astype(image.dtype)) for end in (0, 1))
        counts = stops - starts
        rows = stretches(starts, counts)
        columns = {prefix + name: getattr(table, prefix + name).take(rows, -1) for name in names}
        return columns | {prefix + "image": np.arange(len(images), dtype=np.int32).repeat(counts)}

    pred = taken("", ("rows", "label", "score", "rank", "hit", "ignored"))
    return MatchTable(**pred, **taken("gt_", ("rows", "label", "ignored")))


def _join_columns(
    tables: Sequence[MatchTable],
    places: Sequence[Array],
    prefix: str,
    types: dict[str, type | None],
    words: int,
    threads: int,
) -> dict[str, Array]:
    """The predictions or the ground truth. A column whose type is None holds words of lanes."""
    counts = np.zeros(max((int(at.max(initial=-1)) + 1 for at in places), default=0), np.int64)
    starts = []
    for table, at in zip(tables, places, strict=True):
        image = getattr(table, prefix + "image")
        starts.append(image.searchsorted(np.arange(len(at) + 1, dtype=image.dtype)))
        counts[at[at >= 0]] = np.diff(starts[-1])[at >= 0]
    offsets = offsets_of(counts)
    total = int(offsets[-1])
    columns = {
        prefix + name: np.empty(total, dtype) if dtype else np.empty((words, total), np.int64)
        for name, dtype in types.items()
    }

    def copy(number: int) -> None:
        kept = places[number] >= 0
        at = places[number][kept]
        source = slice(None) if kept.all() else stretches(starts[number][:-1][kept], counts[at])
        target = stretches(offsets[at], counts[at])
        for name, column in columns.items():
            given = np.atleast_2d(getattr(tables[number], name))
            for out, values in zip(np.atleast_2d(column), given, strict=True):
                out[target] = values[source]

    map_tasks(copy, range(len(tables)), threads if total > _THREADED_ROWS else 1)
    return columns | {prefix + "image": np.arange(len(counts), dtype=np.int32).repeat(counts)}
