"""One row for each sample, from an array, a tensor or a `.npy` file; and how rows are paired."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.errors import InputError, brief, some
from cveval.io.text import unreadable

_NPY = b"\x93NUMPY"
# Zip archives (.npz, .xlsx, .pt), pickles, Parquet and PNG.
_OTHER_FORMATS = (b"PK\x03\x04", b"\x80", b"PAR1", b"\x89PNG")


@dataclass(frozen=True, eq=False)
class Samples:
    """One side of an evaluation. The first axis of `values` runs over the samples."""

    name: str
    values: Array
    # The names of the columns of `values`, if it has several and they are named.
    columns: list[str] | None = None
    # Of a table: each row's line, its id columns by name, and its unnamed row numbers.
    lines: Sequence[int] | None = None
    ids: dict[str, list[str]] = field(default_factory=dict)
    row_numbers: list[str] | None = None
    warnings: tuple[str, ...] = ()

    def place(self, *index: int) -> str:
        """Where a row or a value is, for a message."""
        if self.lines is None:
            return f"{self.name}[{', '.join(map(str, index))}]"
        return f"{self.name}, line {self.lines[index[0]]}"


def is_table(source: Any) -> bool:
    """Whether `source` is the path of a text file."""
    if not isinstance(source, str | os.PathLike):
        return False
    try:
        # A pipe can be read only once, and so only as text.
        if os.path.exists(source) and not os.path.isfile(source):
            return True
        with open(source, "rb") as stream:
            head = stream.read(len(_NPY))
    except OSError as error:
        raise unreadable(source, error) from None
    if head.startswith(_OTHER_FORMATS):
        raise InputError(
            f"{os.fspath(source)}: this is neither a .npy file nor CSV. Save one array with "
            "numpy.save, or the table as CSV."
        )
    return head != _NPY and not os.fspath(source).lower().endswith(".npy")


def array_samples(source: Any, name: str) -> Samples:
    """Numbers or names, from anything but a text file. They may be the caller's own array."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            source = np.load(name, mmap_mode="r", allow_pickle=False)
        except MemoryError:
            raise
        except Exception as error:  # NumPy raises many kinds on a damaged header.
            raise InputError(
                f"{name}: this .npy file is damaged, or holds Python objects ({error}). "
                "Save an array of numbers, or one of names with astype(str)."
            ) from None
    columns = [str(column) for column in source.columns] if hasattr(source, "columns") else None
    return Samples(name, _as_array(source, name), columns)


def _as_array(source: Any, name: str) -> Array:
    if hasattr(source, "detach"):
        return as_array(source, name)
    if np.ma.is_masked(source):
        raise InputError(f"{name} is a masked array. Leave the masked samples out of both sides.")
    if isinstance(source, list | tuple) and source and hasattr(source[0], "detach"):
        source = [as_array(member, name) for member in source]
    try:
        values = np.asarray(source)
        if values.dtype == object and values.ndim:
            source = values.tolist()
            values = np.asarray(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array. Make its rows equally long: {error}") from None
    if values.dtype.kind in "UO" and isinstance(source, list | tuple):
        # Among names, NumPy would turn a NaN into the name "nan".
        for at, member in enumerate(np.asarray(source, object).flat):
            if member is None or (isinstance(member, float) and np.isnan(member)):
                raise InputError(f"{name}: value {at} is {member}. Fill it in, or remove it.")
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "replace")
    if values.dtype.kind not in "buifU":
        raise InputError(f"{name} is {brief(source)}, but must be an array, a list or a path.")
    return values


def paired(gt: Samples, other: Samples) -> Samples:
    """`other`, with its rows in the order of `gt`: by id if both have ids, else as they are."""
    if not (gt.ids and other.ids):
        return replace(other, warnings=other.warnings + _doubts_about_order(gt, other))
    shared = next((key for key in gt.ids if key in other.ids), None)
    wanted, found = (
        side.ids[next(iter(side.ids)) if shared is None else shared] for side in (gt, other)
    )
    for side, ids in ((gt, wanted), (other, found)):
        _check_distinct(side, ids)
    if set(wanted).isdisjoint(found):
        stems = [[_stem(text) for text in ids] for ids in (wanted, found)]
        if len(set(stems[0])) == len(wanted) == len(found) and set(stems[0]) == set(stems[1]):
            wanted, found = stems
    for side, ids, lacking, rest in ((gt, wanted, other, found), (other, found, gt, wanted)):
        if missing := set(ids).difference(rest):
            raise InputError(
                f"{lacking.name} has no row for {len(missing):,} of the ids of {side.name}: "
                f"{some(text for text in ids if text in missing)}. Give both files the same "
                "samples, or name the column to join by with id_column (--id-column)."
            )
    rows = {text: row for row, text in enumerate(found)}
    order = np.array([rows[text] for text in wanted], np.intp)
    lines = other.lines and [other.lines[row] for row in order]
    return replace(other, values=other.values[order], lines=lines, ids=gt.ids)


def _doubts_about_order(gt: Samples, other: Samples) -> tuple[str, ...]:
    if gt.lines is None or other.lines is None:
        return ()
    if gt.ids or other.ids:
        cause = f"only {(gt if gt.ids else other).name} has an id column"
    elif gt.row_numbers and other.row_numbers and gt.row_numbers != other.row_numbers:
        cause = f"the unnamed first columns of {gt.name} and {other.name} differ"
    else:
        return ()
    return (f"Rows are paired by position, though {cause}. To join them, give both a column id.",)


def _check_distinct(side: Samples, ids: list[str]) -> None:
    uses = Counter(ids)
    if len(uses) < len(ids) or "" in uses:
        row = max(row for row, text in enumerate(ids) if uses[text] > 1 or not text)
        raise InputError(
            f"{side.place(row)}: the id {brief(ids[row])} is "
            f"{'repeated' if ids[row] else 'empty'}. Give each row an id of its own, or name "
            "another column with id_column (--id-column)."
        )


def _stem(text: str) -> str:
    """An id without its folder, its extension, or the padding of a number."""
    stem = re.sub(r"\.([A-Za-z]\w{1,3}|0+)$", "", re.split(r"[/\\]", text)[-1])
    return stem.lstrip("0") if stem.isdigit() else stem
