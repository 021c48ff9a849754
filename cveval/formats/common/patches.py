"""Masks that a labelling tool stores as a small bitmap at some place in the image."""

from collections.abc import Sequence

import numpy as np

from cveval.annotations import rle
from cveval.annotations.masks import measure
from cveval.base import limits
from cveval.errors import InputError
from cveval.formats.coco.shapes import masks_of
from cveval.formats.common.raw import Outline, Patch


def united(outline: Outline, patches: Sequence[Patch], size: Sequence[float], place: str) -> object:
    """The COCO segmentation of all the parts of one object."""
    if not patches:
        return outline
    width, height = map(int, size)
    if not width or not height:
        raise InputError(
            f"{place}: a mask needs the size of its image, which is not stated. Give the folder "
            "of the images with images (--images)."
        )
    limits.PIXELS.check(width * height, place)
    parts: list[object] = [_runs(patch, width, height) for patch in patches]
    parts += [outline] if outline else []
    if (count := len(parts)) == 1:
        return parts[0]
    masks = masks_of(parts, lambda _: place)
    masks.size[:] = height, width
    measure(masks, np.arange(count), np.zeros(count), np.zeros((count, 4)), lambda _: place)
    return {"size": (height, width), "counts": rle.merge(masks, 0, count)}


def _runs(patch: Patch, width: int, height: int) -> dict[str, object]:
    """COCO's runs down the columns of the image, which is never held as a bitmap."""
    left, top = min(max(patch.left, 0), width), min(max(patch.top, 0), height)
    inside = patch.bitmap[max(-patch.top, 0) :, max(-patch.left, 0) :]
    columns = np.pad(inside[: height - top, : width - left].T, ((0, 0), (1, 1)))
    column, row = np.nonzero(columns[:, 1:] != columns[:, :-1])
    edges = (left + column.astype(np.int64)) * height + top + row
    return {"size": (height, width), "counts": np.diff(edges, prepend=0, append=width * height)}
