"""Void is what rasterio's own masks call invalid, by every means that GDAL has."""

import numpy as np
import pytest
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.labels import counting

rasterio = pytest.importorskip("rasterio")
pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")

LABELS, OTHER = np.random.default_rng(0).integers(3, size=(2, 70, 100), dtype=np.uint8)
VALID = np.random.default_rng(1).random(LABELS.shape) < 0.8
VALID[:32, :64] = False
COLOURS = np.uint8([(0, 0, 0), (255, 9, 9), (9, 9, 255)])
RGB = np.moveaxis(COLOURS[LABELS], -1, 0)
SCORES = np.float32(np.arange(3)[:, None, None] == LABELS) * 0.7 + 0.1
ALPHA = VALID * np.uint8(255)
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
# The bands, what is written where they are not valid, and how GDAL is told.
MEANS = {
    "nodata": (LABELS, 9, {"nodata": 9}),
    "NaN": (np.float32(LABELS), np.nan, {"nodata": np.nan}),
    "aux.xml": (LABELS, 9, {"nodata": 9, "profile": "BASELINE"}),
    "mask band": (LABELS, 1, {"mask": True}),
    "mask band and nodata 0": (LABELS, 0, {"mask": True, "nodata": 0}),
    "msk": (LABELS, 1, {"mask": False}),
    "alpha": (np.stack([LABELS, ALPHA]), 0, {"alpha": "yes"}),
    "RGB alpha": (np.stack([*RGB, ALPHA]), 0, {"photometric": "rgb", "alpha": "yes"}),
    "RGB nodata": (RGB, 9, {"nodata": 9}),
    "RGB mask band": (RGB, 77, {"mask": True}),
    "RGB NODATA_VALUES": (RGB, [[5], [6], [7]], {"tags": {"NODATA_VALUES": "5 6 7"}}),
    "RGB indices": (2 - LABELS, 3, {"nodata": 3, "table": [*COLOURS[::-1].tolist(), (7, 7, 7)]}),
    "scores -9999": (SCORES, -9999, {"nodata": -9999}),
    "scores NaN": (SCORES, np.nan, {"nodata": np.nan}),
    "scores 0": (SCORES, 0, {"nodata": 0}),
    "scores mask band": (SCORES, np.nan, {"mask": True}),
}
LAYOUTS = [
    {},
    {"compress": "lzw", "blockysize": 8},
    {"compress": "deflate", "interleave": "band", "sparse_ok": True, **TILES},
    {"compress": "zstd", "bigtiff": "yes", "endianness": "big", **TILES},
    {"compress": "packbits", "interleave": "band"},
    {"compress": "lerc", **TILES},
    {"compress": "lerc_zstd", "interleave": "band"},
    {"compress": "lerc_deflate"},
    {"driver": "COG", "blocksize": 128},
]


def write(path, bands, fill, mask=None, tags=None, table=None, **options):
    bands = bands.reshape(-1, *LABELS.shape).copy()
    bands[:, ~VALID] = fill
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 4e6)}
    options = {"driver": "GTiff", "dtype": bands.dtype} | size | place | options
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=bool(mask)),
        rasterio.open(path, "w", **options) as file,
    ):
        if options.get("alpha") and options["driver"] == "COG":
            file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
        if table:
            file.write_colormap(1, dict(enumerate(map(tuple, table))))
        file.update_tags(**tags or {})
        file.write(bands)
        if mask is not None:
            file.write_mask(VALID)
    with rasterio.open(path) as file:
        return file.read_masks()[: 1 if options.get("alpha") else None].any(0)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("means", MEANS)
def test_void_is_what_gdal_masks(tmp_path, monkeypatch, means, layout):
    bands, fill, told = MEANS[means]
    valid = write(path := tmp_path / "a.tif", bands, fill, **told, **layout)
    assert np.array_equal(valid, VALID)
    options = {"num_classes": 3} | ({"palette": COLOURS} if "RGB" in means else {})
    marked = np.where(valid, LABELS, 255)
    for pixels in (10**6, 900):
        monkeypatch.setattr(counting, "STRIP_PIXELS", pixels)
        sides = [((OTHER, path), (OTHER, marked))]
        if "scores" not in means:
            sides += [((path, OTHER), (marked, OTHER)), ((path, path), (marked, marked))]
        for found, expected in sides:
            assert (
                evaluate_masks(*found, **options).summary
                == evaluate_masks(*expected, num_classes=3).summary
            )


@pytest.mark.parametrize("means", ["mask band", "alpha", "msk"])
@pytest.mark.parametrize(
    "options",
    [
        {"surface": True},
        {"threshold": 0},
        {"instances": True},
        {"instances": True, "components": True},
        {"soft": True, "threshold": 0},
    ],
    ids=str,
)
def test_every_metric_sees_a_mask(tmp_path, means, options):
    bands, fill, told = MEANS[means]
    write(path := tmp_path / "a.tif", bands, fill, **told)
    expected = evaluate_masks(np.where(VALID, LABELS, 255), OTHER, ignore_index=255, **options)
    assert evaluate_masks(path, OTHER, **options).summary == expected.summary
    stored = evaluate_masks(np.where(VALID, LABELS, fill), OTHER, ignore_index=None, **options)
    assert evaluate_masks(path, OTHER, ignore_index=None, **options).summary == stored.summary


def test_an_alpha_band_that_may_be_no_mask(tmp_path):
    Image.fromarray(np.dstack([LABELS, ALPHA])).save(path := tmp_path / "a.tif")
    with pytest.raises(InputError, match="--ignore-index none"):
        evaluate_masks(path, LABELS)
    assert evaluate_masks(path, LABELS, ignore_index=None).summary["mIoU"] == 1
    # GDAL takes four bands of bytes for RGBA.
    write(path, np.uint8(np.arange(4)[:, None, None] == LABELS + 1), 0)
    with pytest.raises(InputError, match="MINISBLACK"):
        evaluate_masks(path, LABELS)
