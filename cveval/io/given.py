"""Turns whatever a caller gives in place of a path into one that `cveval.io.paths` reads."""

import functools
import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

from cveval.base.urls import as_os_errors, marked, protocol_of
from cveval.errors import InputError
from cveval.io.paths import HeldFile, forget_versions, release_archives, unreadable, without_wrapper

F = TypeVar("F", bound=Callable[..., Any])

_CHAINED_ARCHIVE = re.compile(r"(?:zip|tar)://(.*?)::(.+)")
# Two name units, even if they look like URLs. Two may end in ":COLUMN", and are never kept.
_UNMARKED = ("sequence", "image_ids", "by", "resample_by")
# What the report calls each argument that is scored.
_ROLES = (
    dict.fromkeys(["gt", "truth", "labels"], "ground truth")
    | dict.fromkeys(["pred", "predicted", "scores"], "predictions")
    | {"real": "real", "fake": "generated"}
)


def takes_files(function: F) -> F:
    """Let each argument of a public function be an open file, or an archive of one folder.

    A result is told which paths it was scored from, so that its report can name them.
    """

    @functools.wraps(function)
    def call(*values: Any, **options: Any) -> Any:
        forget_versions()
        code = function.__code__
        names = [*code.co_varnames[: code.co_argcount], *map(str, range(len(values)))]
        options = {name: as_path(value, name) for name, value in options.items()}
        paths = list(map(as_path, values, names))
        try:
            result = function(*paths, **options)
        finally:
            release_archives()
        arguments = dict(zip(names, paths, strict=False)) | options
        if hasattr(result, "_read_from") and (files := _files(names[:2], arguments)):
            result._read_from(files)
        return result

    return cast(F, call)


def _files(names: list[str], arguments: dict[str, Any]) -> dict[str, str]:
    files = {}
    for name in names:
        given = arguments.get(name)
        # A classifier's list of texts holds labels, and not paths.
        paths = given if isinstance(given, list | tuple) and name in ("gt", "pred") else [given]
        if name in _ROLES and paths and isinstance(paths[0], str | os.PathLike):
            more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            files[_ROLES[name]] = f"{paths[0]}{more}"
    return files


def as_path(given: Any, name: str) -> Any:
    """A path for what stands for a file, also within a list or a dict. The rest is unchanged.

    An open file without a name of its own is called by `name` in messages.
    """
    if type(given) in (list, tuple) and _holds_files(given, name):
        return type(given)(as_path(one, f"{name} {at}") for at, one in enumerate(given))
    if type(given) is dict and _holds_files(given.values(), name):
        return {key: as_path(one, f"{name} {key}") for key, one in given.items()}
    if _is_foreign_path(given):
        if getattr(given, "storage_options", None):
            raise InputError(
                f"{given}: the storage options of a path would be lost. Put them in the "
                "configuration of fsspec, and give the URL as text."
            )
        given = str(given)
    elif _is_file(given):
        return _held(given, name)
    if isinstance(given, HeldFile) or not isinstance(given, str | os.PathLike):
        return given
    if not isinstance(path := os.fspath(given), str):
        return given
    path = without_wrapper(unchained(path if name in _UNMARKED else marked(path)))
    return given if path == os.fspath(given) else path


def _holds_files(members: Iterable[Any], name: str) -> bool:
    """Whether some need `as_path`. Texts are paths only in the two sides, and elsewhere names."""
    first = next(iter(members), None)
    if name in ("gt", "pred") and isinstance(first, str | os.PathLike):
        return any(isinstance(one, str) and "://" in one for one in members) or _is_file(first)
    return _is_file(first)


def unchained(path: str) -> str:
    """fsspec's `zip://gt::a.zip` as `a.zip/gt`, to which the names of files can be joined."""
    chained = _CHAINED_ARCHIVE.fullmatch(path)
    return f"{chained[2]}/{chained[1]}".rstrip("/") if chained else path


def _is_foreign_path(given: object) -> bool:
    """Whether it is a path of zipfile's, or one of universal_pathlib's that is not local."""
    kind = type(given)
    return hasattr(kind, "read_bytes") and (
        kind.__module__.startswith("zipfile")
        or (hasattr(kind, "storage_options") and bool(protocol_of(str(given))))
    )


def _is_file(given: object) -> bool:
    kind = type(given)
    # These stand for files, and are no `IOBase`.
    is_wrapper = kind.__module__ in ("tempfile", "codecs") and hasattr(given, "read")
    is_stream = hasattr(kind, "read") and hasattr(kind, "seek")
    is_file = isinstance(given, io.IOBase) or is_wrapper or is_stream or _is_unopened(given)
    return is_file or _is_foreign_path(given)


def _is_unopened(given: object) -> bool:
    """Whether it is what `fsspec.open` gives, which a `with` block opens."""
    return type(given).__module__ == "fsspec.core" and hasattr(given, "full_name")


def _held(file: Any, argument: str) -> HeldFile:
    """What is left to read of a file, which stays open and, if it can, where it was."""
    own = getattr(file, "full_name", None) or getattr(file, "name", None)
    is_named = isinstance(own, str) and own[:1] not in ("", "<")
    held = HeldFile(marked(str(own)) if is_named else f"<{argument}>")
    held.is_named = is_named
    try:
        with as_os_errors(held), file if _is_unopened(file) else nullcontext(file) as stream:
            start = stream.tell() if getattr(stream, "seekable", bool)() else None
            content = stream.read()
            if start is not None:
                stream.seek(start)
    except OSError as error:
        raise unreadable(held, error) from None
    is_text = isinstance(content, str)
    held.content = content.encode(errors="surrogateescape") if is_text else bytes(content)
    return held
