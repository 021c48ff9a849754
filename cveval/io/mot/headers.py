"""Which column is which: by MOTChallenge's order, or by the names of a header."""

from collections.abc import Sequence
from typing import NamedTuple

from cveval.errors import InputError, some
from cveval.io.csv_table import column_key
from cveval.kernels.mot_rows import LEAST_FIELDS

ROW_FORM = "frame, id, left, top, width, height"
_FRAME = ("frame", "frameid", "frameidx", "frameindex", "framenumber", "framenum")
_ID = ("trackid", "trackerid", "trackingid", "objectid", "targetid", "identity", "id")
_FLAG = ("flag", "notignored", "consider", "mark", "conf", "confidence", "score")
_CLASS = ("class", "classid", "cls", "category", "categoryid", "label", "classname")
_UNUSED = ("visibility", "vis", "x", "y", "z")
_BOXES = {
    ("bbleft", "bbtop", "bbwidth", "bbheight"): "xywh",
    ("bboxleft", "bboxtop", "bboxwidth", "bboxheight"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("left", "top", "w", "h"): "xywh",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    **{
        (*corner, *size): box_format
        for corner, box_format in {
            ("x1", "y1"): "xywh",
            ("xmin", "ymin"): "xywh",
            ("cx", "cy"): "cxcywh",
            ("xc", "yc"): "cxcywh",
            ("xcenter", "ycenter"): "cxcywh",
            ("centerx", "centery"): "cxcywh",
            ("x", "y"): "xywh",
        }.items()
        for size in (("w", "h"), ("width", "height"))
    },
}
KNOWN_NAMES = (*_FRAME, *_ID)


class ColumnOrder(NamedTuple):
    """The position of each column that is used."""

    frame: int
    id: int
    box: tuple[int, ...]
    flag: int | None
    label: int | None
    box_format: str = "xywh"
    warnings: tuple[str, ...] = ()

    @property
    def is_standard(self) -> bool:
        """Whether every column that it has stands where MOTChallenge puts it."""
        head = (self.frame, self.id, *self.box, self.box_format)
        return head == (*range(6), "xywh") and self.flag in (6, None) and self.label in (7, None)


def column_order(header: Sequence[str] | None, width: int, name: str, is_gt: bool) -> ColumnOrder:
    """A header decides where it has names that are known, and the order where it has not."""
    if width < LEAST_FIELDS:
        raise InputError(
            f"{name}: a row has {width} column{'s' * (width != 1)}, but needs at least "
            f"{LEAST_FIELDS}. Write {ROW_FORM}."
        )
    keys = [column_key(cell) for cell in header or ()]

    def find(names: Sequence[str]) -> int | None:
        return next((keys.index(one) for one in names if one in keys), None)

    frame, track = find(_FRAME), find(_ID)
    box = next((names for names in _BOXES if set(names) <= set(keys)), None)
    if header is None or (frame is None and track is None and box is None):
        # pandas writes its index first, without a name.
        at = int(keys[:1] in ([""], ["unnamed0"]) and width > LEAST_FIELDS)
        flag, label = (place if place < width else None for place in (at + 6, at + 7))
        return ColumnOrder(at, at + 1, tuple(range(at + 2, at + 6)), flag, label)
    order = ColumnOrder(
        0 if frame is None else frame,
        1 if track is None else track,
        tuple(map(keys.index, box)) if box else (2, 3, 4, 5),
        find(_FLAG),
        find(_CLASS),
        _BOXES[box] if box else "xywh",
    )
    is_placed = (order.frame, order.id, *order.box) == tuple(range(6))
    if None in (frame, track, box) and not is_placed:
        raise InputError(
            f"{name}: the columns {some(header, 10)} are not in MOTChallenge's order, and not all "
            f"of their names are known. Name them {ROW_FORM}."
        )
    absent = [at for at, found in ((6, order.flag), (7, order.label)) if found is None]
    unknown = [at for at in absent if at < width and keys[at] not in _UNUSED + _FLAG + _CLASS]
    if is_gt and is_placed and unknown:
        warning = (
            f"{name}: the column {some(header[at] for at in unknown)} is not used. If it says "
            "which boxes count, name it 'flag'. If it has their classes, name it 'class'."
        )
        return order._replace(warnings=(warning,))
    return order
