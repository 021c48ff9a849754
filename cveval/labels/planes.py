"""Multi-label masks, which have a plane for each class: finding them, and reading each plane."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import as_array, bare, cast, on_device, widened
from cveval.errors import InputError
from cveval.images.image import Decoded, Image, is_among
from cveval.labels.axes import (
    READ_AT_ONCE,
    end_axes,
    full_shape,
    is_one_hot,
    is_space,
    stated_classes,
)
from cveval.labels.cells import count_piece, image_digest
from cveval.labels.decode import foreground, with_voids_filled
from cveval.labels.settings import MaskSettings, plane_clashes

# The label of void in a plane that has been read, beside 0 and 1.
PLANE_VOID = 2
# What an image was found to hold. A set must agree on some of these.
ONE_HOT, OVERLAPPING, LOGITS, PROBABILITIES = "one-hot", "overlapping", "logits", "probabilities"
GT_1, GT_255, CLASS_AXIS = "0 and 1", "0 and 255", "class axis"

_FEW_PLANES = 8
_SAMPLED = 1 << 24
# Resampling and half precision take probabilities about this far past 0 and 1.
_OVERSHOOT = 0.01
_BACKGROUND_NAMES = ("background", "bg", "_background_", "__background__", "0")
_IF_SLICES = "If they are slices or images, pass multilabel=False (--no-multilabel)."
SAY_WHICH = f"If each plane is a class, pass multilabel (--multilabel). {_IF_SLICES}"
_SCORE_APART = f"If each plane is a class, score it by itself. {_IF_SLICES}"


class Opened(NamedTuple):
    """Both sides, and the axis of classes of each if the image is multi-label."""

    gt: Image
    pred: Image | None
    axes: tuple[int | None, int | None] | None = None
    is_one_hot: bool = False


def find_planes(gt: Image, pred: Image | None, settings: MaskSettings, is_volume: bool) -> Opened:
    """Decide whether an image is multi-label, and refuse one that could be a volume as well.

    `is_volume` says that the caller gave a spacing for three axes.
    """
    if settings.multilabel:
        return _as_told(_in_memory(gt), pred and _in_memory(pred), settings)
    shape = full_shape(gt)
    is_spatial = is_volume and len(shape) == 3 and "C" not in gt.axes
    ends = [] if is_spatial else suspect_axes(shape, gt.axes, settings)
    if not (ends := [axis for axis in ends if not is_space(gt, axis)]):
        return Opened(gt, pred)
    is_long = min(shape) > _FEW_PLANES and stated_classes(settings) not in shape
    is_huge = is_long and "C" not in gt.axes and math.prod(shape) > READ_AT_ONCE
    if is_huge and not _starts_as_planes(gt, ends[0], settings):
        return Opened(gt, pred)  # It is read in pieces.
    remedy = _SCORE_APART if settings.soft or settings.instances else SAY_WHICH
    gt, pred = _in_memory(gt), pred and _in_memory(pred)
    gt_samples, pred_samples = gt.read(), gt.read() if pred is None else pred.read()
    is_paired = pred_samples.ndim == gt_samples.ndim
    if _is_colour(gt, settings) and (pred is None or not is_paired or _is_colour(pred, settings)):
        return Opened(gt, pred)
    is_binary = is_paired and _is_binary(pred_samples, pred or gt, settings)
    is_one = [axis for axis in ends if not settings.soft and is_one_hot(gt_samples, axis)]
    if is_one:
        if not is_binary or pred_samples.shape != shape:
            return Opened(gt, pred)
        if is_one_hot(pred_samples, is_one[0]):
            return Opened(gt, pred, is_one_hot=True)
    has_scores = is_paired and not is_binary and _are_scores(pred_samples, settings)
    has_planes = settings.threshold is not None or _is_binary(gt_samples, gt, settings)
    if has_planes and (is_binary or has_scores):
        fitting = [axis for axis in is_one or ends if shape[axis] == stated_classes(settings)]
        if len(fitting) == 1 and not any(plane_clashes(settings).values()):
            # Two planes of two classes may be two slices of a background and a foreground.
            is_plain = shape[fitting[0]] > 2 or len(shape) > 3 or "C" in gt.axes or is_one
            if is_plain or not has_background(settings):
                return _as_told(gt, pred, settings)
        is_filled = fitting or gt_samples.any() or pred_samples.any()
        if is_filled and (fitting or not all(_are_slices(gt_samples, n, settings) for n in ends)):
            raise InputError(
                f"{gt.name} has shape {shape}, and its {shape[(fitting or ends)[0]]} planes could "
                f"be classes or slices. {remedy}"
            )
    if "C" in gt.axes and len(shape) == 3:
        raise InputError(f"{gt.name}: its axes are {gt.axes}, and it is not one-hot. {remedy}")
    return Opened(gt, pred)


def suspect_axes(shape: tuple[int, ...], letters: str, settings: MaskSettings) -> list[int]:
    """The axes of an image that may be a plane for each class, where no option has said."""
    classes = stated_classes(settings)

    def fits(size: int, least_other: int) -> bool:
        if classes and (settings.threshold is None or len(shape) > 3):
            # The background may have no plane.
            return size == classes or (size == classes - 1 and size < least_other)
        return size < least_other

    return end_axes(shape, letters, fits) if settings.multilabel is None else []


def as_images(gt: Any, pred: Any, settings: MaskSettings) -> tuple[Any, Any]:
    """Put two arrays of three axes in lists if they are one image's planes, and not a stack."""
    shape = tuple(getattr(gt, "shape", ()))
    are_arrays = all(len(getattr(side, "shape", ())) == 3 for side in (gt, pred))
    # An image of nibabel's is no array, and is never taken for a stack.
    if not (are_arrays and all(shape)) or any(hasattr(side, "dataobj") for side in (gt, pred)):
        return gt, pred
    if settings.multilabel:
        return [gt], [pred]
    axes, classes = suspect_axes(shape, "", settings), stated_classes(settings)
    is_last = axes == [2] and shape[2] < min(shape[:2])
    if is_last and (shape[2] <= max(_FEW_PLANES, classes or 0) or _ends_in_planes(gt, settings)):
        return [gt], [pred]
    # A batch of two binary masks is too ordinary to refuse.
    fits = 0 in axes and shape[0] == classes and (shape[0] > 2 or not has_background(settings))
    if fits and _is_multi_hot(gt) and not _has_labels(_numbers(pred)):
        raise InputError(
            f"The ground truth has shape {shape} and no label above 1, so it could be one image "
            f"with a plane for each of the {classes} classes, or a stack. {SAY_WHICH}"
        )
    return gt, pred


