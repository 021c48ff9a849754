import gzip
import sys
import tracemalloc

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.images.open import open_image
from tests.fuzz import damage

VOLUME = np.random.default_rng(0).integers(3, size=(18, 20, 5), dtype=np.uint8)
AFFINE = np.diag([0.5, 2, 3, 1])


def nifti(path, voxels=VOLUME, affine=AFFINE, kind=nibabel.Nifti1Image):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(kind(voxels, affine, dtype=voxels.dtype), path)
    return str(path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4"])
def test_nifti(tmp_path, name, kind, dtype):
    path = nifti(tmp_path / name, VOLUME.astype(dtype), kind=kind)
    other = np.roll(VOLUME, 1, 0)
    result = evaluate_masks([path], [other], surface=True)
    arrays = evaluate_masks([VOLUME], [other], surface=True, spacing=(0.5, 2, 3))
    assert (result.summary, result.images[0].name) == (arrays.summary, "a")
    assert evaluate_masks([path], [other]).confusion.tolist() == arrays.confusion.tolist()


@pytest.mark.parametrize(
    ("voxels", "shape", "spacing"),
    [
        (VOLUME[..., None], (18, 20, 5), (0.5, 2, 3)),
        (VOLUME[..., :3], (18, 20, 3), (0.5, 2, 3)),  # Three slices are not RGB.
        (VOLUME[:, :1], (18, 5), (0.5, 3)),
    ],
)
def test_nifti_axes(tmp_path, voxels, shape, spacing):
    image = open_image(nifti(tmp_path / "a.nii", voxels))
    assert (image.shape, image.grid.spacing) == (shape, spacing)
    assert np.array_equal(image.read(), voxels.reshape(shape))


def test_big_endian_and_scaled_nifti(tmp_path):
    image = nibabel.Nifti1Image(VOLUME, AFFINE, nibabel.Nifti1Header(endianness=">"), dtype="i2")
    image.header.set_slope_inter(2, 1)
    nibabel.save(image, tmp_path / "a.nii")
    assert evaluate_masks([tmp_path / "a.nii"], [VOLUME * 2 + 1]).summary["mIoU"] == 1


TURN = np.array([[0.995, -0.0998, 0, 0], [0.0998, 0.995, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    ("affine", "words"),
    [
        (np.eye(4), r"b.nii has the spacing \(1, 1, 1\), but .*a.nii has \(0.5, 2, 3\)"),
        (AFFINE * [-1, -1, 1, 1], "orientation LPS, but .* has RAS"),
        (TURN @ AFFINE, r"orientation \(0.995, "),
        (AFFINE + 9 * np.eye(4, k=3), r"origin \(9, 0, 0\)"),
    ],
)
def test_other_grids_are_refused(tmp_path, affine, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks(nifti(tmp_path / "a.nii"), nifti(tmp_path / "b.nii", affine=affine))


def test_rounding_and_resizing_are_no_other_grid(tmp_path):
    gt = nifti(tmp_path / "a.nii")
    assert evaluate_masks(gt, nifti(tmp_path / "b.nii", affine=AFFINE + 1e-6)).summary["mIoU"] == 1
    finer = nifti(tmp_path / "c.nii", VOLUME.repeat(2, 0), AFFINE * [0.5, 1, 1, 1])
    assert evaluate_masks(gt, finer, resize=True, surface=True).summary["HD"] == 0


def test_folders_with_and_without_spacing(tmp_path):
    for side in ("gt", "pred"):
        nifti(tmp_path / side / ("a.nii.gz" if side == "gt" else "a.nii"))
        np.save(tmp_path / side / "b.npy", VOLUME)
    with pytest.raises(InputError, match="spacing of 'b'"):
        evaluate_masks(tmp_path / "gt", tmp_path / "pred", surface=True)
    result = evaluate_masks(tmp_path / "gt", tmp_path / "pred", surface=True, spacing=1)
    assert list(result.per_image) == ["a", "b"]


OME = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 0.003}
IMAGEJ = {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX", "spacing": 3}}


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, None),
        ({"resolution": (72, 72), "bigtiff": True, "compression": "zlib", "tile": (16, 16)}, None),
        ({"truncate": True}, None),
        (IMAGEJ, (3, 0.5, 0.25)),
        (IMAGEJ | {"truncate": True}, (3, 0.5, 0.25)),
        ({"ome": True, "metadata": OME | {"PhysicalSizeZUnit": "mm"}}, (3, 0.5, 0.25)),
    ],
)
def test_tiff(tmp_path, options, spacing):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME.astype(np.uint16), **options)
    image = open_image(str(tmp_path / "a.tif"))
    assert np.array_equal(image.read(), VOLUME)
    assert (image.grid and image.grid.spacing) == spacing


