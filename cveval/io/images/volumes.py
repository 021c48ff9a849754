"""Reads NIfTI and multi-page TIFF files, with the place of their voxels in space."""

import gzip
import math
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cveval.base import limits
from cveval.base.aliases import Array
from cveval.errors import InputError, import_extra

_NIFTI_HEADER_BYTES = 540
_BEST_COMPRESSION = 1032
# Headers hold 32-bit floats, which tools round again as they convert between forms.
_TOLERANCE = 1e-4
_ANGLE_TOLERANCE = 1e-3
_MICROMETRES = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


class Geometry(NamedTuple):
    """A voxel's size along each axis. `affine` maps voxels to the world, if the file says how."""

    spacing: tuple[float, ...]
    affine: Array | None = None


def read_nifti(path: str, is_packed: bool) -> tuple[Array, Geometry | None]:
    """The voxels of a NIfTI-1 or NIfTI-2 file in its own axis order, with its scaling applied."""
    nibabel = import_extra("nibabel", "volumes")
    with (gzip.open if is_packed else open)(path, "rb") as stream:
        head = stream.read(_NIFTI_HEADER_BYTES)
        if not is_nifti(head):
            raise ValueError("it is compressed with gzip, but holds no NIfTI volume")
        kind = nibabel.Nifti1Header if head[344:347] == b"n+1" else nibabel.Nifti2Header
        header = kind(head[: kind.sizeof_hdr], check=False)
        shape, stored = header.get_data_shape(), header.get_data_dtype()
        is_scaled = header.get_slope_inter() not in ((None, None), (1, 0))
        _check_size(shape, 8 if is_scaled else stored.itemsize, path)
        end = header.get_data_offset() + math.prod(shape) * stored.itemsize
        if end > os.path.getsize(path) * (_BEST_COMPRESSION if is_packed else 1):
            raise ValueError("it is too short for the size in its header")
        if header.get_data_offset() < kind.sizeof_hdr:
            raise ValueError("its voxels would begin inside its header")
        voxels = np.asarray(header.data_from_fileobj(stream))
        while is_packed and stream.read(1 << 20):  # The checksum comes last.
            limits.DECOMPRESSED_BYTES.check(stream.tell(), path)
    kept = _kept_axes(shape, path)
    if header["pixdim"][0] not in (-1, 1):
        header["pixdim"][0] = 1  # As the standard says to read it.
    header["pixdim"][1:] = np.abs(header["pixdim"][1:])
    affine = header.get_best_affine() if header["sform_code"] or header["qform_code"] else None
    spacing = [float(header.get_zooms()[axis]) for axis in kept]
    return voxels.reshape([shape[axis] for axis in kept], order="F"), _geometry(spacing, affine)


def is_nifti(head: bytes) -> bool:
    """Whether a file that starts so has a NIfTI header and its voxels."""
    return head[344:348] == b"n+1\0" or head[4:8] == b"n+2\0"


def read_tiff(
    path: str, decode_otherwise: Callable[[str], Array]
) -> tuple[Array, tuple[int, ...], Geometry | None, bool]:
    """The samples of a TIFF stack, its shape without channels, its geometry, and if it is lossy.

    `decode_otherwise` gives all pages of a file for which tifffile lacks the codec.
    """
    tifffile = import_extra("tifffile", "volumes")
    with tifffile.TiffFile(path) as tiff:
        stacks, page = tiff.series, tiff.pages[0]
        first = stacks[0]
        # A stack that was written page by page has a series for each.
        if len(stacks) > 1 and {(s.shape, s.dtype) for s in stacks} != {(page.shape, page.dtype)}:
            raise InputError(
                f"{path}: its pages differ in size or type. Save one image or volume to a file."
            )
        shape, axes = (len(stacks), *first.shape), "Z" + first.axes
        _check_size(shape, first.dtype.itemsize, path)
        # Colour is interleaved. Separate planes are how tifffile saves a stack of 3 or 4 slices.
        channels = shape[-1:] if axes.endswith("S") else ()
        kept = _kept_axes(shape[: len(shape) - len(channels)], path, drop_first=True)
        if page.compression in tifffile.TIFF.DECOMPRESSORS:
            parts = [stack.asarray(maxworkers=1) for stack in stacks]
            samples = parts[0] if len(parts) == 1 else np.stack(parts)
        elif page.compression.name == "LZW" and page.samplesperpixel == 1:
            samples = decode_otherwise(path).astype(first.dtype, copy=False)
        else:
            raise InputError(
                f"{path}: its pages are compressed with {page.compression.name}. Install the "
                "codec with pip install imagecodecs, or save the file with zlib compression."
            )
        sizes, is_lossy = _tiff_spacing(tiff), "JPEG" in page.compression.name
    shape = tuple(shape[axis] for axis in kept)
    geometry = _geometry(sizes[-len(shape) :], None) if sizes else None
    return samples.reshape(shape + channels), shape, geometry, is_lossy


