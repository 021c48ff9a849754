"""Label images and volumes in Zarr and OME-Zarr, some chunks at a time."""

import copy
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.errors import InputError, import_extra, some
from cveval.images.grid import MICROMETRES, Grid, make_grid
from cveval.images.image import (
    Image,
    Piecewise,
    check_numbers,
    damage_reported,
    has_channels,
    kept_axes,
)
from cveval.io.folders import ZARR_EXTENSIONS, zarr_metadata
from cveval.io.open_file import OpenFile
from cveval.io.paths import absolute, is_file, list_folder

_UNITS = {"angstrom": "Å", "nanometer": "nm", "micrometer": "µm", "millimeter": "mm"}
_UNITS |= {"centimeter": "cm", "meter": "m"}
_LETTERS = {"channel": "C", "time": "T"}
_NAMES = _LETTERS | {"band": "C"} | {letter.lower(): letter for letter in "XYZCT"}
_DEEPEST = 8


class ZarrImage(Piecewise):
    """One array. `scales` is the OME entry of "multiscales" that lists it, if there is one."""

    def __init__(self, path: str, array: Any, scales: dict[str, Any], expect_colour: bool) -> None:
        self.name, self._array = path, array
        check_numbers(path, array.dtype)
        if min(array.shape, default=0) < 1:
            raise ValueError(f"its shape is {array.shape}")
        # Chunks that were never written take no room, so a few bytes can state any size.
        PIXELS.check(math.prod(array.shape), path)
        IMAGE_BYTES.check(math.prod(array.chunks) * array.dtype.itemsize, path)
        letters = _letters(array, scales)
        stand_in = np.broadcast_to(np.zeros((), array.dtype), array.shape)
        may_be_colour = not letters or letters.endswith("C")
        self.channels = array.shape[-1] * (may_be_colour and has_channels(stand_in, expect_colour))
        self._kept = kept_axes(array.shape[: array.ndim - bool(self.channels)])
        self.shape = tuple(array.shape[axis] for axis in self._kept)
        self.axes = letters and "".join(letters[axis] for axis in self._kept)
        self.pixel_bytes = max(1, self.channels) * array.dtype.itemsize
        self._chunks = [min(array.chunks[axis], array.shape[axis]) for axis in self._kept]
        if len(self.shape) == 2:
            self.block = self._chunks[0], self._chunks[1]
        if letters and scales:
            self.grid = _grid(scales, letters, self._kept)

    def window(self, rows: slice, columns: slice) -> Array:
        index: list[int | slice] = [0] * (self._array.ndim - bool(self.channels))
        parts, size = [rows, columns, *[slice(None)] * len(index)], self.pixel_bytes
        for axis, part in zip(self._kept, parts, strict=False):
            index[axis] = part
            size *= len(range(self._array.shape[axis])[part])
        IMAGE_BYTES.check(size, self.name)
        with damage_reported(self.name, "Zarr"):
            samples = self._array[tuple(index)]
        return np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))

    def strips(self, rows: int) -> Iterator[Array]:
        # A volume has no `block`, but is read in slabs of whole chunks too.
        slabs = copy.copy(self)
        slabs.block = self._chunks[0], 0
        return Piecewise.strips(slabs, rows)


def open_file(file: OpenFile, expect_colour: bool) -> Image:
    """Open the array that this file of metadata describes, or the one that its group leads to."""
    import_extra("zarr.abc.store", "zarr")
    path = os.path.dirname(file.name) or "."
    for _ in range(_DEEPEST):
        if hasattr(node := _node(path), "shape"):
            return ZarrImage(path, node, _scales_of(path), expect_colour)
        path = os.path.join(path, _member(path, node))
    raise ValueError("its groups lead to no array")


def _node(path: str) -> Any:
    """The array or group in a folder."""
    import zarr

    from cveval.images.zarr_store import FolderStore

    version = 3 if is_file(os.path.join(path, "zarr.json")) else 2
    store: Any = FolderStore(path)
    if version == 2 and is_file(os.path.join(path, ".zarray")):
        return zarr.open_array(store, mode="r", zarr_format=2)
    # A group's copy of its members' metadata may be out of date.
    return zarr.open(store, mode="r", zarr_format=version, use_consolidated=False)


