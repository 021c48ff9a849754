"""A table whose columns are Arrow's. Its numbers reach NumPy without becoming Python objects."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.column_names import column_key
from cveval.io.table import UNIT, Table

_CELLS_AT_ONCE = 1 << 10


def is_list(kind: pa.DataType) -> bool:
    """Tell whether a type is any of Arrow's lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _in_numpy(column: pa.Array) -> Array:
    """Give numbers of which none is missing. `to_numpy` would take long to import pandas."""
    return np.from_dlpack(column)


def _lengths(column: pa.Array) -> Array:
    if column.null_count or isinstance(column, pa.FixedSizeListArray):
        import pyarrow.compute as pc

        return np.asarray(pc.list_value_length(column).fill_null(0), np.int64)
    return np.diff(_in_numpy(column.offsets))


def _members(column: pa.Array) -> pa.Array:
    """Give the members of all lists. `flatten` would take long to import Arrow's functions."""
    if column.null_count or isinstance(column, pa.FixedSizeListArray):
        return column.flatten()
    return column.values[column.offsets[0].as_py() : column.offsets[-1].as_py()]


def _as_text(column: pa.Array) -> pa.Array:
    """Give the cells that CSV would have. What is missing, nested or binary is empty."""
    import pyarrow.compute as pc

    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        # Ids that pandas has made floats would get an exponent.
        if pc.all(
            pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        ).as_py():
            column = column.cast(pa.int64())
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    except pa.ArrowException:
        return pa.repeat(pa.scalar("", pa.large_string()), len(column))


