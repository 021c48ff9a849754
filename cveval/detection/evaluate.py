"""`evaluate_detections`: from files to a result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from cveval.annotations.columns import VERIFIED, Annotations
from cveval.annotations.selection import Sides
from cveval.base.aliases import PathLike
from cveval.base.options import Angles, BoxFormat, IouType, ProtocolName, listed
from cveval.base.threads import thread_count
from cveval.detection.checks import check_matches
from cveval.detection.digests import shape_digests
from cveval.detection.matching import MatchTable, match_detections
from cveval.detection.prepare import Inputs, prepare
from cveval.detection.protocols import (
    PROTOCOLS,
    Protocol,
    angle_pair,
    build_protocol,
    implied_iou_type,
)
from cveval.detection.result import DetectionResult, build_result
from cveval.errors import InputError, brief, check_choice, warn
from cveval.formats.read import Given, Names, Reading, read_gt, read_pred
from cveval.geometry.registry import GEOMETRIES

if TYPE_CHECKING:
    from cveval.typing import GroundTruthBatch, PredictionBatch

AnyGroundTruth: TypeAlias = "Given | GroundTruthBatch"
AnyPredictions: TypeAlias = "Given | Sequence[PathLike] | PredictionBatch"
_OF_OPEN_IMAGES = ("image_labels", "hierarchy")
# By the format of the ground truth: what to say where the caller named no protocol.
_NOTES = {
    "yolo": "This is COCO's AP. For the mAP that Ultralytics prints, add --protocol ultralytics."
}


def evaluate_detections(
    gt: AnyGroundTruth,
    pred: AnyPredictions,
    *,
    iou_type: IouType = "bbox",
    protocol: ProtocolName | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    image_ids: Iterable[int | str] | None = None,
    classes: Iterable[int | str] | None = None,
    class_agnostic: bool = False,
    sigmas: Sequence[float] | None = None,
    dilation_ratio: float | None = None,
    angles: Angles | Sequence[Angles] | None = None,
    image_labels: PathLike | None = None,
    hierarchy: PathLike | None = None,
    gt_format: str | None = None,
    pred_format: str | None = None,
    box_format: BoxFormat | Sequence[BoxFormat] | None = None,
    class_names: Names | None = None,
    pred_names: Names | None = None,
    images: PathLike | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    split: str | None = None,
    threads: int | None = None,
    executor: object = None,
) -> DetectionResult:
    """Score detections against ground truth, as the protocol's official evaluator does.

    Parameters
    ----------
    gt, pred
        Files or folders, each in any format, or a COCO dataset dict and a list of COCO results.
        Either may also be a loaded `COCO`, or one dict of arrays for each image, or any other
        batch that `DetectionEvaluator.update` takes, which has `pred` first.
        Neither is changed. Images are joined by id or file stem, and classes by id or name.
        `pred` may also be a list of files that each hold a part of the results; an image whose
        results several files repeat counts once.
    iou_type
        What is compared: "bbox", "segm", "boundary", "keypoints" or "obb" (oriented boxes).
        Under "dota" and "crowdpose", which have one each, it need not be given.
    protocol
        "coco", "lvis", "voc07", "voc12", "ultralytics", "ultralytics-8.4.175", "ultralytics-8.3",
        "dota", "openimages" or "crowdpose". By default, the one that goes with the ground truth.
    iou_thresholds
        The overlaps at which a prediction is a true positive. COCO's are 0.5, 0.55, ... 0.95.
    max_dets
        Caps on the predictions of one class in one image. AP is taken at the largest.
    area_ranges
        Least and greatest area by name, in place of small, medium and large. Both ends count.
    image_ids, classes
        Score only these, given by id or by name.
    class_agnostic
        Pool all classes, so that only the place of a prediction matters.
    sigmas
        For keypoints: the tolerance of each point. The default is for COCO's 17.
    dilation_ratio
        For boundaries: their width as a fraction of the image diagonal, 0.02 by default.
    angles
        For oriented boxes of five numbers: what the angle means, as seen on the screen. It is
        "cw-radians", "cw-degrees", "ccw-radians" or "ccw-degrees". A pair gives the ground
        truth's and the predictions'.
    image_labels, hierarchy
        For Open Images: the CSV file of verified image labels, and the JSON file of the classes.
        That protocol needs the labels; "none" says that the data set has none.
    gt_format, pred_format
        "coco", "voc", "yolo", "cvat", "labelme", "dota", "csv", "text" or, for predictions,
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
    split
        The split of a YOLO data.yaml that is the ground truth, "val" by default.
    threads
        By default, all the cores that this process may use. The result does not depend on it.
    executor
        A `distributed.Client` or a `concurrent.futures.Executor`, whose workers match ranges of
        images. Given a list of files, they each read one, and must see the same paths. The
        scores do not depend on it.

    Returns
    -------
    DetectionResult
        Its `summary` has, by protocol: AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm
        and ARl ("coco"; keypoints have AR, AR50 and AR75, and "lvis" adds APr, APc and APf); mAP
        (VOC, "dota", "openimages"); mAP50-95, mAP50, mAP75, precision and recall (Ultralytics);
        AP, AP50, AP75, AR, AR50, AR75, AP_easy, AP_medium and AP_hard ("crowdpose").
        A figure is NaN if no ground truth counts towards it, and 0 if there is ground truth but
        no prediction. Of equal scores, the lower image id comes first, then the earlier entry.

    Raises
    ------
    InputError
        If the input cannot be scored. Input that is only suspicious gives an `InputWarning`.

    References
    ----------
    The official evaluators: pycocotools, lvis-api, boundary-iou-api, the PASCAL VOC and DOTA
    devkits, detectron2's `RotatedCOCOeval`, Ultralytics' validator, the Open Images challenge
    evaluator of the TensorFlow Object Detection API, and xtcocotools.

    Examples
    --------
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> pred = [box | {"bbox": [10, 10, 40, 29], "score": 0.9}]
    >>> round(evaluate_detections(gt, pred).summary["AP"], 3)
    0.5
    """
    threads = thread_count(threads)
    job = Job.from_options(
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
        angles=angles,
        image_labels=image_labels,
        hierarchy=hierarchy,
        gt_format=gt_format,
        pred_format=pred_format,
        box_format=box_format,
        class_names=class_names,
        pred_names=pred_names,
        images=images,
        image_set=image_set,
        split=split,
        threads=threads,
    )
    if executor is None:
        result = score_inputs(job.load(gt, pred), threads)
    else:
        from cveval.detection.remote import score_remotely

        result = score_remotely(job, gt, pred, executor)
    warn(result.warnings)
    return result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Job:
    """The options of `evaluate_detections`, as a value that can go to another process."""

    reading: Reading
    protocol: str | None
    # The arguments of `build_protocol`.
    rules: dict[str, Any]
    image_ids: object
    classes: object

    @classmethod
    def from_options(
        cls,
        *,
        iou_type: str | None = None,
        protocol: str | None = None,
        image_ids: object = None,
        classes: object = None,
        **rest: Any,
    ) -> "Job":
        iou_type = "bbox" if iou_type is None else iou_type
        check_choice("iou_type", iou_type, GEOMETRIES)
        if protocol is None and any(rest.get(key) is not None for key in _OF_OPEN_IMAGES):
            protocol = _protocol_for_labels(None)
        if protocol is not None:
            iou_type = implied_iou_type(protocol, iou_type)
        if not isinstance(image_set := rest.get("image_set"), Iterable | os.PathLike | None):
            raise InputError(f"image_set is {brief(image_set)}, but must be names, or their file.")
        reading, rules = Reading.from_options(column=GEOMETRIES[iou_type].column, **rest)
        if reading.image_labels is not None or reading.hierarchy is not None:
            _protocol_for_labels(protocol)
        rules.pop("column", None)
        if rules.get("angles") is not None:
            reading = replace(reading, angles=angle_pair(rules["angles"]))
        if protocol is not None:
            own = PROTOCOLS[protocol]
            if caveat := build_protocol(protocol, iou_type).caveat:
                raise InputError(caveat)
            reading = replace(
                reading,
                scale_free=own.scale_free,
                skips_unknown_images=own.skips_unknown_images,
                val_rules=own.val_rules,
            )
        reading = replace(reading, pools_classes=bool(rules.get("class_agnostic")))
        return cls(
            reading=reading,
            protocol=protocol,
            rules=rules | {"iou_type": iou_type},
            image_ids=None if image_ids is None else listed(image_ids),
            classes=None if classes is None else listed(classes),
        )

    def protocol_for(self, gt: Annotations | None) -> Protocol:
        """The protocol that was asked for, or else the one that goes with the ground truth."""
        name = self.protocol or ("coco" if gt is None else gt.protocol)
        rules = dict(self.rules)
        rules["iou_type"] = implied_iou_type(name, rules["iou_type"])
        self._check_needs(build_protocol(name, rules["iou_type"]), gt)
        if gt is None:
            return build_protocol(name, **rules)
        if rules.get("sigmas") is None and "sigmas" in GEOMETRIES[rules["iou_type"]].options:
            rules["sigmas"] = gt.sigmas or _even_sigmas(gt, build_protocol(name, rules["iou_type"]))
        if rules.get("area_ranges") is None and not gt.in_pixels:
            rules["area_ranges"] = {}
        return build_protocol(name, **rules)

    def _check_needs(self, protocol: Protocol, gt: Annotations | None) -> None:
        """Refuse ground truth that lacks something on which the protocol's number depends."""
        if gt is not None and protocol.pixel_pad and not gt.in_pixels:
            raise InputError(
                f"{gt.source}: the sizes of its images are unknown, but protocol {protocol.name} "
                "adds a pixel to each box. Give the folder of the images with images (--images)."
            )
        if VERIFIED not in protocol.selection.image_keys or self.reading.no_image_labels:
            return
        entries = None if gt is None else gt.images.entries
        if not any(entry.get(VERIFIED) is not None for entry in entries or ()):
            remedy = "Give the ground truth as a file, and" if gt is None else "Give"
            raise InputError(
                f"Protocol {protocol.name} needs the verified image labels. Without them, a "
                "prediction counts only where its class has a box, and the score is too high. "
                f"{remedy} their CSV file with image_labels (--image-labels). If the data set has "
                'no such labels, set that to "none".'
            )

    def reading_for(self, gt: Annotations) -> Reading:
        """How to read predictions, now that the ground truth may have chosen the geometry."""
        return replace(self.reading, column=self.protocol_for(gt).geometry.column)

    def load(self, gt: AnyGroundTruth, pred: AnyPredictions) -> Inputs:
        """Read and check both sides."""
        return self.prepare(*self.read(gt, pred))

    def read(self, gt: AnyGroundTruth, pred: AnyPredictions) -> Sides:
        """Both sides as their readers give them."""
        if not isinstance(gt, str | os.PathLike) or not isinstance(pred, str | os.PathLike):
            from cveval.detection.batches.reading import read_sides

            return read_sides(gt, pred, self)
        gt_side = read_gt(gt, self.reading)
        # A wrong option is refused before the larger file is read.
        return gt_side, read_pred(pred, gt_side, self.reading_for(gt_side))

    def prepare(self, gt: Annotations, pred: Annotations) -> Inputs:
        """Check what `read` gave."""
        inputs = prepare(
            gt,
            pred,
            self.protocol_for(gt),
            image_ids=self.image_ids,
            image_set=self.reading.image_set,
            classes=self.classes,
            threads=self.reading.threads,
        )
        note = _NOTES.get(gt.format) if self.protocol is None else None
        return inputs if note is None else replace(inputs, notes=(note,))


