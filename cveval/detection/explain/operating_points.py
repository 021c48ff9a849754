"""`operating_points`: the confidence thresholds of a result."""

import numpy as np

from cveval.base.aliases import PathLike
from cveval.base.options import number
from cveval.detection.diagnosis.thresholds import (
    OperatingPoints,
    choose_target,
    given_thresholds,
    points_in_lane,
)
from cveval.detection.headline import usual_iou
from cveval.detection.result import DetectionResult
from cveval.errors import InputError, some
from cveval.results.result import Result


def operating_points(
    result: DetectionResult,
    *,
    hit_iou: float | None = None,
    score_threshold: float | None = None,
    thresholds: PathLike | Result | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    target_false_positives: float | None = None,
) -> OperatingPoints:
    """Choose confidence thresholds, overall and for each class. By default, for the best F1.

    Every score that occurs is tried, and equal scores are kept or dropped together. Of equally
    good thresholds, the highest is chosen.

    Parameters
    ----------
    result
        From `evaluate_detections`, `explain` or a `DetectionEvaluator`.
    hit_iou
        The overlap of a true positive: one of the result's thresholds. By default 0.5, or else the
        least.
    score_threshold
        Choose nothing, and give the metrics at this threshold.
    target_precision, target_false_positives
        The most recall with at least this precision, or at most so many false positives an image.
    target_recall
        The best precision with at least this recall.
    thresholds
        Apply those that were chosen on another set, overall and for each class: the result of
        `explain` or `operating_points`, or its saved or JSON file.

    Returns
    -------
    OperatingPoints
        `summary` is for one threshold on all classes, and `per_class` for one on each. They have
        threshold, precision, recall, F1, false_positives_per_image, hits (the true positives),
        false_positives and missed. All are NaN where no threshold meets the target.

    Raises
    ------
    InputError
        If the result is not of detections, or was not matched at `hit_iou`.

    Examples
    --------
    >>> import cveval
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> pred = [box | {"score": 0.9}, box | {"score": 0.4}]
    >>> operating_points(cveval.evaluate_detections(gt, pred)).summary["threshold"]
    0.9
    """
    if not isinstance(result, DetectionResult):
        raise InputError("operating_points needs the result of scoring detections.")
    target = choose_target(target_precision, target_recall, target_false_positives)
    if given := given_thresholds(thresholds, score_threshold, list(result.per_class)):
        if target.bound is not None:
            raise InputError("Give score_threshold or a target that chooses one, and not both.")
        target = given
    protocol = result._evidence.protocol
    hit_iou = usual_iou(protocol) if hit_iou is None else number("hit_iou", hit_iou, 0, 1)
    lanes = np.flatnonzero(np.abs(np.array(protocol.iou_thresholds) - hit_iou) < 1e-9)
    if not len(lanes):
        raise InputError(
            f"hit_iou is {hit_iou:g}, but the result was matched at "
            f"{some(protocol.iou_thresholds)}. Evaluate again with it among iou_thresholds."
        )
    return points_in_lane(
        result._evidence,
        result._unit_count(),
        result._evidence.table,
        int(lanes[0]),
        hit_iou,
        target,
    )
