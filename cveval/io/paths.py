"""Lists and opens files wherever they are. Every reader goes through these functions.

A path is a string: a local path, a URL of fsspec's, or either one continued through an archive,
as in `s3://bucket/gt.zip/val/a.png`. `os.path.join`, `dirname` and `basename` work on all of them.
"""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from cveval.base.urls import as_os_errors, file_system, protocol_of
from cveval.errors import InputError

if TYPE_CHECKING:
    from cveval.base.aliases import PathLike
    from cveval.io.archives import Archive

_ARCHIVE = re.compile(r"\.(?:zip|tar|tgz|tar\.(?:gz|bz2|xz))(?=[/\\]|\Z)", re.IGNORECASE)
# Hidden files, except those in which Zarr describes a folder.
_LITTER = re.compile(r"\.(?!z)|__MACOSX")
_REMOTE_THREADS = 8
# A large remote file is fetched in blocks, of which the latest are kept.
_BLOCKS = {"block_size": 1 << 21, "cache_type": "blockcache", "cache_options": {"maxblocks": 64}}
_FETCHED_WHOLE = 1 << 25
_MOST_ARCHIVES, _MOST_HELD = 32, 1 << 28
# The details of a remote file that change with its content.
_MARK = re.compile(r"etag|generation|md5|mtime|modified|created", re.IGNORECASE)

# Asking a store about an archive before each of its files would take longer than reading them.
_remote_versions: dict[str, str | None] = {}
# Open archives with their versions, the one that was used last at the end.
_archives: dict[str, tuple[object, Archive]] = {}
_opening = threading.RLock()


class HeldFile(str):
    """The name of a file that the caller had opened, together with its content."""

    content: bytes
    # False if the name is only that of the argument, which other files will have too.
    is_named = True

    def __reduce__(self) -> tuple[Any, ...]:
        # A result may keep the name, but must not store the content.
        return str, (str(self),)

    def for_workers(self) -> HeldFile:
        """A copy that keeps its content when it is pickled."""
        return _sent(str(self), self.content)


class _SentFile(HeldFile):
    def __reduce__(self) -> tuple[Any, ...]:
        return _sent, (str(self), self.content)


def _sent(name: str, content: bytes) -> HeldFile:
    file = _SentFile(name)
    file.content = content
    return file


