"""Finds images and classes by name, as different formats spell them."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from cveval.annotations.columns import Catalog, Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some

IMAGE_EXTENSIONS: tuple[str, ...] = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff")
IMAGE_EXTENSIONS += (
    ".webp",
    ".jfif",
    ".ppm",
    ".pgm",
    ".jp2",
    ".mpo",
    ".avif",
    ".heic",
    ".heif",
    ".dng",
)
_SEVERAL = -2


def without_extension(name: str, extensions: tuple[str, ...] = IMAGE_EXTENSIONS) -> str:
    """The stem by which files are joined: a path with forward slashes, in one Unicode form.

    It loses the first of the lower-case `extensions` that it ends in. Any other dot stays.
    """
    name = composed(name.replace("\\", "/"))
    if not (lower := name.lower()).endswith(extensions):
        return name
    return name[: -len(next(filter(lower.endswith, extensions)))]


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, where other systems do not."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def base_name(name: str, extensions: tuple[str, ...] = IMAGE_EXTENSIONS) -> str:
    """The stem of a file's name, without its folders."""
    return without_extension(name, extensions).rpartition("/")[2]


def _unpadded(name: str) -> str:
    """Ultralytics and spreadsheets turn the stem 000042 into the number 42."""
    stem = base_name(name)
    return stem.lstrip("0") or "0" if stem.isdigit() else stem


def _with_folder(name: str) -> str:
    return "/".join(without_extension(name).split("/")[-2:])


def find_images(catalog: Catalog, wanted: Sequence[Id], strict: bool = False) -> Array:
    """The position of each image by its name, or -1. Ids that are text count as names.

    A name that fits several images is an error if `strict`, and otherwise not found.
    """
    texts = list(map(str, wanted))
    spellings = [value if isinstance(value, str) else None for value in catalog.ids]
    found = _find_files(spellings, texts)
    if (found < 0).any() and catalog.names is not None:
        by_file = _find_files(catalog.names, texts)
        if (by_file >= 0).sum() > (found >= 0).sum() or (found == -1).all():
            found, spellings = by_file, catalog.names
    if strict and (found == _SEVERAL).any():
        name = texts[int((found == _SEVERAL).argmax())]
        fitting = [known for known in spellings if known and _unpadded(known) == _unpadded(name)]
        raise InputError(
            f"The image {brief(name)} could be any of {some(fitting)}. Name it with its folder, "
            "as the ground truth does."
        )
    return np.maximum(found, -1)


def _find_files(known: Sequence[str | None], wanted: Sequence[str]) -> Array:
    found = _find(known, wanted, (str, without_extension, _with_folder, base_name, _unpadded))
    if len(missing := np.flatnonzero(found == -1)):
        # Ultralytics saves day/im0.jpg as day_im0.txt, below the folder that all images share.
        paths = [name and without_extension(name) for name in known]
        shared = posixpath.commonprefix([path for path in paths if path]).rfind("/") + 1
        flat = [path and path[shared:].replace("/", "_") for path in paths]
        found[missing] = _find(flat, [wanted[at] for at in missing.tolist()], (base_name,))
    return found


def find_classes(catalog: Catalog, wanted: Sequence[str]) -> Array:
    """The position of each class by its name, or -1. Failing that, case and spaces are ignored."""
    return np.maximum(_find(catalog.names or [], wanted, (str, composed, folded)), -1)


def folded(name: str) -> str:
    """A class name without its case and spaces. Lone letters keep their case, for OCR's sake."""
    if len(name) == 1:
        return name
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def _find(
    known: Sequence[str | None], wanted: Sequence[str], keys: Sequence[Callable[[str], str]]
) -> Array:
    """Try each key in turn, the strictest first, on the names that are still not found."""
    found = np.full(len(wanted), -1, np.int32)
    for key in keys:
        if not (missing := np.flatnonzero(found == -1).tolist()):
            break
        positions: dict[str, int] = {}
        for at, name in enumerate(known):
            if name is not None:
                text = key(name)
                positions[text] = _SEVERAL if text in positions else at
        if positions:
            found[missing] = [positions.get(key(wanted[at]), -1) for at in missing]
    return found
