"""Folders, archives, arrays and evaluators all give one result, or a clear error."""

import shutil
import threading
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import cveval
from cveval import InputError, InputWarning, evaluate_video_masks
from cveval.video_masks import frames
from tests.video_masks.sets import sequence, write

SEQUENCES = {name: sequence(seed) for seed, name in enumerate(["bear", "camel", "dog"])}
GT, PRED = SEQUENCES["bear"]


def of_arrays(*names):
    sides = ({name: SEQUENCES[name][side] for name in names} for side in (0, 1))
    return evaluate_video_masks(*sides)


def assert_same(result, expected):
    assert result.to_dict() == expected.to_dict() and result.gt_digest == expected.gt_digest


@pytest.fixture
def davis(tmp_path):
    """The root of DAVIS, and predictions for its val."""
    root, pred = tmp_path / "DAVIS", tmp_path / "results"
    for name, sides in SEQUENCES.items():
        write(root / "Annotations/480p" / name, sides[0])
        write(root / "Annotations/Full-Resolution" / name, sides[0].repeat(2, axis=1))
        write(root / "JPEGImages/480p" / name, sides[0], "{:05}.jpg", mode="L")
        if name != "camel":
            write(pred / name, sides[1])
    (root / "ImageSets/2017").mkdir(parents=True)
    (root / "ImageSets/2017/val.txt").write_text("bear\ndog\n")
    (root / "ImageSets/2017/train.txt").write_text("camel\n")
    (pred / "global_results-val.csv").write_text("J&F-Mean\n1.0\n")
    (pred / "bear/._00001.png").write_text("of macOS")
    return root, pred


def test_the_folders_of_davis(davis):
    (root, pred), expected = davis, of_arrays("bear", "dog")
    archives = [shutil.make_archive(one, "zip", one.parent, one.name) for one in davis]
    for sides in davis, (root / "Annotations", pred), (root / "Annotations/480p", pred), archives:
        for image_set in None, "val", root / "ImageSets/2017/val.txt", ["dog", "bear"]:
            assert_same(evaluate_video_masks(*sides, image_set=image_set), expected)


def test_the_lists_of_davis_2016(davis):
    root, pred = davis
    (root / "ImageSets/2017").rename(root / "ImageSets/480p")
    line = "/JPEGImages/480p/{0}/{1:05}.jpg /Annotations/480p/{0}/{1:05}.png \n"
    lines = [line.format(name, at) for name in ("bear", "dog") for at in range(6)]
    (root / "ImageSets/480p/val.txt").write_text("".join(lines))
    assert_same(evaluate_video_masks(root, pred), of_arrays("bear", "dog"))


def test_one_sequence(davis):
    root, pred = davis
    own = root / "Annotations/480p/bear"
    for sides in (own, pred / "bear"), (own, pred), (root, pred / "bear"), (own, PRED):
        assert_same(evaluate_video_masks(*sides), of_arrays("bear"))
    assert_same(evaluate_video_masks(root, pred, image_set="bear"), of_arrays("bear"))


def test_a_missing_sequence_is_refused_and_an_extra_one_warns(davis):
    root, pred = davis
    with pytest.raises(InputError, match=r"no prediction for 1 of 1 sequences: 'camel'"):
        evaluate_video_masks(root, pred, image_set="train")
    with pytest.raises(InputError, match="has no sequence 'test'"):
        evaluate_video_masks(root, pred, image_set="test")
    with pytest.raises(InputError, match="has no sequence ''"):
        evaluate_video_masks(root, pred, image_set="")
    write(pred / "eel", PRED)
    with pytest.warns(InputWarning, match="no ground truth, which are left out: 'eel'"):
        evaluate_video_masks(root, pred)
    shutil.rmtree(pred / "dog")
    with pytest.raises(InputError, match=r"2 of 3 sequences: 'camel', 'dog'.*--image-set"):
        evaluate_video_masks(root, pred)


