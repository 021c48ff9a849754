"""Lists the files below a folder."""

from cveval.annotations.names import without_extension
from cveval.io.paths import list_folder, real


def list_files(folder: str, extensions: tuple[str, ...]) -> dict[str, list[str]]:
    """The paths of the files below `folder`, by relative path without extension.

    Hidden files and folders are left out. Links are followed, unless they lead in a circle.
    """
    found: dict[str, list[str]] = {}

    def walk(path: str, prefix: str, parents: tuple[str, ...]) -> None:
        if (own := real(path)) in parents:
            return
        for entry in list_folder(path):
            if entry.name[0] == "." or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", (*parents, own))
            elif entry.name.lower().endswith(extensions):
                stem = without_extension(prefix + entry.name, extensions)
                found.setdefault(stem, []).append(entry.path)

    walk(folder, "", ())
    return found
