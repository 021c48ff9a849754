"""`evaluate_detections`: from files to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from cveval.aliases import PathLike
from cveval.detection.inputs import Inputs, prepare
from cveval.detection.matching import match_detections
from cveval.detection.protocols import IOU_TYPES, build_protocol
from cveval.detection.result import DetectionResult, build_result
from cveval.detection.suspicions import check_coverage
from cveval.errors import check_choice, warn
from cveval.io.coco.reader import read_coco_gt, read_coco_pred
from cveval.threads import thread_count

Given: TypeAlias = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def evaluate_detections(
    gt: Given,
    pred: Given,
    *,
    iou_type: str = "bbox",
    protocol: str | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    image_ids: Iterable[int | str] | None = None,
    classes: Iterable[int | str] | None = None,
    class_agnostic: bool = False,
    sigmas: Sequence[float] | None = None,
    dilation_ratio: float | None = None,
    threads: int | None = None,
) -> DetectionResult:
    """Score detections against ground truth, as the protocol's official evaluator does.

    Parameters
    ----------
    gt, pred
        Paths, or a COCO dataset dict and a list of COCO results. Neither is changed.
    iou_type
        What is compared: "bbox", "segm", "boundary" or "keypoints".
    protocol
        "coco", "lvis", "voc07" or "voc12". By default, the one that goes with the ground truth.
    iou_thresholds
        The overlaps at which a detection is a hit. COCO's are 0.5, 0.55, ... 0.95.
    max_dets
        Caps on the detections of one class in one image. AP is taken at the largest.
    area_ranges
        Least and greatest area by name, in place of small, medium and large. Both ends count.
    image_ids, classes
        Score only these, given by id or by name.
    class_agnostic
        Pool all classes, so that only the place of a detection matters.
    sigmas
        For keypoints: the tolerance of each point. The default is for COCO's 17.
    dilation_ratio
        For boundaries: their width as a fraction of the image diagonal, 0.02 by default.
    threads
        By default, all the cores that this process may use. The result does not depend on it.

    Returns
    -------
    DetectionResult
        A figure is NaN if no truth counts towards it, and 0 if there are truths but no
        detections. Of equal scores, the lower image id comes first, then the earlier entry.

    Raises
    ------
    InputError
        If the input cannot be scored. Input that is only suspicious gives an `InputWarning`.

    Examples
    --------
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> pred = [box | {"bbox": [10, 10, 40, 29], "score": 0.9}]
    >>> round(evaluate_detections(gt, pred).summary["AP"], 3)
    0.5
    """
    threads = thread_count(threads)
    inputs = load_inputs(
        gt,
        pred,
        iou_type=iou_type,
        protocol=protocol,
        iou_thresholds=iou_thresholds,
        max_dets=max_dets,
        area_ranges=area_ranges,
        image_ids=image_ids,
        classes=classes,
        class_agnostic=class_agnostic,
        sigmas=sigmas,
        dilation_ratio=dilation_ratio,
        threads=threads,
    )
    result = score_inputs(inputs, threads)
    warn(result.warnings)
    return result


def load_inputs(
    gt: Given,
    pred: Given,
    *,
    threads: int,
    iou_type: str = "bbox",
    protocol: str | None = None,
    image_ids: Iterable[int | str] | None = None,
    classes: Iterable[int | str] | None = None,
    **rules: Any,
) -> Inputs:
    """Read and check both sides. The options are those of `evaluate_detections`."""
    check_choice("iou_type", iou_type, IOU_TYPES)
    truth = read_coco_gt(gt, iou_type, threads)
    chosen = build_protocol(protocol or truth.protocol, iou_type, **rules)
    found = read_coco_pred(pred, iou_type, threads)
    return prepare(truth, found, chosen, image_ids=image_ids, classes=classes, threads=threads)


def score_inputs(inputs: Inputs, threads: int) -> DetectionResult:
    """Match and accumulate. Warnings are kept in the result, not issued."""
    gt, pred, protocol = inputs.gt, inputs.pred, inputs.protocol
    table = match_detections(gt, pred, protocol, threads)
    warnings = inputs.warnings + check_coverage(gt, pred, table)
    return build_result(
        table, gt.classes, protocol, settings=inputs.settings, warnings=warnings, threads=threads
    )
