"""`pycocotools.mask`: run-length encoded masks, as dicts with "size" and "counts"."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cveval.annotations import rle
from cveval.annotations.masks import polygon_masks
from cveval.base import limits
from cveval.base.aliases import Array
from cveval.compat.pycocotools import one_mask
from cveval.compat.shared.results import check_sizes, measures, rle_masks
from cveval.errors import InputError, warn
from cveval.geometry.base import full_matrix
from cveval.geometry.boxes import box_similarity
from cveval.geometry.masks import overlap_similarity
from cveval.kernels.instance_masks import POLYGONS, Masks
from cveval.kernels.one_mask import AREA, BOX, EDGES

Rle = dict[str, Any]

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]


def encode(bimask: Any) -> Any:
    """One RLE for a (height, width) array, or a list of them for (height, width, n)."""
    bitmaps = np.asarray(bimask)
    if bitmaps.dtype not in (np.uint8, np.bool_) or bitmaps.ndim not in (2, 3):
        raise ValueError(
            f"A mask must be a uint8 array of 2 or 3 dimensions, not {bitmaps.dtype} of shape "
            f"{bitmaps.shape}."
        )
    if bitmaps.ndim == 2:
        return {"size": list(bitmaps.shape), "counts": rle.encode(bitmaps)}
    return [encode(bitmaps[:, :, index]) for index in range(bitmaps.shape[2])]


def decode(rleObjs: Any) -> Array:
    """A (height, width) uint8 array for one RLE, or (height, width, n) for a list."""
    if (bitmap := one_mask.measured(rleObjs, EDGES)) is not None:
        return bitmap
    if type(rleObjs) is list and len(rleObjs) == 1 and type(rleObjs[0]) is dict:
        return decode(rleObjs[0])[:, :, None]
    masks = rle_masks(rleObjs)
    if len(np.unique(masks.size, axis=0) if len(masks.size) > 1 else masks.size) > 1:
        raise ValueError("Masks of different sizes cannot be decoded into one array.")
    bitmaps = [rle.decode(masks, row) for row in range(len(masks.size))]
    if isinstance(rleObjs, Mapping):
        return bitmaps[0]
    return np.array([bitmap.T for bitmap in bitmaps] or np.empty((0, 0, 0)), np.uint8).T


def area(rleObjs: Any) -> Any:
    """The number of set pixels, as uint32: one for one RLE, or an array for a list."""
    if (found := one_mask.measured(rleObjs, AREA)) is not None:
        return found
    if (each := one_mask.of_few(rleObjs, AREA)) is not None:
        return each
    areas = measures(rle_masks(rleObjs))[0].astype(np.uint32)
    return areas[0] if isinstance(rleObjs, Mapping) else areas


def toBbox(rleObjs: Any) -> Array:
    """The xywh box of one RLE, or an (n, 4) array for a list."""
    if (found := one_mask.measured(rleObjs, BOX)) is not None:
        return found
    if (each := one_mask.of_few(rleObjs, BOX)) is not None:
        return each
    boxes = measures(rle_masks(rleObjs))[1]
    return boxes[0] if isinstance(rleObjs, Mapping) else boxes


def merge(rleObjs: Any, intersect: Any = 0) -> Rle:
    """The union or intersection of a list of RLEs; of size [0, 0] unless they share one size."""
    if type(rleObjs) is list and (found := one_mask.merged(rleObjs, intersect)):
        return found
    masks = rle_masks(list(rleObjs))
    if not len(masks.size) or (masks.size != masks.size[0]).any():
        return {"size": [0, 0], "counts": b""}
    size, count = masks.size[0].tolist(), len(masks.size)
    counts = masks.text.tobytes() if count == 1 else rle.merge(masks, 0, count, bool(intersect))
    return {"size": size, "counts": counts}


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """The IoU of boxes or RLEs, predictions by ground truth; [] if either side is empty.

    Masks of different sizes give -1 where their boxes overlap.
    """
    preds, gts = _shapes(dt), _shapes(gt)
    crowd = np.array(pyiscrowd, np.uint8).reshape(-1) != 0
    if not len(dt) or not len(gt):
        return []
    if len(crowd) != len(gt):
        raise AssertionError(
            f"The ground truth has {len(gt)} objects, but {len(crowd)} crowd flags."
        )
    if isinstance(preds, Masks) and isinstance(gts, Masks):
        return np.asfortranarray(_mask_iou(preds, gts, crowd))
    if isinstance(preds, Masks) or isinstance(gts, Masks):
        raise Exception("Both sides must be boxes, or both RLEs.")
    return np.asfortranarray(full_matrix(box_similarity(gts, preds, crowd), len(dt), len(gt)))


def frPyObjects(pyobj: Any, h: Any, w: Any) -> Any:
    """RLEs from an (n, 4) array of boxes, a list of polygons, or uncompressed RLEs."""
    if isinstance(pyobj, np.ndarray):
        if pyobj.ndim != 2:
            raise ValueError(f"Boxes must have shape (n, 4), not {pyobj.shape}.")
        return _rasterized(
            [[outline(box)] for box in pyobj.astype(np.float64)], [(h, w)] * len(pyobj)
        )
    if isinstance(pyobj, dict) and "counts" in pyobj and "size" in pyobj:
        lengths = np.array(pyobj["counts"], np.uint32)
        if lengths.ndim != 1:
            raise ValueError('The "counts" of an uncompressed RLE must be a list of run lengths.')
        return {"size": [int(side) for side in pyobj["size"]], "counts": rle.compress(lengths)}
    if isinstance(pyobj, list):
        if isinstance(pyobj[0], dict):
            return [frPyObjects(member, h, w) for member in pyobj]
        if len(pyobj[0]) == 4:
            raise TypeError("Four numbers are a box, and boxes must come as a NumPy array.")
        if len(pyobj[0]) > 4:
            return _rasterized([[part] for part in pyobj], [(h, w)] * len(pyobj))
    raise Exception("input type is not supported.")


def outline(box: Any) -> list[Any]:
    """The polygon of an xywh box."""
    left, top, right, bottom = box[0], box[1], box[0] + box[2], box[1] + box[3]
    return [left, top, left, bottom, right, bottom, right, top]


def _rasterized(objects: list[list[Any]], sizes: list[tuple[Any, Any]]) -> list[Rle]:
    """One RLE for each object's polygons."""
    quick: list[Any] = list(map(one_mask.rasterized, objects, sizes))
    if None not in quick:
        return quick
    masks = polygon_masks(objects)._replace(size=np.array(sizes, np.int64).reshape(-1, 2))
    masks.kind[:] = POLYGONS
    if (masks.size < 0).any() or not np.isfinite(masks.numbers).all():
        raise InputError("A polygon needs finite coordinates and a size that is not negative.")
    check_sizes(masks.size)
    limits.POLYGON_COORDINATE.check(int(np.abs(masks.numbers).max(initial=0)), "A polygon")
    return [
        {"size": size, "counts": rle.merge(masks, row, row + 1)}
        for row, size in enumerate(masks.size.tolist())
    ]


