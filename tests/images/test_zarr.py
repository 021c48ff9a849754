"""Zarr and OME-Zarr, as the zarr package writes them, score as their arrays do."""

import json

import numpy as np
import pytest

import cveval
from cveval import InputError
from cveval.images.open import open_image
from cveval.results.tables import plain
from tests.stores import files_of, in_memory, stored

zarr = pytest.importorskip("zarr", minversion="3")


def labels(seed, shape=(40, 50)):
    return np.random.default_rng(seed).integers(0, 3, shape, np.uint8)


def saved(path, array, **options):
    options.setdefault("chunks", (16,) * array.ndim)
    zarr.create_array(str(path), data=array, **options)
    return str(path)


def ome(path, array, axes, version=3, scale=None, shift=None, units=None, **more):
    """A pyramid of two levels, by the specification's versions 0.5 and 0.4."""
    changes = [{"type": "scale", "scale": scale or [1] * array.ndim}]
    changes += [{"type": "translation", "translation": shift}] if shift else []
    axes = [{"name": name} for name in axes]
    for axis, unit in zip(axes, units or (), strict=False):
        axis["unit"] = unit
    levels = [{"path": name, "coordinateTransformations": changes} for name in ("s0", "s1")]
    stated = {"multiscales": [{"axes": axes, "datasets": levels}], **more}
    attributes = {"ome": stated} if version == 3 else stated
    zarr.create_group(str(path), zarr_format=version, attributes=attributes)
    saved(path / "s0", array, zarr_format=version)
    saved(path / "s1", array[..., ::2, ::2], zarr_format=version)
    return path


def values(gt, pred, **options):
    result = cveval.evaluate_masks(gt, pred, **options)
    return plain([result.summary, result.per_class, result.gt_digest])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"shards": (32, 32)},
    ],
)
def test_an_array_in_every_store(options, tmp_path):
    gt, pred = labels(0).astype(">u2"), labels(1)
    gt[:16] = 0  # These chunks are not written.
    files = files_of(tmp_path / saved(tmp_path / "a.zarr", gt, **options))
    wrapped = {f"a.zarr/{name}": content for name, content in files.items()}
    for path in (
        tmp_path / "a.zarr",
        stored(files, tmp_path / "unnamed"),
        stored(files, f"{in_memory()}/a.zarr"),
        stored(files, tmp_path / "a.zarr.zip"),
        stored(wrapped, tmp_path / "a.tar.gz"),
    ):
        assert values(path, pred) == values(gt.astype(int), pred)


@pytest.mark.parametrize("options", [{}, {"instances": True}, {"soft": True}, {"surface": True}])
@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_folders_of_arrays_pair_with_other_formats(options, tmp_path):
    gt, pred = ([labels(seed + at) * 100 for at in range(3)] for seed in (0, 5))
    saved(tmp_path / "gt/0.zarr", gt[0])
    ome(tmp_path / "gt/1.ome.zarr", gt[1], "yx")
    saved(tmp_path / "2.zarr", gt[2])
    stored(files_of(tmp_path, ["2.zarr"]), tmp_path / "gt/2.zarr.zip")
    for at in 0, 1:
        saved(tmp_path / f"pred/{at}.zarr", pred[at])
    np.save(tmp_path / "pred/2.npy", pred[2])
    assert values(tmp_path / "gt", tmp_path / "pred", **options) == values(gt, pred, **options)


def test_compare_recognises_the_task(tmp_path, cli):
    for side in range(3):
        for at in range(3):
            saved(tmp_path / f"{side}/{at}.zarr", labels(3 * side + at))
    outcome = cli("compare", *(tmp_path / side for side in "012"), "--resamples", 40)
    assert outcome.status == 0 and "mIoU" in outcome.out, outcome.err


@pytest.mark.parametrize("version", [2, 3])
def test_the_labels_of_an_ome_image_with_their_spacing(version, tmp_path):
    gt, pred = labels(0, (6, 20, 30)), labels(1, (6, 20, 30))
    grid = {"scale": [1, 1, 2, 500, 0.5], "units": ["second", "", "micrometer", "nanometer"]}
    grid["units"].append("micrometer")
    image = ome(tmp_path / "a.ome.zarr", pred[None, None] + 9, "tczyx", version, **grid)
    zarr.create_group(str(image / "labels"), zarr_format=version)
    cells = ome(image / "labels/cells", gt[None, None], "tczyx", version, **grid)
    expected = values([gt], [pred], surface=True, spacing=(2, 0.5, 0.5))[:2]
    for path in image, cells, cells / "s0":
        assert values(path, [pred], surface=True)[:2] == expected
    ome(image / "labels/nuclei", gt, "zyx", version)
    with pytest.raises(InputError, match=r"holds 'cells', 'nuclei'\. Give the path of one"):
        values(image, [pred])


def test_stated_axes_and_positions_count(tmp_path):
    gt = labels(0, (20, 20, 20))
    first = ome(tmp_path / "a.zarr", gt, "zyx", scale=[2, 1, 1])
    turned = saved(tmp_path / "b.zarr", gt.T, dimension_names=["x", "y", "z"])
    assert values(first, turned)[0]["mIoU"] == 1
    moved = ome(tmp_path / "c.zarr", gt, "zyx", scale=[2, 1, 1], shift=[0, 5.5, 0])
    with pytest.raises(InputError, match=r"c\.zarr"):
        values(first, moved)


@pytest.mark.parametrize(
    ("shape", "chunks"), [((3000, 3000), (500, 500)), ((330, 330, 330), (30, 165, 165))]
)
def test_an_image_larger_than_the_memory_allowed(shape, chunks, tmp_path, monkeypatch):
    gt, pred = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    gt[170:, 100:], pred[190:, 90:] = 1, 1
    expected = values([gt], [pred])
    monkeypatch.setenv("CVEVAL_MAX_IMAGE_BYTES", str(gt.size * 3 // 4))
    paths = [
        saved(tmp_path / f"{at}.zarr", one, chunks=chunks) for at, one in enumerate([gt, pred])
    ]
    assert values(*paths) == expected
    with pytest.raises(InputError, match="CVEVAL_MAX_IMAGE_BYTES"):
        open_image(paths[0]).read()


def test_a_chunk_that_cannot_be_read_is_never_taken_for_an_empty_one(tmp_path):
    path = saved(tmp_path / "a.zarr", labels(0))
    (chunk := tmp_path / "a.zarr/c/1/1").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"a\.zarr: this Zarr file is damaged"):
        values(path, labels(1))
    chunk.unlink()
    chunk.mkdir()
    with pytest.raises(InputError, match=r"a\.zarr.c.1.1: "):
        values(path, labels(1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"filters": [{"id": "pickle"}]}, "'pickle'"),
        ({"compressor": {"id": "pickle"}}, "'pickle'"),
        ({"shape": [10**6, 10**6]}, "CVEVAL_MAX_PIXELS"),
        ({"chunks": [10**5, 10**5]}, "CVEVAL_MAX_IMAGE_BYTES"),
        ({"dtype": "<c8", "fill_value": None}, "must be numbers"),
        ({"shape": "wide"}, "damaged"),
    ],
)
def test_metadata_that_cannot_be_of_labels(change, cause, tmp_path):
    path = saved(tmp_path / "a.zarr", labels(0), zarr_format=2)
    metadata = tmp_path / "a.zarr/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        values(path, labels(1))
