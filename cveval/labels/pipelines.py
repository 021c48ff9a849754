"""Label images from what Hugging Face's pipeline for image segmentation gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_classes
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.labels.settings import MaskSettings


def is_segments(given: object) -> bool:
    """Tell whether this is the output for one image: a list of dicts with a label and a mask."""
    first = given[0] if isinstance(given, list) and given else None
    return isinstance(first, Mapping) and {"label", "mask"} <= first.keys()


def painted(segments: list[Mapping[str, Any]], name: str, settings: MaskSettings) -> Array:
    """Give each pixel the number of its class, or of its segment if objects are scored."""
    labels, named = [str(one["label"]) for one in segments], dict(settings.class_names)
    values = np.arange(1, len(labels) + 1)
    if not settings.instances:
        found = find_classes(Catalog([*named], [*named.values()]), labels)
        if (found < 0).any():
            raise InputError(
                f"{name} has the labels {some(np.array(labels)[found < 0].tolist())}, whose "
                "numbers are unknown. Give class_names, such as the model's config.id2label."
            )
        values = np.array([*named])[found]
    masks = [np.asarray(one["mask"]) > 0 for one in segments]
    image, covered = np.zeros(masks[0].shape, np.int32), np.zeros(masks[0].shape, bool)
    for mask, value, label in zip(masks, values, labels, strict=True):
        if mask.shape != image.shape or (covered & mask).any():
            raise InputError(
                f"{name}: the mask of {brief(label)} overlaps another, or has another size. Score "
                "overlapping objects with evaluate_detections and iou_type segm."
            )
        image[mask] = value
        covered |= mask
    if not settings.instances and not covered.all():
        raise InputError(
            f'{name}: its segments leave pixels without a class. Run the pipeline with subtask="'
            'semantic", or paint those pixels with the class that they should count as.'
        )
    return image
