"""NumPy's `.npy` files, whole or some rows at a time.

They are not mapped into memory: a job that rewrites a mapped file kills its reader with SIGBUS.
"""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.open_file import OpenFile

NPY_MAGIC = b"\x93NUMPY"


class NpyFile:
    """A file whose header has been read, and which is as long as that says."""

    shape: tuple[int, ...]

    def __init__(self, file: str | OpenFile) -> None:
        self._file = OpenFile(file) if isinstance(file, str) else file
        npy = np.lib.format
        with self._file.stream() as stream:
            try:
                is_first = npy.read_magic(stream) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                self.shape, in_columns, self.dtype = read_header(stream)
                self._offset = stream.tell()
                if self.dtype.hasobject or min(self.shape, default=0) < 0:
                    raise ValueError(f"its header gives {self.dtype} of shape {self.shape}")
                if self._offset + math.prod(self.shape) * self.dtype.itemsize > self._file.size:
                    raise ValueError("it is too short for the size in its header")
            except Exception as error:  # NumPy raises many kinds on a damaged header.
                raise InputError(
                    f"{self._file.name}: this .npy file is damaged, or holds Python objects "
                    f"({error}). Save an array of numbers, or one of names with astype(str)."
                ) from None
        self.in_rows = not in_columns

    def read(self) -> Array:
        """The whole array."""
        values = self.values(0, math.prod(self.shape))
        return values.reshape(self.shape, order="C" if self.in_rows else "F")

    def values(self, start: int, stop: int) -> Array:
        """A flat range of the values, in the order of the file."""
        values = np.empty(stop - start, self.dtype)
        with self._file.stream() as stream:
            stream.seek(self._offset + start * self.dtype.itemsize)
            stream.readinto(values.view(np.uint8).data)
        return values
