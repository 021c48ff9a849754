"""The base of the tasks whose samples are too many to be measured one by one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.io.samples.names import SampleNames
from cveval.running.task import Task, UnitInfo


class Rows(NamedTuple):
    """A part: a block of samples, or one sample that has an id.

    A block has `names`, and `content(rows)` gives the ground truth and the outcome of a slice.
    """

    block: Any
    row: int | None = None


class BlockTask(Task):
    """A task that measures its samples in blocks."""

    def ids_in(self, parts: Sequence[Rows]) -> Sequence[str] | None:
        ids = [part.block.names.distinct_ids() for part in parts]
        return [one for some in ids for one in some] if all(ids) else None

    def split(self, part: Rows) -> Sequence[Rows]:
        return [Rows(part.block, row) for row in range(part.block.names.count)]

    def content(self, part: Rows) -> tuple[Any, Any]:
        return part.block.content(slice(part.row, None if part.row is None else part.row + 1))


def gathered(
    units: Sequence[UnitInfo], parts: Sequence[Rows]
) -> tuple[list[Any], Array | None, SampleNames]:
    """Give the blocks that have samples, the order of their joined rows, and the samples' names.

    The order is None if the rows stay as they are.
    """
    blocks = list({id(block): block for block, _ in parts if block.names.count}.values())
    if len(parts) == 1 and parts[0].row is None:
        return blocks, None, parts[0].block.names
    ends = np.cumsum([0, *(block.names.count for block in blocks)]).tolist()
    if not any(block.names.header for block in blocks) and all(row is None for _, row in parts):
        return blocks, None, SampleNames(ends[-1])
    starts = dict(zip(map(id, blocks), ends, strict=False))
    order: list[int] = []
    ids: list[str] = []
    for unit, (block, row) in zip(units, parts, strict=True):
        rows = range(block.names.count) if row is None else [row]
        ids += (str(len(order) + at) for at in rows) if row is None else [unit.name]
        order += (starts[id(block)] + at for at in rows)
    names = SampleNames(len(order), ids).with_tables_of([block.names for block in blocks], order)
    return blocks, np.array(order, np.intp), names


def joined(arrays: Sequence[Array], order: Array | None) -> Array:
    """Join one array of each block, in the order that `gathered` gave."""
    rows = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    return rows if order is None else rows[order]
