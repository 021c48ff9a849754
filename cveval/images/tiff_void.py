"""The pixels of a TIFF that GDAL calls masked: by nodata, an alpha band or a mask band."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.images.image import Image, Piecewise, is_among
from cveval.io.paths import is_file
from cveval.io.text import read_bytes

if TYPE_CHECKING:
    from tifffile import TiffPage

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_OF_ALL_BANDS = re.compile(r'"NODATA_VALUES"[^<>]*>([^<>]*)<')
_OF_A_BAND = re.compile(r"<NoDataValue[^<>]*>([^<>]*)<")

# An image, and which of its pixels the samples of a window mark as void.
Source = tuple[Image, Callable[[Array], Array]]


class Mask(Piecewise):
    """True where any of several sources marks a pixel as void."""

    def __init__(self, image: Image, sources: Sequence[Source]) -> None:
        self.name, self.shape, self._sources = image.name, image.shape[:2], sources
        self.block = image.block or (image.shape[0], image.shape[1])

    def window(self, rows: slice, columns: slice) -> Array:
        found = [marks(image.window(rows, columns)) for image, marks in self._sources]
        return found[0] if len(found) == 1 else np.logical_or.reduce(found)


def nodata_values(page: "TiffPage", path: str) -> list[float]:
    """GDAL's nodata value, or one for each band. Empty if no sample can have it.

    A `.aux.xml` file beside the TIFF goes before its tags, as in GDAL.
    """
    aux = f"{path}.aux.xml"
    beside = read_bytes(aux).decode("latin-1") if is_file(aux) else ""
    texts = _OF_A_BAND.findall(beside) or [page.tags.valueof(_GDAL_NODATA, "")]
    if listed := _OF_ALL_BANDS.search(beside + str(page.tags.valueof(_GDAL_METADATA, ""))):
        texts = listed[1].split() if len(listed[1].split()) == page.samplesperpixel else texts
    values = [_as_sample(str(text), page.dtype) for text in texts if text != ""]
    return [] if None in values else values  # type: ignore[return-value]


def _as_sample(text: str, dtype: np.dtype) -> float | None:
    try:
        # Old releases of GDAL on Windows write NaN as 1.#QNAN or -1.#IND.
        value = float(re.sub(r".*#(QNAN|IND).*", "nan", text).replace(",", "."))
    except ValueError:
        raise ValueError(f"its nodata value is {brief(text)}") from None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            value = float(dtype.type(value))
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if not value.is_integer():
        return None
    whole = int(text) if text.strip("- ").isdigit() else int(value)
    span = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return whole if span.min <= whole <= span.max else None


def by_mask_band(samples: Array) -> Array:
    """Where it is 0. A `.msk` file may have a mask for each band."""
    return np.asarray(samples == 0 if samples.ndim == 2 else ~samples.any(-1))


def by_nodata(values: Sequence[float], bands: int) -> Callable[[Array], Array]:
    """Where the first `bands` bands all hold their nodata. One missing score spoils them all."""

    def marks(samples: Array) -> Array:
        own = (values[at % len(values)] for at in range(bands))
        found = [is_among(samples[..., at], [value]) for at, value in enumerate(own)]
        is_no_score = samples.dtype.kind == "f" and not 0 <= values[0] <= 1
        return np.any(found, 0) if is_no_score else np.all(found, 0)

    return marks


def by_alpha(path: str, is_map: bool) -> Callable[[Array], Array]:
    """Where the last band is 0."""

    def marks(samples: Array) -> Array:
        alpha = samples[..., -1]
        if alpha.max(initial=0) == 1:
            raise InputError(
                f"{path}: its last band is marked as alpha, but holds only 0 and 1, like a plane "
                "of a class. Save class numbers in one band, or save the bands with "
                "photometric=MINISBLACK."
            )
        if not (is_map or alpha.all()):
            raise InputError(
                f"{path}: its alpha channel has transparent pixels, which are void in a GeoTIFF "
                "but background in a drawing, and it is not georeferenced. To score the values "
                "under them, pass ignore_index (--ignore-index none). Otherwise save the mask as "
                "one grey channel."
            )
        return alpha == 0

    return marks
