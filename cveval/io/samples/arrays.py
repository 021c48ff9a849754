"""One row for each sample, from an array, a tensor or a `.npy` file; and how rows are paired."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cveval.annotations.names import base_name, composed
from cveval.base.aliases import Array
from cveval.base.options import collected
from cveval.base.tensors import as_array
from cveval.errors import InputError, brief, some
from cveval.io.foreign import foreign_error
from cveval.io.npy import NPY_MAGIC, NpyFile
from cveval.io.paths import exists, is_file, read_start
from cveval.io.table import Table

# Zip archives (.npz, .xlsx, .pt), pickles, HDF5, MATLAB and PNG.
_OTHER_FORMATS = (b"PK\x03\x04", b"\x80", b"\x89HDF", b"MATLAB", b"\x89PNG")


@dataclass(frozen=True, eq=False)
class Samples:
    """One side of an evaluation. The first axis of `values` runs over the samples."""

    name: str
    values: Array
    # If the side holds text: the different texts, sorted. `values` are then positions in this
    # list, since NumPy would give every text the room of the longest.
    names: list[str] | None = None
    # The names of the columns of `values`, if it has several and they are named.
    columns: list[str] | None = None
    # The name of its only column.
    heading: str | None = None
    # The same labels from another column: as names if these are numbers, and the reverse.
    synonyms: "Samples | None" = None
    # Of a table: each row's line, its id columns by name, and its unnamed row numbers.
    lines: Sequence[int] | None = None
    unit: str = "line"
    ids: dict[str, list[str]] = field(default_factory=dict)
    row_numbers: list[str] | None = None
    warnings: tuple[str, ...] = ()
    # Of the ground truth: the whole table, by whose other columns it may be sliced.
    table: Table | None = None

    def place(self, *index: int) -> str:
        """Where a row or a value is, for a message."""
        if self.lines is None:
            return f"{self.name}[{', '.join(map(str, index))}]"
        return f"{self.name}, {self.unit} {self.lines[index[0]]}"


def text_samples(name: str, texts: Sequence[str]) -> Samples:
    """Samples of text. The Unicode forms of one name are one name."""
    forms = {text: composed(text) for text in set(texts)}
    names = sorted(set(forms.values()))
    index = {text: at for at, text in enumerate(names)}
    return Samples(name, np.array([index[forms[text]] for text in texts], np.int64), names)


def is_table(path: str) -> bool:
    """Whether a file is text, and not an array."""
    # A pipe can be read only once, and so only as text.
    if exists(path) and not is_file(path):
        return True
    head = read_start(path, len(NPY_MAGIC))
    if head.startswith(_OTHER_FORMATS):
        raise foreign_error(path, "CSV, Parquet or a .npy file") or InputError(
            f"{path}: this is neither a .npy file nor CSV. Save one array with numpy.save, or "
            "the table as CSV."
        )
    return head != NPY_MAGIC and not path.lower().endswith(".npy")


def array_samples(source: object, name: str) -> Samples:
    """Numbers or names, from anything but a text file. They may be the caller's own array."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        source = NpyFile(name).read()
    source = collected(source)
    if hasattr(source, "column_name") and hasattr(source, "features"):
        # A column of a Hugging Face data set.
        side, names = array_samples(list(source), name), getattr(source.features, "names", None)
        return with_class_names(side, names)
    if isinstance(source, list) and source and _is_pipeline_output(source[0]):
        return _of_pipeline(source, name)
    if np.ma.is_masked(source):
        raise InputError(f"{name} is a masked array. Leave the masked samples out of both sides.")
    columns = [composed(str(column)) for column in getattr(source, "columns", ())] or None
    if not _may_hold_text(source):
        if not (isinstance(source, Iterable) or np.isscalar(source) or hasattr(source, "shape")):
            raise InputError(f"{name} is {brief(source)}, but must be an array, a list or a path.")
        plain = source.data if isinstance(source, np.ma.MaskedArray) else source
        return Samples(name, _numbers(plain, name), columns=columns)
    members = np.asarray(source, object)
    flat = members.ravel().tolist()
    for at, member in enumerate(flat):
        if not isinstance(member, str) and str(member) in ("None", "nan", "<NA>"):
            raise InputError(f"{name}: value {at} is {member}. Fill it in, or remove it.")
    if not any(isinstance(member, str | bytes) for member in flat):
        return Samples(name, _numbers(members.tolist(), name), columns=columns)
    texts = [one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in flat]
    side = text_samples(name, texts)
    return replace(side, values=side.values.reshape(members.shape), columns=columns)


def with_class_names(side: Samples, names: list[str] | None) -> Samples:
    """Add the names that a data set gives to its class numbers."""
    values = side.values
    if not names or values.dtype.kind != "i" or values.ndim != 1 or side.names is not None:
        return side
    if not len(values) or values.min() < 0 or values.max() >= len(names):
        return side
    return replace(side, synonyms=text_samples(side.name, [names[at] for at in values.tolist()]))


