"""The engine's steps for callers who bring their own arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cveval.annotations.boxes import BOX_FORMATS, to_xywh
from cveval.arrays.grouping import sort_within
from cveval.base.aliases import Array
from cveval.base.options import Angles, BoxFormat
from cveval.base.tensors import as_array
from cveval.detection.accumulation import trace_classes
from cveval.detection.checks import LARGEST_COORDINATE, Survey, check_survey
from cveval.detection.curves import Interpolation
from cveval.detection.matching import lanes_of
from cveval.detection.protocols import NO_CAP, PROTOCOLS, angle_pair, build_protocol
from cveval.errors import InputError, brief, check_choice, warn
from cveval.geometry.base import full_matrix, one_cell
from cveval.geometry.boxes import box_similarity
from cveval.geometry.candidates import reaching
from cveval.kernels.curves import RankedHits
from cveval.kernels.matching import Outcomes, match_candidates

_STEP = Interpolation("step", lambda steps, gt_count: float(steps.sum() / gt_count))
_METHODS = {
    "101-point": PROTOCOLS["coco"],
    "11-point": PROTOCOLS["voc07"],
    "all-point": PROTOCOLS["voc12"],
    "step": replace(PROTOCOLS["voc12"], interpolation=_STEP),
}


def box_iou(a: ArrayLike, b: ArrayLike, *, box_format: BoxFormat = "xyxy") -> Array:
    """The intersection over union of every box of `a` with every box of `b`.

    Parameters
    ----------
    a, b
        Shapes (n, 4) and (m, 4).
    box_format
        "xyxy" (two corners), "xywh" (corner and size) or "cxcywh" (centre and size).

    Returns
    -------
    ndarray
        Shape (n, m), float64. Boxes that share no area, empty ones included, give 0.

    Raises
    ------
    InputError
        For another shape, or a number that is not finite or is above 1e15.

    Examples
    --------
    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]])
    array([[0.5, 0. ]])
    """
    check_choice("box_format", box_format, BOX_FORMATS)
    rows, columns = _coordinates(a, "a", (-1, 4)), _coordinates(b, "b", (-1, 4))
    if box_format == "cxcywh":
        rows, columns = to_xywh(rows, box_format), to_xywh(columns, box_format)
    similarity = box_similarity(columns, rows, np.zeros(len(columns), bool), box_format == "xyxy")
    return full_matrix(similarity, len(rows), len(columns))


def oriented_box_iou(
    a: ArrayLike, b: ArrayLike, *, angles: Angles | Sequence[Angles] | None = None
) -> Array:
    """The exact IoU of every oriented (rotated) box of `a` with every one of `b`.

    Parameters
    ----------
    a, b
        Each is four corners in the order of their outline, (n, 4, 2) or (n, 8), or a centre, a
        width, a height and an angle, (n, 5). Corners may wind either way, and may be concave.
    angles
        What an angle means, as seen on the screen: "cw-radians" (mmrotate, Ultralytics),
        "cw-degrees" (OpenCV), "ccw-radians" or "ccw-degrees" (detectron2). Five numbers need it.
        A pair gives that of `a` and of `b`.

    Returns
    -------
    ndarray
        Shape (n, m), float64. Boxes that share no area, flat ones included, give 0.

    Raises
    ------
    InputError
        For another shape, a number that is not finite, or five numbers without `angles`.
        Corners that are out of order give an `InputWarning`.

    Examples
    --------
    >>> oriented_box_iou([[5, 5, 4, 2, 90]], [[4, 3, 6, 3, 6, 5, 4, 5]], angles="cw-degrees")
    array([[0.5]])
    """
    from cveval.annotations.quads import from_array
    from cveval.geometry.oriented import quad_similarity
    from cveval.kernels.quads import count_crossed

    conventions = (None, None) if angles is None else angle_pair(angles)
    rows, columns = (
        from_array(_coordinates(given, name, None), convention, name)
        for given, name, convention in zip((a, b), "ab", conventions, strict=True)
    )
    for name, quads in ("a", rows), ("b", columns):
        warn(check_survey(Survey(crossed=count_crossed(quads)), name))
    similarity = quad_similarity(columns, rows, np.zeros(len(columns), bool))
    return full_matrix(similarity, len(rows), len(columns))


def greedy_match(
    iou: ArrayLike, *, iou_threshold: float = 0.5, scores: ArrayLike | None = None
) -> Array:
    """Let each prediction in turn take the best free ground-truth object, as COCO does.

    Parameters
    ----------
    iou
        Shape (predictions, ground-truth objects).
    iou_threshold
        The least overlap that makes a match. Of equal overlaps, the later object is taken.
    scores
        Shape (predictions,). Higher scores choose first, and of equal ones the earlier row. By
        default the rows choose in their order.

    Returns
    -------
    ndarray
        Shape (predictions,): the column that each prediction took, or -1.

    Raises
    ------
    InputError
        For shapes that do not fit, or a number that is not finite.

    Examples
    --------
    >>> greedy_match([[0.9, 0.6], [0.8, 0.1]]).tolist()
    [0, -1]
    >>> greedy_match([[0.9, 0.6], [0.8, 0.1]], scores=[0.2, 0.7]).tolist()
    [1, 0]
    """
    matrix = _checked(iou, "iou", (-1, -1))
    pred_count, gt_count = matrix.shape
    order = _ranked(scores, pred_count)
    protocol = build_protocol("coco", iou_thresholds=[iou_threshold], area_ranges={})
    hit, ignored = np.zeros((2, pred_count), np.int64)
    matched = np.full((pred_count, 1), -1, np.int32)
    lanes, cell = lanes_of(protocol)[0], one_cell(pred_count, gt_count)
    match_candidates(
        reaching(cell, matrix[order].reshape(-1), float(lanes.thresholds[0])),
        lanes,
        np.zeros(gt_count, np.int64),
        np.zeros(gt_count, bool),
        np.zeros(gt_count, np.int64),
        Outcomes(hit, ignored, matched),
    )
    taken = np.empty(pred_count, np.int64)
    taken[order] = matched[:, 0]
    return taken


def average_precision(
    hits: ArrayLike,
    gt_count: int,
    *,
    scores: ArrayLike | None = None,
    method: Literal["101-point", "11-point", "all-point", "step"] = "101-point",
) -> float:
    """The average precision of one ranked list of predictions.

    Parameters
    ----------
    hits
        Shape (predictions,): whether each is a true positive.
    gt_count
        The number of ground-truth objects. With none, the result is NaN.
    scores
        Shape (predictions,), to rank by; of equal scores the earlier comes first. By default the
        list is taken as ranked.
    method
        "101-point" (COCO), "11-point" (VOC 2007), "all-point" (VOC 2012), or "step": the plain
        sum of precision times the step in recall, with no interpolation.

    Raises
    ------
    InputError
        If `hits` is not true and false, or has more true positives than `gt_count`.

    Examples
    --------
    >>> average_precision([True, False, False, True], 2, method="step")
    0.75
    """
    check_choice("method", method, _METHODS)
    flags = _checked(hits, "hits", (-1,))
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"hits is {brief(hits)}, but must hold only True and False, or 1 and 0.")
    if not isinstance(gt_count, int | np.integer) or not flags.sum() <= gt_count < 2**53:
        raise InputError(
            f"gt_count is {brief(gt_count)}, but must be a whole number below 2**53, and no "
            f"less than the {flags.sum():.0f} true positives. Match each object once."
        )
    protocol, count = _METHODS[method], len(flags)
    ranking = RankedHits(
        np.array([0, count], np.int64),
        _ranked(scores, count),
        np.empty(0),
        np.zeros(count, np.int32),
        flags.astype(np.int64),
        np.zeros(count, np.int64),
    )
    precision, ap = np.empty((1, 1, 1, len(protocol.recall_points))), np.empty((1, 1))
    counts, caps = np.array([[gt_count]], np.int64), np.array([NO_CAP], np.int64)
    out = precision, np.empty((1, 1, 1)), np.empty((0, 0, 0, 0)), ap
    trace_classes([ranking], counts, caps, protocol, *out)
    return float(precision.mean() if protocol.interpolation.is_mean else ap[0, 0])


def _ranked(scores: ArrayLike | None, count: int) -> Array:
    order = np.arange(count, dtype=np.int32)
    if scores is not None:
        sort_within(
            order, np.array([0, count], np.int64), score=_checked(scores, "scores", (count,))
        )
    return order


def _coordinates(given: ArrayLike, name: str, shape: tuple[int, ...] | None) -> Array:
    values = _checked(given, name, shape)
    if (huge := np.abs(values) > LARGEST_COORDINATE).any():
        index = np.argwhere(huge)[0].tolist()
        raise InputError(
            f"{name}{index} is {values[tuple(index)]:g}, but coordinates must be at most "
            f"{LARGEST_COORDINATE:g}. Check where it comes from."
        )
    return values


def _checked(given: ArrayLike, name: str, shape: tuple[int, ...] | None) -> Array:
    """A float64 copy, whose shape is `shape` wherever that is not -1."""
    values = np.array(as_array(given, name), np.float64, order="C")
    shape = values.shape if shape is None else shape
    if values.shape == (0,):
        values = values.reshape(0, *(max(length, 0) for length in shape[1:]))
    pairs = zip(shape, values.shape, strict=False)
    if values.ndim != len(shape) or any(wanted not in (-1, actual) for wanted, actual in pairs):
        wanted = ", ".join("any" if length < 0 else str(length) for length in shape)
        raise InputError(f"{name} has shape {values.shape}, but must have shape ({wanted}).")
    if not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise InputError(f"{name}{index} is {values[tuple(index)]}, but must be a finite number.")
    return values
