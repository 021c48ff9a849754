"""What `loadRes` writes into each result."""

from typing import Any

import numpy as np

from cveval.compat import mask


def complete_results(results: list[dict[str, Any]], with_crowd: bool = True) -> None:
    """Add the id, the area and the missing shapes in place. The first result sets the kind."""
    first, flags = results[0], {"iscrowd": 0} if with_crowd else {}
    if "caption" in first:
        for number, result in enumerate(results, 1):
            result["id"] = number
    elif "bbox" in first and not (isinstance(first["bbox"], list) and not first["bbox"]):
        for number, result in enumerate(results, 1):
            box = result["bbox"]
            if "segmentation" not in result:
                result["segmentation"] = [mask.outline(box)]
            result["area"], result["id"] = box[2] * box[3], number
            result |= flags
    elif "segmentation" in first:
        areas, boxes = mask.measures(mask._masks([result["segmentation"] for result in results]))
        measured = zip(results, areas.astype(np.uint32), boxes, strict=True)
        for number, (result, area, box) in enumerate(measured, 1):
            result["area"] = area
            result.setdefault("bbox", box)
            result["id"] = number
            result |= flags
    elif "keypoints" in first:
        for number, result in enumerate(results, 1):
            x, y = np.asarray(result["keypoints"][0::3]), np.asarray(result["keypoints"][1::3])
            width, height = x.max() - x.min(), y.max() - y.min()
            result["area"], result["id"] = width * height, number
            result["bbox"] = [x.min(), y.min(), width, height]
