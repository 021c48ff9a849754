import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cveval import InputError, evaluate_masks
from cveval.io.images import open_image
from cveval.io.png import SIGNATURE
from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from cveval.reference import png as reference

CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
LAYOUTS = [(0, 16), *((kind, d) for kind in (0, 3) for d in (1, 2, 4, 8))]
LAYOUTS += [(kind, depth) for kind in (2, 4, 6) for depth in (8, 16)]
PASS_OF_PIXEL = "16462646 77777777 56565656 77777777 36463646 77777777 56565656 77777777"
ADAM7 = np.array([list(map(int, row)) for row in PASS_OF_PIXEL.split()])


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_file(width, height, compressed, kind=0, depth=8, interlaced=0, piece=50):
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced)
    chunks = [chunk(b"IHDR", header), chunk(b"tEXt", b"a\0b")]
    chunks += [chunk(b"PLTE", bytes(range(256)) * 3)] * (kind == 3)
    chunks += [chunk(b"IDAT", compressed[i : i + piece]) for i in range(0, len(compressed), piece)]
    return b"".join([SIGNATURE, *chunks, chunk(b"IEND", b"")])


def encode(samples, kind, depth, methods, interlaced=0):
    height, width, channels = samples.shape
    passes = np.tile(ADAM7 if interlaced else ADAM7 * 0, (height, width))[:height, :width]
    raw = b""
    for number in np.unique(passes):
        rows = (passes == number).any(1).sum()
        bits = samples[passes == number][..., None] >> np.arange(depth)[::-1] & 1
        packed = np.packbits(bits.reshape(rows, -1), axis=1)
        step = max(1, channels * depth // 8)
        raw += reference.filter_rows(packed, (methods * rows)[:rows], step).tobytes()
    return png_file(width, height, zlib.compress(raw), kind, depth, interlaced)


def patches(rng, shape, levels, run):
    coarse = rng.integers(levels, size=(shape[0], shape[1] // run + 3, shape[2]))
    wide = np.repeat(coarse[np.arange(shape[0]) // 3], run, axis=1)
    return np.stack([np.roll(row, rng.integers(3), 0)[: shape[1]] for row in wide])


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
    # Pillow stretches 2 and 4 bits of grey to 8, and cuts 16 bits of colour to 8.
    if kind == 0 and depth in (2, 4):
        ours = ours * (255 // (2**depth - 1))
    elif kind and depth == 16:
        ours = ours[..., [0, 0, 0, 1]] >> 8 if kind == 4 else ours >> 8
    with Image.open(path) as theirs:
        assert np.array_equal(ours, np.asarray(theirs))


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
