"""The fast route through a COCO file: finds its lists, and has them scanned."""

import codecs
import contextlib
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cveval.formats.coco.blocks import SPACE, DeclinedError, scan_list
from cveval.formats.coco.records import (
    IMAGE_FIELDS,
    JsonObject,
    RaggedField,
    Records,
    ScannedImages,
)
from cveval.io.source import Source

_LIST_START = re.compile(SPACE + rb"\[")
_ANNOTATIONS = re.compile(rb'("annotations"' + SPACE + rb":)" + SPACE + rb"\[")
_IMAGES = re.compile(rb'"images"' + SPACE + rb":" + SPACE + rb"\[")
# For fewer bytes than this, `json` is as quick.
_SHORTEST_IMAGES = 1 << 14


def scan(
    source: Source,
    fields: dict[str, int],
    shapes: Sequence[RaggedField],
    threads: int,
    block_size: int | None = None,
    overlap: int | None = None,
    *,
    scans_images: bool = False,
) -> Records | None:
    """Read a dataset, a list of annotations or JSON Lines; None leaves it to the general reader.

    With `scans_images`, the header's list of images may be given as `ScannedImages`.
    """
    parse = partial(_parse_with_images, threads=threads) if scans_images else _parse
    try:
        header, start, lines = _find_list(source, parse)
        columns, end = scan_list(source, fields, shapes, start, lines, threads, block_size, overlap)
        rest = source.read(end, source.size)
        if header is not None:
            # A placeholder member makes the rest of the dataset an object of its own.
            later = parse(b'{"":[]' + rest)
            if "annotations" in later:
                return None
            header = {key: value for key, value in (header | later).items() if key}
            del header["annotations"]
        elif rest.strip(b" \t\n\r"):
            return None
    except DeclinedError:
        return None
    return Records(source.name, fields, columns, header)


def _parse_with_images(text: bytes, threads: int) -> Any:
    """Like `_parse`, but a long list of flat images is only scanned, with no dict for each."""
    if len(text) >= _SHORTEST_IMAGES and (key := _IMAGES.search(text)):
        with contextlib.suppress(DeclinedError):
            source, start = Source.of("", text), key.end()
            columns, end = scan_list(source, IMAGE_FIELDS, (), start, False, threads)
            starts = start + np.flatnonzero(np.frombuffer(text, np.uint8)[start:end] == ord("{"))
            # A mark in place of the list shows whether this was the dataset's own.
            mark = os.urandom(16).hex()
            header = _parse(b'%s"%s"%s' % (text[: start - 1], mark.encode(), text[end:]))
            records = Records("", IMAGE_FIELDS, columns, None)
            if len(starts) == len(records) and header.get("images") == mark:
                return header | {"images": ScannedImages(records, text, np.append(starts, end))}
    return _parse(text)


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):
        raise DeclinedError from None


def _find_list(
    source: Source, parse: Callable[[bytes], Any]
) -> tuple[JsonObject | None, int, bool]:
    """What comes before the annotations, where they start, and whether they are JSON Lines."""
    head = source.read(0, 1 << 16)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    if opening := _LIST_START.match(head, start):
        return None, opening.end(), False
    first_line = head[start:].partition(b"\n")[0].rstrip()
    if first_line.endswith(b"}") and b'"annotations"' not in first_line:
        # The head of a long dataset on one line may end with a brace too, but does not parse.
        with contextlib.suppress(DeclinedError):
            if "image_id" in _parse(first_line):
                return None, start, True
    searched = 0
    while not (key := _ANNOTATIONS.search(head, searched)):
        if len(head) == source.size:
            raise DeclinedError
        searched = max(len(head) - 1024, 0)
        head += source.read(len(head), 2 * len(head))
    # This parses only if the key is at the top level.
    header = parse(head[start : key.end(1)] + b"[]}")
    if head[key.start() - 1 : key.start()] == b"\\":
        raise DeclinedError
    return header, key.end(), False
