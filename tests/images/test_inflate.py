import zlib

import numpy as np
import pytest

from cveval.images import zlib_stream
from tests.fuzz import zlib_streams


@pytest.mark.parametrize("source_bytes", [1, 1 << 18])
def test_equals_zlib(monkeypatch, source_bytes):
    monkeypatch.setattr(zlib_stream, "_SOURCE_BYTES", source_bytes)
    accepted = sum(zlib_streams.trial(np.random.default_rng(seed)) for seed in range(200))
    assert 60 < accepted < 170


@pytest.mark.parametrize("distance", [*range(1, 10), 31, 32, 33, 257, 258, 259, 32000])
def test_matches_that_overlap_what_they_write(distance):
    data = np.random.default_rng(distance).bytes(distance) * (2 + 2000 // distance)
    assert zlib_streams.inflated(zlib.compress(data, 9), len(data), 50, 777) == data


def test_every_cut_and_every_other_length_is_refused():
    data = bytes(range(40)) * 9 + bytes(4)
    for level in (0, 6):
        stream = zlib.compress(data, level)
        for cut in range(len(stream)):
            assert zlib_streams.inflated(stream[:cut], len(data), 50, 99) is None
        for size in (len(data) - 1, len(data) + 1):
            assert zlib_streams.inflated(stream, size, 50, 99) is None
