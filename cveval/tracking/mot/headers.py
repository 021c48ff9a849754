"""Which column is which: by MOTChallenge's order, or by the names of a header."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cveval.base.text import counted
from cveval.errors import InputError, some
from cveval.io.column_names import (
    CLASS_NAME,
    FRAME,
    IGNORE,
    ROW_NUMBERS,
    TRACK,
    VIDEO,
    column_key,
    find_box,
)
from cveval.kernels.mot_rows import LEAST_FIELDS

ROW_FORM = "frame, id, left, top, width, height"
_FLAG = ("flag", "notignored", "consider", "mark", "conf", "confidence", "score")
CLASSES = (
    *("class", "classid", "cls", "category", "categoryid", "label", *CLASS_NAME, "labelid"),
    *("objectclass", "objecttype", "type"),
)
_UNUSED = ("visibility", "vis", "x", "y", "z", "time", "timestamp", "keyframe", "generated")
TRUNCATION, OCCLUSION = ("truncated", "truncation"), ("occluded", "occlusion")
# Of the columns that say something of a box, beside its place.
MARKS = (*_FLAG, *CLASSES, *IGNORE, *TRUNCATION, *OCCLUSION)
KNOWN_NAMES = (*FRAME, *TRACK)
INDEX_NAMES = (*KNOWN_NAMES, *VIDEO)


class ColumnOrder(NamedTuple):
    """The position of each column that is used."""

    frame: int
    id: int
    box: tuple[int, ...]
    flag: int | None
    label: int | None
    box_format: str = "xywh"
    # Those that say which sequence a row belongs to.
    videos: tuple[int, ...] = ()
    # Of ground truth: the opposite of a flag, and unknown names where a flag or a class belongs.
    ignore: int | None = None
    unknown: tuple[int, ...] = ()
    # Of ground truth: the columns that KITTI's rules read.
    truncation: int | None = None
    occlusion: int | None = None
    # All that have an unknown name, and are not used.
    unread: tuple[int, ...] = ()

    @property
    def is_standard(self) -> bool:
        """Whether every column that it has stands where MOTChallenge puts it."""
        head = (self.frame, self.id, *self.box, self.box_format)
        if self.videos or self.unknown or self.ignore is not None:
            return False
        return head == (*range(6), "xywh") and self.flag in (6, None) and self.label in (7, None)


def names_columns(names: Iterable[object]) -> bool:
    """Whether these are the names of a table's columns, and not those of sequences."""
    keys = {column_key(str(name)) for name in names}
    return not keys.isdisjoint(FRAME) and not keys.isdisjoint(TRACK)


def column_order(header: Sequence[str] | None, width: int, name: str, is_gt: bool) -> ColumnOrder:
    """A header decides where it has names that are known, and the order where it has not."""
    try:
        return _order_of(None if header is None else tuple(header), width, is_gt)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


# An evaluator asks this for every frame.
@lru_cache(64)
def _order_of(header: tuple[str, ...] | None, width: int, is_gt: bool) -> ColumnOrder:
    if width < LEAST_FIELDS:
        raise InputError(
            f"a row has {counted(width, 'column')}, but needs at least "
            f"{LEAST_FIELDS}. Write {ROW_FORM}."
        )
    keys = [column_key(cell) for cell in header or ()]

    def find(names: Sequence[str]) -> int | None:
        return next((keys.index(one) for one in names if one in keys), None)

    frame, track = find(FRAME), find(TRACK)
    videos = tuple(keys.index(one) for one in VIDEO if one in keys)
    formats, box = find_box(keys)
    if header is None or (frame is None and track is None and not box):
        # pandas writes its index first, without a name.
        at = int(keys[:1] in ([""], ["unnamed0"]) and width > LEAST_FIELDS)
        flag, label = (index if index < width else None for index in (at + 6, at + 7))
        if videos:
            raise InputError(
                "it has a column of videos, but the names of the others are not known: "
                f"{some(header or (), 10)}. Name them {ROW_FORM}."
            )
        return ColumnOrder(at, at + 1, tuple(range(at + 2, at + 6)), flag, label)
    order = ColumnOrder(
        0 if frame is None else frame,
        1 if track is None else track,
        tuple(map(keys.index, box)) if box else (2, 3, 4, 5),
        find(_FLAG),
        find(CLASSES),
        # MOTChallenge's x and y are a corner.
        formats[0] if box else "xywh",
        videos,
    )
    is_placed = (order.frame, order.id, *order.box) == tuple(range(6))
    if (None in (frame, track) or not box) and (not is_placed or min(videos, default=6) < 6):
        raise InputError(
            f"the columns {some(header, 10)} are not in MOTChallenge's order, and not all "
            f"of their names are known. Name them {ROW_FORM}."
        )
    known, used = (
        (*_UNUSED, *MARKS, *INDEX_NAMES, *ROW_NUMBERS),
        (order.frame, order.id, *order.box),
    )
    unread = [at for at, key in enumerate(keys) if key not in known and at not in used]
    order = order._replace(unread=tuple(unread))
    if not is_gt:
        return order
    absent = [at for at, found in ((6, order.flag), (7, order.label)) if found is None]
    known = (*_UNUSED, *MARKS, *VIDEO)
    unknown = [at for at in absent if is_placed and at < width and keys[at] not in known]
    return order._replace(
        ignore=find(IGNORE),
        unknown=tuple(unknown),
        truncation=find(TRUNCATION),
        occlusion=find(OCCLUSION),
    )
