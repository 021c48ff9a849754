"""The oriented boxes that labelling tools and aerial data sets put into VOC XML."""

import numpy as np

from cveval.annotations.quads import from_angles
from cveval.errors import InputError
from cveval.formats.common.raw import Outline, number
from cveval.formats.common.xml import Element

_CORNER_TAGS = [
    [axis + corner for corner in corners for axis in "xy"]
    # DIOR-R's names, and the numbers that converters give.
    for corners in (("_left_top", "_right_top", "_right_bottom", "_left_bottom"), "0123", "1234")
]


def oriented_outline(
    element: Element, upright: list[float], place: str, is_scored: bool
) -> Outline:
    """Give the four corners of an <object>, or nothing if it has only its `upright` box.

    A <polygon> beside such a box counts only where oriented boxes are scored.
    """
    tags = ("robndbox", "polygon", "bndbox") if is_scored or not upright else ("robndbox",)
    for box in (box for box in map(element.find, tags) if box is not None):
        for names in _CORNER_TAGS:
            if box.find(names[0]) is not None and box.find("x5") is None:
                return [[number(box.findtext(name), place, name) for name in names]]
        if box.tag == "robndbox":
            # roLabelImg and labelImg2.
            five = [
                number(box.findtext(tag), place, tag) for tag in ("cx", "cy", "w", "h", "angle")
            ]
            if abs(five[4]) > 7:
                raise InputError(
                    f"{place}: its angle is {five[4]:g}, but a <robndbox> has clockwise radians. "
                    "Convert the angles."
                )
            return _corners(five, "cw-radians")
    # CVAT has the box before its turn.
    for attribute in element.iterfind("attributes/attribute") if upright else ():
        is_rotation = attribute.findtext("name") == "rotation"
        if is_rotation and (turn := number(attribute.findtext("value"), place, "rotation")) % 180:
            left, top, right, bottom = upright
            centre = [(left + right) / 2, (top + bottom) / 2]
            return _corners([*centre, right - left, bottom - top, turn], "cw-degrees")
    return []


def _corners(five: list[float], angles: str) -> Outline:
    return [from_angles(np.array([five]), angles).ravel().tolist()]
