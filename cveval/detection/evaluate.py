"""`evaluate_detections`: from files to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from cveval.base.aliases import PathLike
from cveval.base.options import Angles, BoxFormat, IouType, ProtocolName
from cveval.detection.result import DetectionResult
from cveval.detection.task import DetectionTask
from cveval.formats.read import Given, Names
from cveval.io.given import takes_files
from cveval.running.runner import Progress, Runner

if TYPE_CHECKING:
    from cveval.typing import GroundTruthBatch, PredictionBatch

AnyGroundTruth: TypeAlias = "Given | GroundTruthBatch"
AnyPredictions: TypeAlias = "Given | Sequence[PathLike] | PredictionBatch"


@takes_files
def evaluate_detections(
    gt: AnyGroundTruth,
    pred: AnyPredictions,
    *,
    iou_type: IouType | None = None,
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
    progress: Progress = None,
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
        What is compared: "bbox", "segm", "boundary", "keypoints", "obb" (oriented boxes) or
        "tracks" (masks through a video). By default "bbox", or a protocol's only one.
    protocol
        "coco", "lvis", "voc07", "voc12", "ultralytics", "ultralytics-8.4.175", "ultralytics-8.3",
        "dota", "openimages", "crowdpose", or for videos "ytvis" or "ovis". By default, the one
        that goes with the ground truth.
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
        "coco", "voc", "yolo", "cvat", "labelme", "dota", "ytvis", "csv", "text" or, for
        predictions, "text-score-last". By default it is recognised; if it cannot be, that is an
        error.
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
    progress
        Called with the images that are matched and their total; or, where workers each read a
        file, with the files.

    Returns
    -------
    DetectionResult
        Its `summary` has, by protocol: AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm
        and ARl ("coco"; keypoints have AR, AR50 and AR75, and "lvis" adds APr, APc and APf); mAP
        (VOC, "dota", "openimages"); mAP50-95, mAP50, mAP75, precision and recall (Ultralytics);
        AP, AP50, AP75, AR, AR50, AR75, AP_easy, AP_medium and AP_hard ("crowdpose").
        "ytvis" has COCO's, and "ovis" adds AP_light, AP_medium and AP_heavy, and the same of AR.
        A metric is NaN if no ground truth counts towards it, and 0 if there is ground truth but
        no prediction. Of equal scores, the lower image id comes first, then the earlier entry.

    Raises
    ------
    InputError
        If the input cannot be scored. Input that is probably a mistake gives an `InputWarning`.

    References
    ----------
    The official evaluators: pycocotools, lvis-api, boundary-iou-api, the PASCAL VOC and DOTA
    devkits, detectron2's `RotatedCOCOeval`, Ultralytics' validator, the Open Images challenge
    evaluator of the TensorFlow Object Detection API, xtcocotools, YTVOSeval and OVISeval.

    Examples
    --------
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> gt = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [box]}
    >>> pred = [box | {"bbox": [10, 10, 40, 29], "score": 0.9}]
    >>> round(evaluate_detections(gt, pred).summary["AP"], 3)
    0.5
    """
    options = dict(locals())
    del options["gt"], options["pred"]
    runner = Runner.of(*map(options.pop, ("threads", "executor", "progress")))
    return DetectionTask.from_options(threads=runner.threads, **options).evaluate(gt, pred, runner)