def test_compare_recognises_davis_and_masks_points_here(davis, cli):
    root, pred = davis
    outcome = cli("compare", root, pred, pred, "--resamples", 40, "--json", "-")
    assert outcome.json["headline"] == "J&F"
    assert "cveval vos" in cli("masks", root, pred).err
    masks = root / "Annotations/480p"
    assert "cveval vos" in cli("masks", masks, masks).err
    assert "cveval vos" not in cli("masks", masks, masks, "--threshold", 0).err


def test_compare_asks_which_task_plain_folders_of_frames_are_of(davis, cli, tmp_path):
    gt = shutil.copytree(davis[0] / "Annotations/480p", tmp_path / "plain")
    line = "compare", gt, gt, gt, "--resamples", 40, "--json", "-"
    assert "--task masks or --task vos" in cli(*line).err
    assert cli(*line, "--task", "vos").json["headline"] == "J&F"
    for flag in ("--task", "masks"), ("--num-classes", 9):
        assert cli(*line, *flag).json["headline"] == "mIoU"


def test_frames_are_paired_by_their_numbers(tmp_path):
    gt, pred = sequence(7, frames=23)
    expected = evaluate_video_masks(gt[::2], pred[::2]).summary
    write(tmp_path / "gt", gt, "{}.png")
    for at in range(1, 23, 2):
        (tmp_path / f"gt/{at}.png").unlink()
    write(tmp_path / "pred", pred[1:-1], first=1)
    assert evaluate_video_masks(tmp_path / "gt", tmp_path / "pred").summary == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda gt, pred: (pred / "00002.png").unlink(), "no prediction for 1 frame: '00002.png'"),
        (lambda gt, pred: (pred / "00000.png").rename(pred / "00006.png"), "may be other frames"),
        (lambda gt, pred: write(pred, PRED[:1], "2.png"), "are the same frame"),
        (lambda gt, pred: write(gt, GT[:1], "preview.png"), "'preview.png' would be among"),
        (lambda gt, pred: write(gt / "old", GT), "also folders of frames"),
        (lambda gt, pred: write(pred, PRED[:, 1:]), "00001.png is 70 x 47 pixels"),
        (lambda gt, pred: Image.new("RGB", (70, 48), "red").save(pred / "00003.png"), "colour"),
        (lambda gt, pred: Image.new("L", (70, 48)).save(pred / "00003.png", "JPEG"), "lossy"),
        (lambda gt, pred: (pred / "00003.png").write_bytes(b""), "00003.png: this file is empty"),
        (lambda gt, pred: [one.unlink() for one in sorted(gt.iterdir())[1:]], "has 1 frame"),
        (lambda gt, pred: [one.unlink() for one in pred.iterdir()], "no masks here"),
    ],
)
def test_a_wrong_folder_is_refused(tmp_path, change, message):
    sides = write(tmp_path / "gt", GT), write(tmp_path / "pred", PRED)
    change(*sides)
    with pytest.raises(InputError, match=message):
        evaluate_video_masks(*sides)


def test_the_fast_reader_accepts_only_what_the_general_one_reads(tmp_path):
    """One bit of the pixel data is flipped, and its chunk's checksum is mended half of the time."""
    path, rng = write(tmp_path, GT[:3], mode="L") / "00001.png", np.random.default_rng(0)
    sound, refused = path.read_bytes(), 0
    start, end = sound.index(b"IDAT"), len(sound) - 16
    for turn in range(120):
        data = bytearray(sound)
        data[rng.integers(start + 4, end)] ^= 1 << rng.integers(8)
        if turn % 2:
            data[end : end + 4] = zlib.crc32(data[start:end]).to_bytes(4, "big")
        path.write_bytes(data)
        try:
            expected = frames.read_ids(str(path))
        except InputError:
            refused += 1
            with pytest.raises(InputError, match=r"00001\.png: this PNG file is damaged"):
                evaluate_video_masks(tmp_path, tmp_path)
        else:
            assert (expected == GT[1]).all()
    assert refused > 100


