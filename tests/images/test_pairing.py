import os

import numpy as np
import pytest
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.images.pairing import pair_files


@pytest.fixture
def pair(tmp_path):
    def run(gt, pred, **options):
        for side, names in (("gt", gt), ("pred", pred)):
            for name in names.split():
                (tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / side / name).touch()
        pairs, warnings = pair_files(str(tmp_path / "gt"), str(tmp_path / "pred"), **options)
        return " ".join(f"{p.name}={os.path.basename(p.pred or '')}" for p in pairs), warnings

    return run


@pytest.mark.parametrize(
    ("gt", "pred", "expected"),
    [
        ("a.png b.TIF .c.png .git/d.png notes.txt", "a.npy b.bmp", "a=a.npy b=b.bmp"),
        ("a.jpg a_mask.png unlabelled.jpg", "a.png", "a=a.png"),
        ("1_sat.jpg 1_mask.png", "1.jpg 1_pred.png", "1=1_pred.png"),
        ("a.nii.gz a.nrrd", "a.mha", "a=a.mha"),
        ("x/a.png y/a.png", "x/a.gif y/a.bmp", "x/a=a.gif y/a=a.bmp"),
        ("x/a_gt.png y/b_gt.png", "a.png b.png", "x/a=a.png y/b=b.png"),
        ("1.png 10.png", "1_pred.png 10_pred.png", "1=1_pred.png 10=10_pred.png"),
        ("a_1_gt.png", "a_1_pred.png", "a_1=a_1_pred.png"),
        ("a.png b.png", "a_0000.png b_0000.png", "a=a_0000.png b=b_0000.png"),
        ("a.png a.jpg", "a.png", "a=a.png"),
        (
            "seg-0.png seg-1.png",
            "test-seg-0.png test-seg-1.png",
            "seg-0=test-seg-0.png seg-1=test-seg-1.png",
        ),
        ("gt_1.png gt_10.png", "pred_1.png pred_10.png", "gt_1=pred_1.png gt_10=pred_10.png"),
        ("mask1.png mask2.png", "1_out.png 2_out.png", "mask1=1_out.png mask2=2_out.png"),
        ("a_gt.png b_gt.png", "x/unet_a.png x/unet_b.png", "a=unet_a.png b=unet_b.png"),
        ("c1/seg.png c2/seg.png", "c1.png c2.png", "c1=c1.png c2=c2.png"),
        ("c1.png c2.png", "c1/out.png c2/out.bmp", "c1=out.png c2=out.bmp"),
        ("c1/seg.png c2/seg.png", "c1/out.png c2/out.bmp", "c1=out.png c2=out.bmp"),
        ("c1/seg.png c2/seg.png", "pred_c1.png pred_c2.png", "c1=pred_c1.png c2=pred_c2.png"),
        ("0/0.png 1/0.png", "0.png 1.png", "0=0.png 1=1.png"),
        ("e\u0301.png", "\u00e9.png", "\u00e9=\u00e9.png"),
    ],
)
def test_pairs(pair, gt, pred, expected):
    assert pair(gt, pred) == (expected, [])


@pytest.mark.parametrize(
    ("gt", "pred", "words"),
    [
        ("a_01.png b_01.png", "a_02.png b_02.png", "no prediction for 2 of 2"),
        ("a_gt.png b_gt.png", "a_pred.png", "no prediction for 1 of 2 images: 'b'"),
        ("a_color.png a_ids.png b_color.png b_ids.png", "a.png b.png", "--gt-suffix"),
        ("x/a.png y/a.png", "a.png", "same file name"),
        ("a.png a.bmp", "a.png", "same image"),
        ("case1_0.png case1_1.png", "case2_0.png case2_1.png", "no prediction for 2 of 2"),
        ("val_1.png val_2.png", "test_1.png test_2.png", "no prediction for 2 of 2"),
        ("a_train.png b_train.png", "a_val.png b_val.png", "no prediction for 2 of 2"),
        ("cat_mask.png", "dog_mask.png", "no prediction for 1 of 1"),
        ("1.png 2.png", "old_1.png old_2.png new_1.png new_2.png", "no prediction for 2 of 2"),
        ("c1/scan.png c1/seg.png c2/scan.png c2/seg.png", "c1.png c2.png", "--gt-suffix"),
        ("notes.txt", "a.png", "no label files"),
    ],
)
def test_refusals(pair, gt, pred, words):
    with pytest.raises(InputError, match=words):
        pair(gt, pred)


