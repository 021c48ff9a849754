"""The objects of 3D detection in the report, and their frames from above."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import counted
from cveval.detection3d.frames import FN, FP, IGNORED, OUTCOMES, TP
from cveval.detection3d.objects import BANDS, Objects, band_of
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link, Threshold
from cveval.drawing.objects import (
    FALSE_POSITIVE,
    FOUND,
    NOT_COUNTED,
    NOT_FOUND,
    RATIOS,
    TRUE_POSITIVE,
    kept_scores,
)
from cveval.drawing.pictures import Mark, Panel, Picture, Shape, Shapes

_MARKS = {TP: TRUE_POSITIVE, FP: FALSE_POSITIVE, FN: NOT_FOUND}
_VEHICLE, _RING = Mark("the vehicle", "#6ea8fe"), Mark("", "#3b4557")
_STEPS = 500
_MOST_PICTURES, _MOST_BOXES, _SIZE = 100, 15_000, (800, 600)
# In metres: between two rings, around the outermost box, and the farthest that is drawn.
_RING_STEP, _MARGIN, _FARTHEST = 10, 4, 250
_TRIANGLE = np.array([[1.5, 0], [-1, 0.9], [-1, -0.9]])
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 49))[:, None].view(float)
# The outline of a box and a line from its centre to its front, in lengths and widths.
_ALONG, _ACROSS = np.array([[0, 1, 1, -1, -1, 1, 1], [0, 0, 1, 1, -1, -1, 0]]) / 2


class _Rows(NamedTuple):
    """The predictions that are scored and the ground truth that counts, frame by frame."""

    frame: Array
    # In its own side's boxes.
    row: Array
    label: Array
    outcome: Array
    # That of ground truth is the score of the prediction that finds it, or NaN.
    score: Array
    # That of a TP is the distance of its object.
    distance: Array
    offset: Array


def with_objects(explorer: Explorer, objects: Objects, matched_by: str) -> Explorer:
    """List the objects, with a slider that starts at the threshold of the frames' own metrics."""
    rows, start = _rows(objects), float(np.nan_to_num(objects.threshold))
    scores = np.append(rows.score[rows.outcome != FN], start)
    steps = np.union1d(np.quantile(scores, np.linspace(0, 1, _STEPS), method="lower"), start)
    score, is_exact = kept_scores(rows.score, steps)
    distance, offset = rows.distance, rows.offset
    if not is_exact:
        distance, offset = distance.round(1), offset.round(2)
    columns: dict[str, Column] = {
        "class": Coded(objects.classes, rows.label),
        "outcome": Coded(OUTCOMES[:IGNORED], rows.outcome),
        "score": score,
        "distance (m)": distance,
        "offset (m)": offset,
        "distance": Coded(BANDS, band_of(rows.distance)),
        "counts as": Coded(["right", "error"], rows.outcome != TP),
    }
    items = Items(
        "object",
        rows.frame,
        columns,
        sort="-score",
        errors=rows.outcome != TP,
        bars=("outcome", "distance"),
        marks={OUTCOMES[outcome]: mark for outcome, mark in _MARKS.items()}
        | dict.fromkeys(BANDS, Mark("", _VEHICLE.colour)),
        hidden=("distance", "counts as"),
        threshold=Threshold("score", steps, start, rows.outcome == FN, is_exact),
        ratios=RATIOS,
    )
    crowding = max(1, len(score) // max(1, len(explorer.names)))
    return explorer._replace(
        items=[items],
        draw=lambda frame, _: [_from_above(objects, rows, frame)],
        drawn=max(1, min(_MOST_PICTURES, _MOST_BOXES // crowding)),
        note=(
            f"Matched by {matched_by}. Each {explorer.unit}'s own metrics are for scores from "
            f"{start:g}. From above, the vehicle faces up, and the rings are {_RING_STEP} m apart."
            + ("" if is_exact else " Lengths are rounded, and scores down to the slider's steps.")
        ),
        counts={band: Link({"distance": band}) for band in BANDS}
        | {"errors": Link({"counts as": "error"})},
    )


def _rows(objects: Objects) -> _Rows:
    gt, pred = objects.gt, objects.pred
    found_from, nothing = np.full((2, len(objects.gt_frame)), np.nan)
    found_from[objects.found] = pred["score"][objects.is_hit]
    sides = (
        (objects.gt_frame, objects.pred_frame),
        (np.arange(len(nothing)), np.arange(len(objects.pred_frame))),
        (gt["label"], pred["label"]),
        (np.full(len(nothing), FN), pred["outcome"]),
        (found_from, pred["score"]),
        objects.distances(),
        (nothing, objects.offsets()),
    )
    is_scored = pred["outcome"] != IGNORED
    rows = _Rows(*(np.append(one[objects.counts], other[is_scored]) for one, other in sides))
    order = np.argsort(rows.frame, kind="stable")
    return _Rows(*(column[order] for column in rows))


def _outline(box: Array) -> Array:
    x, y, _, length, width, _, yaw = box
    along, across, cos, sin = _ALONG * length, _ACROSS * width, np.cos(yaw), np.sin(yaw)
    return np.column_stack([x + along * cos - across * sin, y + along * sin + across * cos])


def _from_above(objects: Objects, rows: _Rows, frame: int) -> Picture:
    truths = objects.frames.gt.between(frame, frame + 1).columns
    shapes = [Shape("polygon", _TRIANGLE, _VEHICLE)]
    for box in truths["box"][truths["outcome"] == IGNORED]:
        # KITTI's DontCare has a box in the image only.
        if (box[3:5] > 0).all():
            shapes.append(Shape("polygon", _outline(box), NOT_COUNTED))
    for at in range(*rows.frame.searchsorted([frame, frame + 1])):
        outcome, tag = int(rows.outcome[at]), objects.classes[rows.label[at]]
        side, otherwise = objects.gt, FOUND._replace(row=at) if outcome == FN else None
        if outcome != FN:
            side, tag = objects.pred, f"{tag} {rows.score[at]:.2f}"
        outline, mark = _outline(side["box"][rows.row[at]]), _MARKS[outcome]._replace(row=at)
        shapes.append(Shape("polygon", outline, mark, tag, otherwise))
    near = [shape for shape in shapes if np.abs(shape.at).max() < _FARTHEST]
    points = np.concatenate([shape.at for shape in near])
    middle = (points.min(0) + points.max(0)) / 2
    scale = (_SIZE / (np.ptp(points, axis=0)[::-1] + 2 * _MARGIN)).min()
    radii = range(_RING_STEP, int(np.hypot(*points.T).max()) + _RING_STEP, _RING_STEP)
    rings = [Shape("line", _CIRCLE * radius, _RING) for radius in radii]
    drawn = [
        shape._replace(at=((middle - shape.at)[:, ::-1] * scale + np.divide(_SIZE, 2)).round(1))
        for shape in rings + near
    ]
    left_out = len(shapes) - len(near)
    note = f"without {counted(left_out, 'box')} at no known position within {_FARTHEST} m"
    panel = Panel(_SIZE, [Shapes(drawn)])
    return Picture({"from above": [panel]}, note=note if left_out else "")
