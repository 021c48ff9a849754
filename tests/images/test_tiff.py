"""TIFF files as tifffile, Pillow and GDAL write them."""

import io
import os
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cveval import InputError, evaluate_masks
from cveval.base.threads import map_tasks
from cveval.images.open import open_image
from cveval.images.windows import plan_windows
from tests.geotiffs import LABELS, geotiff

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]
pytestmark = pytest.mark.filterwarnings("ignore:The given matrix is equal to Affine.identity")


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "a.tif")


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits"])
@pytest.mark.parametrize("order", "<>")
def test_samples_are_as_stored(path, order, compression):
    for kind in TYPES:
        values = (LABELS.astype(int) * 70 - 100).astype(kind) if kind != "?" else LABELS > 1
        for layout in ({}, {"rowsperstrip": 16}, {"tile": (32, 48)}):
            tifffile.imwrite(path, values, byteorder=order, compression=compression, **layout)
            samples = open_image(path).read()
            assert samples.dtype == values.dtype and np.array_equal(samples, values)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_orientation_is_a_viewers(path, orientation, compression):
    picture = Image.fromarray(LABELS)
    picture.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(picture))
    options = {"compression": compression, "extratags": [(274, 3, 1, orientation, True)]}
    tifffile.imwrite(path, LABELS, **options)
    assert np.array_equal(open_image(path).read(), shown)
    tifffile.imwrite(path, np.stack([LABELS, LABELS + 1]), **options)
    assert np.array_equal(open_image(path).read(), [shown, shown + 1])


def test_pillows_files(path):
    fax = ("group4", "group3") if 4 in tifffile.TIFF.DECOMPRESSORS else ()
    for compression in (None, "tiff_lzw", *fax):
        Image.fromarray(LABELS > 1).save(path, compression=compression)
        assert np.array_equal(open_image(path).read(), LABELS > 1)
    painted = Image.frombytes("P", LABELS.shape[::-1], LABELS.tobytes())
    painted.putpalette(range(12))
    for compression in (None, "tiff_lzw", "tiff_adobe_deflate"):
        painted.save(path, compression=compression)
        image = open_image(path)
        assert np.array_equal(image.read(), LABELS) and image.colour_table[3].tolist() == [
            9,
            10,
            11,
        ]
        for mode in ("RGB", "RGBA", "LA"):
            painted.convert(mode).save(path, compression=compression)
            image = open_image(path)
            assert (image.shape, image.channels) == (LABELS.shape, len(mode))
            assert np.array_equal(image.read(), painted.convert(mode))
    painted.convert("RGB").save(path, compression="jpeg")
    assert open_image(path).lossy and open_image(path).read().shape == (*LABELS.shape, 3)
    painted.convert("CMYK").save(path)
    with pytest.raises(InputError, match="colour mode"):
        open_image(path)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw", "overviews": [2, 4], "tiled": True, "blockxsize": 32, "blockysize": 16},
        {"compress": "deflate", "predictor": 2, "bigtiff": "yes"},
        {"compress": "zstd"},
        {"driver": "COG", "blocksize": 128},
        {"nbits": 2},
        {"nbits": 4, "compress": "lzw", "photometric": "miniswhite"},
    ],
)
def test_gdals_files(path, options):
    assert np.array_equal(open_image(geotiff(path, **options)).read(), LABELS)


@pytest.mark.parametrize(("kind", "nodata"), [("u2", 65535), ("i2", -9999), ("f4", np.nan)])
@pytest.mark.parametrize("compress", [None, "deflate"])
def test_tiles_that_are_not_stored_are_nodata(path, kind, nodata, compress):
    values = LABELS.astype(kind)
    values[:32] = nodata
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}
    image = open_image(geotiff(path, values, nodata=nodata, compress=compress, **tiles))
    with tifffile.TiffFile(path) as tiff:
        assert 0 in tiff.pages[0].dataoffsets
    np.testing.assert_equal([image.read(), image.nodata], [values, nodata])


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_bands_are_no_depth(path, interleave):
    one_hot = np.uint8(np.arange(5)[:, None, None] == LABELS)
    image = open_image(geotiff(path, one_hot, interleave=interleave))
    assert image.axes == "YXC" and np.array_equal(image.read().argmax(2), LABELS)
    image = open_image(geotiff(path, np.stack([LABELS] * 2), interleave=interleave))
    assert np.array_equal(image.read(), LABELS)


