"""The rules of Ultralytics' `model.val()`, in each of the three forms that its releases have."""

import math
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import NOMINAL_SIDE, Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.detection.accumulation import Accumulated, Interpolation
from cveval.detection.protocols import ANY_AREA, NO_CAP, Protocol
from cveval.detection.selections import Selection
from cveval.detection.summaries import COCO, Summary, by_range, by_threshold, defined_mean
from cveval.errors import InputError

# The mean F1 is smoothed over so many of the sampled confidences.
_WINDOW = 101
_MASKS = (
    "Ultralytics' mAP for masks cannot be given: val compares them at a fraction of the model's "
    "input size, with smaller objects cut out of larger ones. For the mask AP of the same files, "
    "set protocol (--protocol) to coco. For val's Box mAP, score the predictions.json of "
    "save_json=True with iou_type (--iou-type) bbox."
)
# The least share and the least number of predictions on the border that draw a warning.
_CLIPPED_SHARE, _CLIPPED_COUNT = 0.2, 5


def check_saved(pred: Annotations, protocol: Protocol) -> list[str]:
    """Refuse predictions that lack the boxes which `val` scored, and notice clipped ones."""
    column = protocol.geometry.column
    if column == "boxes" and not pred.states_boxes:
        raise InputError(
            f"{pred.source}: it has shapes without boxes, and the box around a shape is not the "
            "one that Ultralytics' val scored. Give the predictions.json of save_json=True, which "
            "has both. For an OBB model, set iou_type (--iou-type) to obb. To score the boxes "
            "around the shapes, set protocol (--protocol) to coco."
        )
    sizes = pred.images.sizes if pred.in_pixels else np.full((len(pred.images), 2), NOMINAL_SIDE)
    if column == "quads" or sizes is None or not len(pred) or not len(sizes):
        return []
    points = pred.as_corners().reshape(-1, 2, 2) if column == "boxes" else getattr(pred, column)
    sized = (pred.image >= 0) & (sizes[pred.image, 0] > 0)
    points, limits = points[sized, :, :2], sizes[pred.image[sized], None]
    # Text has six digits, and JSON three decimals.
    margin, rounding = np.minimum(points, limits - points), 2e-6 * limits + 2e-3
    count = np.count_nonzero((margin <= rounding).any(axis=(1, 2)))
    if count < max(_CLIPPED_COUNT, _CLIPPED_SHARE * len(points)) or (margin < -rounding).any():
        return []
    return [
        f"{pred.source}: {count} of {len(points)} predictions lie on the border of their image. "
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


def _at_best_f1(curves: Accumulated) -> tuple[Array, Array]:
    """Each class's precision and recall at the one confidence with the best smoothed mean F1."""
    known = curves.gt_counts[:, 0] > 0
    if curves.by_confidence is None or not known.any():
        return np.full(len(known), np.nan), np.full(len(known), np.nan)
    precision, recall = curves.by_confidence[known].transpose(1, 0, 2)
    f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
    smoothed = np.convolve(np.pad(f1, _WINDOW // 2, "edge"), np.ones(_WINDOW) / _WINDOW, "valid")
    best = curves.by_confidence[:, :, smoothed.argmax()]
    return best[:, 0], best[:, 1]


def _figures(curves: Accumulated, _: Catalog, protocol: Protocol) -> dict[str, float]:
    figures = by_threshold("mAP", curves.ap_terms[..., 0], protocol)
    # The usual name would be untrue of a caller's own thresholds.
    usual = np.array_equal(np.round(protocol.iou_thresholds, 9), np.arange(50, 100, 5) / 100)
    figures = {"mAP50-95" if usual else "mAP": figures.pop("mAP")} | figures
    precision, recall = map(defined_mean, _at_best_f1(curves))
    figures |= {"precision": precision, "recall": recall}
    return figures | by_range("mAP", curves.ap_terms, protocol)


def _class_figures(curves: Accumulated, protocol: Protocol) -> dict[str, Array]:
    columns = COCO.class_figures(curves, protocol)
    del columns["AR"]
    return columns | dict(zip(("precision", "recall"), _at_best_f1(curves), strict=True))


TRAPEZOID, WITH_RAMP = Interpolation(of_samples=_trapezoid), Interpolation(of_samples=_with_ramp)
WITHOUT_REPEATS = Selection(
    lambda gt: None, _without_repeats, meaning="a repeated label counts once"
)
SUMMARY = Summary(_figures, _class_figures)

CURRENT = Protocol(
    name="ultralytics",
    iou_types=("bbox", "segm", "keypoints", "obb"),
    area_ranges=(ANY_AREA,),
    # The cap of 300 belongs to prediction. The scorer has none.
    max_dets=(NO_CAP,),
    cap_of="image",
    selection="ultralytics",
    val_rules="current",
    # Its conversion of COCO leaves them out.
    crowds="dropped",
    gt_ties="first",
    threshold_rule="float32",
    epsilon=0.0,
    interpolation="trapezoid",
    confidence_points=1000,
    summary="ultralytics",
    like_pycocotools=False,
)
MIDDLE = replace(
    CURRENT, name="ultralytics-8.4.175", val_rules="older", choice="best_only", gt_ties="last"
)
OLD = replace(MIDDLE, name="ultralytics-8.3", interpolation="trapezoid with a ramp")
_ALL = CURRENT, MIDDLE, OLD
CURRENT_MASKS, MIDDLE_MASKS, OLD_MASKS = (replace(rules, caveat=_MASKS) for rules in _ALL)
CURRENT_ORIENTED, MIDDLE_ORIENTED, OLD_ORIENTED = (
    replace(rules, measure="ProbIoU") for rules in _ALL
)
CURRENT_POSES, MIDDLE_POSES, OLD_POSES = (
    replace(rules, measure="OKS by the box's area, of labelled points only", even_sigmas=True)
    for rules in _ALL
)
