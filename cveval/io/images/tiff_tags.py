"""What the tags of a TIFF say about space: OME's and ImageJ's sizes, GeoTIFF's grid, nodata."""

import math
import re
from typing import TYPE_CHECKING

import numpy as np

from cveval.io.images.grid import MICROMETRES, Grid, is_usable, make_grid

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_PIXEL_SCALE, _TIE_POINT, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
_RASTER_TYPE, _PIXEL_IS_POINT, _GEOGRAPHIC, _PROJECTED, _USER_DEFINED = 1025, 2, 2048, 3072, 32767
_GDAL_NODATA = 42113
# ImageJ escapes the micro sign, and Unicode has two of them.
_MICRON = re.compile(r"(u|\u03bc|\\u00b5|&#181;|&#xb5;)m|microns?|micromet(er|re)s?", re.IGNORECASE)


def nodata_of(page: "TiffPage") -> float | None:
    """GDAL's nodata value, if a sample can have it."""
    try:
        value = float(text := str(page.tags.valueof(_GDAL_NODATA)).replace(",", "."))
    except ValueError:
        return None
    if page.dtype.kind == "f":
        with np.errstate(over="ignore"):
            value = float(page.dtype.type(value))
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if not value.is_integer():
        return None
    whole = int(text) if text.strip("- ").isdigit() else int(value)
    span = np.iinfo(np.uint8 if page.dtype.kind == "b" else page.dtype)
    return whole if span.min <= whole <= span.max else None


def map_grid(page: "TiffPage") -> Grid | None:
    """The georeferencing of a GeoTIFF."""
    matrix, scale, tie = map(page.tags.valueof, (_TRANSFORMATION, _PIXEL_SCALE, _TIE_POINT))
    affine = np.zeros((3, 3))
    if np.size(matrix) == 16:
        affine[:2] = np.reshape(matrix, (4, 4))[:2, [1, 0, 3]]
    elif np.size(scale) >= 2 and np.size(tie) == 6:
        column, row, _, east, north, _ = np.ravel(tie)
        affine[:2] = [0, scale[0], east - column * scale[0]], [-scale[1], 0, north + row * scale[1]]
    # rasterio writes the identity where it was given no transform.
    if not is_usable(affine) or np.array_equal(np.abs(affine[:2]), [[0, 1, 0], [1, 0, 0]]):
        return None
    directory = np.ravel(page.tags.valueof(_GEO_KEYS, ())).tolist()
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    if keys.get(_RASTER_TYPE) != _PIXEL_IS_POINT:
        affine[:, 2] += affine[:, :2].sum(axis=1) / 2
    code = keys.get(_PROJECTED, keys.get(_GEOGRAPHIC, _USER_DEFINED))
    # The far corners may drift apart by half a pixel, as the origins may.
    tolerance = 0.5 / max(page.imagelength, page.imagewidth)
    return Grid(None, affine, crs=f"EPSG:{code}" * (code != _USER_DEFINED), tolerance=tolerance)


def microscope_grid(tiff: "TiffFile", page: "TiffPage", axes: str, path: str) -> Grid | None:
    """The sizes in OME or ImageJ metadata, in the unit of X. An axis that is not X or Y is Z.

    Resolution tags alone are a printer's, and no scale.
    """
    sizes = _ome_sizes(tiff.ome_metadata) if tiff.is_ome else _imagej_sizes(tiff, page)
    if not {"X", "Y"} <= sizes.keys():
        return None
    unit, doubt = sizes["X"][1], ""
    letters = [axis if axis in "XY" else "Z" for axis in axes]
    if "Z" in letters and "Z" not in sizes:
        sizes["Z"] = 1.0, unit
        doubt = bool(set(axes) - set("XYCT")) * (
            f"{path} states the size of its pixels, but not the distance between its slices, "
            f"which is taken to be 1 {unit}. State all three with spacing (--spacing)."
        )
    spacing = [
        size
        if own == unit
        else size * MICROMETRES.get(own, math.nan) / MICROMETRES.get(unit, math.nan)
        for size, own in map(sizes.__getitem__, letters)
    ]
    if "Z" not in letters and (unit in ("", "inch") or set(spacing) == {1}):
        return None  # These are what writers put where nothing was calibrated.
    return make_grid(spacing, None, unit, doubt)


def _ome_sizes(xml: str) -> dict[str, tuple[float, str]]:
    stated = dict(re.findall(r"PhysicalSize(\w+)=[\"']([^\"']*)", xml)[::-1])
    return {
        axis: (_size(stated[axis]), _unit(stated.get(f"{axis}Unit", "µm")))
        for axis in "ZYX"
        if axis in stated
    }


def _imagej_sizes(tiff: "TiffFile", page: "TiffPage") -> dict[str, tuple[float, str]]:
    stated = tiff.imagej_metadata or {}
    unit = _unit(stated.get("unit", ""))
    if "spacing" not in stated and not unit:
        return {}
    # ImageJ leaves out a spacing of 1, and a unit that is the same as X's.
    sizes = {"Z": (abs(_size(stated.get("spacing", 1))), _unit(stated.get("zunit", unit)))}
    for axis in "YX":
        pixels, length = page.tags.valueof(f"{axis}Resolution", (1, 1))
        own = _unit(stated.get(f"{axis.lower()}unit", unit))
        sizes[axis] = length / pixels if pixels else math.nan, own
    return sizes


def _size(value: str | float) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _unit(name: object) -> str:
    text = str(name)
    return "µm" if _MICRON.fullmatch(text) else "" if text in ("pixel", "pixels") else text[:20]
