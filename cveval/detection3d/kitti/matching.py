"""Which of KITTI's boxes count, and the verdict on each detection."""

from collections.abc import Mapping

import numpy as np

from cveval.arrays.grouping import sort_within
from cveval.base.aliases import Array
from cveval.detection3d.frames import FN, FP, IGNORED, TP, Boxes, Frames
from cveval.detection3d.kitti.reader import NO_LOCATION
from cveval.detection3d.protocols import Options
from cveval.errors import InputError, some
from cveval.kernels import kitti
from cveval.kernels.kitti import HEIGHT, LENGTH, WIDTH, YAW, X, Y, Z
from cveval.kernels.quads import POINTS_SHAPE

# The IoU to exceed in 2D, from above and in 3D.
_LIMITS = {
    "kitti": {"car": [0.7] * 3, "pedestrian": [0.5] * 3, "cyclist": [0.5] * 3},
    "kitti-loose": {
        "car": [0.7, 0.5, 0.5],
        "pedestrian": [0.5, 0.25, 0.25],
        "cyclist": [0.5, 0.25, 0.25],
    },
}
_NEIGHBOURS = {"car": "van", "pedestrian": "person_sitting"}
# For easy, moderate and hard.
_LEAST_HEIGHT, _MOST_OCCLUSION, _MOST_TRUNCATION = (40, 25, 25), (0, 1, 2), (0.15, 0.3, 0.5)


def class_names(options: Options) -> tuple[str, ...]:
    """Give the classes that are scored."""
    return options.classes or ("Car", "Pedestrian", "Cyclist")


def iou_limits(options: Options) -> Array:
    """Give the IoU that a match must exceed, by class and by kind of overlap."""
    names, known = class_names(options), _LIMITS[str(options.protocol)]
    if options.iou_thresholds is None:
        if unknown := [name for name in names if name.lower() not in known]:
            raise InputError(
                f"KITTI has no IoU threshold for {some(unknown)}. Give --iou-thresholds, with one "
                "number or one for each class."
            )
        return np.array([known[name.lower()] for name in names])
    if len(options.iou_thresholds) not in (1, len(names)):
        raise InputError(
            f"iou_thresholds has {len(options.iou_thresholds)} numbers, but needs one, or one for "
            f"each of {some(names)}."
        )
    return np.array(options.iou_thresholds)[:, None] * np.ones((len(names), 3))


def match(options: Options, frames: Frames) -> Frames:
    """Match frames as they were read, and keep the boxes of the scored classes."""
    labels = {name.lower(): at for at, name in enumerate(class_names(options))}
    truths, results = frames.gt.columns["numbers"], frames.pred.columns["numbers"]
    is_easy_enough = (
        ((truths[:, kitti.BOTTOM] - truths[:, kitti.TOP])[:, None] > _LEAST_HEIGHT)
        & (truths[:, kitti.OCCLUSION, None] <= _MOST_OCCLUSION)
        & (truths[:, kitti.TRUNCATION, None] <= _MOST_TRUNCATION)
    )
    is_tall = np.abs(results[:, kitti.BOTTOM] - results[:, kitti.TOP])[:, None] >= _LEAST_HEIGHT
    gt = _side(frames.gt, labels | {"dontcare": kitti.DONT_CARE}, is_easy_enough)
    pred = _side(frames.pred, labels, is_tall)
    neighbours = {other: labels[name] for name, other in _NEIGHBOURS.items() if name in labels}
    scores, count = results[:, kitti.SCORE].copy(), len(results)
    by_score = np.arange(count, dtype=np.int32)
    sort_within(by_score, pred.offsets, score=scores)
    sizes = np.diff(gt.offsets), np.diff(pred.offsets)
    work = kitti.Work(
        np.empty((3, (sizes[0] * sizes[1]).max(initial=0))),
        np.empty(POINTS_SHAPE),
        np.empty(sizes[0].max(initial=0), np.int64),
        np.empty(sizes[1].max(initial=0), np.int64),
    )
    out = kitti.Verdicts(
        np.zeros((count, kitti.CURVES), np.uint8), np.zeros((count, 3)), np.zeros(count, np.int64)
    )
    neighbour_of = _labels(frames.gt, neighbours)
    kitti.match_frames(gt, pred, neighbour_of, by_score, iou_limits(options), work, out)

    is_hit, starts = out.found > 0, gt.offsets[frames.pred.frame_of_rows()]
    found = np.where(is_hit, starts + out.found - 1, starts)
    outcomes = np.where(is_easy_enough[:, 1], FN, IGNORED)
    outcomes[found[is_hit]] = TP
    kept_before = np.append(0, np.cumsum(gt.label >= 0))
    is_false = out.bits[:, kitti.MODERATE_3D] & kitti.FALSE > 0
    own = {
        "score": scores,
        "match": np.where(is_hit, kept_before[found] - kept_before[starts], -1),
        "verdicts": out.bits,
        "similarity": out.similarity,
        "estimates": _estimates(results),
    }
    return frames._replace(
        gt=_kept(frames.gt, gt.label, outcomes, {"counts": is_easy_enough}),
        pred=_kept(frames.pred, pred.label, np.select([is_hit, is_false], [TP, FP], IGNORED), own),
    )


def _labels(boxes: Boxes, labels: Mapping[str, int]) -> Array:
    return np.array([labels.get(name, -1) for name in boxes.columns["type"].tolist()], np.int64)


def _side(boxes: Boxes, labels: Mapping[str, int], counts: Array) -> kitti.Side:
    numbers = boxes.columns["numbers"]
    along = numbers[:, LENGTH, None] / 2 * (1, 1, -1, -1)
    across = numbers[:, WIDTH, None] / 2 * (1, -1, -1, 1)
    cos, sin = np.cos(numbers[:, YAW, None]), np.sin(numbers[:, YAW, None])
    x = along * cos + across * sin + numbers[:, X, None]
    z = across * cos - along * sin + numbers[:, Z, None]
    return kitti.Side(boxes.offsets, _labels(boxes, labels), numbers, np.stack([x, z], 2), counts)


def _estimates(results: Array) -> Array:
    """Whether each detection has a box in 2D, from above and in 3D, as the devkit decides it."""
    is_placed, has_size = (
        results[:, [X, Z, Y]] != NO_LOCATION,
        results[:, [WIDTH, LENGTH, HEIGHT]] > 0,
    )
    has = is_placed & has_size
    return np.stack([results[:, kitti.LEFT] >= 0, has[:, :2].all(1), has.all(1)], 1)


def _kept(boxes: Boxes, labels: Array, outcomes: Array, own: dict[str, Array]) -> Boxes:
    height, width, length, right, down, ahead, turn = boxes.columns["numbers"].T[HEIGHT : YAW + 1]
    yaw = (np.pi / 2 - turn) % (2 * np.pi) - np.pi
    box = np.stack([ahead, -right, height / 2 - down, length, width, height, yaw], 1)
    box[(right == NO_LOCATION) | (length <= 0)] = np.nan
    shared = {"label": labels, "index": boxes.indices(), "outcome": outcomes.astype(np.int8)}
    return Boxes(boxes.offsets, shared | {"box": box} | own).where(labels >= 0)