def has_class_axis(pred: Any, settings: MaskSettings) -> bool:
    """Whether predictions have a score for each class of a preset, which tells their numbering."""
    if settings.preset is None:
        return False
    is_list = isinstance(pred, list | tuple) and len(pred) > 0
    shape = tuple(getattr(pred[0] if is_list else pred, "shape", ()))[not is_list :]
    return len(shape) == 3 and stated_classes(settings) in shape[::2]


def plane_settings(settings: MaskSettings) -> MaskSettings:
    """The settings under which one plane from `read_planes` is a binary image."""
    return MaskSettings(
        labels=range(2), ignore_index=PLANE_VOID, resize=settings.resize, extent=settings.extent
    )


def read_planes(
    opened: Opened, settings: MaskSettings
) -> tuple[Iterator[tuple[Image, Image | None]], set[str], int]:
    """Both sides of each class, as 0, 1 and `PLANE_VOID`; what they held; and the digest."""
    assert opened.axes is not None
    found: set[str] = set()
    gt = _gt_planes(opened.gt, opened.axes[0], settings, found)
    classes = (gt == 1).sum(0, dtype=np.int32)
    if (classes > 1).any():
        found.add(OVERLAPPING)
    digest = _digest(gt, opened.axes[0] is not None and bool((classes == 1).all()))
    gt_images = _plane_images(opened.gt, gt, opened.axes[0])
    if opened.pred is None:
        return ((image, None) for image in gt_images), found, digest
    pred = _pred_planes(opened.pred, opened.axes[1], settings, found)
    return (
        zip(gt_images, _plane_images(opened.pred, pred, opened.axes[1]), strict=True),
        found,
        digest,
    )


def _digest(planes: Array, is_one_hot: bool) -> int:
    """Planes that are one-hot have the digest of their labels: a prediction may make them those."""
    if is_one_hot and planes.max() == 1:
        planes = planes.argmax(0)
    return image_digest(count_piece(planes, planes)[1], planes.shape)


def _numbers(side: Any) -> Any:
    """An array or a tensor that can be summed and compared, on the device where it lies."""
    return cast(widened(bare(side)), "int64") if on_device(side) else as_array(side, "A mask")


