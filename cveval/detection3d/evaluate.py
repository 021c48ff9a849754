"""`evaluate_detections_3d`: from files or dicts to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from cveval.base.aliases import PathLike
from cveval.detection3d.result import Detection3DResult
from cveval.detection3d.task import Detection3DTask
from cveval.io.given import takes_files
from cveval.running.runner import Progress, Runner


@takes_files
def evaluate_detections_3d(
    gt: PathLike | Sequence[Mapping[str, Any]],
    pred: PathLike | Sequence[Mapping[str, Any]] | Mapping[str, Any],
    *,
    protocol: Literal["kitti", "kitti-loose", "nuscenes"] | None = None,
    recall_points: Literal[40, 11] | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    classes: PathLike | Sequence[str] | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    split: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> Detection3DResult:
    """Score 3D boxes as the official evaluator of their benchmark does.

    Parameters
    ----------
    gt, pred
        For KITTI: a folder with a text file for each frame, or a list with a dict for each, as
        OpenPCDet and MMDetection3D hold them. Frames are paired by name or `frame_id` where both
        sides have one, and else by position. For nuScenes: the data set's folder, or that of one
        version in it; and a submission, as a file or a dict.
    protocol
        By default, the benchmark whose files these are. "kitti-loose" asks for an IoU of 0.5 for
        cars and 0.25 for the others, from above and in 3D.
    recall_points
        KITTI's AP is the mean precision at 40 levels of recall, or before 2019 at 11.
    image_set
        KITTI's frames to score: a split file such as val.txt, or names. By default, all of `pred`.
    classes, iou_thresholds
        The classes of a data set in KITTI's format, and the IoU that a match must exceed: one
        number, or one for each class. A class that is named here and never detected scores 0.
    split
        The scenes of nuScenes to score: a split of the devkit, such as "val", or of the version's
        splits.json. By default, those of `pred`.
    threads
        By default, all the cores that this process may use.
    executor
        A Dask client or a `concurrent.futures` executor. Files are read here and matched there.
    progress
        Called with the blocks of frames that are matched, and their total.

    Returns
    -------
    Detection3DResult
        For KITTI, `summary` has mAP_3d, mAP_bev and mAP_bbox at moderate, and `per_class` has keys
        such as 3d_easy and aos_hard. Scores are fractions, and NaN where the devkit gives none.
        For nuScenes, `summary` has NDS, mAP, mATE, mASE, mAOE, mAVE and mAAE.

    Raises
    ------
    InputError
        For a missing frame, a size of 0, or a number that is not finite. For nuScenes, also for a
        scene that is only partly there, an unknown class or token, or over 500 boxes in a sample.

    Examples
    --------
    >>> car = {"name": ["Car"], "truncated": [0], "occluded": [0], "alpha": [0], "score": [0.9]}
    >>> car |= {"bbox": [[0, 0, 90, 60]], "dimensions": [[4, 1.5, 1.6]], "rotation_y": [0]}
    >>> gt, pred = ([car | {"location": [[x, 1.7, 20]]}] * 50 for x in (0, 1))
    >>> evaluate_detections_3d(gt, pred).summary
    {'mAP_3d': 0.0, 'mAP_bev': 0.0, 'mAP_bbox': 1.0}
    >>> evaluate_detections_3d(gt, pred, protocol="kitti-loose").summary["mAP_3d"]
    1.0
    """
    runner = Runner.of(threads, executor, progress)
    task = Detection3DTask.from_options(
        protocol=protocol,
        recall_points=recall_points,
        image_set=image_set,
        classes=classes,
        iou_thresholds=iou_thresholds,
        split=split,
    )
    return runner.score(task, task.pair(gt, pred, runner.threads, is_whole=True))
