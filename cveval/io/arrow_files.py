"""One table from Parquet or Arrow files, from a data frame, or from a Hugging Face `Dataset`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from cveval.errors import InputError, brief, some
from cveval.io.arrow_table import ArrowTable, is_list
from cveval.io.paths import open_binary

_PARTITION = re.compile(r"([^/\\=]+)=([^/\\]*)(?=[/\\])")
_SPLIT = re.compile(r"[/\\=-](train|val|valid|validation|test)(?=[/\\]|-\d|\.\w+$)")


def of_files(paths: list[str], name: str) -> ArrowTable:
    """Join the rows of all files. Folders such as video=a, as Spark and Hive make, are columns."""
    below = [path[len(name.rstrip("/\\")) :] if path.startswith(name) else "" for path in paths]
    if len(splits := {split for path in below for split in _SPLIT.findall(path)}) > 1:
        raise InputError(
            f"{name} holds the splits {some(sorted(splits))}. Give the file of one, or a folder "
            "with only its files."
        )
    parts = [_read(path) for path in paths]
    for at, path in enumerate(below):
        for key, value in _PARTITION.findall(path):
            if key not in parts[at].column_names and len(parts[at]):
                cell = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                parts[at] = parts[at].append_column(key, pa.repeat(cell, len(parts[at])))
    # A writer with no rows knows no types, and often no columns either.
    filled = [(path, part) for path, part in zip(paths, parts, strict=True) if len(part)]
    filled = filled or [(name, max(parts, key=lambda part: part.num_columns))]
    first = filled[0][1]
    for path, part in filled:
        if odd := sorted({*part.column_names} ^ {*first.column_names} - {""}):
            raise InputError(
                f"{path} and {filled[0][0]} differ in the columns {some(odd)}. Keep only the "
                "shards of one table in the folder."
            )
    try:
        whole = pa.concat_tables([part for _, part in filled], promote_options="permissive")
        return _table(whole, name, [(path, len(part)) for path, part in filled])
    except pa.ArrowException as error:
        raise InputError(
            f"{name}: its files do not make one table ({error}). Give each column one type."
        ) from None


def of_object(given: Any, name: str) -> ArrowTable:
    """Take a `Dataset` without decoding its images, or a data frame of any library."""
    if hasattr(given, "with_format"):
        schema = given.features.arrow_schema
        if not hasattr(given, "__len__"):
            given = pa.concat_tables(given.with_format("arrow").iter(1000))
        else:
            given = given.with_format("arrow")[:]
        given = given.replace_schema_metadata(schema.metadata)
    try:
        table = pa.table(given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as a table ({error}). Give each column one type, and write "
            "the boxes of an image as lists."
        ) from None
    return _table(_with_index(table), name, [(name, len(table))])


def _read(path: str) -> pa.Table:
    with open_binary(path) as stream:
        head = stream.read(8)
        stream.seek(0)
        try:
            return _with_index(_parse(stream, head))
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{path}: this table is damaged or cut short ({str(error).strip()}). Write or "
                "copy it again."
            ) from None


def _parse(stream: IO[bytes], head: bytes) -> pa.Table:
    if not head:
        return pa.table({})
    if head.startswith(b"ARROW1"):
        return pa.ipc.open_file(stream).read_all()
    if head.startswith(b"\xff\xff\xff\xff"):
        return pa.ipc.open_stream(stream).read_all()
    if b"{" in head:
        from pyarrow.json import read_json

        return read_json(stream)
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    # The images that a data set embeds are most of its bytes.
    names = [f"{f.name}.path" if _is_image(f.type) else f.name for f in file.schema_arrow]
    return file.read(names)


def _is_image(kind: pa.DataType) -> bool:
    """Tell whether a type is that in which `datasets` stores a file, with or without its bytes."""
    return pa.types.is_struct(kind) and {field.name for field in kind} | {"bytes"} == {
        "bytes",
        "path",
    }


def _metadata(table: pa.Table, key: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(found := json.loads((table.schema.metadata or {}).get(key, "")), dict):
            return found
    return {}


def _with_index(table: pa.Table) -> pa.Table:
    """Put the index of pandas where its CSV has it. One that counts up is stored as metadata."""
    for index in _metadata(table, b"pandas").get("index_columns", ()):
        if isinstance(index, dict) and index.get("name") not in (None, *table.column_names):
            values = np.arange(index["start"], index["stop"], index["step"])
            if len(values) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(values))
    if (name := "__index_level_0__") in table.column_names:
        table = table.drop_columns(name).add_column(0, "", table[name])
    return table


def _table(table: pa.Table, name: str, files: list[tuple[str, int]]) -> ArrowTable:
    header, columns = [], []
    for title, column in zip(table.column_names, table.columns, strict=True):
        if _is_image(column.type):
            column = pa.chunked_array([c.field("path") for c in column.chunks], pa.string())
            if column.null_count:
                continue
        header.append(title)
        columns.append(_plain(column.combine_chunks()))
    features = _metadata(table, b"huggingface").get("info", {}).get("features", {})
    names = dict(_class_names(features, ""))
    return ArrowTable(name, header, columns, np.arange(len(table)), files, names)


def _plain(column: pa.Array) -> pa.Array:
    """Give a column in a type that all of Arrow's functions take."""
    kind = _plain_type(column.type)
    if isinstance(column, pa.ExtensionArray):
        return _plain(column.storage)
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    try:
        return column if kind == column.type else column.cast(kind)
    except pa.ArrowException:
        return column


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if is_list(kind):
        inner = _plain_type(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pa.types.is_float16(kind) or pa.types.is_decimal(kind):
        return pa.float64()
    return pa.large_string() if str(kind) == "string_view" else kind


def _class_names(feature: object, name: str) -> Iterator[tuple[str, list[str]]]:
    """Find each `ClassLabel` among the features of a data set, by the name of its column."""
    if isinstance(feature, list):
        feature = feature[0] if feature else None
    if not isinstance(feature, dict):
        return
    if feature.get("_type") == "ClassLabel":
        if not isinstance(feature.get("names"), list):
            raise InputError(f"The ClassLabel {brief(name)} has no names. Save the data set again.")
        yield name, list(map(str, feature["names"]))
        return
    for key, inner in feature.items():
        yield from _class_names(inner, name if key == "feature" else key)
