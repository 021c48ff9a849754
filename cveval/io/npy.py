"""NumPy's `.npy` files, whole or some rows at a time.

They are not mapped into memory: a job that rewrites a mapped file kills its reader with SIGBUS.
"""

import math
import os

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.source import Source
from cveval.io.text import unreadable

NPY_MAGIC = b"\x93NUMPY"


class NpyFile:
    """A file whose header has been read, and which is as long as that says."""

    def __init__(self, path: str) -> None:
        try:
            self._stamp = _stamp(path)
            # This reads the header and checks the length, but touches none of the values.
            mapped = np.lib.format.open_memmap(path, mode="r")
        except OSError as error:
            raise unreadable(path, error) from None
        except Exception as error:  # NumPy raises many kinds on a damaged header.
            raise InputError(
                f"{path}: this .npy file is damaged, or holds Python objects ({error}). "
                "Save an array of numbers, or one of names with astype(str)."
            ) from None
        self.shape: tuple[int, ...] = mapped.shape
        self.dtype = mapped.dtype
        self.in_rows = mapped.flags.c_contiguous
        self._offset = mapped.offset
        self._source = Source(path, self._offset + mapped.nbytes)

    def read(self) -> Array:
        """The whole array."""
        values = self.values(0, math.prod(self.shape))
        return values.reshape(self.shape, order="C" if self.in_rows else "F")

    def values(self, start: int, stop: int) -> Array:
        """A flat range of the values, in the order of the file."""
        values, name = np.empty(stop - start, self.dtype), self._source.name
        self._source.read_into(values.view(np.uint8), self._offset + start * self.dtype.itemsize)
        if _stamp(name) != self._stamp:
            raise InputError(f"{name}: it changed while being read. Wait until it is written.")
        return values


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from None
    return status.st_ino, status.st_size, status.st_mtime_ns
