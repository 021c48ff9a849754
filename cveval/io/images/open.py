"""Opens an image file or an array, to give its samples as they are stored."""

import contextlib
import math
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.errors import InputError
from cveval.io.images.png import SIGNATURE, Png
from cveval.io.text import unreadable

if TYPE_CHECKING:
    from cveval.io.images.volumes import Geometry

LOSSY_EXTENSIONS = (".jpg", ".jpeg")
EXTENSIONS = (".png", ".bmp", ".gif", ".tif", ".tiff", ".npy", ".nii", ".nii.gz", *LOSSY_EXTENSIONS)

_PILLOW_FORMATS = ("BMP", "GIF", "TIFF", "JPEG")
_PILLOW_MODES = ("1", "L", "P", "I", "F", "LA", "RGB", "RGBA")
_BITS_TAG, _PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 258, 262, 0
_DESCRIPTION_TAG, _PLANAR_TAG = 270, 284
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MORE_PAGES = re.compile(r'\nimages=(?!1\n)|"truncated": true')
_HEAD_BYTES = 1 << 16
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass
class Decoded:
    """An image that is in memory, with the interface of `Png`.

    `shape` leaves out the axis of channels, which is the last one of `samples` if there is one.
    `colour_table` has shape (entries, 3) if the samples are indices into it.
    """

    name: str
    samples: Array
    shape: tuple[int, ...]
    colour_table: Array | None = None
    lossy: bool = False
    geometry: "Geometry | None" = None

    def read(self) -> Array:
        return self.samples

    def strips(self, rows: int) -> Iterator[Array]:
        return (self.samples[top : top + rows] for top in range(0, self.shape[0], rows))


Image: TypeAlias = Png | Decoded


def read_head(path: str) -> bytes:
    """The start of a file, which for most label images is all of it."""
    try:
        # Fewer system calls than `open` makes: each one hands the GIL to another thread.
        descriptor = os.open(path, _READ_BINARY)
        try:
            return os.read(descriptor, _HEAD_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from None


def open_image(path: str, *, expect_colour: bool = False) -> Image:
    """Open a PNG, BMP, GIF, TIFF, JPEG, NIfTI or NumPy file. Its content decides, not its name."""
    head = read_head(path)
    if head.startswith(SIGNATURE):
        return Png(path, head)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not an image. Run git lfs pull.")
    try:
        if not head.startswith(b"\x93NUMPY"):
            return _open_other(path, head, expect_colour)
        samples = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many kinds on damaged files.
        raise InputError(
            f"{path}: this file is damaged, or is not a PNG, BMP, GIF, TIFF, JPEG, NIfTI or NumPy "
            f"file ({error}). Copy or write it again."
        ) from None
    PIXELS.check(samples.size, path)
    return array_image(path, samples, expect_colour=expect_colour)


def has_channels(samples: Array, expect_colour: bool) -> bool:
    """Whether the last axis of an array holds RGB(A), and is not the width of narrow images."""
    if samples.ndim < 3 or samples.shape[-1] not in (3, 4):
        return False
    return expect_colour or (samples.dtype == np.uint8 and min(samples.shape[-3:-1]) > 16)


def array_image(name: str, samples: Array, *, expect_colour: bool = False) -> Decoded:
    """Treat an array as one image. Axes of length 1 are dropped while more than two remain."""
    _check_numbers(name, samples)
    channels = int(has_channels(samples, expect_colour))
    while samples.ndim - channels > 2 and 1 in samples.shape:
        samples = samples.squeeze(samples.shape.index(1))
    samples = np.atleast_1d(samples)
    return Decoded(name, samples, samples.shape[: samples.ndim - channels])


def _open_other(path: str, head: bytes, expect_colour: bool) -> Decoded:
    from PIL import UnidentifiedImageError

    from cveval.io.images import volumes

    is_packed = head.startswith(b"\x1f\x8b")
    if is_packed or volumes.is_nifti(head):
        samples, geometry = volumes.read_nifti(path, is_packed)
        shape, lossy = samples.shape, False
    else:
        try:
            if (image := _open_with_pillow(path, expect_colour)) is not None:
                return image
        except UnidentifiedImageError:
            if not head.startswith(_TIFF_STARTS):  # Pillow knows no TIFF of 64-bit samples.
                raise
        samples, shape, geometry, lossy = volumes.read_tiff(path, _pages_with_pillow)
    _check_numbers(path, samples)
    return Decoded(path, samples, shape, None, lossy, geometry)


def _check_numbers(name: str, samples: Array) -> None:
    if samples.dtype.kind not in "buif":
        raise InputError(f"{name}: labels must be numbers, but these are of type {samples.dtype}.")


def _open_with_pillow(path: str, expect_colour: bool) -> Decoded | None:
    """None for a TIFF stack."""
    import PIL.Image

    with _without_pillow_limit(), PIL.Image.open(path, formats=_PILLOW_FORMATS) as image:
        width, height = image.size
        PIXELS.check(width * height, path)
        # Pillow keeps four bytes for a pixel of any other mode.
        IMAGE_BYTES.check(width * height * {"1": 1, "L": 1, "P": 1}.get(image.mode, 4), path)
        is_jpeg = image.format in ("JPEG", "MPO")
        if image.format == "TIFF" and _is_stack(image, expect_colour):
            return None
        if not is_jpeg and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path}: this file has several pages. Save one image to a file.")
        if image.mode.split(";")[0] not in _PILLOW_MODES:
            raise InputError(f"{path}: its colour mode is {image.mode}. Save it as grey or RGB.")
        samples, table = _samples(image), None
        if image.mode == "P":
            table = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
            if image.format == "GIF" and (table == table[:, :1]).all():
                # GIF has no grey mode: writers list the greys in use, and renumber the pixels.
                samples, table = table[:, 0][samples], None
        elif image.format == "TIFF":
            samples = _as_stored_in_tiff(image, samples, path)
        lossy = is_jpeg or "jpeg" in str(image.info.get("compression"))
    return Decoded(path, samples, (height, width), table, lossy)


