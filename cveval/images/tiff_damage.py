"""Finds the damage in a TIFF's directories that tifffile would skip with a line in its log."""

import math
import struct
from itertools import pairwise
from typing import TYPE_CHECKING

from cveval.io.open_file import OpenFile

if TYPE_CHECKING:
    from tifffile import TiffPage

_UNCOMPRESSED = 1
# Of tiles, and of strips: the tags of their offsets and of their lengths.
_TABLES = {True: (324, 325), False: (273, 279)}


def check_pages(pages: list["TiffPage"], file: OpenFile) -> None:
    """Refuse a file of which a tag, a page, a tile or a strip is lost. `pages` are all it has."""
    layout, spans = pages[0].parent.tiff, {(0, 8)}
    for page in pages:
        (count,) = struct.unpack(layout.tagnoformat, file.read(page.offset, layout.tagnosize))
        end = page.offset + layout.tagnosize + count * layout.tagsize
        if page.keyframe is page:
            if len(page.tags) < count:
                raise ValueError("one of its tags cannot be read")
            _check_tables(page)
        spans.add((page.offset, end - page.offset))
        spans.update(zip(page.dataoffsets, page.databytecounts, strict=True))
    if any(file.read(end, layout.offsetsize)):
        raise ValueError("one of its pages cannot be found")
    # A sparse tile has neither, and equal tiles may share their bytes.
    stored = sorted(spans - {(0, 0)})
    if any(not size or (not at and (at, size) != (0, 8)) for at, size in stored):
        raise ValueError("a tile or strip has only one of an offset and a length")
    if any(at + size > file.size for at, size in stored):
        raise ValueError("it is cut short")
    if any(at + size > following for (at, size), (following, _) in pairwise(stored)):
        raise ValueError("a tile or strip overlaps another part of the file")


def _check_tables(page: "TiffPage") -> None:
    offsets, lengths = map(page.tags.get, _TABLES[page.is_tiled])
    # Some old writers leave out the length of an image that is one plain strip.
    lengths = lengths or (offsets if page.compression == _UNCOMPRESSED else None)
    if not (offsets and lengths and offsets.count == lengths.count == math.prod(page.chunked)):
        raise ValueError("it has too few or too many tiles or strips for the size in its header")
