"""Two images are compared in space, whatever their formats and libraries."""

from itertools import permutations

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from cveval import InputError, MaskEvaluator, dice, evaluate_masks
from cveval.images.objects import grids_matter
from cveval.labels import counting
from tests.geotiffs import geotiff

CUBE, OTHER = np.random.default_rng(0).integers(3, size=(2, 16, 16, 16), dtype=np.uint8)
AFFINE = np.array([[0.5, 0, 0, 7], [0, 2, 0, -9], [0, 0, 3, 4], [0, 0, 0, 1]])
GT, PRED = (nibabel.Nifti1Image(voxels, AFFINE) for voxels in (CUBE, OTHER))
EXPECTED = evaluate_masks([CUBE], [OTHER], surface=True, spacing=(0.5, 2, 3)).summary


@pytest.fixture
def saved(tmp_path):
    def save(image, name="a.nii.gz"):
        nibabel.save(image, tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("size", [16, 9])
def test_axes_are_matched_across_formats(tmp_path, saved, size):
    xyz, path = CUBE[:, :size], tmp_path / "a.tif"
    gt = saved(nibabel.Nifti1Image(xyz, AFFINE))
    stated = {"metadata": {"axes": "ZYX"}}
    for options in ({}, {"metadata": None}, {"imagej": True} | stated, {"ome": True} | stated):
        tifffile.imwrite(path, xyz.T, **options)
        for sides in ((gt, path), (path, gt)):
            assert evaluate_masks(*sides, surface=True).summary["HD"] == 0
    Image.fromarray(xyz[..., 0].T).save(path := tmp_path / "a.png")
    flat = saved(nibabel.Nifti1Image(xyz[..., 0], AFFINE))
    SimpleITK.WriteImage(SimpleITK.ReadImage(flat), nrrd := tmp_path / "a.nrrd")
    for sides in permutations([flat, path, nrrd], 2):
        assert evaluate_masks(*sides).summary["mIoU"] == 1


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_reoriented_volume_is_the_same(saved, order):
    pred = PRED.as_reoriented(np.column_stack([order, (1, -1, -1)]))
    assert evaluate_masks(saved(GT), saved(pred, "b.nii"), surface=True).summary == EXPECTED


@pytest.mark.parametrize("options", [{}, {"resize": True}, {"extent": "union"}])
def test_a_shape_that_fits_once_transposed(options):
    volume = CUBE[:, :9, :12]
    images = [nibabel.Nifti1Image(voxels, AFFINE) for voxels in (volume, volume.T)]
    for sides in (images, ([volume], [volume.T]), (volume[0], volume[0].T)):
        with pytest.raises(InputError, match="transposed"):
            evaluate_masks(*sides, **options)


def test_volumes_on_one_lattice():
    gt, pred = GT.slicer[2:12, 3:, :9], PRED.slicer[:9, 1:14, 4:]
    for options in ({}, {"resize": True}):
        with pytest.raises(InputError, match=r"--extent overlap\|union"):
            evaluate_masks(gt, pred, **options)
    shared = np.s_[2:9, 3:14, 4:9]
    expected = evaluate_masks([CUBE[shared]], [OTHER[shared]]).summary
    assert evaluate_masks(gt, pred, extent="overlap").summary == expected
    padded = np.zeros((2, 16, 16, 16), np.uint8)
    padded[0, 2:12, 3:, :9], padded[1, :9, 1:14, 4:] = gt.dataobj, pred.dataobj
    expected = evaluate_masks(*padded[:, None, :12, 1:]).summary
    assert evaluate_masks(gt, pred, extent="union").summary == expected
    with pytest.raises(InputError, match="do not overlap"):
        evaluate_masks(GT.slicer[:5], PRED.slicer[5:], extent="union")


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize("pixels", [200, 10**6])
@pytest.mark.parametrize("void", [None, "nodata", "mask"])
def test_maps_on_one_lattice(tmp_path, monkeypatch, pixels, void):
    monkeypatch.setattr(counting, "STRIP_PIXELS", pixels)
    monkeypatch.setattr("cveval.images.windows._WINDOW_PIXELS", 256)
    whole = CUBE.reshape(64, 64), OTHER.reshape(64, 64)
    padded, paths = np.full((2, 64, 64), 255 if void else 0, np.uint8), []
    for at, part in enumerate((np.s_[0:40, 5:64], np.s_[21:64, 0:50])):
        padded[at][part] = labels = whole[at][part]
        told = {"nodata": {"nodata": 9}, "mask": {"mask": labels < 9}}.get(void, {})
        place = (2, 0, 100 + 2 * part[1].start, 0, -2, 900 - 2 * part[0].start)
        tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
        paths.append(geotiff(tmp_path / f"{at}.tif", labels, transform=place, **tiles, **told))
    assert evaluate_masks(*paths, extent="union").summary == evaluate_masks(*padded).summary
    expected = evaluate_masks(*padded[:, 21:40, 5:50]).summary
    assert evaluate_masks(*paths, extent="overlap").summary == expected


def test_resize_keeps_the_extent():
    # Every third voxel, so that the first centre stays and the edges move.
    coarse = PRED.slicer[::3]
    with pytest.raises(InputError, match="--resize"):
        evaluate_masks(GT, coarse)
    nearest = OTHER[np.rint(np.arange(16) / 3).astype(int) * 3]
    expected = evaluate_masks([CUBE], [nearest]).summary
    assert evaluate_masks(GT, coarse, resize=True).summary == expected
    with pytest.raises(InputError, match="never changes an extent"):
        evaluate_masks(GT, coarse.slicer[:3], resize=True)


def test_two_slices_of_one_volume_are_two_places():
    assert evaluate_masks(GT.slicer[..., 3:4], GT.slicer[..., 3:4]).summary["mIoU"] == 1
    with pytest.raises(InputError, match="origin"):
        evaluate_masks(GT.slicer[..., 3:4], GT.slicer[..., 4:5])


def test_maps_in_one_system_without_a_code(tmp_path):
    crs = "+proj=laea +lat_0=50 +lon_0={}".format
    a, b, c = (geotiff(tmp_path / f"{at}.tif", crs=crs(east)) for at, east in enumerate((9, 9, 8)))
    assert evaluate_masks(a, b).summary["mIoU"] == 1
    with pytest.raises(InputError, match="another CRS"):
        evaluate_masks(a, c)


def test_objects_bring_their_grid(saved):
    paths = saved(GT), saved(PRED, "b.nii")
    for load in (nibabel.load, SimpleITK.ReadImage):
        gt, pred = map(load, paths)
        for sides in ((gt, pred), ([gt], [pred]), (paths[0], pred), (gt, PRED)):
            assert evaluate_masks(*sides, surface=True).summary == pytest.approx(EXPECTED)
        evaluator = MaskEvaluator(surface=True)
        evaluator.update(pred=[pred], gt=[gt])
        assert evaluator.compute().summary == pytest.approx(EXPECTED)
        with pytest.raises(InputError, match="spacing"):
            evaluator.update(pred=nibabel.Nifti1Image(OTHER, np.eye(4)), gt=gt)
    image = SimpleITK.ReadImage(paths[0])
    assert evaluate_masks(image, SimpleITK.GetArrayFromImage(image)).summary["mIoU"] == 1
    rgb = SimpleITK.GetImageFromArray(np.dstack([CUBE.reshape(64, 64)] * 3), isVector=True)
    assert evaluate_masks(rgb, CUBE.reshape(64, 64)).summary["mIoU"] == 1
    assert dice(image, GT, threshold=1) == 1


def test_monai_tensors_bring_their_grid(saved):
    monai = pytest.importorskip("monai")
    load = monai.transforms.LoadImage(ensure_channel_first=True)
    gt, pred = load(saved(GT)), load(saved(PRED, "b.nii"))
    logits = monai.transforms.AsDiscrete(to_onehot=3)(pred) * 4.5 - 2
    batch = monai.data.list_data_collate
    by_hand = monai.data.MetaTensor(CUBE, affine=AFFINE)
    for sides in (
        (gt, pred),
        ([gt], [logits]),
        (batch([gt, gt]), batch([logits, logits])),
        (batch([gt]), batch([logits]).as_tensor()),
        (by_hand, PRED),
    ):
        evaluator = MaskEvaluator(surface=True, num_classes=3)
        evaluator.update(gt=sides[0], pred=sides[1])
        assert evaluator.compute().summary == pytest.approx(EXPECTED)
    flat = [monai.data.MetaTensor(side[None, ..., 0], affine=AFFINE) for side in (CUBE, OTHER)]
    assert evaluate_masks(*flat, surface=True).settings["spacing"] == (0.5, 2)
    moved = monai.data.MetaTensor(OTHER[None], affine=AFFINE + np.eye(4, k=3))
    with pytest.raises(InputError, match="extent"):
        evaluate_masks(gt, moved)
    assert grids_matter(gt, moved, is_measured=False) and grids_matter(gt, [], is_measured=True)
    assert not grids_matter([gt], [pred], is_measured=False)
