"""Reads images from files, arrays and tensors, and checks that two of them can be compared."""

import os
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.errors import InputError
from cveval.images.image import damage_reported
from cveval.images.npy import NpyImage
from cveval.images.open import open_image
from cveval.images.png import Png
from cveval.io.npy import NPY_MAGIC, NpyFile
from cveval.io.paths import read_start
from cveval.io.text import read_bytes
from cveval.restoration.similarity import ImagePair
from cveval.running.task import Unit

EXTENSIONS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".npy")
_RANGES = {"bool": 1.0, "uint8": 255.0, "uint16": 65535.0}
# Grey, RGB and RGBA. No image that can be scored has a side this short.
_CHANNELS = (1, 3, 4)


class _Side(NamedTuple):
    """One image of shape (height, width, channels), whose last channel may be alpha."""

    name: str
    samples: Array
    has_alpha: bool = False


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def split_images(given: Any, name: str, layout: str | None) -> list[Any]:
    """List the images of a file, an array or a list, each as a path or an array."""
    if is_path(given):
        path = os.fspath(given)
        is_npy = read_start(path, len(NPY_MAGIC)) == NPY_MAGIC
        if not is_npy or len((file := NpyFile(path)).shape) < _stack_axes(layout):
            return [path]
        return list(as_array(file.read(), path))
    if isinstance(given, list | tuple) and (not given or _is_image(given[0])):
        return [
            os.fspath(one) if is_path(one) else _as_samples(one, f"{name}[{at}]")
            for at, one in enumerate(given)
        ]
    samples = _as_samples(given, name)
    return list(samples) if samples.ndim == _stack_axes(layout) else [samples]


def _stack_axes(layout: str | None) -> int:
    return len(layout or "HWC") + 1


