"""The state of `MeanAveragePrecision`: the matches of each batch as one flat array of int64.

torchmetrics copies, saves and gathers only tensors. These can be laid end to end and read again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.detection.matching import MatchTable
from cveval.detection.merging import join_tables
from cveval.errors import InputError

_INDICES, _WORDS = (
    ("image", "label", "rank", "gt_image", "gt_label"),
    ("hit", "ignored", "gt_ignored"),
)
_REPEAT = b"+"


class BatchMatches(NamedTuple):
    """One batch under each of the metric's matchings."""

    # Rising. The tables' labels are indices into this.
    labels: Array
    # For each image, the number of its predictions and that of its objects.
    counts: Array
    tables: list[MatchTable]
    # For each table, on request: the image, the label and the IoU matrix of each cell.
    ious: list[list[tuple[int, int, Array]]]


def flattened(batch: BatchMatches, stamp: bytes, is_repeat: bool = False) -> Array:
    """The number of parts, their lengths, and the parts. `stamp` stands for the settings.

    A repeat is a batch that the state holds under other settings too, as in a compute group.
    """
    mark = _REPEAT if is_repeat else b""
    parts = [np.frombuffer(stamp + mark, np.uint8), batch.labels, batch.counts]
    for table, cells in zip(batch.tables, batch.ious, strict=True):
        values = np.concatenate([np.empty(0), *(matrix.ravel() for _, _, matrix in cells)])
        parts += [getattr(table, name) for name in (*_INDICES, *_WORDS)]
        parts += [table.score.view(np.int64), values.view(np.int64)]
        parts.append(np.array([(i, label, *one.shape) for i, label, one in cells], np.int64))
    lengths = np.array([len(parts), *(part.size for part in parts)])
    return np.concatenate([lengths, *(part.ravel() for part in parts)], dtype=np.int64)


def _parts(flats: Sequence[Array]) -> Iterator[Iterator[Array]]:
    """Yield the parts of each flat form. An array may hold several, end to end."""
    for flat in flats:
        while len(flat):
            ends = np.cumsum([flat[0] + 1, *flat[1 : flat[0] + 1]]).tolist()
            yield iter(np.split(flat[: ends[-1]], ends[:-1])[1:])
            flat = flat[ends[-1] :]


def unflattened(flats: Sequence[Array], stamp: bytes, words: int) -> Iterator[BatchMatches]:
    """Read the flat forms that have this stamp. Every batch must have one."""
    lacking = 0
    for parts in _parts(flats):
        own_stamp = bytes(next(parts).tolist())
        lacking += len(own_stamp) == len(stamp)
        if not own_stamp.startswith(stamp):
            continue
        lacking -= 1
        batch = BatchMatches(next(parts), next(parts).reshape(-1, 2), [], [])
        for first in parts:
            own = [first, *(next(parts) for _ in _INDICES[1:])]
            columns = {name: a.astype(np.int32) for name, a in zip(_INDICES, own, strict=True)}
            columns |= {name: next(parts).reshape(words, -1) for name in _WORDS}
            score, values = next(parts).view(np.float64), next(parts).view(np.float64)
            rows = {"rows": columns["image"], "gt_rows": columns["gt_image"]}
            batch.tables.append(MatchTable(score=score, **rows, **columns))
            batch.ious.append([])
            for image, label, height, width in next(parts).reshape(-1, 4).tolist():
                matrix, values = values[: height * width], values[height * width :]
                batch.ious[-1].append((image, label, matrix.reshape(height, width)))
        yield batch
    if lacking:
        raise InputError(
            "This state was matched under other arguments. Build the metric alike on every rank "
            "and for every checkpoint, or call reset(). The members of a compute group need the "
            "same iou_type and box_format."
        )


class JoinedMatches:
    """The batches of all ranks, whose images take turns, as a distributed sampler dealt them.

    With `skips_empty`, an image without objects is left out, and so is all if a side is empty.
    """

    def __init__(self, ranks: Sequence[Sequence[BatchMatches]], skips_empty: bool) -> None:
        self._batches = batches = [batch for some in ranks for batch in some]
        self.labels = np.unique(np.concatenate([np.empty(0, int), *(b.labels for b in batches)]))
        counts = np.concatenate([np.empty((0, 2), int), *(batch.counts for batch in batches)])
        turns = [np.arange(sum(len(batch.counts) for batch in some)) for some in ranks]
        indices = np.argsort(np.argsort(np.concatenate(turns), kind="stable"))
        if skips_empty:
            indices[counts[:, 1] == 0] = -1
        self.skipped_predictions = int(counts[indices < 0, 0].sum())
        self.is_empty = not counts.any(axis=0).all() if skips_empty else not len(counts)
        self._indices = np.split(
            indices, np.cumsum([len(b.counts) for b in batches], dtype=int)[:-1]
        )

    def table(self, which: int, is_pooled: bool) -> MatchTable:
        """One matching of all batches, on `labels` unless it pooled them."""
        tables = [batch.tables[which] for batch in self._batches]
        for at, table in enumerate(() if is_pooled else tables):
            now = self.labels.searchsorted(self._batches[at].labels).astype(np.int32)
            tables[at] = replace(table, label=now[table.label], gt_label=now[table.gt_label])
        return join_tables(tables, self._indices, len(tables[0].hit), thread_count(None))

    def ious(self, which: int, is_pooled: bool) -> dict[tuple[int, int], Array | None]:
        """The matrix of each image and label; None where a side is empty."""
        images = sorted(index for at in self._indices for index in at.tolist() if index >= 0)
        labels = [0] if is_pooled else self.labels.tolist()
        cells: dict[tuple[int, int], Array | None] = dict.fromkeys(product(images, labels))
        for batch, at in zip(self._batches, self._indices, strict=True):
            for image, label, matrix in batch.ious[which]:
                cells[int(at[image]), 0 if is_pooled else int(batch.labels[label])] = matrix
        return cells
