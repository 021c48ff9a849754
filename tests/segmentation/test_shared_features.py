"""Slices, comparisons and digests of each task of label images."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import cveval
from cveval import InputError, MaskEvaluator, evaluate_masks
from cveval.results.packing import pack_value, unpack_value
from cveval.segmentation.semantic import pooling

KINDS = {
    "classes": {"num_classes": 4},
    "regions": {"num_classes": 4, "regions": "a=1,2;b=2,3", "boundary": True},
    "surface": {"num_classes": 4, "surface": True, "empty_score": 1},
    "multilabel": {"num_classes": 3, "multilabel": True},
    "instances": {"instances": True},
    "components": {"instances": True, "components": True},
    "soft": {"soft": True},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def sides(kind, images=30, seed=0):
    """The ground truth does not depend on the seed."""
    shape = (images, 3, 8, 10) if kind == "multilabel" else (images, 8, 10)
    top, rng = 2 if kind in ("multilabel", "soft") else 4, np.random.default_rng(seed + 1)
    gt = np.random.default_rng(0).integers(top, size=shape, dtype=np.uint8)
    if kind == "soft":
        return gt, (60 * gt + rng.integers(190, size=shape)).astype(np.uint8)
    return gt, np.where(rng.random(shape) < 0.85, gt, rng.integers(top, size=shape, dtype=np.uint8))


def moved(gt):
    """Flip one image, which leaves the counts of its classes and objects as they are."""
    return np.concatenate([gt[:3], gt[3:4, ..., ::-1], gt[4:]])


@each_kind
def test_a_slice_equals_its_images_scored_alone(kind):
    gt, pred = sides(kind)
    result = unpack_value(pack_value(evaluate_masks(gt, pred, **KINDS[kind])))
    for name, one in cveval.slices(result, {n: n % 3 for n in range(30)}).items():
        alone = evaluate_masks(gt[int(name) :: 3], pred[int(name) :: 3], **KINDS[kind])
        np.testing.assert_equal(one.summary, alone.summary)
        assert one.gt_digest == alone.gt_digest
        for label, row in one.per_class.items():
            np.testing.assert_equal(row, {key: alone.per_class[label][key] for key in row})


@each_kind
def test_compare_refuses_moved_ground_truth(kind):
    (gt, pred), options = sides(kind), KINDS[kind]
    first = evaluate_masks(gt, pred, **options)
    second = evaluate_masks(gt, sides(kind, seed=1)[1], **options)
    assert cveval.compare(first, second, resamples=40).warnings == ()
    with pytest.raises(InputError, match=r"it differs in '?3'?\."):
        cveval.compare(first, evaluate_masks(moved(gt), pred, **options))


@each_kind
def test_an_evaluator_keeps_the_digests(kind, tmp_path):
    (gt, pred), evaluator = sides(kind), MaskEvaluator(**KINDS[kind])
    evaluator.update(pred, gt, image_ids=range(30))
    evaluator.save(tmp_path / "new.npz")
    loaded = MaskEvaluator.load(tmp_path / "new.npz")
    assert loaded.compute().gt_digest == evaluate_masks(gt, pred, **KINDS[kind]).gt_digest
    loaded.update(moved(pred), moved(gt), image_ids=range(30))
    with pytest.raises(InputError, match="id 3 came with different ground truths"):
        loaded.compute()

    with np.load(tmp_path / "new.npz") as saved:
        np.savez(tmp_path / "old.npz", **{key: saved[key] for key in saved if key != "gt_digests"})
    old = MaskEvaluator.load(tmp_path / "old.npz")
    with pytest.warns(cveval.InputWarning, match="without a digest"):
        cveval.compare(old.compute(), evaluator.compute(), resamples=40)
    np.testing.assert_equal(old.merge(evaluator).compute().summary, evaluator.compute().summary)


@pytest.mark.parametrize("kind", ["instances", "soft"])
def test_files_compare_and_have_the_digest_of_arrays(kind, tmp_path, cli):
    gt, pred = sides(kind)
    folders = [tmp_path / name for name in ("gt", "a", "b")]
    for folder, images in zip(folders, (gt, pred[::-1], pred), strict=True):
        folder.mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / f"{number:02}.png")
    results = (evaluate_masks(*both, **KINDS[kind]) for both in (folders[:2], (gt, pred)))
    assert len({result.gt_digest for result in results}) == 1
    found = cli("compare", *folders, f"--{kind}", "--resamples", "40", "--json", "-").json
    assert found["verdict"] == "better"


@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mhd"])
def test_compare_recognises_folders_of_volumes(ending, tmp_path, cli):
    itk, (gt, pred) = pytest.importorskip("SimpleITK"), sides("classes", 4)
    folders = [tmp_path / name for name in ("gt", "a", "b")]
    for folder, images in zip(folders, (gt, pred, gt), strict=True):
        folder.mkdir()
        for number, image in enumerate(images):
            volume = itk.GetImageFromArray(image[None].repeat(9, 0))
            itk.WriteImage(volume, str(folder / f"{number}{ending}"))
    assert cli("compare", *folders, "--resamples", "40", "--json", "-").json["summary"]["mIoU"] > 0


def test_slices_add_up_each_row_once(monkeypatch):
    labels = np.arange(64, dtype=np.uint8).reshape(1, 8, 8).repeat(300, axis=0)
    result, rows, totals = evaluate_masks(labels, labels, num_classes=64), [], pooling.totals
    monkeypatch.setattr(pooling, "totals", lambda own, n: rows.append(len(own)) or totals(own, n))
    assert len(cveval.slices(result, {frame: frame // 5 for frame in range(300)})) == 60
    assert sum(rows) == len(result.image_counts)


def test_a_float_map_is_kept_in_about_its_own_size():
    rng, evaluator = np.random.default_rng(0), MaskEvaluator(soft=True, threads=1)
    gt, pred = rng.random((512, 512)) < 0.02, rng.random((512, 512), np.float32)
    evaluator.update(pred, gt)
    tracemalloc.start()
    for _ in range(4):
        evaluator.update(pred, gt)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 4 * 1.1 * pred.nbytes
