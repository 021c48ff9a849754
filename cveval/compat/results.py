"""What `loadRes` writes into each result."""

from typing import Any

import numpy as np

from cveval.compat import mask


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
        areas, boxes = mask.measures(mask._masks([result["segmentation"] for result in results]))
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
