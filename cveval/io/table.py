"""What readers ask of a table, whether it was CSV, Parquet or Arrow."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.column_names import column_key

T = TypeVar("T", bound="Table")
# Stands between the cells of a record.
UNIT = "\x1f"


class Table(ABC):
    """Rows that are all equally wide."""

    # What messages call a row.
    unit = "line"

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def header(self) -> list[str] | None: ...
        @property
        def width(self) -> int: ...
        @property
        def lines(self) -> Sequence[int]: ...
        @property
        def records(self) -> list[str]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def row(self, row: int) -> list[str]:
        """Give the cells of one row, stripped."""

    @abstractmethod
    def cells(self, column: int) -> Iterator[str]:
        """Give the cells of one column, stripped, for a search that may end early."""

    @abstractmethod
    def take(self: T, rows: "Sequence[int] | Array") -> T:
        """Give the table with only these rows."""

    @abstractmethod
    def place(self, row: int, column: int | None = None) -> str:
        """Say where a row or a cell is, for a message."""

    @abstractmethod
    def numbers(self, columns: Iterable[int], *, blank: float | None = None) -> Array:
        """Give these columns as (rows, columns) float64. `blank` is the value of an empty cell."""

    @cached_property
    def _keys(self) -> list[str]:
        return [column_key(name) for name in self.header or ()]

    def find(self, *names: str) -> int | None:
        """Find the column with the first of these names that the header has (see `column_key`)."""
        keys = self._keys
        for key in map(column_key, names):
            if keys.count(key) > 1:
                raise InputError(f"{self.name}: two columns are named {key!r}. Rename one.")
            if key in keys:
                return keys.index(key)
        return None

    def texts(self, column: int) -> list[str]:
        """Give the cells of one column, stripped."""
        return list(self.cells(column))

    def coded(self, column: int) -> tuple[list[str], Array]:
        """Give a column's different cells in order of appearance, and each row's index in those."""
        cells = self.texts(column)
        index = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
        return list(index), np.fromiter(map(index.__getitem__, cells), np.int32, len(cells))

    def is_empty(self, column: int) -> Array:
        """Tell which cells of a column are empty."""
        return np.fromiter((not cell for cell in self.cells(column)), bool, len(self))

    def stored(self, column: int) -> Array | None:
        """Give a column in its own type, if the file stores it as numbers that are all finite."""
        return None
