"""Tells an axis of classes from an axis of space, so that channels are never scored as depth."""

import math
from collections.abc import Iterator

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.io.images.image import Decoded, Image, array_image
from cveval.io.images.npy import NpyImage
from cveval.segmentation.settings import MaskSettings

# Fewer pixels than this are one-hot by chance too easily.
_LEAST_PIXELS = 16
_FEW_CLASSES = 8
_READ_AT_ONCE = 1 << 27
_PLANES = {"C": "channels", "T": "time points"}


def without_class_axes(
    gt: Image, pred: Image | None, settings: MaskSettings, doubts: set[str]
) -> tuple[Image, Image | None]:
    """Turn one-hot arrays and class scores into labels. Refuse any other axis beside space."""
    if settings.soft or settings.panoptic:
        return gt, pred
    stored_shape = _full_shape(gt)
    gt, axis = _from_one_hot(gt, settings, doubts)
    if pred is not None and _full_shape(pred) != _full_shape(gt):
        if axis is not None and _full_shape(pred) == stored_shape:
            pred = _from_scores(pred, axis, settings)
        else:
            for place in score_axes(_full_shape(pred), gt.shape, settings):
                if not _is_space(pred, place):
                    pred = _from_scores(pred, place, settings)
                    break
    is_bare = not (gt.grid or gt.axes or settings.instances)
    if (
        settings.threshold is not None
        and is_bare
        and len(short := short_axes(gt.shape)) == 1
        and gt.shape[1] > _FEW_CLASSES
    ):
        doubts.add(
            f"the shape is {gt.shape}, and is scored as a binary volume, with its "
            f"{gt.shape[short[0]]} planes pooled. That is right for slices. If each is a class, "
            "score each plane by itself."
        )
    for image in (gt,) if pred is None else (gt, pred):
        if len(image.shape) > 3:
            raise InputError(
                f"{image.name} has shape {image.shape}, but labels have three axes at most. Take "
                "the argmax over classes, or score each channel or time point by itself."
            )
        if "C" in image.axes:
            doubts.add(
                "the file calls one axis channels, and it is not one-hot. Its planes are pooled, "
                "like slices. If each is a class, take the argmax; if a slice, save it as ZYX."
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
    return next((axis for axis in axes if _is_one_hot(samples, axis)), None)


def short_axes(shape: tuple[int, ...]) -> list[int]:
    """The ends of a shape of three axes that are as short as a few classes would be."""
    return [axis for axis in (0, 2) if len(shape) == 3 and 1 < shape[axis] <= _FEW_CLASSES]


def channel_doubts(shape: tuple[int, ...], cells: Array, settings: MaskSettings) -> Iterator[str]:
    """Warn of a binary volume that has as many planes as there are classes."""
    classes = stated_classes(settings) or 0
    has_planes = len(shape) == 3 and classes > 2 and {classes, classes - 1} & {*shape[::2]}
    if has_planes and min(shape[1], max(shape[::2])) > classes and cells[:, :2].max(initial=0) == 1:
        yield (
            f"the shape is {shape} with only 0 and 1 in it, and is scored as a binary volume. If "
            f"it has a plane for each of the {classes} classes, it is not one-hot: give each pixel "
            "one label, and score overlapping classes with regions (--regions)."
        )


def stated_classes(settings: MaskSettings) -> int | None:
    """How long an axis of classes is, if the options say."""
    return settings.labels[-1] + 1 if settings.labels else None


def _full_shape(image: Image) -> tuple[int, ...]:
    """With the last axis of an array that was taken for colour, since it may be classes."""
    return (*image.shape, image.channels) if image.channels and _is_array(image) else image.shape


def _is_space(image: Image, axis: int) -> bool:
    return image.axes[axis : axis + 1] in ("X", "Y", "Z")


def _is_array(image: Image) -> bool:
    return isinstance(image, Decoded | NpyImage)


def possible_class_axes(shape: tuple[int, ...], letters: str, settings: MaskSettings) -> list[int]:
    """The axes of an image that may be classes, by its shape and the letters of its file."""
    if len(shape) < 3:
        return []
    if "C" in letters:
        return [letters.index("C")]
    classes = stated_classes(settings)

    def fits(axis: int) -> bool:
        size, others = shape[axis], shape[:axis] + shape[axis + 1 :]
        is_likely = len(shape) > 3 or (size == classes if classes else size < min(others))
        return is_likely and size > 1 and math.prod(others) >= _LEAST_PIXELS

    return [axis for axis in (0, len(shape) - 1) if fits(axis)]


def _is_one_hot(samples: Array, axis: int) -> bool:
    planes = np.moveaxis(samples, axis, 0)
    # One pixel rules out nearly every volume.
    if np.count_nonzero(np.array([plane.flat[0] for plane in planes])) != 1:
        return False
    ones = planes == 1
    pixels = math.prod(planes.shape[1:])
    return bool(np.count_nonzero(planes) == pixels and ones.any(0).all())


def _plane_doubts(image: Image, samples: Array, axis: int, settings: MaskSettings) -> Iterator[str]:
    """Warn where a few planes of 0 and 1 may be classes, and nothing says that they are slices."""
    planes = np.moveaxis(samples, axis, 0) != 0
    areas = [np.count_nonzero(plane) for plane in planes]
    if sorted(areas)[-2] < _LEAST_PIXELS or samples.max() != 1:
        return
    start = f"the shape is {samples.shape}, and is scored as a binary volume"
    if np.count_nonzero(planes.any(0)) == sum(areas):
        yield (
            f"{start}, but no two of its planes overlap. If each is a class, add one for the "
            "background, so that it is one-hot, or give labels."
        )
    elif not (settings.labels or settings.instances or image.grid or image.axes):
        yield (
            f"{start}, with its {len(planes)} planes pooled. If each is a class, score each plane "
            "by itself, or give each pixel one label and pass regions (--regions). If they are "
            "slices, say so with num_classes (--num-classes 2)."
        )


def _from_one_hot(
    image: Image, settings: MaskSettings, doubts: set[str]
) -> tuple[Image, int | None]:
    axes = possible_class_axes(_full_shape(image), image.axes, settings)
    if axes and math.prod(image.shape) > _READ_AT_ONCE and not isinstance(image, Decoded):
        axes = [axis for axis in axes if np.count_nonzero(_first_pixel(image, axis)) == 1]
    if not axes:
        return image, None
    samples = image.read()
    for axis in axes:
        if _is_one_hot(samples, axis):
            return _as_labels(image, samples, axis, settings), axis
    for axis in set(axes) & set(short_axes(samples.shape)):
        if not (image.channels or _is_space(image, axis)):
            doubts.update(_plane_doubts(image, samples, axis, settings))
    header = image.colour_table, image.lossy, image.grid, image.nodata, image.axes
    return Decoded(image.name, samples, image.shape, *header), None


def _first_pixel(image: Image, axis: int) -> Array:
    """Its values along an axis, of an image that may be too large to hold."""
    if axis == 0:
        return np.array([plane.flat[0] for plane in image.strips(1)])
    first = np.moveaxis(next(iter(image.strips(1))), axis, -1)
    return first.reshape(-1, first.shape[-1])[0]


def _from_scores(image: Image, axis: int, settings: MaskSettings) -> Image:
    samples, classes = image.read(), stated_classes(settings)
    if (image.channels or samples.dtype.kind != "f") and not _is_one_hot(samples, axis):
        if image.channels:
            return image  # It is colour.
        raise InputError(
            f"{image.name} has shape {samples.shape}, with one axis more than the labels of its "
            "ground truth, but is neither one-hot nor scores as floats. Take the argmax first."
        )
    if samples.dtype.kind == "f" and np.isnan(samples).any():
        raise InputError(f"{image.name}: its scores hold NaN. Check the model's output.")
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
