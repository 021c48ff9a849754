"""The scanner of MOTChallenge's rows against the general route, and scoring against damage."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from cveval import InputError, InputWarning, evaluate_tracking
from cveval.kernels.decimals import PADDING
from cveval.tracking.mot.reader import parse_text, scan_text
from tests.fuzz import damage

SAMPLE = Path(__file__).parents[2] / "datasets" / "tracks"
FILES = [SAMPLE / "gt/station/gt/gt.txt", SAMPLE / "pred/station.txt"]
PIECES = [
    *(bytes([byte]) for byte in b" \t\n\r,;#\"'.-+e019\0\x0b\x1a\x1f\x7f\xa0"),
    *b"\r\n \n\n 1e308 1e999 1e-400 nan inf -0 00 .5 -- 99999999999999999999 car ,, e18".split(
        b" "
    ),
    *("\ufeff".encode(), "٣".encode(), b",1", b"9007199254740993"),
]
HEADERS = [b"", b"", b"\xef\xbb\xbf", b"frame,id,x,y,w,h,conf,class,visibility\n", b"Run 2,,,,,,\n"]


def padded(content):
    return np.frombuffer(content + b"\n" + bytes(PADDING), np.uint8)


def trial(rng):
    side = rng.integers(2)
    lines = FILES[side].read_bytes().splitlines(keepends=True)[: rng.integers(1, 9)]
    content = HEADERS[rng.integers(len(HEADERS))] + b"".join(lines)
    content = damage(rng, content.replace(b",", (b",", b",", b" ", b", ")[rng.integers(4)]), PIECES)
    return routes_agree(content) if rng.random() < 0.8 else only_input_errors(content, side)


def routes_agree(content):
    try:
        fast = scan_text(padded(content), "file", True, 1)
    except InputError:
        return False
    if fast is None or not len(fast.boxes):
        return False
    try:
        general = parse_text(content, "file", True)
    except InputError:
        # In a file of a line or two, the general route takes a stray tab for the delimiter.
        assert b"\t" in content, content
        return False
    for field in ("frames", "ids", "boxes", "flags", "labels", "width"):
        assert np.array_equal(getattr(fast, field), getattr(general, field)), (field, content)
    last = len(fast.boxes) - 1
    assert b"\r\r" in content or fast.origin.place(last) == general.origin.place(last), content
    return True


def only_input_errors(content, side):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", InputWarning)
        paths = list(FILES)
        paths[side] = Path(folder) / "station.txt"
        paths[side].write_bytes(content)
        try:
            evaluate_tracking(*paths, threads=1).table("switches")
        except InputError:
            return False
        except Exception as error:
            raise AssertionError(content) from error
    return True
