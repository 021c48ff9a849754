"""Large JSON files of flat records, as columns. A text becomes its hash, which joins tables.

A file is cut where one record seems to end, and the pieces are scanned at once. Each must end just
where the next begins, which proves the cuts. What the scanner declines goes to the `json` module.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.errors import InputError, brief
from cveval.io.json_text import parse_documents
from cveval.io.open_file import OpenFile
from cveval.io.text import read_bytes, unpacked
from cveval.kernels.decimals import PADDING
from cveval.kernels.json_tables import (
    FLAG,
    MULTIPLIER,
    NUMBER,
    TEXT,
    TEXTS,
    Layout,
    Scanned,
    scan_records,
)

_PIECE_BYTES, _REMOTE_PIECES, _WINDOW_BYTES = 1 << 21, 16, 1 << 12
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_TABLE_START = re.compile(rb"\A(?:\xef\xbb\xbf)?[ \t\r\n]*\[")
_RESULTS_START = re.compile(rb'"results"[ \t\r\n]*:[ \t\r\n]*\{')
_FILTER_SIZE, _MASK = 1 << 19, 2**64 - 1
_FORMS = {NUMBER: "a number", TEXT: "text", TEXTS: "a list of texts", FLAG: "true or false"}


class Field(NamedTuple):
    """`kind` is one of the scanner's, or the length of a list of numbers."""

    key: str
    kind: int = TEXT
    # Of a number that may be absent.
    default: float | None = None

    @property
    def width(self) -> int:
        return 2 if self.kind == TEXTS else max(self.kind, 1)


class Groups(NamedTuple):
    """The lists of records in a submission's "results"."""

    names: list[str]
    offsets: Array
    columns: dict[str, Array]
    meta: Any
    # Gives the records of one group as they were written, for a message.
    records: Callable[[int], Sequence[Any]]


def hashed(text: str) -> int:
    """Give the number that stands for a text. That of the empty text is 0."""
    data = text.encode(errors="replace")
    code = len(data)
    for at in range(0, len(data), 8):
        code = (code ^ int.from_bytes(data[at : at + 8], "little")) * MULTIPLIER & _MASK
        code ^= code >> 32
    return code - (code >> 63 << 64)


def hashes(texts: Sequence[str]) -> Array:
    known = {text: hashed(text) for text in set(texts)}
    return np.array([known[text] for text in texts], np.int64)


def indices_in(known: Array, values: Array) -> Array:
    """Give the index in `known` of each value, the last of several, or -1."""
    if not len(known):
        return np.full(len(values), -1)
    order = np.argsort(known, kind="stable")
    found = order[known[order].searchsorted(values, "right") - 1]
    return np.where(known[found] == values, found, -1)


def load_json(path: str) -> Any:
    first, *rest = parse_documents(bytes(unpacked(read_bytes(path), path)), path)
    return [first, *rest] if rest else first


def read_table(
    path: str, fields: Sequence[Field], threads: int, wanted: Array | None = None
) -> dict[str, Array]:
    """Read a list of records; with `wanted`, those whose first field is among these hashes."""
    scanned = _scan(OpenFile(path), fields, threads, wanted, False)
    if scanned is not None and not scanned.tail.strip():
        words = scanned.words
    elif isinstance(records := load_json(path), list):
        words = _words_of(records, fields, lambda row: f"{path}, entry {row}")
    else:
        raise InputError(f"{path}: a table of nuScenes is a JSON list. Unpack the data set again.")
    return _columns(words if wanted is None else words[np.isin(words[:, 0], wanted)], fields)


def read_groups(path: str, fields: Sequence[Field], threads: int) -> Groups:
    """Read a submission file."""
    file = OpenFile(path)
    if (scanned := _scan(file, fields, threads, None, True)) is not None:
        try:
            rest = json.loads(scanned.head + scanned.tail)
        except (ValueError, RecursionError):
            rest = None
        names, starts = scanned.names, [*scanned.starts, file.size]
        # Of a key that comes twice, `json` keeps the last.
        if isinstance(rest, dict) and rest.get("results") == {} and len({*names}) == len(names):

            def records(group: int) -> Any:
                text = file.read(starts[group], starts[group + 1] - starts[group]).decode(
                    errors="replace"
                )
                return json.JSONDecoder().raw_decode(text, text.index("["))[0]

            offsets = np.array([*scanned.first_rows, len(scanned.words)], np.int64)
            return Groups(
                names, offsets, _columns(scanned.words, fields), rest.get("meta"), records
            )
    document = load_json(path)
    if not isinstance(document, dict) or "results" not in document:
        raise InputError(
            f'{path}: there are no "results". Give a submission, such as results_nusc.json.'
        )
    return groups_of(document, fields, path)


def groups_of(document: Mapping[str, Any], fields: Sequence[Field], name: str) -> Groups:
    """Take a loaded submission, or only its "results"."""
    results = document.get("results", document)
    if not isinstance(results, Mapping) or not all(
        isinstance(own, list | tuple) for own in results.values()
    ):
        raise InputError(f"{name}: the results must be a list of boxes for each sample token.")
    names, lists = [*map(str, results)], [*results.values()]
    offsets = np.cumsum([0, *map(len, lists)], dtype=np.int64)

    def where(row: int) -> str:
        group = offsets.searchsorted(row, "right") - 1
        return f"{name}, sample {brief(names[group])}, box {row - offsets[group]}"

    words = _words_of([record for own in lists for record in own], fields, where)
    return Groups(names, offsets, _columns(words, fields), document.get("meta"), lists.__getitem__)


