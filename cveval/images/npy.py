"""Label images and volumes in NumPy's `.npy` files."""

import math
from collections.abc import Iterator

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import PIXELS
from cveval.images.image import Image, array_image
from cveval.io.npy import NpyFile
from cveval.io.open_file import OpenFile


class NpyImage(Image):
    """Its axes are read as those of an array in memory are."""

    def __init__(self, file: OpenFile, expect_colour: bool) -> None:
        self.name, self._file = file.name, NpyFile(file)
        PIXELS.check(math.prod(self._file.shape), file.name)
        stand_in = np.broadcast_to(np.zeros((), self._file.dtype), self._file.shape)
        image = array_image(file.name, stand_in, expect_colour=expect_colour)
        self.shape, self._with_colours = image.shape, image.samples.shape
        self.channels = image.channels

    def read(self) -> Array:
        return self._file.read().reshape(self._with_colours, order="A")

    def strips(self, rows: int) -> Iterator[Array]:
        if not self._file.in_rows:
            yield from super().strips(rows)
            return
        height, *rest = self._with_colours
        for top in range(0, height, rows):
            start, stop = (row * math.prod(rest) for row in (top, min(top + rows, height)))
            yield self._file.values(start, stop).reshape(-1, *rest)


def open_file(file: OpenFile, expect_colour: bool) -> Image:
    """Read the header."""
    return NpyImage(file, expect_colour)
