"""`COCO.showAnns`."""

from typing import Any

import numpy as np

from cveval.compat import mask
from cveval.errors import import_extra

_CROWD_COLOUR = (0.0, 0.65, 0.4)


def show_annotations(coco: Any, annotations: Any, draw_boxes: bool) -> int | None:
    """Draw masks, skeletons and perhaps boxes, or print captions. Returns 0 for an empty list."""
    if not len(annotations):
        return 0
    if not {"segmentation", "keypoints"} & annotations[0].keys():
        if "caption" not in annotations[0]:
            raise Exception("datasetType not supported")
        print(*(annotation["caption"] for annotation in annotations), sep="\n")
        return None
    axes = import_extra("matplotlib.pyplot", "report").gca()
    axes.set_autoscale_on(False)
    for number, annotation in enumerate(annotations):
        colour = tuple(np.random.default_rng(number).uniform(0.4, 1, 3))
        segmentation = annotation.get("segmentation", [])
        if isinstance(segmentation, list):
            for part in segmentation:
                axes.fill(part[0::2], part[1::2], fc=(*colour, 0.4), ec=colour, linewidth=2)
        else:
            tint = _CROWD_COLOUR if annotation.get("iscrowd") else colour
            axes.imshow(coco.annToMask(annotation)[..., None] * np.array([*tint, 0.5]))
        if isinstance(annotation.get("keypoints"), list):
            points = np.reshape(annotation["keypoints"], (-1, 3))
            for bone in coco.cats[annotation["category_id"]].get("skeleton", ()):
                ends = points[np.subtract(bone, 1)]
                if (ends[:, 2] > 0).all():
                    axes.plot(ends[:, 0], ends[:, 1], color=colour, linewidth=3)
            x, y, visibility = points[points[:, 2] > 0].T
            rims = [colour if seen > 1 else "black" for seen in visibility]
            axes.scatter(x, y, s=60, color=colour, edgecolors=rims, zorder=3)
        if draw_boxes:
            corners = mask.outline(annotation["bbox"])
            axes.fill(corners[0::2], corners[1::2], fill=False, ec=colour, linewidth=2)
    return None
