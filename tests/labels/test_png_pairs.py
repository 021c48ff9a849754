import zlib

import numpy as np
import pytest

from cveval import InputError, evaluate_masks
from cveval.labels import counting, png_pairs
from cveval.labels.counting import count_files, count_pair
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from tests.png_files import CHANNELS, encode, patches, png_file
from tests.reference.confusion import label_pairs
from tests.reference.png import filter_rows

pytestmark = pytest.mark.skipif(
    png_pairs.c_functions() is None, reason="the deflate package hides its functions"
)
IDS = MaskSettings(instances=True)


def as_dict(counted):
    return {(gt, pred): pixels for gt, pred, pixels in counted[0].tolist()}


def write_pair(folder, name, contents):
    paths = [folder / side / f"{name}.png" for side in ("gt", "pred")]
    for path, content in zip(paths, contents, strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return MaskPair(name, *map(str, paths))


def plain_file(labels):
    rows = np.pad(labels, ((0, 0), (1, 0))).astype(np.uint8)
    return png_file(*labels.shape[::-1], zlib.compress(rows.tobytes()), piece=8192)


@pytest.mark.parametrize(("kind", "depth"), [(0, 8), (3, 8), (0, 16), (2, 8)])
def test_one_call_equals_twin(tmp_path, kind, depth):
    rng, pairs, expected = np.random.default_rng(kind + depth), [], []
    for width in (1, 2, 9, 21, 22, 63, 64, 65, 128, 131):
        shape = (12, width, CHANNELS[kind])
        sides = [patches(rng, shape, rng.choice([2, 2**depth]), run) for run in (5, 23)]
        files = [encode(side, kind, depth, rng.integers(5, size=12).tolist()) for side in sides]
        pairs.append(write_pair(tmp_path, str(width), files))
        expected.append(label_pairs(*(side @ [1, 256, 65536][: shape[2]] for side in sides)))
    assert list(map(as_dict, count_files(pairs, IDS))) == expected


@pytest.mark.parametrize(("height", "width"), [(900, 700), (9, 2**16), (70_000, 3)])
def test_images_that_are_longer_than_the_window(tmp_path, height, width):
    rng = np.random.default_rng(0)
    sides = [patches(rng, (height // 9 + 1, width, 1), 5, run)[..., 0] for run in (60, 200)]
    sides = [np.repeat(side, 9, 0)[:height].astype(np.uint8) for side in sides]
    pair = write_pair(tmp_path, "a", map(plain_file, sides))
    assert as_dict(count_files([pair], IDS)[0]) == as_dict(counting.count_piece(*sides))


@pytest.mark.parametrize("damage", [0, 1])
def test_without_an_outside_adler32_the_checksum_is_still_verified(tmp_path, monkeypatch, damage):
    library = png_pairs.c_functions()._replace(adler32=0)
    monkeypatch.setattr(png_pairs, "c_functions", lambda: library)
    # The largest bytes give the largest sums.
    labels = np.full((40, 9001), 255, np.uint8)
    labels[::7, ::1000] = np.arange(10)
    stream = bytearray(zlib.compress(np.pad(labels, ((0, 0), (1, 0))).tobytes()))
    stream[-3] ^= damage
    pair = write_pair(tmp_path, "\u0100\u732b", [png_file(9001, 40, bytes(stream))] * 2)
    for counted in count_files([pair, pair], IDS):
        assert counted is None if damage else as_dict(counted) == label_pairs(labels, labels)


def filtered_file(labels, method, depth):
    stored = labels.astype(f">u{depth // 8}").view(np.uint8)
    rows = filter_rows(stored, [method] * len(labels), depth // 8)
    return png_file(*labels.shape[::-1], zlib.compress(rows.tobytes()), depth=depth)


def test_too_many_pairs_of_wide_labels_are_left_to_the_general_path(tmp_path):
    files = [filtered_file(side, 1, 16) for side in np.indices((256, 256))]
    full, plain = write_pair(tmp_path, "a", files), write_pair(tmp_path, "b", files[:1] * 2)
    declined, after = count_files([full, plain], IDS)
    assert declined is None
    assert as_dict(after) == {(n, n): 256 for n in range(256)}
    assert len(count_pair(full, IDS).cells) == 256 * 256


@pytest.mark.parametrize("method", [1, 2])
def test_every_pair_of_bytes_until_there_is_no_room_for_cells(tmp_path, method):
    files = [filtered_file(side, method, 8) for side in np.indices((256, 256))]
    full, plain = write_pair(tmp_path, "a", files), write_pair(tmp_path, "b", files[:1] * 2)
    whole, small, declined, after = count_files([full, plain] * 2, IDS)
    assert as_dict(whole) == dict.fromkeys(np.ndindex(256, 256), 1)
    assert declined is None
    assert as_dict(small) == as_dict(after) == {(n, n): 256 for n in range(256)}


def test_more_pairs_of_labels_than_have_a_slot_of_their_own(tmp_path):
    files = [filtered_file(side, 2, 16) for side in np.indices((100, 100)).repeat(8, axis=2)]
    for counted in count_files([write_pair(tmp_path, "a", files)] * 2, IDS):
        assert as_dict(counted) == dict.fromkeys(np.ndindex(100, 100), 8)


def test_the_longest_row_changes_in_every_block(tmp_path):
    gt = np.arange(3 * 2**16).reshape(3, -1) // 4000 % 7 + 1
    pair = write_pair(tmp_path, "a", [filtered_file(side, 2, 8) for side in (gt, gt[::-1])])
    assert as_dict(count_files([pair], IDS)[0]) == label_pairs(gt, gt[::-1])


@pytest.mark.parametrize("threads", [1, 3])
def test_batches_with_other_files_among_them(tmp_path, monkeypatch, threads):
    rng = np.random.default_rng(0)
    sides = [[patches(rng, (6, 20, 1), 4, 3) for _ in range(2)] for _ in range(40)]
    for number, both in enumerate(sides):
        depth = 4 if number % 7 == 3 else 8
        write_pair(tmp_path, f"é{number:02}", [encode(side, 0, depth, [2, 4]) for side in both])
    folders, opened, seen = (tmp_path / "gt", tmp_path / "pred"), [], []
    open_pair = counting.open_pair
    monkeypatch.setattr(counting, "open_pair", lambda *a: opened.append(0) or open_pair(*a))
    result = evaluate_masks(*folders, threads=threads, progress=lambda n, _: seen.append(n))
    assert (len(opened), seen) == (6, list(range(1, 41)))
    expected = evaluate_masks(*map(list, zip(*sides, strict=True)))
    assert np.array_equal(result.image_counts, expected.image_counts)
    monkeypatch.setattr(png_pairs, "c_functions", lambda: None)
    assert evaluate_masks(*folders).to_dict() == result.to_dict()


def test_the_first_damaged_file_of_a_batch_is_named(tmp_path):
    whole = plain_file(np.eye(9))
    for number in range(40):
        write_pair(
            tmp_path, f"{number:02}", [whole, whole[:-20] if number in (5, 6, 30) else whole]
        )
    with pytest.raises(InputError, match=r"05\.png: this PNG file is damaged"):
        evaluate_masks(tmp_path / "gt", tmp_path / "pred", threads=2)
