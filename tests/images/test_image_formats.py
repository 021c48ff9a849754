"""Label files other than PNG and TIFF, as their writers write them, and files of no format."""

import io
import struct

import nibabel
import numpy as np
import pytest
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.images.open import open_image

VOLUME = np.random.default_rng(0).integers(4, size=(18, 20, 5), dtype=np.uint8)
LABELS = VOLUME[..., 0]
ITK_NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"]


def itk_file(path, voxels=VOLUME, packed=False, origin=(1, 2, 3), **options):
    itk = pytest.importorskip("SimpleITK")
    image = itk.GetImageFromArray(voxels.T, **options)
    if image.GetDimension() == 3:
        image.SetSpacing((0.5, 2, 3))
        image.SetOrigin(origin)
        image.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
    itk.WriteImage(image, str(path), packed)
    return str(path)


@pytest.mark.parametrize("name", ITK_NAMES)
@pytest.mark.parametrize("packed", [False, True])
def test_itk_volumes_lie_where_its_nifti_does(tmp_path, name, packed):
    path = itk_file(tmp_path / name, VOLUME.astype(np.int16), packed)
    image = open_image(path)
    assert np.array_equal(image.read(), VOLUME) and image.grid.spacing == (0.5, 2, 3)
    assert evaluate_masks(path, itk_file(tmp_path / "b.nii.gz")).summary["mIoU"] == 1
    with pytest.raises(InputError, match="origin"):
        evaluate_masks(path, itk_file(tmp_path / "b.nii.gz", origin=(1, 2, 9)))


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_itk_planes_and_layers(tmp_path, name):
    assert np.array_equal(open_image(itk_file(tmp_path / name, LABELS.T)).read(), LABELS)
    image = open_image(itk_file(tmp_path / name, np.stack([VOLUME, VOLUME + 1]), isVector=True))
    assert image.axes == "XYZC" and np.array_equal(image.read()[..., 1], VOLUME + 1)


@pytest.mark.parametrize("name", ITK_NAMES)
@pytest.mark.parametrize("packed", [False, True])
def test_itk_files_that_hold_less_than_they_claim(tmp_path, capfd, name, packed):
    path = itk_file(tmp_path / name, packed=packed)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    header, sound = tmp_path / name, data.read_bytes()
    for content in (sound[:-100], sound[:-100] + bytes(100) * packed):
        data.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            open_image(path)
    data.write_bytes(sound)
    stated = header.read_bytes()
    for claim in (b"18 20 6", b"18 20 500000"):
        header.write_bytes(stated.replace(b"18 20 5", claim))
        with pytest.raises(InputError, match="damaged"):
            open_image(path)


@pytest.mark.parametrize("kind", ["u1", "i2", "i4"])
def test_nifti_labels_that_a_slope_left_a_hair_off(tmp_path, kind):
    path, labels = str(tmp_path / "a.nii"), VOLUME * 7 // 3
    nibabel.save(nibabel.Nifti1Image(labels.astype(float), np.eye(4), dtype=kind), path)
    assert (nibabel.load(path).get_fdata() != labels).any()
    assert np.array_equal(open_image(path).read(), labels)
    nibabel.save(nibabel.Nifti1Image(VOLUME / 3, np.eye(4), dtype=kind), path)
    assert np.allclose(open_image(path).read(), VOLUME / 3, atol=0.01)


def test_nifti_units_and_flat_origins(tmp_path):
    def saved(name, voxels, scale, unit, height=0):
        affine = np.diag([scale, scale, scale, 1]) + height * np.eye(4, k=1) * [0, 0, 0, 1]
        image = nibabel.Nifti1Image(voxels, affine)
        image.header.set_xyzt_units(unit)
        nibabel.save(image, tmp_path / name)
        return tmp_path / name

    gt = saved("a.nii", VOLUME, 2, "micron", 70)
    for scale, height in ((0.002, 0.07), (2, 70)):
        assert evaluate_masks(gt, saved("b.nii", VOLUME, scale, "mm", height)).summary["mIoU"] == 1
    with pytest.raises(InputError, match=r"\(3, 3, 3\) mm, but .* \(2, 2, 2\) µm"):
        evaluate_masks(gt, saved("b.nii", VOLUME, 3, "mm"))
    flat = saved("c.nii", LABELS, 1, "mm", 70), saved("d.nii", LABELS, 1, "mm")
    assert evaluate_masks(*flat).summary["mIoU"] == 1