def _is_pipeline_output(one: object) -> bool:
    first = one[0] if isinstance(one, list) and one else one
    return isinstance(first, dict) and first.keys() == {"label", "score"}


def _of_pipeline(outputs: list[Any], name: str) -> Samples:
    """Take a classification pipeline's scores if it gave every class, and else its best labels."""
    if not all(map(_is_pipeline_output, outputs)):
        raise InputError(
            f'{name}: not every output has a "label" and a "score". Pass all on unchanged.'
        )
    rows = [
        {one["label"]: one["score"] for one in (row if isinstance(row, list) else [row])}
        for row in outputs
    ]
    classes = sorted(rows[0])
    is_whole = all(
        row.keys() == rows[0].keys() and abs(sum(row.values()) - 1) < 1e-4 for row in rows
    )
    if len(classes) > 1 and is_whole:
        scores = np.array([[row[label] for label in classes] for row in rows])
        return Samples(name, scores, columns=list(map(composed, classes)))
    return text_samples(name, [max(row, key=row.__getitem__) for row in rows])


def _may_hold_text(source: object) -> bool:
    if isinstance(source, list | tuple):
        kinds = set(map(type, source))
        if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
            return _may_hold_text(source[0])
        return any(issubclass(kind, str | bytes | None) for kind in kinds)
    # A data frame has a type for each column.
    types = source.dtypes if hasattr(source, "columns") else [getattr(source, "dtype", None)]  # type: ignore[attr-defined]
    return any(getattr(kind, "kind", "f") in "OSUT" for kind in types)


def _numbers(source: object, name: str) -> Array:
    if isinstance(source, list | tuple):
        lengths = {len(row) for row in source if isinstance(row, list | tuple)}
        if len(lengths) > 1:
            raise InputError(f"{name} is not an array. Make its rows equally long.")
    elif hasattr(source, "to_numpy"):
        # Columns that may hold missing values come out as Python objects.
        values = source.to_numpy()
        source = values.tolist() if values.dtype == object else values
    return as_array(source, name)


def paired(gt: Samples, other: Samples) -> Samples:
    """`other`, with its rows in the order of `gt`: by id if both have ids, else as they are."""
    if not (gt.ids and other.ids):
        return replace(other, warnings=other.warnings + _warnings_about_order(gt, other))
    shared = next((key for key in gt.ids if key in other.ids), None)
    gt_ids, other_ids = (
        side.ids[next(iter(side.ids)) if shared is None else shared] for side in (gt, other)
    )
    for side, ids in ((gt, gt_ids), (other, other_ids)):
        _check_distinct(side, ids)
    if set(gt_ids) != set(other_ids):
        keys = [composed, _stem] if set(gt_ids).isdisjoint(other_ids) else [composed]
        for key in keys:
            first, second = ([key(text) for text in ids] for ids in (gt_ids, other_ids))
            if len(set(first)) == len(first) == len(second) and set(first) == set(second):
                gt_ids, other_ids = first, second
                break
    for side, ids, lacking, rest in (
        (gt, gt_ids, other, other_ids),
        (other, other_ids, gt, gt_ids),
    ):
        if missing := set(ids).difference(rest):
            raise InputError(
                f"{lacking.name} has no row for {len(missing):,} of the ids of {side.name}: "
                f"{some(text for text in ids if text in missing)}. Give both files the same "
                "samples, or name the column to join by with id_column (--id-column)."
            )
    rows = {text: row for row, text in enumerate(other_ids)}
    order = np.array([rows[text] for text in gt_ids], np.intp)
    lines = other.lines and [other.lines[row] for row in order]
    synonyms = other.synonyms and replace(other.synonyms, values=other.synonyms.values[order])
    return replace(other, values=other.values[order], synonyms=synonyms, lines=lines, ids=gt.ids)


def _warnings_about_order(gt: Samples, other: Samples) -> tuple[str, ...]:
    if gt.lines is None or other.lines is None:
        return ()
    if gt.ids or other.ids:
        cause = f"only {(gt if gt.ids else other).name} has an id column"
    elif gt.row_numbers and other.row_numbers and gt.row_numbers != other.row_numbers:
        if set(gt.row_numbers) == set(other.row_numbers):
            raise InputError(
                f"The unnamed first columns of {gt.name} and {other.name} hold the same numbers in "
                "another order. To join rows by them, name both id; to pair rows by position, "
                "remove one."
            )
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
    """An id without its folder, its extension of any kind, or the padding of a number."""
    stem = base_name(re.sub(r"\.([A-Za-z]\w{1,3}|0+)$", "", text))
    return stem.lstrip("0") if stem.isdigit() else stem
