"""NRRD and MetaImage (`.mha`, `.mhd`) files, through SimpleITK."""

import os
import re
import threading

import numpy as np

from cveval.errors import InputError, import_extra
from cveval.io.images.grid import make_grid
from cveval.io.images.image import Decoded, check_size, kept_axes

_BEST_COMPRESSION = 1032
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", re.MULTILINE)
_BITS = re.compile(r"(\d+)-bit")
# Both of ITK's readers keep their state of errors in globals.
_reading = threading.Lock()


def open_file(path: str, head: bytes, expect_colour: bool) -> Decoded:
    """A volume with x first and in RAS, as NIfTI has it. A flat image has rows first, as PNG."""
    itk = import_extra("SimpleITK", "volumes")
    stored_bytes = os.path.getsize(_data_file(path, head))
    reader = itk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if head.startswith(b"NRRD") else "MetaImageIO")
    reader.SetFileName(path)
    with _reading:
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        bits = _BITS.search(itk.GetPixelIDValueAsString(reader.GetPixelID()))
        check_size((*size, channels), int(bits[1]) // 8 if bits else 8, path)
        if np.prod(size) * channels > stored_bytes * _BEST_COMPRESSION:
            raise ValueError("it is too short for the size in its header")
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


def _data_file(path: str, head: bytes) -> str:
    """The file that holds the voxels: this one, or one that its header names."""
    found = _DATA_FILE.search(head.partition(b"\n\n")[0] if head.startswith(b"NRRD") else head)
    if not found or found[1].upper() == b"LOCAL":
        return path
    name = os.fsdecode(found[1])
    other = os.path.join(os.path.dirname(path), name)
    if "%" in name or name.startswith("LIST") or not os.path.isfile(other):
        raise InputError(
            f"{path}: its voxels are in {name[:80]!r}, which is not one file that exists. Copy "
            "that beside it, or save the volume as one .nrrd or .mha file."
        )
    return other