def test_frames_may_differ_in_size(tmp_path):
    sides = [[*side[:3], *side[3:].repeat(4, axis=1)] for side in (GT, PRED)]
    folders = write(tmp_path / "gt", sides[0]), write(tmp_path / "pred", sides[1])
    later = evaluate_video_masks(*(side[:1] + side[3:] for side in sides)).table("frames")["F"]
    table = evaluate_video_masks(*folders).table("frames")
    assert table["F"][table["frame"] > 2].tolist() == later.tolist()


def test_a_list_of_2016_does_not_go_with_the_masks_of_2017(davis):
    shutil.copytree(davis[0] / "ImageSets/2017", davis[0] / "ImageSets/2016")
    with pytest.raises(InputError, match="masks of DAVIS 2016"):
        evaluate_video_masks(*davis, image_set=davis[0] / "ImageSets/2016/val.txt")


def test_per_class_lists_every_object(tmp_path, cli):
    for number in range(6):
        write(tmp_path / f"clip{number}", GT)
    assert "clip5_2" not in cli("vos", tmp_path, tmp_path).out
    assert "clip5_2" in cli("vos", tmp_path, tmp_path, "--per-class").out


@pytest.mark.parametrize(
    "save",
    [
        lambda ids, path: Image.fromarray(ids).save(path + ".png"),
        lambda ids, path: Image.fromarray(ids).convert("RGB").save(path + ".png"),
        lambda ids, path: Image.fromarray(ids).convert("LA").save(path + ".png"),
        lambda ids, path: Image.fromarray(ids.astype(np.uint16)).save(path + ".png"),
        lambda ids, path: Image.fromarray(ids).save(path + ".tif"),
        lambda ids, path: cv2.imwrite(path + ".png", ids),
        lambda ids, path: np.save(path, ids.astype(np.int64)),
    ],
)
def test_each_writer_gives_the_same(tmp_path, save):
    folders = write(tmp_path / "gt", []), write(tmp_path / "pred", [])
    for folder, side in zip(folders, (GT, PRED), strict=True):
        for at, frame in enumerate(side):
            save(frame, str(folder / str(at)))
    result, expected = evaluate_video_masks(*folders), evaluate_video_masks(GT, PRED)
    assert result.summary == expected.summary and result.gt_digest == expected.gt_digest


def test_each_form_of_an_array_gives_the_same():
    torch, expected = pytest.importorskip("torch"), evaluate_video_masks(GT, PRED)
    tensor = torch.from_numpy(PRED).long()
    for pred in (
        *(tensor, tensor[None], tensor[:, None], tensor[..., None], tensor.bfloat16()),
        *([tensor], [tensor[:, None]], list(tensor), list(tensor[:, None]), [list(tensor)]),
        *(np.asfortranarray(PRED), PRED.tolist(), map(Image.fromarray, PRED)),
    ):
        assert_same(evaluate_video_masks(GT, pred), expected)


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (PRED[0], r"a sequence is \(frames, height, width\)"),
        (np.stack([PRED == 1, PRED == 2], axis=1), "a batch as a list"),
        (PRED[1:], "has 6 frames, but pred has 5"),
        ([PRED, PRED], "1 sequences of ground truth and 2"),
        ([], "pred has 0"),
        ({}, "pred is empty"),
        (None, "must be an array"),
    ],
)
def test_a_wrong_array_is_refused(pred, message):
    with pytest.raises(InputError, match=message):
        evaluate_video_masks(GT, pred)


def test_an_evaluator_takes_any_batches():
    first, second = cveval.Evaluator("vos"), cveval.Evaluator("vos")
    gt, pred = zip(SEQUENCES["dog"], SEQUENCES["bear"], strict=True)
    first.update(pred=list(pred), gt=list(gt), image_ids=["dog", "bear"])
    for name in "camel", "bear":
        second.update(pred={name: SEQUENCES[name][1]}, gt={name: SEQUENCES[name][0]})
    first.merge(second)
    assert_same(first.compute(), of_arrays(*SEQUENCES))
    first.reset()
    assert np.isnan(first.compute().summary["J&F"])
    for gt, pred in SEQUENCES.values():
        first.update(pred=pred, gt=gt)
    assert first.compute().summary == of_arrays(*SEQUENCES).summary