def _ends_in_planes(side: Any, settings: MaskSettings) -> bool:
    """Whether a binary array goes on along its first axis as an image does, but not its last."""
    if _has_labels(_numbers(side)):
        return False
    samples = as_array(side, "A mask")
    return not _are_slices(samples, 2, settings) and _are_slices(samples, 0, settings)


def _is_multi_hot(side: Any) -> bool:
    values = _numbers(side)
    return bool(not _has_labels(values) and values.max() > 0 and (values.sum(0) != 1).any())


def _has_labels(values: Any) -> bool:
    """Whether some value is too large for a plane, and is not its void."""
    return bool(((values > 1) & (values != 255)).any())


def _as_told(gt: Image, pred: Image | None, settings: MaskSettings) -> Opened:
    for image in (gt, pred):
        if image is not None and image.segments:
            raise InputError(
                f"{image.name} names its segments, and its layers are not classes. Export a plane "
                "for each class, in one order for all files."
            )
    gt_axis = _class_axis(gt, stated_classes(settings))
    if pred is None:
        return Opened(gt, None, (gt_axis, None))
    if pred.read().shape == gt.read().shape and not pred.axes:
        return Opened(gt, pred, (gt_axis, gt_axis))
    classes = 1 if gt_axis is None else gt.read().shape[gt_axis]
    return Opened(gt, pred, (gt_axis, _class_axis(pred, classes)))


def _class_axis(image: Image, classes: int | None) -> int | None:
    """None for an image that is the single plane of a single class."""
    shape = image.read().shape
    if len(shape) < 3 and classes == 1:
        return None
    ends = [0, len(shape) - 1] if len(shape) in (3, 4) else []
    if ends and ("C" in image.axes or (image.channels and image.axes)):
        ends = [image.axes.index("C") if "C" in image.axes else ends[1]]
    ends = [axis for axis in ends if not is_space(image, axis)] or ends
    if classes is not None:
        ends = [axis for axis in ends if shape[axis] == classes]
    elif len(ends) > 1 and (shape[0] == min(shape) or shape[0] <= _FEW_PLANES < shape[-1]):
        ends = ends[:1]
    elif len(ends) > 1 and min(shape[:-1]) > shape[-1]:
        ends = ends[1:]
    # Where the stated number fits both ends, the classes come first, as in PyTorch.
    if len(ends) > 1 and classes is None:
        raise InputError(
            f"{image.name} has shape {shape}, so its classes could be the first axis or the last. "
            "Give their number with num_classes (--num-classes)."
        )
    if not ends:
        count = "each class" if classes is None else f"each of {classes} classes"
        raise InputError(
            f"{image.name} has shape {shape}, but a multi-label mask has a plane for {count}, "
            "along its first axis or its last. For labels, leave out multilabel (--multilabel) "
            "and threshold."
        )
    return ends[0]


def _in_memory(image: Image) -> Image:
    """With sound values under its mask. What is read here is not read again."""
    image = with_voids_filled(image)
    return image if isinstance(image, Decoded) else image.with_samples(image.read())


def _is_colour(image: Image, settings: MaskSettings) -> bool:
    """Whether the last axis of an array is RGB: grey, or with values that are no planes'."""
    if not image.channels:
        return False
    samples = image.read()
    is_grey = (samples[..., :1] == samples[..., 1:3]).all()
    return bool(is_grey or samples.max() > 1 or (settings.palette and not settings.preset))


def _is_binary(samples: Array, image: Image, settings: MaskSettings) -> bool:
    allowed = [0, 1, 255, *settings.voids, *_nodata(image)]
    # One row rules out nearly all scores.
    parts = (samples[(0,) * (samples.ndim - 1)], samples)
    return samples.dtype.kind == "b" or all(is_among(part, allowed).all() for part in parts)


def _are_scores(samples: Array, settings: MaskSettings) -> bool:
    """Floats that are all whole numbers are labels."""
    if settings.threshold is not None or settings.soft:
        return True
    return samples.dtype.kind == "f" and bool(samples.min() < 0 or (samples % 1).any())


def has_background(settings: MaskSettings) -> bool:
    """Tell whether class 0 has no name, or that of a background."""
    return dict(settings.class_names).get(0, "0").lower() in _BACKGROUND_NAMES


