"""Tells a URL from a local path, marks its secrets, and hands it to fsspec."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from cveval.errors import HIDDEN, LOGIN, InputError, import_extra, without_secrets

if TYPE_CHECKING:
    from cveval.base.aliases import PathLike

# One letter would be a drive of Windows. fsspec chains protocols with "::".
_PROTOCOL = re.compile(r"(?:\w+::)*[a-zA-Z][\w+.-]+://")
# The last URL of a chain starts here.
_START = r"(?:[^?]*::)?[\w+.-]+://"
# What `marked` writes. The key of an object may hold a question mark that starts no query.
_MARKED, _QUERY = r"://\?([\w%.~-]*)\?([\w%.~-]*)@", r"\?(?=[\w%.-]+=)"


class _StoreError(OSError):
    """Its `filename` is the whole URL, but its text is fit for a log."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class _NotInStoreError(_StoreError, FileNotFoundError):
    pass


def protocol_of(path: str) -> str:
    """The start of a URL, such as "s3://". It is empty for a local path."""
    found = "://" in path and _PROTOCOL.match(path)
    return found[0] if found else ""


def marked(path: str) -> str:
    """Write a URL with secrets as `https://?QUERY?LOGIN@host/a.png`, which `file_system` undoes.

    Like any other path it then ends in the file's own name, so no signature hides an extension or
    becomes part of the name of an image. And wherever it ends up, `without_marked` can tell it
    from the user's data, such as an id that is a URL, which must be saved as it is.
    """
    if not protocol_of(path) or re.search(_MARKED, path) or _is_hidden(path):
        return path
    start = re.match(_START, path)[0]  # type: ignore[index]
    found = re.compile(LOGIN).match(path, len(start))
    login, mark = found[0] if found else "", r"\?" if re.search("https?://$", start) else _QUERY
    place, *query = re.split(mark, path[len(start + login) :], maxsplit=1)
    if not (login or any(query)):
        return path
    from urllib.parse import quote

    secrets = (quote(one, "", errors="surrogateescape") for one in ("".join(query), login))
    return f"{start}?{'?'.join(secrets)}@{place}"


def secrets_of(path: str) -> tuple[str, str]:
    """The query of a marked URL, and its login with the "@". Either may be empty."""
    if not (found := re.search(_MARKED, path)):
        return "", ""
    from urllib.parse import unquote

    return unquote(found[1], errors="surrogateescape"), unquote(found[2], errors="surrogateescape")


def without_marked(text: str) -> str:
    """Hide the secrets of each marked URL, and nothing else. JSON stays valid."""
    return re.sub(_MARKED, f"://{HIDDEN}@", text) if "://?" in text else text


def _is_hidden(url: str) -> bool:
    return f"://{HIDDEN}@" in url


def url_or_path(path: PathLike) -> str:
    """A path as text. Those of universal_pathlib and cloudpathlib give their URL."""
    return str(path) if protocol_of(str(path)) else os.fspath(path)


@contextlib.contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """The file system of fsspec for a URL, and the path in it. Any failure is an `OSError`."""
    if _is_hidden(url):
        # What is left of the URL could lead to another file, or to a refused login.
        raise _NotInStoreError(
            errno.ENOENT, "Its login or query was left out when it was saved", url
        )
    fsspec, (query, login) = import_extra("fsspec", "remote"), secrets_of(url)
    whole = re.sub(_MARKED, lambda _: f"://{login}", url.replace(os.sep, "/"))
    whole += query and f"?{query}"
    try:
        found = fsspec.core.url_to_fs(whole)
    except Exception as error:  # A missing package, an unknown protocol or a refused login.
        raise InputError(f"{url}: fsspec cannot open this ({_scrubbed(error, url)}).") from None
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
            raise _NotInStoreError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
        cause = getattr(error, "strerror", None) or str(error).removesuffix(".")
        if isinstance(error, FileNotFoundError):
            cause = f"{os.strerror(errno.ENOENT)} ({error.__cause__})"
            raise _NotInStoreError(errno.ENOENT, _scrubbed(cause, path), path) from None
        raise _StoreError(errno.EIO, _scrubbed(cause, path) or type(error).__name__, path) from None


def _scrubbed(cause: object, url: str) -> str:
    """A store's client may quote the login without the rest of the URL."""
    login, text = secrets_of(marked(url))[1], str(cause)
    return without_secrets(text.replace(login, f"{HIDDEN}@") if login else text)
