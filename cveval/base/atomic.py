"""Writes a file whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Mapping
from typing import Any

from cveval.base.aliases import PathLike
from cveval.base.urls import file_system, protocol_of, url_or_path


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replace `path` with `data`. A full disk or Ctrl-C leaves the old file as it was."""
    write_together({path: data})


def write_together(files: Mapping[Any, bytes]) -> None:
    """Replace several files, by path. No local one is touched until all have been written."""
    files = {url_or_path(path): data for path, data in files.items()}
    partials: dict[PathLike, str] = {}
    path: PathLike = ""
    try:
        for path, data in files.items():
            if not protocol_of(os.fspath(path)):
                _write_beside(path, data, partials)
        for path, data in files.items():
            if protocol_of(os.fspath(path)):
                _upload(os.fspath(path), data)
        for path, partial in partials.items():
            os.replace(partial, os.path.realpath(path))
    except BaseException as error:
        for partial in partials.values():
            with contextlib.suppress(OSError):
                os.unlink(partial)
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
            if isinstance(error, PermissionError) and os.name == "nt":
                error.strerror = f"{error.strerror}. If a program has it open, close it there"
        raise


def _upload(url: str, data: bytes) -> None:
    """An object store shows a file only once all of it has arrived."""
    with file_system(url) as (system, key):
        # Buckets have no folders, and `makedirs` would create the bucket itself.
        if not system.async_impl:
            system.makedirs(system._parent(key), exist_ok=True)
        system.pipe_file(key, data)


def _write_beside(path: PathLike, data: bytes, partials: dict[PathLike, str]) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        # A pipe or a device is written to; replacing it would destroy it.
        with open(path, "wb") as stream:
            stream.write(data)
        return
    folder = os.path.dirname(os.path.realpath(path))
    partial = partials[path] = os.path.join(folder, f".cveval-{os.urandom(6).hex()}.partial")
    with open(partial, "xb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if mode is not None:
        os.chmod(partial, stat.S_IMODE(mode))
