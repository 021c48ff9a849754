"""Writes GeoTIFF files with rasterio, as GDAL does."""

import numpy as np
import pytest

LABELS = np.random.default_rng(0).integers(4, size=(70, 100), dtype=np.uint8)


def geotiff(path, bands=LABELS, mask=None, overviews=None, area="Area", **options):
    rasterio = pytest.importorskip("rasterio")
    bands = bands.reshape(-1, *bands.shape[-2:])
    transform = rasterio.Affine(*options.pop("transform", (0.5, 0, 500_000, 0, -0.5, 4_000_000)))
    options = {"driver": "GTiff", "crs": "EPSG:32633", "dtype": bands.dtype} | options
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(path, "w", transform=transform, **size, **options) as file,
    ):
        file.update_tags(AREA_OR_POINT=area)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        if overviews:
            file.build_overviews(overviews)
    return str(path)