@pytest.mark.parametrize("axes", ["TYX", "CYX", "ZCYX", "ZYX"])
@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_stated_axes(path, axes, kind):
    values = np.resize(LABELS, (5, 2, 20, 30)[-len(axes) :])
    tifffile.imwrite(path, values, metadata={"axes": axes}, **{kind: True})
    image = open_image(path)
    assert image.axes == axes and np.array_equal(image.read(), values)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transform": (0.5, 0, 500_000.2, 0, -0.50001, 4_000_000)}, None),
        ({"area": "Point"}, None),
        ({"transform": (1, 0, 0, 0, 1, 0), "crs": None}, None),
        ({"transform": (0.5, 0, 500_000.3, 0, -0.5, 4_000_000)}, r"origin \(500000.55, 3999999.75"),
        ({"transform": (0.51, 0, 500_000, 0, -0.51, 4_000_000)}, "spacing"),
        ({"transform": (0.5, 0, 500_000, 0, 0.5, 4_000_000)}, "orientation"),
        ({"transform": (1e-5, 0, 15, 0, -1e-5, 36), "crs": "EPSG:4326"}, "EPSG:4326.*EPSG:32633"),
        ({"crs": "EPSG:32632"}, "another CRS"),
        ({"crs": "+proj=laea +lat_0=50 +lon_0=9"}, "another CRS"),
        ({"crs": "EPSG:32633+5773"}, None),
        ({"crs": None}, None),
    ],
)
def test_map_grids(tmp_path, options, words):
    gt, pred = geotiff(tmp_path / "a.tif"), geotiff(tmp_path / "b.tif", **options)
    assert open_image(gt).grid.spacing is None
    if words is None:
        assert evaluate_masks(gt, pred).summary["mIoU"] == 1
    else:
        with pytest.raises(InputError, match=words):
            evaluate_masks(gt, pred)


SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
NANOMETRES = {"axes": "ZYX", "spacing": 2, "unit": "nm", "zunit": "micron"}


@pytest.mark.parametrize(
    ("planes", "options", "expected"),
    [
        (1, {"ome": True, "metadata": SIZES}, ((0.25, 0.5), "µm", False)),
        (5, {"ome": True, "metadata": SIZES | {"axes": "ZYX"}}, ((1, 0.25, 0.5), "µm", True)),
        (5, {"imagej": True, "metadata": NANOMETRES}, ((2000, 0.5, 0.25), "nm", False)),
        (1, {"imagej": True, "metadata": {"unit": "um"}}, ((0.5, 0.25), "µm", False)),
        (1, {"imagej": True, "metadata": {"unit": "inch"}}, None),
        (1, {}, None),
    ],
)
def test_spacing(path, planes, options, expected):
    tifffile.imwrite(path, np.squeeze([LABELS] * planes), resolution=(4, 2), **options)
    grid = open_image(path).grid
    assert (grid and (grid.spacing, grid.unit, grid.lacks_depth)) == expected


def test_the_advice_on_a_missing_slice_distance_works(cli, path):
    tifffile.imwrite(path, np.stack([LABELS] * 5), ome=True, metadata=SIZES | {"axes": "ZYX"})
    refused = cli("masks", path, path, "--surface")
    assert refused.status and "(--spacing)" in refused.err
    assert not evaluate_masks(path, path, boundary=True).warnings
    mended = cli("masks", path, path, "--surface", "--spacing", "2,0.25,0.5")
    assert mended.status == 0 and "warning" not in mended.err


