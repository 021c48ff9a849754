"""The PNG reader, and the kernels that count filtered rows, against Pillow.

Ours may refuse a damaged file that Pillow reads, since Pillow checks less. It must never give
other samples, refuse a sound file, or fail in any way but an `InputError`.
"""

import io
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from cveval import InputError
from cveval.images.open import open_image
from cveval.images.png import SIGNATURE
from cveval.labels.counting import count_files, count_pair
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from tests.fuzz import damage, zlib_streams
from tests.png_files import CHANNELS, LAYOUTS, as_pillow_gives, chunk

PIECES = [bytes([n]) for n in (0, 1, 2, 3, 4, 5, 8, 16, 128, 255)] + [b"IDAT", b"IEND", b"\0" * 4]
# The layouts that are counted without being put together.
PLAIN = [(0, 8), (3, 8), (0, 16), (2, 8)]
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
PASSES += [(1, 0, 2, 1)]


def filtered_rows(rng, width, height, bits, interlaced):
    """Any bytes are valid rows. Mostly zeros make the runs that label images have."""
    density, raw = rng.choice([0, 0.01, 0.1, 1] if width * height < 9999 else [1e-5, 1e-3]), b""
    for top, left, down, across in PASSES if interlaced else [(0, 0, 1, 1)]:
        rows, columns = len(range(top, height, down)), len(range(left, width, across))
        if rows and columns:
            shape = rows, 1 + (columns * bits + 7) // 8
            data = rng.integers(256, size=shape) * (rng.random(shape) < density)
            data[:, 0] = rng.choice(rng.integers(5, size=3), rows)
            raw += data.astype(np.uint8).tobytes()
    return raw


def write(rng, width, height, kind, depth, interlaced, is_damaged):
    """Damage goes in at one layer, below which the checksums are right.

    Returns the file, whether it is damaged, and the same file with its stream whole.
    """
    layer = rng.choice(["header", "rows", "rows", "stream", "file"]) if is_damaged else None
    edits = []

    def at(name, data):
        edited = damage(rng, data, PIECES) if name == layer else data
        edits.append(edited != data)
        return edited

    header = at("header", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced))
    raw = at("rows", filtered_rows(rng, width, height, CHANNELS[kind] * depth, interlaced))
    whole = zlib_streams.compressed(rng, raw)
    stream, piece = at("stream", whole), rng.choice([7, 8192])
    chunks = [chunk(b"IHDR", header), *[chunk(b"PLTE", rng.bytes(768))] * (kind == 3)]
    mended = b"".join([SIGNATURE, *chunks, chunk(b"IDAT", whole), chunk(b"IEND", b"")])
    chunks += [chunk(b"IDAT", stream[i : i + piece]) for i in range(0, len(stream), piece)]
    return at("file", b"".join([SIGNATURE, *chunks, chunk(b"IEND", b"")])), any(edits), mended


def by_pillow(data):
    with warnings.catch_warnings(), Image.open(io.BytesIO(data)) as image:
        warnings.simplefilter("ignore")
        return np.asarray(image)


def outcome(read):
    try:
        return read()
    except InputError:
        return None


def as_ids(samples):
    return samples @ [1, 256, 65536] if samples.ndim == 3 else samples


def trial(rng):
    layouts = PLAIN if rng.random() < 0.6 else LAYOUTS
    width, height = int(rng.integers(1, rng.choice([5, 70, 200]))), int(rng.integers(1, 12))
    if rng.random() < 0.01:  # More than the window of the kernel that counts files.
        width, height = map(int, rng.permutation([rng.integers(100, 3000), 150]))
    layout = width, height, *layouts[rng.integers(len(layouts))], int(rng.random() < 0.15)
    data, is_damaged, mended = write(rng, *layout, is_damaged=True)
    partner, *_ = write(rng, *layout, is_damaged=False)
    with tempfile.TemporaryDirectory() as folder:
        # Under another name, a pair takes the route of files that are too long for one read.
        path, other = (str(Path(folder, name)) for name in ("a.png", rng.choice(["b.png", "b"])))
        Path(path).write_bytes(data)
        Path(other).write_bytes(partner)
        rows, settings = int(rng.integers(1, 5)) + height // 20, MaskSettings(instances=True)
        whole = outcome(lambda: open_image(path).read())
        strips = outcome(lambda: np.concatenate(list(open_image(path).strips(rows))))
        cells = outcome(lambda: count_pair(MaskPair("a", path, other), settings).cells)
        # What one pair leaves behind must not change the next.
        batch = count_files(
            [MaskPair("a", *p) for p in ((path, other), (other, other)) * 2], settings
        )
    first, _, again, _ = (one and (sorted(one.cells.tolist()), one.digest) for one in batch)
    assert first == again
    assert strips is not None or first is None
    assert whole is not None or strips is not None or cells is None
    if whole is None and strips is None:
        assert is_damaged
        return False
    # The two inflaters differ on some streams that are odd but whole, so either may refuse those.
    assert is_damaged or (whole is not None and strips is not None)
    try:
        theirs = by_pillow(data)
    except OSError:
        # libdeflate reads the two unused length codes as the longest length. If the checksum then
        # holds, the samples are those from before the damage.
        theirs = by_pillow(mended)
    depth, kind = data[24:26]
    for ours in (whole, strips):
        assert ours is None or np.array_equal(as_pillow_gives(ours, kind, depth), theirs)
    if (
        (whole is not None or cells is not None)
        and data[:33] == partner[:33]
        and (kind, depth) in PLAIN
    ):
        keys = as_ids(theirs).astype(np.int64) << 24 | as_ids(by_pillow(partner))
        expected = np.column_stack(np.unique(keys, return_counts=True)).tolist()
        assert sorted([gt << 24 | pred, pixels] for gt, pred, pixels in cells.tolist()) == expected
    return True
