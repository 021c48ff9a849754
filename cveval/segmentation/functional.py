"""The overlap of two binary masks."""

import numpy as np
from numpy.typing import ArrayLike

from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.errors import InputError, brief
from cveval.images.image import Image
from cveval.images.objects import object_images
from cveval.labels.decode import foreground
from cveval.labels.settings import checked_empty_score, checked_threshold


def mask_iou(
    a: ArrayLike, b: ArrayLike, *, threshold: float | None = None, empty_score: float | None = None
) -> float:
    """The intersection of two binary masks over their union.

    Parameters
    ----------
    a, b
        Arrays of one shape, with any number of axes. Each holds 0 and at most one other value,
        such as True, 1 or 255. For several classes, use `evaluate_masks`.
    threshold
        Make every value above this foreground, as for probabilities. Bools stay as they are.
    empty_score
        The result if both masks are empty. By default, NaN.

    Raises
    ------
    InputError
        If the shapes differ, or a mask is not binary and there is no `threshold`.

    Examples
    --------
    >>> mask_iou([1, 1, 0, 0], [0, 255, 0, 0])
    0.5
    """
    shared, total = _areas(a, b, threshold)
    return shared / (total - shared) if total else _of_empty_masks(empty_score)


def dice(
    a: ArrayLike, b: ArrayLike, *, threshold: float | None = None, empty_score: float | None = None
) -> float:
    """Twice the intersection of two binary masks over the sum of their areas.

    The parameters are those of `mask_iou`. Two empty masks give `empty_score`, by default NaN.

    Raises
    ------
    InputError
        If the shapes differ, or a mask is not binary and there is no `threshold`.

    Examples
    --------
    >>> dice([1, 1, 1, 0], [0.9, 0.2, 0.4, 0.1], threshold=0.5)
    0.5
    """
    shared, total = _areas(a, b, threshold)
    return 2 * shared / total if total else _of_empty_masks(empty_score)


def _of_empty_masks(empty_score: float | None) -> float:
    score = checked_empty_score(empty_score)
    return np.nan if score is None else score


def _areas(a: ArrayLike, b: ArrayLike, threshold: float | None) -> tuple[int, int]:
    """The area that the masks share, and the sum of their own."""
    threshold = checked_threshold(threshold)
    sides = [_one_image(a, "Mask a"), _one_image(b, "Mask b")]
    if isinstance(sides[0], Image) and isinstance(sides[1], Image):
        from cveval.images.align import aligned

        sides = [*aligned(sides[0], sides[1])]
    else:
        # A tensor keeps its axes of length 1, as its partner does.
        sides = [
            one if hasattr(one, "detach") else side for one, side in zip((a, b), sides, strict=True)
        ]
    first, second = (
        _binary(side.read() if isinstance(side, Image) else side, f"Mask {letter}", threshold)
        for side, letter in zip(sides, "ab", strict=True)
    )
    if first.shape != second.shape:
        raise InputError(f"The masks must have one shape, not {first.shape} and {second.shape}.")
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return int(np.count_nonzero(first & second)), int(total)


def _one_image(mask: ArrayLike, name: str) -> Image | ArrayLike:
    images = object_images(mask, name)
    return images[0] if images and len(images) == 1 else mask


def _binary(mask: ArrayLike, name: str, threshold: float | None) -> Array:
    values = np.atleast_1d(as_array(mask, name))
    inside = foreground(values, name, threshold)
    if threshold is None and values.dtype.kind != "b" and inside.any():
        level = values.max()
        if level < 1 or np.count_nonzero(values == level) != np.count_nonzero(inside):
            raise InputError(
                f"{name} is not binary: it holds {brief(np.unique(values))}. Pass threshold, "
                "compare it with one label, or score several classes with evaluate_masks."
            )
    return inside
