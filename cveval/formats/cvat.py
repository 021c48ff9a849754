"""CVAT for images: one XML file."""

import math
from collections.abc import Hashable

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.names import without_extension
from cveval.base import limits
from cveval.base.gc_pause import collector_paused
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import (
    Patch,
    RawImage,
    RawObject,
    as_flag,
    class_name,
    ellipse,
    extents,
    from_images,
    image_size,
    merged,
    number,
    rectangle,
    skipped_shapes,
)
from cveval.formats.common.xml import Element, parse_xml
from cveval.io.text import read_each

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


@collector_paused()
def read_cvat(files: Files, context: ReadContext) -> Annotations:
    pages, skipped, declared = [], [], []
    for path, content in read_each(files.values()):
        root = parse_xml(content, path)
        if root.tag != "annotations" or root.find("track") is not None:
            raise InputError(
                f"{path}: this is not <annotations> with an <image> for each frame. Export it "
                'from CVAT as "CVAT for images".'
            )
        declared += [(name.text or "").strip() for name in root.iterfind("meta//label/name")]
        for image in root.findall("image"):
            pages.append(_page(image, path, context))
            skipped += [shape.tag for shape in image if shape.tag not in (*_WITH_AREA, "tag")]
    warnings = skipped_shapes(context.source, skipped)
    raw = from_images("cvat", pages, warnings, lists_every_image=True)
    if context.names is None:
        raw.classes = list(dict.fromkeys([*raw.classes, *filter(None, declared)]))
    return assemble(raw, context)


def _page(image: Element, path: str, context: ReadContext) -> RawImage:
    name = image.get("name", "").strip()
    if not name:
        raise InputError(f"{path}: image {brief(image.get('id'))} has no name. Add its file name.")
    groups: dict[Hashable, list[tuple[str, RawObject]]] = {}
    for at, element in enumerate(image, 1):
        if element.tag in _WITH_AREA:
            shape = _shape(element, f"{path}, image {brief(name)}, shape {at}", context)
            group = element.get("group_id", "0").strip()
            key = at if group in ("", "0") else (shape.label, group)
            groups.setdefault(key, []).append((element.tag, shape))
    size = image_size(image.get("width"), image.get("height"))
    return RawImage(without_extension(name), name, size, list(map(_object, groups.values())))


def _object(group: list[tuple[str, RawObject]]) -> RawObject:
    """As in CVAT's COCO export, a group is one object, and its boxes, if any, make its box."""
    if len(group) == 1:
        return group[0][1]
    whole = merged([shape for _, shape in group])
    boxes = [shape.corners for tag, shape in group if tag == "box"]
    return whole._replace(corners=extents([*boxes])) if boxes else whole


def _shape(element: Element, place: str, context: ReadContext) -> RawObject:
    def numbers(*keys: str) -> list[float]:
        return [number(element.get(key), place, key) for key in keys]

    patches: tuple[Patch, ...] = ()
    if element.tag == "polygon":
        pairs = [pair.split(",") for pair in element.get("points", "").strip("; ").split(";")]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError(f'{place}: its points are not of the form "x,y;x,y". Correct them.')
        points = [number(value, place, "coordinate") for pair in pairs for value in pair]
    elif element.tag == "ellipse":
        points = ellipse(*numbers("cx", "cy", "rx", "ry"))
    elif element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        points = rectangle(left, top, left + width, top + height)
        if context.column == "masks":
            patches = (_brushed(element.get("rle", ""), place, left, top, width, height),)
    else:
        points = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
    if degrees := number(element.get("rotation", 0.0), place, "rotation"):
        points = _rotated(points, degrees)
    # Attributes are the user's own, so one of these names may hold any text.
    attributes = {
        item.get("name", "").lower(): item.text for item in element if item.tag == "attribute"
    }
    score = element.get("score") or attributes.get("score") or attributes.get("confidence")
    outlined = ("polygon", "box" if context.column == "quads" else "ellipse")
    return RawObject(
        class_name(element.get("label"), place),
        extents([points]),
        [points] if element.tag in outlined else [],
        difficult=bool(as_flag(attributes.get("difficult"))),
        score=number(score, place, "score") if score and not context.is_gt else None,
        crowd=bool(as_flag(attributes.get("is_crowd", attributes.get("iscrowd")))),
        patches=patches,
    )


def _brushed(text: str, place: str, left: float, top: float, width: float, height: float) -> Patch:
    """The runs go along the rows of the mask's own box, background first."""
    columns, rows = int(width), int(height)
    limits.IMAGE_BYTES.check(columns * rows, place)
    runs = [
        int(run) if run.strip().isdecimal() and len(run) < 20 else -1 for run in text.split(",")
    ]
    if min(*runs, columns, rows) < 0 or sum(runs) != columns * rows or not sum(runs):
        raise InputError(
            f"{place}: its rle is {brief(text)}, but must be whole numbers that add up to its "
            "width times its height. Export it again."
        )
    bitmap = (np.arange(len(runs)) % 2 == 1).repeat(runs)
    return Patch(int(left), int(top), bitmap.reshape(rows, columns))


def _rotated(points: list[float], degrees: float) -> list[float]:
    """Turn clockwise on the screen, about the centre."""
    left, top, right, bottom = extents([points])
    centre = complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    pairs = zip(points[::2], points[1::2], strict=True)
    turned = [(complex(x, y) - centre) * turn + centre for x, y in pairs]
    return [value for point in turned for value in (point.real, point.imag)]
