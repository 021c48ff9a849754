"""BMP, GIF and JPEG files, through Pillow."""

import contextlib
import io
import struct
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.image import Decoded, check_size
from cveval.io.open_file import OpenFile

if TYPE_CHECKING:
    import PIL.Image

_MODES = ("1", "L", "P", "LA", "RGB", "RGBA")
# JPEG spends at least a bit on 64 pixels, and the others do no better than this.
_JPEG_PIXELS_A_BYTE, _PIXELS_A_BYTE = 512, 4096
_OLD_BMP_HEADER = 12


def open_file(file: OpenFile, expect_colour: bool) -> Decoded:
    """Decode the whole image."""
    import PIL.Image

    path, head, formats = file.name, file.head, ("BMP", "GIF", "JPEG")
    with (
        without_pillow_limit(),
        file.stream() as stream,
        PIL.Image.open(stream, "r", formats) as image,
    ):
        width, height = image.size
        is_jpeg = image.format in ("JPEG", "MPO")
        # Pillow keeps four bytes for a pixel of any other mode.
        check_size(image.size, 1 if image.mode in ("1", "L", "P") else 4, path)
        if width * height > file.size * (_JPEG_PIXELS_A_BYTE if is_jpeg else _PIXELS_A_BYTE):
            raise ValueError("it is too short for the size in its header")
        if not is_jpeg and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path}: this file has several pages or frames. Save each to a file.")
        if image.mode not in _MODES:
            raise InputError(f"{path}: its colour mode is {image.mode}. Save it as grey or RGB.")
        if image.format == "BMP" and _bmp_bits(head) != {"1": 1, "L": 8}.get(
            image.mode, _bmp_bits(head)
        ):
            samples, table = _grey_bmp(file)
        else:
            samples, table = _samples_of(image), _colour_table(image)
        if image.format == "GIF" and table is not None and (table == table[:, :1]).all():
            # GIF has no grey mode: writers list the greys in use, and renumber the pixels.
            samples, table = table[:, 0][samples], None
    return Decoded(path, samples, (height, width), table, is_jpeg, axes="YX")


def _samples_of(image: "PIL.Image.Image") -> Array:
    """The pixels as an array."""
    samples = np.asarray(image)
    # Pillow's True is the byte 255.
    return samples.view(np.uint8) != 0 if image.mode == "1" else samples


def _colour_table(image: "PIL.Image.Image") -> Array | None:
    return (
        np.array(image.getpalette() or [], np.uint8).reshape(-1, 3) if image.mode == "P" else None
    )


def _bmp_bits(head: bytes) -> int:
    return head[24 if head[14] == _OLD_BMP_HEADER else 28]


def _grey_bmp(file: OpenFile) -> tuple[Array, Array | None]:
    """Pillow takes the depth from a palette of greys, whatever the header says. So tint one."""
    import PIL.Image

    content = bytearray(file.read(0, file.size))
    first_blue = 14 + struct.unpack_from("<I", content, 14)[0]
    content[first_blue] ^= 1
    with PIL.Image.open(io.BytesIO(content), formats=["BMP"]) as image:
        samples, table = _samples_of(image), _colour_table(image)
    if table is not None:
        table[0, 2] ^= 1
    return samples, table


_limit_lock = threading.Lock()
_saved_limits: list[int | None] = []


@contextlib.contextmanager
def without_pillow_limit() -> Iterator[None]:
    """Lift Pillow's global limit while any of our threads reads. Our own limits apply instead."""
    import PIL.Image

    with _limit_lock:
        _saved_limits.append(PIL.Image.MAX_IMAGE_PIXELS)
        PIL.Image.MAX_IMAGE_PIXELS = None
    try:
        yield
    finally:
        with _limit_lock:
            PIL.Image.MAX_IMAGE_PIXELS = _saved_limits.pop()
