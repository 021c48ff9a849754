"""Lists the images of a folder, and reads their sizes from their headers."""

import os
import warnings
from contextlib import suppress

import numpy as np

from cveval.annotations.names import IMAGE_EXTENSIONS
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.images.pillow import without_pillow_limit
from cveval.io.folders import list_files
from cveval.io.paths import is_folder, open_stream, reading_threads

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000")
# Pillow opens these only in some builds, or with a plugin. The first page of a DNG is a preview.
_OPTIONAL = {".avif": "AVIF", ".heic": "HEIF", ".heif": "HEIF", ".dng": "DNG"}
_WIDTH_TAG, _HEIGHT_TAG, _ORIENTATION_TAG = 256, 257, 274
_QUARTER_TURNS = (5, 6, 7, 8)


def list_images(folder: str) -> dict[str, str]:
    """The path of each image below a folder, by its name."""
    if not is_folder(folder):
        return {}
    return {
        name: min(paths, key=lambda path: (path.lower().endswith(tuple(_OPTIONAL)), path))
        for name, paths in sorted(list_files(folder, IMAGE_EXTENSIONS).items())
    }


def read_sizes(paths: list[str]) -> Array:
    """(n, 2) widths and heights as a viewer shows them, and so as they were labelled.

    They are zero for an image in a format that this Pillow does not open.
    """
    with without_pillow_limit(), warnings.catch_warnings():
        # Pillow warns of damaged metadata that has no bearing on the size.
        warnings.filterwarnings("ignore", module="PIL")
        sizes = map_tasks(_size, paths, reading_threads(paths[:1], 1))
        return np.array(sizes, np.float64).reshape(-1, 2)


def _tiff_size(path: str) -> tuple[int, int] | None:
    """Pillow opens no TIFF with many bands, or with floats in colour. None leaves it to Pillow."""
    from tifffile import TiffFile

    # tifffile raises many kinds on files that are damaged, or of another format.
    with suppress(Exception), open_stream(path) as stream, TiffFile(stream) as tiff:
        page = tiff.pages.first
        size = page.imagewidth, page.imagelength
        return size[::-1] if page.tags.valueof(_ORIENTATION_TAG) in _QUARTER_TURNS else size
    return None


def _size(path: str) -> tuple[int, int]:
    if path.lower().endswith((".tif", ".tiff")) and (size := _tiff_size(path)):
        return size
    from PIL import Image

    formats: tuple[str, ...] = _FORMATS
    if optional := _OPTIONAL.get(os.path.splitext(path)[1].lower()):
        if optional not in Image.registered_extensions().values():
            return 0, 0
        formats += (optional,)
    try:
        with open_stream(path) as stream, Image.open(stream, formats=formats) as image:
            width, height = image.size
            # Pillow would decode all the pixels of a PNG, to look for EXIF behind them.
            if image.format == "PNG" and "exif" not in image.info:
                return width, height
            exif = image.getexif()
            if image.format == "TIFF":
                # Some releases of Pillow have turned this size already.
                width, height = exif[_WIDTH_TAG], exif[_HEIGHT_TAG]
            turned = exif.get(_ORIENTATION_TAG) in _QUARTER_TURNS
            return (height, width) if turned else (width, height)
    except InputError:
        raise
    except Exception as error:  # Pillow raises many kinds on damaged files.
        raise InputError(
            f"{path}: the size of this image cannot be read ({error}). Copy it again, or remove it."
        ) from None
