"""Turns the foreground of a mask into objects: its connected components."""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES
from cveval.base.threads import map_tasks
from cveval.images.image import is_among
from cveval.kernels.components import label_components
from cveval.labels.axes import refuse_planes
from cveval.labels.counting import GtDigest, open_pair, whole_labels
from cveval.labels.decode import void_values
from cveval.labels.numbering import LabelNumbering
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings


def connected_components(mask: Array, connectivity: int) -> Array:
    """Number the components of a boolean array from 1, in the order of their first pixels.

    Two pixels are neighbours if they lie one step apart along at most `connectivity` axes.
    """
    volume = np.ascontiguousarray(mask).view(np.uint8).reshape((1, 1, *mask.shape)[-3:])
    labels = np.zeros(volume.shape, np.int32)
    # Room for every run. Pages that are never written cost nothing.
    runs = math.prod(volume.shape[:2]) * ((volume.shape[2] + 1) // 2)
    label_components(volume, connectivity, labels, np.empty(runs + 1, np.int32))
    return labels.reshape(mask.shape)


def component_images(
    pair: MaskPair, settings: MaskSettings, threads: int, warnings: set[str]
) -> tuple[Array, Array, int]:
    """Give the components of both sides, with -1 for void ground truth, and the digest of `gt`."""
    assert settings.connectivity is not None
    connectivity, images = settings.connectivity, open_pair(pair, settings, warnings)
    refuse_planes(images[0], "components")
    IMAGE_BYTES.check(math.prod(images[0].shape), images[0].name)
    masks, voids = [], []
    maps = settings.label_map, settings.pred_label_map
    pixels, digest = (
        whole_labels(*images, settings, threads, warnings),
        GtDigest(images[0], settings),
    )
    digest.add(pixels[0])
    for values, image, changes in zip(pixels, images, maps, strict=True):
        is_void = is_among(values, void_values(image, settings))
        labels = LabelNumbering("mapped", changes).apply(values)
        if settings.ignore_index is not None:
            is_void |= labels == settings.ignore_index
        masks.append((labels != 0) & ~is_void)
        voids.append(is_void)
    gt, pred = map_tasks(lambda mask: connected_components(mask, connectivity), masks, threads)
    gt[voids[0]] = -1
    return gt, pred, digest.value