def test_a_slice_has_the_values_of_its_sequences_alone():
    slices = cveval.slices(of_arrays(*SEQUENCES), {"bear": "a", "camel": "b", "dog": "a"})
    assert slices["a"].summary == of_arrays("bear", "dog").summary


def test_threads_share_one_long_sequence(monkeypatch):
    gt, pred = sequence(8, frames=34)
    expected, count, met = (
        evaluate_video_masks(gt, pred, threads=1),
        frames._count,
        threading.Barrier(3),
    )

    def count_together(pairs, *others):
        if len(pairs) == len(gt):
            met.wait(60)
        return count(pairs, *others)

    monkeypatch.setattr(frames, "_count", count_together)
    assert_same(evaluate_video_masks(gt, pred, threads=3), expected)


def test_a_palette_in_another_order_is_refused(tmp_path):
    gt = np.zeros((4, 20, 30), np.uint8)
    gt[:, :5, :5], gt[:, 10:, 10:20] = 1, 2
    colours, swap = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0]]), np.uint8([0, 2, 1])

    def saved(name, frames, palette):
        (tmp_path / name).mkdir()
        for at, frame in enumerate(frames):
            image = Image.fromarray(frame)
            image.putpalette(palette.tobytes())
            image.save(tmp_path / name / f"{at}.png")
        return tmp_path / name

    folder = saved("gt", gt, colours)
    with pytest.raises(InputError, match="at other indices of its palette"):
        evaluate_video_masks(folder, saved("renumbered", swap[gt], colours[swap]))
    with pytest.raises(InputError, match="at other indices of its palette"):
        greys = saved("greys", swap[gt], swap.repeat(3))
        evaluate_video_masks(write(tmp_path / "grey", gt, mode="L"), greys)
    assert evaluate_video_masks(folder, saved("recoloured", gt, colours[swap])).summary["J"] == 1
    assert evaluate_video_masks(folder, saved("confused", swap[gt], colours)).summary["J"] == 0


def test_a_background_that_quantising_made_an_object_is_refused(tmp_path):
    ids = np.zeros((4, 20, 30), np.uint8)
    ids[2:, :5, :5] = ids[0, :5, :5] = 1
    for name, video in ("swapped", 1 - ids), ("white", ids):
        (tmp_path / name).mkdir()
        for at, frame in enumerate(video):
            image = Image.fromarray(frame)
            image.putpalette([255, 255, 255, 0, 0, 0])
            image.save(tmp_path / name / f"{at}.png")
    swapped = tmp_path / "swapped"
    for sides in (ids * 255, swapped), (swapped, ids), (swapped, swapped):
        with pytest.raises(InputError, match="black background has the index 1"):
            evaluate_video_masks(*sides)
    assert evaluate_video_masks(ids, tmp_path / "white").summary["J"] == 1


@pytest.mark.parametrize("labelled", [1, 3])
def test_predictions_that_may_be_numbered_from_another_start_are_refused(tmp_path, labelled):
    gt, pred = sequence(7, frames=10)
    expected = evaluate_video_masks(gt[::labelled], pred[::labelled]).summary
    for at in range(0, len(gt), labelled):
        folder = write(tmp_path / "gt", gt[at : at + 1], first=at)
    sound = write(tmp_path / "sound", pred[1:], first=1)
    assert evaluate_video_masks(folder, sound).summary == expected
    with pytest.raises(InputError, match=r"00000.png to 00008.png.*add a mask for 00009.png"):
        evaluate_video_masks(folder, write(tmp_path / "early", pred[1:]))
    with pytest.raises(InputError, match=r"00001.png to 00010.png.*add a mask for 00000.png"):
        evaluate_video_masks(folder, write(tmp_path / "late", pred, first=1))
