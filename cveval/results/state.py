"""Saved state: an uncompressed NumPy `.npz` of plain arrays, one of which is a JSON header.

A file that one release wrote must open in every later one. To change what a name means, raise
`VERSION`, keep reading the old form, and add a sample to tests/stored.
"""

import contextlib
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.urls import without_marked
from cveval.errors import InputError, brief

VERSION = 1


class State(NamedTuple):
    """Values that strict JSON can hold, and arrays by name."""

    header: dict[str, Any]
    arrays: dict[str, Array]

    def array(self, name: str, dtype: Any, *shape: int | None) -> Array:
        """An array that is fit for a kernel. None in `shape` stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)
        )
        require(fits and np.can_cast(array.dtype, dtype, "equiv"), f"the shape or type of {name}")
        return np.ascontiguousarray(array, dtype)

    def indices(self, name: str, count: int | None, stop: int, least: int = 0) -> Array:
        """`count` int32 values from `least` up to, but without, `stop`."""
        array = self.array(name, np.int32, count)
        require(((least <= array) & (array < stop)).all(), f"a value of {name}")
        return array

    def counts(self, name: str, count: int) -> Array:
        """`count` int64 lengths, which are small enough to add up."""
        array = self.array(name, np.int64, count)
        require(((array >= 0) & (array < 2**31)).all(), f"a value of {name}")
        return array


def require(sound: object, what: str) -> None:
    """Inside `reading`, report damage unless `sound`."""
    if not sound:
        raise ValueError(f"{what} is wrong")


def header_array(header: dict[str, Any]) -> Array:
    """The header of any saved file or pickle. People pass those on, so it holds no URL's secret."""
    return np.frombuffer(without_marked(json.dumps(header, allow_nan=False)).encode(), np.uint8)


def pack(kind: str, state: State) -> bytes:
    """The bytes of a file."""
    header = header_array({"format": VERSION, "kind": kind} | state.header)
    arrays: dict[str, Any] = {"header": header, **state.arrays}
    out = io.BytesIO()
    np.savez(out, **arrays)
    return out.getvalue()


def kind_of(data: bytes) -> object:
    """Tell what a file holds, or give None, so that `reading` can say what is wrong with it."""
    with (
        contextlib.suppress(InputError),
        damage_reported(""),
        np.load(io.BytesIO(data)) as archive,
    ):
        return json.loads(archive["header"].tobytes())["kind"]
    return None


@contextlib.contextmanager
def reading(data: bytes, kind: str, source: str) -> Iterator[State]:
    """Yield the state in `data`. Whatever the block finds amiss in it becomes one clear error."""
    if not data.startswith(b"PK"):
        raise InputError(f"{source}: this is not saved state. Give a file that {kind}.save wrote.")
    if kind_of(data) == "Result":
        raise InputError(f"{source}: this is a saved result, not state. Open it with load_result.")
    with damage_reported(source):
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            # We never compress, so nothing can expand beyond the size of the file.
            sizes = [member.file_size for member in archive.zip.infolist()]
            require(sum(sizes) <= len(data), "its size")
            arrays = {name: archive[name] for name in archive.files}
        header = json.loads(arrays.pop("header").tobytes())
        version, found = header["format"], header["kind"]
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"{source}: its format is version {brief(version)}, but this release reads up to "
            f"{VERSION}. Upgrade cveval."
        )
    if found != kind:
        raise InputError(f"{source}: it holds a {brief(found)}, not a {kind}. Use its own load.")
    with damage_reported(source):
        yield State(header, arrays)


@contextlib.contextmanager
def damage_reported(source: str, what: str = "state") -> Iterator[None]:
    """Turn whatever the block finds amiss in a saved file into one clear error."""
    wrong_values = ValueError, TypeError, LookupError, AttributeError, ArithmeticError
    wrong_archive = (
        zipfile.BadZipFile,
        struct.error,
        zlib.error,
        ImportError,
        EOFError,
        OSError,
        RuntimeError,
        MemoryError,
    )
    try:
        yield
    except (*wrong_values, *wrong_archive) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{source}: this saved {what} is damaged or incomplete ({cause}). Save it again."
        ) from None
