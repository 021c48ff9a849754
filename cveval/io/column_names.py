"""The names that the columns of users' tables go by.

Each is written as `column_key` gives it, and in each group the most telling name comes first.
"""

import re
from collections.abc import Container

from cveval.annotations.names import composed


def column_key(name: str) -> str:
    """Strip a column's name of case, spaces and punctuation: "Image ID" is "imageid"."""
    return re.sub(r"[\W_]+", "", composed(name)).casefold()


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# What pandas writes above its index.
ROW_NUMBERS = ("", "index", "unnamed0")
IMAGE = _names("filename imagename imagepath image imageid file filepath path")
SAMPLE = ("id", "imageid", "sampleid", *IMAGE, "img", "sample", "uid")
FRAME = _names("frame frameid frameidx frameindex framenumber framenum")
TRACK = _names("trackid trackerid trackingid objectid targetid identity id")
VIDEO = tuple(
    word + ending
    for word in _names("video vid sequence seq clip movie recording scene camera cam")
    for ending in ("name", "", *_names("id idx index number num no file filename path"))
)

CLASS = _names("label class category")
CLASS_NAME = _names("labelname classname categoryname")
CLASS_NUMBER = _names("categoryid classid labelid")
SCORE = _names("score confidence conf probability")
DIFFICULT = _names("difficult isdifficult")
CROWD = _names("isgroupof iscrowd")
IGNORE = _names("ignore ignored isignored iscrowd crowd dontcare")

# Of a table of samples. Either side may call its values by a neutral name.
GT = _names("ytrue truelabel trueclass groundtruth gt truth true actual")
NEUTRAL = (
    *_names("label labels target class category classname classid labelid categoryid y"),
    *_names("labelname categoryname classindex classidx labelindex labelidx"),
)
PRED = (
    *_names("ypred prediction predictions predicted pred"),
    *_names("predictedlabel predictedclass predlabel predclass"),
)
CLASS_SCORE = _names("score probability prob proba yscore yprob logit confidence")

LEFT, _TOP = _names("xmin x1 left xtl bbleft bboxleft"), _names("ymin y1 top ytl bbtop bboxtop")
_SIZE = _names("bbwidth bboxwidth bboxw w width"), _names("bbheight bboxheight bboxh h height")
# Box formats, and the columns that may mean them. A bare x and y may be a corner or a centre.
BOXES = {
    ("xyxy",): (LEFT, _TOP, _names("xmax x2 right xbr"), _names("ymax y2 bottom ybr")),
    ("xywh",): ((*LEFT, "bboxx"), (*_TOP, "bboxy"), *_SIZE),
    ("cxcywh",): (_names("cx xcenter centerx xc"), _names("cy ycenter centery yc"), *_SIZE),
    ("xywh", "cxcywh"): (("x",), ("y",), *_SIZE),
}
# Columns that hold a whole box, and the format that their name stands for, if any.
WHOLE_BOX = {"bbox": "xywh", "boxes": "xyxy", "box": None, "bboxes": None}
WHOLE_BOX |= {"xyxy": "xyxy", "tlbr": "xyxy", "tlwh": "xywh"}


def find_box(keys: Container[str]) -> tuple[tuple[str, ...], list[str]]:
    """Give the formats that a table's boxes may have, and their four columns; or none of either."""
    for formats, sides in BOXES.items():
        found = [next((name for name in names if name in keys), "") for names in sides]
        if all(found):
            return formats, found
    return (), []
