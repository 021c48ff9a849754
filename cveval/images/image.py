"""What every reader of label images and volumes returns, and the rules that they share."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.errors import InputError

if TYPE_CHECKING:
    from cveval.images.grid import Grid


class Image:
    """A label image or volume whose header has been read.

    `shape` leaves out the axis of colours, which is the last one of the samples if there is one.
    """

    name: str
    shape: tuple[int, ...]
    # The length of that axis, or 0.
    channels = 0
    # Shape (entries, 3), if the samples are indices into it.
    colour_table: Array | None = None
    lossy = False
    grid: "Grid | None" = None
    # The value of the pixels that the file calls unlabelled. It may be NaN.
    nodata: float | None = None
    # True at the other pixels that the file calls unlabelled. Only planes of axes YX have one.
    mask: "Image | None" = None
    # The label and the name of each segment, if the file names them.
    segments: tuple[tuple[int, str], ...] = ()
    # A letter of XYZCT for each axis of `shape`, or "" if the file does not say what they are.
    axes = ""
    # Whether it is a stack of pages, of which only the rows and columns are stated.
    is_paged = False
    # The rows and columns of a tile or a strip, if `window` reads only those that it needs.
    block: tuple[int, int] | None = None
    # What a pixel takes in memory, if there is a `block`.
    pixel_bytes = 1
    # The whole ground truth, if this is a frame that was cut or padded to fit a prediction.
    unframed: "Image | None" = None

    @property
    def letters(self) -> str:
        """`axes`, with the pages of a stack taken for Z as ITK and ImageJ take them."""
        count = len(self.shape)
        return self.axes or ("ZYX"[-count:].rjust(count, "Q") if self.is_paged else "")

    @property
    def space_axes(self) -> list[int]:
        """The axes that are known to be X, Y or Z."""
        return [axis for axis, letter in enumerate(self.letters) if letter in "XYZ"]

    def with_samples(self, samples: Array) -> "Decoded":
        """An image with this header, and other samples that have as many axes."""
        header = self.colour_table, self.lossy, self.grid, self.nodata, self.axes
        image = Decoded(self.name, samples, samples.shape[: len(self.shape)], *header)
        image.mask, image.segments, image.is_paged = self.mask, self.segments, self.is_paged
        return image

    def read(self) -> Array:
        """All samples, as they are stored."""
        raise NotImplementedError

    def strips(self, rows: int) -> Iterator[Array]:
        """The samples, `rows` rows at a time."""
        samples = self.read()
        return (samples[top : top + rows] for top in range(0, self.shape[0], rows))

    def window(self, rows: slice, columns: slice) -> Array:
        """The samples of a rectangle. With a `block`, several threads may ask at once."""
        return self.read()[rows, columns]


@dataclass
class Decoded(Image):
    """An image that is in memory."""

    name: str
    samples: Array
    shape: tuple[int, ...]
    colour_table: Array | None = None
    lossy: bool = False
    grid: "Grid | None" = None
    nodata: float | None = None
    axes: str = ""

    def __post_init__(self) -> None:
        check_numbers(self.name, self.samples.dtype)
        self.channels = self.samples.shape[-1] if self.samples.ndim > len(self.shape) else 0

    def read(self) -> Array:
        return self.samples


class Piecewise(Image):
    """An image of which only `window` reads the file, and only the blocks that it touches."""

    block: tuple[int, int]

    def read(self) -> Array:
        PIXELS.check(math.prod(self.shape), self.name)
        return self.window(slice(None), slice(None))

    def strips(self, rows: int) -> Iterator[Array]:
        height, step = self.shape[0], self.block[0]
        band, band_top = np.empty(0), 0
        for top in range(0, height, rows):
            bottom, done = min(top + rows, height), band_top + len(band)
            if bottom > done:
                # Whole blocks, so that none is decoded twice.
                more = self.window(slice(done, -(-bottom // step) * step), slice(None))
                band = np.concatenate([band[top - band_top :], more]) if top < done else more
                band_top = top
            yield band[top - band_top : bottom - band_top]


def is_among(samples: Array, values: Iterable[float]) -> Array:
    """Like `np.isin` for a few values, of which one may be NaN."""
    found = np.zeros(samples.shape, bool)
    for value in values:
        found |= samples == value if value == value else np.isnan(samples)
    return found


def has_channels(samples: Array, expect_colour: bool) -> bool:
    """Whether the last axis of an array holds RGB(A), and is not the width of narrow images."""
    if samples.ndim < 3 or samples.shape[-1] not in (3, 4):
        return False
    return expect_colour or (samples.dtype == np.uint8 and min(samples.shape[-3:-1]) > 16)


def array_image(name: str, samples: Array, *, expect_colour: bool = False) -> Decoded:
    """Treat an array as one image. Axes of length 1 are dropped while more than two remain."""
    channels = int(has_channels(samples, expect_colour))
    while samples.ndim - channels > 2 and 1 in samples.shape:
        samples = samples.squeeze(samples.shape.index(1))
    samples = np.atleast_1d(samples)
    return Decoded(name, samples, samples.shape[: samples.ndim - channels])


def strip_rows(shape: tuple[int, ...], pixels: int) -> int:
    """How many rows of an image make a strip of about `pixels` pixels."""
    return max(1, pixels // max(1, math.prod(shape[1:])))


def kept_axes(shape: Sequence[int], spare: Iterable[int] | None = None) -> list[int]:
    """Drop axes of length 1 while more than two remain: from the first on, or as in `spare`."""
    kept = list(range(len(shape)))
    for axis in range(len(shape)) if spare is None else spare:
        if shape[axis] == 1 and len(kept) > 2:
            kept.remove(axis)
    return kept


def squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    """Give the shape that an array has as one image."""
    return tuple(shape[axis] for axis in kept_axes(shape))


def check_numbers(name: str, dtype: np.dtype) -> None:
    """Refuse samples that cannot be labels."""
    if dtype.kind not in "buif":
        raise InputError(f"{name}: labels must be numbers, but these are of type {dtype}.")


def check_size(shape: Sequence[int], itemsize: int, path: str) -> None:
    """Refuse what is too large to hold in memory, before any is taken."""
    if not shape or min(shape) < 1:
        raise ValueError(f"its header gives the shape {tuple(shape)}")
    PIXELS.check(math.prod(shape), path)
    IMAGE_BYTES.check(math.prod(shape) * itemsize, path)


@contextlib.contextmanager
def damage_reported(path: str, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a file of its own format into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # They raise many kinds.
        cause = str(error).strip().rpartition("\n")[2][:200]
        raise InputError(
            f"{path}: this {kind} file is damaged ({cause}). Copy or write it again."
        ) from None
