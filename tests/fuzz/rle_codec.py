"""The RLE string codec against a decoder in plain Python."""

import contextlib
import re

import numpy as np

from cveval import InputError
from cveval.annotations import rle
from cveval.annotations.masks import measure
from cveval.formats.coco.shapes import masks_of
from tests.fuzz import damage
from tests.reference import instances as twin

PIECES = [b"0", b"00", b"1", b"O", b"P", b"o", b"p", b"/", b"\0", b"\xff", b"oooooooo0", b"PPPPPP4"]
# These make runs and totals that wrap around in 32 bits.
PIECES += [b"ooooo?", b"PPPPP@", b"ooooo?" * 9, b"PPPPP80" + b"0" * 63]


def plain_runs(text):
    """The runs of a string, or None if it is not one."""
    numbers = re.findall(rb"[P-o]{0,7}[0-O]", text)
    if b"".join(numbers) != text:
        return None
    runs = []
    for number in numbers:
        value = sum((code - 48) % 32 * 32**place for place, code in enumerate(number))
        value -= 32 ** len(number) * (2 * value >= 32 ** len(number))
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def edges_of(runs):
    """The positions at which the pixels change value, with background before and after."""
    positions, times = np.unique(np.cumsum(runs)[: len(runs) & -2], return_counts=True)
    return positions[times % 2 == 1].tolist()


def trial(rng):
    height, width = rng.integers(1, rng.choice([4, 50, 50, 2000, 46_000]), 2).tolist()
    pixels = height * width
    # Cuts may coincide, which makes the empty runs that some writers leave in.
    cuts = np.sort(rng.integers(0, pixels + 1, rng.integers(rng.choice([12, 400]))))
    cuts = np.unique(cuts) if rng.random() < 0.7 else cuts
    text = twin.compress(np.diff(cuts, prepend=0, append=pixels).tolist())
    text = damage(rng, text, PIECES)
    runs = plain_runs(text)
    sound = bool(runs) and min(runs) >= 0 and sum(runs) == pixels
    # A string is read in vectors only where enough text follows it.
    after = rng.integers(256, size=rng.choice([0, 71, 72, 72, 99]), dtype=np.uint8).tobytes()
    masks = masks_of([{"size": [height, width], "counts": one} for one in (text, after)], str)
    area, merged = np.full(1, np.nan), None
    with contextlib.suppress(InputError):
        measure(masks, np.arange(1), area, np.zeros((1, 4)), str)
    with contextlib.suppress(InputError):
        merged = rle.merge(masks, 0, 1)
    assert (merged is not None) == (area[0] >= 0) == sound
    if not sound:
        return False
    edges = edges_of(runs)
    assert edges_of(plain_runs(merged)) == edges
    assert area[0] == sum(runs[1::2])
    assert masks.reach[0].tolist() == [area[0], min(edges, default=0), max(edges, default=0)]
    if pixels < 2500:
        bitmap = rle.decode(masks, 0)
        assert bitmap.T.ravel().tolist() == np.repeat(np.arange(len(runs)) % 2, runs).tolist()
        assert merged == rle.encode(bitmap) == twin.compress(twin.run_lengths(bitmap))
    return True
