"""Opens a label image or volume by the table of formats."""

import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from cveval.errors import InputError
from cveval.images.image import (
    Image,
    damage_reported,
)
from cveval.images.png import SIGNATURE, Png
from cveval.io.folders import ZARR_EXTENSIONS, zarr_metadata
from cveval.io.open_file import HEAD_BYTES, OpenFile
from cveval.io.paths import is_folder, is_local, read_start, unreadable, without_wrapper

_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)

# From a file, and whether the caller has colours to look up.
Opener = Callable[[OpenFile, bool], Image]


class ImageFormat(NamedTuple):
    """A kind of file that holds labels."""

    name: str
    extensions: tuple[str, ...]
    # A pattern for the start of such a file.
    start: bytes
    open: Opener


def _in_module(module: str) -> Opener:
    """The `open_file` of a module, which is imported when the first such file is met."""
    return lambda *file: import_module(f"cveval.images.{module}").open_file(*file)


LOSSY_EXTENSIONS = (".jpg", ".jpeg")
IMAGE_FORMATS = (
    ImageFormat("PNG", (".png",), SIGNATURE, lambda file, _: Png(file)),
    ImageFormat("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", _in_module("tiff")),
    ImageFormat("NumPy", (".npy",), rb"\x93NUMPY", _in_module("npy")),
    ImageFormat("BMP", (".bmp",), rb"BM", _in_module("pillow")),
    ImageFormat("GIF", (".gif",), rb"GIF8", _in_module("pillow")),
    ImageFormat("JPEG", LOSSY_EXTENSIONS, rb"\xff\xd8\xff", _in_module("pillow")),
    ImageFormat("NRRD", (".nrrd", ".nhdr"), rb"NRRD000", _in_module("itk")),
    ImageFormat(
        "NIfTI", (".nii", ".nii.gz"), rb"(?s)\x1f\x8b|.{344}n\+1\0|.{4}n\+2\0", _in_module("nifti")
    ),
    ImageFormat("MetaImage", (".mha", ".mhd"), rb"(?:\w+ *=.*\n){0,9}NDims *=", _in_module("itk")),
    # Zarr is a folder, which is opened by its file of metadata.
    ImageFormat(
        "Zarr",
        ZARR_EXTENSIONS,
        rb'(?s)\s*\{(?:\s*"attributes"|.*"(?:zarr_format|chunk_grid)")',
        _in_module("zarr"),
    ),
)
EXTENSIONS = tuple(extension for entry in IMAGE_FORMATS for extension in entry.extensions)
_FILE_EXTENSIONS = tuple(one for one in EXTENSIONS if one not in ZARR_EXTENSIONS)

# Files that are met where labels should be, and what to do about each.
_MISTAKES = {
    rb"\Z": "this file is empty. Copy or write it again.",
    rb"version https://git-lfs": "this is a Git LFS pointer, not an image. Run git lfs pull.",
    rb"PK\x03\x04": "this is an archive, such as .npz or .pt. Save one array with numpy.save.",
    rb"(?s).{128}DICM": "this is DICOM, which is not read. Convert it to NIfTI or NRRD.",
    rb"(?s)RIFF.{4}WEBP": "this is WebP, which is not read. Save it as PNG.",
}


def read_head(path: str) -> bytes:
    """The start of a file, which for most label images is all of it."""
    if not is_local(path := image_file(path)):
        return read_start(path, HEAD_BYTES)
    try:
        # Fewer system calls than `open` makes: each one hands the GIL to another thread.
        descriptor = os.open(path, _READ_BINARY)
        try:
            return os.read(descriptor, HEAD_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from None


def image_file(path: str) -> str:
    """The file by which an image is opened: itself, or the metadata of Zarr."""
    if path.lower().endswith(_FILE_EXTENSIONS) or not is_folder(path):
        return path
    return zarr_metadata(without_wrapper(path)) or path


def open_image(path: str, *, expect_colour: bool = False) -> Image:
    """Open a file of any of `IMAGE_FORMATS`. Its content decides, not its name."""
    file = OpenFile(image_file(path))
    for entry in IMAGE_FORMATS:
        if re.match(entry.start, file.head):
            with damage_reported(path, entry.name):
                return entry.open(file, expect_colour)
    for start, message in _MISTAKES.items():
        if re.match(start, file.head):
            raise InputError(f"{path}: {message}")
    raise InputError(
        f"{path}: its content is in none of the formats that are read, which are "
        f"{', '.join(entry.name for entry in IMAGE_FORMATS)}. Save the labels in one of those."
    )