def _pages_with_pillow(path: str) -> Array:
    import PIL.Image
    from PIL.ImageSequence import Iterator as pages

    with _without_pillow_limit(), PIL.Image.open(path, formats=["TIFF"]) as image:
        return np.stack([_as_stored_in_tiff(page, _samples(page), path) for page in pages(image)])


def _samples(image: Any) -> Array:
    samples = np.asarray(image)
    # Pillow's True is the byte 255.
    return samples.view(np.uint8) != 0 if image.mode == "1" else samples


def _is_stack(image: Any, expect_colour: bool) -> bool:
    """ImageJ lists only the first page of a huge stack, and tifffile makes planes of 3 slices."""
    description = str(image.tag_v2.get(_DESCRIPTION_TAG, ""))
    has_planes = image.tag_v2.get(_PLANAR_TAG) == 2 and description.startswith('{"shape"')
    return bool(
        image.is_animated or (has_planes and not expect_colour) or _MORE_PAGES.search(description)
    )


def _as_stored_in_tiff(image: Any, samples: Array, path: str) -> Array:
    """Undo what Pillow does to make a TIFF look right."""
    bits = max(image.tag_v2.get(_BITS_TAG, (1,)))
    if bits > 8 * samples.itemsize:
        raise InputError(f"{path}: this is a colour TIFF of {bits} bits. Save it as PNG or grey.")
    if image.mode in ("1", "L") and image.tag_v2.get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO:
        samples = ~samples
    if image.mode == "I" and max(image.tag_v2.get(339, (1,))) == 1:  # The samples are unsigned.
        samples = samples.view(np.uint32)
    return samples // (255 // (2**bits - 1)) if bits in (2, 4) else samples


_limit_lock = threading.Lock()
_saved_limits: list[int | None] = []


@contextlib.contextmanager
def _without_pillow_limit() -> Iterator[None]:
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


def strip_rows(shape: tuple[int, ...], pixels: int) -> int:
    """How many rows of an image make a strip of about `pixels` pixels."""
    return max(1, pixels // max(1, math.prod(shape[1:])))
