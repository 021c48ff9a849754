"""The worst frames, drawn from above."""

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.detection3d.frames import FN, FP, IGNORED, TP
from cveval.detection3d.objects import Objects
from cveval.drawing import canvas
from cveval.drawing.pictures import Mark, Panel, Photo, Picture, Shape, Shapes

_FOUND, _FALSE, _MISSED = (120, 200, 80), (90, 90, 240), (40, 190, 250)
_TRUTH, _IGNORED, _RING = (235, 235, 235), (140, 130, 125), (78, 66, 58)
_COLOURS = (
    {TP: _TRUTH, FN: _MISSED, IGNORED: _IGNORED},
    {TP: _FOUND, FP: _FALSE, IGNORED: _IGNORED},
)
_LEGEND = {
    "found object": _TRUTH,
    "missed object": _MISSED,
    "right prediction": _FOUND,
    "false prediction": _FALSE,
    "ignored": _IGNORED,
}
# In metres: between two rings, around the outermost box, and the farthest that is drawn.
_RING_STEP, _MARGIN, _FARTHEST = 10, 4, 250
# OpenCV takes this many bits of a coordinate as its fraction.
_SHIFT = 4
# The outline of a box and a line from its centre to its front, in lengths and widths.
_ALONG, _ACROSS = np.array([[0, 1, 1, -1, -1, 1, 1], [0, 0, 1, 1, -1, -1, 0]]) / 2


def draw(objects: Objects, frame: int) -> list[Picture]:
    """Draw one frame. The vehicle is the triangle, and faces up."""
    legend = Shapes([Shape("points", [], Mark(k, canvas.css(c))) for k, c in _LEGEND.items()])
    photo = Photo(_from_above(objects.shown(frame)), is_exact=True)
    panel = Panel((canvas.LONGER_SIDE,) * 2, [photo, legend])
    return [Picture({"from above": [panel]}, note=f"rings {_RING_STEP} m apart")]


def _from_above(sides: list[tuple[Array, Array]]) -> Array:
    outlines, colours = [np.array([[1.5, 0], [-1, 0.9], [-1, -0.9], [1.5, 0]])], [_TRUTH]
    for (boxes, outcomes), palette in zip(sides, _COLOURS, strict=True):
        for (x, y, _, length, width, _, yaw), outcome in zip(boxes, outcomes.tolist(), strict=True):
            if np.hypot(x, y) + length + width < _FARTHEST:
                along, across, cos, sin = _ALONG * length, _ACROSS * width, np.cos(yaw), np.sin(yaw)
                outlines.append(
                    np.c_[x + along * cos - across * sin, y + along * sin + across * cos]
                )
                colours.append(palette[outcome])
    points, side = np.concatenate(outlines), canvas.LONGER_SIDE
    middle = (points.min(0) + points.max(0)) / 2
    scale = side / (np.ptp(points, axis=0).max() + 2 * _MARGIN) * (1 << _SHIFT)

    def pixels(metres: Array) -> Array:
        return (
            ((middle - metres)[..., ::-1] * scale + (side << _SHIFT) / 2).round().astype(np.int32)
        )

    image, origin = canvas.backdrop(None, (side, side)), pixels(np.zeros(2)).tolist()
    for radius in range(_RING_STEP, _FARTHEST, _RING_STEP):
        cv2.circle(image, origin, round(radius * scale), _RING, 1, cv2.LINE_AA, _SHIFT)
    for outline, colour in zip(outlines, colours, strict=True):
        cv2.polylines(image, [pixels(outline)], False, colour, 1, cv2.LINE_AA, _SHIFT)
    return image
