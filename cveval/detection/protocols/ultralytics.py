"""The rules of Ultralytics' `model.val()`, in each of the three forms that its releases have."""

import math
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import NOMINAL_SIDE, Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.detection.curves import Accumulated, Interpolation
from cveval.detection.protocols.base import ANY_AREA, NO_CAP, Protocol, Selection
from cveval.detection.protocols.summaries import (
    Summary,
    by_range,
    by_threshold,
    class_metrics,
    defined_mean,
)
from cveval.errors import InputError
from cveval.geometry.boxes import IN_FLOAT32
from cveval.geometry.keypoints import LABELLED_ONLY
from cveval.geometry.oriented import GAUSSIANS
from cveval.results.result import Rescored

# Precision and recall are sampled at so many confidences, and their F1 smoothed over so many.
_CONFIDENCES, _WINDOW = 1000, 101
_MASKS = (
    "Ultralytics' mAP for masks cannot be given: val compares them at a fraction of the model's "
    "input size, with smaller objects cut out of larger ones. For the mask AP of the same files, "
    "set protocol (--protocol) to coco. For val's Box mAP, score the predictions.json of "
    "save_json=True with iou_type (--iou-type) bbox."
)
# The least share and the least number of predictions on the border that draw a warning.
_CLIPPED_SHARE, _CLIPPED_COUNT = 0.2, 5
_BLOCK = 1 << 13