@pytest.mark.parametrize("planes", [1, 5])
def test_a_thumbnail_is_no_page(path, planes):
    with tifffile.TiffWriter(path) as file:
        file.write(LABELS[::8, ::8], subfiletype=1, metadata=None)
        for _ in range(planes):
            file.write(LABELS, metadata=None, compression="zlib")
    assert np.array_equal(open_image(path).read(), np.squeeze([LABELS] * planes))


LAYOUTS = [
    {},
    {"tile": (32, 32), "compression": "zlib"},
    {"tile": (48, 16), "compression": "lzw"},
    {"rowsperstrip": 7, "compression": "zlib"},
]


@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("second", LAYOUTS)
def test_windows_cover_any_two_tilings_once(tmp_path, monkeypatch, first, second):
    monkeypatch.setattr("cveval.images.windows._WINDOW_PIXELS", 1500)
    monkeypatch.setenv("CVEVAL_MAX_PIXELS", "100")
    images = []
    for name, layout in (("a.tif", first), ("b.tif", second)):
        tifffile.imwrite(tmp_path / name, LABELS, **layout)
        images.append(open_image(str(tmp_path / name)))
    plan = plan_windows(images, 3)
    assert len(plan.windows) > 1 and plan.threads == 3
    for image in images:
        total = np.zeros_like(LABELS)
        parts = map_tasks(lambda window, image=image: image.window(*window), plan.windows, 3)
        for window, part in zip(plan.windows, parts, strict=True):
            total[window] += part + 1
        assert np.array_equal(total, LABELS + 1)
        for rows in (1, 9, 33, 99):
            strips = list(image.strips(rows))
            assert len(strips[0]) == min(rows, 70) and np.array_equal(np.vstack(strips), LABELS)


def test_a_window_of_a_huge_image_takes_its_own_room(path):
    tile, side = np.ones((512, 512), np.uint8), 70_000
    tiles = (tile if index == 0 else None for index in range(137**2))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="u1", tile=tile.shape, compression=8)
    tracemalloc.start()
    try:
        image = open_image(path)
        assert image.window(slice(500, 1500), slice(0, 1000)).sum() == 12 * 512
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
    with pytest.raises(InputError, match="CVEVAL_MAX_PIXELS"):
        image.read()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_header_is_not_believed(tmp_path, path, layout):
    tifffile.imwrite(path, LABELS, metadata=None, **layout)
    with tifffile.TiffFile(path) as tiff:
        places = [tiff.pages[0].tags[code].valueoffset for code in (256, 257)]
    sound = (tmp_path / "a.tif").read_bytes()
    claims = [sound[:at] + struct.pack("<I", 60_000) + sound[at + 4 :] for at in places]
    for content in (*claims, sound[:-20]):
        (tmp_path / "a.tif").write_bytes(content)
        with pytest.raises(InputError, match="TIFF file is damaged"):
            open_image(path).read()


@pytest.mark.parametrize("planes", [50, 10**10])
def test_pages_that_only_the_metadata_has(path, planes):
    description = (
        '<?xml version="1.0"?><OME><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" '
        f'SizeX="100" SizeY="70" SizeZ="{planes}" SizeC="1" SizeT="1">'
        '<TiffData IFD="0" PlaneCount="2"/></Pixels></Image></OME>'
    )
    tifffile.imwrite(path, np.stack([LABELS] * 2), metadata=None, description=description)
    with pytest.raises(InputError, match="more pages than it holds"):
        open_image(path)


