"""What the tags of a TIFF say about space: OME's and ImageJ's sizes, and GeoTIFF's grid."""

import math
import re
from typing import TYPE_CHECKING

import numpy as np

from cveval.images.grid import MICROMETRES, Crs, Grid, is_usable, make_grid

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_PIXEL_SCALE, _TIE_POINT, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
_GEO_DOUBLES, _GEO_TEXTS = 34736, 34737
_MODEL_TYPE, _RASTER_TYPE, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 1025, 2048, 3072, 4096
_IS_GEOGRAPHIC, _PIXEL_IS_POINT, _USER_DEFINED = 2, 2, 32767
# ImageJ escapes the micro sign, and Unicode has two of them.
_MICRON = re.compile(r"(u|\u03bc|\\u00b5|&#181;|&#xb5;)m|microns?|micromet(er|re)s?", re.IGNORECASE)


def is_map(page: "TiffPage") -> bool:
    """Whether it has any of GeoTIFF's tags."""
    return any(code in page.tags for code in (_TIE_POINT, _TRANSFORMATION, _GEO_KEYS))


def map_grid(page: "TiffPage") -> Grid | None:
    """The georeferencing of a GeoTIFF. None for one that has only control points."""
    if not is_map(page):
        return None
    matrix, scale, tie = (
        np.ravel(page.tags.valueof(code, ()))
        for code in (_TRANSFORMATION, _PIXEL_SCALE, _TIE_POINT)
    )
    affine, keys = np.zeros((3, 4)), _geo_keys(page)
    if matrix.size:
        affine[:2] = np.reshape(matrix, (4, 4))[:2] * [1, 1, 0, 1]
    elif scale.size:
        column, row, _, east, north, _ = tie[:6]
        affine[:2, :2] = np.diag([scale[0], -scale[1]])
        affine[:2, 3] = east - column * scale[0], north + row * scale[1]
    else:
        return None
    if not is_usable(affine, "YX"):
        raise ValueError("its georeferencing gives a pixel no size")
    # rasterio writes the identity where it was given no transform.
    if np.array_equal(np.abs(affine[:2]), np.eye(2, 4)):
        return None
    if keys.get(_RASTER_TYPE) != _PIXEL_IS_POINT:
        affine[:, 3] += affine[:, :2].sum(axis=1) / 2
    # The far corners may drift apart by half a pixel, as the origins may.
    tolerance = 0.5 / max(page.imagelength, page.imagewidth)
    return Grid(None, (affine,), crs=_crs(keys), tolerance=tolerance)


def _geo_keys(page: "TiffPage") -> dict[int, float]:
    """Those that are numbers. The texts are only citations."""
    directory = np.reshape(page.tags.valueof(_GEO_KEYS, ()), (-1, 4))[1:].tolist()
    doubles = np.ravel(page.tags.valueof(_GEO_DOUBLES, ()))
    return {
        key: float(doubles[value]) if tag == _GEO_DOUBLES else value
        for key, tag, _, value in directory
        if tag != _GEO_TEXTS
    }


def _crs(keys: dict[int, float]) -> Crs | None:
    """The horizontal system alone, since heights do not move a pixel."""
    is_geographic = keys.get(_MODEL_TYPE) == _IS_GEOGRAPHIC or max(keys, default=0) < _PROJECTED
    code = keys.get(_GEOGRAPHIC if is_geographic else _PROJECTED) or _USER_DEFINED
    if code != _USER_DEFINED:
        return Crs(f"EPSG:{code}", ((0, code),))
    own = [(key, value) for key, value in keys.items() if _GEOGRAPHIC <= key < _VERTICAL]
    return Crs("one without an EPSG code", ((0, -is_geographic), *own)) if own else None


def microscope_grid(tiff: "TiffFile", page: "TiffPage", axes: str) -> Grid | None:
    """The sizes in OME or ImageJ metadata, in the unit of X. An axis that is not X or Y is Z.

    Resolution tags alone are a printer's, and no scale.
    """
    sizes = _ome_sizes(tiff.ome_metadata) if tiff.is_ome else _imagej_sizes(tiff, page)
    if not {"X", "Y"} <= sizes.keys():
        return None
    unit, letters = sizes["X"][1], [axis if axis in "XY" else "Z" for axis in axes]
    lacks_depth = "Z" not in sizes and not set(axes) <= set("XYCT")
    sizes.setdefault("Z", (1.0, unit))
    spacing = [
        size
        if own == unit
        else size * MICROMETRES.get(own, math.nan) / MICROMETRES.get(unit, math.nan)
        for size, own in map(sizes.__getitem__, letters)
    ]
    if "Z" not in letters and (unit in ("", "inch") or set(spacing) == {1}):
        return None  # These are what writers put where nothing was calibrated.
    grid = make_grid(spacing, axes, [], unit)
    return grid and grid._replace(lacks_depth=lacks_depth)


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
