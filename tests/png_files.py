"""Writes PNG files of every layout, with chosen filters."""

import struct
import zlib

import numpy as np

from cveval.images.png import SIGNATURE
from tests.reference import png as reference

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


def as_pillow_gives(samples, kind, depth):
    """Pillow stretches 2 and 4 bits of grey to 8, and cuts 16 bits of colour to 8."""
    if kind == 0 and depth in (2, 4):
        return samples * (255 // (2**depth - 1))
    if kind and depth == 16:
        return samples[..., [0, 0, 0, 1]] >> 8 if kind == 4 else samples >> 8
    return samples
