"""The sizes of photographs, from their headers."""

import os
import warnings

import numpy as np

from cveval.annotations.names import IMAGE_EXTENSIONS
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.images.pairing import list_files
from cveval.io.images.pillow import without_pillow_limit

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000")
_ORIENTATION_TAG = 274
_QUARTER_TURNS = (5, 6, 7, 8)


def list_photographs(folder: str) -> dict[str, str]:
    """The path of each image below a folder, by its name."""
    if not os.path.isdir(folder):
        return {}
    return {
        name: min(paths) for name, paths in sorted(list_files(folder, IMAGE_EXTENSIONS).items())
    }


def read_sizes(paths: list[str]) -> Array:
    """(n, 2) widths and heights as a viewer shows them, and so as they were labelled."""
    with without_pillow_limit(), warnings.catch_warnings():
        # Pillow warns of damaged metadata that has no bearing on the size.
        warnings.filterwarnings("ignore", module="PIL")
        return np.array([_size(path) for path in paths], np.float64).reshape(-1, 2)


def _size(path: str) -> tuple[int, int]:
    import PIL.Image

    try:
        with PIL.Image.open(path, formats=_FORMATS) as image:
            turned = (
                image.format in ("JPEG", "MPO")
                and image.getexif().get(_ORIENTATION_TAG) in _QUARTER_TURNS
            )
            return (image.height, image.width) if turned else image.size
    except Exception as error:  # Pillow raises many kinds on damaged files.
        raise InputError(
            f"{path}: the size of this image cannot be read ({error}). Copy it again, or remove it."
        ) from None