def _first_columns(fields: Sequence[Field]) -> list[int]:
    return np.cumsum([0, *(field.width for field in fields)]).tolist()


def _columns(words: Array, fields: Sequence[Field]) -> dict[str, Array]:
    columns = {}
    for field, (start, stop) in zip(fields, pairwise(_first_columns(fields)), strict=True):
        own = (words.view(np.float64) if field.kind >= NUMBER else words)[:, start:stop]
        columns[field.key] = own[:, 0] if field.width == 1 else own
    return columns


class _Scan(NamedTuple):
    words: Array
    # Of each group: its key, where that ends in the file, and its first row.
    names: list[str]
    starts: list[int]
    first_rows: list[int]
    # What lies before the records, and after them.
    head: bytes
    tail: bytes


def _scan(
    file: OpenFile, fields: Sequence[Field], threads: int, wanted: Array | None, is_grouped: bool
) -> _Scan | None:
    if not (opening := (_RESULTS_START if is_grouped else _TABLE_START).search(file.head)):
        return None
    *firsts, width = _first_columns(fields)
    passes = np.ones(1, bool) if wanted is None else np.zeros(_FILTER_SIZE, bool)
    passes[0 if wanted is None else wanted & (_FILTER_SIZE - 1)] = True
    defaults = np.array([field.default or 0 for field in fields], np.float64).view(np.int64)
    table = np.c_[
        hashes([field.key for field in fields]), [f.kind for f in fields], firsts, defaults
    ]
    required = sum((field.default is None) << at for at, field in enumerate(fields))
    layout = Layout(np.ascontiguousarray(table, np.int64), required, passes, is_grouped)
    least_bytes = sum(len(field.key) + 5 for field in fields if field.default is None)
    step, cuts = _PIECE_BYTES * (1 if file.is_local else _REMOTE_PIECES), [opening.end()]
    for start in range(cuts[0] + step, file.size, step):
        found = _BETWEEN_RECORDS.search(file.read(start, _WINDOW_BYTES))
        if found and start + found.end() - 1 > cuts[-1]:
            cuts.append(start + found.end() - 1)

    def scan(span: tuple[int, int]) -> tuple[Array, list[tuple[str, int, int]], bytes] | None:
        start, size = span[0], span[1] - span[0]
        # Unlike a sum, a join lets the other threads run.
        data = b"".join([file.read(start, size), bytes(PADDING)])
        most = size // least_bytes + 1
        out = Scanned(
            np.empty((most, width), np.int64), np.empty((most, 3), np.int64), np.empty(3, np.int64)
        )
        if scan_records(np.frombuffer(data, np.uint8), size, start == cuts[0], layout, out) < 0:
            return None
        rows, count, end = out.totals.tolist()
        if (end >= 0) != (span[1] == file.size):
            return None
        keys = [(data[a:b].decode(), start + b, row) for a, b, row in out.groups[:count].tolist()]
        return out.words[:rows].copy(), keys, data[end:size]

    pieces = map_tasks(scan, [*pairwise([*cuts, file.size])], threads)
    file.check()
    if None in [piece and True for piece in pieces]:
        return None
    words, keys, tails = zip(*pieces, strict=True)
    ends = np.cumsum([0, *map(len, words)]).tolist()
    groups = [
        (name, at, end + row) for own, end in zip(keys, ends, strict=False) for name, at, row in own
    ]
    names, starts, rows = ([group[at] for group in groups] for at in range(3))
    return _Scan(np.concatenate(words), names, starts, rows, file.head[: cuts[0]], tails[-1])


def _words_of(
    records: Sequence[Any], fields: Sequence[Field], where: Callable[[int], str]
) -> Array:
    """The general reader, which gives what the scanner does, or words the error."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"{where(row)} is {brief(record)}, but must be an object with keys.")
    columns = []
    for field in fields:
        values = [record.get(field.key, field.default) for record in records]
        if (column := _column(values, field)) is None:
            row = next(at for at, value in enumerate(values) if _column([value], field) is None)
            found = brief(values[row]) if field.key in records[row] else "missing"
            form = _FORMS.get(field.kind, f"a list of {field.kind} numbers")
            raise InputError(f"{where(row)}: {field.key} is {found}, but must be {form}.")
        columns.append(column.reshape(len(records), field.width))
    return np.concatenate(columns, 1)


def _column(values: list[Any], field: Field) -> Array | None:
    if not values:
        return np.empty(0, np.int64)
    if field.kind == TEXT:
        return hashes(values) if all(isinstance(value, str) for value in values) else None
    if field.kind == FLAG:
        return np.array(values, np.int64) if all(value in (0, 1) for value in values) else None
    if field.kind == TEXTS:
        if not all(
            isinstance(own, list) and all(isinstance(t, str) for t in own) for own in values
        ):
            return None
        return np.c_[[*map(len, values)], hashes([own[-1] if own else "" for own in values])]
    try:
        numbers = np.array([own.tolist() if hasattr(own, "tolist") else own for own in values])
    except ValueError:
        return None
    if numbers.dtype.kind not in "iuf" or numbers.shape[1:] != (
        (field.kind,) if field.kind else ()
    ):
        return None
    return numbers.astype(np.float64).view(np.int64)
