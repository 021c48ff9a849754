"""Tells an axis of classes from an axis of space, so that channels are never scored as depth."""

import math
from collections.abc import Callable

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.image import Decoded, Image, array_image
from cveval.images.npy import NpyImage
from cveval.labels.settings import MaskSettings

# Fewer pixels than this are one-hot by chance too easily.
_LEAST_PIXELS = 16
READ_AT_ONCE = 1 << 27
_PLANES = {"C": "channels", "T": "time points"}


def without_class_axes(
    gt: Image, pred: Image | None, settings: MaskSettings
) -> tuple[Image, Image | None]:
    """Turn one-hot arrays and class scores into labels. Refuse any other axis beside space."""
    if settings.soft or settings.panoptic:
        return gt, pred
    stored_shape = full_shape(gt)
    gt, axis = _from_one_hot(gt, settings)
    if pred is not None and full_shape(pred) != full_shape(gt):
        if axis is not None and full_shape(pred) == stored_shape:
            pred = _from_scores(pred, axis, settings)
        else:
            for end in score_axes(full_shape(pred), gt.shape, settings):
                if not is_space(pred, end):
                    pred = _from_scores(pred, end, settings)
                    break
    for image in (gt,) if pred is None else (gt, pred):
        if len(image.shape) > 3:
            raise InputError(
                f"{image.name} has shape {image.shape}, but labels have three axes at most. Take "
                "the argmax over classes, or pass multilabel (--multilabel) if they overlap."
            )
    return gt, pred


def refuse_planes(image: Image, what: str) -> None:
    """Refuse to measure along an axis that the file calls channels or time."""
    for letter in sorted(_PLANES.keys() & set(image.axes)):
        raise InputError(
            f"{image.name}: its axes are {image.axes}, and {what} cannot be measured across "
            f"{_PLANES[letter]}. Save each plane to a file; if they are slices, save them as ZYX."
        )


def score_axes(
    scores: tuple[int, ...], shape: tuple[int, ...], settings: MaskSettings
) -> list[int]:
    """Which end of `scores` may be the classes of an image of `shape`, the likelier first."""
    if len(scores) != len(shape) + 1 or len(shape) < 2:
        return []
    ends = {0: scores[1:], len(shape): scores[:-1]}
    fitting = [axis for axis, rest in ends.items() if rest == shape]
    if settings.resize and not fitting:
        fitting = [axis for axis in ends if scores[axis] == stated_classes(settings)]
    return sorted(fitting, key=lambda axis: scores[axis] != stated_classes(settings))


def one_hot_axis(samples: Array, settings: MaskSettings) -> int | None:
    """The axis of classes along which every pixel has a single 1, if there is one."""
    axes = possible_class_axes(samples.shape, "", settings)
    return next((axis for axis in axes if is_one_hot(samples, axis)), None)


def stated_classes(settings: MaskSettings) -> int | None:
    """How long an axis of classes is, if the options say."""
    return settings.labels[-1] + 1 if settings.labels else None


def full_shape(image: Image) -> tuple[int, ...]:
    """With the last axis of an array that was taken for colour, since it may be classes."""
    return (*image.shape, image.channels) if image.channels and _is_array(image) else image.shape


def is_space(image: Image, axis: int) -> bool:
    """Whether the file says that this is an axis of space."""
    return image.axes[axis : axis + 1] in ("X", "Y", "Z")


def _is_array(image: Image) -> bool:
    return isinstance(image, Decoded | NpyImage)


def possible_class_axes(shape: tuple[int, ...], letters: str, settings: MaskSettings) -> list[int]:
    """The axes of an image that may be classes, by its shape and the letters of its file."""
    classes = stated_classes(settings)

    def fits(size: int, least_other: int) -> bool:
        return len(shape) > 3 or (size == classes if classes else size < least_other)

    return end_axes(shape, letters, fits)


def end_axes(shape: tuple[int, ...], letters: str, fits: Callable[[int, int], bool]) -> list[int]:
    """Find the axis that the file calls channels, or else the first and the last if they fit.

    `fits` is given the length of the axis and that of the shortest other one.
    """
    if len(shape) < 3:
        return []
    if "C" in letters:
        return [letters.index("C")]
    return [
        axis
        for axis, others in ((0, shape[1:]), (len(shape) - 1, shape[:-1]))
        if shape[axis] > 1 and math.prod(others) >= _LEAST_PIXELS and fits(shape[axis], min(others))
    ]