def check_same_grid(
    gt: Geometry, pred: Geometry, gt_name: str, pred_name: str, *, is_resized: bool
) -> None:
    """Refuse two volumes whose voxels are not at the same places."""

    def refuse(what: str, ours: str, theirs: str) -> None:
        raise InputError(
            f"{pred_name} has the {what} {theirs}, but {gt_name} has {ours}. Resample the "
            "prediction to the ground truth. If only its header is wrong, save it with the "
            "ground truth's."
        )

    if len(gt.spacing) != len(pred.spacing):
        return  # The shapes differ too, which has the better message.
    if not is_resized and not np.allclose(gt.spacing, pred.spacing, rtol=_TOLERANCE, atol=0):
        refuse("spacing", _shown(gt.spacing), _shown(pred.spacing))
    if gt.affine is None or pred.affine is None:
        return
    ours, theirs = _directions(gt.affine), _directions(pred.affine)
    if not np.allclose(ours, theirs, rtol=0, atol=_ANGLE_TOLERANCE):
        names = [_axis_names(ours), _axis_names(theirs)]
        if names[0] == names[1]:
            names = [_shown(side.T.round(4).ravel()) for side in (ours, theirs)]
        refuse("orientation", *names)
    origins = gt.affine[:3, 3], pred.affine[:3, 3]
    if not is_resized and math.dist(*origins) > min(gt.spacing) / 2:
        refuse("origin", *map(_shown, origins))


def _check_size(shape: tuple[int, ...], itemsize: int, path: str) -> None:
    if not shape or min(shape) < 1:
        raise ValueError(f"its header gives the shape {shape}")
    limits.PIXELS.check(math.prod(shape), path)
    limits.IMAGE_BYTES.check(math.prod(shape) * itemsize, path)


def _kept_axes(shape: tuple[int, ...], path: str, drop_first: bool = False) -> list[int]:
    """Axes of length 1 are dropped, from one end, while more than two remain."""
    kept = list(range(len(shape)))
    for axis in kept.copy() if drop_first else kept[::-1]:
        if shape[axis] == 1 and len(kept) > 2:
            kept.remove(axis)
    if len(kept) > 3:
        raise InputError(
            f"{path}: its shape is {tuple(shape[axis] for axis in kept)}, but a label volume has "
            "three axes. Take the argmax over channels, or save each time point to a file."
        )
    return kept


def _geometry(spacing: list[float], affine: Array | None) -> Geometry | None:
    if not all(1e-30 <= step <= 1e30 for step in spacing):
        return None
    is_usable = affine is not None and np.isfinite(affine).all() and affine[:3, :3].any(0).all()
    return Geometry(tuple(spacing), affine if is_usable else None)


def _tiff_spacing(tiff: Any) -> list[float]:
    """(z, y, x) from OME or ImageJ metadata. Resolution tags alone are a printer's, not a scale."""
    if tiff.is_ome:
        found = dict(re.findall(r"PhysicalSize(\w+)=[\"']([^\"']*)", tiff.ome_metadata)[::-1])
        if not {"X", "Y"} <= found.keys():
            return []
        scales = [_MICROMETRES.get(found.get(f"{axis}Unit", "µm"), math.nan) for axis in "ZYX"]
        # All in the unit of X.
        return [
            float(found.get(axis, "nan")) * (1 if scale is scales[2] else scale / scales[2])
            for axis, scale in zip("ZYX", scales, strict=True)
        ]
    stated = tiff.imagej_metadata or {}
    if "spacing" not in stated and stated.get("unit", "pixel") in ("pixel", "pixels"):
        return []
    tags = tiff.pages[0].tags
    ratios = [tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "YX"]
    sizes = [length / pixels if pixels else math.nan for pixels, length in ratios]
    return [abs(float(stated.get("spacing", 1))), *sizes]


def _directions(affine: Array) -> Array:
    return affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)


def _axis_names(directions: Array) -> str:
    """Where each axis points, as in RAS for right, anterior and superior."""
    nearest = np.abs(directions).argmax(0).tolist()
    return "".join(
        ("LR", "PA", "IS")[world][int(directions[world, axis] > 0)]
        for axis, world in enumerate(nearest)
    )


def _shown(numbers: Any) -> str:
    return f"({', '.join(f'{number:g}' for number in numbers)})"
