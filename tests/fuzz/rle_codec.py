"""The RLE string codec against a decoder in plain Python."""

import re

import numpy as np

from cveval import InputError
from cveval.annotations import rle
from cveval.formats.coco.shapes import masks_of
from tests.fuzz import damage
from tests.reference import instances as twin

PIECES = [b"0", b"00", b"1", b"O", b"P", b"o", b"p", b"/", b"\0", b"\xff", b"oooooooo0", b"PPPPPP4"]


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


def trial(rng):
    height, width = rng.integers(1, rng.choice([4, 50]), 2).tolist()
    # Cuts may coincide, which makes the empty runs that some writers leave in.
    cuts = np.sort(rng.integers(0, height * width + 1, rng.integers(rng.choice([12, 400]))))
    text = twin.compress(np.diff(cuts, prepend=0, append=height * width).tolist())
    text = damage(rng, text, PIECES)
    runs = plain_runs(text)
    sound = bool(runs) and min(runs) >= 0 and sum(runs) == height * width
    # A string is read by another route where more text follows it.
    masks = masks_of([{"size": [height, width], "counts": text}] * rng.integers(1, 3), str)
    try:
        bitmap = rle.decode(masks, 0)
    except InputError:
        assert not sound
        return False
    assert sound
    np.testing.assert_array_equal(bitmap.T.ravel(), np.repeat(np.arange(len(runs)) % 2, runs))
    assert rle.merge(masks, 0, 1) == rle.encode(bitmap) == twin.compress(twin.run_lengths(bitmap))
    return True