def is_one_hot(samples: Array, axis: int) -> bool:
    """Whether every pixel has a single 1 along the axis, and nothing else."""
    planes = np.moveaxis(samples, axis, 0)
    # One pixel rules out nearly every volume.
    if np.count_nonzero(np.array([plane.flat[0] for plane in planes])) != 1:
        return False
    ones = planes == 1
    pixels = math.prod(planes.shape[1:])
    return bool(np.count_nonzero(planes) == pixels and ones.any(0).all())


def is_multi_hot(samples: Array, axis: int) -> bool:
    """Whether an array holds nothing but 0 and 1, and is not one-hot."""
    # One row rules out nearly all scores.
    parts = (samples[(0,) * (samples.ndim - 1)], samples)
    is_binary = all(((part == 0) | (part == 1)).all() for part in parts)
    return is_binary and not is_one_hot(samples, axis)


def _from_one_hot(image: Image, settings: MaskSettings) -> tuple[Image, int | None]:
    axes = possible_class_axes(full_shape(image), image.axes, settings)
    if axes and math.prod(image.shape) > READ_AT_ONCE and not isinstance(image, Decoded):
        axes = [axis for axis in axes if np.count_nonzero(_first_pixel(image, axis)) == 1]
    if not axes:
        return image, None
    samples = image.read()
    for axis in axes:
        if is_one_hot(samples, axis):
            return _as_labels(image, samples, axis, settings), axis
    return image.with_samples(samples), None


def _first_pixel(image: Image, axis: int) -> Array:
    """Its values along an axis, of an image that may be too large to hold."""
    if axis == 0:
        return np.array([plane.flat[0] for plane in image.strips(1)])
    first = np.moveaxis(next(iter(image.strips(1))), axis, -1)
    return first.reshape(-1, first.shape[-1])[0]


def _from_scores(image: Image, axis: int, settings: MaskSettings) -> Image:
    samples, classes = image.read(), stated_classes(settings)
    if (image.channels or samples.dtype.kind != "f") and not is_one_hot(samples, axis):
        if image.channels:
            return image  # It is colour.
        raise InputError(
            f"{image.name} has shape {samples.shape}, with one axis more than the labels of its "
            "ground truth, but is neither one-hot nor scores as floats. Take the argmax first."
        )
    if samples.dtype.kind == "f" and np.isnan(samples).any():
        raise InputError(f"{image.name}: its scores hold NaN. Check the model's output.")
    if is_multi_hot(samples, axis):
        raise InputError(
            f"{image.name} has planes of 0 and 1 that are not one-hot, so no class is highest at "
            "some pixels. Give scores or labels; or, if classes overlap, give the ground truth "
            "as planes too, and pass multilabel (--multilabel)."
        )
    if classes is None and any(labels[-1] >= samples.shape[axis] for _, labels in settings.regions):
        raise InputError(
            f"{image.name} has {samples.shape[axis]} scores for each pixel, too few for the labels "
            "of the regions. If there is one for each region, give the ground truth as a plane "
            "for each too, and pass multilabel (--multilabel) in place of regions."
        )
    if settings.threshold is None and classes not in (None, samples.shape[axis]):
        raise InputError(
            f"{image.name} has {samples.shape[axis]} scores for each pixel, but there are "
            f"{classes} classes. Correct num_classes (--num-classes), or take the argmax first."
        )
    return _as_labels(image, samples, axis, settings)


def _as_labels(image: Image, samples: Array, axis: int, settings: MaskSettings) -> Image:
    if settings.threshold is not None:
        raise InputError(
            f"{image.name} has shape {samples.shape}, with an axis of classes, so each pixel gets "
            "the class with the highest score. Leave out threshold, or give one channel."
        )
    labels = samples.argmax(axis)
    is_narrow = samples.shape[axis] <= 256 and labels.shape[-1] not in (3, 4)
    labelled = array_image(image.name, labels.astype(np.uint8) if is_narrow else labels)
    if (grid := image.grid) and grid.spacing and len(grid.spacing) == samples.ndim:
        grid = grid._replace(spacing=grid.spacing[:axis] + grid.spacing[axis + 1 :])
    labelled.grid = grid
    return labelled
