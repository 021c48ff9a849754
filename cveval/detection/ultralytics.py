"""The rules of Ultralytics' `model.val()`, as of release 8.4.190 and of the releases 8.3."""

import math
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.detection.accumulation import Accumulated, Interpolation
from cveval.detection.protocols import ANY_AREA, NO_CAP, Protocol
from cveval.detection.selections import Selection
from cveval.detection.summaries import COCO, Summary, by_range, by_threshold, defined_mean

# The mean F1 is smoothed over so many of the sampled confidences.
_WINDOW = 101
_MASKS = (
    "These are Ultralytics' rules, but files cannot give its number for masks: it compares them "
    "at a fraction of the model's input size, with smaller objects cut out of larger ones. Here "
    "masks are compared whole, at the size of the image."
)


def _without_repeats(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    """A label that an image has twice counts once. Masks are left as they are."""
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
OLD = replace(
    CURRENT,
    name="ultralytics-8.3",
    choice="best_only",
    gt_ties="last",
    interpolation="trapezoid with a ramp",
)
CURRENT_MASKS, OLD_MASKS = (replace(rules, caveat=_MASKS) for rules in (CURRENT, OLD))
CURRENT_ORIENTED, OLD_ORIENTED = (replace(rules, measure="ProbIoU") for rules in (CURRENT, OLD))
CURRENT_POSES, OLD_POSES = (
    replace(rules, measure="OKS by the box's area, of labelled points only", even_sigmas=True)
    for rules in (CURRENT, OLD)
)