def _are_slices(samples: Array, axis: int, settings: MaskSettings) -> bool:
    """Whether there are many planes, and each is more like the next than like the others."""
    if samples.ndim > 3 or samples.shape[axis] <= _FEW_PLANES:
        return False
    if settings.instances:
        return True  # Small lesions need not go on.
    planes = np.moveaxis(samples > (settings.threshold or 0), axis, 0)
    count, areas = len(planes), [np.count_nonzero(plane) for plane in planes]
    depths = planes.sum(0, dtype=np.min_scalar_type(count)).astype(np.int64).ravel()
    # The pixels that neighbours share; their most; and their mean over all orders of the planes.
    shared, most = np.count_nonzero(planes[1:] & planes[:-1]), sum(areas) - max(areas)
    in_any_order = int(depths @ depths - sum(areas)) / count
    return bool(3 * (shared - in_any_order) >= most - in_any_order)


def _starts_as_planes(image: Image, axis: int, settings: MaskSettings) -> bool:
    """Judge an image that may be too large to hold by a sample of its first planes or rows."""
    shape = image.shape
    if len(shape) != 3:
        return False
    if axis:
        sample = next(iter(image.strips(max(1, _SAMPLED // math.prod(shape[1:])))))
    else:
        step = 1 + math.isqrt(2 * _FEW_PLANES * math.prod(shape[1:]) // _SAMPLED)
        first = islice(image.strips(1), 2 * _FEW_PLANES)
        sample = np.concatenate([plane[:, ::step, ::step].copy() for plane in first])
    return _is_binary(sample, image, settings) and not _are_slices(sample, axis, settings)


def _planes(image: Image, axis: int | None, voids: list[float]) -> tuple[Array, Array]:
    """The samples with the classes first and 0 for void, and where they are void."""
    samples = image.read()[None] if axis is None else np.moveaxis(image.read(), axis, 0)
    is_void = is_among(samples, voids)
    if image.mask is not None:
        is_void |= image.mask.read()
    return np.where(is_void, False, samples) if is_void.any() else samples, is_void


def _nodata(image: Image) -> list[float]:
    return [image.nodata] if image.nodata else []


def _gt_planes(image: Image, axis: int | None, settings: MaskSettings, found: set[str]) -> Array:
    is_guessed = settings.void_is_default and settings.ignore_index is not None
    voids = [*_nodata(image), *(() if is_guessed else settings.voids)]
    samples, is_void = _planes(image, axis, voids)
    has_1 = bool((samples == 1).any())
    if is_guessed and has_1:
        is_void |= samples == 255
    is_set = (samples != 0) & ~is_void
    if not (is_set & (samples != (1 if has_1 else 255))).any():
        found.update([GT_1 if has_1 else GT_255] if is_set.any() else [])
    elif settings.threshold is not None:
        is_set = foreground(samples, image.name, settings.threshold)
    else:
        raise InputError(
            f"{image.name}: a plane holds {samples[is_set & (samples != 1)][0]:g}, but the planes "
            "of a multi-label ground truth hold 0 and 1. If that marks unlabelled pixels, pass it "
            "as ignore_index (--ignore-index); for soft masks, pass threshold (--threshold)."
        )
    return np.where(is_void, np.uint8(PLANE_VOID), is_set)


def _pred_planes(image: Image, axis: int | None, settings: MaskSettings, found: set[str]) -> Array:
    samples, _ = _planes(image, axis, _nodata(image))
    threshold = settings.threshold
    if threshold is None and samples.dtype.kind != "b":
        least, most, threshold = float(samples.min()), float(samples.max()), 0.0
        if most != most or (most in (0, 1, 255) and is_among(samples, (0, most)).all()):
            pass  # NaN is refused below.
        elif samples.dtype.kind == "f" and least >= -_OVERSHOOT and most <= 1 + _OVERSHOOT:
            threshold = 0.5
            found.add(PROBABILITIES)
        elif samples.dtype.kind == "f" and least < 0:
            found.add(LOGITS)
        else:
            raise InputError(
                f"{image.name}: its planes hold values from {least:g} to {most:g}, so their scale "
                "is not known. Pass threshold (--threshold): 0 for logits, or 127 for 8 bits."
            )
    return foreground(samples, image.name, threshold).view(np.uint8)


def _plane_images(image: Image, planes: Array, axis: int | None) -> Iterator[Image]:
    grid, letters = image.grid, image.letters
    if axis is not None and is_space(image, axis):
        grid, letters = None, ""  # The header does not describe what the file holds.
    elif axis is not None:
        letters = letters[:axis] + letters[axis + 1 :]
        if grid and grid.spacing and len(grid.spacing) == planes.ndim:
            grid = grid._replace(spacing=grid.spacing[:axis] + grid.spacing[axis + 1 :])
    return (Decoded(image.name, plane, plane.shape, grid=grid, axes=letters) for plane in planes)