def _ome(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _member(path: str, group: Any) -> str:
    """Where the labels of a group are. Several candidates are refused."""
    stated = _ome(group)
    if "image-label" not in stated and "multiscales" in stated and zarr_metadata(f"{path}/labels"):
        return "labels"
    # The first data set has the full resolution.
    names = [scales["datasets"][0]["path"] for scales in stated.get("multiscales", ())]
    names = names or sorted(
        e.name for e in list_folder(path) if e.is_dir() and zarr_metadata(e.path)
    )
    if len(names) != 1:
        found = f"holds {some(names)}" if names else "is empty"
        raise InputError(f"{path}: this Zarr group {found}. Give the path of one label image.")
    if os.path.isabs(names[0]) or ".." in names[0].split("/"):
        raise ValueError("its metadata leads out of its folder")
    return names[0]


def _scales_of(path: str) -> dict[str, Any]:
    """The entry of "multiscales" that lists an array, with that level as its only data set."""
    folder, level = absolute(path), ""
    # Some writers put each level in a group of its own.
    for _ in range(2):
        if folder.lower().endswith(ZARR_EXTENSIONS):
            break
        folder, last = os.path.split(folder)
        level = f"{last}/{level}".rstrip("/")
        for scales in _ome(_node(folder)).get("multiscales", ()) if zarr_metadata(folder) else ():
            if own := [one for one in scales["datasets"] if one["path"].strip("/") == level]:
                return scales | {"datasets": own}
    return {}


def _letters(array: Any, scales: dict[str, Any]) -> str:
    """A letter of XYZCT for each axis, or "" unless the metadata gives each its own."""
    # Before version 0.3, OME-Zarr always had five axes.
    axes = scales.get("axes") or (scales and array.ndim == 5 and "tczyx")
    axes = axes or getattr(array.metadata, "dimension_names", None)
    axes = axes or array.attrs.get("_ARRAY_DIMENSIONS", ())
    named = (axis if isinstance(axis, dict) else {"name": axis} for axis in axes)
    letters = "".join(
        _LETTERS.get(axis.get("type", "")) or _NAMES.get(str(axis["name"]).lower(), "")
        for axis in named
    )
    return letters if len(set(letters)) == len(letters) == array.ndim else ""


def _grid(scales: dict[str, Any], letters: str, kept: list[int]) -> Grid | None:
    """The size of a voxel and the position of the first, in the unit of the last axis of space."""
    steps, origin = np.ones(len(letters)), np.zeros(len(letters))
    for owner in scales["datasets"][0], scales:
        for change in owner.get("coordinateTransformations", ()):
            scale = np.asarray(change.get("scale", 1), float)
            steps, origin = steps * scale, origin * scale + change.get("translation", 0)
    space = [axis for axis, letter in enumerate(letters) if letter in "XYZ"]
    stated = [a.get("unit", "") if isinstance(a, dict) else "" for a in scales.get("axes", letters)]
    units = [_UNITS.get(stated[axis], stated[axis]) for axis in space]
    if not space or (not any(units) and (steps[space] == 1).all() and not origin.any()):
        return None  # This is what writers put where nothing was calibrated.
    spacing, affine = np.ones(len(letters)), np.eye(3, 4)
    for axis, unit in zip(space, units, strict=True):
        own, last = (MICROMETRES.get(one, math.nan) for one in (unit, units[-1]))
        factor, at = 1 if unit == units[-1] else own / last, "XYZ".index(letters[axis])
        affine[at, at] = spacing[axis] = steps[axis] * factor
        affine[at, 3] = origin[axis] * factor
    affine[:2] *= -1  # ITK takes these axes for LPS.
    axes = "".join(letters[axis] for axis in kept)
    return make_grid(spacing[kept].tolist(), axes, [affine], units[-1])
