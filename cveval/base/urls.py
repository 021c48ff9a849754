"""Tells a URL from a local path, and hands it to fsspec."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from cveval.errors import InputError, import_extra

if TYPE_CHECKING:
    from cveval.base.aliases import PathLike

# One letter would be a drive of Windows. fsspec chains protocols with "::".
_PROTOCOL = re.compile(r"(?:\w+::)*[a-zA-Z][\w+.-]+://")


def protocol_of(path: str) -> str:
    """The start of a URL, such as "s3://". It is empty for a local path."""
    found = "://" in path and _PROTOCOL.match(path)
    return found[0] if found else ""


def without_secrets(text: str) -> str:
    """Take the password and the query, which may be a signature, out of each URL in a text."""
    if "://" not in text:
        return text
    # A web address may hold a token alone, where Azure's stores have the name of a container.
    text = re.sub(r"(https?://)[^/\s]*@|(://)[^/\s]*:[^/\s]*@", r"\1\2", text)
    return re.sub(r"(://[^\s?]*)\?\S*[^\s:,.]", r"\1", text)


def url_or_path(path: PathLike) -> str:
    """A path as text. Those of universal_pathlib and cloudpathlib give their URL."""
    return str(path) if protocol_of(str(path)) else os.fspath(path)


@contextlib.contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """The file system of fsspec for a URL, and the path in it. Any failure is an `OSError`."""
    fsspec = import_extra("fsspec", "remote")
    try:
        found = fsspec.core.url_to_fs(url.replace(os.sep, "/"))
    except Exception as error:  # A missing package, an unknown protocol or a refused login.
        raise InputError(f"{url}: fsspec cannot open this ({error}).") from None
    with as_os_errors(url):
        yield found


@contextlib.contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    """Raise what a store's client or an archive's reader raises as the system would."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each has its own kinds.
        if isinstance(error, FileNotFoundError) and not error.__cause__:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
        cause = getattr(error, "strerror", None) or str(error).removesuffix(".")
        if isinstance(error, FileNotFoundError):
            cause = f"{os.strerror(errno.ENOENT)} ({error.__cause__})"
            raise FileNotFoundError(errno.ENOENT, cause, path) from None
        raise OSError(errno.EIO, cause or type(error).__name__, path) from None
