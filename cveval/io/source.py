"""Bytes that several threads can read in blocks, wherever they come from."""

import os
from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError
from cveval.io.paths import file_size, is_local, unreadable
from cveval.io.text import GZIP_MAGIC, read_bytes, unpacked


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A file on disk, or its content where that is already in memory."""

    name: str
    size: int
    content: Array | None = None

    @classmethod
    def open(cls, path: PathLike) -> "Source":
        """A plain local file stays on disk. Any other is read whole, and gzip is undone."""
        name = os.fspath(path)
        if is_local(name) and os.path.isfile(name):
            on_disk = cls(name, file_size(name))
            if on_disk.read(0, 2) != GZIP_MAGIC:
                return on_disk
        return cls.of(str(name), unpacked(read_bytes(name), name))

    @classmethod
    def of(cls, name: str, content: bytes | bytearray) -> "Source":
        return cls(name, len(content), np.frombuffer(content, np.uint8))

    def in_memory(self, threads: int) -> "Source":
        """The same bytes, safe from whatever happens to the file from now on."""
        if self.content is not None:
            return self
        content = np.empty(self.size, np.uint8)
        parts = even_ranges(self.size, threads, smallest=1 << 22)
        map_tasks(lambda part: self.read_into(content[slice(*part)], part[0]), parts, threads)
        return Source(self.name, self.size, content)

    def read(self, start: int, stop: int) -> bytes:
        buffer = np.empty(max(min(stop, self.size) - start, 0), np.uint8)
        self.read_into(buffer, start)
        return buffer.tobytes()

    def read_into(self, buffer: Array, start: int) -> None:
        """Fill a uint8 array with the bytes from `start`, all of which must exist."""
        if self.content is not None:
            buffer[:] = self.content[start : start + len(buffer)]
            return
        try:
            with open(self.name, "rb") as stream:
                stream.seek(start)
                count = stream.readinto(buffer.data)
        except OSError as error:
            raise unreadable(self.name, error) from None
        if count != len(buffer):
            raise InputError(f"{self.name}: it changed while being read. Wait until it is written.")