def check_saved(pred: Annotations, protocol: Protocol) -> list[str]:
    """Refuse predictions that lack the boxes which `val` scored, and notice clipped ones."""
    geometry = protocol.geometry
    if geometry.is_box and not pred.states_boxes:
        raise InputError(
            f"{pred.source}: it has shapes without boxes, and the box around a shape is not the "
            "one that Ultralytics' val scored. Give the predictions.json of save_json=True, which "
            "has both. For an OBB model, set iou_type (--iou-type) to obb. To score the boxes "
            "around the shapes, set protocol (--protocol) to coco."
        )
    sizes = pred.images.sizes if pred.in_pixels else np.full((len(pred.images), 2), NOMINAL_SIDE)
    if geometry.clipped_points is None or sizes is None or not len(pred) or not len(sizes):
        return []
    points = geometry.clipped_points(pred)
    sized, count = np.flatnonzero((pred.image >= 0) & (sizes[:, 0] > 0).take(pred.image)), 0
    # Block by block, which stays in the cache, and one point outside its image settles it.
    for start in range(0, len(sized), _BLOCK):
        rows = sized[start : start + _BLOCK]
        own = points.take(rows, axis=0)[:, :, :2].reshape(len(rows), -1)
        limits = np.tile(sizes.take(pred.image.take(rows), axis=0), points.shape[1])
        # Text has six digits, and JSON three decimals.
        margin, rounding = np.minimum(own, limits - own), 2e-6 * limits + 2e-3
        if (margin < -rounding).any():
            return []
        count += len(set((np.flatnonzero(margin <= rounding) // own.shape[1]).tolist()))
    if count < max(_CLIPPED_COUNT, _CLIPPED_SHARE * len(sized)):
        return []
    return [
        f"{pred.source}: {count} of {len(sized)} predictions lie on the border of their image. "
        "Ultralytics' val scores them before it clips them for its files, so its own mAP can "
        "differ, even in the second decimal. For that very number, score val's tensors: see "
        '"Coming from Ultralytics" in the manual.'
    ]


def _without_repeats(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """A label that an image has twice counts once. Masks are left as they are."""
    # That reader has compared whole lines, which may differ where their boxes do not.
    if gt.format == "yolo":
        return gt, pred
    columns = [gt.image, gt.label, *gt.boxes.T]
    # Few objects share a weighted sum, so only those few are compared in full.
    sums = sum(column * math.pi**power for power, column in enumerate(columns))
    ordered = np.sort(sums)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared) or protocol.geometry.shape is None:
        return gt, pred
    rows = np.flatnonzero(np.isin(sums, shared))
    shapes = getattr(gt, protocol.geometry.column)[rows].reshape(len(rows), -1)
    whole = np.column_stack([*(column[rows] for column in columns), shapes])
    repeated = np.zeros(len(gt), bool)
    repeated[np.delete(rows, np.unique(whole, axis=0, return_index=True)[1])] = True
    return gt.without(repeated), pred


def _trapezoid(curves: Array, recall: Array, final: Array, points: Array) -> Array:
    """The last sample is at a recall of 1 and is always 0, so a perfect class scores 0.995."""
    return (np.diff(points) * (curves[..., 1:] + curves[..., :-1]) / 2).sum(axis=-1)


def _with_ramp(curves: Array, recall: Array, final: Array, points: Array) -> Array:
    """A straight line from the end of a curve to a recall of 1 earns area that nothing found."""
    rest = 1 - recall[..., None]
    ramp = final[..., None] * (1 - points) / np.where(rest > 0, rest, 1)
    np.copyto(curves, ramp, where=points >= recall[..., None])
    return _trapezoid(curves, recall, final, points)


def _at_best_f1(curves: Accumulated) -> Array:
    """Give each class's precision and recall at the confidence with the best smoothed mean F1."""
    gt_counts, thresholds = curves.gt_counts[:, 0], curves.axes.thresholds
    best, known = np.full((2, len(gt_counts)), np.nan), np.flatnonzero(gt_counts)
    if 0.5 not in thresholds or not len(known):
        return best
    assert curves.ranked_hits is not None
    precision, recall = sampled = np.zeros((2, len(known), _CONFIDENCES))
    # Negated, since `np.interp` needs rising values.
    confidences = -np.linspace(0, 1, _CONFIDENCES)
    for at, label in enumerate(known.tolist()):
        score, hit = curves.ranked_hits(label, thresholds.index(0.5))
        if len(found := np.cumsum(hit)):
            rising = -score
            precision[at] = np.interp(confidences, rising, found / np.arange(1, len(hit) + 1), 1)
            recall[at] = np.interp(confidences, rising, found / gt_counts[label], 0)
    f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
    smoothed = np.convolve(np.pad(f1, _WINDOW // 2, "edge"), np.ones(_WINDOW) / _WINDOW, "valid")
    best[:, known] = sampled[:, :, smoothed.argmax()]
    return best


def _summarize(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    summary = by_threshold("mAP", curves.ap_terms[..., 0], curves)
    # The usual name would be untrue of a caller's own thresholds.
    usual = np.array_equal(np.round(curves.axes.thresholds, 9), np.arange(50, 100, 5) / 100)
    summary = {"mAP50-95" if usual else "mAP": summary.pop("mAP")} | summary
    point = dict(zip(("precision", "recall"), _at_best_f1(curves), strict=True))
    summary |= {key: defined_mean(values) for key, values in point.items()}
    columns = class_metrics(curves)
    del columns["AR"]
    return summary | by_range("mAP", curves.ap_terms, curves), columns | point


CURRENT = Protocol(
    name="ultralytics",
    iou_types=("bbox", "segm", "keypoints", "obb"),
    area_ranges=(ANY_AREA,),
    # The cap of 300 belongs to prediction. The scorer has none.
    max_dets=(NO_CAP,),
    cap_of="image",
    selection=Selection("ultralytics", _without_repeats, "a repeated label counts once"),
    val_rules="current",
    # Its conversion of COCO leaves them out.
    crowds="dropped",
    gt_ties="first",
    threshold_rule="float32",
    epsilon=0.0,
    interpolation=Interpolation("trapezoid", of_samples=_trapezoid),
    summary=Summary("ultralytics", _summarize, reads_ranking=True),
    like_pycocotools=False,
    variants={
        "bbox": {"measure": IN_FLOAT32},
        "segm": {"caveat": _MASKS},
        "keypoints": {"measure": LABELLED_ONLY, "even_sigmas": True},
        "obb": {"measure": GAUSSIANS},
    },
)
MIDDLE = replace(
    CURRENT, name="ultralytics-8.4.175", val_rules="older", choice="best_only", gt_ties="last"
)
OLD = replace(
    MIDDLE,
    name="ultralytics-8.3",
    interpolation=Interpolation("trapezoid with a ramp", of_samples=_with_ramp),
)
