"""One image to score: its ground truth and its prediction, before either is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES
from cveval.images.image import Image

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks


@dataclass(frozen=True)
class Outlines:
    """The objects of one image, in the order in which they are painted, and each one's value."""

    name: str
    shape: tuple[int, ...]
    masks: "Masks"
    values: Array

    def paint(self) -> Array:
        """The label image, with 0 where there is no object."""
        from cveval.annotations.rle import decode

        dtype = np.uint8 if self.values.max(initial=0) < 256 else np.int64
        IMAGE_BYTES.check(int(np.prod(self.shape)) * np.dtype(dtype).itemsize, self.name)
        labels = np.zeros(self.shape, dtype, order="F")
        for row, value in enumerate(self.values.tolist()):
            np.copyto(labels, dtype(value), where=decode(self.masks, row).view(bool))
        return labels


class MaskPair(NamedTuple):
    """An image's name, and its two sides in files or in memory. A missing prediction is None."""

    name: str
    gt: str | Array | Image | Outlines
    pred: str | Array | Image | None
    # This case's own, which goes before the option and the header.
    spacing: tuple[float, ...] | None = None