def _protocol_for_labels(protocol: str | None) -> str:
    """The protocol that `image_labels` and `hierarchy` are for."""
    able = [name for name, rules in PROTOCOLS.items() if VERIFIED in rules.selection.image_keys]
    if protocol is not None and protocol not in able:
        raise InputError(
            f"Protocol {protocol} has no image labels or hierarchy. Leave them out, or use "
            f"protocol {' or '.join(able)}."
        )
    return protocol or able[0]


def _even_sigmas(gt: Annotations, protocol: Protocol) -> list[float] | None:
    """1 / K for each of K keypoints, where the protocol has that for a skeleton not its own."""
    if not protocol.even_sigmas or gt.keypoints is None or not (points := gt.keypoints.shape[1]):
        return None
    return None if points == len(protocol.sigmas) and gt.has_visibility else [1 / points] * points


def load_inputs(gt: Given, pred: Given, *, threads: int, **options: Any) -> Inputs:
    """Read and check both sides. The options are those of `evaluate_detections`."""
    return Job.from_options(threads=threads, **options).load(gt, pred)


def score_inputs(inputs: Inputs, threads: int) -> DetectionResult:
    """Match and accumulate. Warnings are kept in the result, not issued."""
    table = match_detections(inputs.gt, inputs.pred, inputs.protocol, threads)
    return score_table(inputs, table, threads)


def score_table(
    inputs: Inputs, table: MatchTable, threads: int, keep_inputs: bool = True
) -> DetectionResult:
    """Accumulate the table that `inputs` gave, wherever that was done."""
    found = check_matches(
        table, inputs.gt.source, inputs.pred.source, inputs.warnings, classes=inputs.gt.classes
    )
    return build_result(
        table,
        inputs.gt.classes,
        inputs.protocol,
        settings=inputs.settings,
        warnings=inputs.warnings + found,
        threads=threads,
        inputs=inputs if keep_inputs else None,
        images=inputs.gt.images,
        shape_digests=None if keep_inputs else shape_digests(inputs.gt, table, inputs.protocol),
    )
