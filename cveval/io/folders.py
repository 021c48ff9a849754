"""Lists the files below a folder."""

import os

from cveval.annotations.names import without_extension
from cveval.io.paths import is_file, list_folder, real

ZARR_EXTENSIONS = (".ome.zarr", ".zarr", ".ome.zarr.zip", ".zarr.zip")


def zarr_metadata(folder: str) -> str | None:
    """The file that makes a folder an array or a group of Zarr, which is one image."""
    paths = (os.path.join(folder, name) for name in ("zarr.json", ".zarray", ".zgroup"))
    return next(filter(is_file, paths), None)


def list_files(folder: str, extensions: tuple[str, ...]) -> dict[str, list[str]]:
    """The paths of the files below `folder`, by relative path without extension.

    Hidden files and folders are left out. Links are followed, unless they lead in a circle.
    A folder that is named as Zarr counts as a file.
    """
    found: dict[str, list[str]] = {}

    def walk(path: str, prefix: str, parents: tuple[str, ...]) -> None:
        if (own := real(path)) in parents:
            return
        for entry in list_folder(path):
            if entry.name[0] == "." or entry.name == "__MACOSX":
                continue
            if entry.is_dir() and not entry.name.lower().endswith(ZARR_EXTENSIONS):
                walk(entry.path, f"{prefix}{entry.name}/", (*parents, own))
            elif entry.name.lower().endswith(extensions):
                stem = without_extension(prefix + entry.name, extensions)
                found.setdefault(stem, []).append(entry.path)

    walk(folder, "", ())
    return found
