"""A file that is opened once, so that all that is read of it belongs to one version."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from typing import IO, Any

from cveval.errors import InputError
from cveval.io.paths import is_local, open_stream, unreadable

HEAD_BYTES = 1 << 16


class OpenFile:
    """It stays open while it is referred to. A file that is saved over it is never seen, and a
    change in place is an error. `head` is its start, which for most label images is all of it.
    """

    def __init__(self, path: str) -> None:
        self.name, self._lock = path, threading.Lock()
        self.is_local = is_local(path)
        try:
            self._raw: IO[bytes] = io.FileIO(path) if self.is_local else open_stream(path)
            if self.is_local:
                self._status = os.fstat(self._raw.fileno())
            self.head = self._raw.read(HEAD_BYTES)
            self.size = self._status.st_size if self.is_local else self._raw.seek(0, os.SEEK_END)
        except OSError as error:
            raise unreadable(path, error) from None

    def __del__(self) -> None:
        if hasattr(self, "_raw"):
            self._raw.close()

    def read(self, start: int, size: int) -> bytes:
        """Up to `size` bytes. Several threads may ask at once, and should `check` afterwards."""
        if self.is_local and hasattr(os, "pread"):
            return os.pread(self._raw.fileno(), size, start)
        with self._lock:  # Windows has no pread.
            try:
                # An open `stream` may share the position, so it is put back.
                position = self._raw.tell()
                self._raw.seek(start)
                data = self._raw.read(size)
                self._raw.seek(position)
                return data
            except OSError as error:
                raise unreadable(self.name, error) from None

    @contextlib.contextmanager
    def stream(self) -> Iterator[io.BufferedReader]:
        """The file from its start, for one reader at a time."""
        raw: Any = io.FileIO(self._raw.fileno(), closefd=False) if self.is_local else _View(self)
        raw.name = self.name
        with io.BufferedReader(raw) as stream:
            stream.seek(0)
            yield stream
        self.check()

    def check(self, *, by_name: bool = False) -> None:
        """Refuse a file that has changed. `by_name` is for libraries that open it themselves."""
        if not self.is_local:
            return
        try:
            now = os.stat(self.name if by_name else self._raw.fileno())
        except OSError as error:
            raise unreadable(self.name, error) from None
        if _version(now) != _version(self._status):
            raise InputError(f"{self.name}: it changed while being read. Wait until it is written.")


class _View(io.RawIOBase):
    """A stream with a position of its own, which leaves the file open."""

    name: str

    def __init__(self, file: OpenFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextlib.contextmanager
def local_copy(content: bytes) -> Iterator[str]:
    """A path with this content, for a library that takes only paths. On Linux it is in memory."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("cveval"), "wb") as stream:
            stream.write(content)
            stream.flush()
            yield f"/proc/self/fd/{stream.fileno()}"
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "copy"), "wb") as stream:
            stream.write(content)
        yield path


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