class Entry(NamedTuple):
    """A member of a folder, like those of `os.scandir`."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder


def unreadable(path: PathLike, error: OSError) -> InputError:
    """The error for a file that the system or the store will not open or read."""
    name = os.fspath(path)
    remedy = "the path, the credentials and the connection" if protocol_of(name) else "the path"
    return InputError(f"{name}: {error.strerror or error}. Check {remedy}.")


def is_local(path: PathLike) -> bool:
    """Whether the system itself can open a path, which is then no archive and in none."""
    name = os.fspath(path)
    return not (isinstance(name, HeldFile) or protocol_of(name) or archive_of(name))


def reading_threads(path: object, threads: int) -> int:
    """How many files to read at once beside a path, or a list of some. Remote reads mostly wait."""
    paths = path if isinstance(path, list) else [path]
    is_remote = any(isinstance(one, str) and protocol_of(one) for one in paths)
    return max(threads, _REMOTE_THREADS) if is_remote else threads


def is_folder(path: PathLike) -> bool:
    """Whether a path is a folder or an archive."""
    return os.path.isdir(path) if is_local(path) else _kind(path) == "directory"


def is_file(path: PathLike) -> bool:
    """Whether a path is a regular file, and no archive."""
    return os.path.isfile(path) if is_local(path) else _kind(path) == "file"


def exists(path: PathLike) -> bool:
    """Whether a path leads to anything, which may be a pipe."""
    return os.path.exists(path) if is_local(path) else _kind(path) is not None


def check_exists(path: PathLike) -> None:
    """Refuse a path that leads to nothing, and say why."""
    file_size(path)


def file_size(path: PathLike) -> int:
    """The length of a file in bytes."""
    with _named(path) as name:
        return os.stat(name).st_size if is_local(name) else _info(name)["size"] or 0


def list_folder(path: PathLike) -> list[Entry | os.DirEntry[str]]:
    """The files and folders in a folder, in no particular order."""
    with _named(path) as name:
        if is_local(name):
            with os.scandir(name) as listing:
                return list(listing)
        if inside := _in_archive(name):
            _info(name)
            kinds = inside[0].folders.get(inside[1], {})
        else:
            with file_system(name) as (system, key):
                system.invalidate_cache()
                listed = system.ls(key, detail=True)
            # A bucket may list a folder's own marker among its files.
            kinds = {
                posixpath.basename(own): one["type"] == "directory"
                for one in listed
                if (own := one["name"].rstrip("/")).strip("/") != key.strip("/")
            }
        return [Entry(own, f"{name.removesuffix('/')}/{own}", kind) for own, kind in kinds.items()]


def walk(folder: PathLike, as_files: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """A folder and each one below it, with the names of their files. Links are not followed.

    A folder whose name ends in one of `as_files` counts as a file.
    """
    try:
        entries = list_folder(folder) if is_folder(folder) else []
    except InputError:  # As in `os.walk`. Whoever reads the folder will say what is wrong.
        return
    below = {
        e.name: e.path for e in entries if e.is_dir() and not e.name.lower().endswith(as_files)
    }
    yield os.fspath(folder), [entry.name for entry in entries if entry.name not in below]
    for name, path in below.items():
        if name != "__MACOSX" and not os.path.islink(path):
            yield from walk(path, as_files)


def read_start(path: PathLike, size: int | None) -> bytes:
    """Up to `size` bytes of a file, or all of it for None."""
    return read_range(path, 0, size)


def read_range(path: PathLike, start: int, stop: int | None) -> bytes:
    """What `content[start:stop]` would give, for bounds that are not negative."""
    with _named(path) as name:
        if isinstance(name, HeldFile):
            return name.content[start:stop]
        if inside := _in_archive(name):
            if not inside[1]:
                raise InputError(f"{name}: an archive is a folder. Add a file's path within it.")
            return inside[0].read(inside[1], start, stop)
        if not protocol_of(name):
            with open(name, "rb") as stream:
                if start:  # A pipe cannot seek.
                    stream.seek(start)
                return stream.read(None if stop is None else stop - start)
        with file_system(name) as (system, key):
            # A store refuses any range of an empty file.
            if not start and (stop is None or (system.size(key) or 0) <= stop):
                return system.cat_file(key)[:stop]
            stop = system.size(key) if stop is None else stop
            data = system.cat_file(key, start=start, end=stop)
            # A web server may answer with the whole file.
            return data[start:stop] if len(data) > stop - start else data


def open_stream(path: PathLike) -> IO[bytes]:
    """A file that is open for reading and seeking, which the caller closes."""
    with _named(path) as name:
        if is_local(name):
            return open(name, "rb")
        if isinstance(name, HeldFile) or _in_archive(name):
            return io.BytesIO(read_start(name, None))
        return _open_remote(name)


@contextlib.contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """An open file for a `with` block, in which a failed read is an error that names it."""
    with open_stream(path) as stream, _named(path):
        yield stream


def normal(path: str) -> str:
    """Like `os.path.normpath`, which would damage a URL."""
    if not (protocol := protocol_of(path)):
        return os.path.normpath(path)
    rest = path[len(protocol) :].replace(os.sep, "/")
    return protocol + (rest and posixpath.normpath(rest))


def absolute(path: str) -> str:
    """Like `os.path.abspath`, which would take a URL for a relative path."""
    return normal(path) if protocol_of(path) else os.path.abspath(path)


def real(path: str) -> str:
    """Like `os.path.realpath`, which would take a URL for a relative path."""
    return normal(path) if protocol_of(path) else os.path.realpath(path)


def is_same_file(one: str, other: str) -> bool:
    """Whether two paths lead to one file. Open files do if their contents are equal too."""
    if isinstance(one, HeldFile) and isinstance(other, HeldFile) and one.content != other.content:
        return False
    with contextlib.suppress(OSError, ValueError):
        return os.path.samefile(one, other)
    return real(one) == real(other)


def archive_of(path: str) -> str | None:
    """The archive that a path is or leads into."""
    if isinstance(path, HeldFile) or not _ARCHIVE.search(path):
        return None
    names = (path[: found.end()] for found in _ARCHIVE.finditer(path))
    return next(filter(_version, names), None)


def common_folder(files: Iterable[str]) -> str:
    """The deepest folder above all the files, or "" if they are on different drives or stores."""
    folders = set(map(absolute, set(map(os.path.dirname, files))))
    drives = {protocol_of(folder) or os.path.splitdrive(folder)[0].lower() for folder in folders}
    if len(drives) != 1:
        return ""
    if protocol := protocol_of(drives.pop()):
        return protocol + posixpath.commonpath([folder[len(protocol) :] for folder in folders])
    return os.path.commonpath(list(folders))


def without_wrapper(path: str) -> str:
    """The folder that an archive was made of, if that is all it holds. Other paths stay."""
    is_archive = archive_of(path) == path.rstrip("/")
    while is_archive:
        entries = [entry for entry in list_folder(path) if not _LITTER.match(entry.name)]
        if len(entries) != 1 or not entries[0].is_dir():
            break
        path = entries[0].path
    return path


def forget_versions() -> None:
    """Ask again, at their next use, whether remote archives have changed."""
    _remote_versions.clear()


def release_archives() -> None:
    """Close the archives on Windows, where an open file can be neither replaced nor deleted."""
    if sys.platform == "win32":
        with _opening:
            _archives.clear()


@contextlib.contextmanager
def _named(path: PathLike) -> Iterator[str]:
    try:
        yield os.fspath(path)
    except OSError as error:
        raise unreadable(path, error) from None


def _kind(path: PathLike) -> str | None:
    """Only a file that is absent gives None: a store that fails to answer is an error."""
    with _named(path) as name, contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return "directory" if _info(name)["type"] == "directory" else "file"
    return None


def _info(path: str) -> dict[str, Any]:
    if isinstance(path, HeldFile):
        return {"type": "file", "size": len(path.content)}
    if not (inside := _in_archive(path)):
        return _remote_info(path)
    archive, inner = inside
    if inner in archive.folders:
        return {"type": "directory", "size": 0}
    return {"type": "file", "size": archive.size(inner)}


def _remote_info(url: str) -> dict[str, Any]:
    with file_system(url) as (system, key):
        # fsspec would answer from listings that are as old as the process.
        system.invalidate_cache()
        return system.info(key)


def _open_remote(url: str) -> IO[bytes]:
    size = _remote_info(url)["size"] or 0
    with file_system(url) as (system, key):
        if size <= _FETCHED_WHOLE:
            return io.BytesIO(system.cat_file(key))
    return io.BufferedReader(_RemoteFile(url))


class _RemoteFile(io.RawIOBase):
    """A file of fsspec's whose failures are all of the kind `OSError`."""

    def __init__(self, url: str) -> None:
        self.name = url
        with file_system(url) as (system, key):
            self._file = system.open(key, "rb", **_BLOCKS)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        with as_os_errors(self.name):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _in_archive(path: str) -> tuple[Archive, str] | None:
    """The archive that a path is or leads into, and the rest of the path."""
    if not (name := archive_of(path)):
        return None
    from cveval.io.archives import inner_path

    return _archive(name), inner_path(path[len(name) :].replace(os.sep, "/"))