@dataclass(frozen=True, eq=False, repr=False)
class ArrowTable(Table):
    """Columns of equal length, and where each row came from."""

    name: str
    header: list[str]
    columns: list[pa.Array]
    # The index of each row among the rows of all files, and each file's name and count of rows.
    origins: Array
    files: list[tuple[str, int]]
    # By column, the names that a Hugging Face data set gives to its class numbers.
    class_names: dict[str, list[str]]
    unit = "row"

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def lines(self) -> Sequence[int]:
        return self.origins.tolist()

    @cached_property
    def records(self) -> list[str]:
        import pyarrow.compute as pc

        unit = pa.scalar(UNIT, pa.large_string())
        texts = (pc.replace_substring(_as_text(column), UNIT, " ") for column in self.columns)
        return pc.binary_join_element_wise(*texts, unit).to_pylist()

    @property
    def file(self) -> Array:
        """The index of each row's file."""
        return np.cumsum([count for _, count in self.files]).searchsorted(self.origins, "right")

    def row(self, row: int) -> list[str]:
        return [_as_text(c.slice(row % len(self), 1))[0].as_py() for c in self.columns]

    def cells(self, column: int) -> Iterator[str]:
        for start in range(0, len(self), _CELLS_AT_ONCE):
            yield from _as_text(self.columns[column].slice(start, _CELLS_AT_ONCE)).to_pylist()

    def coded(self, column: int) -> tuple[list[str], Array]:
        if pa.types.is_nested(kind := self.columns[column].type) or pa.types.is_null(kind):
            return super().coded(column)
        values = self.columns[column].dictionary_encode(null_encoding="encode")
        # Cells that differ only in spaces, or in how they are missing, are one.
        texts = _as_text(values.dictionary).dictionary_encode()
        return texts.dictionary.to_pylist(), np.asarray(texts.indices).take(values.indices)

    def is_empty(self, column: int) -> Array:
        import pyarrow.compute as pc

        values = self.columns[column]
        empty = (
            values.is_null(nan_is_null=True)
            if _is_number(values.type)
            else pc.equal(_as_text(values), "")
        )
        return np.asarray(empty)

    def take(self, rows: "Sequence[int] | Array") -> "ArrowTable":
        rows = np.asarray(rows, np.int64)
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, origins=self.origins[rows])

    def place(self, row: int, column: int | None = None) -> str:
        file = int(self.file[row])
        before = sum(count for _, count in self.files[:file])
        where = f"{self.files[file][0]}, row {self.origins[row] - before}"
        return where if column is None else f"{where}, column {brief(self.header[column])}"

    def stored(self, column: int, width: int = 0) -> Array | None:
        """With a `width`, give a column of lists that all have that many numbers."""
        values = self.columns[column]
        if width:
            if not is_list(values.type) or (_lengths(values) != width).any():
                return None
            values = _members(values)
        if not _is_number(values.type) or values.null_count or not len(values):
            return None
        numbers = _in_numpy(values)
        return (
            (numbers.reshape(-1, width) if width else numbers)
            if np.isfinite(numbers).all()
            else None
        )

    def numbers(self, columns: Iterable[int], *, blank: float | None = None) -> Array:
        columns = list(columns)
        matrix = np.empty((len(self), len(columns)))
        for at, column in enumerate(columns):
            given = self.columns[column]
            try:
                matrix[:, at] = given.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            except pa.ArrowException:
                from cveval.io.csv_table import as_float

                matrix[:, at] = np.fromiter(map(as_float, self.cells(column)), float, len(self))
        if np.isfinite(matrix).all():
            return matrix
        for column, values in zip(columns, matrix.T, strict=True):
            bad = ~np.isfinite(values)
            if blank is not None and bad.any():
                gaps = self.is_empty(column) | (np.isinf(values) & math.isnan(blank))
                values[gaps], bad = blank, bad & ~gaps
            if bad.any():
                row = int(bad.argmax())
                raise InputError(
                    f"{self.place(row, column)}: {brief(self.columns[column][row].as_py())} is not "
                    "a finite number. Correct or remove this row."
                )
        return matrix

    def depth(self, column: int) -> int:
        """Count the lists that lie around each value of a column."""
        kind, depth = self.columns[column].type, 0
        while is_list(kind):
            kind, depth = kind.value_type, depth + 1
        return depth

    def with_columns(self, named: Iterable[tuple[str, pa.Array]]) -> "ArrowTable":
        """Give the same rows with other columns."""
        pairs = list(named)
        return replace(self, header=[n for n, _ in pairs], columns=[c for _, c in pairs])

    def without_structs(self, whole: Container[str] = ()) -> "ArrowTable":
        """Make a column of each field of a struct, or of a list of structs, unless it is `whole`.

        Where a list of the objects has the name of another column, that one is the image's.
        """
        found = [
            (parent, name, column)
            for title, top in zip(self.header, self.columns, strict=True)
            for parent, name, column in _fields("", title, top, whole)
        ]
        own = {name for parent, name, _ in found if not parent}
        listed = {name for parent, name, column in found if parent and is_list(column.type)}

        def titled(parent: str, name: str, column: pa.Array) -> str:
            if not parent:
                return f"image_{name}" if name in listed and f"image_{name}" not in own else name
            is_taken = f"image_{name}" in own or not is_list(column.type)
            return f"{parent}_{name}" if name in own and is_taken else name

        return self.with_columns((titled(*one), one[2]) for one in found)

    def exploded(self, column: int, needed: Container[str]) -> "ArrowTable":
        """Give a row to each member of this column's lists, and to each list that is empty.

        Other lists go along if they are as long. If not, those whose key is `needed` are an error.
        """
        counts = _lengths(self.columns[column])
        parents = np.arange(len(self)).repeat(np.maximum(counts, 1))
        has_member = (counts > 0)[parents]
        members = None if has_member.all() else pa.array(has_member.cumsum() - 1, mask=~has_member)
        named = []
        for at, (title, values) in enumerate(zip(self.header, self.columns, strict=True)):
            if not is_list(values.type):
                named.append((title, values.take(parents)))
            elif not (odd := _lengths(values) != counts).any():
                flat = values.flatten()
                named.append((title, flat if members is None else flat.take(members)))
            elif column_key(title) in needed:
                row = int(odd.argmax())
                raise InputError(
                    f"{self.place(row, at)}: it has {_lengths(values)[row]} values, but "
                    f"{brief(self.header[column])} has {counts[row]}. Give each object one of each."
                )
        return replace(self.with_columns(named), origins=self.origins[parents])

    def spread(self, column: int, names: Sequence[str] | None = None) -> "ArrowTable":
        """Make columns of these `names` from lists of as many values. By default, number them."""
        values, title = self.columns[column], self.header[column]
        counts = _lengths(values)
        names = names or [f"{title}_{at}" for at in range(int(counts.max(initial=0)))]
        if (odd := (counts != len(names)) & (counts > 0)).any():
            row = int(odd.argmax())
            raise InputError(
                f"{self.place(row, column)}: it has {counts[row]} values, where there must be "
                f"{len(names)}. Correct or remove this row."
            )
        flat, starts, absent = values.flatten(), counts.cumsum(dtype=np.int64) - counts, counts == 0
        mask = absent if absent.any() else None
        named = list(zip(self.header, self.columns, strict=True))
        named[column : column + 1] = [
            (name, flat.take(pa.array(starts + at, mask=mask))) for at, name in enumerate(names)
        ]
        return self.with_columns(named)


def _fields(
    parent: str, name: str, column: pa.Array, whole: Container[str]
) -> Iterator[tuple[str, str, pa.Array]]:
    is_listed = is_list(column.type)
    inner = column.flatten() if is_listed else column
    if not pa.types.is_struct(inner.type) or name in whole:
        yield parent, name, column
        return
    offsets = np.append(0, _lengths(column).cumsum()) if is_listed else None
    for field, values in zip(inner.type, inner.flatten(), strict=True):
        values = pa.LargeListArray.from_arrays(offsets, values) if is_listed else values
        yield from _fields(name, field.name, values, whole)