def test_tiff_from_other_writers(tmp_path):
    path, pages = str(tmp_path / "a.tif"), [Image.fromarray(page) for page in VOLUME]
    for compression in (None, "tiff_lzw"):
        pages[0].save(path, save_all=True, append_images=pages[1:], compression=compression)
        assert np.array_equal(open_image(path).read(), VOLUME)
    for other in (VOLUME > 1, VOLUME.astype(np.uint16) * 257, VOLUME.astype(np.int32) - 70_000):
        first, *rest = map(Image.fromarray, other)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
        assert np.array_equal(open_image(path).read(), other)
    with tifffile.TiffWriter(path) as writer:
        for page in VOLUME:
            writer.write(page)
    assert np.array_equal(open_image(path).read(), VOLUME)
    tifffile.imwrite(path, VOLUME[:3], photometric="rgb", planarconfig="separate")
    assert np.array_equal(open_image(path).read(), VOLUME[:3])
    tifffile.imwrite(path, VOLUME[0].astype(np.int64))
    assert np.array_equal(open_image(path).read(), VOLUME[0])
    pages[0].save(path, save_all=True, append_images=[pages[1].resize((2, 2))])
    with pytest.raises(InputError, match="pages differ"):
        open_image(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.tif"])
@pytest.mark.parametrize("variable", ["CVEVAL_MAX_PIXELS", "CVEVAL_MAX_IMAGE_BYTES"])
def test_limits_come_before_the_memory(tmp_path, monkeypatch, name, variable):
    voxels, path = np.zeros((80, 250, 250), np.uint8), tmp_path / name
    nifti(path, voxels) if "nii" in name else tifffile.imwrite(path, voxels, compression="zlib")
    assert open_image(str(path)).shape == voxels.shape
    monkeypatch.setenv(variable, str(voxels.size - 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=variable):
            open_image(str(path))
        assert tracemalloc.get_traced_memory()[1] < voxels.size / 4
    finally:
        tracemalloc.stop()


def test_bad_files(tmp_path, monkeypatch):
    path = tmp_path / "a.nii.gz"
    nifti(path)
    sound = path.read_bytes()
    for data in (sound[:-30], sound[:-8] + bytes(8)):
        path.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            open_image(str(path))
    path.write_bytes(gzip.compress(b"text"))
    with pytest.raises(InputError, match="holds no NIfTI"):
        open_image(str(path))
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(InputError, match=r"cveval\[volumes\]"):
        open_image(nifti(path))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.nii", "a.tif"])
def test_damaged_headers_are_scored_or_refused(tmp_path, name):
    path, rng, scored = tmp_path / name, np.random.default_rng(0), 0
    nifti(path) if "nii" in name else tifffile.imwrite(path, VOLUME, **IMAGEJ)
    sound = path.read_bytes()
    for _ in range(200):
        head = damage(rng, sound[:352], [b"\0", b"\xff", b"\x7f\xff", b"\x02"]).ljust(352)[:352]
        path.write_bytes(head + sound[352:])
        try:
            scored += bool(evaluate_masks(path, path, surface=True).summary)
        except InputError as error:
            assert name in str(error)
    assert 30 < scored < 190
