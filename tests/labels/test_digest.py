"""Every route gives the twin's digest of the ground truth, whatever the prediction is."""

import nibabel
import numpy as np
import pytest
import tifffile

from cveval.images import windows
from cveval.images.image import array_image
from cveval.labels import cells, counting, png_pairs
from cveval.labels.counting import GtDigest, count_files, count_pair
from cveval.labels.decode import NO_LABEL
from cveval.labels.pair import MaskPair
from cveval.labels.planes import Opened, read_planes
from cveval.labels.settings import MaskSettings
from cveval.segmentation.soft.levels import _read_small_files
from tests.png_files import CHANNELS, encode, patches
from tests.reference.confusion import label_pairs
from tests.reference.label_digest import pixel_digest

PLAIN = MaskSettings()


def labels(shape, seed=0, run=9):
    """Runs of labels, which are noise if `run` is 1."""
    values = np.random.default_rng(seed).integers(5, size=np.prod(shape))
    return values.repeat(run)[: values.size].reshape(shape).astype(np.uint8)


def digest_of(gt, pred, settings=PLAIN, threads=1):
    gt, pred = (
        side if side is None or hasattr(side, "shape") else str(side) for side in (gt, pred)
    )
    return count_pair(MaskPair("a", gt, pred), settings, threads).digest


def write_pngs(folder, sides, kind=0, depth=8):
    rng = np.random.default_rng(0)
    paths = [folder / "gt.png", folder / "pred.png"]
    for path, side in zip(paths, sides, strict=True):
        path.write_bytes(encode(side, kind, depth, rng.integers(5, size=len(side)).tolist()))
    return MaskPair("a", *map(str, paths))


def test_the_digest_is_a_stored_format():
    assert digest_of(np.arange(6).reshape(2, 3), None) == 9368964136490136874


@pytest.mark.parametrize("shape", [(1,), (300,), (1, 1), (70, 1), (9, 64), (5, 2100), (6, 7, 65)])
@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i4", "u8", "f4"])
@pytest.mark.parametrize("orders", ["CC", "FF", "FC"])
def test_arrays_of_any_type_and_order(shape, dtype, orders):
    for gt_run, pred_run in ((9, 31), (31, 1), (1, 9)):
        gt, pred = labels(shape, 0, gt_run), labels(shape, 1, pred_run)
        sides = (side.astype(dtype, order) for side, order in zip((gt, pred), orders, strict=True))
        assert digest_of(*sides) == digest_of(gt, None) == pixel_digest(gt)


def test_many_ids_in_several_blocks(monkeypatch):
    monkeypatch.setattr(cells, "_WIDE_BLOCK", 2048)
    gt = np.random.default_rng(0).integers(-(2**63), 2**63, (5, 40, 50))
    gt[1] = NO_LABEL
    assert digest_of(gt, labels(gt.shape)) == pixel_digest(gt)


def test_the_same_counts_drawn_elsewhere_differ():
    square = labels((40, 40))
    drawn = [square, square.T, square[::-1], square[:, ::-1], square.reshape(20, 80)]
    drawn += [np.zeros(shape, np.uint8) for shape in ((2, 6), (6, 2), (3, 4), (12,))]
    for value in (1, NO_LABEL):
        drawn += list(value * np.eye(400, dtype=np.int64).reshape(-1, 20, 20))
    assert len({digest_of(image, None) for image in drawn} - {0}) == len(drawn)


