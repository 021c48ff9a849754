"""NIfTI-1 and NIfTI-2 volumes, through nibabel's headers."""

import contextlib
import gzip
import math
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, import_extra
from cveval.images.grid import make_grid
from cveval.images.image import Decoded, check_size, kept_axes
from cveval.io.open_file import OpenFile
from cveval.io.text import GZIP_MAGIC

_HEADER_BYTES = 540
_BEST_COMPRESSION = 1032
_UNITS = {1: "m", 2: "mm", 3: "µm"}
_AXES = "XYZTCCC"
_SCANNER = 1
# Beside its voxels, a packed file may hold this much, and as much again as its own size.
_SPARE_BYTES = 1 << 26
_BLOCK = 1 << 18


def open_file(file: OpenFile, expect_colour: bool) -> Decoded:
    """The voxels in the file's own axis order, with its scaling applied."""
    path, is_packed = file.name, file.head.startswith(GZIP_MAGIC)
    unpacked: Any = gzip.open if is_packed else contextlib.nullcontext
    with file.stream() as stored_stream, unpacked(stored_stream) as stream:
        head = stream.read(_HEADER_BYTES)
        if head[344:348] != b"n+1\0" and head[4:8] != b"n+2\0":
            raise InputError(
                f"{path}: it is compressed with gzip, but holds no NIfTI volume. Unpack it."
            )
        nibabel = import_extra("nibabel", "volumes")
        kind = nibabel.Nifti1Header if head[344:347] == b"n+1" else nibabel.Nifti2Header
        header = kind(head[: kind.sizeof_hdr], check=False)
        shape, stored = header.get_data_shape(), header.get_data_dtype()
        slope, intercept = header.get_slope_inter()
        is_scaled = (slope, intercept) not in ((None, None), (1, 0))
        check_size(shape, 8 if is_scaled else stored.itemsize, path)
        end = header.get_data_offset() + math.prod(shape) * stored.itemsize
        if end > file.size * (_BEST_COMPRESSION if is_packed else 1):
            raise ValueError("it is too short for the size in its header")
        if header.get_data_offset() < kind.sizeof_hdr:
            raise ValueError("its voxels would begin inside its header")
        spare = _SPARE_BYTES + file.size - header.get_data_offset()
        if spare < 0:
            raise ValueError("its voxels would begin far beyond its header")
        stream.seek(header.get_data_offset())
        voxels = _read_voxels(stream, shape, stored)
        while is_packed and stream.read(1 << 20):  # The checksum comes last.
            if stream.tell() - end > spare:
                raise ValueError("it holds far more than the voxels in its header")
    if is_scaled:
        voxels = nibabel.volumeutils.apply_read_scaling(
            voxels, np.float64(slope), np.float64(intercept)
        )
        voxels = _whole_if_meant(voxels, slope) if stored.kind in "iu" else voxels
    return _volume(path, voxels, header.get_zooms(), _affines(header), _unit(header))


def _read_voxels(stream: Any, shape: tuple[int, ...], stored: np.dtype[Any]) -> Array:
    """Memory is touched only as bytes arrive, so a header that overstates costs nothing.

    The file is not mapped into memory: that kills the reader of a file that is being rewritten.
    """
    content = np.empty(math.prod(shape) * stored.itemsize, np.uint8)
    for start in range(0, len(content), 16 * _BLOCK):
        part = content[start : start + 16 * _BLOCK]
        if stream.readinto(part.data) != len(part):
            raise ValueError("it is too short for the size in its header")
    return content.view(stored).reshape(shape, order="F")


def from_nibabel(image: Any, name: str) -> Decoded:
    """An image of nibabel's, as its file would be read."""
    voxels, header, zooms = np.asarray(image.dataobj), image.header, image.header.get_zooms()
    if voxels.dtype.kind == "f" and getattr(image.dataobj, "dtype", voxels.dtype).kind in "iu":
        voxels = _whole_if_meant(voxels, getattr(image.dataobj, "slope", 1))
    is_nifti = hasattr(header, "get_xyzt_units")
    affines = _affines(header.copy()) if is_nifti else []
    if not is_nifti and image.affine is not None:
        affines = [image.affine[:3]]
    return _volume(name, voxels, zooms, affines, _unit(header) if is_nifti else "mm")


def _volume(
    name: str, voxels: Array, zooms: tuple[float, ...], affines: list[Array], unit: str
) -> Decoded:
    kept = kept_axes(voxels.shape, range(voxels.ndim)[::-1])
    voxels = voxels.squeeze(tuple(axis for axis in range(voxels.ndim) if axis not in kept))
    axes = "".join(_AXES[axis] for axis in kept)
    spacing = [abs(float(zooms[axis])) if axis < 3 else 1.0 for axis in kept]
    grid = make_grid(spacing, axes, affines, unit)
    return Decoded(name, voxels, voxels.shape, grid=grid, axes=axes)


def _affines(header: Any) -> list[Array]:
    """Both count: nibabel takes the sform, and ITK the qform if the sform is not the scanner's."""
    if header["pixdim"][0] not in (-1, 1):
        header["pixdim"][0] = 1  # As the standard says to read it.
    header["pixdim"][1:] = np.abs(header["pixdim"][1:])
    affines = [header.get_sform()[:3]] if header["sform_code"] else []
    if header["qform_code"] and header["sform_code"] != _SCANNER:
        affines.append(header.get_qform()[:3])
    return affines


def _unit(header: Any) -> str:
    return _UNITS.get(int(header["xyzt_units"]) & 7, "")


def _whole_if_meant(voxels: Array, slope: float) -> Array:
    """nibabel spreads floats over all of an integer type, so that label 3 becomes 2.9999999993.

    If every value is the nearest that the file can store to a whole number, that number is meant.
    """
    least, most = np.rint(voxels.min()), np.rint(voxels.max())
    if not (least >= -(2**31) and most < 2**31):
        return voxels
    # The slope itself is rounded to 32 bits.
    room = min(abs(slope) / 2 + 1e-6 * max(most, -least), 0.25)
    whole = np.empty(voxels.shape, np.uint8 if least >= 0 and most < 256 else np.int32, order="F")
    given, rounded = voxels.ravel("F"), whole.ravel("F")
    # In blocks, since whole copies in float64 would take several times the volume.
    for start in range(0, len(given), _BLOCK):
        part = slice(start, start + _BLOCK)
        rounded[part] = np.rint(given[part])
        if np.abs(given[part] - rounded[part]).max() > room:
            return voxels
    return whole