@pytest.mark.parametrize(("shape", "axes"), [((9, 8, 1, 5), "XYT"), ((9, 8, 7, 1, 3), "XYZC")])
def test_nifti_axes_beside_space(tmp_path, shape, axes):
    nibabel.save(nibabel.Nifti1Image(np.resize(VOLUME, shape), np.eye(4)), tmp_path / "a.nii")
    assert open_image(str(tmp_path / "a.nii")).axes == axes


@pytest.mark.parametrize("greys", [(0, 255), (0, 1), (0, 1, 2, 3)])
def test_bmp_with_a_short_palette_of_greys(tmp_path, greys):
    labels = LABELS % len(greys)
    image = Image.frombytes("P", labels.shape[::-1], labels.tobytes())
    image.putpalette(np.repeat(greys, 3).tolist())
    image.save(tmp_path / "a.bmp")
    opened = open_image(str(tmp_path / "a.bmp"))
    assert np.array_equal(opened.read(), labels)
    assert opened.colour_table is None or opened.colour_table.T.tolist() == [list(greys)] * 3


def test_animated_png(tmp_path):
    frames = [Image.fromarray(LABELS + step) for step in range(2)]
    frames[0].save(path := tmp_path / "a.png", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match="several pages or frames"):
        evaluate_masks(path, path)


@pytest.mark.parametrize(("kind", "mark"), [("JPEG", b"\xff\xc0\0\x0b\x08"), ("GIF", b"GIF87a")])
def test_a_header_is_not_believed(tmp_path, kind, mark):
    Image.new("L", (8, 8)).save(stream := io.BytesIO(), kind)
    start, _, rest = stream.getvalue().partition(mark)
    (tmp_path / "a").write_bytes(start + mark + struct.pack(">HH", 0x1010, 0x1010) + rest[4:])
    with pytest.raises(InputError, match="too short for the size in its header"):
        open_image(str(tmp_path / "a"))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(18, 100), (1, 18, 20, 5), (20, 30, 3), (1800,)])
def test_npy_in_strips(tmp_path, order, shape):
    values = VOLUME.reshape(shape).copy(order)
    np.save(tmp_path / "a.npy", values)
    image = open_image(str(tmp_path / "a.npy"))
    assert np.array_equal(image.read(), values.squeeze())
    assert np.array_equal(np.concatenate(list(image.strips(7))), values.squeeze())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"P5 1 1 255 \0", "none of the formats"),
        (b"RIFF\n\0\0\0WEBPVP8L", "WebP"),
        (bytes(128) + b"DICM", "DICOM"),
        (b"PK\3\4", "archive"),
    ],
)
def test_an_unknown_format_is_not_called_damaged(tmp_path, content, words):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=f"a.png: .*{words}") as error:
        open_image(str(tmp_path / "a.png"))
    assert "is damaged" not in str(error.value)


@pytest.mark.parametrize("axes", [b"93", b"-3"])
def test_a_number_of_axes_that_would_crash_itk(tmp_path, axes):
    itk_file(path := tmp_path / "a.mha")
    path.write_bytes(path.read_bytes().replace(b"NDims = 3", b"NDims = " + axes))
    with pytest.raises(InputError, match="2 to 5 axes"):
        open_image(str(path))


def test_fuzz():
    pytest.importorskip("SimpleITK")
    from tests.fuzz import label_files

    assert 100 < sum(label_files.trial(np.random.default_rng(seed)) for seed in range(300)) < 280
