"""Turns, resamples, crops and pads an image and its mask, along its axes of space."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES
from cveval.images.image import Decoded, Image, Piecewise

_HEADER = ("name", "channels", "colour_table", "lossy", "grid", "nodata", "axes", "pixel_bytes")


def turned(image: Image, order: Sequence[int], is_flipped: Sequence[bool]) -> Image:
    """With the axes of space in this order, and then some of them reversed."""
    if list(order) == sorted(order) and not any(is_flipped):
        return image

    def moved(axes: list[int], count: int) -> list[int]:
        return [axes[order[axes.index(at)]] if at in axes else at for at in range(count)]

    def turn(samples: Array, axes: list[int]) -> Array:
        flipped = tuple(axis for axis, flips in zip(axes, is_flipped, strict=True) if flips)
        return np.flip(samples.transpose(moved(axes, samples.ndim)), flipped)

    new, sources = _changed(image, turn), moved(image.space_axes, len(image.shape))
    new.axes = "".join(image.letters[axis] for axis in sources)
    if (grid := image.grid) and grid.spacing:
        new.grid = grid._replace(spacing=tuple(grid.spacing[axis] for axis in sources))
    return new


def resampled(image: Image, indices: Sequence[Array]) -> Image:
    """With the voxels at these indices of each axis of space."""

    def take(samples: Array, axes: list[int]) -> Array:
        _check_room(image.name, samples, axes, [len(taken) for taken in indices])
        for axis, taken in zip(axes, indices, strict=True):
            samples = samples.take(taken, axis)
        return samples

    return _changed(image, take)


def framed(image: Image, starts: Sequence[int], sizes: Sequence[int]) -> Image:
    """The part from `starts` on. What lies outside the image is void if it has any, or else 0."""
    if not any(starts) and list(sizes) == [image.shape[axis] for axis in image.space_axes]:
        return image
    if image.block:
        return _Framed(image, starts, sizes, image.nodata or 0)
    axes, fill = image.space_axes, image.nodata or 0
    new = image.with_samples(_frame(image.name, image.read(), axes, starts, sizes, fill))
    new.mask = image.mask and _Framed(image.mask, starts, sizes, True)
    return new


class _Framed(Piecewise):
    """A frame around a plane, which is still read in pieces."""

    def __init__(
        self, image: Image, starts: Sequence[int], sizes: Sequence[int], fill: float
    ) -> None:
        for field in _HEADER:
            setattr(self, field, getattr(image, field))
        self.shape, self.block = tuple(sizes), image.block or (image.shape[0], image.shape[1])
        self._image, self._starts, self._outside = image, starts, fill
        self.mask = image.mask and _Framed(image.mask, starts, sizes, True)

    def window(self, rows: slice, columns: slice) -> Array:
        inner, starts, sizes = [], [], []
        for part, size, shift, whole in zip(
            (rows, columns), self.shape, self._starts, self._image.shape, strict=True
        ):
            start, stop, _ = part.indices(size)
            # Never empty, so that the samples' type and channels are known.
            first = min(max(start + shift, 0), whole - 1)
            inner.append(slice(first, max(stop + shift, first + 1)))
            starts.append(start + shift - first)
            sizes.append(stop - start)
        return _frame(self.name, self._image.window(*inner), [0, 1], starts, sizes, self._outside)


def _frame(
    name: str,
    samples: Array,
    axes: list[int],
    starts: Sequence[int],
    sizes: Sequence[int],
    fill: float,
) -> Array:
    source, target = [slice(None)] * samples.ndim, [slice(None)] * samples.ndim
    shape = list(samples.shape)
    for axis, start, size in zip(axes, starts, sizes, strict=True):
        first = max(start, 0)
        last = max(first, min(start + size, shape[axis]))
        source[axis], target[axis] = slice(first, last), slice(first - start, last - start)
        shape[axis] = size
    if list((inside := samples[tuple(source)]).shape) == shape:
        return inside
    _check_room(name, samples, axes, sizes)
    padded = np.full(shape, fill, samples.dtype)
    padded[tuple(target)] = inside
    return padded


def _check_room(name: str, samples: Array, axes: list[int], sizes: Sequence[int]) -> None:
    voxel_bytes = samples.nbytes // math.prod(samples.shape[axis] for axis in axes)
    IMAGE_BYTES.check(math.prod(sizes) * voxel_bytes, name)


def _changed(image: Image, change: Callable[[Array, list[int]], Array]) -> Decoded:
    """`change` takes samples, and which of their axes are space."""
    new = image.with_samples(change(image.read(), image.space_axes))
    if image.mask is not None:
        new.mask = image.mask.with_samples(change(image.mask.read(), [0, 1]))
    return new
