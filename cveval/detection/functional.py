"""The engine's steps for callers who bring their own arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cveval.base.aliases import Array
from cveval.detection.accumulation import area_under_envelope
from cveval.detection.matching import lanes_of
from cveval.detection.protocols import NO_CAP, PROTOCOLS, build_protocol
from cveval.errors import InputError, brief, check_choice
from cveval.geometry.base import box_similarity, full_matrix, one_cell
from cveval.grouping import sort_within
from cveval.kernels.curves import SPACE_SHAPE, Curves, Ranking, trace_curves
from cveval.kernels.matching import Outcomes, match_cells

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_METHODS = {"101-point": "coco", "11-point": "voc07", "all-point": "voc12", "step": "voc12"}


def box_iou(a: ArrayLike, b: ArrayLike, *, box_format: str = "xyxy") -> Array:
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

    Examples
    --------
    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]])
    array([[0.5, 0. ]])
    """
    check_choice("box_format", box_format, BOX_FORMATS)
    rows, columns = _checked(a, "a", (-1, 4)), _checked(b, "b", (-1, 4))
    if box_format == "cxcywh":
        for boxes in (rows, columns):
            boxes[:, :2] -= boxes[:, 2:] / 2
    similarity = box_similarity(columns, rows, np.zeros(len(columns), bool), box_format == "xyxy")
    return full_matrix(similarity, len(rows), len(columns))


def greedy_match(
    iou: ArrayLike, *, iou_threshold: float = 0.5, scores: ArrayLike | None = None
) -> Array:
    """Let each detection in turn take the best free truth, as COCO does.

    Parameters
    ----------
    iou
        Shape (detections, truths).
    iou_threshold
        The least overlap that makes a match. Of equal overlaps, the later truth is taken.
    scores
        Shape (detections,). Higher scores choose first, and of equal ones the earlier row. By
        default the rows choose in their order.

    Returns
    -------
    ndarray
        Shape (detections,): the column that each detection took, or -1.

    Examples
    --------
    >>> greedy_match([[0.9, 0.6], [0.8, 0.1]]).tolist()
    [0, -1]
    >>> greedy_match([[0.9, 0.6], [0.8, 0.1]], scores=[0.2, 0.7]).tolist()
    [1, 0]
    """
    matrix = _checked(iou, "iou", (-1, -1))
    detections, truths = matrix.shape
    order = _ranked(scores, detections)
    protocol = build_protocol("coco", iou_thresholds=[iou_threshold], area_ranges={})
    hit, ignored = np.zeros((2, detections), np.int64)
    out = Outcomes(hit, ignored, np.full((detections, 1), -1, np.int32))
    match_cells(
        one_cell(detections, truths),
        matrix[order].reshape(-1),
        lanes_of(protocol)[0],
        np.zeros(truths, np.int64),
        np.zeros(truths, bool),
        np.empty((2, truths), np.int64),
        out,
    )
    taken = np.empty(detections, np.int64)
    taken[order] = out.truth[:, 0]
    return taken


def average_precision(
    hits: ArrayLike, gt_count: int, *, scores: ArrayLike | None = None, method: str = "101-point"
) -> float:
    """The average precision of one ranked list of detections.

    Parameters
    ----------
    hits
        Shape (detections,): whether each is a true positive.
    gt_count
        The number of truths. With none, the result is NaN.
    scores
        Shape (detections,), to rank by; of equal scores the earlier comes first. By default the
        list is taken as ranked.
    method
        "101-point" (COCO), "11-point" (VOC 2007), "all-point" (VOC 2012), or "step": the plain
        sum of precision times the step in recall, with no interpolation.

    Examples
    --------
    >>> average_precision([True, False, False, True], 2, method="step")
    0.75
    """
    check_choice("method", method, _METHODS)
    flags = _checked(hits, "hits", (-1,))
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"hits is {brief(hits)}, but must hold only True and False, or 1 and 0.")
    if not isinstance(gt_count, int | np.integer) or gt_count < flags.sum():
        raise InputError(
            f"gt_count is {brief(gt_count)}, but must be a whole number no less than the "
            f"{flags.sum():.0f} hits. Let each truth be hit once."
        )
    protocol, count = PROTOCOLS[_METHODS[method]], len(flags)
    points = np.array(protocol.recall_points)
    ranking = Ranking(
        np.array([0, count], np.int64),
        np.empty(0),
        np.zeros(count, np.int32),
        flags[_ranked(scores, count)].astype(np.int64),
        np.zeros(count, np.int64),
    )
    precision, steps = np.empty((1, 1, 1, len(points))), np.zeros((1, count))
    out = Curves(precision, np.empty((1, 1, 1)), np.empty((0, 0, 0, 0)), steps)
    truths, caps = np.array([[gt_count]], np.int64), np.array([NO_CAP], np.int64)
    space = np.empty(SPACE_SHAPE, np.int64)
    trace_curves(ranking, truths, 0, caps, points, protocol.epsilon, space, out)
    if method == "step":
        return float(steps.sum() / gt_count) if gt_count else np.nan
    return (
        area_under_envelope(steps[0], gt_count) if protocol.exact_area else float(precision.mean())
    )


def _ranked(scores: ArrayLike | None, count: int) -> Array:
    order = np.arange(count, dtype=np.int32)
    if scores is not None:
        sort_within(
            order, np.array([0, count], np.int64), score=_checked(scores, "scores", (count,))
        )
    return order


def _checked(given: Any, name: str, shape: tuple[int, ...]) -> Array:
    """A float64 copy, whose shape is `shape` wherever that is not -1."""
    try:
        values = np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} is {brief(given)}, but must be an array of numbers.") from None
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
