"""CVAT for images: one XML file."""

import math

from cveval.annotations.columns import Annotations
from cveval.annotations.names import without_extension
from cveval.errors import InputError, brief
from cveval.io.formats.common.assembly import assemble
from cveval.io.formats.common.context import Files, ReadContext
from cveval.io.formats.common.raw import (
    RawImage,
    RawObject,
    class_name,
    ellipse,
    extents,
    flag,
    from_images,
    image_size,
    number,
    rectangle,
    skipped_shapes,
)
from cveval.io.formats.common.xml import Element, parse_xml
from cveval.io.text import read_bytes

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read_cvat(files: Files, context: ReadContext) -> Annotations:
    pages, skipped, declared = [], [], []
    for path in files.values():
        root = parse_xml(read_bytes(path), path)
        if root.tag != "annotations" or root.find("track") is not None:
            raise InputError(
                f"{path}: this is not <annotations> with an <image> for each frame. Export it "
                'from CVAT as "CVAT for images".'
            )
        declared += [(name.text or "").strip() for name in root.iterfind("meta//label/name")]
        for image in root.findall("image"):
            pages.append(_page(image, path))
            skipped += [shape.tag for shape in image if shape.tag not in (*_WITH_AREA, "tag")]
    warnings = skipped_shapes(context.source, skipped)
    raw = from_images("cvat", pages, lists_every_image=True, warnings=warnings)
    if context.names is None:
        raw.classes = list(dict.fromkeys([*raw.classes, *filter(None, declared)]))
    return assemble(raw, context)


def _page(image: Element, path: str) -> RawImage:
    name = image.get("name", "").strip()
    if not name:
        raise InputError(f"{path}: image {brief(image.get('id'))} has no name. Add its file name.")
    shapes = [
        _shape(shape, f"{path}, image {brief(name)}, shape {at}")
        for at, shape in enumerate(image, 1)
        if shape.tag in _WITH_AREA
    ]
    size = image_size(image.get("width"), image.get("height"))
    return RawImage(without_extension(name), name, size, shapes)


def _shape(element: Element, place: str) -> RawObject:
    def numbers(*keys: str) -> list[float]:
        return [number(element.get(key), place, key) for key in keys]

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
    else:
        points = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
    if degrees := number(element.get("rotation", 0), place, "rotation"):
        points = _rotated(points, degrees)
    attributes = {item.get("name", "").lower(): item.text for item in element.findall("attribute")}
    score = element.get("score") or attributes.get("score") or attributes.get("confidence")
    return RawObject(
        class_name(element.get("label"), place),
        extents([points]),
        [points] if element.tag in ("polygon", "ellipse") else [],
        flag(attributes.get("difficult"), place, "difficult"),
        number(score, place, "score") if score else None,
    )


def _rotated(points: list[float], degrees: float) -> list[float]:
    """Turn clockwise on the screen, about the centre."""
    left, top, right, bottom = extents([points])
    centre = complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    pairs = zip(points[::2], points[1::2], strict=True)
    turned = [(complex(x, y) - centre) * turn + centre for x, y in pairs]
    return [value for point in turned for value in (point.real, point.imag)]