@pytest.mark.parametrize(("kind", "depth"), [(0, 8), (3, 8), (0, 16), (2, 8)])
@pytest.mark.parametrize("width", [1, 21, 64, 131])
def test_png_files_in_one_call_whole_and_in_strips(tmp_path, monkeypatch, kind, depth, width):
    rng, settings = np.random.default_rng(width), MaskSettings(instances=True)
    sides = [patches(rng, (12, width, CHANNELS[kind]), 2**depth, run) for run in (5, 23)]
    pair = write_pngs(tmp_path, sides, kind, depth)
    ids = [side @ [1, 256, 65536][: CHANNELS[kind]] for side in sides]
    expected = pixel_digest(ids[0])
    assert all(one.digest == expected for one in count_files([pair, pair], settings) if one)
    assert digest_of(pair.gt, None, settings) == expected
    monkeypatch.setattr(png_pairs, "libdeflate", lambda: None)
    found = count_pair(pair, settings)
    assert found.digest == expected
    assert {(a, b): n for a, b, n in found.cells.tolist()} == label_pairs(*ids)
    monkeypatch.setattr(counting, "STRIP_PIXELS", 2 * width)
    assert count_pair(pair, settings).digest == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_windows_of_a_tiff(tmp_path, monkeypatch, threads):
    gt = labels((70, 100))
    tifffile.imwrite(tmp_path / "gt.tif", gt, tile=(16, 16))
    tifffile.imwrite(tmp_path / "pred.tif", labels(gt.shape, 1), tile=(32, 16))
    monkeypatch.setattr(counting, "STRIP_PIXELS", 500)
    monkeypatch.setattr(windows, "_WINDOW_PIXELS", 1024)
    assert digest_of(tmp_path / "gt.tif", tmp_path / "pred.tif", PLAIN, threads) == pixel_digest(gt)


@pytest.mark.parametrize("strip", [100, 10**6])
def test_a_volume(tmp_path, monkeypatch, strip):
    gt = labels((9, 8, 7))
    nibabel.save(nibabel.Nifti1Image(gt, np.eye(4)), path := tmp_path / "gt.nii.gz")
    monkeypatch.setattr(counting, "STRIP_PIXELS", strip)
    assert digest_of(path, path) == digest_of(path, gt) == pixel_digest(gt)


@pytest.mark.parametrize("extent", ["overlap", "union"])
def test_a_prediction_of_another_extent_or_size(tmp_path, extent):
    gt, moved = labels((9, 8, 7)), np.eye(4)
    moved[:3, 3] = -2, 1, 3
    nibabel.save(nibabel.Nifti1Image(gt, np.eye(4)), tmp_path / "gt.nii")
    nibabel.save(nibabel.Nifti1Image(labels((5, 9, 7)), moved), tmp_path / "pred.nii")
    framed = digest_of(tmp_path / "gt.nii", tmp_path / "pred.nii", MaskSettings(extent=extent))
    assert framed == digest_of(gt, gt[::2, ::2], MaskSettings(resize=True)) == pixel_digest(gt)


def test_planes():
    gt = labels((20, 30))
    planes = np.eye(5, dtype=np.uint8)[gt]
    for axis, samples in ((2, planes), (0, np.moveaxis(planes, 2, 0))):
        opened = Opened(array_image("gt", samples), None, (axis, None))
        assert read_planes(opened, PLAIN)[2] == digest_of(samples, gt) == pixel_digest(gt)
    planes[0, 0] = 1
    opened = Opened(array_image("gt", planes), None, (2, None))
    assert read_planes(opened, PLAIN)[2] == pixel_digest(np.moveaxis(planes, 2, 0))


def test_soft_ground_truth(tmp_path):
    def added(*strips):
        digest = GtDigest(array_image("gt", np.concatenate(strips)), MaskSettings(soft=True))
        for strip in strips:
            digest.add(strip)
        return digest.value

    gt = labels((12, 131)) * np.uint8(60)
    found = _read_small_files(write_pngs(tmp_path, [gt[..., None]] * 2), PLAIN)
    assert found is None or found.digest == pixel_digest(gt)
    assert added(gt) == added(gt[:5] * 1.0, gt[5:].astype(int)) == pixel_digest(gt)
    assert added(gt * 300.0) == pixel_digest(gt * 300.0)
    assert added(gt > 0) == pixel_digest(gt > 0)
    shades = np.where(gt == 0, np.nan, gt / 256)
    assert added(shades) == added(shades[:5].astype("f4"), shades[5:]) != added(shades[::-1])
