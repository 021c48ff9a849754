"""Fuzzers for the parsers that cveval has of its own.

Each module has `trial(rng)`, which damages one input, asserts that the fast route agrees with the
general one, and returns whether the input was accepted. The tests run a few thousand trials;
`NUMBA_BOUNDSCHECK=1 python -m tests.fuzz NAME SECONDS` runs more.
"""

import contextlib
import errno
import os
import sys
from pathlib import Path
from unittest import mock

TEXT_PIECES = [
    *(bytes([byte]) for byte in b" \t\n\r,;#\"'.-+e019\0\x0b\x1a\x1f\x7f\xa0"),
    *b"\r\n 1e308 1e999 1e-400 nan inf -0 00 .5 difficult 99999999999999999999 sep=;".split(b" "),
    *("\ufeff".encode(), "²".encode(), "٣".encode(), b" 0.5 0.5", b" 2"),
]
XML_PIECES = [
    *b"< > / & = <a> </a> <a/> <object> </object> <object/> <name>x</name> <name/> ]]>".split(),
    *b"<bndbox/> <xmin>1</xmin> <score>1</score> <size/> <difficult>x</difficult> &amp;".split(),
    *(b"<!--c-->", b"<?xml?>", b'<?xml encoding="gbk"?>', b"<![CDATA[1]]>", b' rotation="9"'),
    *TEXT_PIECES,
]
JSON_PIECES = [*b'[ ] { } null true "x" [] : "group_id":1, "score":1,'.split(), *TEXT_PIECES]
PIECES = {".txt": TEXT_PIECES, ".xml": XML_PIECES, ".json": JSON_PIECES}


@contextlib.contextmanager
def confined(*folders):
    """A damaged path may name any folder of the machine. The readers can list only these."""
    roots = [Path(folder).resolve() for folder in folders]

    def within(listing):
        def checked(path="."):
            is_reader = sys._getframe(1).f_globals["__name__"].startswith("cveval.io.")
            if is_reader and not any(map(Path(path).resolve().is_relative_to, roots)):
                raise PermissionError(errno.EACCES, "outside the fuzzer's folders", path)
            return listing(path)

        return checked

    with mock.patch.multiple(os, scandir=within(os.scandir), listdir=within(os.listdir)):
        yield


def damage(rng, data, pieces):
    """Make up to three small edits, using `pieces` that mean something to the parser."""
    data = bytearray(data)
    for _ in range(rng.integers(0, 4)):
        at, other = rng.integers(0, len(data) + 1, 2)
        piece = pieces[rng.integers(len(pieces))] if rng.random() < 0.9 else rng.bytes(1)
        kind = rng.integers(12)
        if kind < 4:
            data[at:at] = piece
        elif kind < 8:
            data[at : at + len(piece)] = piece
        elif kind < 10:
            del data[at : at + rng.choice([1, 1, 2, 9])]
        elif kind == 10:
            data[at:at] = data[other : other + rng.integers(80)]
        elif rng.random() < 0.3:
            del data[at:]
    return bytes(data)
