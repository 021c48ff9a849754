"""Tells tables apart by their content, and imports pyarrow only for those that need it."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cveval.base.aliases import PathLike
from cveval.base.options import ARROW_EXTENSIONS
from cveval.errors import import_extra
from cveval.io.column_names import CLASS, CLASS_NUMBER, SCORE, column_key
from cveval.io.folders import list_files
from cveval.io.paths import is_file, is_folder, read_start

if TYPE_CHECKING:
    from cveval.io.arrow_table import ArrowTable
    from cveval.io.table import Table

# Parquet, Arrow's file, and the length of a schema after the mark that starts Arrow's stream.
_MAGIC = re.compile(rb"PAR1[\x15\x00]|ARROW1\0|\xff{4}...\0", re.DOTALL)
_OF_OBJECTS = {*CLASS, *CLASS_NUMBER, *SCORE, "labels", "scores", "categories", "box", "objects"}
_OF_OBJECTS |= {"detections", "predictions", "annotations"}


def is_arrow(path: PathLike) -> bool:
    """Tell whether a path is a Parquet or an Arrow file, or a folder with such files."""
    if is_folder(path):
        return bool(shards_of(path))
    if os.fspath(path).lower().endswith(ARROW_EXTENSIONS):
        return True
    return is_file(path) and has_arrow_magic(read_start(path, 8))


def has_arrow_magic(head: bytes) -> bool:
    """Tell whether a file that starts with these bytes is Parquet or Arrow."""
    return _MAGIC.match(head) is not None


def shards_of(path: PathLike) -> list[str]:
    """List a file itself, or the Parquet and Arrow files below a folder, in their order."""
    name = os.fspath(path)
    if not is_folder(name):
        return [name]
    found = [file for files in list_files(name, ARROW_EXTENSIONS).values() for file in files]
    # Spark keeps unfinished work in _temporary, and `datasets` its caches beside what it saved.
    found = [f for f in found if not re.search(r"[/\\](_|cache-\w+\.arrow$)", f[len(name) - 1 :])]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file))


def is_dataset(given: object) -> bool:
    """Tell whether this is a `Dataset` of Hugging Face."""
    return hasattr(type(given), "features") and hasattr(given, "with_format")


def is_table_of_images(given: Any) -> bool:
    """Tell whether this is a `Dataset`, or a data frame with lists or structs of objects."""
    if is_dataset(given) or not hasattr(type(given), "columns"):
        return is_dataset(given)
    names = given.column_names if hasattr(type(given), "column_names") else given.columns
    for name in names if len(given) else ():
        if column_key(str(name)) in _OF_OBJECTS:
            first = next(iter(given[name]))
            first = first.as_py() if hasattr(first, "as_py") else first
            if hasattr(first, "__len__") and not isinstance(first, str | bytes):
                return True
    return False


def arrow_table(given: Any, name: str) -> "ArrowTable":
    """Read a path, a data frame or a `Dataset`, whose lists and structs stay as they are."""
    import_extra("pyarrow", "arrow")
    from cveval.io import arrow_files

    if isinstance(given, str | os.PathLike):
        return arrow_files.of_files(shards_of(given), os.fspath(given))
    return arrow_files.of_object(given, name)


def read_any_table(
    path: PathLike, *, header: bool | None = None, known: Iterable[str] = ()
) -> "Table":
    """Read CSV as `read_table` does, or else Parquet or Arrow, from a file or from shards."""
    if is_arrow(path):
        return arrow_table(path, os.fspath(path))
    from cveval.io.csv_table import read_table

    return read_table(path, header=header, known=known)
