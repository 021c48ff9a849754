"""Puts the predictions on the ground truth's images and classes."""

from dataclasses import replace

import numpy as np

from cveval.detection.columns import Annotations
from cveval.errors import InputError, some


def join(gt: Annotations, pred: Annotations) -> Annotations:
    """The predictions with the ground truth's catalogs. An unknown class is -1, with a warning."""
    images = gt.images.find(pred.images.ids)
    if (images < 0).any():
        unknown = [pred.images.ids[at] for at in np.flatnonzero(images < 0)]
        raise InputError(
            f"{pred.source}: it has results for images that {gt.source} does not list: "
            f"{some(unknown)}. Check that both files are of the same split."
        )
    classes, warnings = gt.classes.find(pred.classes.ids), list(pred.warnings)
    if (classes < 0).any():
        unknown = sorted((pred.classes.ids[at] for at in np.flatnonzero(classes < 0)), key=str)
        warnings.append(
            f"{pred.source}: {(classes < 0)[pred.label].sum()} detections are not scored, since "
            f"{gt.source} has no category with their id ({some(unknown)}). The category ids may be "
            "shifted by one, or numbered without gaps; `cveval explain` tries those readings."
        )
    joined = pred.with_images(gt.images, images).with_classes(gt.classes, classes)
    return replace(joined, warnings=warnings)
