"""`evaluate_detections`: from files to a result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from cveval.aliases import PathLike
from cveval.detection.columns import Annotations, Catalog
from cveval.detection.inputs import Inputs, prepare
from cveval.detection.matching import match_detections
from cveval.detection.protocols import IOU_TYPES, build_protocol
from cveval.detection.result import DetectionResult, build_result
from cveval.detection.suspicions import check_coverage
from cveval.errors import InputError, brief, check_choice, warn
from cveval.io.coco.reader import read_coco_gt, read_coco_pred
from cveval.threads import thread_count

Given: TypeAlias = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Names: TypeAlias = PathLike | Iterable[str] | Mapping[int, str]

_COCO_ENDINGS = (".json", ".jsonl", ".ndjson", ".gz")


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
    gt_format: str | None = None,
    pred_format: str | None = None,
    box_format: str | Sequence[str] | None = None,
    class_names: Names | None = None,
    pred_names: Names | None = None,
    images: PathLike | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    threads: int | None = None,
) -> DetectionResult:
    """Score detections against ground truth, as the protocol's official evaluator does.

    Parameters
    ----------
    gt, pred
        Files or folders, each in any format, or a COCO dataset dict and a list of COCO results.
        Neither is changed. Images are joined by id or file stem, and classes by id or name.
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
    gt_format, pred_format
        "coco", "voc", "yolo", "cvat", "labelme", "csv", "text" or, for predictions,
        "text-score-last". By default it is recognised; where it cannot be, that is an error.
    box_format
        "xyxy", "xywh" or "cxcywh", for plain text and for CSV whose header leaves it open. A pair
        gives the ground truth's and the predictions'.
    class_names, pred_names
        The names of the class numbers of `gt` and of `pred`: a list, a mapping, or a file.
    images
        The folder of the images, for formats that hold fractions of their sizes. Annotations
        that state the sizes will do too.
    image_set
        Score only these images, and leave out predictions for others: names, or a file of them.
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
        gt_format=gt_format,
        pred_format=pred_format,
        box_format=box_format,
        class_names=class_names,
        pred_names=pred_names,
        images=images,
        image_set=image_set,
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
    **options: Any,
) -> Inputs:
    """Read and check both sides. The options are those of `evaluate_detections`."""
    reading, rules = Reading.from_options(iou_type=iou_type, threads=threads, **options)
    truth = read_gt(gt, reading)
    chosen = build_protocol(protocol or truth.protocol, iou_type, **rules)
    found = read_pred(pred, truth, reading)
    selection: dict[str, Any] = {"image_ids": image_ids, "image_set": reading.image_set}
    return prepare(truth, found, chosen, classes=classes, threads=threads, **selection)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options that say how files are read, checked and with their own files loaded.

    To score several predictions, call `read_gt` once, then `read_pred` and `prepare` for each.
    """

    iou_type: str = "bbox"
    threads: int = 1
    gt_format: str | None = None
    pred_format: str | None = None
    # The ground truth's and the predictions'.
    box_formats: tuple[str | None, str | None] = (None, None)
    class_names: dict[int, str] | None = None
    pred_names: dict[int, str] | None = None
    images: str | None = None
    image_set: list[str] | None = None

    @classmethod
    def from_options(cls, **options: Any) -> tuple["Reading", dict[str, Any]]:
        """Take from the options of `evaluate_detections` those of reading; return the rest too."""
        keys = ("iou_type", "threads", "gt_format", "pred_format", "images")
        own = {key: value for key in keys if (value := options.pop(key, None)) is not None}
        check_choice("iou_type", own.get("iou_type", "bbox"), IOU_TYPES)
        if "images" in own:
            own["images"] = os.fspath(own["images"])
        if (box_format := options.pop("box_format", None)) is not None:
            own["box_formats"] = _box_formats(box_format)
        for key in ("class_names", "pred_names", "image_set"):
            if (value := options.pop(key, None)) is not None:
                from cveval.io.lists import read_class_names, read_image_set

                own[key] = read_image_set(value) if key == "image_set" else read_class_names(value)
        return cls(**own), options


def read_gt(given: Given, reading: Reading) -> Annotations:
    """Ground truth in any format."""
    gt = _read(given, None, reading)
    if gt.format == "coco" and reading.class_names is not None:
        raise InputError(
            f"{gt.source} names its own categories, so class_names has no effect. To name the "
            "classes of the predictions, use pred_names (--pred-names)."
        )
    return gt


def read_pred(given: Given, gt: Annotations, reading: Reading) -> Annotations:
    """Predictions in any format, on their own catalogs. `gt` lends the sizes of its images."""
    pred = _read(given, gt, reading)
    if pred.format == "coco" and (gt.format != "coco" or reading.pred_names is not None):
        from cveval.io.formats.classes import name_predictions

        pred = name_predictions(gt, pred, reading.pred_names, has_category_ids=True)
    if any(reading.box_formats) and not {gt.format, pred.format} & {"text", "csv"}:
        unused = (
            f"box_format has no effect, since the formats {gt.format} and {pred.format} each fix "
            "the meaning of their numbers. It is for plain text and CSV."
        )
        pred = replace(pred, warnings=[*pred.warnings, unused])
    return pred


def _read(given: Any, gt: Annotations | None, reading: Reading) -> Annotations:
    """One side: the predictions if there is a `gt`. COCO JSON loads no other reader."""
    format = reading.gt_format if gt is None else reading.pred_format

    def as_coco(source: Any) -> Annotations:
        read = read_coco_gt if gt is None else read_coco_pred
        return read(source, reading.iou_type, reading.threads)

    if not isinstance(given, str | os.PathLike):
        check_choice("the format of dicts and lists", format or "coco", ["coco"])
        return as_coco(given)
    path, refusal = os.fspath(given), None
    # A pipe can be read once only, so it cannot be looked at first.
    is_pipe = not os.path.isfile(path) and not os.path.isdir(path)
    if format == "coco" or (format is None and is_pipe):
        return as_coco(path)
    if format == "yolo" and gt is not None and path.lower().endswith(".json"):
        # Ultralytics' predictions.json, whose image ids are the stems of files.
        pred = as_coco(path)
        stems = [str(value) for value in pred.images.ids]
        return replace(pred, images=Catalog(list(stems), list(stems)))
    if format is None and path.lower().endswith(_COCO_ENDINGS) and os.path.isfile(path):
        try:
            return as_coco(path)
        except InputError as error:
            refusal = error
    from cveval.io.formats.dispatch import read_side
    from cveval.io.formats.side import Side

    found = read_side(
        Side(
            source=path,
            iou_type=reading.iou_type,
            threads=reading.threads,
            format=format,
            box_format=reading.box_formats[gt is not None],
            names=reading.class_names if gt is None else reading.pred_names,
            images=reading.images,
            image_set=reading.image_set,
            gt=gt,
        )
    )
    if isinstance(found, Annotations):
        return found
    if refusal is not None:
        raise refusal
    return as_coco(found)


def _box_formats(given: Any) -> tuple[str, str]:
    from cveval.io.formats.layouts import BOX_FORMATS

    formats = list(given) if isinstance(given, list | tuple) else [given]
    if len(formats) not in (1, 2):
        raise InputError(f"box_format is {brief(given)}, but must be one format, or one a side.")
    for name in formats:
        check_choice("box_format", name, BOX_FORMATS)
    return formats[0], formats[-1]


def score_inputs(inputs: Inputs, threads: int) -> DetectionResult:
    """Match and accumulate. Warnings are kept in the result, not issued."""
    gt, pred, protocol = inputs.gt, inputs.pred, inputs.protocol
    table = match_detections(gt, pred, protocol, threads)
    warnings = inputs.warnings + check_coverage(gt, pred, table)
    return build_result(
        table, gt.classes, protocol, settings=inputs.settings, warnings=warnings, threads=threads
    )
