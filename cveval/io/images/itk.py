"""NRRD and MetaImage (`.mha`, `.mhd`) files, through SimpleITK."""

import math
import os
import re
import threading
import zlib

import numpy as np

from cveval.errors import InputError, brief, import_extra
from cveval.io.images.grid import make_grid
from cveval.io.images.image import Decoded, check_size, kept_axes

_ZLIB_OR_GZIP = 47
_SOUND_AXES = re.compile(rb"^NDims *= *[2-5] *\r?$", re.MULTILINE)
_END_OF_NRRD = re.compile(rb"\n\r?\n")
_END_OF_META = re.compile(rb"\nElementDataFile *=.*\n")
_DEFLATED = re.compile(rb"\n(?:encoding: *gz|CompressedData *= *[T1])", re.IGNORECASE)
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", re.MULTILINE)
_BITS = re.compile(r"(\d+)-bit")
# Both of ITK's readers keep their state of errors in globals.
_reading = threading.Lock()


def open_file(path: str, head: bytes, expect_colour: bool) -> Decoded:
    """A volume with x first and in RAS, as NIfTI has it. A flat image has rows first, as PNG."""
    itk = import_extra("SimpleITK", "volumes")
    header = _header(head)
    reader = itk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if head.startswith(b"NRRD") else "MetaImageIO")
    reader.SetFileName(path)
    with _reading:
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        bits = _BITS.search(itk.GetPixelIDValueAsString(reader.GetPixelID()))
        itemsize = int(bits[1]) // 8 if bits else 8
        check_size((*size, channels), itemsize, path)
        _check_stored(path, header, math.prod(size) * channels * itemsize)
        image = reader.Execute()
    count = len(size)
    samples = itk.GetArrayFromImage(image).reshape(*size[::-1], channels)
    order = [1, 0] if count == 2 else list(range(count))
    samples = samples.transpose(*(count - 1 - axis for axis in order), count)
    axes = "".join("XYZTT"[axis] for axis in order) + "C"
    kept = kept_axes(samples.shape, range(count + 1)[::-1])
    samples = samples.squeeze(tuple(axis for axis in range(count + 1) if axis not in kept))
    space = min(count, 3)
    steps = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    affine = np.zeros((3, space + 1))
    affine[:space] = np.column_stack([steps[:space, order[:space]], image.GetOrigin()[:space]])
    affine[:2] *= -1  # ITK's world is LPS.
    spacing = [*(image.GetSpacing()[axis] for axis in order), 1.0]
    grid = make_grid([spacing[axis] for axis in kept], affine, "")
    return Decoded(path, samples, samples.shape, grid=grid, axes="".join(axes[at] for at in kept))


def _header(head: bytes) -> bytes:
    is_nrrd = head.startswith(b"NRRD")
    end = (_END_OF_NRRD if is_nrrd else _END_OF_META).search(head)
    header = head[: end.end()] if end else head
    # ITK writes past its buffers on any other number, which ends the process.
    if not is_nrrd and (not _SOUND_AXES.search(header) or header.count(b"NDims") > 1):
        raise ValueError("its header does not give 2 to 5 axes, once")
    return header


def _check_stored(path: str, header: bytes, size: int) -> None:
    """Refuse a file with less than `size` bytes of voxels.

    ITK gives whatever was in memory for those that a compressed file lacks, and no error.
    """
    found = _DATA_FILE.search(header)
    data_file, start = path, len(header)
    if found and found[1].upper() != b"LOCAL":
        name = os.fsdecode(found[1])
        data_file, start = os.path.join(os.path.dirname(path), name), 0
        if not os.path.isfile(data_file):
            raise InputError(
                f"{path}: its voxels are in {brief(name)}, which is not one file that exists. Copy "
                "that beside it, or save the volume as one .nrrd or .mha file."
            )
    if _DEFLATED.search(header):
        is_short = _inflated_size(data_file, start, size) < size
    else:
        # ITK finds out for itself, but only after it has taken the memory.
        is_short = size > 8 * os.path.getsize(data_file)
    if is_short:
        raise ValueError("it is too short for the size in its header")


def _inflated_size(path: str, start: int, wanted: int) -> int:
    """Of the zlib or gzip streams from `start` on. Only those whose checksums hold count."""
    whole = size = 0
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    with open(path, "rb") as stream:
        stream.seek(start)
        while whole < wanted and (piece := inflater.unused_data or stream.read(1 << 14)):
            if inflater.eof:
                inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
            size += len(inflater.decompress(piece))
            if size > 2 * wanted:
                raise ValueError("it is too long for the size in its header")
            whole = size if inflater.eof else whole
    return whole
