"""Oriented boxes, each held as the four corners of a quadrilateral in the order of its outline."""

import math
from dataclasses import replace

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.errors import InputError

# One unit of each convention, in turns that are clockwise on the screen, where y points down.
TURNS = {
    "cw-radians": 1 / math.tau,
    "cw-degrees": 1 / 360,
    "ccw-radians": -1 / math.tau,
    "ccw-degrees": -1 / 360,
}


def needs_angles(place: str) -> InputError:
    """A wrong sign moves a score only a little, so the convention is never guessed."""
    return InputError(
        f"{place}: a box of five numbers ends in an angle, whose unit and direction it does not "
        "state. Set angles (--angles): ccw-degrees for detectron2, cw-radians for mmrotate and "
        "Ultralytics, or cw-degrees for OpenCV and CVAT."
    )


def only_upright(source: str) -> str:
    return (
        f"{source}: no box has an angle or four corners, so all are scored as upright. Check that "
        "this is the file with the oriented boxes, or use iou_type bbox."
    )


def from_angles(boxes: Array, angles: str) -> Array:
    """The (n, 4, 2) corners of (n, 5) boxes: a centre, a width, a height and an angle."""
    quarters = 4 * TURNS[angles] * boxes[:, 4]
    cos, sin = np.cos(quarters * (math.pi / 2)), np.sin(quarters * (math.pi / 2))
    # Upright boxes keep their exact corners, so that an overlap of one half is just that.
    upright = quarters == np.round(quarters)
    cos[upright], sin[upright] = np.round(cos[upright]), np.round(sin[upright])
    quads = np.empty((len(boxes), 4, 2))
    for axis, (along, across) in enumerate([(cos, -sin), (sin, cos)]):
        centre, along, across = boxes[:, axis], along * boxes[:, 2] / 2, across * boxes[:, 3] / 2
        quads[:, 0, axis], quads[:, 1, axis] = centre - along - across, centre + along - across
        quads[:, 2, axis], quads[:, 3, axis] = centre + along + across, centre - along + across
    return quads


def from_upright(corners: Array) -> Array:
    """The (n, 4, 2) corners of xyxy boxes."""
    return corners.take([0, 1, 2, 1, 2, 3, 0, 3], axis=1).reshape(-1, 4, 2)


def from_array(boxes: Array, angles: str | None, name: str) -> Array:
    """The corners of a caller's boxes, whose shape is (n, 4, 2), (n, 8) or (n, 5)."""
    if boxes.shape[1:] in ((4, 2), (8,)) or boxes.shape[:1] == (0,):
        return boxes.reshape(-1, 4, 2)
    if boxes.shape[1:] != (5,):
        raise InputError(
            f"{name} has shape {boxes.shape}, but oriented boxes are four corners, (n, 4, 2) or "
            "(n, 8), or a centre, a width, a height and an angle, (n, 5)."
        )
    if angles is None:
        raise needs_angles(name)
    # A number that is not finite is refused when the corners are checked.
    with np.errstate(all="ignore"):
        return from_angles(boxes.astype(np.float64), angles)


def extents(quads: Array) -> Array:
    """The xyxy box around each quadrilateral."""
    corners = np.empty((len(quads), 4))
    # Column by column, since NumPy is slow along a short axis.
    for column, pick in enumerate([np.minimum, np.minimum, np.maximum, np.maximum]):
        values = quads[:, :, column % 2].T
        pick(pick(values[0], values[1]), pick(values[2], values[3]), out=corners[:, column])
    return corners


def areas(quads: Array) -> Array:
    """Half the cross product of the diagonals, which is right for concave shapes too."""
    x, y = quads[:, :, 0].T, quads[:, :, 1].T
    return np.abs((x[2] - x[0]) * (y[3] - y[1]) - (y[2] - y[0]) * (x[3] - x[1])) / 2


def with_outlines(
    side: Annotations, outlines: list[list] | None, scale: Array | None
) -> Annotations:
    """Take polygons of four points, times any `scale`. An object without one keeps its box."""
    quads, outlines = from_upright(side.as_corners()), outlines or []
    rows = [row for row, outline in enumerate(outlines) if outline]
    for row in rows:
        if len(outlines[row]) != 1 or len(outlines[row][0]) != 8:
            raise InputError(
                f"{side.place(row)}: its polygon has {sum(map(len, outlines[row])) // 2} points, "
                "but an oriented box has 4. Score polygons with iou_type segm or bbox."
            )
    points = np.array([outlines[row][0] for row in rows], np.float64).reshape(-1, 4, 2)
    quads[rows] = points if scale is None else points * scale[rows, None]
    warnings = side.warnings + ([only_upright(side.source)] if len(side) and not rows else [])
    return replace(side, quads=quads, area=areas(quads), warnings=warnings)


def with_angles(side: Annotations, angles: str) -> Annotations:
    """Boxes that were read as five numbers, read again by another convention."""
    assert side.quads is not None and side.angle is not None
    quads = side.quads
    sides = [np.hypot(*(quads[:, corner] - quads[:, 0]).T) for corner in (1, 3)]
    five = np.column_stack([(quads[:, 0] + quads[:, 2]) / 2, *sides, side.angle])
    turned = np.where(np.isnan(side.angle)[:, None, None], quads, from_angles(five, angles))
    return replace(side, quads=turned, boxes=to_xywh(extents(turned), "xyxy"), corners=None)


def mirrored(side: Annotations) -> Annotations:
    """Each box flipped within the upright box around it, which negates a rectangle's angle."""
    assert side.quads is not None
    quads = side.quads.copy()
    quads[:, :, 1] = (2 * side.boxes[:, 1] + side.boxes[:, 3])[:, None] - quads[:, :, 1]
    return replace(side, quads=quads)