def test_given_suffix_chooses_among_files(pair):
    assert pair("a_color.png a_ids.png", "a_out.png", gt_suffix="_ids") == ("a=a_out.png", [])


def test_given_suffix_chooses_a_file_in_the_folder_of_each_case(pair):
    gt = "c1/scan.png c1/seg.png c2/scan.png c2/seg.png"
    assert pair(gt, "c1.png c2.png", gt_suffix="seg") == ("c1=c1.png c2=c2.png", [])


def test_labels_that_are_a_rounding_error_from_whole():
    labels = np.float32([[0, 1, 2, 2]])
    nearly = labels + np.float32([1e-7, -6e-8, 3e-5, -3e-5])
    assert evaluate_masks(nearly, labels).confusion_matrix.diagonal().tolist() == [1, 1, 2]
    with pytest.raises(InputError, match="not a whole number"):
        evaluate_masks(labels * 0.99, labels)


def test_missing_and_extra_files_are_named(pair):
    pairs, warnings = pair("a.png b.png", "a.png z.png", missing="skip")
    assert pairs == "a=a.png"
    assert "'b'" in warnings[0] and "'z'" in warnings[1]
    assert pair("", "", missing="empty")[0] == "a=a.png b="


def test_image_set(pair):
    files = "x/a_gt.png x/b_gt.png x/c_gt.png", "b.png c.png"
    assert pair(*files, image_set=["photos/c.jpg", "b"]) == ("x/b=b.png x/c=c.png", [])
    with pytest.raises(InputError, match="'q'"):
        pair(*files, image_set=["b", "q"])


def test_circular_link(pair, tmp_path):
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt" / "loop").symlink_to(tmp_path / "gt")
    assert pair("a.png", "a.png") == ("a=a.png", [])


@pytest.mark.parametrize(("run", "taken"), [(1, "a_mask.png"), (16, "a.png")])
def test_a_lossless_file_beside_a_mask_is_judged_by_its_pixels(tmp_path, run, taken):
    values = np.random.default_rng(0).integers(256, size=(64, 64 // run), dtype=np.uint8)
    for name in ("gt/a.png", "gt/a_mask.png", "pred/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(values.repeat(run, axis=1)).save(tmp_path / name)
    pairs, _ = pair_files(str(tmp_path / "gt"), str(tmp_path / "pred"), missing="skip")
    assert [os.path.basename(pair.gt) for pair in pairs] == [taken]


@pytest.mark.parametrize(
    ("gt", "pred", "remedy"),
    [
        ("a_ids a_colour", "a", "--gt-suffix _ids"),
        ("a", "a_old a_new", "--pred-suffix _new"),
        ("aL", "a", "--gt-suffix L"),
        ("a b", "a", "--missing skip"),
        ("a b", "a", "--image-set set.txt"),
    ],
)
def test_advice_works_when_followed(cli, tmp_path, monkeypatch, gt, pred, remedy):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set.txt").write_text("a\n")
    for side, names in (("gt", gt), ("pred", pred)):
        os.mkdir(side)
        for name in names.split():
            np.save(f"{side}/{name}.npy", np.eye(4, dtype=np.uint8))
    refused = cli("masks", "gt", "pred")
    assert refused.status == 2 and remedy.split()[0] in refused.err
    assert cli("masks", "gt", "pred", *remedy.split(), "--json", "-").json["summary"]["mIoU"] == 1
