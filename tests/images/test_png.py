import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.images.open import open_image
from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from tests.fuzz import png_path
from tests.png_files import CHANNELS, LAYOUTS, as_pillow_gives, encode, patches, png_file
from tests.reference import png as reference


@pytest.mark.parametrize(("kind", "depth"), LAYOUTS)
@settings(max_examples=30)
@given(
    width=st.sampled_from([1, 2, 3, 7, 31, 33, 63, 64, 65, 127, 129, 201]),
    height=st.integers(1, 9),
    methods=st.lists(st.integers(0, 4), min_size=1, max_size=5),
    run=st.sampled_from([1, 5, 70]),
    interlaced=st.sampled_from([0, 0, 1]),
    rows=st.integers(1, 4),
)
def test_equals_pillow(tmp_path, kind, depth, width, height, methods, run, interlaced, rows):
    rng = np.random.default_rng(width * height)
    samples = patches(rng, (height, width, CHANNELS[kind]), 2**depth, run)
    path = tmp_path / "a.png"
    path.write_bytes(encode(samples, kind, depth, methods, interlaced))
    ours = open_image(str(path)).read()
    assert np.array_equal(ours.reshape(samples.shape), samples)
    assert np.array_equal(np.concatenate(list(open_image(str(path)).strips(rows))), ours)
    with Image.open(path) as theirs:
        assert np.array_equal(as_pillow_gives(ours, kind, depth), np.asarray(theirs))


@pytest.mark.parametrize("step", [1, 2, 3, 4, 6, 8])
def test_kernel_equals_twin(step):
    rng = np.random.default_rng(step)
    filtered = (rng.integers(256, size=(40, 145)) * (rng.random((40, 145)) < 0.2)).astype(np.uint8)
    filtered[:, 0] = rng.integers(5, size=40)
    data = filtered.ravel().copy()
    assert unfilter_rows(data, step, np.zeros((2, 144 + ROW_MARGINS), np.uint8)) == -1
    assert np.array_equal(data[: 40 * 144], reference.unfilter_rows(filtered, step).ravel())


@pytest.mark.parametrize("width", [1, 5, 63, 64, 65, 128, 131, 1025, 1100])
def test_scoring_files_equals_scoring_their_pixels(tmp_path, width):
    rng = np.random.default_rng(width)
    sides = [patches(rng, (40, width, 1), 4, run) for run in (9, 1 + width % 2 * 20)]
    for name, samples in zip("ab", sides, strict=True):
        methods = rng.integers(5, size=40).tolist()
        (tmp_path / f"{name}.png").write_bytes(encode(samples, 0, 8, methods))
    from_files = evaluate_masks(tmp_path / "a.png", tmp_path / "b.png", num_classes=4)
    assert np.array_equal(from_files.confusion, evaluate_masks(*sides, num_classes=4).confusion)


def assert_refused(path, content, words=""):
    path.write_bytes(content)
    for read in (
        lambda: open_image(str(path)).read(),
        lambda: list(open_image(str(path)).strips(2)),
        lambda: evaluate_masks(path, path),
    ):
        with pytest.raises(InputError, match=f"{path.name}.*{words}"):
            read()


def test_every_cut_and_every_changed_byte_is_refused(tmp_path):
    whole = encode(patches(np.random.default_rng(0), (6, 20, 1), 9, 2), 0, 8, [4, 1, 2])
    for place in range(len(whole)):
        assert_refused(tmp_path / "cut.png", whole[:place])
        changed = bytearray(whole)
        changed[place] ^= 1 << place % 8
        assert_refused(tmp_path / "changed.png", changed)


@pytest.mark.parametrize(
    "compressed",
    [
        zlib.compress(bytes(19)),
        zlib.compress(bytes(21)),
        zlib.compress(bytes(10**7)),
        zlib.compress(bytes(20))[:-1] + b"\7",
        zlib.compress(bytes(20))[:-4],
        zlib.compress(b"\5" + bytes(19)),
        b"",
    ],
    ids=["short", "long", "bomb", "wrong-adler", "no-adler", "unknown-filter", "no-data"],
)
def test_bad_pixel_data_under_good_chunk_checksums(tmp_path, compressed):
    assert_refused(tmp_path / "a.png", png_file(4, 4, compressed), "damaged")


@pytest.mark.parametrize(
    ("width", "height", "variable"),
    [(10**5, 10**5, "CVEVAL_MAX_PIXELS"), (2**31 - 1, 1, "CVEVAL_MAX_IMAGE_BYTES")],
)
def test_limits(tmp_path, width, height, variable):
    assert_refused(tmp_path / "a.png", png_file(width, height, zlib.compress(b"\0")), variable)


def test_long_chunk_and_bytes_after_the_end(tmp_path):
    rows = np.random.default_rng(0).integers(256, size=(1100, 1101), dtype=np.uint8)
    rows[:, 0] = 0
    path = tmp_path / "a.png"
    path.write_bytes(png_file(1100, 1100, zlib.compress(rows.tobytes(), 0), piece=2**22) + b"\n")
    assert np.array_equal(open_image(str(path)).read(), rows[:, 1:])
    assert np.array_equal(np.concatenate(list(open_image(str(path)).strips(999))), rows[:, 1:])


def test_fuzz():
    accepted = sum(png_path.trial(np.random.default_rng(seed)) for seed in range(700))
    assert 150 < accepted < 550
