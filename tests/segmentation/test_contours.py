import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cveval import InputError, InputWarning, evaluate_masks
from cveval.labels.pair import MaskPair
from cveval.labels.settings import mask_settings
from cveval.segmentation.surface.distances import band, distances, surfaces
from cveval.segmentation.surface.measure import measure_pair
from cveval.segmentation.surface.settings import contour_settings
from cveval.segmentation.surface.surfels import surfel_areas
from tests.reference import contours as twin

medpy = pytest.importorskip("medpy.metric.binary")
lookup_tables = pytest.importorskip("surface_distance.lookup_tables")

MEDPY_NAMES = ("HD", "HD95", "ASD_pred_to_gt", "ASD_gt_to_pred")
SHAPES = st.one_of(
    st.tuples(st.integers(1, 30), st.integers(1, 80)),
    st.tuples(st.integers(1, 9), st.integers(1, 12), st.integers(1, 9)),
)


def blobs(rng, shape, classes=3):
    """Blocks of random size, with some noise. Sometimes it is nearly empty."""
    labels = rng.integers(classes + 1, size=shape) * (rng.random(shape) < rng.choice([0.05, 1]))
    labels = labels[np.ix_(*(np.arange(size) // rng.integers(1, 8) for size in shape))]
    noise = rng.random(shape) < rng.choice([0, 0.02])
    return np.where(noise, rng.integers(classes + 1, size=shape), labels).astype(np.uint8)


def spur():
    gt = np.zeros((120, 120), np.uint8)
    gt[20:100, 20:100] = 1
    pred = gt.copy()
    pred[55:65, 100:118] = 1
    return gt, pred


def check_reference(rows, expected, tolerance):
    for name in MEDPY_NAMES:
        assert rows[name] == pytest.approx(expected["medpy"][name.lower()], abs=1e-9)
    dice = expected["surface_distance"]["surface_dice"][str(tolerance)]
    assert rows["surface_Dice"] == pytest.approx(dice, abs=1e-9)


@pytest.mark.parametrize("tolerance", [1, 2])
def test_reference_volume(shared_data, cli, tolerance):
    import nibabel

    folder = shared_data / "volume-spine-nifti"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "gt.nii.gz", folder / "pred.nii.gz"
    flags = "--surface", "--surface-convention", "medpy", "--tolerance", tolerance
    found = cli("masks", *files, *flags, "--json", "-").json
    assert found["settings"]["spacing"] == expected["spacing_mm"]
    for label, figures in expected["per_label"].items():
        check_reference(found["per_class"][label], figures, tolerance)
    if tolerance == 1:
        gt, pred = (np.asarray(nibabel.load(file).dataobj) for file in files)
        for label in expected["per_label"]:
            masks = pred == int(label), gt == int(label)
            box = tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(masks[0] | masks[1]))
            assd = medpy.assd(masks[0][box], masks[1][box], expected["spacing_mm"])
            assert found["per_class"][label]["ASSD"] == pytest.approx(assd, abs=1e-9)


@pytest.mark.parametrize("tolerance", [1, 2])
def test_reference_images(shared_data, tolerance):
    folder = shared_data / "binary-saliency-3"
    options = {"surface_convention": "medpy", "tolerance": tolerance, "threshold": 127}
    result = evaluate_masks(folder / "gt", folder / "pred", boundary=True, surface=True, **options)
    for name, figures in json.loads((folder / "expected.json").read_text())["per_image"].items():
        row = result.per_image_class[name.removesuffix(".png")]["foreground"]
        assert row["boundary_IoU"] == pytest.approx(figures["boundary_iou"], abs=1e-9)
        if "medpy" in figures:
            check_reference(row, figures, tolerance)
    assert result.per_class["foreground"]["pred_only_images"] == 1


@settings(max_examples=150)
@given(shape=SHAPES, seed=st.integers(0, 2**32), reach=st.integers(1, 3))
def test_kernels_equal_twins(shape, seed, reach):
    rng = np.random.default_rng(seed)
    gt, pred = blobs(rng, shape), blobs(rng, shape)
    spacing = tuple(rng.choice([1, 1, 0.1, 0.7, 25], len(shape)).tolist())
    (borders, cells), (others, _) = surfaces(gt, 3), surfaces(pred, 3)
    for label, border, cell, other in zip((1, 2, 3), borders, cells, others, strict=True):
        mask = gt == label
        assert np.array_equal(band(gt, reach) == label, twin.band(mask, reach))
        points, (corners, codes) = twin.border_points(mask), twin.surfels(mask)
        assert np.array_equal(border.indices, np.ravel_multi_index(points.T + 1, border.shape))
        assert np.array_equal(cell.indices, np.ravel_multi_index(corners.T, cell.shape))
        assert np.array_equal(cell.codes, codes)
        if len(other.indices):
            nearest = twin.nearest_distances(points, twin.border_points(pred == label), spacing)
            np.testing.assert_allclose(distances(border, other, spacing), nearest, rtol=1e-14)


@pytest.mark.parametrize("spacing", [(1, 1), (0.4, 3), (1, 1, 1), (0.7, 1.3, 3.1)])
def test_surfel_areas_equal_deepminds(spacing):
    kind, bits = ("contour_length", 4) if len(spacing) == 2 else ("surface_area", 8)
    table = getattr(lookup_tables, f"create_table_neighbour_code_to_{kind}")(spacing)
    theirs = [table[int(f"{code:0{bits}b}"[::-1], 2)] for code in range(2**bits)]
    np.testing.assert_allclose(surfel_areas(spacing), theirs, rtol=1e-14)


def random_cases():
    """Each class that both sides have: its masks, the spacing, and our rows by convention."""
    rng = np.random.default_rng(0)
    for shape in [(31, 44), (9, 14, 11)] * 10:
        gt, pred, spacing = blobs(rng, shape), blobs(rng, shape), rng.uniform(0.3, 4, len(shape))
        gt.flat[:4] = pred.flat[-4:] = range(4)
        options = {"surface": True, "spacing": spacing, "include_background": True}
        rows = {
            name: evaluate_masks([gt], [pred], surface_convention=name, **options).per_class
            for name in ("monai", "medpy")
        }
        for label in range(4):
            ours = {name: table[str(label)] for name, table in rows.items()}
            yield pred == label, gt == label, spacing.tolist(), ours


def test_equals_medpy():
    for pred, gt, spacing, ours in random_cases():
        for name in ("HD", "HD95", "ASSD"):
            theirs = getattr(medpy, name.lower())(pred, gt, spacing)
            assert ours["medpy"][name] == pytest.approx(theirs, abs=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_equals_monai():
    torch, monai = pytest.importorskip("torch"), pytest.importorskip("monai.metrics")
    for pred, gt, spacing, ours in random_cases():
        masks = [torch.tensor(mask[None, None]) for mask in (pred, gt)]
        options = {"include_background": True, "spacing": spacing}
        theirs = {
            "HD": monai.compute_hausdorff_distance(*masks, **options),
            "HD95": monai.compute_hausdorff_distance(*masks, percentile=95, **options),
            "ASSD": monai.compute_average_surface_distance(*masks, symmetric=True, **options),
            "surface_Dice": monai.compute_surface_dice(*masks, [1], use_subvoxels=True, **options),
        }
        for name, value in theirs.items():  # It computes in float32.
            assert ours["monai"][name] == pytest.approx(value.item(), rel=2e-5), name


def test_conventions_differ_and_are_named():
    default = evaluate_masks(*spur(), surface=True)
    pooled = evaluate_masks(*spur(), surface=True, surface_convention="medpy")
    assert (default.summary["HD95"], pooled.summary["HD95"]) == pytest.approx((13.55, 5.75))
    assert "monai" in str(default) and "medpy" in str(pooled)
    assert default.to_dict()["settings"]["surface_convention"] == "monai"


def test_means_and_one_sided_classes():
    gt = [[[1, 0, 0, 2]], [[1, 0, 0, 0]], [[0, 0, 0, 0]]]
    pred = [[[0, 1, 0, 2]], [[0, 0, 0, 0]], [[0, 0, 0, 0]]]
    options = {"surface": True, "boundary": True, "spacing": (3, 1)}
    result = evaluate_masks(gt, pred, **options)
    assert [row["HD"] for row in result.per_class.values()][1:] == [(1 + 5) / 2, 0]
    assert (result.summary["HD"], result.summary["boundary_IoU"]) == (1.5, 0.5)
    assert result.per_class["1"]["gt_only_images"] == 1
    assert math.isnan(result.per_class["0"]["HD"]) and "image diagonal" in str(result)
    skipped = evaluate_masks(gt, pred, one_sided="skip", empty_score=1, **options)
    assert skipped.summary["HD"] == 0.5 and "no distance" in str(skipped)
    assert skipped.per_class["1"]["gt_only_images"] == 1
    assert skipped.per_class["1"]["boundary_IoU"] == 1 / 3


def test_void_is_no_class_on_either_side():
    result = evaluate_masks([[0, 2, 255, 255]], [[0, 2, 2, 1]], surface=True, boundary=True)
    assert (result.summary["HD"], result.summary["boundary_IoU"]) == (0, 1)
    assert math.isnan(result.per_class["1"]["HD"])


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        ([0, 255], [0, 1], {}),
        ([0, 2**40], [0, 2**40], {}),
        ([0, 1], [0, -5], {"pred_label_map": {-5: 1}}),
        ([1, 2], [0, 1], {"reduce_zero_label": True}),
        ([7, 26], [0, 13], {"preset": "cityscapes"}),
        ([1, 0], [1, 0], {"label_map": {0: 1, 1: 0}, "pred_label_map": {0: 1, 1: 0}}),
    ],
)
def test_numbering_changes_nothing(ours, theirs, options):
    gt, pred = spur()
    both = {"surface": True, "boundary": True}
    renumbered = evaluate_masks(np.take(ours, gt), np.take(theirs, pred), **both, **options)
    expected = evaluate_masks(gt, pred, **both).summary
    assert {key: renumbered.summary[key] for key in expected} == pytest.approx(expected)


def test_more_classes_than_a_byte_holds_on_any_threads():
    gt = np.arange(600).reshape(20, 30).repeat(3, 1)
    pred = np.roll(gt, 1, 1)
    pred[:, 0] = gt[:, 0]
    results = [evaluate_masks(gt, pred, surface=True, ignore_index=None, threads=n) for n in (1, 3)]
    assert results[0].contour_scores["HD"][1:].tolist() == [1] * 599
    assert results[0].to_dict() == results[1].to_dict()


def test_the_work_on_one_image_pickles():
    arguments = (
        MaskPair("a", *spur()),
        mask_settings(),
        contour_settings(mask_settings(), surface=True),
    )
    _, contours = pickle.loads(pickle.dumps(measure_pair(*pickle.loads(pickle.dumps(arguments)))))
    assert {table[0, 0] for _, table in contours.tables.values()} == {18}


def test_only_background():
    with pytest.warns(InputWarning, match="include_background"):
        assert math.isnan(evaluate_masks([[0, 0]], [[0, 0]], surface=True).summary["HD"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spacing": 2}, "without surface"),
        ({"surface": True, "dilation_ratio": 0.1}, "without boundary"),
        ({"include_background": True}, "no effect"),
        ({"surface": True, "spacing": (1, 1, 1)}, r"pass \[volume\]"),
        ({"surface": True, "spacing": (1, 0)}, r"spacing is \(1, 0\)"),
        ({"surface": True, "spacing": "wide"}, "spacing"),
        ({"surface": True, "tolerance": math.nan}, "tolerance"),
        ({"surface": True, "surface_convention": "itk"}, "monai, medpy"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=words):
        evaluate_masks(*spur(), **options)


def test_a_line_has_no_surface():
    with pytest.raises(InputError, match="an image or a volume"):
        evaluate_masks([0, 1], [0, 1], boundary=True)