def _is_image(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and np.ndim(value[0]) > 0
    return is_path(value) or hasattr(value, "getbands") or len(getattr(value, "shape", ())) > 1


def _as_samples(value: Any, name: str) -> Array:
    # The samples of Pillow's other modes are indices, or are of another colour space.
    if hasattr(value, "getbands") and value.getbands() not in zip("1LIF", strict=True):
        value = value if value.mode == "RGB" else value.convert("RGBA")
    return as_array(value, name)


def read_pair(unit: Unit, data_range: float | None, layout: str | None) -> ImagePair:
    """Read and check both images. A missing prediction is black."""
    gt = _read(unit.gt, f"The ground truth of image {unit.name}", layout)
    pred = gt if unit.pred is None else _read(unit.pred, f"The prediction {unit.name}", layout)
    data_range = _range_of(gt, pred) if data_range is None else data_range
    first, second = (_opaque(side, data_range) for side in (gt, pred))
    if first.shape[:2] != second.shape[:2]:
        raise InputError(
            f"{pred.name} is {second.shape[1]} x {second.shape[0]}, but its ground truth is "
            f"{first.shape[1]} x {first.shape[0]}. Nothing is resized, since the filter would "
            "change the scores. Crop or resize one side."
        )
    if first.shape != second.shape:
        raise InputError(
            f"{pred.name} and its ground truth have {second.shape[2]} and {first.shape[2]} "
            "channels. Save both as grey, or both as RGB."
        )
    for side, samples in (gt, first), (pred, second):
        _check_values(side.name, samples, data_range)
    return ImagePair(first, np.zeros_like(first) if unit.pred is None else second, data_range)


def _read(source: Array | str, name: str, layout: str | None) -> _Side:
    if not isinstance(source, str):
        return _of_array(source, name, layout)
    image = open_image(source, expect_colour=True)
    if isinstance(image, NpyImage):
        # Its own reading of the axes is that of label images.
        return _of_array(as_array(NpyFile(source).read(), source), source, layout)
    if isinstance(image, Png) and (image.colour_table is not None or not image.plain_bytes):
        import imagecodecs

        # This applies a palette and its transparency, and scales fewer than 8 bits.
        with damage_reported(source, "PNG"):
            samples = np.atleast_3d(imagecodecs.png_decode(read_bytes(source)))
        return _Side(source, samples, samples.shape[2] in (2, 4))
    if image.mask is not None and image.mask.read().any():
        raise _transparent(source)
    samples = image.read()
    if image.colour_table is not None:
        with damage_reported(source, "palette"):
            return _Side(source, image.colour_table[samples.astype(np.intp)])
    if len(image.shape) == 2:
        return _Side(source, np.atleast_3d(samples), layout is None and image.channels in (2, 4))
    stated = {"YXC": "HWC", "CYX": "CHW", "YXS": "HWC", "SYX": "CHW"}.get(image.axes)
    return _of_array(samples, source, stated or layout)


def _of_array(samples: Array, name: str, layout: str | None) -> _Side:
    while samples.ndim > len(layout or "HWC") and len(samples) == 1:
        samples = samples[0]
    if samples.ndim == 2:
        return _Side(name, samples[..., None])
    if samples.ndim == 3:
        if layout == "HWC" or (layout is None and samples.shape[2] in _CHANNELS):
            return _Side(name, samples, layout is None and samples.shape[2] == 4)
        if layout == "CHW" or (layout is None and len(samples) in _CHANNELS):
            return _Side(name, np.moveaxis(samples, 0, -1), layout is None and len(samples) == 4)
    raise InputError(
        f"{name} has the shape {samples.shape}, which is not that of one grey or colour image. "
        "Pass layout (--layout) as HW for a stack of grey images, or as HWC or CHW for bands."
    )


def _range_of(gt: _Side, pred: _Side) -> float:
    first, second = gt.samples.dtype.name, pred.samples.dtype.name
    for side, kind in (gt, first), (pred, second):
        if kind not in _RANGES:
            raise InputError(
                f"{side.name} is of type {kind}, which does not state a range. Pass data_range "
                "(--data-range): 1 for values from 0 to 1, 2 for -1 to 1, or 255 for 0 to 255."
            )
    if first != second:
        raise InputError(
            f"{pred.name} is of type {second}, but its ground truth is {first}. Save both with "
            "one depth; or, if their values are on one scale, pass data_range (--data-range)."
        )
    return _RANGES[first]


def _opaque(side: _Side, data_range: float) -> Array:
    """Drop an alpha channel that hides nothing."""
    if not side.has_alpha:
        return side.samples
    if (side.samples[..., -1] != _RANGES.get(side.samples.dtype.name, data_range)).any():
        raise _transparent(side.name)
    return side.samples[..., :-1]


def _transparent(name: str) -> InputError:
    return InputError(
        f"{name} has transparent pixels, so its scores would depend on the background. Blend "
        "both images onto one background. If its last channel is no alpha, pass layout (--layout)."
    )


def _check_values(name: str, samples: Array, data_range: float) -> None:
    if samples.dtype.kind == "f" and not (is_finite := np.isfinite(samples)).all():
        row, column, channel = np.unravel_index(is_finite.argmin(), samples.shape)
        raise InputError(
            f"{name}, row {row}, column {column}: the value is {samples[row, column, channel]}, "
            "but must be a finite number. Correct or replace it."
        )
    is_narrowed = data_range < _RANGES.get(samples.dtype.name, 0)
    if is_narrowed and (most := samples.max(initial=0)) > data_range:
        raise InputError(
            f"{name} has values up to {most}, but data_range is {data_range:g}. Put both images "
            "on one scale, and pass the range of that scale."
        )


def is_off_scale(pair: ImagePair) -> bool:
    """Tell whether floats from 0 to 1 seem to be taken for 0 to 255, or the other way round."""
    for side in pair.gt, pair.pred:
        if side.dtype.kind == "f":
            least, most = float(side.min()), float(side.max())
            if most - least > 50 * pair.data_range:
                return True
            if pair.data_range >= 255 and least < most and max(-least, most) < 2:
                return True
    return False