def _version(name: str) -> object:
    """A value that changes whenever a file does. None unless it is a file."""
    if not protocol_of(name):
        if not os.path.isfile(name):
            return None
        status = os.stat(name)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if (version := _remote_versions.get(name, "")) == "":
        with _named(name), contextlib.suppress(FileNotFoundError):
            info = _remote_info(name)
            marks = [str(value) for key, value in info.items() if _MARK.search(key) and value]
            # If a store does not tell when a file changed, it is opened again in each run.
            version = f"{info['size']} {sorted(marks) or os.urandom(8).hex()}"
            version = None if info["type"] == "directory" else version
        version = _remote_versions.setdefault(name, version or None)
    return version


def _archive(name: str) -> Archive:
    from cveval.io.archives import Archive

    # A forked process would share the position in the file with its parent.
    wanted = _version(name), os.getpid()
    with _opening, _named(name):
        version, archive = _archives.pop(name, (None, None))
        if archive is None or version != wanted:
            archive = Archive(name, _open_remote(name) if protocol_of(name) else open(name, "rb"))  # noqa: SIM115
            # The latest three always stay: both sides of a run, and its images.
            for old in list(_archives)[:-2]:
                held = archive.bytes_held + sum(one.bytes_held for _, one in _archives.values())
                if len(_archives) >= _MOST_ARCHIVES or held > _MOST_HELD:
                    del _archives[old]
        _archives[name] = wanted, archive
    return archive
