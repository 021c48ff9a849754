"""Lists the files below a folder."""

import os

from cveval.annotations.names import without_extension
from cveval.io.text import unreadable


def list_files(folder: str, extensions: tuple[str, ...]) -> dict[str, list[str]]:
    """The paths of the files below `folder`, by relative path without extension.

    Hidden files and folders are left out. Links are followed, unless they lead in a circle.
    """
    found: dict[str, list[str]] = {}

    def walk(path: str, prefix: str, parents: tuple[str, ...]) -> None:
        if (real := os.path.realpath(path)) in parents:
            return
        try:
            with os.scandir(path) as listing:
                entries = [e for e in listing if e.name[0] != "." and e.name != "__MACOSX"]
        except OSError as error:
            raise unreadable(path, error) from None
        for entry in entries:
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", (*parents, real))
            elif entry.name.lower().endswith(extensions):
                stem = without_extension(prefix + entry.name, extensions)
                found.setdefault(stem, []).append(entry.path)

    walk(folder, "", ())
    return found
