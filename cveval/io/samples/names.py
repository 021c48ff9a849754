"""What the samples are called, and what else the ground truth's table says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cveval.annotations.columns import Catalog
from cveval.io.csv_table import cells_of
from cveval.io.samples.arrays import Samples


@dataclass(frozen=True, eq=False, repr=False)
class SampleNames:
    """Samples without ids are known by their indices. No object is made for one until asked."""

    count: int
    ids: list[str] | None = None
    # Those of the ground truth's `CsvTable`, if it has a header.
    header: list[str] | None = None
    records: list[str] | None = None

    @classmethod
    def of(cls, gt: Samples, count: int) -> "SampleNames":
        if gt.table is None or len(gt.table) != count:
            return cls(count)
        header = gt.table.header
        return cls(count, next(iter(gt.ids.values()), None), header, header and gt.table.records)

    def distinct_ids(self) -> list[str] | None:
        """Give the ids, unless one is empty or repeated, as it may be where none is joined by."""
        return self.ids if self.ids and len({*self.ids, ""}) > self.count else None

    def catalog(self) -> Catalog:
        entries: Any = _Entries(self) if self.header else None
        return Catalog([*(self.distinct_ids() or range(self.count))], entries=entries)

    def with_tables_of(self, blocks: Sequence["SampleNames"], order: list[int]) -> "SampleNames":
        """Add these rows of the blocks' tables, if all have the same columns."""
        if not blocks or any(not one.header or one.header != blocks[0].header for one in blocks):
            return self
        records = [record for block in blocks for record in block.records or ()]
        return replace(self, header=blocks[0].header, records=[records[at] for at in order])


class _Entries(Sequence[dict[str, str]]):
    """Each row as a dict that is made when it is read, since a table of scores may be very wide."""

    def __init__(self, names: SampleNames) -> None:
        self._header, self._records = names.header or [], names.records or []

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, row: Any) -> Any:
        return dict(zip(self._header, cells_of(self._records[row]), strict=True))
