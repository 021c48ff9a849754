"""What `loadRes` writes into each result, and the areas and boxes of RLEs that it needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cveval.annotations.masks import measure
from cveval.base import limits
from cveval.base.aliases import Array
from cveval.formats.coco.shapes import masks_of
from cveval.kernels.instance_masks import Masks


def complete_results(results: list[dict[str, Any]], with_crowd: bool = True) -> None:
    """Add the id, the area and the missing shapes in place. The first result sets the kind."""
    first = results[0]
    if "caption" in first:
        for number, result in enumerate(results, 1):
            result["id"] = number
    elif "bbox" in first and not (isinstance(first["bbox"], list) and not first["bbox"]):
        for number, result in enumerate(results, 1):
            box = result["bbox"]
            left, top, width, height = box[0], box[1], box[2], box[3]
            if "segmentation" not in result:
                # `mask.outline`, without the price of a call for each result.
                right, bottom = left + width, top + height
                result["segmentation"] = [[left, top, left, bottom, right, bottom, right, top]]
            result["area"] = width * height
            result["id"] = number
            if with_crowd:
                result["iscrowd"] = 0
    elif "segmentation" in first:
        areas, boxes = measures(rle_masks([result["segmentation"] for result in results]))
        measured = zip(results, areas.astype(np.uint32), boxes, strict=True)
        for number, (result, area, box) in enumerate(measured, 1):
            result["area"] = area
            result.setdefault("bbox", box)
            result["id"] = number
            if with_crowd:
                result["iscrowd"] = 0
    elif "keypoints" in first:
        for number, result in enumerate(results, 1):
            x, y = np.asarray(result["keypoints"][0::3]), np.asarray(result["keypoints"][1::3])
            width, height = x.max() - x.min(), y.max() - y.min()
            result["area"], result["id"] = width * height, number
            result["bbox"] = [x.min(), y.min(), width, height]


def rle_masks(given: Any) -> Masks:
    """Check one compressed RLE or a list of them, and make their columns."""
    rles = [given] if isinstance(given, Mapping) else given
    for member in rles:
        if not isinstance(member["counts"], bytes | str):
            raise TypeError('"counts" must be bytes or text. frPyObjects compresses a list.')
    masks = masks_of(rles, _named)
    check_sizes(masks.size)
    return masks


def check_sizes(sizes: Array) -> None:
    """Refuse a mask of more pixels than the limit."""
    limits.PIXELS.check(int(sizes.prod(axis=1, dtype=float).max(initial=0)), "A mask")


def measures(masks: Masks) -> tuple[Array, Array]:
    """Compute the areas and boxes of masks, which are checked on the way."""
    count = len(masks.kind)
    areas, boxes = np.full(count, np.nan), np.full((count, 4), np.nan)
    measure(masks, np.arange(count), areas, boxes, _named)
    return areas, boxes


def _named(row: int) -> str:
    return f"Mask {row}"
