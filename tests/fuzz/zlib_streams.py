"""The inflater against zlib: the same bytes, and the same streams refused."""

import zlib

import numpy as np

from cveval.images.zlib_stream import Inflater
from tests.fuzz import damage

PIECES = [bytes([n]) for n in (0, 1, 2, 4, 6, 16, 127, 128, 255)]


def content(rng):
    """Runs, repeats at every distance, and bytes so unevenly common that some codes are long."""
    data = bytearray()
    for _ in range(rng.choice([0, 3, 30, 150])):
        size = int(rng.integers(1, rng.choice([5, 300, 3000])))
        if data and rng.random() < 0.6:
            distance = int(rng.integers(1, 1 + min(len(data), rng.choice([1, 9, 70, 40000]))))
            data += (
                (data[-distance:][:size] * size)[:size]
                if distance < size
                else data[-distance:][:size]
            )
        else:
            data += rng.geometric(rng.choice([0.01, 0.3, 0.6]), size).astype(np.uint8).tobytes()
    return bytes(data)


def compressed(rng, data):
    """At any level and by any strategy, in blocks of any length."""
    level, window, memory, strategy = rng.integers([0, 9, 1, 0], [10, 16, 10, 5])
    writer = zlib.compressobj(level, zlib.DEFLATED, window, memory, strategy)
    cut, flush = rng.integers(len(data) + 1), rng.choice([zlib.Z_NO_FLUSH, zlib.Z_SYNC_FLUSH])
    return (
        writer.compress(data[:cut])
        + writer.flush(flush)
        + writer.compress(data[cut:])
        + writer.flush()
    )


def inflated(stream, size, piece, part):
    inflater = Inflater(stream[at : at + piece] for at in range(0, len(stream), piece))
    parts = []
    for at in range(0, size, part):
        if (taken := inflater.take(min(part, size - at))) is None:
            return None
        parts.append(taken.tobytes())
        taken[:] = 0
    return b"".join(parts) if inflater.ends_here() else None


def trial(rng):
    data = content(rng)
    stream = compressed(rng, data)
    if rng.random() < 0.6:
        head = rng.choice([8, 100, len(stream)])
        stream = damage(rng, stream[:head], PIECES) + stream[head:]
    if rng.random() < 0.5:
        # A right checksum, so that the codes alone decide.
        try:
            reader = zlib.decompressobj(-15)
            plain = reader.decompress(stream[2:])
            stream = stream[: len(stream) - len(reader.unused_data)]
            stream += zlib.adler32(plain).to_bytes(4, "big")
        except zlib.error:
            pass
    try:
        theirs = zlib.decompress(stream)
    except zlib.error:
        theirs = None
    size = len(data if theirs is None else theirs)
    part = 1 + size // rng.choice([1, 3, 40])
    assert inflated(stream, size, rng.choice([50, 8192]), part) == theirs
    return theirs is not None
