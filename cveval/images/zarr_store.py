"""Lets the zarr package read a folder wherever `cveval.io.paths` can."""

import asyncio
import os
from typing import Any, NoReturn

from zarr.abc.store import Store

from cveval.errors import InputError
from cveval.io.paths import file_size, is_file, read_range


class FolderStore(Store):
    """A read-only store. It is never listed, since an array's metadata names all of its chunks."""

    supports_writes = supports_deletes = supports_listing = supports_partial_writes = False

    def __init__(self, folder: str) -> None:
        super().__init__(read_only=True)
        self.folder = folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FolderStore) and other.folder == self.folder

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.to_thread(_read, os.path.join(self.folder, key), byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(is_file, os.path.join(self.folder, key))

    def _unsupported(self, *values: Any) -> NoReturn:
        raise NotImplementedError

    set = delete = get_partial_values = set_partial_values = _unsupported
    list = list_dir = list_prefix = _unsupported


def _read(path: str, wanted: Any) -> bytes | None:
    """Zarr fills a chunk that is absent, so no other failure may pass for that."""
    try:
        if hasattr(wanted, "suffix"):
            return read_range(path, max(0, file_size(path) - wanted.suffix), None)
        start = getattr(wanted, "start", getattr(wanted, "offset", 0))
        return read_range(path, start, getattr(wanted, "end", None))
    except InputError as error:
        if isinstance(error.__context__, FileNotFoundError):
            return None
        raise
