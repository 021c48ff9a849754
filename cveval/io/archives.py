"""Zip and tar archives, read in place as folders.

fsspec's own readers of archives are not used: they need the extra, have no limits, search all
names for each listing, and decompress a tar again from its start at each step back.
"""

import bz2
import errno
import gzip
import io
import lzma
import os
import posixpath
import stat
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from cveval.base import limits
from cveval.errors import InputError

_CODECS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\0": lzma}
_ALWAYS_ALLOWED = 1 << 26
_MOST_LINKS = 16


class Archive:
    """The files of an archive by their paths in it. Several threads may read them at once."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name, self._stream, self._lock = name, stream, threading.Lock()
        self._packed = stream.seek(0, os.SEEK_END)
        self._zip: zipfile.ZipFile | None = None
        self.files: dict[str, Any] = {}
        # The names in each folder, and whether they are folders.
        self.folders: dict[str, dict[str, bool]] = {"": {}}
        self._links: dict[str, str] = {}
        with self._damage_reported(name):
            if name.lower().endswith(".zip"):
                self._list_zip()
            else:
                self._list_tar()
        is_in_memory = isinstance(self._stream, io.BytesIO)
        self.bytes_held = self._stream.seek(0, os.SEEK_END) if is_in_memory else 0
        self._follow_links()
        self._check_expansion(sum(map(self.size, self.files)))

    def __del__(self) -> None:
        self._stream.close()

    def size(self, path: str) -> int:
        """The length of a file once it is decompressed."""
        member = self._member(path)
        return member.file_size if self._zip else member.size

    def read(self, path: str, start: int, stop: int | None) -> bytes:
        """A range of a file."""
        member, name = self._member(path), f"{self.name}/{path}"
        stop = self.size(path) if stop is None else min(stop, self.size(path))
        limits.DECOMPRESSED_BYTES.check(stop, name)
        with self._lock, self._damage_reported(name):
            opened: Any = self._zip.open(member) if self._zip else self._tar.extractfile(member)
            # With a size, no more is inflated than the archive states.
            with opened:
                opened.seek(start)
                return opened.read(max(stop - start, 0))

    def _member(self, path: str) -> Any:
        if path not in self.files:
            if any(one.as_posix() in self.files for one in PurePosixPath(path).parents):
                raise OSError(
                    errno.ENOTDIR, "Not a folder; an archive within an archive is not read"
                )
            code = errno.EISDIR if path in self.folders else errno.ENOENT
            raise OSError(code, os.strerror(code))
        return self.files[path]

    def _list_zip(self) -> None:
        self._zip = zipfile.ZipFile(self._stream)
        for member in self._zip.infolist():
            name = member.filename
            if not member.flag_bits & 0x800:
                # macOS writes UTF-8 without the flag that says so.
                try:
                    name = name.encode("cp437").decode()
                except UnicodeError:
                    name = member.filename
            # Older releases of PowerShell separate folders by backslashes.
            name = name.replace("\\", "/")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile puts no bound on what one read of the other methods expands to.
                raise InputError(
                    f"{self.name}: {name} is compressed by another method than deflate. Unpack "
                    "the archive, or pack it again with zip or tar."
                )
            if stat.S_ISLNK(member.external_attr >> 16):
                with self._zip.open(member) as link:
                    self._add_link(name, posixpath.dirname(name), os.fsdecode(link.read(4096)))
            else:
                self._add(name, None if name.endswith("/") else member)

    def _list_tar(self) -> None:
        self._stream.seek(0)
        start = self._stream.read(6)
        self._stream.seek(0)
        if codec := next((c for magic, c in _CODECS.items() if start.startswith(magic)), None):
            content = io.BytesIO()
            with self._stream, codec.open(self._stream) as unpacked:
                while content.write(unpacked.read(1 << 22)):
                    limits.DECOMPRESSED_BYTES.check(content.tell(), self.name)
                    self._check_expansion(content.tell())
            content.seek(0)
            self._stream = content
        self._tar = tarfile.TarFile(fileobj=self._stream)
        for member in self._tar:
            if member.issym() or member.islnk():
                home = posixpath.dirname(member.name) if member.issym() else ""
                self._add_link(member.name, home, member.linkname)
            elif member.isfile() or member.isdir():
                self._add(member.name, member if member.isfile() else None)
        # tarfile takes a missing or damaged header for the end, and so loses files in silence.
        self._stream.seek(self._tar.offset)
        end = self._stream.read(1 << 16)
        if len(end) < tarfile.BLOCKSIZE or any(end):
            raise ValueError("it is cut short, or goes on after its end")

    def _add(self, name: str, member: object) -> None:
        """Add a file, or a folder if there is no `member`. A later one replaces an earlier one."""
        path, is_folder = inner_path(name), member is None
        if is_folder:
            self.folders.setdefault(path, {})
        else:
            self.files[path] = member
        while path:
            path, last = posixpath.split(path)
            is_known = path in self.folders
            self.folders.setdefault(path, {})[last] = is_folder
            path, is_folder = "" if is_known else path, True

    def _add_link(self, name: str, home: str, target: str) -> None:
        self._links[inner_path(name)] = posixpath.normpath(posixpath.join(home, target))

    def _follow_links(self) -> None:
        for path, target in self._links.items():
            for _ in range(_MOST_LINKS):
                target = self._links.get(target, target)
            if target not in self.files:
                raise InputError(
                    f"{self.name}: {path} is a link that leads to no file in the archive. Pack "
                    "the files themselves, as tar --dereference does."
                )
            self._add(path, self.files[target])

    def _check_expansion(self, size: int) -> None:
        if size > _ALWAYS_ALLOWED:
            limits.ARCHIVE_EXPANSION.check(size // self._packed, self.name)

    @contextmanager
    def _damage_reported(self, name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Each codec and each store has its own kinds.
            cause = "it needs a password" if "is encrypted" in str(error) else error
            raise InputError(
                f"{name}: the archive cannot be read ({cause}). Copy or pack it again."
            ) from None


def inner_path(path: str) -> str:
    """A path within an archive in its one spelling, which cannot lead out of the archive."""
    return posixpath.normpath(f"/{path}").lstrip("/")