def _shapes(given: Any) -> Masks | Array:
    if not isinstance(given, list | np.ndarray):
        raise Exception("Give a list of RLEs, a list of boxes, or an array of boxes.")
    if len(given) and isinstance(given[0], Mapping):
        return rle_masks(given)
    boxes = np.array(given, np.float64, order="C") if len(given) else np.empty((0, 4))
    if boxes.shape[1:] != (4,):
        raise Exception(f"Boxes must have shape (n, 4), not {boxes.shape}.")
    if not np.isfinite(boxes).all():
        warn(["A box holds NaN or infinity. It is scored as overlapping nothing."])
        boxes[~np.isfinite(boxes).all(axis=1)] = 0
    return boxes


def _mask_iou(preds: Masks, gts: Masks, crowd: Array) -> Array:
    shape = len(preds.kind), len(gts.kind)
    pred_boxes, gt_boxes = measures(preds)[1], measures(gts)[1]
    overlaps = full_matrix(overlap_similarity(gts, preds, crowd, 0, None, "iou"), *shape)
    unequal = (preds.size[:, None] != gts.size).any(axis=2)
    if unequal.any():
        warn(["Masks of different sizes cannot match. Resize them to their image first."])
        near = full_matrix(box_similarity(gt_boxes, pred_boxes, crowd), *shape) > 0
        overlaps[unequal] = np.where(near, -1, 0)[unequal]
    return overlaps
