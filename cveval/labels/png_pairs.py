"""Counts pairs of PNG files whose stored bytes are their values, as in most data sets."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.images.png import Png, libdeflate
from cveval.io.paths import HeldFile
from cveval.kernels.inflate import TABLES_SIZE
from cveval.kernels.label_changes import LONGEST_ROW, TABLE_SIZE
from cveval.kernels.label_digest import TOTAL
from cveval.kernels.label_runs import count_filtered_pixels
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.png_pairs import (
    GREY,
    INDEXED,
    RGB,
    SIDE_STATE,
    WIDE_GREY,
    WINDOW_SIZE,
    CFunctions,
    Space,
    count_png_pairs,
)
from cveval.labels.cells import Counted, image_digest, new_piece
from cveval.labels.settings import MaskSettings

# Only the memory that is used is taken, as long as NumPy asks for no huge pages: from 4 MiB.
_LONGEST_FILE = 2_000_000
_MOST_CELLS = 1 << 17
_TABLE_SLOTS = (1 << 10, 1 << 14, 1 << 17)

_of_thread = threading.local()


def count_plain_files(
    sides: Sequence[tuple[object, object]], settings: MaskSettings, most_bytes: int
) -> list[Counted | None]:
    """Count each pair of paths. None where the general path must take over, as for damage.

    `most_bytes` limits the pixel data of an image.
    """
    paths = [_png_path(one) for pair in sides for one in pair]
    if not (any(paths) and _layouts(settings) and (library := c_functions())):
        return [None] * len(sides)
    text = "\0".join(paths) + "\0"
    is_wide = library.character_bytes == 2
    encoded = text.encode("utf-16-le", "surrogatepass") if is_wide else os.fsencode(text)
    space, cells = _memory()
    found = np.empty((len(sides), 4), np.int64)
    filled = count_png_pairs(
        np.frombuffer(encoded, np.uint8),
        _layouts(settings),
        min(most_bytes, PIXELS.value, IMAGE_BYTES.value),
        library,
        space,
        cells,
        found,
    )
    cells, start = cells[:filled].copy(), 0
    return [
        None if n < 0 else Counted(cells[start : (start := start + n)], image_digest(total, shape))
        for n, total, *shape in found.tolist()
    ]


def _layouts(settings: MaskSettings) -> int:
    if settings.threshold is not None:
        return 0
    is_recoloured = settings.palette is not None or settings.panoptic
    return GREY | WIDE_GREY | RGB * bool(settings.instances) | INDEXED * (not is_recoloured)


def _png_path(side: object) -> str:
    """Empty for anything else, which the kernel then fails to open."""
    is_png = isinstance(side, str) and side.endswith((".png", ".PNG")) and "\0" not in side
    return str(side) if is_png and not isinstance(side, HeldFile) else ""


def _memory() -> tuple[Space, Array]:
    """This thread's work space, and its room for cells."""
    if not hasattr(_of_thread, "space"):
        _of_thread.cells = np.empty((_MOST_CELLS, 3), np.int64)
        _of_thread.space = Space(
            files=np.empty((2, _LONGEST_FILE), np.uint8),
            windows=np.empty((2, WINDOW_SIZE), np.uint8),
            states=np.empty((2, SIDE_STATE), np.int64),
            codes=np.empty((2, TABLES_SIZE), np.int32),
            rows=np.empty(2 * (LONGEST_ROW + ROW_MARGINS), np.uint8),
            table=np.zeros(TABLE_SIZE, np.int64),
        )
    return _of_thread.space, _of_thread.cells


@functools.cache
def c_functions() -> CFunctions | None:
    """Find the functions that the kernel calls. Return None where one is hidden."""
    if sys.platform == "win32":
        # There the `deflate` package hides its functions.
        libc, crc32 = ctypes.CDLL("ucrtbase"), ctypes.CDLL("ntdll").RtlComputeCrc32
        addresses = map(_address, (libc._wopen, libc._read, libc._close, crc32))
        return CFunctions._make([*addresses, 0, os.O_RDONLY | os.O_BINARY | os.O_NOINHERIT, 2])
    if (library := libdeflate()) is None:
        return None
    libc = ctypes.CDLL(None)
    addresses = map(_address, (libc.open, libc.read, libc.close))
    flags = os.O_RDONLY | os.O_CLOEXEC
    return CFunctions._make([*addresses, library.crc32, library.adler32, flags, 1])


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def count_wide_files(gt: Png, pred: Png) -> Counted | None:
    """Count two files of one shape and two or three bytes a pixel that `count_plain_files` left.

    None where the general path must take over, for which they must be opened again.
    """
    step, rows = gt.plain_bytes, (gt.filtered_rows(), pred.filtered_rows())
    for slots in _TABLE_SLOTS:
        working = np.zeros((4, gt.shape[1] * step + ROW_MARGINS), np.uint8)
        piece, table = new_piece(gt.shape), np.zeros((slots, 3), np.int64)
        if count_filtered_pixels(*rows, step, working, piece, table) > 0:
            return Counted(table[table[:, 2] > 0], image_digest(piece.item(TOTAL), gt.shape))
    return None
