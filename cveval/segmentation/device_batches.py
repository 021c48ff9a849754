"""Decides what of a batch can be reduced on its accelerator, by the rules of the host."""

from collections.abc import Sequence
from typing import NamedTuple

from cveval.base.tensors import Tensor, comparable, host_type, on_device, widened
from cveval.images.objects import grids_matter
from cveval.labels.axes import (
    possible_class_axes,
    score_axes,
    stated_classes,
)
from cveval.labels.cells import Counted
from cveval.labels.counting import with_voids_marked
from cveval.labels.device import count_on_device, labels_on_device
from cveval.labels.planes import ONE_HOT, suspect_axes
from cveval.labels.settings import MaskSettings


class Reduced(NamedTuple):
    """Both sides with any scores turned into labels, and each image's counts if they are known."""

    gt: object
    pred: object
    # Each with what its planes held.
    counted: list[tuple[Counted, tuple[str, ...]]] | None = None


def reduced(
    gt: Tensor, pred: Tensor, settings: MaskSettings, has_contours: bool = False
) -> Reduced:
    """Whatever is odd comes back as it was, for the host to read or to refuse."""
    is_colour = settings.palette is not None and settings.preset is None
    if settings.multilabel or is_colour:
        return Reduced(gt, pred)
    if grids_matter(gt, pred, is_measured=has_contours):
        return Reduced(gt, pred)
    stacks = _paired_stacks(gt, pred, settings)
    labelled = [pair for both in stacks if (pair := _as_labels(*both, settings))]
    if not labelled or len(labelled) < len(stacks):
        return Reduced(gt, pred)
    # Told before the planes are gone, as the host tells it.
    readings = [
        (ONE_HOT,) if _are_one_hot(*both, labels, settings) else ()
        for both, (labels, _) in zip(stacks, labelled, strict=True)
        for _ in range(len(labels))
    ]
    if isinstance(gt, list | tuple):
        gt, pred = ([stack[0] for stack in side] for side in zip(*labelled, strict=True))
    else:
        gt, pred = labelled[0]
    needs_pixels = has_contours or settings.instances or settings.instance_weighted
    if needs_pixels or any(
        _shows_only_in_pixels(stack, settings) for pair in labelled for stack in pair
    ):
        return Reduced(gt, pred)
    if (counted := count_on_device(gt, pred, settings)) is None:
        return Reduced(gt, pred)
    marked = (
        Counted(with_voids_marked(cells, (None, None), settings), digest)
        for cells, digest in counted
    )
    return Reduced(gt, pred, list(zip(marked, readings, strict=True)))


def _paired_stacks(
    gt: Tensor, pred: Tensor, settings: MaskSettings
) -> Sequence[tuple[Tensor, Tensor]]:
    """Tensors whose first axis goes over the same images. None of them, if that is not sure."""
    if isinstance(gt, list | tuple) and isinstance(pred, list | tuple):
        are_images = all(on_device(one) and one.ndim > 1 for one in (*gt, *pred))
        is_paired = are_images and len(gt) == len(pred)
        return [(a[None], b[None]) for a, b in zip(gt, pred, strict=True)] if is_paired else []
    if not (on_device(gt) and on_device(pred)) or min(gt.ndim, pred.ndim) < 2:
        return []
    if gt.ndim == pred.ndim == 2:
        return [(gt[None], pred[None])]
    for side in (gt, pred):
        # Three axes may also be one image, with its classes or with a single channel.
        if side.ndim == 2 or (
            side.ndim == 3 and (side.shape[2] == 1 or _hot(side[None], settings))
        ):
            return []
    return [(gt, pred)] if len(gt) == len(pred) else []


def _as_labels(gt: Tensor, pred: Tensor, settings: MaskSettings) -> tuple[Tensor, Tensor] | None:
    gt, pred = (stack.reshape(len(stack), *_image_shape(stack)) for stack in (gt, pred))
    axes = []
    if hot := _hot(gt, settings):
        axes = [hot[1]] if pred.shape == gt.shape else []
        gt = hot[0]
    if gt.ndim > 4 or (settings.threshold is not None and (hot or pred.shape != gt.shape)):
        return None
    if pred.shape == gt.shape:
        return gt, pred
    for axis in axes or score_axes(tuple(pred.shape[1:]), tuple(gt.shape[1:]), settings)[:1]:
        dtype = host_type(pred)
        if dtype is not None and stated_classes(settings) in (None, pred.shape[axis + 1]):
            is_hard = dtype.kind != "f" or _has_hard_image(pred)
            labels = labels_on_device(pred, axis + 1, one_hot=is_hard)
            return None if labels is None else (gt, labels)
    return None


def _has_hard_image(scores: Tensor) -> bool:
    """Whether some image holds nothing but 0 and 1, which are then decisions and not scores."""
    # One row of each rules out nearly all scores.
    parts = scores[(slice(None), *(0,) * (scores.ndim - 2))], scores
    rows = (widened(part).reshape(len(part), -1) for part in parts)
    return all(bool(((row == 0) | (row == 1)).all(1).any()) for row in rows)


def _are_one_hot(gt: Tensor, pred: Tensor, labels: Tensor, settings: MaskSettings) -> bool:
    """Whether the two stacks that gave these labels were both one-hot."""
    shape = _image_shape(gt)
    has_planes = _image_shape(pred) == shape != _image_shape(labels)
    return bool(has_planes and suspect_axes(shape, "", settings) and _has_hard_image(pred))


def _hot(stack: Tensor, settings: MaskSettings) -> tuple[Tensor, int] | None:
    """The labels and an image's axis of classes, if every image of the stack is one-hot."""
    for axis in possible_class_axes(tuple(stack.shape[1:]), "", settings):
        if (labels := labels_on_device(stack, axis + 1, one_hot=True)) is not None:
            return labels, axis
    return None


def _shows_only_in_pixels(stack: Tensor, settings: MaskSettings) -> bool:
    """Planes that may be classes, and a threshold's voids and scale, show only in the pixels."""
    threshold = settings.threshold
    if suspect_axes(tuple(stack.shape[1:]), "", settings):
        # An image with any other label is a volume.
        values = comparable(stack).reshape(len(stack), -1)
        is_plain = ((values > 1) & (values < 255)).any(1).all()
        if threshold is not None or settings.voids not in ((), (255,)) or not is_plain:
            return True
    if threshold is None:
        return False
    if settings.stored_voids:
        return True
    return threshold > 0 and float(comparable(stack).max()) > 255 * threshold


def _image_shape(stack: Tensor) -> tuple[int, ...]:
    lengths = list(stack.shape[1:])
    while len(lengths) > 2 and 1 in lengths:
        lengths.remove(1)
    return tuple(lengths)