@pytest.mark.parametrize("planes", [1, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", ["no length", "no place", "moved", "tag", "next page"])
def test_a_damaged_directory_is_an_error(tmp_path, path, planes, layout, damage):
    nodata = [(42113, "s", 0, "00000003")]
    stack = np.squeeze([LABELS] * planes)
    tifffile.imwrite(path, stack, metadata=None, extratags=nodata, **layout)
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[-1]
        offsets, lengths = (page.tags[n] for n in ((324, 325) if page.is_tiled else (273, 279)))
        at, new = {
            "no length": (lengths.valueoffset, bytes(2)),
            "no place": (offsets.valueoffset, bytes(4)),
            "moved": (offsets.valueoffset, struct.pack("<I", page.offset)),
            "tag": (page.tags[42113].offset + 8, b"\xff" * 4),
            "next page": (page.offset + 2 + 12 * len(page.tags), b"\xff" * 3),
        }[damage]
    sound = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(sound[:at] + new + sound[at + len(new) :])
    with pytest.raises(InputError, match="TIFF file is damaged"):
        open_image(path).read()


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("jpeg", {"level": 90}),
        ("jpeg", {"lossless": True, "bitspersample": 8}),
        ("jpeg2000", {"reversible": True}),
        ("jpeg2000", {"reversible": False, "level": 30}),
        ("jpeg2000", {"reversible": True, "level": 30}),
        ("webp", {"lossless": True}),
        ("webp", {"lossless": False, "level": 75}),
        ("jpegxl", {"lossless": True}),
        ("jpegxl", {"lossless": False, "distance": 2}),
        ("lerc", {"level": 0}),
        ("lerc", {"level": 0, "compression": "zstd"}),
        ("lerc", {"level": 4, "compression": "deflate"}),
        ("png", {}),
    ],
)
@pytest.mark.parametrize("tile", [None, (32, 32)])
def test_lossy_is_what_the_stream_says(path, codec, options, tile):
    samples = np.dstack([LABELS * 61] * 3) if codec == "webp" else LABELS * 61
    tifffile.imwrite(path, samples, compression=codec, compressionargs=dict(options), tile=tile)
    image = open_image(path)
    assert image.lossy != np.array_equal(image.read(), samples)


@pytest.mark.parametrize("progression", ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"])
@pytest.mark.parametrize("rates", [[0], [40, 10, 0], [60, 30], [1000]])
def test_jpeg_2000_that_was_cut_to_a_bit_rate_is_lossy(path, progression, rates):
    rows, columns = np.ogrid[:96, :176]
    labels = np.uint8(np.hypot(rows - 40, columns - 90) // 9)
    colours = np.dstack([labels, labels // 2, 255 - labels])
    small = {"precinct_size": (64, 32), "codeblock_size": (8, 16), "num_resolutions": 3}
    for samples, options in (labels, {}), (colours, small):
        streams = []
        # The first tile is plain, and so is whole at any rate.
        for tile in np.zeros_like(samples), samples:
            options |= {"progression": progression, "quality_layers": rates}
            Image.fromarray(tile).save(stream := io.BytesIO(), "JPEG2000", **options)
            streams.append(stream.getvalue())
        layout = {"shape": (192, *samples.shape[1:]), "dtype": "u1", "tile": labels.shape}
        tifffile.imwrite(path, iter(streams), compression="jpeg2000", **layout)
        image = open_image(path)
        assert image.lossy == bool(rates[-1]) != np.array_equal(image.read()[96:], samples)


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.png"])
def test_a_file_that_is_saved_again_gives_the_old_pixels_or_an_error(tmp_path, name):
    def save(path, labels):
        np.save(path, labels) if "npy" in name else Image.fromarray(labels).save(path)

    old = np.random.default_rng(0).integers(200, size=(400, 400), dtype=np.uint8)
    save(path := tmp_path / name, old)
    save(other := tmp_path / f"new_{name}", old + 1)
    if os.name != "nt":  # Windows refuses to replace an open file.
        image = open_image(str(path))
        other.replace(path)
        assert np.array_equal(image.read(), old)
    image = open_image(str(path))
    save(path, np.r_[old, old])
    with pytest.raises(InputError, match=r"changed while being read|damaged"):
        image.read()
